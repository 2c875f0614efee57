"""The results of a survey: where a crew is defined, which program starts it, and the plan for getting it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from crewviz.loading.find.crew_locations import CrewLocation
from crewviz.loading.find.layout import Layout
from crewviz.loading.find.written_inputs import WrittenInputs


@dataclass(frozen=True)
class Definition:
    """One crew on disk. It has a `location` when written in Python; otherwise `file` is its crew or tasks file."""

    name: str
    file: Path
    location: CrewLocation | None = None

    @property
    def reuses_name(self) -> bool:
        """Whether the crew reuses the name of one that runs before it. Such a crew is opened only when asked for."""
        return self.location is not None and self.location.number > 1

    @property
    def is_saved_by_notebook(self) -> bool:
        """Whether the crew is in a `%%writefile` cell of `file`."""
        return self.location is not None and not self.location.filename.startswith(str(self.file))


@dataclass(frozen=True)
class Entry:
    """A program that kicks a crew off: a script, or a function such as `run` in `main.py`."""

    file: Path
    function: str | None = None


@dataclass
class Plan:
    """A plan for getting a crew: run `entry` if there is one, and failing that build `definition` directly."""

    root: Path
    definition: Definition | None
    entry: Entry | None = None
    written_inputs: list[WrittenInputs] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    entry_decides: bool = False
    """Whether the crew is whichever one the entry kicks off first."""
    skips_other_kickoffs: bool = False
    for_real: bool = False
    choices: dict[str, Definition] = field(default_factory=dict)
    """Every crew at the path by its name, if no crew was named."""

    @property
    def start(self) -> Path:
        """The file that is run first."""
        first = self.entry or self.definition
        assert first is not None
        return first.file

    def layout(self, start: Path) -> Layout:
        """Return the import folders for running the file `start` under this plan."""
        return Layout.around(self.root, start, *([self.definition.file] if self.definition else []))
