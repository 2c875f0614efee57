"""Scripts the services that choose between an agent's models, which CrewAI asks without `LLM.call`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.direct_taps import DirectCall
from crewviz.engine.capture.scope import Scope
from crewviz.engine.patching.taps import TapGenerator
from crewviz.engine.rehearsal.setup import current_setup, rehearsal_taps
from crewviz.engine.request import Request

tap = rehearsal_taps()


@tap(compat.PICK_MODEL)
def note_picked_model(scope: Scope, /, agent: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Add a note that says which of an agent's models the rehearsal picked."""
    picked = yield
    role = agent.role.strip()
    scope.log.note(f"{role} has several models, and was taken to use {picked}. A real run may pick another.")


@tap(compat.ROUTED_MODELS)
def skip_routed_clients(scope: Scope, /, *args: Any, **kwargs: Any) -> list[Any]:
    """Tell CrewAI that an agent has no routed models, since it would build a client for each, which needs a key."""
    return []


@tap(compat.USES_DECISIONS)
def skip_decisions_probe(scope: Scope, llm: Any) -> TapGenerator:
    """Answer that the Decisions API does not serve a model that CrewAI has not met, without asking OpenAI."""
    if getattr(llm, "model", None) in compat.DECIDING_MODELS.get({}):
        yield
    return False


@tap(compat.ASK_FOR_DECISION)
def script_decision(scope: Scope, llm: Any, text: str, options: dict[str, str], agent: Any) -> str:
    """Log the request that would go to the Decisions API, and return the replayed choice or else the first option."""
    client = SimpleNamespace(post=lambda path, body, **others: body)
    asker = SimpleNamespace(model=llm.model, **{compat.SYNC_CLIENT.attribute: lambda: client})
    body = compat.POST_DECISION.get()(asker, text, compat.ROUTING_QUESTION.get(), options)
    call = DirectCall(scope, SimpleNamespace(model=llm.model, provider=compat.DECISIONS_PROVIDER), body)
    replayed = current_setup.get().script.reply(Request(llm, text), "routing")
    picked = replayed if replayed in options else next(iter(options))
    call.complete([{"answers": [{"choice": picked}]}])
    return str(picked)


@tap(compat.JEV_CLIENT)
def skip_jev_client(scope: Scope) -> object:
    """Return a dummy in place of the client for the Jev router."""
    return object()


@tap(compat.ASK_JEV)
def script_jev_choice(scope: Scope, client: Any, model: str, text: str, options: dict[str, str]) -> str:
    """Return the first option without asking the Jev router, and add a note that says so."""
    scope.log.note(f"The router {model} was not asked, and its request is not shown.")
    return next(iter(options))
