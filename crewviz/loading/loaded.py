"""The result of `load_crew`."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sized
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.analysis.wording import counted
from crewviz.engine.crews import load_facts, remember_home
from crewviz.loading.guards.files.holding import current
from crewviz.loading.guards.files.journal import ChangedSince
from crewviz.loading.held_notes import held_notes
from crewviz.loading.run.environment import Environment
from crewviz.loading.stand_ins.packages import standing_in_for_packages
from crewviz.model.errors import InputError


class Loaded:
    """A crew or a Flow from disk, which runs inside its project."""

    inputs: dict[str, Any]
    _environment: Environment

    @property
    def _subject(self) -> Any:
        raise NotImplementedError

    @contextmanager
    def _entered(self, *, looking: bool = False) -> Iterator[None]:
        """Be inside the project (folder, import path, modules, environment, files) for one look or one real run."""
        environment = self._environment
        # A crew with no stand-ins may be run for real, and then a missing package has to fail as it would.
        has_stand_ins = load_facts(self._subject).stand_ins
        packages = standing_in_for_packages(environment.project) if has_stand_ins else nullcontext()
        files = environment.set_up.looking() if looking or not self._may_change_files() else self._real_files()
        with environment.entered(), files, packages:
            yield

    def _held_notes(self) -> list[str]:
        """From inside a look."""
        return held_notes(self._environment.set_up.latest, self._environment.project, "The rehearsal")

    def _may_change_files(self) -> bool:
        return not load_facts(self._subject).stand_ins and current() is None

    @contextmanager
    def _real_files(self) -> Iterator[None]:
        self._do_set_up()
        try:
            yield
        finally:
            self._environment.set_up.end_real_run()

    def _do_set_up(self) -> None:
        try:
            self._environment.set_up.make_real()
        except ChangedSince as changed:
            raise InputError(
                f"{self._environment.project.place(changed.path)} has changed since this crew was loaded, and the "
                "project's set-up would overwrite that. Nothing was run. Load the crew again."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"The project's set-up failed ({error}). Nothing was run. Load the crew again.") from error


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
        remember_home(self.crew, self)
        has_hooks = "before_kickoff_callbacks" in vars(self.crew)
        if has_hooks and (self._environment.set_up.awaits_a_real_run or self._environment.log_files):
            vars(self.crew)["before_kickoff_callbacks"].insert(0, self._before_own_kickoff)
            vars(self.crew)["after_kickoff_callbacks"].append(self._after_own_kickoff)

    @property
    def _subject(self) -> Any:
        return self.crew

    def __repr__(self) -> str:
        parts: dict[str, Sized] = {"task": self.crew.tasks, "agent": self.crew.agents, "note": self.notes}
        summary = ", ".join(counted(len(items), noun) for noun, items in parts.items())
        return f"<LoadedCrew {self.path.name!r}: {summary}>"

    def _before_own_kickoff(self, inputs: Any) -> Any:
        """For `loaded.crew.kickoff()`, which crewviz sees nothing else of."""
        if self._may_change_files() and not self._environment.is_entered:
            self._do_set_up()
            self._environment.log_files.attach()
        return inputs

    def _after_own_kickoff(self, output: Any) -> Any:
        if self._may_change_files() and not self._environment.is_entered:
            self._environment.set_up.end_real_run()
            self._environment.log_files.detach()
        return output
