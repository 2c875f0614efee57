"""Replies to the calls that CrewAI makes for itself: memory, knowledge, planning and written guardrails."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple, get_args

from crewviz.analysis.attribution.fixed_wording import fixed_wording
from crewviz.analysis.forecast.marks import FILLER_TITLE
from crewviz.analysis.tokens import count_tokens
from crewviz.engine.crew_outline import output_model_of
from crewviz.engine.crewai_wording import read_wording
from crewviz.engine.plain_values import compact_json
from crewviz.engine.request import Request
from crewviz.model.calls import Purpose
from crewviz.model.limits import MOST_FACTS, facts_in_filler

_SENTENCE_BREAK = re.compile(r"(?<=[.!?。])\s+|\s*\n\s*")
_LONGEST_QUERY = 200


class StockReply(NamedTuple):
    """A fixed reply to one of CrewAI's own calls."""

    text: str
    assumes: str | None = None
    """What a real model might have decided otherwise, as a note for the run."""


def stock_reply(request: Request, answer: str, activity: Purpose | None) -> StockReply | None:
    """Return a fixed reply if the request is one that CrewAI makes for itself, or else None.

    `answer` is the latest answer to the task at hand, if there has been one.
    """
    system, last = request.text(0), request.text(-1)
    system = system.removeprefix("System: ")
    wording = fixed_wording(read_wording())
    # On older versions of CrewAI the crew's planner is an ordinary agent, which is told its model only in words.
    wanted = request.response_model or (activity == "planning" and output_model_of(request.from_task))
    name = wanted.__name__ if wanted and wanted.__module__.startswith("crewai.") else ""

    if wording.begins_like(system, "extract_memories_system", "memory"):
        return _json_reply({"memories": _facts(answer, last)})
    if wording.begins_like(system, "save_system", "memory"):
        return _json_reply({"suggested_scope": "/", "categories": [], "importance": 0.5})
    if wording.begins_like(system, "query_system", "memory"):
        query = last.removeprefix(wording.opening("query_user", "memory")).partition("\n\nAvailable scopes")[0]
        return _json_reply({"complexity": "simple", "recall_queries": [query]})
    if wording.begins_like(system, "consolidation_system", "memory"):
        return _json_reply({"actions": [], "insert_new": True})
    if wording.begins_like(system, "knowledge_search_query_system_prompt"):
        return StockReply(
            " ".join(last.removeprefix(wording.opening("knowledge_search_query")).split())[:_LONGEST_QUERY]
        )
    if name == "LLMGuardrailResult" or activity == "guardrail":
        return _json_reply({"valid": True, "feedback": None}, "Guardrails written as sentences were taken to pass.")
    if activity == "routing" and request.response_model:
        return _json_reply({"model": get_args(request.response_model.model_fields["model"].annotation)[0]})
    if name == "PlannerTaskPydanticOutput":
        return _crew_plan(last)
    if name == "StepObservation":
        return _json_reply({"step_completed_successfully": True})
    if "create_reasoning_plan" in (request.available_functions or ()):
        step = {
            "step_number": 1,
            "description": "Do the task and give the answer.",
            "tool_to_use": None,
            "depends_on": [],
        }
        plan = {"plan": "One step is enough.", "steps": [step], "ready": True}
        return _json_reply(
            plan, "Each agent's plan was scripted as one step. A real plan has several, each with its own calls."
        )
    if activity == "planning" or (request.from_agent and wording.begins_like(system, "system_prompt", "planning")):
        return StockReply("Do the task.\nREADY: I am ready to execute the task.", "Each agent's plan was scripted.")
    return None


def _json_reply(value: Any, assumes: str | None = None) -> StockReply:
    return StockReply(compact_json(value), assumes)


def _facts(answer: str, request_text: str) -> list[str]:
    """Return the first sentences of an answer, as the facts for memory to save.

    The sentences of a JSON answer are in its values. With no `answer`, the result quoted in the request is used.
    """
    text = answer or request_text.rpartition("Result: ")[2].rpartition("\n\n")[0]
    try:
        text = "\n".join(_leaves(json.loads(text), ""))
    except (ValueError, RecursionError):
        text = text.rpartition("Final Answer:")[2]
    text, most = text.strip(), MOST_FACTS
    # Titles are so alike that memory would pay for a call to merge them.
    if title := FILLER_TITLE.match(text):
        text, most = text[title.end() :], facts_in_filler(count_tokens(text))
    return [sentence for sentence in _SENTENCE_BREAK.split(text, most)[:most] if sentence]


def _leaves(value: Any, key: str) -> list[str]:
    """Return every scalar in a JSON value as text, each after its nearest key."""
    if isinstance(value, dict):
        return [leaf for name, item in value.items() for leaf in _leaves(item, f"{name}: ")]
    if isinstance(value, list):
        return [leaf for item in value for leaf in _leaves(item, key)]
    return [f"{key}{value}"]


def _crew_plan(request_text: str) -> StockReply:
    """Return a one-sentence plan for each task that the planner's request lists."""
    numbers = dict.fromkeys(int(number) for number in re.findall(r"Task Number ([1-9]\d{0,5}) - ", request_text))
    plan = "\n\nStand-in plan: read the task, do the work step by step, and check the result."
    plans = [{"task_number": number, "task": f"Task {number}", "plan": plan} for number in numbers]
    assumes = "Crew planning got a one-sentence stand-in plan for each task. Real plans are longer."
    return _json_reply({"list_of_plans_per_task": plans}, assumes)
