"""OpenInference's attributes, which Phoenix collects, from its instrumentor's wrappers or from its event listener."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from crewviz.engine.reply_body import read_usage, usage_of_reply
from crewviz.importing.attributes import Attributes, records_in
from crewviz.importing.conventions.crewai_records import agent_of, declared_task, ended_task, results_of
from crewviz.importing.messages import exchange_of, repaired_tool, tool_call, usage_of
from crewviz.importing.spans import Agent, Convention, Crew, Exchange, Flow, Part, Step, Task, Tool
from crewviz.model.price import Embeddings

_OPENINFERENCE = Convention(
    "OpenInference spans",
    "Instrument the model's client too, as with openinference-instrumentation-openai, or pass use_event_listener=True",
    "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_INPUT_MESSAGES and OPENINFERENCE_HIDE_INPUT_TEXT",
)
# A crew or a Flow with no name is called after its id, which would make each of its runs another crew's.
_ID_AS_NAME = re.compile(r"(Crew|Flow)_[0-9a-f-]{36}")


def read(name: str, span: Attributes) -> tuple[Part, Convention] | None:
    part = _part(name, span)
    return None if part is None else (part, _OPENINFERENCE)


def _part(name: str, span: Attributes) -> Part | None:
    given = name.removesuffix(".kickoff")
    given = "" if _ID_AS_NAME.fullmatch(given) else given
    match span.text("openinference.span.kind"):
        case "LLM":
            return _exchange(span)
        case "EMBEDDING" if tokens := span.count("llm.token_count.prompt"):
            return Embeddings(span.text("embedding.model_name"), span.text("llm.provider", "llm.system"), 1, tokens)
        case "TOOL":
            return Tool(span.text("output.value"))
        case "AGENT" if "task_id" in span or "agent.backstory" in span:
            return _task(span)
        case "CHAIN" if "crew_tasks" in span:
            return _crew(given, span)
        case "CHAIN" if "flow.node.name" in span:
            is_router = span.text("flow.node.type") == "router"
            result = span.text("output.value") if is_router else span.json("output.value")
            return Step(span.text("flow.node.name"), is_router, result=result)
        case "CHAIN" if "flow_id" in span:
            return Flow(given, span.mapping("flow_inputs") or span.mapping("input.value"))
    return None


def _crew(name: str, span: Attributes) -> Crew:
    declared = tuple(map(declared_task, span.records("crew_tasks")))
    # Only the wrappers say which tasks are async. The listener misses the calls made outside an agent's own work.
    is_from_listener = all(task.is_async is None for task in declared)
    return Crew(
        name,
        span.mapping("crew_inputs") or span.mapping("input.value"),
        agents=tuple(map(agent_of, span.records("crew_agents"))),
        declared=() if span.is_cut else declared,
        results=results_of(span.mapping("output.value")) if not span.is_cut else (),
        lacks=("hidden calls",) if is_from_listener else (),
    )


def _task(span: Attributes) -> Task:
    if "agent.backstory" in span:
        texts = (span.text(name) for name in ("graph.node.id", "agent.goal", "agent.backstory"))
        role, goal, backstory = texts
        task = Task(
            description=span.text("task_description"),
            expected_output=span.text("task_expected_output"),
            agent=Agent(role, goal, backstory),
            printed=span.text("output.value") or None,
        )
    else:
        task = ended_task(span.mapping("output.value"))
        task = replace(task, output=None, conversation=()) if span.is_cut else task
        if isinstance(agent := span.mapping("input.value").get("agent"), dict) and not span.is_cut:
            task = replace(task, agent=agent_of(agent))
    return replace(task, id=span.text("task_id"), key=span.text("task_key"), name=span.text("task_name") or task.name)


def _exchange(span: Attributes) -> Exchange:
    body, sent = span.mapping("llm.invocation_parameters"), span.json("input.value")
    is_body = isinstance(sent, dict) and not {"messages", "input", "contents"}.isdisjoint(sent)
    # The request's own body is exact. The numbered messages are a copy, which has less of it.
    was_cut, numbered = span.is_cut, list(map(_message, span.numbered("llm.input_messages")))
    if (is_body or records_in(sent)) and not (was_cut and numbered):
        body, span.is_cut = body | (sent if is_body else {"messages": records_in(sent)}), was_cut
    else:
        body["messages"] = numbered
    if not body.get("tools"):
        tools = [each.mapping("tool.json_schema") for each in span.numbered("llm.tools")]
        body["tools"] = [tool for tool in tools if tool] or list(map(repaired_tool, span.records("llm.tools")))
    is_cut, answered = span.is_cut, span.json("output.value")
    said = list(map(_message, span.numbered("llm.output_messages")))
    if not (isinstance(answered, dict) and "choices" in answered and not span.is_cut):
        # The listener gives a reply that calls tools only as a list of the calls.
        calls = [{"role": "assistant", "tool_calls": answered}] if records_in(answered) else []
        answered = {"output": said or calls} if said or calls else span.text("output.value") or None
    usage = usage_of(
        span.count("llm.token_count.prompt"),
        span.count("llm.token_count.completion"),
        span.count("llm.token_count.prompt_details.cache_read"),
        span.count("llm.token_count.prompt_details.cache_write"),
        span.count("llm.token_count.completion_details.reasoning"),
    )
    # A spreadsheet may have reworded the counts, and the provider's own reply has them too.
    usage = usage or (read_usage(usage_of_reply([answered])) if isinstance(answered, dict) else None)
    model = body["model"] if isinstance(body.get("model"), str) else span.text("llm.model_name")
    provider = span.text("llm.provider", "llm.system")
    return exchange_of(body, model, provider, answered, usage, is_whole_request=is_body and not is_cut, is_cut=is_cut)


def _message(message: Attributes) -> dict[str, Any]:
    parts = [
        {"text": part.text("message_content.text")} if "message_content.text" in part else {"type": "image"}
        for part in message.numbered("message.contents")
    ]
    calls = [
        tool_call(*map(call.get, ("tool_call.id", "tool_call.function.name", "tool_call.function.arguments")))
        for call in message.numbered("message.tool_calls")
    ]
    return {
        "role": message.text("message.role") or "assistant",
        "content": parts or message.text("message.content"),
        "tool_calls": calls,
        "tool_call_id": message.get("message.tool_call_id"),
        "name": message.get("message.name"),
    }
