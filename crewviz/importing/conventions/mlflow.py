"""MLflow's attributes, from its autologging of CrewAI and of the model's client."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from crewviz.engine.reply_body import read_usage, usage_of_reply
from crewviz.importing.attributes import Attributes, records_in, text_of
from crewviz.importing.conventions.crewai_records import agent_of, declared_task, ended_task, results_of, tool_names
from crewviz.importing.messages import exchange_of, usage_of
from crewviz.importing.spans import Convention, Crew, Exchange, Flow, Part, Task, Tool

_MLFLOW = Convention(
    "MLflow traces",
    "Call the autolog of the model's client too, such as mlflow.openai.autolog()",
    "Take out the span processor that masks inputs, in mlflow.tracing.configure",
)


def read(name: str, span: Attributes) -> tuple[Part, Convention] | None:
    part = _part(name, span)
    return None if part is None else (part, _MLFLOW)


def _part(name: str, span: Attributes) -> Part | None:
    match span.text("mlflow.spanType"):
        case "CHAT_MODEL" | "LLM":
            return _exchange(span)
        case "TOOL":
            return Tool(text_of(span.mapping("mlflow.spanOutputs").get("result")))
        case "AGENT" if "backstory" in span:
            return _attempt(span)
        case "CHAIN" if "expected_output" in span:
            ended = ended_task(span.mapping("mlflow.spanOutputs"))
            return replace(ended, id=span.text("id"), name=span.text("name"), description=span.text("description"))
        case "CHAIN" if "tasks" in span and "agents" in span:
            return Crew(
                span.text("name"),
                _inputs(span),
                "hierarchical" in span.text("process"),
                tuple(map(agent_of, span.records("agents"))),
                tuple(map(declared_task, span.records("tasks"))),
                results_of(span.mapping("mlflow.spanOutputs")),
            )
        case "CHAIN" if span.text("entity_type") == "flow" or "_methods" in span:
            return Flow(name.removesuffix(".kickoff"), _inputs(span))
    return None


def _inputs(span: Attributes) -> dict[str, Any]:
    return inputs if isinstance(inputs := span.mapping("mlflow.spanInputs").get("inputs"), dict) else {}


def _attempt(span: Attributes) -> Task:
    """Read an agent's span, which is given the whole task."""
    agent = agent_of({name: span.get(name) for name in ("role", "goal", "backstory", "llm", "max_iter")})
    if not isinstance(given := span.mapping("mlflow.spanInputs").get("task"), dict):
        return Task(agent=agent)
    listed = tuple(text_of(each.get("description")) for each in records_in(given.get("context")))
    return replace(
        declared_task(given),
        name=text_of(given.get("name")),
        agent=agent,
        tools=tool_names(given),
        context="unset" if given.get("context") == "NOT_SPECIFIED" else listed,
    )


def _exchange(span: Attributes) -> Exchange:
    body, reply = span.mapping("mlflow.spanInputs"), span.json("mlflow.spanOutputs")
    counts = Attributes(span.mapping("mlflow.chat.tokenUsage")).count
    names = ("input", "output", "cache_read_input", "cache_creation_input", "reasoning")
    usage = read_usage(usage_of_reply([reply])) if isinstance(reply, dict) else None
    return exchange_of(
        body,
        text_of(body.get("model")) or span.text("mlflow.llm.model", "model"),
        span.text("mlflow.llm.provider"),
        reply,
        usage or usage_of(*(counts(f"{name}_tokens") for name in names)),
        is_cut=span.is_cut,
    )
