"""`Script`: decides what the model says to each request of a kickoff."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from crewviz.analysis import versions
from crewviz.analysis.forecast.marks import cut_text, marked_size, pasted_size
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import has_native_tools
from crewviz.analysis.wording import counted
from crewviz.engine import compat
from crewviz.engine.capture.scope import current_scope
from crewviz.engine.crew_outline import model_name, output_model_of, task_name
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.plain_values import compact_json
from crewviz.engine.rehearsal.scripting.asked_answer import asked_of
from crewviz.engine.rehearsal.scripting.filler import filler
from crewviz.engine.rehearsal.scripting.stock_replies import stock_reply
from crewviz.engine.rehearsal.scripting.tape import Tape
from crewviz.engine.rehearsal.scripting.tool_requests import (
    as_reply,
    assumed_turn,
    offered_tools,
    scripted_request,
    tool_key,
)
from crewviz.engine.rehearsal.scripting.turns import Answer, Delegate, ToolCall, Turn
from crewviz.engine.rehearsal.scripting.typed_filler import parse_answer, typed_filler, unchecked_instance
from crewviz.engine.request import Request, is_crewais_own
from crewviz.model.calls import OWN_WORK, Purpose
from crewviz.model.capture import ToolUseAssumed
from crewviz.model.errors import InputError
from crewviz.model.rehearsal_options import DEFAULT_OUTPUT_TOKENS
from crewviz.model.trace import ToolUse

_SIDE_CALL_TOKENS = 50
_ACTION = "Action Input:"
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")


@dataclass(frozen=True)
class TaskDirections:
    """The settings of one task in a rehearsal: its assumed tool use, whether it delegates, and its tape to replay."""

    tool_use: ToolUse | None = None
    delegates: bool = False
    tape: Tape | None = None


class RecordedFailure(Exception):
    """The error of a request that failed in the replayed run, raised again so that CrewAI retries as it did then."""


@dataclass
class _Progress:
    """The position of one execution of one task in its script."""

    task: Any
    started: object
    title: str
    turns: Sequence[Turn]
    size: int
    first_message: str
    directions: TaskDirections
    played: int = 0
    assumed: int = 0
    replayed: int = 0
    awaits_assumed: bool = False
    waiting: ToolCall | Delegate | None = None
    answer: str = ""


class Script:
    """The source of a scripted model's replies: an earlier run, the user's turns, stock replies or filler."""

    def __init__(
        self,
        turns_for: Callable[[Request], tuple[Sequence[Turn], int]],
        note: Callable[[str], None] = lambda sentence: None,
        directions: Callable[[], TaskDirections] = TaskDirections,
    ) -> None:
        """Make a script. `turns_for` gives the turns for a request's task (none for filler), and its filler's size."""
        self._turns_for = turns_for
        self._note = note
        self._directions = directions
        self._seeds = Counter[str]()
        self._progress: dict[str | None, _Progress] = {}

    def reply(self, request: Request, activity: Purpose | None = None) -> Any:
        """Return the scripted reply as `BaseLLM.call` would: text, a pydantic instance, or a list of tool calls."""
        reply = self._reply(request, activity)
        if isinstance(reply, BaseModel) and crewai_is(versions.OUTPUT_MODELS_AS_TEXT):
            return reply.model_dump_json()
        marker = compat.ANSWER_MARKER
        is_bare = isinstance(reply, str) and marker not in reply and _ACTION not in reply
        if is_bare and crewai_is(versions.OLD_EXECUTOR) and marker in request.text(0):
            return f"Thought: I can answer now.\n{marker} {reply}"  # The form that older versions insist on.
        return reply

    def _reply(self, request: Request, activity: Purpose | None) -> Any:
        """Choose a reply: a replayed one, a stock one, an assumed tool call, the task's next turn, or filler."""
        task_id = _current_task_id()
        progress = self._progress.get(task_id)
        task = request.from_task
        is_own_task = task is not None and str(task.id) == task_id
        if progress is not None and progress.started != _execution_id(progress.task):
            progress = None
        if activity and (replayed := self._replayed_reply(request, [activity], progress)) is not None:
            return replayed
        if stock := stock_reply(request, progress.answer if progress else "", activity):
            if stock.assumes:
                self._note(stock.assumes)
            return self._as_client_reply(request, stock.text)
        if progress is None and is_own_task:
            progress = self._progress[task_id] = self._begin(request)
        if progress is None:
            return self._side_reply(request, "reply")
        is_coworkers = task is not None and not is_own_task
        goes_on = not is_coworkers and (is_own_task or request.text(0) == progress.first_message)
        if is_own_task and not activity and (turn := self._assumed_turn(request, progress)):
            progress.waiting, progress.awaits_assumed = turn, True
            return as_reply(request, [scripted_request(request, turn, task)], f"assumed_{progress.assumed}")
        purposes: Sequence[Purpose] = ["delegation"] if is_coworkers else OWN_WORK if goes_on else ["other"]
        if not activity and (replayed := self._replayed_reply(request, purposes, progress)) is not None:
            return replayed
        if is_coworkers:
            return self._coworker_reply(request, progress)
        if goes_on:
            return self._next_turn(request, progress, may_act=is_own_task)
        return self._side_reply(request, progress.title, output_model_of(progress.task))

    def tool_result(self, tool: str, arguments: Mapping[str, Any], limit: int | None = None) -> str:
        """Return the result of the tool that the script has just called: replayed, scripted or filler.

        `limit` is the size to which pasted code would have cut the real tool's result.
        """
        result = tape.result_of(tool, arguments) if (tape := self._directions().tape) else None
        if result is None:
            progress = self._progress.get(_current_task_id())
            call = progress.waiting if progress and isinstance(progress.waiting, ToolCall) else ToolCall("tool")
            seed = f"{progress.title}/{progress.played + progress.assumed}" if progress else ""
            if limit and progress and progress.awaits_assumed:
                return filler(min(int(call.result), limit), call.name, seed)
            result = call.result if isinstance(call.result, str) else filler(call.result, call.name, seed)
        return cut_text(result, limit) if limit else result

    def fresh_seed(self) -> str:
        """Return a seed that differs at each use and is the same in every rehearsal, even with async tasks."""
        progress = self._progress.get(_current_task_id())
        title = progress.title if progress else ""
        self._seeds[title] += 1
        return f"{title}/{self._seeds[title]}"

    def origin_of_tool_call(self) -> Literal["scripted", "assumed", "replayed"]:
        """Return where the running task's latest tool call came from."""
        progress = self._progress.get(_current_task_id())
        if progress and progress.awaits_assumed:
            return "assumed"
        return "replayed" if self._directions().tape else "scripted"

    def _begin(self, request: Request) -> _Progress:
        """Start the script for a request's task, with its assumed tool calls capped at the agent's `max_iter`."""
        task, directions = request.from_task, self._directions()
        turns, size = self._turns_for(request)
        size = marked_size(task) or size
        if turns and pasted_size(task) and turns[-1] != size and not isinstance(turns[-1], ToolCall | Delegate):
            turns = [*turns[:-1], size]
            self._note(f"{task_name(task)} got filler of the size that pasted code set, in place of its given answer.")
        if any(isinstance(turn, ToolCall | Delegate) for turn in turns):
            directions = replace(directions, tool_use=None)
        if (use := directions.tool_use) and use.calls > (most := max(0, request.from_agent.max_iter)):
            self._note_fewer_calls(task, most, "its agent's max_iter allows no more")
            directions = replace(directions, tool_use=replace(use, calls=most))
        if use and use.calls:
            self._note("The tool calls are assumed, with filler results. A real model decides how many to make.")
        if directions.tool_use and (scope := current_scope()) and scope.task is not None:
            scope.log.add(ToolUseAssumed(scope.task, directions.tool_use))
        return _Progress(task, _execution_id(task), _title(task), turns, size, request.text(0), directions)

    def _assumed_turn(self, request: Request, progress: _Progress) -> ToolCall | Delegate | None:
        """Return the task's next assumed tool call or delegation, or None if it is to make no more."""
        use, progress.awaits_assumed = progress.directions.tool_use, False
        if use is None or progress.assumed >= use.calls:
            return None
        number, seed = progress.assumed + 1, progress.title.partition(" ")[0]
        turn = assumed_turn(request, progress.task, progress.directions.delegates, number, seed, use.result_tokens)
        if turn is None:
            self._note_fewer_calls(progress.task, number - 1, "it has no tool left that returns to the model")
            progress.assumed = use.calls
            return None
        progress.assumed = number
        return turn

    def _note_fewer_calls(self, task: Any, made: int, reason: str) -> None:
        self._note(f"{task_name(task)} made {counted(made, 'tool call')}, since {reason}.")

    def _replayed_reply(self, request: Request, purposes: Sequence[Purpose], progress: _Progress | None) -> Any:
        """Return the earlier run's next reply with one of these purposes, or None.

        Calls to tools that are gone are skipped.
        """
        tape = self._directions().tape
        while tape and (exchange := tape.next_exchange(purposes, request.text(0) if "memory" in purposes else "")):
            call, text = exchange.call, exchange.call.reply
            if call.error is not None:
                raise RecordedFailure(call.error)
            if exchange.requests and progress is not None:
                tools = offered_tools(request)
                if asked := [each for each in exchange.requests if tool_key(each.name) in tools]:
                    progress.replayed += 1
                    is_text = not (request.tools or has_native_tools(call))
                    return text if is_text else as_reply(request, asked, f"replayed_{progress.replayed}")
                self._note(f"The earlier run's calls to {exchange.requests[0].name} were left out: it is not offered.")
                continue
            is_final = call.is_own_work and not any(each.is_own_work for each in tape.unplayed)
            if is_final and progress and pasted_size(progress.task):
                return None  # The final answer has been given a new size.
            if compat.ANSWER_MARKER in call.messages[0]["content"] and compat.ANSWER_MARKER not in request.text(0):
                text = text.rpartition(compat.ANSWER_MARKER)[2].strip()
            with suppress(ValueError):  # It does not fit the model that is asked for now.
                reply = self._as_client_reply(request, text)
                if progress is not None and call.is_own_work:
                    progress.answer = text
                return reply
        return None

    def _next_turn(self, request: Request, progress: _Progress, *, may_act: bool) -> Any:
        """Return the reply for the task's next turn, repeating the last answer when the turns run out.

        Unless `may_act`, tool calls and delegations are skipped.
        """
        ahead = progress.turns[progress.played :] or progress.turns[-1:]
        turn = ahead[0] if ahead else progress.size
        exhausted = progress.played >= len(progress.turns)
        progress.played += 1
        if isinstance(turn, ToolCall | Delegate):
            if may_act and not exhausted:
                progress.waiting = turn
                return as_reply(request, [scripted_request(request, turn, progress.task)], progress.played)
            turn = next((later for later in ahead if not isinstance(later, ToolCall | Delegate)), progress.size)
        model = output_model_of(progress.task) or request.answer_model
        if isinstance(turn, int):
            turn, progress.answer = self._filler(request, progress, turn, model)
        else:
            progress.answer = answer_text(turn, model, progress.title)
        if model and progress.turns and isinstance(turn, int):
            self._note_size_miss(progress, model, turn)
        return self._as_client_reply(request, progress.answer, is_filler=isinstance(turn, int))

    def _filler(
        self, request: Request, progress: _Progress, size: int, model: type[BaseModel] | None
    ) -> tuple[int, str]:
        """Return the size and text of a task's filler. A size that the user set overrides the task's own words."""
        asked, title = asked_of(progress.task, request), progress.title
        is_set = size != DEFAULT_OUTPUT_TOKENS or size in progress.turns or marked_size(progress.task) is not None
        if not is_set:
            size = asked.size_of_json(size) if model or asked.schema else asked.size(size, title)
        size = self._cap_size(request, size)
        return size, answer_text(size, model, title) if model else asked.text(size, title, must_fill=is_set)

    def _cap_size(self, request: Request, tokens: int) -> int:
        """Return a size of filler, lowered to the model's `max_tokens` if it is over that."""
        limit = next(filter(None, (getattr(request.llm, name, None) for name in _OUTPUT_LIMITS)), None)
        if not (isinstance(limit, int | float) and 1 <= limit < tokens):
            return tokens
        self._note(f"Filler was cut to {int(limit):,} tokens, the max_tokens of {model_name(request.llm)}.")
        return int(limit)

    def _note_size_miss(self, progress: _Progress, model: type[BaseModel], wanted: int) -> None:
        """Add a note if the output model's fields kept the filler from coming near the wanted size."""
        if not math.isclose(size := count_tokens(progress.answer), wanted, rel_tol=0.05, abs_tol=3):
            self._note(
                f"The fields of {model.__name__} do not allow filler of {wanted:,} tokens, so the answer of "
                f"{task_name(progress.task)} has {size:,}. Script a real answer with outputs=."
            )

    def _coworker_reply(self, request: Request, progress: _Progress) -> Any:
        """Return a coworker's answer to the pending delegation or question: the scripted one, or filler."""
        # A question to a coworker is scripted as a ToolCall.
        turn = progress.waiting
        given = turn.answer if isinstance(turn, Delegate) else turn.result if turn else None
        role = getattr(request.from_agent, "role", "coworker")
        title = f"{role} {progress.played + progress.assumed} for {progress.title}"
        progress.answer = (
            given if isinstance(given, str) else filler(self._cap_size(request, given or progress.size), title, title)
        )
        return self._as_client_reply(request, progress.answer)

    def _side_reply(self, request: Request, title: str, task_model: type[BaseModel] | None = None) -> Any:
        """Return short filler for a conversion, a summary, or a call that the user's own code makes."""
        model = request.answer_model or task_model
        return self._as_client_reply(request, answer_text(_SIDE_CALL_TOKENS, model, title), is_filler=True)

    def _as_client_reply(self, request: Request, text: str, *, is_filler: bool = False) -> Any:
        """Return text as a client would: parsed into the request's output model if any, or else cut at a stop word.

        Filler that the model's validators refuse is let through with a note. Any other text raises.
        """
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


def _execution_id(task: Any) -> object:
    """Return a value that tells two executions of one task apart."""
    return task.start_time if compat.CURRENT_TASK else (scope := current_scope()) and scope.task


def answer_text(answer: Answer, model: type[BaseModel] | None, title: str) -> str:
    """Return a scripted answer as text. A size in tokens becomes filler, which fits `model` if there is one."""
    if isinstance(answer, int):
        return typed_filler(model, answer, title, title) if model else filler(answer, title, title)
    if isinstance(answer, BaseModel):
        return answer.model_dump_json(by_alias=True)
    return answer if isinstance(answer, str) else compact_json(answer)


def check_fit(turns: Sequence[Turn], task: Any) -> None:
    """Raise `InputError` if the last scripted turn does not fit the task's output model.

    Earlier turns may miss it, to show a retry or a conversion.
    """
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
    """Return the heading of a task's filler: its number and its name, since tasks may share a name."""
    position = position_in_crew(task)
    return f"{'' if position is None else position + 1} {task.name or 'task'}".strip()
