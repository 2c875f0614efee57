"""Taps: wrappers on CrewAI's functions that exist only while a rehearsal or a recording is under way.

A tap acts only for code that runs in a watched kickoff's context, so another crew's run passes straight through. Taps
sit on classes, not objects, so a model or a memory that hides anywhere in a crew is still caught.

A tap is a generator that gets the `Place` and the call's arguments. `result = yield` runs the original, whose result
and exceptions it sees but cannot change. To answer in the original's stead, it returns without yielding.
It may yield other positional arguments for the original.
A tap that always answers is a plain function.
"""

from __future__ import annotations

import functools
import inspect
import pkgutil
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import GeneratorType
from typing import Any, Literal, TypeVar

from crewai.hooks.dispatch import HookAborted

from crewviz.engine.capture.scope import Place, current_place
from crewviz.engine.version import missing_internal

Steps = Generator[Any, Any, Any]
Scope = Literal["always", "watched", "rehearsed"]
_Body = TypeVar("_Body", bound=Callable[..., Any])
_ABSENT = object()
_abandoned: set[object] = set()
"""Wrappers that could not be taken out, because another library had wrapped them in turn. They do nothing."""


class Stopped(HookAborted):
    """Ends a kickoff that was interrupted or has already failed. CrewAI does not retry its base class."""


@dataclass(frozen=True, eq=False)
class Tap:
    owner: str
    name: str
    body: Callable[..., Any]
    scope: Scope = "watched"
    subclasses: bool = False
    optional: bool = False
    """The name is absent from some supported versions of CrewAI, where there is then nothing to watch or stop."""
    attribute: bool = False
    """Taps reads of an attribute. The body is a plain function of the place, the object and a getter of the value."""

    def applies(self, place: Place | None) -> bool:
        return self.scope == "always" or (place is not None and (self.scope == "watched" or place.stage is not None))


class TapList(list[Tap]):
    """The taps of one module, which it declares with this decorator."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __call__(self, owner: str, *names: str, **options: bool) -> Callable[[_Body], _Body]:
        def declare(body: _Body) -> _Body:
            self.extend(Tap(owner, name, body, self._scope, **options) for name in names)
            return body

        return declare


class _Pass:
    """One call's pass through a tap. In a real run a fault in the tap is noted and the call goes on."""

    def __init__(self, place: Place | None, args: tuple[Any, ...]) -> None:
        self._place = place
        self.args = args
        self._steps: Steps | None = None
        self.answer: Any = None

    def begin(self, tap: Tap, kwargs: dict[str, Any]) -> bool:
        """Whether the original is to run."""
        try:
            steps = tap.body(self._place, *self.args, **kwargs)
            if not isinstance(steps, GeneratorType):
                self.answer = steps
                return False
            self._steps = steps
            self.args = next(steps) or self.args
        except StopIteration as answered:
            self.answer = answered.value
            return False
        except Exception as fault:
            self._steps = None
            self._report(fault)
        return True

    def returned(self, result: Any) -> None:
        self.answer = result
        try:
            if self._steps is not None:
                self._steps.send(result)
        except StopIteration:
            pass
        except Exception as fault:
            self._report(fault)

    def raised(self, error: BaseException) -> None:
        """Also for an interrupt in our own code, so that the tap always gets to undo what it began."""
        try:
            if self._steps is not None:
                self._steps.throw(error)
        except StopIteration:
            pass
        except Exception as fault:
            if error not in (fault, fault.__cause__):
                self._report(fault)

    def _report(self, fault: Exception) -> None:
        if isinstance(fault, Stopped) or (self._place is not None and self._place.stage is not None):
            raise fault
        if self._place is not None:
            self._place.watch.note_fault(fault)


def wrap(tap: Tap, original: Callable[..., Any]) -> Callable[..., Any]:
    def tapped(*args: Any, **kwargs: Any) -> Any:
        if not tap.applies(place := current_place()) or wrapper in _abandoned:
            return original(*args, **kwargs)
        this = _Pass(place, args)
        try:
            if this.begin(tap, kwargs):
                this.returned(original(*this.args, **kwargs))
        except BaseException as error:
            this.raised(error)
            raise
        return this.answer

    async def tapped_async(*args: Any, **kwargs: Any) -> Any:
        if not tap.applies(place := current_place()) or wrapper in _abandoned:
            return await original(*args, **kwargs)
        this = _Pass(place, args)
        try:
            if this.begin(tap, kwargs):
                this.returned(await original(*this.args, **kwargs))
        except BaseException as error:
            this.raised(error)
            raise
        return this.answer

    # A class that is tapped as a constructor must not lend the wrapper its methods.
    lend = functools.wraps(original, updated=() if isinstance(original, type) else functools.WRAPPER_UPDATES)
    wrapper = lend(tapped_async if inspect.iscoroutinefunction(original) else tapped)
    return wrapper


class _TappedAttribute:
    """Stands on a pydantic class in front of a field, a private attribute or a property."""

    def __init__(self, tap: Tap, original: Any) -> None:
        self._tap = tap
        self._original = original

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            raise AttributeError(self._tap.name)
        place = current_place()
        value = functools.partial(self._value, instance)
        return self._tap.body(place, instance, value) if self._tap.applies(place) else value()

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._tap.name] = value

    def _value(self, instance: Any) -> Any:
        if self._original is not _ABSENT:
            return self._original.__get__(instance)
        if self._tap.name in vars(instance):
            return vars(instance)[self._tap.name]
        return instance.__getattr__(self._tap.name)


class Switchboard:
    """Puts taps in place for as long as anyone holds them, and takes them all out after the last lets go."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders: set[object] = set()
        self._placed: dict[Tap, set[object]] = {}
        self._undo: list[tuple[Any, str, Any, Any]] = []

    @contextmanager
    def holding(self, taps: Iterable[Tap] = ()) -> Iterator[None]:
        holder = object()
        try:
            self.hold(holder)
            self.add(taps)
            yield
        finally:
            try:
                self.release(holder)
            except KeyboardInterrupt:
                self.release(holder)
                raise

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                self._remove_all()

    def add(self, taps: Iterable[Tap]) -> None:
        """Later taps wrap earlier ones. Only a holder may add."""
        with self._lock:
            for tap in taps:
                if tap not in self._placed and (owner := _owner_of(tap)) is not None:
                    self._placed[tap] = set()
                    self._place(tap, owner)
                    if tap.subclasses:
                        self._follow_subclasses(owner)

    def _place(self, tap: Tap, owner: Any) -> None:
        definer = _definer(owner, tap.name)
        original = _ABSENT if definer is None else vars(definer)[tap.name]
        if tap.attribute:
            self._set(owner, tap.name, _TappedAttribute(tap, original))
        elif definer not in self._placed[tap]:
            self._placed[tap].add(owner)
            if isinstance(original, staticmethod):
                self._set(owner, tap.name, staticmethod(_wrapper(tap, original.__func__)))
            else:
                self._set(owner, tap.name, _wrapper(tap, original))
        for subclass in owner.__subclasses__() if tap.subclasses else ():
            self._place(tap, subclass)

    def _follow_subclasses(self, base: type) -> None:
        """Providers are imported on demand, so a model class can be born in the middle of a run."""

        def on_new_subclass(cls: type, /, **kwargs: Any) -> None:
            with self._lock:
                for tap in self._placed:
                    if tap.subclasses and issubclass(cls, _resolve(tap.owner)):
                        self._place(tap, cls)

        if "__pydantic_init_subclass__" not in vars(base):
            self._set(base, "__pydantic_init_subclass__", classmethod(on_new_subclass))

    def _set(self, owner: Any, name: str, value: Any) -> None:
        self._undo.append((owner, name, vars(owner).get(name, _ABSENT), value))
        setattr(owner, name, value)

    def _remove_all(self) -> None:
        self._placed.clear()
        while self._undo:
            owner, name, original, ours = self._undo[-1]
            if vars(owner).get(name) is not ours:
                _abandoned.add(getattr(ours, "__func__", ours))
                _wrapper.cache_clear()
            elif original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
            self._undo.pop()


_resolve = functools.cache(pkgutil.resolve_name)
# Taps go in and out with every run, so their wrappers are made once.
_wrapper = functools.lru_cache(maxsize=512)(wrap)


def _definer(owner: Any, name: str) -> Any:
    """The class or module whose own namespace holds the name."""
    return next((each for each in getattr(owner, "__mro__", [owner]) if name in vars(each)), None)


def _owner_of(tap: Tap) -> Any:
    try:
        owner = _resolve(tap.owner)
    except (ImportError, AttributeError):
        owner = None
    if owner is not None:
        declared = (*owner.model_fields, *owner.__private_attributes__) if tap.attribute else ()
        if tap.name in declared or _definer(owner, tap.name) is not None:
            return owner
    if tap.optional:
        return None
    raise missing_internal(f"{tap.owner.replace(':', '.')}.{tap.name}")


switchboard = Switchboard()
