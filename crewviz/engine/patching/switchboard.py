"""Puts patches in place for as long as anyone holds them, and takes each out after its last holder lets go."""

from __future__ import annotations

import os
import threading
from bisect import insort
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from itertools import chain
from operator import attrgetter
from typing import Any

from crewviz.engine.features import Name

Target = Name | tuple[Any, str]
"""One of CrewAI's names, or any class or module and an attribute. One that this version lacks is passed over."""

ABSENT: Any = object()
_Attribute = tuple[Any, str]
_layer = attrgetter("layer")


class Layer(IntEnum):
    """Higher layers wrap lower ones. Stand-ins go innermost, so that capture sees a rehearsal as it sees a real run."""

    REPLACE = 0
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

    def is_current(self) -> bool:
        """Whether what it last wrapped is the owner's own, and still there to wrap."""
        return self.own is not ABSENT and vars(self.owner).get(self.name) is self.own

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
        self._placed: dict[Patch, bool] | None = {}
        """None while the attributes may not match it."""
        self._slots: dict[_Attribute, Slot] = {}
        self._emptied: dict[_Attribute, Slot] = {}
        """Those of the last release. The next kickoff wants the same wrappers, and building them is slow."""
        self._subclass_watches: dict[type, tuple[_Attribute, Patch]] = {}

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
            added = dict.fromkeys(patches)
            self._held.setdefault(holder, {}).update(added)
            self._settle(added)

    def release(self, holder: object) -> None:
        with self._lock:
            self._held.pop(holder, None)
            self._settle()

    def _settle(self, added: Container[Patch] = ()) -> None:
        """Make the attributes match what is held. After an interrupt, calling it again finishes the job."""
        held = dict.fromkeys(chain.from_iterable(self._held.values()))
        placed, self._placed = self._placed, None
        if placed is None or not placed.keys() <= held.keys():
            placed = self._place(held, {key: [] for key in self._slots})
        elif len(held) > len(placed):
            # One that was not found is looked for again, since its library may have been imported by now.
            placed |= self._place([patch for patch in held if patch in added or not placed.get(patch)], {})
        self._placed = placed

    def _place(self, patches: Iterable[Patch], stacks: dict[_Attribute, list[Patch]]) -> dict[Patch, bool]:
        """Add them to these stacks, or else to what stands there now. Return whether each one's target was found."""
        places = {patch: self._places_of(patch) for patch in patches}
        for key, patch in chain.from_iterable(places.values()):
            if key not in stacks:
                stacks[key] = [*self._slots[key].patches] if key in self._slots else []
            if patch not in stacks[key]:
                insort(stacks[key], patch, key=_layer)
        spare, self._emptied = self._emptied, {}
        for key, stack in stacks.items():
            self._fill(key, stack, spare.get(key))
        return dict(zip(places, map(bool, places.values()), strict=True))

    def _places_of(self, patch: Patch) -> list[tuple[_Attribute, Patch]]:
        found = patch.target if isinstance(patch.target, tuple) else patch.target.locate()
        if found is None:
            return []
        if not patch.subclasses:
            return [(found, patch)]
        base, name = found
        return [self._subclass_watch(base), *(((owner, name), patch) for owner in self._with_own_version(base, name))]

    def _subclass_watch(self, base: type) -> tuple[_Attribute, Patch]:
        """Providers are imported on demand, so a model class can be born in the middle of a run."""
        if base not in self._subclass_watches:
            hook = base, "__pydantic_init_subclass__" if hasattr(base, "model_fields") else "__init_subclass__"
            self._subclass_watches[base] = hook, Patch(hook, self._hearing_births, Layer.REPLACE)
        return self._subclass_watches[base]

    def _hearing_births(self, inner: Any, slot: Slot) -> Any:
        def on_birth(cls: type, /, **options: Any) -> None:
            inner.__get__(None, cls)(**options)
            with self._lock:
                self._placed = None
                self._settle()

        return classmethod(on_birth)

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

    def _fill(self, key: _Attribute, patches: list[Patch], spare: Slot | None) -> None:
        slot = self._slots.get(key)
        if slot is not None and patches and slot.patches == patches:
            return
        if slot is not None and slot.is_covered():
            slot.abandoned = True
            del self._slots[key]
            slot = None
        if slot is None and patches:
            slot = self._slots[key] = spare if spare and spare.is_current() else Slot(*key, self._definer(*key))
        if slot is not None:
            slot.fill(patches)
            if not patches:
                self._emptied[key] = self._slots.pop(key)


switchboard = Switchboard()
if hasattr(os, "register_at_fork"):
    # A fork must not catch another thread halfway through patching.
    _lock = switchboard._lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
