"""The result of `load_crew`."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.analysis.wording import counted
from crewviz.engine.crews import load_facts, remember_loaded_project
from crewviz.loading.project import Project
from crewviz.loading.run.environment import Environment
from crewviz.loading.sandbox.state import current_sandbox
from crewviz.loading.stand_ins.packages import standing_in_for_packages
from crewviz.model.errors import InputError


class Loaded:
    """The base of `LoadedCrew` and `LoadedFlow`, which run inside their project's environment."""

    inputs: dict[str, Any]
    _environment: Environment

    @property
    def _subject(self) -> Any:
        """The `Crew` or `Flow` itself."""
        raise NotImplementedError

    @property
    def _project(self) -> Project:
        return self._environment.project

    @contextmanager
    def _entered(self) -> Iterator[None]:
        """Switch the process to the project's folder, import path, modules and variables for the block."""
        # A crew with no stand-ins may be run for real, and then a missing package has to fail as it would.
        packages = standing_in_for_packages(self._project) if load_facts(self._subject).stand_ins else nullcontext()
        with self._environment.entered(), packages:
            yield


@dataclass(frozen=True, eq=False, repr=False)
class LoadedCrew(Loaded):
    """A crew from disk. Pass it wherever crewviz takes a crew.

    Attributes:
        crew: The `Crew` that the project builds.
        inputs: The inputs that the project gives its kickoff, as far as they could be found.
        notes: What was stood in for, held back, refused or respelt, in plain sentences.
        path: The folder or file that was opened.
    """

    crew: Crew
    inputs: dict[str, Any]
    notes: tuple[str, ...]
    path: Path
    _environment: Environment

    def __post_init__(self) -> None:
        remember_loaded_project(self.crew, self)

    def _with_kickoff_hooks(self) -> LoadedCrew:
        """Add the hooks that a direct `loaded.crew.kickoff()` needs, if any, and return self."""
        has_hooks = "before_kickoff_callbacks" in vars(self.crew)
        if has_hooks and (load_facts(self.crew).why_not_runnable or self._environment.log_files):
            vars(self.crew)["before_kickoff_callbacks"].insert(0, self._before_own_kickoff)
            vars(self.crew)["after_kickoff_callbacks"].append(self._after_own_kickoff)
        return self

    @property
    def _subject(self) -> Any:
        return self.crew

    def __repr__(self) -> str:
        parts: dict[str, Sized] = {"task": self.crew.tasks, "agent": self.crew.agents, "note": self.notes}
        summary = ", ".join(counted(len(items), noun) for noun, items in parts.items())
        return f"<LoadedCrew {self.path.name!r}: {summary}>"

    def _before_own_kickoff(self, inputs: Any) -> Any:
        """Refuse a real kickoff if the crew's set-up was held back, and attach the project's log files.

        This hook is all that crewviz sees of a direct `loaded.crew.kickoff()`.
        """
        if (why_not_runnable := load_facts(self.crew).why_not_runnable) and current_sandbox() is None:
            raise InputError(why_not_runnable)
        if not self._environment.is_entered:
            self._environment.log_files.attach()
        return inputs

    def _after_own_kickoff(self, output: Any) -> Any:
        """Detach the project's log files after a direct `loaded.crew.kickoff()`."""
        if not self._environment.is_entered:
            self._environment.log_files.detach()
        return output
