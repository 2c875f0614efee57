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
from crewviz.loading.guards.connections import refuse_connections
from crewviz.loading.guards.console import as_a_fresh_program, detach_terminal
from crewviz.loading.guards.kickoffs import stop_at_kickoff
from crewviz.loading.guards.stores import defer_stores
from crewviz.loading.run.building import Found
from crewviz.loading.run.constructors import adapt_constructors
from crewviz.loading.run.environment import Environment
from crewviz.loading.sandbox.state import current_sandbox
from crewviz.loading.stand_ins.models import missing_key_names
from crewviz.loading.stand_ins.packages import standing_in_for_packages
from crewviz.loading.stand_ins.variables import note_unset_keys, watch_variables


def run_guarded(attempt: Attempt, environment: Environment, get: Callable[[], Found]) -> Found:
    """Call `get` inside the project with all guards on, and return the crew or Flow and inputs that it finds.

    In a load for real, the code is only adapted to today's CrewAI, and stopped at its kickoff.
    """
    with inside_project(attempt, environment):
        stop_at_kickoff(attempt)
        if attempt.project.for_real:
            attempt.intercept((atexit, "register"), _register_in_its_folder)
        else:
            detach_terminal(attempt)
            refuse_connections(attempt)
            defer_stores(attempt)
            watch_variables(attempt)
        crew, inputs = get()
        note_unset_keys(attempt, missing_key_names(crew) if isinstance(crew, Crew) else [])
    return crew, inputs


def _register_in_its_folder(
    attempt: Attempt, register: Callable[..., Any], handler: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Replace `atexit.register`, so that a handler of the project's runs in the folder where it was registered.

    At exit the caller is in another folder, where a relative path means some other file.
    """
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
def inside_project(attempt: Attempt, environment: Environment) -> Iterator[None]:
    """Enter the project and the attempt for the block, with old spellings adapted and config files checked."""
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
