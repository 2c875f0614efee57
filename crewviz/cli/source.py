"""What PATH stands for: a saved run, or a crew to load and rehearse."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from crewviz.analysis.wording import listing
from crewviz.api.run import Run
from crewviz.api.run_files import load_run
from crewviz.api.verbs import as_run
from crewviz.cli.arguments import rehearsal_options
from crewviz.cli.terminal import progress, say
from crewviz.engine.compat import require_crewai
from crewviz.model.errors import InputError
from crewviz.model.run_file import is_run_file

if TYPE_CHECKING:
    from crewviz.loading.loaded import LoadedCrew


def is_saved_run(arguments: Namespace) -> bool:
    """Whether PATH is a saved run. Refuses a path that is missing, and options that could have no effect."""
    if not arguments.path.exists():
        raise InputError(f"{arguments.path} does not exist. Give a crew's folder or file, or a saved run.")
    saved = is_run_file(arguments.path)
    if saved and (arguments.crew or rehearsal_options(arguments)):
        raise InputError(
            f"{arguments.path} is a saved run, so --crew and the rehearsal options cannot change it. "
            "Drop them, or give the crew's own path."
        )
    return saved


def open_crew(arguments: Namespace) -> LoadedCrew:
    with progress(f"Loading {arguments.path}", arguments.quiet):
        require_crewai()
        from crewviz.loading.loader import load_crew

        return load_crew(arguments.path, arguments.crew)


def open_run(arguments: Namespace) -> Run:
    """The saved run, or a rehearsal of the crew. A kickoff that failed gives the run up to the failure."""
    run = load_run(arguments.path) if is_saved_run(arguments) else _rehearse(arguments)
    if run.status != "completed":
        say(f"crewviz: the run did not complete, so only part of it is known. {run.error or ''}".rstrip())
    return run


def _rehearse(arguments: Namespace) -> Run:
    crew = open_crew(arguments)
    options = rehearsal_options(arguments)
    inputs = options.pop("inputs", {})
    with progress("Rehearsing", arguments.quiet):
        run = as_run(crew, inputs or None, **options)
    placeholders = run._trace.outline.placeholders
    for name in inputs:
        if name not in placeholders:
            known = listing(f"{{{placeholder}}}" for placeholder in placeholders) or "none"
            say(f"crewviz: no task or agent has the placeholder {{{name}}}. This crew has {known}.")
    return run
