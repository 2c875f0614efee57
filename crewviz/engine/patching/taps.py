"""Taps: wrappers written as generators, so that one serves a function and its async form, and cannot break a run.

Taps sit on classes, not objects, so a model or a memory that hides anywhere in a crew is still caught.

A tap gets the state that its `get_state` returned, then the call's arguments. `result = yield` runs the original, whose
result and exceptions it sees but cannot change. To answer in place of the original, it returns without yielding. A tap
that always answers is a plain function. One that takes `**kwargs` takes the state by position only.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from types import GeneratorType
from typing import Any, TypeVar

from crewviz.engine.patching.patch_registry import Layer, Patch, Target
from crewviz.engine.patching.wrappers import StateGetter, around, on_reading, wrap

TapGenerator = Generator[None, Any, Any]
_Tap = TypeVar("_Tap", bound=Callable[..., Any])


class Taps(list[Patch]):
    """A list of patches, and the decorator that adds a tap to it.

    The taps act only when `get_state` returns something. `on_fault` is called with any error in a tap itself.
    """

    def __init__(self, get_state: StateGetter, on_fault: Callable[[Exception], None], layer: Layer) -> None:
        self._get_state, self._on_fault, self._layer = get_state, on_fault, layer

    def __call__(self, *targets: Target, subclasses: bool = False) -> Callable[[_Tap], _Tap]:
        """Return a decorator that declares a function as a tap on each of these targets."""

        def declare(tap: _Tap) -> _Tap:
            body, async_body = partial(self._run, tap), partial(self._run_async, tap)
            for target in targets:
                self.append(
                    around(target, self._get_state, body, self._layer, async_body=async_body, subclasses=subclasses)
                )
            return tap

        return declare

    def reading(self, target: Target) -> Callable[[_Tap], _Tap]:
        """Return a decorator that declares a plain function as the answer to each read of an attribute."""

        def declare(answer: _Tap) -> _Tap:
            self.append(on_reading(target, self._get_state, answer, self._layer))
            return answer

        return declare

    def tapped(self, function: Callable[..., Any], tap: Callable[..., Any]) -> Callable[..., Any]:
        """Return one function wrapped in a tap, without patching anything."""
        return wrap(function, self._get_state, partial(self._run, tap), partial(self._run_async, tap))

    def _run(self, tap: Callable[..., Any], state: Any, inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the original function `inner` through a tap, and return its result or the tap's own answer."""
        driver = _TapDriver(self._on_fault)
        try:
            if driver.begin(tap, state, args, kwargs):
                driver.send_result(inner(*args, **kwargs))
        except BaseException as error:
            driver.throw_error(error)
            raise
        return driver.answer

    async def _run_async(
        self, tap: Callable[..., Any], state: Any, inner: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Await the original function `inner` through a tap, and return its result or the tap's own answer."""
        driver = _TapDriver(self._on_fault)
        try:
            if driver.begin(tap, state, args, kwargs):
                driver.send_result(await inner(*args, **kwargs))
        except BaseException as error:
            driver.throw_error(error)
            raise
        return driver.answer


class _TapDriver:
    """The driver of a tap's generator for one call, which sends the tap's own errors to `on_fault`."""

    def __init__(self, on_fault: Callable[[Exception], None]) -> None:
        self._on_fault = on_fault
        self._generator: TapGenerator | None = None
        self.answer: Any = None

    def begin(self, tap: Callable[..., Any], state: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Run the tap up to its `yield`. Return whether the original is to run, which is false if the tap answered."""
        try:
            generator = tap(state, *args, **kwargs)
            if not isinstance(generator, GeneratorType):
                self.answer = generator
                return False
            self._generator = generator
            next(generator)
        except StopIteration as answered:
            self.answer = answered.value
            return False
        except Exception as fault:
            self._generator = None
            self._on_fault(fault)
        return True

    def send_result(self, result: Any) -> None:
        """Resume the tap with the original's result."""
        self.answer = result
        try:
            if self._generator is not None:
                self._generator.send(result)
        except StopIteration:
            pass
        except Exception as fault:
            self._on_fault(fault)

    def throw_error(self, error: BaseException) -> None:
        """Throw the original's error into the tap.

        This is also done for an interrupt in our own code, so that the tap always gets to undo what it began.
        """
        try:
            if self._generator is not None:
                self._generator.throw(error)
        except StopIteration:
            pass
        except Exception as fault:
            if error not in (fault, fault.__cause__):
                self._on_fault(fault)
