"""Puts patches in place for as long as anyone holds them, and takes each out after its last holder lets go."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from typing import Any

from crewviz.engine.features import Name

Target = Name | tuple[Any, str]
"""One of CrewAI's names, or any class or module and an attribute. One that this version lacks is passed over."""

ABSENT: Any = object()


class Layer(IntEnum):
    """Higher layers wrap lower ones. Stand-ins go innermost, so that capture sees a rehearsal as it sees a real run."""

    STAND_IN = 0
    CAPTURE = 1
    LOADING = 2


@dataclass(frozen=True, eq=False)
class Patch:
    target: Target
    replace: Callable[[Any, Slot], Any]
    """Gets what the attribute holds beneath this patch, and returns what is to stand there."""
    layer: Layer
    subclasses: bool = False
    """Also patch each subclass that has a version of its own, whenever that class is born."""


class Slot:
    """One patched attribute of one class or module."""

    def __init__(self, owner: Any, name: str, definer: Any) -> None:
        self.owner, self.name = owner, name
        self.patches: list[Patch] = []
        self.abandoned = False
        """Another library has wrapped our wrappers, so they cannot be taken out. They must do nothing from then on."""
        self.own = vars(owner).get(name, ABSENT)
        self._original = ABSENT if definer is None else vars(definer)[name]
        self._ours: dict[tuple[Patch, ...], Any] = {(): self.own}
        self._last = self.own

    def is_current(self, definer: Any) -> bool:
        """Whether what it last wrapped is still there to wrap."""
        original = ABSENT if definer is None else vars(definer)[self.name]
        return original is self._original and vars(self.owner).get(self.name, ABSENT) is self.own

    def is_covered(self) -> bool:
        """Whatever a project puts over the loader's patches goes out with them."""
        standing = vars(self.owner).get(self.name, ABSENT)
        if standing is self._last or any(patch.layer is Layer.LOADING for patch in self.patches):
            return False
        return not any(standing is value for value in self._ours.values())

    def fill(self, patches: list[Patch]) -> None:
        if (stack := tuple(patches)) not in self._ours:
            self._ours[stack] = reduce(lambda inner, patch: patch.replace(inner, self), stack, self._original)
        value = self._last = self._ours[stack]
        if value is not ABSENT:
            setattr(self.owner, self.name, value)
        elif self.name in vars(self.owner):
            delattr(self.owner, self.name)
        self.patches = patches


class Switchboard:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._held: dict[object, dict[Patch, None]] = {}
        self._placed: dict[Patch, None] | None = {}
        self._slots: dict[tuple[Any, str], Slot] = {}
        self._emptied: dict[tuple[Any, str], Slot] = {}
        """Those of the last release. The next kickoff wants the same wrappers, and building them is slow."""
        self._subclass_watches: dict[Any, Patch] = {}

    @contextmanager
    def holding(self, patches: Iterable[Patch]) -> Iterator[None]:
        holder = object()
        try:
            self.hold(holder, patches)
            yield
        finally:
            try:
                self.release(holder)
            except KeyboardInterrupt:
                self.release(holder)
                raise

    def hold(self, holder: object, patches: Iterable[Patch]) -> None:
        with self._lock:
            self._held.setdefault(holder, {}).update(dict.fromkeys(patches))
            self._settle()

    def release(self, holder: object) -> None:
        with self._lock:
            self._held.pop(holder, None)
            self._settle()

    def _settle(self, anew: bool = False) -> None:
        """Make the attributes match what is held. After an interrupt, calling it again finishes the job."""
        with self._lock:
            held = {patch: None for patches in self._held.values() for patch in patches}
            if held == self._placed and not anew:
                return
            self._placed = None
            wanted = self._by_attribute(held)
            spare, self._emptied = self._emptied, {}
            for key in {**self._slots, **wanted}:
                self._fill(key, wanted.get(key, []), spare.get(key))
            self._placed = held

    def _by_attribute(self, patches: Iterable[Patch]) -> dict[tuple[Any, str], list[Patch]]:
        wanted: dict[tuple[Any, str], list[Patch]] = {}
        for patch in sorted(patches, key=lambda patch: patch.layer):
            found = patch.target if isinstance(patch.target, tuple) else patch.target.locate()
            if found is None:
                continue
            base, name = found
            if patch.subclasses:
                hook = "__pydantic_init_subclass__" if hasattr(base, "model_fields") else "__init_subclass__"
                wanted[base, hook] = [self._subclass_watch(base, hook)]
            for owner in self._with_own_version(base, name) if patch.subclasses else [base]:
                wanted.setdefault((owner, name), []).append(patch)
        return wanted

    def _subclass_watch(self, base: type, hook: str) -> Patch:
        """Providers are imported on demand, so a model class can be born in the middle of a run."""

        def replace(inner: Any, slot: Slot) -> Any:
            def on_birth(cls: type, /, **options: Any) -> None:
                inner.__get__(None, cls)(**options)
                self._settle(anew=True)

            return classmethod(on_birth)

        return self._subclass_watches.setdefault(base, Patch((base, hook), replace, Layer.STAND_IN))

    def _with_own_version(self, base: type, name: str) -> list[type]:
        """The base, and each subclass that does not simply inherit the name from one of these."""
        owners = [base]
        family: list[type] = base.__subclasses__()
        for cls in family:
            if cls not in owners and self._definer(cls, name) not in owners:
                owners.append(cls)
            family += cls.__subclasses__()
        return owners

    def _definer(self, owner: Any, name: str) -> Any:
        """The class or module whose own namespace held the name before any patch."""
        for each in getattr(owner, "__mro__", [owner]):
            if name in vars(each) and ((slot := self._slots.get((each, name))) is None or slot.own is not ABSENT):
                return each
        return None

    def _fill(self, key: tuple[Any, str], patches: list[Patch], spare: Slot | None) -> None:
        slot = self._slots.get(key)
        if slot is not None and patches and slot.patches == patches:
            return
        if slot is not None and slot.is_covered():
            slot.abandoned = True
            del self._slots[key]
            slot = None
        if slot is None and patches:
            definer = self._definer(*key)
            slot = self._slots[key] = spare if spare and spare.is_current(definer) else Slot(*key, definer)
        if slot is not None:
            slot.fill(patches)
            if not patches:
                self._emptied[key] = self._slots.pop(key)


switchboard = Switchboard()
