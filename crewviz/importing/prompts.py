"""Reads from a prompt's own text what a recording reads from live objects: the agent, the task and the purpose."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from crewviz.analysis.attribution.fixed_wording import fixed_wording
from crewviz.analysis.attribution.pieces import literals
from crewviz.importing.spans import Agent
from crewviz.importing.wording import installed_wording
from crewviz.model.calls import Purpose
from crewviz.model.capture import AgentTexts, Message

# These few marks are the same in every version, which the installed templates are not.
_INTRODUCTION, _GOAL, _TASK = "You are ", "\nYour personal goal is: ", "Current Task: "
_EXPECTED = re.compile(r"\n\nThis is the expect(?:ed)? criteria for your final answer: ")
_AFTER_EXPECTED = re.compile(r"\nyou MUST return the actual complete content as the final answer, not a summary\.")
_CONTEXT = "\n\nThis is the context you're working with:\n"
_SCHEMA = re.compile(
    r"\n(?:Format your final answer according|Ensure your final answer (?:contains|strictly))[^:\n]*: "
)
_AFTER_SCHEMA = "```json or ```python."
_AFTER_GOAL = re.compile(r"\nYou ONLY have access|\n+To give my best complete|\n?Current Task: |\Z")
_TOOL_LIST = re.compile(r"Tool Name: .*?(?=\n\nIMPORTANT: Use the|\n\nUse the following|\Z)", re.DOTALL)
_TOOL_NAMES = re.compile(r"only one name of \[(.*?)\], just the name")
_CLOSING = r"\n\nProvide your complete response:|\n\nBegin! This is VERY important"
MEMORIES = r"\n\n# (?:Memories from past conversations:|Useful context: )\n"
KNOWLEDGE = "Additional Information: "
AFTER_CONTEXT = re.compile(f"{MEMORIES}|{KNOWLEDGE}|{_CLOSING}")
CLOSING = re.compile(_CLOSING)
REJECTION = re.compile(
    r"### Previous attempt failed validation: (.*?)\n\n\n### Previous result:\n(.*)\n\n\nTry", re.DOTALL
)
_PLANNED_STEP = re.compile("You are executing (?:ONE|a) specific step|You have completed a multi-step task")
_FOR_A_COWORKER = "Your best answer to your coworker asking you this"
CREWAIS_AGENTS: dict[str, Purpose] = {
    "Guardrail Agent": "guardrail",
    "Task Execution Planner": "planning",
}
_OTHER_OPENINGS: dict[str, Purpose] = {
    "Please convert the following text into valid JSON": "conversion",
    "Convert all responses into valid JSON": "memory",
}
_SHORTEST_OPENING = 30
_SPECIAL_TOKENS, _LONGEST_TEMPLATE_END = re.compile(r"<\|\w+\|>[^ ]*\Z"), 200


class Statement(NamedTuple):
    """The part of a prompt that puts a task to an agent."""

    description: str
    expected_output: str
    schema: str
    """CrewAI's sentences on the output model, with the schema in them."""
    has_context: bool
    rest: str
    """All that follows: the context if there is any, then memories, knowledge and CrewAI's closing words."""

    @property
    def is_for_a_coworker(self) -> bool:
        return self.expected_output.startswith(_FOR_A_COWORKER)

    @property
    def rejection(self) -> re.Match[str] | None:
        """For a retry, the guardrail's complaint and the answer that it rejected."""
        return REJECTION.match(self.rest) if self.has_context else None


class Prompt(NamedTuple):
    """What a request's messages say of themselves."""

    activity: Purpose | None
    """The purpose of one of CrewAI's hidden calls."""
    agent: AgentTexts | None
    tool_names: str
    statement: Statement | None
    opening: int
    """The index of the first message that is not left from the agent's earlier tasks."""
    replies: int
    """How many of the model's replies follow that."""
    follows_a_plan: bool = False
    """Whether it is a step of the agent's own plan, which does not state the task in the usual way."""


def is_an_agents(messages: Sequence[Message]) -> bool:
    """Return whether a request opens as a CrewAI agent's does."""
    return any(_GOAL in message.text[0] for message in messages[:2])


def read_prompt(messages: Sequence[Message], agents: Iterable[Agent], description: str) -> Prompt:
    """Read a request. `agents` and `description` are what the spans say, which settles where each text ends."""
    stating = [at for at, each in enumerate(messages) if each.role == "user" and _TASK in each.text[0]]
    at = stating[-1] if stating else 0
    opening = at - 1 if at and messages[at - 1].role != "assistant" and _GOAL in messages[at - 1].text[0] else at
    opening = opening if _GOAL in messages[opening].text[0] else 0
    text, asked = messages[opening].text[0], messages[at].text[0]
    if _PLANNED_STEP.search(text) and _GOAL not in text:
        return Prompt(None, _agent_named_in(text, agents), "", None, 0, _replies_in(messages), follows_a_plan=True)
    agent = _agent_in(text, agents)
    activity = CREWAIS_AGENTS.get(agent.role) if agent else _activity_of(messages[0].text[0])
    if activity == "knowledge":
        asked = messages[-1].text[0]
        statement = _statement_in(asked.removesuffix("."), asked.find(": ") + 2, description)
    else:
        statement = _statement_in(asked, asked.find(_TASK) + len(_TASK), description) if stating and agent else None
    names = _TOOL_NAMES.search(text) if agent and agent.tools else None
    return Prompt(activity, agent, names[1] if names else "", statement, opening, _replies_in(messages[opening:]))


def _replies_in(messages: Sequence[Message]) -> int:
    return sum(message.role == "assistant" for message in messages)


def _agent_named_in(text: str, known: Iterable[Agent]) -> AgentTexts:
    """Return the agent whose role opens a step of its own plan."""
    named = (agent for agent in known if text.startswith(f"{_INTRODUCTION}{agent.role}. "))
    unknown = Agent(text.removeprefix(_INTRODUCTION).partition(". ")[0])
    agent = max(named, key=lambda each: (len(each.role), len(each.goal)), default=unknown)
    return AgentTexts(agent.role, agent.goal, agent.backstory)


def _agent_in(text: str, known: Iterable[Agent]) -> AgentTexts | None:
    """Read the agent from the message that introduces it, or return None if this is no such message."""
    start = text.find(_INTRODUCTION, 0, max(goal_at := text.find(_GOAL), 0))
    if start < 0:
        return None
    for agent in known:
        if (found := text.find(whole := f"{_INTRODUCTION}{agent.role}. {agent.backstory}{_GOAL}{agent.goal}")) >= 0:
            role, backstory, goal, start, end = agent.role, agent.backstory, agent.goal, found, found + len(whole)
            if agent.goal:
                break
    else:
        introduction = text[start + len(_INTRODUCTION) : goal_at]
        roles = [agent.role for agent in known if agent.role and introduction.startswith(f"{agent.role}. ")]
        role = max(roles, key=len, default=introduction.partition(". ")[0])
        end = _end_of(_AFTER_GOAL, text, goal_at + len(_GOAL))
        backstory, goal = introduction[len(role) + 2 :], text[goal_at + len(_GOAL) : end]
    tools = _TOOL_LIST.search(text, end, _end_of(re.compile(_TASK), text, end))
    template = "" if text[:start] in ("", "System: ") else _custom_template(text, start, tools.end() if tools else end)
    return AgentTexts(role, goal, backstory, system_template=template, tools=(tools[0],) if tools else ())


def _custom_template(text: str, start: int, end: int) -> str:
    """Return an agent's own template, as the stretches round the agent's text and round the task."""
    between = text[end : _end_of(re.compile(f"\n?{_TASK}"), text, end)]
    closing = text.rpartition("Provide your complete response:")
    # With native tools CrewAI has no closing words, and only a model's special tokens show where the task ends.
    last = closing[2] if closing[1] else "".join(_SPECIAL_TOKENS.findall(text[-_LONGEST_TEMPLATE_END:]))
    stretches = (text[:start], between.rpartition("```")[2], last)
    return "{{ .Slot }}".join(stretches)


def _end_of(mark: re.Pattern[str], text: str, start: int) -> int:
    """Return the index at which the mark next stands, or else the length of the text."""
    return found.start() if (found := mark.search(text, start)) else len(text)


def _statement_in(text: str, start: int, description: str) -> Statement | None:
    """Read the task that begins at `start`. None if it has no expected output, as with a lone agent's request."""
    known = len(description) if text.startswith(description, start) else 0
    expected = _EXPECTED.search(text, start + known)
    if not expected or not (after := _AFTER_EXPECTED.search(text, expected.end())):
        return None
    header = text.find(_CONTEXT, cursor := after.end())
    end = min(_end_of(AFTER_CONTEXT, text, cursor), len(text) if header < 0 else header)
    schema = ""
    if found := _SCHEMA.search(text, cursor, end):
        closed = text.find(_AFTER_SCHEMA, found.end(), len(text) if header < 0 else header)
        schema = text[found.start() : end if closed < 0 else closed + len(_AFTER_SCHEMA)]
        cursor = found.start() + len(schema)
        end = min(_end_of(AFTER_CONTEXT, text, cursor), len(text) if header < 0 else header)
    rest = text[header + len(_CONTEXT) :] if end == header else text[cursor:]
    return Statement(text[start : expected.start()], text[expected.end() : after.start()], schema, end == header, rest)


def json_schema_in(text: str) -> dict[str, object]:
    """Return the JSON schema in CrewAI's sentences on an output model, or in a `response_format`."""
    with suppress(ValueError, RecursionError):
        schema = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        for key in ("json_schema", "schema"):
            schema = schema[key] if isinstance(schema.get(key), dict) else schema
        return dict(schema)
    return {}


def _activity_of(text: str) -> Purpose | None:
    """Return the purpose of the hidden call that opens with this message, or None."""
    text = text.removeprefix("System: ")
    return next((purpose for opening, purpose in _openings().items() if opening in text[: 200 + len(opening)]), None)


@cache
def _openings() -> dict[str, Purpose]:
    """Return the first long stretch of each hidden call's instructions, with that call's purpose."""
    wording = installed_wording()
    purposes: dict[str, Purpose] = {
        "slices.knowledge_search_query_system_prompt": "knowledge",
        "slices.formatted_task_instructions": "conversion",
        **dict.fromkeys(("planning.system_prompt", "planning.observation_system_prompt"), "planning"),
        **dict.fromkeys(("reasoning.initial_plan", "reasoning.refine_plan"), "planning"),
        **{name: "memory" for name in wording.templates if name.startswith("memory.") and name.endswith("_system")},
    }
    openings = dict(_OTHER_OPENINGS)
    for name, purpose in purposes.items():
        section, _, key = name.partition(".")
        stretches = literals(fixed_wording(wording).template(key, section))
        openings |= dict.fromkeys([text[:80] for text in stretches if len(text) >= _SHORTEST_OPENING][:1], purpose)
    return openings
