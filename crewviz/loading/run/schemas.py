"""Schemas that today's CrewAI accepts at first and fails on at the kickoff, or refuses as too old."""

from __future__ import annotations

import inspect
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, Field, create_model, v1

from crewviz.loading.attempt import Attempt


def current_model(attempt: Attempt, model: Any) -> Any:
    """A pydantic 1 model, as a pydantic 2 one with the same fields. Anything else is returned as it is."""
    if not _is_old(model):
        return model
    attempt.note(
        f"{model.__name__} is a pydantic 1 model, which CrewAI now refuses, so its fields were copied without their "
        "validators. Import BaseModel and Field from `pydantic`, not from `pydantic.v1`."
    )
    return _converted(model, ())


def _is_old(model: Any) -> bool:
    return get_origin(model) is None and inspect.isclass(model) and issubclass(model, v1.BaseModel)


def _converted(annotation: Any, within: tuple[type, ...]) -> Any:
    if not _is_old(annotation):
        arguments = tuple(_converted(each, within) for each in get_args(annotation))
        if arguments == get_args(annotation):
            return annotation
        origin = get_origin(annotation)
        return (Union if origin is UnionType else origin)[arguments]
    if annotation in within:
        return Any
    fields: dict[str, Any] = {
        field.alias: (
            _converted(field.annotation, (*within, annotation)),
            Field(... if field.required else field.get_default(), description=field.field_info.description),
        )
        for field in annotation.__fields__.values()
    }
    return create_model(annotation.__name__, __doc__=annotation.__doc__, **fields)


def update_tool_class(attempt: Attempt, tool_class: Any) -> None:
    """On the class, because its `__init__` may take no schema."""
    field = tool_class.model_fields["args_schema"]
    if _is_old(field.default):
        field.annotation, field.default = type[BaseModel], current_model(attempt, field.default)
        tool_class.model_rebuild(force=True)
