"""Stands in for the services that choose between an agent's models, which CrewAI asks without `LLM.call`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.direct_taps import DirectCall
from crewviz.engine.capture.scope import Scope
from crewviz.engine.patching.taps import Steps
from crewviz.engine.rehearsal.setup import current_setup, rehearsal_taps
from crewviz.engine.request import Request

tap = rehearsal_taps()


@tap(compat.PICK_MODEL)
def note_the_choice(scope: Scope, /, agent: Any, *args: Any, **kwargs: Any) -> Steps:
    picked = yield
    role = agent.role.strip()
    scope.log.note(f"{role} has several models, and was taken to use {picked}. A real run may pick another.")


@tap(compat.ROUTED_MODELS)
def need_no_keys(scope: Scope, /, *args: Any, **kwargs: Any) -> list[Any]:
    """Before it routes, CrewAI builds a client for each of these models."""
    return []


@tap(compat.USES_DECISIONS)
def send_no_probe(scope: Scope, llm: Any) -> Steps:
    """For a model that it has not met, CrewAI asks OpenAI whether the Decisions API serves it."""
    if getattr(llm, "model", None) in compat.DECIDING_MODELS.get({}):
        yield
    return False


@tap(compat.ASK_FOR_DECISION)
def decide(scope: Scope, llm: Any, text: str, options: dict[str, str], agent: Any) -> str:
    client = SimpleNamespace(post=lambda path, body, **others: body)
    asker = SimpleNamespace(model=llm.model, **{compat.SYNC_CLIENT.attribute: lambda: client})
    body = compat.POST_DECISION.get()(asker, text, compat.ROUTING_QUESTION.get(), options)
    call = DirectCall(scope, SimpleNamespace(model=llm.model, provider=compat.DECISIONS_PROVIDER), body)
    replayed = current_setup.get().script.reply(Request(llm, text), "routing")
    picked = replayed if replayed in options else next(iter(options))
    call.answered([{"answers": [{"choice": picked}]}])
    return str(picked)


@tap(compat.JEV_CLIENT)
def no_jev_client(scope: Scope) -> object:
    return object()


@tap(compat.ASK_JEV)
def pick_the_first(scope: Scope, client: Any, model: str, text: str, options: dict[str, str]) -> str:
    scope.log.note(f"The router {model} was not asked, and its request is not shown.")
    return next(iter(options))
