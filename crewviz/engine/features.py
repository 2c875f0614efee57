"""How one of CrewAI's names is looked up, and how names are grouped by what needs them. `compat.py` lists them."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from crewviz.analysis.versions import CURRENT, SUPPORTED, Versions
from crewviz.analysis.wording import listing
from crewviz.engine.crewai_version import crewai_is, require_crewai
from crewviz.model.outline import CrewOutline

Work = Literal["load", "graph", "rehearse", "record", "flow"]
RUNS: tuple[Work, ...] = ("rehearse", "record")
FEATURES: list[Feature] = []
"""Every feature that has been declared."""


class Name:
    """A class, function or attribute inside CrewAI or another library, which some versions lack. False if absent.

    Its locations are written `module:Owner.name`, and the first that exists counts. Its absence is a loss in the
    `expected` versions, and it is looked for `only` in some.
    """

    def __init__(self, *locations: str, expected: Versions = CURRENT, only: Versions = SUPPORTED) -> None:
        self.spelling = locations[0].replace(":", ".")
        self.expected, self._only = expected, only
        attributes = [location.replace(":", ".").rpartition(".")[2] for location in locations]
        self._locations = [
            (location[: -len(name) - 1], name) for location, name in zip(locations, attributes, strict=True)
        ]
        self._only_attribute = attributes[0] if len(set(attributes)) == 1 else None
        self._last_found: tuple[Any, str] | None = None

    @property
    def attribute(self) -> str:
        """The last part of the name, as the installed version spells it."""
        return self._only_attribute or (self.locate() or self._locations[0])[1]

    def locate(self) -> tuple[Any, str] | None:
        """Return the object that holds this name and the attribute's name, or None if this version lacks it."""
        if not crewai_is(self._only):
            return None
        if self._last_found and hasattr(*self._last_found):
            return self._last_found
        for path, name in self._locations:
            # Another library matters only if CrewAI or the user has imported it.
            in_use = path.startswith("crewai") or path.partition(":")[0] in sys.modules
            if in_use and (owner := _resolve(path)) is not None and _has(owner, name):
                self._last_found = owner, name
                return self._last_found
        return None

    def __bool__(self) -> bool:
        return self.locate() is not None

    def get(self, default: Any = None) -> Any:
        """Return the class, function or constant itself, or `default` if this version lacks it."""
        return getattr(*found) if (found := self.locate()) else default

    def of(self, instance: object, default: Any = None) -> Any:
        """Return one object's attribute or method of this name, or `default` if it has none."""
        name = self.attribute
        # Pydantic's own way to a private attribute is slow, and a recording reads several for each task.
        private = getattr(instance, "__pydantic_private__", None)
        if type(private) is dict and name in private and name not in vars(instance):
            return private[name]
        return getattr(instance, name, default)

    def set(self, instance: object, value: object) -> None:
        """Set this attribute on an object, if the object has it."""
        if hasattr(instance, self.attribute):
            setattr(instance, self.attribute, value)


@dataclass(eq=False)
class Feature:
    """A group of names that one ability of crewviz needs. False when any of them is missing."""

    loss: str
    """What happens without the feature, as a clause that follows "so"."""
    serves: tuple[Work, ...] = RUNS
    stops: tuple[Work, ...] = ()
    """The work that cannot be done without the feature, or not for free."""
    matters: Callable[[CrewOutline], object] = lambda crew: True
    names: list[Name] = field(default_factory=list)

    def __post_init__(self) -> None:
        FEATURES.append(self)

    def __call__(self, *locations: str, expected: Versions = CURRENT) -> Name:
        """Declare a `Name` with these locations as part of the feature, and return it."""
        self.names.append(Name(*locations, expected=expected))
        return self.names[-1]

    def __bool__(self) -> bool:
        return all(self.names)

    def is_lacking(self) -> bool:
        """Return whether a name is missing that the installed version is expected to have."""
        return any(not name and crewai_is(name.expected) for name in self.names)

    def complaint(self) -> str:
        """Return a sentence that says which names this CrewAI lacks, and what is lost."""
        missing = listing(name.spelling for name in self.names if not name)
        return f"CrewAI {require_crewai()} lacks {missing}, so {self.loss}."


@cache
def _resolve(owner: str) -> Any:
    """Import and return the object at a `module:Owner` path, or None if there is none."""
    try:
        return pkgutil.resolve_name(owner)
    except (ImportError, AttributeError):
        return None


def _has(owner: Any, name: str) -> bool:
    """Return whether a class or module has this attribute or pydantic field.

    A pydantic class hides its fields from `hasattr`, and so does an attribute that is being watched.
    """
    if hasattr(owner, name):
        return True
    return isinstance(owner, type) and (name in getattr(owner, "model_fields", ()) or name in vars(owner))
