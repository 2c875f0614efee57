"""Sees each agent, task, crew, model and tool being constructed, and adapts its arguments to today's CrewAI.

All of them are pydantic models, so one hook on pydantic's metaclass covers every class and subclass.
"""

from __future__ import annotations

import difflib
from abc import ABCMeta
from collections.abc import Callable
from functools import partial
from typing import Any

from crewai import LLM, Crew, Task
from crewai.tools import BaseTool
from pydantic import BaseModel, ValidationError

from crewviz.analysis import versions
from crewviz.engine import compat
from crewviz.engine.crewai_version import crewai_is
from crewviz.loading.attempt import Attempt, Built, BuiltTask
from crewviz.loading.config.yaml_config import (
    locate_key,
    refuse_future_context,
    refuse_invalid_config,
    refuse_unresolved_context,
)
from crewviz.loading.failures import causes, problems_in
from crewviz.loading.guards.stores import deferred_knowledge_storage
from crewviz.loading.run.schemas import current_model, update_tool_class
from crewviz.loading.sandbox.state import Refused
from crewviz.loading.stand_ins.models import StandInLLM, build_llm, old_subclass, real_llm
from crewviz.loading.stand_ins.placeholders import Inherited, Placeholder, blank
from crewviz.loading.stand_ins.tools import stand_in_for_class, stand_in_tool
from crewviz.model.errors import LoadError

_Build = Callable[..., Any]
_Args = tuple[Any, ...]
_Adapter = Callable[[Attempt, _Build, Any, _Args, dict[str, Any]], Any]
_TEXT_FIELDS = ("role", "goal", "backstory", "description", "expected_output", "name")
_LLM_FIELDS = ("llm", "manager_llm", "planning_llm", "function_calling_llm", "chat_llm")
_MODEL_FIELDS = ("output_pydantic", "output_json", "response_model")
_REMOVED_MEMORY_FIELDS = ("long_term_memory", "short_term_memory", "entity_memory", "external_memory", "memory_config")


def adapt_constructors(attempt: Attempt) -> None:
    adapters: dict[Any, _Adapter] = {
        LLM: _build_llm,
        compat.KNOWLEDGE_STORE.get(): _build_knowledge_store,
        BaseTool: _build_tool,
        compat.KNOWLEDGE_SOURCE.get(): _build_or_stand_in,
        **dict.fromkeys((compat.BASE_AGENT.get(), Task, Crew, compat.MEMORY.get()), _build_adapted),
    }

    def construct_any(attempt: Attempt, construct: Callable[..., Any], cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        if adapters.keys().isdisjoint(cls.__mro__):  # Nearly all: CrewAI makes a model of each of its events.
            return construct(cls, *args, **kwargs)
        adapter = next(adapter for kind, adapter in adapters.items() if kind in cls.__mro__)
        return adapter(attempt, partial(construct, cls), cls, args, kwargs)

    attempt.intercept((type(BaseModel), "__call__"), construct_any)
    if type(LLM) is ABCMeta:  # On older versions of CrewAI a model is no pydantic model.
        attempt.intercept((ABCMeta, "__call__"), _construct_if_llm)


def _construct_if_llm(attempt: Attempt, construct: Callable[..., Any], cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _build_llm(attempt, partial(construct, cls), cls, args, kwargs)


def _build_llm(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    if cls is LLM:
        return build_llm(attempt, build, args, kwargs)
    try:
        return build(*args, **kwargs)
    except (TypeError, ValueError, AttributeError) as error:
        if not (issubclass(cls, LLM) and "__init__" in vars(cls) and attempt.is_called_by_project()):
            raise
        return old_subclass(attempt, cls, error)


def _build_knowledge_store(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    can_defer = (
        cls is compat.KNOWLEDGE_STORE.get()
        and compat.DEFERRED_EMBEDDING
        and crewai_is(versions.KNOWLEDGE_STORE_IS_REPLACEABLE)
    )
    if can_defer and not attempt.project.for_real:
        return deferred_knowledge_storage(attempt, build, kwargs)
    return build(*args, **kwargs)


def _build_adapted(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    kinds = cls.__mro__
    misspelt = _check_task(attempt, cls, kwargs) if Task in kinds else None
    if Crew in kinds:
        refuse_future_context(attempt, kwargs.get("tasks"))
    elif type(kwargs.get("config")) is dict:
        kwargs["config"] = _adapted(attempt, cls, kwargs["config"])
    try:
        made = _build_without_old_embedder(attempt, partial(build, *args), _adapted(attempt, cls, kwargs))
    except ValidationError as error:
        refuse_invalid_config(attempt, kwargs, error)
        raise
    if misspelt:
        attempt.misspelt.append((made, *misspelt))
    if Task in kinds:
        config, line = kwargs.get("config"), attempt.where() if attempt.user_frame() else None
        config = config if isinstance(config, dict) else {}
        attempt.built_tasks[id(made)] = BuiltTask(made, config, made.context, "context" in kwargs, line)
    if Crew in kinds:
        frame = attempt.user_frame()
        attempt.built.append(Built(made, frame.f_code.co_filename if frame else "", frame.f_lineno if frame else 0))
    return made


def _build_without_old_embedder(attempt: Attempt, build: _Build, kwargs: dict[str, Any]) -> Any:
    """Embedder settings change between versions, and a rehearsal does not use them."""
    try:
        return build(**kwargs)
    except ValidationError as error:
        problems = [each for each in error.errors() if each["loc"][:1] == ("embedder",)]
        if not problems or "embedder" not in kwargs:
            raise
    attempt.stand_in(
        f"the embedder at {attempt.where()}",
        f"CrewAI refuses the embedder at {attempt.where()} ({problems_in(problems)}), so it was left out.",
    )
    return build(**{**kwargs, "embedder": None})


def _build_tool(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    update_tool_class(attempt, cls)
    kwargs = {key: current_model(attempt, value) if key == "args_schema" else value for key, value in kwargs.items()}
    return _build_or_stand_in(attempt, build, cls, args, kwargs)


def _build_or_stand_in(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    try:
        return type.__call__(cls, *args, **kwargs)
    except Exception as error:
        outside = any(isinstance(cause, Refused | ImportError) for cause in causes(error))
        if issubclass(cls, BaseTool):
            installed = cls.__module__.partition(".")[0] not in ("__main__", "crewai", *attempt.project.modules)
            from_stand_in = any(isinstance(value, Placeholder) for value in kwargs.values())
            if outside or installed or from_stand_in:
                return stand_in_for_class(cls, kwargs, error)
        elif outside:
            attempt.stand_in(
                f"knowledge source {cls.__name__}",
                f"The {cls.__name__} at {attempt.where()} needs a package or a connection, so its text is a stand-in.",
            )
            return compat.TEXT_SOURCE.get()(content=blank(f"the text of a {cls.__name__}"))
        raise


def _adapted(attempt: Attempt, cls: Any, given: dict[str, Any]) -> dict[str, Any]:
    adapted = {}
    for key, value in given.items():
        if key in _LLM_FIELDS:
            value = real_llm(attempt, value)
            if type(value) is str and not issubclass(cls, compat.BASE_AGENT.get(())):
                value = _stand_in_if_needed(value)
        elif key == "tools":
            value = _real_tools(value)
        elif key in _MODEL_FIELDS and not _is_missing(value):
            value = current_model(attempt, value)
        elif key == "verbose" and type(value) is int and value not in (0, 1):
            attempt.note(f"`verbose={value}` is an old spelling. Write `verbose=True`.")
            value = True
        elif key in _TEXT_FIELDS and isinstance(value, Placeholder):
            value = format(value)
        elif key in _REMOVED_MEMORY_FIELDS and key not in cls.model_fields:
            attempt.note(f"CrewAI now ignores `{key}`. Write `memory=Memory(...)`.")
        elif _is_missing(value) or (type(value) is list and any(map(_is_missing, value))):
            attempt.note(f"`{key}` at {attempt.where()} comes from a stand-in, and that part was left out.")
            if type(value) is not list:
                continue
            value = [each for each in value if not _is_missing(each)]
        adapted[key] = value
    return adapted


def _real_tools(tools: Any) -> Any:
    """A `tools=` argument, with whatever came from a missing package made into a tool that CrewAI accepts."""
    if isinstance(tools, Placeholder):
        tools = [tools]
    return [_real_tool(each) for each in tools] if isinstance(tools, list | tuple) else tools


def _real_tool(candidate: Any) -> Any:
    if isinstance(candidate, Placeholder):
        given = candidate._kwargs.get("name")
        parts = candidate._name.split(".")
        class_name = next((part for part in reversed(parts) if part[:1].isupper()), parts[-1])
        return stand_in_tool(given if type(given) is str else class_name, candidate._kwargs.get("description"))
    if isinstance(candidate, Inherited):
        name = getattr(candidate, "name", None)
        name = name if type(name) is str else type(candidate).__name__
        return stand_in_tool(name, getattr(candidate, "description", None))
    return candidate


def _is_missing(value: object) -> bool:
    if isinstance(value, type):
        return issubclass(value, Inherited)
    return isinstance(value, Placeholder | Inherited)


def _stand_in_if_needed(model: str) -> Any:
    """A crew builds the models that it has by name at kickoff, when nothing would stand in for them."""
    built: Any = LLM(model=model)
    return built if isinstance(built, StandInLLM) else model


def _check_task(attempt: Attempt, cls: Any, kwargs: dict[str, Any]) -> tuple[str, str] | None:
    """Supply a missing `expected_output`. Returns a misspelt `context` key and its place, if there is one."""
    config = kwargs["config"] if isinstance(kwargs.get("config"), dict) else {}
    given = {**config, **{key: value for key, value in kwargs.items() if value is not None or key == "context"}}
    if given.get("expected_output") is None and given.get("description") is not None:
        place = locate_key(attempt, config, "description") or attempt.where()
        attempt.note(
            f"The task at {place} has no `expected_output`, which CrewAI now requires. It was left empty: add one."
        )
        kwargs["expected_output"] = ""
    if kwargs.get("context") is None:
        refuse_unresolved_context(attempt, config)
    _refuse_other_than_tasks(attempt, kwargs.get("context"))
    for key in given:
        if "context" not in given and key not in cls.model_fields and _looks_like_context(key):
            return key, (None if key in kwargs else locate_key(attempt, config, key)) or attempt.where()
    return None


def _refuse_other_than_tasks(attempt: Attempt, context: object) -> None:
    """CrewAI's own error for these is an AttributeError about `get`."""
    if isinstance(context, Task | str):
        raise LoadError(f"{attempt.where()}: `context` must be a list of tasks. Write `context=[the_task]`.")
    for each in context if isinstance(context, list | tuple) else ():
        if not isinstance(each, Task | dict) and not _is_missing(each):
            cure = "Call it, as in `context=[self.the_task()]`" if callable(each) else "Write `context=[the_task]`"
            what = "a function" if callable(each) else f"a {type(each).__name__}"
            raise LoadError(f"{attempt.where()}: `context` must be a list of tasks, and this one holds {what}. {cure}.")


def _looks_like_context(key: object) -> bool:
    word = str(key).lower().strip()
    return word.startswith("context") or difflib.SequenceMatcher(None, word, "context").ratio() >= 0.75
