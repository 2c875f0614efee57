"""Stops a project's code at its first kickoff or chat call."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NoReturn

import openai
from crewai import Agent, Crew, Flow, Task
from pydantic import BaseModel

from crewviz.engine import compat
from crewviz.engine.crew_outline import crew_placeholders
from crewviz.engine.patching.switchboard import Target
from crewviz.loading.attempt import Attempt
from crewviz.loading.find.syntax import CREW_KICKOFFS
from crewviz.loading.stand_ins.placeholders import Blank, Placeholder, blank
from crewviz.loading.stand_ins.results import stand_in_result

_CONVERSATION = ("kickoff", "kickoff_async", "akickoff", "chat", "handle_turn", "stream_turn")


def stop_at_kickoff(attempt: Attempt) -> None:
    def stop_at(what: str, targets: Iterable[Target], subclasses: bool = False) -> None:
        for target in targets:
            attempt.intercept(target, lambda *args, **kwargs: attempt.stop(what), subclasses=subclasses)

    for name in CREW_KICKOFFS:
        attempt.intercept((Crew, name), partial(_kick_off, name))
    stop_at("starts a Flow", _methods([Flow], *_CONVERSATION[3:]))
    for target in _methods([Flow], *_CONVERSATION[:3]):
        attempt.intercept(target, _stop_with_flow)
    stop_at(
        "runs an agent", _methods([Agent, compat.LITE_AGENT.get()], *_CONVERSATION, "execute_task", "aexecute_task")
    )
    stop_at("runs a task", _methods([Task], "execute_sync", "execute_async", "aexecute_sync"))
    stop_at("starts a chat", compat.START_CHAT)
    stop_at("calls a model", compat.CALL_MODEL, subclasses=True)
    # At the client, because importing its `chat` resources takes most of a second.
    for client in (openai.OpenAI, openai.AsyncOpenAI):
        attempt.intercept((client, "post"), _stop_if_chat)
    if langchain := sys.modules.get("langchain_core.language_models.chat_models"):
        stop_at("calls a model", _methods([langchain.BaseChatModel], "invoke", "ainvoke", "stream"))


def _stop_with_flow(
    attempt: Attempt, kickoff: object, flow: Any, inputs: Any = None, *args: Any, **kwargs: Any
) -> NoReturn:
    attempt.stop("starts a Flow", inputs=_plain(dict(inputs)) if isinstance(inputs, Mapping) else {}, flow=flow)


def _stop_if_chat(attempt: Attempt, post: Callable[..., Any], client: Any, path: str, /, **options: Any) -> Any:
    return attempt.stop("calls a model") if path.endswith("/chat/completions") else post(client, path, **options)


def _methods(owners: Iterable[type | None], *names: str) -> list[Target]:
    return [(owner, name) for owner in owners if owner for name in names]


def _kick_off(method: str, attempt: Attempt, kickoff: object, crew: Crew, /, *args: Any, **kwargs: Any) -> Any:
    wanted = attempt.wanted
    if attempt.passes_other_kickoffs and wanted and not attempt.built_at(wanted):
        return stand_in_result(attempt, crew, method)
    position = CREW_KICKOFFS[method]
    return _stop_with_crew(attempt, crew, kwargs.get("inputs", args[position] if len(args) > position else None))


def _stop_with_crew(attempt: Attempt, crew: Crew, inputs: Any) -> NoReturn:
    if isinstance(inputs, list | tuple):
        attempt.guessed_keys |= not inputs
        if len(inputs) > 1 and attempt.halt is None:
            attempt.note(f"{attempt.where()} kicks off with {len(inputs)} sets of inputs. The first was taken.")
        inputs = inputs[0] if inputs else None
    if isinstance(inputs, Placeholder):  # Such as a web request's body: it may hold any input that the crew uses.
        inputs = {name: blank(name) for name in crew_placeholders(crew)}
    inputs = inputs.model_dump() if isinstance(inputs, BaseModel) else inputs
    attempt.stop("kicks off", crew, _plain(dict(inputs)) if isinstance(inputs, Mapping) else {})


def _plain(value: Any) -> Any:
    if isinstance(value, Placeholder | Blank):
        return "".join(format(value))
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if type(value) is list else value
