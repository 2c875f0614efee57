"""OpenTelemetry's GenAI attributes, with the `crewai.*` ones that CrewAI's own spans and OpenLLMetry add."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from crewviz.importing.attributes import Attributes, parsed, python_literal, records_in, text_of
from crewviz.importing.conventions.crewai_records import agent_of, declared_task, tool_names
from crewviz.importing.messages import exchange_of, repaired_tool, tool_call, usage_of
from crewviz.importing.spans import Agent, Convention, Crew, Exchange, Flow, Part, Step, Task, Tool
from crewviz.model.price import Embeddings

_KEEP_MESSAGES = (
    "Set TRACELOOP_TRACE_CONTENT=true for OpenLLMetry, or OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY "
    "with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental for OpenTelemetry's own instrumentors"
)
_TRACE_CALLS = "Instrument the model's client too, as with opentelemetry-instrumentation-openai"
_CREWAIS_OWN = Convention("CrewAI's own spans", "Export the spans named “call llm” too", _KEEP_MESSAGES)
_OPENLLMETRY = Convention("OpenLLMetry spans", _TRACE_CALLS, _KEEP_MESSAGES)
_ANY = Convention("OpenTelemetry spans", _TRACE_CALLS, _KEEP_MESSAGES)
_MODEL_CALLS = ("chat", "text_completion", "generate_content")
_STRING = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None)"""
_PRINTED_OUTPUT = re.compile(
    rf"TaskOutput\(description={_STRING}, name={_STRING}, expected_output={_STRING}, summary={_STRING}, raw={_STRING}"
)


def read(name: str, span: Attributes) -> tuple[Part, Convention] | None:
    is_crewais = "crewai.event_name" in span
    part = _model_work(span) or (_crewais_part(span) if is_crewais else _openllmetrys_part(span))
    convention = _CREWAIS_OWN if is_crewais else _ANY if isinstance(part, Exchange) else _OPENLLMETRY
    return None if part is None else (part, convention)


def _crewais_part(span: Attributes) -> Part | None:
    match span.text("gen_ai.operation.name"):
        case "invoke_workflow" if "crewai.flow.name" in span:
            return Flow(span.text("crewai.flow.name"), span.mapping("crewai.flow.inputs"))
        case "invoke_workflow":
            return Crew(
                span.text("crewai.crew.name"),
                span.mapping("crewai.crew.inputs"),
                _is_managed(span),
                task_count=span.count("crewai.crew.num_tasks"),
            )
        case "execute_method":
            argument, result = span.json("crewai.method.params"), span.json("crewai.method.result")
            return Step(span.text("crewai.method.name"), None, argument, result, span.mapping("crewai.method.state"))
        case "execute_task":
            return _task(span)
        case "invoke_agent":
            backstory = "".join(text_of(part.get("content")) for part in span.records("gen_ai.system_instructions"))
            tools = tool_names({"tools": span.json("gen_ai.tool.definitions")})
            return Task(
                agent=Agent(span.text("crewai.agent.role"), span.text("gen_ai.agent.description"), backstory, tools)
            )
    return None


def _openllmetrys_part(span: Attributes) -> Part | None:
    if "crewai.crew.tasks" in span:
        printed = _PRINTED_OUTPUT.findall(span.text("crewai.crew.tasks_output"))
        results = ([text_of(python_literal(text)) for text in texts] for texts in printed)
        return Crew(
            span.text("crewai.crew.name"),
            is_managed=_is_managed(span),
            agents=tuple(map(agent_of, span.records("crewai.crew.agents"))),
            declared=tuple(map(declared_task, span.records("crewai.crew.tasks"))),
            results=tuple(Task(name=name, description=asked, output=raw) for asked, name, _, _, raw in results),
            lacks=("inputs",),
        )
    if "crewai.task.description" in span:
        return replace(_task(span), printed=span.text("traceloop.entity.output") or None)
    if "crewai.agent.role" in span:
        return Task(agent=agent_of(span.under("crewai.agent") | {"tools": span.json("crewai.agent.tools")}))
    return None


def _is_managed(span: Attributes) -> bool | None:
    return "hierarchical" in process if (process := span.text("crewai.crew.process")) else None


def _task(span: Attributes) -> Task:
    output = span.text("crewai.task.output") if "crewai.task.output" in span else None
    return Task(
        id=span.text("crewai.task.id"),
        key=span.text("crewai.task.key"),
        name=span.text("crewai.task.name"),
        description=span.text("crewai.task.description"),
        expected_output=span.text("crewai.task.expected_output"),
        output=None if span.is_cut else output,
        output_format=span.text("crewai.task.output_format"),
    )


def _model_work(span: Attributes) -> Part | None:
    """Read a call to a model, an embedding request or a use of a tool."""
    operation = span.text("gen_ai.operation.name", "llm.request.type")
    model = span.text("gen_ai.request.model", "gen_ai.response.model")
    provider = span.text("gen_ai.provider.name", "gen_ai.system")
    sent = span.count("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
    if operation == "execute_tool":
        return Tool(text_of(span.json("gen_ai.tool.call.result")) or span.text("gen_ai.tool.call.result"))
    if operation in ("embeddings", "embedding") and sent:
        return Embeddings(model, provider, 1, sent)
    return _exchange(span, model, provider, sent) if operation in _MODEL_CALLS else None


def _exchange(span: Attributes, model: str, provider: str, sent: int | None) -> Exchange:
    system = [{"role": "system", "parts": parts}] if (parts := span.records("gen_ai.system_instructions")) else []
    given = span.records("gen_ai.input.messages")
    turns = [*system, *given] if given and given[0].get("role") != "system" else given
    messages = [message for turn in turns for message in _chat_messages(turn)]
    replies = [message for turn in span.records("gen_ai.output.messages")[:1] for message in _chat_messages(turn)]
    body = {
        "messages": messages or list(map(_numbered_message, span.numbered("gen_ai.prompt"))),
        "tools": list(map(repaired_tool, span.records("gen_ai.tool.definitions") or _numbered_tools(span))),
        "response_format": _response_format(span.mapping("gen_ai.request.structured_output_schema")),
    }
    usage = usage_of(
        sent,
        span.count("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        span.count("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        span.count("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
        span.count("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
    )
    reply = next(iter(replies or map(_numbered_message, span.numbered("gen_ai.completion"))), None)
    return exchange_of(body, model, provider, reply, usage, is_cut=span.is_cut)


def _response_format(schema: dict[str, Any]) -> dict[str, Any] | None:
    named = {"schema": schema, "name": schema.get("title", "answer")}
    return {"type": "json_schema", "json_schema": named} if schema else None


def _chat_messages(turn: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Convert a message of typed parts to chat messages. Each tool's result is a message of its own."""
    content, calls = [], []
    for part in (parts := records_in(turn.get("parts"))):
        match part.get("type"):
            case "tool_call_response":
                result = part.get("response", part.get("result"))
                text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
                yield {"role": "tool", "content": text, "tool_call_id": part.get("id")}
            case "tool_call":
                calls.append(tool_call(part.get("id"), part.get("name"), part.get("arguments")))
            case "text":
                content.append({"text": text_of(part.get("content"))})
            case kind if kind != "reasoning":
                content.append({"type": str(kind)})
    if content or calls or not parts:
        yield {"role": turn.get("role"), "content": content or "", "tool_calls": calls}


def _numbered_message(message: Attributes) -> dict[str, Any]:
    """Read a message as OpenLLMetry wrote it before it took up `gen_ai.input.messages`."""
    calls = [tool_call(*map(call.get, ("id", "name", "arguments"))) for call in message.numbered("tool_calls")]
    role, answered = message.text("role") or "assistant", message.get("tool_call_id")
    return {"role": role, "content": message.text("content"), "tool_calls": calls, "tool_call_id": answered}


def _numbered_tools(span: Attributes) -> list[dict[str, Any]]:
    return [
        {
            "name": tool.text("name"),
            "description": tool.text("description"),
            "parameters": parsed(tool.text("parameters")),
        }
        for tool in span.numbered("llm.request.functions")
    ]
