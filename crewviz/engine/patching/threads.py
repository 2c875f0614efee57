"""Context variables that also reach the threads and pool jobs that code starts, which Python leaves with none."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import Context, ContextVar, copy_context
from functools import partial, wraps
from typing import Any, Generic, TypeVar

from crewviz.engine.patching.patch_registry import Layer, Patch, Slot
from crewviz.engine.patching.wrappers import always, around

_Value = TypeVar("_Value")
_Values = list[tuple[ContextVar[Any], Any]]
_variables: list[InheritedVar[Any]] = []
_copying: ContextVar[bool] = ContextVar("crewviz_copying", default=False)


class InheritedVar(Generic[_Value]):
    """A context variable whose value also reaches the threads and pool jobs that the running code starts.

    A thread can outlive its starter's work, so an inherited value counts only while `lasts` says so.
    """

    def __init__(self, name: str, lasts: Callable[[_Value], bool]) -> None:
        self._own: ContextVar[_Value | None] = ContextVar(name, default=None)
        self.inherited: ContextVar[_Value | None] = ContextVar(f"{name}_handed", default=None)
        self.lasts = lasts
        _variables.append(self)

    def get(self) -> _Value | None:
        """Return the value set in this context, or else an inherited one that still lasts, or else None."""
        if (value := self._own.get()) is not None:
            return value
        value = self.inherited.get()
        return value if value is not None and self.lasts(value) else None

    def set(self, value: _Value | None) -> None:
        self._own.set(value)

    def set_for_block(self, value: _Value) -> AbstractContextManager[None]:
        """Return a context manager that sets the value for a block."""
        return _Setting(self._own, value)


class _Setting:
    """A context manager that sets a variable. It is cheaper than a generator, and each task enters several."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def copying_context() -> AbstractContextManager[None]:
    """Return a context manager under which each new thread gets a copy of its starter's whole context."""
    return _Setting(_copying, True)


def _values_to_inherit() -> _Values:
    """Return the variables and values that a thread started now should inherit."""
    return [(each.inherited, value) for each in _variables if (value := each.get()) is not None and each.lasts(value)]


def _run_job_with(values: _Values, work: Callable[..., _Value], /, *args: Any, **kwargs: Any) -> _Value:
    """Run a pool's job with the inherited values set, and reset them afterwards."""
    tokens = [variable.set(value) for variable, value in values]
    try:
        return work(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


def _start_thread(_: object, start: Callable[..., None], thread: threading.Thread) -> None:
    """Start a thread, after arranging for it to get the starter's inherited values or whole context."""
    # A pool's thread serves anyone, so its jobs inherit and the thread does not.
    is_pool_thread = getattr(getattr(thread, "_target", None), "__module__", None) == "concurrent.futures.thread"
    if _copying.get():
        (context := copy_context()).run(_copying.set, False)
        vars(thread)["run"] = partial(context.run, thread.run)
    elif not is_pool_thread and (values := _values_to_inherit()):
        vars(thread)["run"] = partial(_run_thread_with, values, thread.run)
    start(thread)


def _run_thread_with(values: _Values, run: Callable[[], None]) -> None:
    """Set the inherited values on a new thread, then run the thread's own code."""
    for variable, value in values:
        variable.set(value)
    run()


def _wrap_submit(submit: Callable[..., Any], slot: Slot) -> Callable[..., Any]:
    """Wrap a pool's `submit`, so that each job gets the submitter's inherited values.

    It is written out and not made by `around`, since CrewAI submits some thirty jobs for each task, which bring their
    own context.
    """

    @wraps(submit)
    def wrapper(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        brings_its_context = type(getattr(job.func if type(job) is partial else job, "__self__", None)) is Context
        if not brings_its_context and not slot.abandoned and (values := _values_to_inherit()):
            job = partial(_run_job_with, values, job)
        return submit(pool, job, *args, **kwargs)

    return wrapper


FOLLOW_THREADS = (
    around((threading.Thread, "start"), always, _start_thread, Layer.CAPTURE),
    Patch((ThreadPoolExecutor, "submit"), _wrap_submit, Layer.CAPTURE),
)
"""The patches that pass `InheritedVar` variables on to new threads and pool jobs."""
