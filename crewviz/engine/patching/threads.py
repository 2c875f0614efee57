"""Context variables that also reach the threads and pool jobs that code starts, which Python leaves with none."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import Context, ContextVar, copy_context
from functools import partial, wraps
from typing import Any, Generic, TypeVar

from crewviz.engine.patching.switchboard import Layer, Patch, Slot
from crewviz.engine.patching.wrappers import always, around

_Value = TypeVar("_Value")
_Heritage = list[tuple[ContextVar[Any], Any]]
_variables: list[Inherited[Any]] = []
_copying: ContextVar[bool] = ContextVar("crewviz_copying", default=False)


class Inherited(Generic[_Value]):
    """A thread can outlive its starter's work, so what it was handed counts only while `lasts` says so."""

    def __init__(self, name: str, lasts: Callable[[_Value], bool]) -> None:
        self._own: ContextVar[_Value | None] = ContextVar(name, default=None)
        self.handed: ContextVar[_Value | None] = ContextVar(f"{name}_handed", default=None)
        self.lasts = lasts
        _variables.append(self)

    def get(self) -> _Value | None:
        if (value := self._own.get()) is not None:
            return value
        value = self.handed.get()
        return value if value is not None and self.lasts(value) else None

    def set(self, value: _Value | None) -> None:
        self._own.set(value)

    def being(self, value: _Value) -> AbstractContextManager[None]:
        return _Setting(self._own, value)


class _Setting:
    """Sets a variable for a block. It is cheaper than a generator, and a recording enters several for each task."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def copying_context() -> AbstractContextManager[None]:
    """A thread that this block starts is part of its work, and gets its whole context."""
    return _Setting(_copying, True)


def _heritage() -> _Heritage:
    return [(each.handed, value) for each in _variables if (value := each.get()) is not None and each.lasts(value)]


def _work_as_heir(heritage: _Heritage, work: Callable[..., _Value], /, *args: Any, **kwargs: Any) -> _Value:
    tokens = [variable.set(value) for variable, value in heritage]
    try:
        return work(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


def _start(_: object, start: Callable[..., None], thread: threading.Thread) -> None:
    # A pool's worker serves anyone, so its jobs inherit and it does not.
    is_worker = getattr(getattr(thread, "_target", None), "__module__", None) == "concurrent.futures.thread"
    if _copying.get():
        (context := copy_context()).run(_copying.set, False)
        vars(thread)["run"] = partial(context.run, thread.run)
    elif not is_worker and (heritage := _heritage()):
        vars(thread)["run"] = partial(_run_as_heir, heritage, thread.run)
    start(thread)


def _run_as_heir(heritage: _Heritage, run: Callable[[], None]) -> None:
    for variable, value in heritage:
        variable.set(value)
    run()


def _handing_down(submit: Callable[..., Any], slot: Slot) -> Callable[..., Any]:
    """A wrapper of its own, since CrewAI submits some thirty jobs for each task, which bring their context."""

    @wraps(submit)
    def wrapper(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        brings_its_context = type(getattr(job.func if type(job) is partial else job, "__self__", None)) is Context
        if not brings_its_context and not slot.abandoned and (heritage := _heritage()):
            job = partial(_work_as_heir, heritage, job)
        return submit(pool, job, *args, **kwargs)

    return wrapper


FOLLOW_THREADS = (
    around((threading.Thread, "start"), always, _start, Layer.CAPTURE),
    Patch((ThreadPoolExecutor, "submit"), _handing_down, Layer.CAPTURE),
)
"""The patches that hand `Inherited` variables down."""
