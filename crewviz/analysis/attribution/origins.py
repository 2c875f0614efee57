"""Says where each part of a message came from, using the texts that CrewAI was seen to build it from."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from crewai.agent.utils import build_task_prompt_with_schema
from crewai.utilities.prompts import Prompts

from crewviz.analysis.attribution.pieces import FRAMING, UNKNOWN, Block, Piece, cut, expand, literals, search
from crewviz.engine.capture.scope import Place
from crewviz.engine.capture.task_texts import AS_WRITTEN, Field
from crewviz.engine.crewai_wording import begins_like, fixed_wording, template
from crewviz.engine.request import Request
from crewviz.model.calls import Purpose

_AGENT_FIELDS = ("role", "goal", "backstory")
_TEMPLATE_SLOT = re.compile(r"\{\{ \.\w+ \}\}")
_JSON_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"')
_LONGEST_PLAIN_WORDING = 4_000
_NEVER_GET_THE_CONTEXT: tuple[Purpose, ...] = ("memory", "planning", "guardrail")
_EARLIER_REPLY = Piece("", "history", "the model's earlier reply")
_TOOL_RESULT = Piece("", "tool_result", "tool result")
# In these hidden calls, what is neither quoted from the task nor fixed wording can only have one author.
_AUTHOR_OF_THE_REST: dict[Purpose, Piece] = {"memory": Piece("", "memory", "facts and scopes that memory is filing")}


class Origins:
    """Attributes the messages of one request."""

    def __init__(self, place: Place, request: Request, purpose: Purpose) -> None:
        self._place = place
        self._conversation = place.conversation
        self._request = request
        self._purpose = purpose
        self._agent = request.from_agent or (place.conversation.agent if place.conversation else None)
        self._task = place.conversation.task if place.conversation else request.from_task

    def of_message(self, index: int, message: dict[str, Any], text: str) -> list[Piece]:
        if message.get("role") == "tool":
            return self._tool_result(text, Piece("", "tool_result", f"result of {message.get('name', 'a tool')}"))
        if message.get("role") == "assistant":
            return self._earlier_reply(text)
        if self._purpose == "conversion" and begins_like(text, "formatted_task_instructions"):
            return [Piece(text, "schema", "schema to convert to")]
        # Each part is looked for only where CrewAI puts it, since an upstream output may quote a whole prompt.
        blocks = list(self._agent_blocks()) if index == 0 else []
        if self._task is not None and message.get("role") != "system" and self._opens_conversation(index):
            task_blocks = [self._as_sent(block) for block in self._task_blocks() if block]
            # With custom templates, older versions of CrewAI send the task twice.
            blocks += task_blocks * (2 if getattr(self._agent, "prompt_template", None) else 1)
        return cut(text, blocks, self._explain_gap)

    def _opens_conversation(self, index: int) -> bool:
        return not any(message.get("role") == "assistant" for message in self._request.messages[:index])

    def _earlier_reply(self, text: str) -> list[Piece]:
        """Without native tool calling, CrewAI appends the tool's result to the reply that asked for it."""
        reply, marker, result = text.partition(template("observation"))
        pieces = [_EARLIER_REPLY.holding(reply), FRAMING.holding(marker)]
        return [piece for piece in pieces if piece.text] + self._tool_result(result, _TOOL_RESULT)

    def _tool_result(self, text: str, origin: Piece) -> list[Piece]:
        recalled = list(self._conversation.recalled) if self._conversation else []
        if any(piece.text in text for piece in recalled):
            return search(text, recalled, origin)
        return [origin.holding(text)] if text else []

    def _agent_blocks(self) -> Iterator[Block]:
        if self._agent is not None:
            yield expand(template("role_playing"), {name: [self._agent_text(name)] for name in _AGENT_FIELDS})
            if tools := self._tool_texts:
                yield [Piece(_filled(template("tools"), tools), "tools", "tool list, as text")]

    def _task_blocks(self) -> Iterator[Block]:
        """A task's prompt, part by part in CrewAI's order."""
        description = self._task_text("description")
        expected = expand(template("expected_output"), {"expected_output": self._task_text("expected_output")})
        conversation = None if self._purpose in _NEVER_GET_THE_CONTEXT else self._conversation
        context = conversation.context if conversation else []
        # Context with no text cannot be looked for. It stands wherever the task's text does.
        unseen = [] if any(piece.text for piece in context) else context
        yield [*description, FRAMING.holding("\n"), *expected, *unseen]
        if schema := build_task_prompt_with_schema(self._task, ""):
            yield [Piece(schema, "schema", "output schema, in the prompt")]
        if not unseen:
            yield context
        if conversation is not None:
            yield from ([piece] for piece in conversation.recalled)
            for owner in ("agent", "crew"):
                if found := getattr(self._agent, f"{owner}_knowledge_context", None):
                    yield [Piece(found, "knowledge", f"the {owner}'s knowledge")]

    def _as_sent(self, block: Block) -> Block:
        """CrewAI fills in `{tools}` and `{tool_names}` last, even inside a task's text or an upstream output."""
        if self._purpose == "knowledge":
            return block
        tools = self._tool_texts or ("", "")
        return [piece.holding(_filled(piece.text, tools)) if "{" in piece.text else piece for piece in block]

    @cached_property
    def _tool_texts(self) -> tuple[str, str] | None:
        executor = getattr(self._agent, "agent_executor", None)
        return (executor.tools_names, executor.tools_description) if executor and executor.tools_names else None

    def _agent_text(self, name: str) -> Piece:
        return Piece(str(getattr(self._agent, name, "")), "agent", name)

    def _task_text(self, field: Field) -> list[Piece]:
        watch, position = self._place.watch, self._place.task
        if position is not None and watch.live_tasks[position] is self._task:
            return watch.texts.pieces(position, field)
        text = str(getattr(self._task, field))
        if self._conversation is not None and self._conversation.delegated:
            by_crewai = field == "expected_output"
            return [FRAMING.holding(text) if by_crewai else Piece(text, "task", "request from the delegating agent")]
        return list(self._explain_gap(text)) if self._purpose == "planning" else [AS_WRITTEN[field].holding(text)]

    def _explain_gap(self, gap: str) -> Sequence[Piece]:
        if len(gap) <= _LONGEST_PLAIN_WORDING and (wording := _as_wording(gap)):
            return wording
        rest = _AUTHOR_OF_THE_REST.get(self._purpose, UNKNOWN)
        return search(gap, [*self._quotable, *fixed_wording()], rest)

    @cached_property
    def _quotable(self) -> list[Piece]:
        """Texts that a hidden call, a custom template or an edited prompt may hold anywhere."""
        watch, position = self._place.watch, self._place.task
        pieces: list[Piece] = []
        for at in range(len(watch.tasks)) if position is None else [position]:
            task = watch.live_tasks[at]
            pieces += [piece for field in AS_WRITTEN for piece in watch.texts.pieces(at, field)]
            pieces += [*_own_texts(task.agent), *_tool_mentions(task)]
        if self._purpose == "planning" or getattr(self._agent, "planning_enabled", False):
            most_steps = getattr(getattr(self._agent, "planning_config", None), "max_steps", 0)
            pieces += [FRAMING.holding(str(number)) for number in range(1, max(len(watch.tasks), most_steps) + 1)]
        if position is not None:
            log = watch.tasks[position]
            pieces += log.upstream
            pieces += [Piece(answer, "history", "the task's own answer") for answer in log.answers]
            plans = (entry.call.reply for entry in list(log.calls) if entry.call.purpose == "planning")
            pieces += [Piece(text, "history", "the agent's plan") for plan in plans for text in _strings_in(plan)]
            rules = (function for function in watch.outline.tasks[position].functions if function.judged_by_model)
            pieces += [Piece(rule.source or "", "task", "guardrail rule") for rule in rules]
        if self._conversation is not None:
            pieces += self._conversation.recalled
            if self._conversation.delegated:
                pieces += [piece for field in AS_WRITTEN for piece in self._task_text(field)]
        return [*pieces, *_own_texts(self._agent)]


def _own_texts(agent: Any) -> Iterator[Piece]:
    if agent is None:
        return
    yield from (Piece(str(getattr(agent, name, "")), "agent", name) for name in _AGENT_FIELDS)
    for name in ("system_template", "prompt_template", "response_template"):
        for stretch in _TEMPLATE_SLOT.split(getattr(agent, name, None) or ""):
            texts = [*literals(stretch), *literals(stretch.rstrip())]
            yield from (Piece(text, "agent", "custom template") for text in texts)
    prompts = Prompts(agent=agent)
    for label, builder in (("skills", "_build_skill_block"), ("date", "_build_date_block")):
        yield Piece(getattr(prompts, builder, str)(), "agent", label)
    yield from _tool_mentions(agent)


def _tool_mentions(holder: Any) -> Iterator[Piece]:
    for tool in getattr(holder, "tools", None) or ():
        yield from (Piece(text, "tools", "tool") for text in (tool.name, str(tool), repr(tool)))


def _filled(text: str, tools: tuple[str, str]) -> str:
    return text.replace("{tool_names}", tools[0]).replace("{tools}", tools[1])


@lru_cache(maxsize=512)
def _as_wording(gap: str) -> Sequence[Piece]:
    """The gap as one piece of framing, or nothing if it holds anything else. Most gaps recur in every prompt."""
    pieces = search(gap, fixed_wording())
    return tuple(pieces) if all(piece.kind == "framing" for piece in pieces) else ()


def _strings_in(reply: str) -> list[str]:
    return [reply, *map(json.loads, _JSON_STRING.findall(reply))]
