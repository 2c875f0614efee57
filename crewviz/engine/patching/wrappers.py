"""Wrappers that act for some callers and let the rest straight through, so that other threads' work is left alone."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from crewviz.engine.patching.patch_registry import ABSENT, Layer, Patch, Slot, Target

StateGetter = Callable[[], Any]
"""A function that returns the state for a wrapper to act on, such as a scope, or None to let the call through."""
Body = Callable[..., Any]
"""A function called in place of another, with the state, the original, and then the call's own arguments."""


def always() -> bool:
    """Return True. As a wrapper's `get_state`, it makes the wrapper act for every caller."""
    return True


def around(
    target: Target,
    get_state: StateGetter,
    body: Body,
    layer: Layer,
    *,
    async_body: Body | None = None,
    subclasses: bool = False,
) -> Patch:
    """Return a patch that calls `body` in place of the target function whenever `get_state` returns something.

    With no `async_body`, `body` also stands for a coroutine function, and acts before that is awaited.
    """

    def replace(inner: Any, slot: Slot) -> Any:
        if inner is ABSENT:
            return inner
        if isinstance(inner, staticmethod | classmethod):
            return type(inner)(wrapped(inner.__func__, slot))
        if isinstance(slot.owner, type) and hasattr(type(inner), "__get__"):
            # A tracing library's wrapper knows that its first argument is `self` only if it is read from the class.
            inner = inner.__get__(None, slot.owner)
        return wrapped(inner, slot)

    def wrapped(inner: Any, slot: Slot) -> Any:
        return wrap(inner, lambda: None if slot.abandoned else get_state(), body, async_body)

    return Patch(target, replace, layer, subclasses)


def wrap(
    inner: Callable[..., Any], get_state: StateGetter, body: Body, async_body: Body | None = None
) -> Callable[..., Any]:
    """Return a wrapper that calls `body(state, inner, ...)`, or just `inner` when `get_state` returns None."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (state := get_state()) is None:
            return inner(*args, **kwargs)
        return body(state, inner, *args, **kwargs)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (state := get_state()) is None or async_body is None:
            return await inner(*args, **kwargs)
        return await async_body(state, inner, *args, **kwargs)

    chosen: Callable[..., Any] = async_wrapper if async_body and inspect.iscoroutinefunction(inner) else wrapper
    if not hasattr(type(inner), "__get__"):
        chosen = functools.partial(chosen)  # Like a built-in or a class, it must not become a method inside a class.
    # A class that is wrapped as a constructor must not lend the wrapper its methods.
    return functools.wraps(inner, updated=() if isinstance(inner, type) else functools.WRAPPER_UPDATES)(chosen)


def caller() -> FrameType | None:
    """Return the frame that called the wrapped function, from inside a body. A thread of compiled code has none."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals is not globals():
        frame = frame.f_back
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    return frame


def on_reading(target: Target, get_state: StateGetter, body: Body, layer: Layer) -> Patch:
    """Return a patch that lets `body` answer each read of an attribute of a pydantic class.

    `body` gets the state, the object, and a function that reads the real value.
    """
    return Patch(target, lambda inner, slot: _WatchedAttribute(slot.name, inner, get_state, body), layer)


class _WatchedAttribute:
    """A descriptor that intercepts reads of a field, a private attribute or a property."""

    def __init__(self, name: str, inner: Any, get_state: StateGetter, body: Body) -> None:
        self._name, self._inner, self._get_state, self._body = name, inner, get_state, body

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            raise AttributeError(self._name)
        read = functools.partial(self._value, instance)
        return read() if (state := self._get_state()) is None else self._body(state, instance, read)

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._name] = value

    def _value(self, instance: Any) -> Any:
        """Return the attribute's real value, as if it were not patched."""
        if self._inner is not ABSENT:
            return self._inner.__get__(instance)
        if self._name in vars(instance):
            return vars(instance)[self._name]
        return instance.__getattr__(self._name)
