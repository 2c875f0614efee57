"""Wrappers that act for some callers and let the rest straight through, so that other threads' work is left alone."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from crewviz.engine.patching.switchboard import ABSENT, Layer, Patch, Slot, Target

Concern = Callable[[], Any]
"""Says whose work the running code is: a kickoff's or a load's, say. None lets the call through."""
Body = Callable[..., Any]
"""Called in a function's place, with the concern's answer, the function, and then the call's own arguments."""


def always() -> bool:
    """The concern of a wrapper that acts for every caller."""
    return True


def around(
    target: Target,
    concern: Concern,
    body: Body,
    layer: Layer,
    *,
    async_body: Body | None = None,
    subclasses: bool = False,
) -> Patch:
    """With no `async_body`, `body` also stands for a coroutine function, and acts before that is awaited."""

    def replace(inner: Any, slot: Slot) -> Any:
        if inner is ABSENT:
            return inner
        if isinstance(inner, staticmethod | classmethod):
            return type(inner)(replace(inner.__func__, slot))
        return wrap(inner, lambda: None if slot.abandoned else concern(), body, async_body)

    return Patch(target, replace, layer, subclasses)


def wrap(inner: Callable[..., Any], concern: Concern, body: Body, async_body: Body | None = None) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (state := concern()) is None:
            return inner(*args, **kwargs)
        return body(state, inner, *args, **kwargs)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (state := concern()) is None or async_body is None:
            return await inner(*args, **kwargs)
        return await async_body(state, inner, *args, **kwargs)

    chosen: Callable[..., Any] = async_wrapper if async_body and inspect.iscoroutinefunction(inner) else wrapper
    if not hasattr(type(inner), "__get__"):
        chosen = functools.partial(chosen)  # Like a built-in or a class, it must not become a method inside a class.
    # A class that is wrapped as a constructor must not lend the wrapper its methods.
    return functools.wraps(inner, updated=() if isinstance(inner, type) else functools.WRAPPER_UPDATES)(chosen)


def caller() -> FrameType | None:
    """From inside a body: the frame that called the wrapped function. A thread of compiled code has none."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals is not globals():
        frame = frame.f_back
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    return frame


def on_reading(target: Target, concern: Concern, body: Body, layer: Layer) -> Patch:
    """For an attribute of a pydantic class. `body` gets the concern's answer, the object and a getter of the value."""
    return Patch(target, lambda inner, slot: _WatchedAttribute(slot.name, inner, concern, body), layer)


class _WatchedAttribute:
    """Stands on a class in front of a field, a private attribute or a property."""

    def __init__(self, name: str, inner: Any, concern: Concern, body: Body) -> None:
        self._name, self._inner, self._concern, self._body = name, inner, concern, body

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            raise AttributeError(self._name)
        read = functools.partial(self._value, instance)
        return read() if (state := self._concern()) is None else self._body(state, instance, read)

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._name] = value

    def _value(self, instance: Any) -> Any:
        if self._inner is not ABSENT:
            return self._inner.__get__(instance)
        if self._name in vars(instance):
            return vars(instance)[self._name]
        return instance.__getattr__(self._name)
