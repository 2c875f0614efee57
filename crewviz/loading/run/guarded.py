"""Runs a project's code with every guard and stand-in in place."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.loading.attempt import Attempt
from crewviz.loading.config.crew_classes import check_crew_classes
from crewviz.loading.config.json_config import adapt_json_loader
from crewviz.loading.guards.connections import refuse_the_outside
from crewviz.loading.guards.console import as_a_fresh_program, unattended
from crewviz.loading.guards.kickoffs import stop_at_kickoff
from crewviz.loading.guards.stores import defer_stores
from crewviz.loading.run.building import Found
from crewviz.loading.run.constructors import adapt_constructors
from crewviz.loading.run.environment import Environment
from crewviz.loading.sandbox.state import current_sandbox
from crewviz.loading.stand_ins.models import keys_wanted
from crewviz.loading.stand_ins.packages import standing_in_for_packages
from crewviz.loading.stand_ins.variables import note_unset_keys, watch_variables


def run_guarded(attempt: Attempt, environment: Environment, get: Callable[[], Found]) -> Found:
    """For real, the code is only adapted to today's CrewAI, and stopped at its kickoff."""
    with adapted(attempt, environment):
        stop_at_kickoff(attempt)
        if attempt.project.for_real:
            attempt.intercept((atexit, "register"), _register_in_its_folder)
        else:
            unattended(attempt)
            refuse_the_outside(attempt)
            defer_stores(attempt)
            watch_variables(attempt)
        crew, inputs = get()
        note_unset_keys(attempt, keys_wanted(crew) if isinstance(crew, Crew) else [])
    return crew, inputs


def _register_in_its_folder(
    attempt: Attempt, register: Callable[..., Any], handler: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """By then the caller is in another folder, where a relative path means some other file."""
    if not attempt.is_called_by_project():
        return register(handler, *args, **kwargs)
    folder = Path.cwd()

    def at_exit() -> None:
        with suppress(FileNotFoundError):
            os.chdir(folder)
            handler(*args, **kwargs)

    register(at_exit)
    return handler


@contextmanager
def adapted(attempt: Attempt, environment: Environment) -> Iterator[None]:
    """Be inside the project, with its old spellings understood and its mistakes explained."""
    with environment.entered():
        try:
            with standing_in_for_packages(attempt.project), attempt.active():
                attempt.cleanup.enter_context(as_a_fresh_program())
                attempt.cleanup.callback(environment.log_files.adopt_new)  # Before the root logger is put back.
                adapt_constructors(attempt)
                adapt_json_loader(attempt)
                check_crew_classes(attempt)
                yield
        finally:
            environment.keep_changes()
            if (sandbox := current_sandbox()) and not attempt.project.for_real:
                attempt.notes += sandbox.take_notes("Loading")
