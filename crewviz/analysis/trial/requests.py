"""Builds the requests of a trial: a recorded one as it was, and as CrewAI would send it after a change."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from crewviz.analysis.tokens import count_tokens
from crewviz.model.calls import CONTEXT_FRAMING, Call, Segment
from crewviz.model.outline import NodeId
from crewviz.model.trace import Trace

_DIVIDER = "\n\n----------\n\n"
_PARAMETER_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema", "inputSchema")


@dataclass(frozen=True, eq=False)
class Request:
    """What to send for one task. `call` still has its recorded reply and usage."""

    trace: Trace
    position: int
    call: Call
    model: str | None = None
    """The name of another model to send it to."""

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        # A message that only calls tools is sent with no content.
        return [
            {**each, "content": each["content"] or None} if "tool_calls" in each else each
            for each in self.call.messages
        ]

    @cached_property
    def tools(self) -> list[dict[str, Any]]:
        """The tools' schemas in the form that every one of CrewAI's clients takes, whichever provider they were for."""
        tools = []
        for schema in self._beside("tools"):
            spec = schema.get("function") or schema.get("toolSpec") or schema
            parameters: dict[str, Any] = next(filter(None, map(spec.get, _PARAMETER_KEYS)), {})
            function = {"name": spec.get("name"), "description": spec.get("description", "")}
            function["parameters"] = parameters.get("json", parameters)
            tools.append(schema if "function" in schema else {"type": "function", "function": function})
        return tools

    @cached_property
    def response_format(self) -> dict[str, Any] | None:
        """What was sent beside the messages to say which form the answer must have, if anything was."""
        return next(self._beside("schema"), None)

    @cached_property
    def answer_schema(self) -> dict[str, Any] | None:
        """The JSON schema that the answer must fit, wherever the request states it."""
        for segment in reversed(self.call.segments):
            if segment.kind == "schema" and (found := _schema_within(_first_object(segment.text))):
                return found
        return {"type": "object"} if self.trace.outline.tasks[self.position].output_model else None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that is sent, apart from the model."""
        sent = json.dumps([self.messages, self.tools, self.response_format])
        return hashlib.sha256(sent.encode()).hexdigest()[:32]

    @property
    def obstacle(self) -> str | None:
        """Why the request cannot be sent again as it was, if it cannot."""
        if any(segment.part == "chain" for segment in self.call.segments):
            return "The provider added earlier calls to it, by `auto_chain`, and those cannot be sent again."
        if any(each.kind == "unknown" and each.message is None for each in self.call.segments):
            return "It held an image or a file, which a recording does not keep."
        lacks = self.trace.imported.lacks if self.trace.imported else ()
        if "whole texts" in lacks or ("tool schemas" in lacks and self.trace.outline.tasks[self.position].tools):
            return "The trace that it was imported from does not hold the whole request."
        return None

    def _beside(self, kind: str) -> Iterator[dict[str, Any]]:
        texts = (each.text for each in self.call.segments if each.kind == kind and each.message is None)
        return filter(None, map(_first_object, texts))


def _first_object(text: str) -> dict[str, Any] | None:
    """Return the JSON object that starts at a text's first brace, if one does."""
    try:
        found: dict[str, Any] = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return None
    return found


def _schema_within(value: object) -> dict[str, Any] | None:
    """Return the outermost JSON schema in a provider's wrapping."""
    if not isinstance(value, dict):
        return None
    return value if "properties" in value else next(filter(None, map(_schema_within, value.values())), None)


def first_attempt(trace: Trace, position: int) -> list[int]:
    """Return the indexes of a task's own answered calls, up to any retry, which is sent without the context."""
    own = [(at, call) for at, call in enumerate(trace.tasks[position].calls) if call.is_own_work and not call.error]
    return [at for at, _ in own[:1] + list(takewhile(lambda pair: pair[1].purpose != "retry", own[1:]))]


def context_of(request: Request) -> list[NodeId]:
    """Return the tasks whose outputs are the request's context, in order."""
    return [each.source for each in request.call.segments if each.kind == "context" and each.source is not None]


def with_context(request: Request, sources: Sequence[NodeId], *, are_listed: bool = True) -> Request:
    """Return the request with these outputs as its context. With none, the sentence that introduces them goes too."""
    segments = request.call.segments
    places = [at for at, each in enumerate(segments) if each.kind == "context" or each.part in CONTEXT_FRAMING]
    if not places:
        return request
    first, by_part = segments[places[0]], {each.part: each for each in segments}
    recorded = {each.source: each for each in segments if each.kind == "context"}

    def output(source: NodeId) -> Segment:
        text = (request.trace.tasks[source].output if isinstance(source, int) else None) or ""
        return recorded.get(source) or Segment("context", source, "", text, count_tokens(text), first.message)

    # A skipped task leaves an empty place among all earlier outputs, and none in a list.
    skipped = {at for at, run in enumerate(request.trace.tasks) if run.status == "skipped" and are_listed}
    outputs = [each for each in map(output, sources) if each.text or each.source not in skipped]
    divider = Segment("framing", None, "", _DIVIDER, count_tokens(_DIVIDER), first.message, part="divider")
    context = [by_part.get("divider", divider)] * (2 * len(outputs) - 1)
    context[::2] = outputs
    header = [by_part["context_header"]] if "context_header" in by_part and any(each.text for each in context) else []
    rest = (each for at, each in enumerate(segments[places[0] :], places[0]) if at not in places)
    return _with_segments(request, (*segments[: places[0]], *header, *context, *rest))


def with_outputs(request: Request, outputs: Mapping[int, str]) -> Request:
    """Return the request with other outputs from some of the tasks in its context."""

    def rewritten(segment: Segment) -> Segment:
        if segment.kind != "context" or not isinstance(segment.source, int) or segment.source not in outputs:
            return segment
        return replace(segment, text=outputs[segment.source], tokens=count_tokens(outputs[segment.source]))

    return _with_segments(request, tuple(map(rewritten, request.call.segments)))


def without_state(request: Request, writers: Collection[NodeId]) -> Request:
    """Return the request without the text that a Flow's state brought from these tasks."""
    kept = (each for each in request.call.segments if each.kind != "state" or each.source not in writers)
    return _with_segments(request, tuple(kept))


def _with_segments(request: Request, segments: tuple[Segment, ...]) -> Request:
    return replace(request, call=replace(request.call, segments=segments))
