"""`Script`: decides what the model says to each request of a kickoff."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from crewviz.analysis.tokens import count_tokens
from crewviz.engine import compat
from crewviz.engine.capture.scope import current_scope
from crewviz.engine.crew_outline import output_model_of, task_name
from crewviz.engine.rehearsal.scripting.filler import filler
from crewviz.engine.rehearsal.scripting.stock_replies import stock_reply
from crewviz.engine.rehearsal.scripting.turns import Answer, Delegate, ToolCall, Turn
from crewviz.engine.rehearsal.scripting.typed_filler import parse_answer, typed_filler, unchecked_instance
from crewviz.engine.request import Request, compact_json, is_crewais_own, tool_name
from crewviz.model.calls import Purpose
from crewviz.model.errors import InputError

_DELEGATION_TOOL = "delegate_work_to_coworker"
_SIDE_CALL_TOKENS = 50
_THOUGHT = "Thought: I need a tool."


@dataclass
class _Progress:
    """How far one execution of one task has got."""

    task: Any
    started: object
    title: str
    turns: Sequence[Turn]
    size: int
    opening: str
    played: int = 0
    waiting: ToolCall | Delegate | None = None
    answer: str = ""


class Script:
    def __init__(
        self,
        turns_for: Callable[[Request], tuple[Sequence[Turn], int]],
        note: Callable[[str], None] = lambda sentence: None,
    ) -> None:
        """`turns_for` gives the turns for a request's task (none for filler), and the size of its filler."""
        self._turns_for = turns_for
        self._note = note
        self._progress: dict[str | None, _Progress] = {}

    def reply(self, request: Request, activity: Purpose | None = None) -> Any:
        """What `BaseLLM.call` would return: text, an instance of the response model, or a list of tool calls."""
        reply = self._reply(request, activity)
        if isinstance(reply, BaseModel) and compat.is_before("1.9"):
            return reply.model_dump_json()
        marker = compat.ANSWER_MARKER
        is_bare = isinstance(reply, str) and marker not in reply and not reply.startswith(_THOUGHT)
        if is_bare and compat.is_before("1.14.5") and marker in request.text(0):
            return f"Thought: I can answer now.\n{marker} {reply}"  # The form that older versions insist on.
        return reply

    def _reply(self, request: Request, activity: Purpose | None) -> Any:
        task_id = _current_task_id()
        progress = self._progress.get(task_id)
        task = request.from_task
        is_own_task = task is not None and str(task.id) == task_id
        if progress is not None and progress.started != _start_of(progress.task):
            progress = None
        if stock := stock_reply(request, progress.answer if progress else "", activity):
            if stock.assumes:
                self._note(stock.assumes)
            return self._deliver(request, stock.text)
        if progress is None and is_own_task:
            turns, size = self._turns_for(request)
            progress = _Progress(task, _start_of(task), _title(task), turns, size, request.text(0))
            self._progress[task_id] = progress
        if progress is None:
            return self._side_reply(request, "reply")
        if task is not None and not is_own_task:
            return self._coworker_reply(request, progress)
        if is_own_task or request.text(0) == progress.opening:
            return self._next_turn(request, progress, may_act=is_own_task)
        return self._side_reply(request, progress.title, output_model_of(progress.task))

    def tool_result(self) -> str:
        """What the tool that the script has just called is taken to return."""
        progress = self._progress.get(_current_task_id())
        call = progress.waiting if progress and isinstance(progress.waiting, ToolCall) else ToolCall("tool")
        seed = f"{progress.title}/{progress.played}" if progress else ""
        return call.result if isinstance(call.result, str) else filler(call.result, call.name, seed)

    def _next_turn(self, request: Request, progress: _Progress, *, may_act: bool) -> Any:
        ahead = progress.turns[progress.played :] or progress.turns[-1:]
        turn = ahead[0] if ahead else progress.size
        exhausted = progress.played >= len(progress.turns)
        progress.played += 1
        if isinstance(turn, ToolCall | Delegate):
            if may_act and not exhausted:
                progress.waiting = turn
                return _tool_request(request, turn, progress)
            turn = next((later for later in ahead if not isinstance(later, ToolCall | Delegate)), progress.size)
        model = output_model_of(progress.task) or request.answer_model
        progress.answer = answer_text(turn, model, progress.title)
        if model and progress.turns and isinstance(turn, int):
            self._note_size_miss(progress, model, turn)
        return self._deliver(request, progress.answer, is_filler=isinstance(turn, int))

    def _note_size_miss(self, progress: _Progress, model: type[BaseModel], wanted: int) -> None:
        if not math.isclose(size := count_tokens(progress.answer), wanted, rel_tol=0.05, abs_tol=3):
            self._note(
                f"The fields of {model.__name__} do not allow filler of {wanted:,} tokens, so the answer of "
                f"{task_name(progress.task)} has {size:,}. Script a real answer with outputs=."
            )

    def _coworker_reply(self, request: Request, progress: _Progress) -> Any:
        # A question to a coworker is scripted as a ToolCall.
        turn = progress.waiting
        given = turn.answer if isinstance(turn, Delegate) else turn.result if turn else None
        title = f"{getattr(request.from_agent, 'role', 'coworker')} {progress.played} for {progress.title}"
        progress.answer = answer_text(progress.size if given is None else given, None, title)
        return self._deliver(request, progress.answer)

    def _side_reply(self, request: Request, title: str, task_model: type[BaseModel] | None = None) -> Any:
        """A conversion, a summary, or a call that the user's own code makes."""
        model = request.answer_model or task_model
        return self._deliver(request, answer_text(_SIDE_CALL_TOKENS, model, title), is_filler=True)

    def _deliver(self, request: Request, text: str, *, is_filler: bool = False) -> Any:
        if not (model := request.answer_model):
            return compat.STOP_WORDS.of(request.llm, str)(text) if is_crewais_own(request.llm) else text
        try:
            return parse_answer(model, text)
        except Exception:
            if not is_filler:
                raise  # as a provider's client does
        self._note(
            f"The validators of {model.__name__} refuse filler and were bypassed. Script a real answer with outputs=."
        )
        return unchecked_instance(model, text)


def _current_task_id() -> str | None:
    if ask := compat.CURRENT_TASK.get():
        return ask()  # type: ignore[no-any-return]
    scope = current_scope()
    return None if scope is None or scope.task is None else str(scope.log.tasks[scope.task].id)


def _start_of(task: Any) -> object:
    """Tells two executions of one task apart."""
    return task.start_time if compat.CURRENT_TASK else (scope := current_scope()) and scope.task


def _plainly(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", tool_name(name).casefold()))


def answer_text(answer: Answer, model: type[BaseModel] | None, title: str) -> str:
    if isinstance(answer, int):
        return typed_filler(model, answer, title, title) if model else filler(answer, title, title)
    if isinstance(answer, BaseModel):
        return answer.model_dump_json(by_alias=True)
    return answer if isinstance(answer, str) else compact_json(answer)


def check_fit(turns: Sequence[Turn], task: Any) -> None:
    """Earlier turns may miss the output model, to show a retry or a conversion. The last one must fit."""
    last, model = turns[-1], output_model_of(task)
    if model is None or isinstance(last, int | ToolCall | Delegate):
        return
    try:
        parse_answer(model, answer_text(last, model, ""))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(
            f"The scripted answer for {task_name(task)!r} does not fit its output model {model.__name__} "
            f"({f'{where}: ' if where else ''}{first['msg']}). Give a {model.__name__} instance, JSON with the fields "
            f"{', '.join(model.model_fields)}, or a size in tokens."
        ) from error


def position_in_crew(task: Any) -> int | None:
    tasks = getattr(getattr(task.agent, "crew", None), "tasks", ())
    return next((position for position, other in enumerate(tasks) if other is task), None)


def _title(task: Any) -> str:
    """Tasks may share a name, so the number is what makes each one's filler its own."""
    position = position_in_crew(task)
    return f"{'' if position is None else position + 1} {task.name or 'task'}".strip()


def _tool_request(request: Request, turn: ToolCall | Delegate, progress: _Progress) -> Any:
    if isinstance(turn, Delegate):
        name, arguments = _DELEGATION_TOOL, {"task": turn.task, "context": turn.context, "coworker": turn.coworker}
    else:
        name, arguments = _plainly(turn.name), dict(turn.arguments)
    tools = {_plainly(tool.name): tool for tool in request.from_agent.agent_executor.original_tools}
    where = f"The script for {task_name(progress.task)!r}"
    if name not in tools:
        if isinstance(turn, Delegate):
            raise InputError(f"{where} delegates, but its agent cannot. Set allow_delegation=True and add a coworker.")
        raise InputError(f"{where} calls the tool {turn.name!r}. Choose one that it has: {', '.join(tools) or 'none'}.")
    if isinstance(turn, Delegate):
        normal = getattr(tools[name], "sanitize_agent_name", _plainly)
        roles = [agent.role.strip() for agent in tools[name].agents]
        if normal(turn.coworker) not in map(normal, roles):
            raise InputError(f"{where} delegates to {turn.coworker!r}. Choose a coworker it has: {', '.join(roles)}.")
    name, text = tool_name(tools[name].name), json.dumps(arguments, ensure_ascii=False, default=str)
    if not request.tools:
        return f"{_THOUGHT}\nAction: {name}\nAction Input: {text}"
    return [{"id": f"call_{progress.played}", "type": "function", "function": {"name": name, "arguments": text}}]
