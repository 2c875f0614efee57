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
    """The order of patches on one attribute: higher layers wrap lower ones.

    Replacements go innermost, so that capture sees a rehearsal as it sees a real run.
    """

    REPLACE = 0
    CAPTURE = 1
    LOADING = 2


@dataclass(frozen=True, eq=False)
class Patch:
    """A wrapper to be put on one attribute of a class or module, for as long as someone holds it."""

    target: Target
    replace: Callable[[Any, Slot], Any]
    """A function from the attribute's value beneath this patch to the value that replaces it."""
    layer: Layer
    subclasses: bool = False
    """Also patch each subclass that has a version of its own, even one that is defined later."""


class Slot:
    """One patched attribute of one class or module."""

    def __init__(self, owner: Any, name: str, definer: Any) -> None:
        self.owner, self.name = owner, name
        self.patches: list[Patch] = []
        self.abandoned = False
        """True once another library has wrapped our wrappers. They cannot be taken out, so they must do nothing."""
        self.own = vars(owner).get(name, ABSENT)
        self._original = ABSENT if definer is None else vars(definer)[name]
        self._ours: dict[tuple[Patch, ...], Any] = {(): self.own}
        self._last = self.own

    def is_current(self) -> bool:
        """Return whether the owner's attribute is still the original that this slot wrapped."""
        return self.own is not ABSENT and vars(self.owner).get(self.name) is self.own

    def is_covered(self) -> bool:
        """Return whether other code has replaced or wrapped our wrapper, which then cannot be taken out.

        It is false under the loader's patches: whatever a project puts over those goes out with them.
        """
        standing = vars(self.owner).get(self.name, ABSENT)
        if standing is self._last or any(patch.layer is Layer.LOADING for patch in self.patches):
            return False
        return not any(standing is value for value in self._ours.values())

    def apply(self, patches: list[Patch]) -> None:
        """Set the attribute to the original wrapped in these patches, innermost first. With none, restore it."""
        if (stack := tuple(patches)) not in self._ours:
            self._ours[stack] = reduce(lambda inner, patch: patch.replace(inner, self), stack, self._original)
        value = self._last = self._ours[stack]
        if value is not ABSENT:
            setattr(self.owner, self.name, value)
        elif self.name in vars(self.owner):
            delattr(self.owner, self.name)
        self.patches = patches


class PatchRegistry:
    """The table of which holder wants which patches. It keeps the patched attributes in step with that."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._held: dict[object, dict[Patch, None]] = {}
        self._installed: dict[Patch, bool] | None = {}
        """Whether each installed patch found its target. None while the attributes may be out of step."""
        self._slots: dict[_Attribute, Slot] = {}
        self._emptied: dict[_Attribute, Slot] = {}
        """The slots that were last emptied. The next kickoff wants the same wrappers, and building them is slow."""
        self._subclass_watches: dict[type, tuple[_Attribute, Patch]] = {}

    @contextmanager
    def holding(self, patches: Iterable[Patch]) -> Iterator[None]:
        """Keep these patches in place for the length of a block."""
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
        """Put these patches in place, and keep them there until `holder` is released."""
        with self._lock:
            added = dict.fromkeys(patches)
            self._held.setdefault(holder, {}).update(added)
            self._sync(added)

    def release(self, holder: object) -> None:
        """Drop a holder, and remove the patches that no other holder wants."""
        with self._lock:
            self._held.pop(holder, None)
            self._sync()

    def _sync(self, added: Container[Patch] = ()) -> None:
        """Make the attributes match what is held. After an interrupt, calling it again finishes the job."""
        held = dict.fromkeys(chain.from_iterable(self._held.values()))
        installed, self._installed = self._installed, None
        if installed is None or not installed.keys() <= held.keys():
            installed = self._install(held, {key: [] for key in self._slots})
        elif len(held) > len(installed):
            # One that was not found is looked for again, since its library may have been imported by now.
            installed |= self._install([patch for patch in held if patch in added or not installed.get(patch)], {})
        self._installed = installed

    def _install(self, patches: Iterable[Patch], stacks: dict[_Attribute, list[Patch]]) -> dict[Patch, bool]:
        """Install patches on top of `stacks`, or else of what is in place. Return whether each target was found."""
        attributes = {patch: self._attributes_for(patch) for patch in patches}
        for key, patch in chain.from_iterable(attributes.values()):
            if key not in stacks:
                stacks[key] = [*self._slots[key].patches] if key in self._slots else []
            if patch not in stacks[key]:
                insort(stacks[key], patch, key=_layer)
        spare, self._emptied = self._emptied, {}
        for key, stack in stacks.items():
            self._set_patches(key, stack, spare.get(key))
        return dict(zip(attributes, map(bool, attributes.values()), strict=True))

    def _attributes_for(self, patch: Patch) -> list[tuple[_Attribute, Patch]]:
        """Return each attribute that a patch applies to, paired with the patch to put there."""
        found = patch.target if isinstance(patch.target, tuple) else patch.target.locate()
        if found is None:
            return []
        if not patch.subclasses:
            return [(found, patch)]
        base, name = found
        return [self._subclass_watch(base), *(((owner, name), patch) for owner in self._overriding_classes(base, name))]

    def _subclass_watch(self, base: type) -> tuple[_Attribute, Patch]:
        """Return the hook attribute and the patch that notice new subclasses of `base`.

        Providers are imported on demand, so a model class can be defined in the middle of a run.
        """
        if base not in self._subclass_watches:
            hook = base, "__pydantic_init_subclass__" if hasattr(base, "model_fields") else "__init_subclass__"
            self._subclass_watches[base] = hook, Patch(hook, self._wrap_subclass_hook, Layer.REPLACE)
        return self._subclass_watches[base]

    def _wrap_subclass_hook(self, inner: Any, slot: Slot) -> Any:
        """Wrap a class's subclass hook, so that each new subclass gets the patches that are held."""

        def on_subclass(cls: type, /, **options: Any) -> None:
            inner.__get__(None, cls)(**options)
            with self._lock:
                self._installed = None
                self._sync()

        return classmethod(on_subclass)

    def _overriding_classes(self, base: type, name: str) -> list[type]:
        """Return the base, and each subclass that does not simply inherit the name from one of those returned."""
        owners = [base]
        family: list[type] = base.__subclasses__()
        for cls in family:
            if cls not in owners and self._definer(cls, name) not in owners:
                owners.append(cls)
            family += cls.__subclasses__()
        return owners

    def _definer(self, owner: Any, name: str) -> Any:
        """Return the class or module whose own namespace held the name before any patch, or None."""
        for each in getattr(owner, "__mro__", [owner]):
            if name in vars(each) and ((slot := self._slots.get((each, name))) is None or slot.own is not ABSENT):
                return each
        return None

    def _set_patches(self, key: _Attribute, patches: list[Patch], spare: Slot | None) -> None:
        """Put exactly these patches on one attribute, reusing the `spare` slot's wrappers if they still fit."""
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
            slot.apply(patches)
            if not patches:
                self._emptied[key] = self._slots.pop(key)


patch_registry = PatchRegistry()
if hasattr(os, "register_at_fork"):
    # A fork must not catch another thread halfway through patching.
    _lock = patch_registry._lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
