"""Taps: wrappers written as generators, so that one serves a function and its async twin, and cannot break a run.

Taps sit on classes, not objects, so a model or a memory that hides anywhere in a crew is still caught.

A tap gets its concern's answer and the call's arguments. `result = yield` runs the original, whose result and
exceptions it sees but cannot change. To answer in the original's stead, it returns without yielding.
A tap that always answers is a plain function. One that takes `**kwargs` takes the answer by position only.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from types import GeneratorType
from typing import Any, TypeVar

from crewviz.engine.patching.switchboard import Layer, Patch, Target
from crewviz.engine.patching.wrappers import Concern, around, on_reading, wrap

Steps = Generator[None, Any, Any]
_Tap = TypeVar("_Tap", bound=Callable[..., Any])


class Taps(list[Patch]):
    """The taps of one module, which it declares with this decorator. `on_fault` hears of an error in a tap itself."""

    def __init__(self, concern: Concern, on_fault: Callable[[Exception], None], layer: Layer) -> None:
        self._concern, self._on_fault, self._layer = concern, on_fault, layer

    def __call__(self, *targets: Target, subclasses: bool = False) -> Callable[[_Tap], _Tap]:
        def declare(tap: _Tap) -> _Tap:
            body, async_body = partial(self._run, tap), partial(self._run_async, tap)
            for target in targets:
                self.append(
                    around(target, self._concern, body, self._layer, async_body=async_body, subclasses=subclasses)
                )
            return tap

        return declare

    def reading(self, target: Target) -> Callable[[_Tap], _Tap]:
        """Declares a plain function, which answers reads of an attribute."""

        def declare(answer: _Tap) -> _Tap:
            self.append(on_reading(target, self._concern, answer, self._layer))
            return answer

        return declare

    def tapped(self, function: Callable[..., Any], tap: Callable[..., Any]) -> Callable[..., Any]:
        """One function behind a tap, with nothing patched."""
        return wrap(function, self._concern, partial(self._run, tap), partial(self._run_async, tap))

    def _run(self, tap: Callable[..., Any], state: Any, inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        this = _Pass(self._on_fault)
        try:
            if this.begin(tap, state, args, kwargs):
                this.returned(inner(*args, **kwargs))
        except BaseException as error:
            this.raised(error)
            raise
        return this.answer

    async def _run_async(
        self, tap: Callable[..., Any], state: Any, inner: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        this = _Pass(self._on_fault)
        try:
            if this.begin(tap, state, args, kwargs):
                this.returned(await inner(*args, **kwargs))
        except BaseException as error:
            this.raised(error)
            raise
        return this.answer


class _Pass:
    """One call's pass through a tap."""

    def __init__(self, on_fault: Callable[[Exception], None]) -> None:
        self._on_fault = on_fault
        self._steps: Steps | None = None
        self.answer: Any = None

    def begin(self, tap: Callable[..., Any], state: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether the original is to run."""
        try:
            steps = tap(state, *args, **kwargs)
            if not isinstance(steps, GeneratorType):
                self.answer = steps
                return False
            self._steps = steps
            next(steps)
        except StopIteration as answered:
            self.answer = answered.value
            return False
        except Exception as fault:
            self._steps = None
            self._on_fault(fault)
        return True

    def returned(self, result: Any) -> None:
        self.answer = result
        try:
            if self._steps is not None:
                self._steps.send(result)
        except StopIteration:
            pass
        except Exception as fault:
            self._on_fault(fault)

    def raised(self, error: BaseException) -> None:
        """Also for an interrupt in our own code, so that the tap always gets to undo what it began."""
        try:
            if self._steps is not None:
                self._steps.throw(error)
        except StopIteration:
            pass
        except Exception as fault:
            if error not in (fault, fault.__cause__):
                self._on_fault(fault)
