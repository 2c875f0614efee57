"""Converts pydantic 1 models, which CrewAI refuses, to pydantic 2."""

from __future__ import annotations

import inspect
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, Field, create_model, v1

from crewviz.loading.attempt import Attempt


def upgrade_model(attempt: Attempt, model: Any) -> Any:
    """Return a pydantic 2 copy of a pydantic 1 model class, with a note. Return anything else as it is."""
    if not _is_pydantic1_model(model):
        return model
    attempt.note(
        f"{model.__name__} is a pydantic 1 model, which CrewAI now refuses, so its fields were copied without their "
        "validators. Import BaseModel and Field from `pydantic`, not from `pydantic.v1`."
    )
    return _convert_annotation(model, ())


def _is_pydantic1_model(model: Any) -> bool:
    return get_origin(model) is None and inspect.isclass(model) and issubclass(model, v1.BaseModel)


def _convert_annotation(annotation: Any, within: tuple[type, ...]) -> Any:
    """Return the type with each pydantic 1 model in it rebuilt for pydantic 2. `within` stops recursive models."""
    if not _is_pydantic1_model(annotation):
        arguments = tuple(_convert_annotation(each, within) for each in get_args(annotation))
        if arguments == get_args(annotation):
            return annotation
        origin = get_origin(annotation)
        return (Union if origin is UnionType else origin)[arguments]
    if annotation in within:
        return Any
    fields: dict[str, Any] = {
        field.alias: (
            _convert_annotation(field.annotation, (*within, annotation)),
            Field(... if field.required else field.get_default(), description=field.field_info.description),
        )
        for field in annotation.__fields__.values()
    }
    return create_model(annotation.__name__, __doc__=annotation.__doc__, **fields)


def upgrade_tool_schema(attempt: Attempt, tool_class: Any) -> None:
    """Replace a tool class's default `args_schema` with a pydantic 2 copy, if it is a pydantic 1 model.

    The class is changed because its `__init__` may take no schema.
    """
    field = tool_class.model_fields["args_schema"]
    if _is_pydantic1_model(field.default):
        field.annotation, field.default = type[BaseModel], upgrade_model(attempt, field.default)
        tool_class.model_rebuild(force=True)
