"""Reads a trial's `llm` argument: which model each request goes to, and what that model charges."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from crewai import LLM, Crew

from crewviz.analysis.forecast.models import facts_of
from crewviz.analysis.prices import with_price
from crewviz.analysis.tokens import is_exact_for
from crewviz.analysis.trial.requests import Request
from crewviz.analysis.wording import error_text, quote
from crewviz.engine.capture.model_facts import provider_of
from crewviz.engine.crew_outline import model_name
from crewviz.engine.crews import load_facts
from crewviz.engine.resending import copy_of
from crewviz.loading.loaded import LoadedCrew
from crewviz.model.errors import InputError
from crewviz.model.price import ModelFacts

_ACCEPTED = 'Give an LLM, a name such as "gpt-4o-mini", or the built crew for each task\'s own model.'


class TrialModels:
    """The models that the user passed. No request goes to any other address or provider."""

    def __init__(self, llm: object) -> None:
        given = [
            each.crew if isinstance(each, LoadedCrew) else each
            for each in (llm if isinstance(llm, list | tuple) else [llm])
        ]
        self._crews = [each for each in given if isinstance(each, Crew)]
        self._models: list[Any] = [each for each in given if not isinstance(each, Crew)]
        for each in self._models or [None] * (not self._crews):
            is_name = isinstance(each, str) and len(each.split()) == 1
            if not (is_name or callable(getattr(each, "call", None))):
                raise InputError(f"llm is {each!r:.60}, which is no model. {_ACCEPTED}")
        if any(load_facts(crew).why_not_runnable for crew in self._crews):
            raise InputError("This crew was loaded with stand-ins. Load it with `for_real=True`, or give an LLM.")
        self._build = cache(_build)
        self._priced: Callable[[ModelFacts], ModelFacts] = cache(with_price)

    def facts(self, request: Request) -> ModelFacts:
        """Return the name and the price of the model that a request would go to. It needs no key."""
        model, other_name = self._choose(request)
        return self._facts_of(request, other_name or model)

    def llm(self, request: Request) -> Any:
        """Return the model to send a request to."""
        model, other_name = self._choose(request)
        if isinstance(model, str):
            return self._build(other_name or model)
        if other_name is None:
            return model
        prefix = f"{provider_of(model)}/" * model_name(model).startswith(f"{provider_of(model)}/")
        return copy_of(model, model=prefix + self._facts_of(request, other_name).name)

    def _choose(self, request: Request) -> tuple[Any, str | None]:
        """Return one of the given models, and the name of another at its address if the request is for that."""
        control = self._own_model(request)
        if request.model is None:
            return control, None
        wanted, own = self._facts_of(request, request.model), self._facts_of(request, control)
        if _bare(own.name) == _bare(wanted.name) != _bare(request.call.model):
            raise InputError(
                f"llm is the model to try, {wanted.name}, so it would be set against itself. "
                f"Give the model of the recording, {request.call.model}, as llm."
            )
        for model in self._models:
            if _bare(self._facts_of(request, model).name) == _bare(wanted.name):
                return model, None
        if wanted.provider != (own.provider or "openai"):
            raise InputError(
                f"{request.model} is another provider's, and prompts go only to the llm that you pass. "
                f"Pass both, as in llm=[{own.name!r}, {request.model!r}]."
            )
        return control, request.model

    def _own_model(self, request: Request) -> Any:
        """Return the model for a task's unchanged request: its agent's in a given crew, or else a given model."""
        trace, position = request.trace, request.position
        task, recorded = trace.outline.tasks[position], trace.kickoff_of(position)
        for crew in self._crews:
            named = [each for each in crew.tasks if task.named and each.name == task.name]
            is_alike = len(crew.tasks) == len(recorded.tasks)
            placed = crew.tasks[position - recorded.first_task] if is_alike else None
            # An import may lack its tasks' names.
            is_same = placed and (placed.name == task.name if task.named else trace.imported or not placed.name)
            if (same := placed if is_same else next(iter(named), None)) is None:
                continue
            if not request.call.is_own_work:
                coworkers = [each.llm for each in crew.agents]
                return next((each for each in coworkers if model_name(each) == request.call.model), coworkers[0])
            manager = getattr(crew.manager_agent, "llm", None) or crew.manager_llm
            return manager if trace.outline.has_manager(position) else getattr(same.agent, "llm", None)
        if not self._models:
            raise InputError(
                f"The crew that is given as llm has no task like {quote(task.name)}. "
                "Give the crew that was recorded, a list of a Flow's crews, or one model for all tasks."
            )
        alike = (
            each for each in self._models if _bare(self._facts_of(request, each).name) == _bare(request.call.model)
        )
        return next(alike, self._models[0])

    def _facts_of(self, request: Request, model: Any) -> ModelFacts:
        """Return a model's facts at today's price, whatever it cost when the run was recorded."""
        if isinstance(model, str):
            known = facts_of(request.trace, model)
            name, provider = known.name, known.provider or "openai"
        else:
            name, provider = model_name(model), provider_of(model)
        return self._priced(ModelFacts(name, counts_exactly=is_exact_for(name), provider=provider))


def _bare(name: str) -> str:
    return name.rpartition("/")[2]


def _build(name: str) -> Any:
    try:
        return LLM(model=name)
    except Exception as error:
        raise InputError(f"CrewAI cannot set up {name}: {error_text(error)} Set its key, or pass an LLM.") from error
