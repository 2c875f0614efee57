"""The result of `load_crew`."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.analysis.wording import counted
from crewviz.engine.crews import load_facts
from crewviz.loading.run.environment import Environment
from crewviz.loading.stand_ins.packages import standing_in_for_packages


@dataclass(frozen=True, eq=False, repr=False)
class LoadedCrew:
    """A crew from disk. Pass it wherever crewviz takes a crew.

    Attributes:
        crew: The `Crew` that the project builds.
        inputs: The inputs that the project gives its kickoff, as far as they could be found.
        notes: What was stood in for, refused or respelt, in plain sentences.
        path: The folder or file that was opened.
    """

    crew: Crew
    inputs: dict[str, Any]
    notes: tuple[str, ...]
    path: Path
    _environment: Environment

    def __repr__(self) -> str:
        parts: dict[str, Sized] = {"task": self.crew.tasks, "agent": self.crew.agents, "note": self.notes}
        summary = ", ".join(counted(len(items), noun) for noun, items in parts.items())
        return f"<LoadedCrew {self.path.name!r}: {summary}>"

    @contextmanager
    def _entered(self) -> Iterator[None]:
        """Be inside the project (folder, import path, modules, environment) for one run."""
        # A crew with no stand-ins may be run for real, and then a missing package has to fail as it would.
        has_stand_ins = load_facts(self.crew).stand_ins
        packages = standing_in_for_packages(self._environment.project) if has_stand_ins else nullcontext()
        with self._environment.entered(), packages:
            yield
