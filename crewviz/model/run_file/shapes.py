"""How the records' annotations are read, for the encoder and the decoder alike."""

from __future__ import annotations

from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints


@cache
def field_types(record: type) -> dict[str, Any]:
    return get_type_hints(record)


@cache
def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or nothing for any other annotation."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()


@cache
def without_none(annotation: Any) -> Any:
    """`X` for `X | None`. A union of several kinds of value, such as a graph node's id, is stored as `Any` is."""
    members = [member for member in alternatives(annotation) or [annotation] if member is not type(None)]
    return members[0] if len(members) == 1 else Any


@cache
def is_free_form(annotation: Any) -> bool:
    """Whether the annotation leaves it open if a number is a number or the index of a text."""
    return annotation is Any or get_origin(annotation) is dict
