"""Intercepts the construction of each agent, task, crew, model and tool, and adapts old arguments.

All of them are pydantic models, so one patch on pydantic's metaclass covers every class and subclass.
"""

from __future__ import annotations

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
from crewviz.loading.attempt import Attempt, BuiltCrew, BuiltTask
from crewviz.loading.config.yaml_config import (
    locate_key,
    refuse_future_context,
    refuse_invalid_config,
    refuse_unresolved_context,
)
from crewviz.loading.failures import causes, describe_validation_errors
from crewviz.loading.guards.stores import deferred_knowledge_storage
from crewviz.loading.run.pydantic1 import upgrade_model, upgrade_tool_schema
from crewviz.loading.run.written_facts import dropped_arguments
from crewviz.loading.sandbox.state import Refused
from crewviz.loading.stand_ins.models import StandInLLM, adapt_llm_argument, build_llm, stand_in_for_llm_subclass
from crewviz.loading.stand_ins.tools import stand_in_for_class, stand_in_tool
from crewviz.loading.stand_ins.values import StandIn, StandInBase, stand_in_text
from crewviz.model.errors import LoadError

_Build = Callable[..., Any]
_Args = tuple[Any, ...]
_Adapter = Callable[[Attempt, _Build, Any, _Args, dict[str, Any]], Any]
_TEXT_FIELDS = ("role", "goal", "backstory", "description", "expected_output", "name")
_LLM_FIELDS = ("llm", "manager_llm", "planning_llm", "function_calling_llm", "chat_llm")
_MODEL_FIELDS = ("output_pydantic", "output_json", "response_model")
_REMOVED_MEMORY_FIELDS = ("long_term_memory", "short_term_memory", "entity_memory", "external_memory", "memory_config")


def adapt_constructors(attempt: Attempt) -> None:
    """Patch the constructors of CrewAI's classes for this attempt, to accept old spellings and stand-ins."""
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
        attempt.intercept((ABCMeta, "__call__"), _construct_legacy_llm)


def _construct_legacy_llm(
    attempt: Attempt, construct: Callable[..., Any], cls: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Construct a model through `_build_llm`, on versions where `LLM` is no pydantic model."""
    return _build_llm(attempt, partial(construct, cls), cls, args, kwargs)


def _build_llm(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    """Construct `LLM` or a subclass, with a stand-in model if that fails for a known reason."""
    if cls is LLM:
        return build_llm(attempt, build, args, kwargs)
    try:
        return build(*args, **kwargs)
    except (TypeError, ValueError, AttributeError) as error:
        if not (issubclass(cls, LLM) and "__init__" in vars(cls) and attempt.is_called_by_project()):
            raise
        return stand_in_for_llm_subclass(attempt, cls, error)


def _build_knowledge_store(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    """Construct a knowledge store, putting off its embedding until a real run where CrewAI allows that."""
    can_defer = (
        cls is compat.KNOWLEDGE_STORE.get()
        and compat.DEFERRED_EMBEDDING
        and crewai_is(versions.KNOWLEDGE_STORE_IS_REPLACEABLE)
    )
    if can_defer and not attempt.project.for_real:
        return deferred_knowledge_storage(attempt, build, kwargs)
    return build(*args, **kwargs)


def _build_adapted(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    """Construct an agent, task, crew or memory with adapted arguments, and record each task and crew."""
    kinds = cls.__mro__
    dropped = list(dropped_arguments(attempt, cls, kwargs))
    if Task in kinds:
        _check_task(attempt, kwargs)
    if Crew in kinds:
        refuse_future_context(attempt, kwargs.get("tasks"))
    elif type(kwargs.get("config")) is dict:
        kwargs["config"] = _adapt_arguments(attempt, cls, kwargs["config"])
    try:
        made = _build_without_old_embedder(attempt, partial(build, *args), _adapt_arguments(attempt, cls, kwargs))
    except ValidationError as error:
        refuse_invalid_config(attempt, kwargs, error)
        raise
    if dropped:
        attempt.dropped[id(made)] = made, dropped
    if Task in kinds:
        config, line = kwargs.get("config"), attempt.where() if attempt.user_frame() else None
        config = config if isinstance(config, dict) else {}
        attempt.built_tasks[id(made)] = BuiltTask(made, config, made.context, "context" in kwargs, line)
        attempt.built_tasks[id(made)].arguments = {} if config else kwargs
    if Crew in kinds:
        frame = attempt.user_frame()
        attempt.built.append(BuiltCrew(made, frame.f_code.co_filename if frame else "", frame.f_lineno if frame else 0))
    return made


def _build_without_old_embedder(attempt: Attempt, build: _Build, kwargs: dict[str, Any]) -> Any:
    """Call `build`, and retry without the `embedder` argument if CrewAI refuses it.

    Embedder settings change between versions, and a rehearsal does not use them.
    """
    try:
        return build(**kwargs)
    except ValidationError as error:
        problems = [each for each in error.errors() if each["loc"][:1] == ("embedder",)]
        if not problems or "embedder" not in kwargs:
            raise
    attempt.stand_in(
        f"the embedder at {attempt.where()}",
        f"CrewAI refuses the embedder at {attempt.where()} ({describe_validation_errors(problems)}), "
        "so it was left out.",
    )
    return build(**{**kwargs, "embedder": None})


def _build_tool(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    """Construct a tool, converting a pydantic 1 `args_schema` first."""
    upgrade_tool_schema(attempt, cls)
    kwargs = {key: upgrade_model(attempt, value) if key == "args_schema" else value for key, value in kwargs.items()}
    return _build_or_stand_in(attempt, build, cls, args, kwargs)


def _build_or_stand_in(attempt: Attempt, build: _Build, cls: Any, args: _Args, kwargs: dict[str, Any]) -> Any:
    """Construct a tool or knowledge source, or a stand-in if it needs a missing package, key or connection."""
    try:
        return type.__call__(cls, *args, **kwargs)
    except Exception as error:
        outside = any(isinstance(cause, Refused | ImportError) for cause in causes(error))
        if issubclass(cls, BaseTool):
            installed = cls.__module__.partition(".")[0] not in ("__main__", "crewai", *attempt.project.modules)
            from_stand_in = any(isinstance(value, StandIn) for value in kwargs.values())
            if outside or installed or from_stand_in:
                return stand_in_for_class(cls, kwargs, error)
        elif outside:
            attempt.stand_in(
                f"knowledge source {cls.__name__}",
                f"The {cls.__name__} at {attempt.where()} needs a package or a connection, so its text is a stand-in.",
            )
            return compat.TEXT_SOURCE.get()(content=stand_in_text(f"the text of a {cls.__name__}"))
        raise


def _adapt_arguments(attempt: Attempt, cls: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return a constructor's arguments with old spellings updated, and stand-in values converted or dropped."""
    adapted = {}
    for key, value in given.items():
        if key in _LLM_FIELDS:
            value = adapt_llm_argument(attempt, value)
            if type(value) is str and not issubclass(cls, compat.BASE_AGENT.get(())):
                value = _stand_in_if_needed(value)
        elif key == "tools":
            value = _adapt_tools(value)
        elif key in _MODEL_FIELDS and not _is_from_missing_package(value):
            value = upgrade_model(attempt, value)
        elif key == "verbose" and type(value) is int and value not in (0, 1):
            attempt.note(f"`verbose={value}` is an old spelling. Write `verbose=True`.")
            value = True
        elif key in _TEXT_FIELDS and isinstance(value, StandIn):
            value = format(value)
        elif key in _REMOVED_MEMORY_FIELDS and key not in cls.model_fields:
            attempt.note(f"CrewAI now ignores `{key}`. Write `memory=Memory(...)`.")
        elif _is_from_missing_package(value) or (type(value) is list and any(map(_is_from_missing_package, value))):
            attempt.note(f"`{key}` at {attempt.where()} comes from a stand-in, and that part was left out.")
            if type(value) is not list:
                continue
            value = [each for each in value if not _is_from_missing_package(each)]
        adapted[key] = value
    return adapted


def _adapt_tools(tools: Any) -> Any:
    """Return a `tools=` argument with each value from a missing package made into a tool that CrewAI accepts."""
    if isinstance(tools, StandIn):
        tools = [tools]
    return [_adapt_tool(each) for each in tools] if isinstance(tools, list | tuple) else tools


def _adapt_tool(candidate: Any) -> Any:
    """Return a stand-in tool for a value from a missing package. Return any other value as it is."""
    if isinstance(candidate, StandIn):
        given = candidate._kwargs.get("name")
        parts = candidate._name.split(".")
        class_name = next((part for part in reversed(parts) if part[:1].isupper()), parts[-1])
        return stand_in_tool(given if type(given) is str else class_name, candidate._kwargs.get("description"))
    if isinstance(candidate, StandInBase):
        name = getattr(candidate, "name", None)
        name = name if type(name) is str else type(candidate).__name__
        return stand_in_tool(name, getattr(candidate, "description", None))
    return candidate


def _is_from_missing_package(value: object) -> bool:
    """Return whether the value is a stand-in for a missing package's object, or derives from such a class."""
    if isinstance(value, type):
        return issubclass(value, StandInBase)
    return isinstance(value, StandIn | StandInBase)


def _stand_in_if_needed(model: str) -> Any:
    """Return a stand-in model if the named model cannot be built here, and otherwise the name.

    A crew builds the models that it has by name at kickoff, when nothing would stand in for them.
    """
    built: Any = LLM(model=model)
    return built if isinstance(built, StandInLLM) else model


def _check_task(attempt: Attempt, kwargs: dict[str, Any]) -> None:
    """Check a task's `context`, and add an empty `expected_output` to `kwargs` if that is missing."""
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
    _check_context_holds_tasks(attempt, kwargs.get("context"))


def _check_context_holds_tasks(attempt: Attempt, context: object) -> None:
    """Raise `LoadError` if a `context` argument is a lone task or text, or lists something other than tasks.

    CrewAI's own error for these is an AttributeError about `get`.
    """
    if isinstance(context, Task | str):
        raise LoadError(f"{attempt.where()}: `context` must be a list of tasks. Write `context=[the_task]`.")
    for each in context if isinstance(context, list | tuple) else ():
        if not isinstance(each, Task | dict) and not _is_from_missing_package(each):
            cure = "Call it, as in `context=[self.the_task()]`" if callable(each) else "Write `context=[the_task]`"
            what = "a function" if callable(each) else f"a {type(each).__name__}"
            raise LoadError(f"{attempt.where()}: `context` must be a list of tasks, and this one holds {what}. {cure}.")
