"""The real instrumentors, each as a context manager that collects the spans of what runs inside it."""

import base64
import json
import os
import sys
import uuid
from contextlib import contextmanager
from unittest.mock import patch

import wrapt
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


@contextmanager
def crewai_own(exporter):
    from crewai.telemetry.tracing import telemetry_session

    with telemetry_session(str(uuid.uuid4()), "tests", [exporter]):
        yield


def openinference(exporter, project="default"):
    from openinference.instrumentation.crewai import CrewAIInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return _instrumented(exporter, CrewAIInstrumentor(), OpenAIInstrumentor(), project=project)


def openinference_alone(exporter):
    from openinference.instrumentation.crewai import CrewAIInstrumentor

    return _instrumented(exporter, CrewAIInstrumentor())


def openinference_events(exporter):
    from openinference.instrumentation.crewai import CrewAIInstrumentor

    return _instrumented(exporter, CrewAIInstrumentor(), use_event_listener=True)


def openllmetry(exporter):
    from opentelemetry.instrumentation.crewai import CrewAIInstrumentor
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    return _instrumented(exporter, CrewAIInstrumentor(), OpenAIInstrumentor())


@contextmanager
def _instrumented(exporter, *instrumentors, project="default", **options):
    from crewai.events.event_bus import crewai_event_bus

    with patch.dict(os.environ, OTEL_SDK_DISABLED="false"):
        provider = TracerProvider(resource=Resource({"openinference.project.name": project}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for each in instrumentors:
        each.instrument(tracer_provider=provider, **options)
    try:
        yield
    finally:
        crewai_event_bus.flush()
        for each in reversed(instrumentors):
            each.uninstrument()
        _unwrap_openai()


def _unwrap_openai():
    """OpenLLMetry leaves its wrappers on OpenAI's client, where they would trace every later test."""
    modules = [module for name, module in sys.modules.items() if name.startswith("openai.resources")]
    for cls in [each for module in modules for each in vars(module).values() if isinstance(each, type)]:
        for name, value in list(vars(cls).items()):
            if isinstance(value, wrapt.FunctionWrapper):
                setattr(cls, name, value.__wrapped__)


@contextmanager
def traced(tracer, file):
    """Write the spans of what runs inside to a file, as the OpenTelemetry Collector's file exporter would."""
    exporter = InMemorySpanExporter()
    try:
        with tracer(exporter):
            yield
    finally:
        file.write_text(json.dumps(otlp_json(exporter.get_finished_spans())) + "\n", encoding="utf-8")


def otlp_json(spans):
    """OTLP's JSON is Protobuf's, but for hexadecimal ids and numbered enums."""
    document = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for span in spans_of(document):
        for key in {"traceId", "spanId", "parentSpanId"} & set(span):
            span[key] = base64.b64decode(span[key]).hex()
    return document


def spans_of(document):
    scopes = (scope for resource in document.get("resourceSpans", ()) for scope in resource["scopeSpans"])
    return [span for scope in scopes for span in scope["spans"]]


def as_later_run(document, minutes):
    """The document's spans under a trace id of their own, so many minutes later."""
    spans = spans_of(document)
    for span in spans:
        span["traceId"] = f"{minutes + 1:032x}"
        for key in ("startTimeUnixNano", "endTimeUnixNano"):
            span[key] = str(int(span[key]) + minutes * 60 * 10**9)
    return sorted(spans, key=lambda span: span["endTimeUnixNano"])


def otlp_lines(spans, per_line=1):
    """JSON Lines, as a collector writes each batch that it gets."""
    batches = (spans[start : start + per_line] for start in range(0, len(spans), per_line))
    return "".join(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": batch}]}]}) + "\n" for batch in batches)


ALL = (crewai_own, openinference, openinference_events, openllmetry)
