"""Stops a project's code at its first kickoff or chat call."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NoReturn

import openai
from crewai import Agent, Crew, Flow, Task
from crewai.tasks.task_output import TaskOutput
from pydantic import BaseModel

from crewviz.engine import compat
from crewviz.engine.crew_outline import crew_placeholders
from crewviz.engine.patching.patch_registry import Target
from crewviz.loading.attempt import Attempt
from crewviz.loading.find.syntax import CREW_KICKOFFS
from crewviz.loading.stand_ins.values import StandIn, StandInResult, StandInText, stand_in_text

_CONVERSATION = ("kickoff", "kickoff_async", "akickoff", "chat", "handle_turn", "stream_turn")


def stop_at_kickoff(attempt: Attempt) -> None:
    """Patch every way to start a crew, Flow, agent, task or chat call, so that the first stops the attempt."""

    def stop_at(what: str, targets: Iterable[Target], subclasses: bool = False) -> None:
        for target in targets:
            attempt.intercept(target, lambda *args, **kwargs: attempt.stop(what), subclasses=subclasses)

    for name in CREW_KICKOFFS:
        attempt.intercept((Crew, name), partial(_intercept_kickoff, name))
    stop_at("starts a Flow", _method_targets([Flow], *_CONVERSATION[3:]))
    for target in _method_targets([Flow], *_CONVERSATION[:3]):
        attempt.intercept(target, _stop_with_flow)
    stop_at(
        "runs an agent",
        _method_targets([Agent, compat.LITE_AGENT.get()], *_CONVERSATION, "execute_task", "aexecute_task"),
    )
    stop_at("runs a task", _method_targets([Task], "execute_sync", "execute_async", "aexecute_sync"))
    stop_at("starts a chat", compat.START_CHAT)
    stop_at("calls a model", compat.CALL_MODEL, subclasses=True)
    # At the client, because importing its `chat` resources takes most of a second.
    for client in (openai.OpenAI, openai.AsyncOpenAI):
        attempt.intercept((client, "post"), _stop_if_chat)
    if langchain := sys.modules.get("langchain_core.language_models.chat_models"):
        stop_at("calls a model", _method_targets([langchain.BaseChatModel], "invoke", "ainvoke", "stream"))


def _stop_with_flow(
    attempt: Attempt, kickoff: object, flow: Any, inputs: Any = None, *args: Any, **kwargs: Any
) -> NoReturn:
    """Stop the attempt in place of a Flow's kickoff, recording the Flow and its inputs."""
    attempt.stop(
        "starts a Flow", inputs=_without_stand_ins(dict(inputs)) if isinstance(inputs, Mapping) else {}, flow=flow
    )


def _stop_if_chat(attempt: Attempt, post: Callable[..., Any], client: Any, path: str, /, **options: Any) -> Any:
    """Stop the attempt if an OpenAI client posts a chat request. Pass other requests on."""
    return attempt.stop("calls a model") if path.endswith("/chat/completions") else post(client, path, **options)


def _method_targets(owners: Iterable[type | None], *names: str) -> list[Target]:
    """Return a patch target for each of these method names on each class that exists."""
    return [(owner, name) for owner in owners if owner for name in names]


def _intercept_kickoff(method: str, attempt: Attempt, kickoff: object, crew: Crew, /, *args: Any, **kwargs: Any) -> Any:
    """Stop the attempt in place of a crew's kickoff, or return a stand-in result if a later crew is wanted."""
    wanted = attempt.wanted
    if attempt.skips_other_kickoffs and wanted and not attempt.built_at(wanted):
        return _stand_in_result(attempt, crew, method)
    position = CREW_KICKOFFS[method]
    return _stop_with_crew(attempt, crew, kwargs.get("inputs", args[position] if len(args) > position else None))


def _stop_with_crew(attempt: Attempt, crew: Crew, inputs: Any) -> NoReturn:
    """Stop the attempt, recording the crew and its inputs as one plain dict."""
    if isinstance(inputs, list | tuple):
        attempt.inputs_are_uncertain |= not inputs
        if len(inputs) > 1 and attempt.stop_point is None:
            attempt.note(f"{attempt.where()} kicks off with {len(inputs)} sets of inputs. The first was taken.")
        inputs = inputs[0] if inputs else None
    if isinstance(inputs, StandIn):  # Such as a web request's body: it may hold any input that the crew uses.
        inputs = {name: stand_in_text(name) for name in crew_placeholders(crew)}
    inputs = inputs.model_dump() if isinstance(inputs, BaseModel) else inputs
    attempt.stop("kicks off", crew, _without_stand_ins(dict(inputs)) if isinstance(inputs, Mapping) else {})


def _without_stand_ins(value: Any) -> Any:
    """Return the value with each stand-in in it, at any depth, turned into a plain string."""
    if isinstance(value, StandIn | StandInText):
        return "".join(format(value))
    if type(value) is dict:
        return {key: _without_stand_ins(each) for key, each in value.items()}
    return [_without_stand_ins(each) for each in value] if type(value) is list else value


def _stand_in_result(attempt: Attempt, crew: Crew, method: str) -> Any:
    """Return a stand-in for what the kickoff method `method` would return, and give each task a stand-in output."""
    attempt.report_possible_retry()
    where = attempt.where()
    attempt.stand_in(f"the kickoff at {where}", f"The kickoff at {where} was not run, so its result is a stand-in.")
    result = StandInResult("earlier result", attempt.project)
    for task in crew.tasks:
        task.output = TaskOutput(description=task.description, agent="", raw=format(result))
    returned = [result] if "for_each" in method else result
    return _awaited(returned) if method.startswith("a") or method.endswith("async") else returned


async def _awaited(value: Any) -> Any:
    return value
