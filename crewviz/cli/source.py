"""Opens a command's PATH argument: a saved run, or a crew to load and rehearse."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from crewviz.analysis.wording import counted, listed, listing
from crewviz.api.run import Run, load_run
from crewviz.api.run_sources import may_hold_several, several_runs
from crewviz.api.runs import Runs
from crewviz.api.verbs import as_run
from crewviz.cli.arguments import rehearsal_options
from crewviz.cli.terminal import progress, say
from crewviz.model.errors import InputError
from crewviz.model.flow import FlowOutline
from crewviz.model.outline import CrewOutline
from crewviz.model.run_file import holds_a_run, is_run_file


def is_saved_run(arguments: Namespace, *, refuses_options: bool = True) -> bool:
    """Return whether PATH has saved runs. Raise `InputError` for a missing path, or options with no effect."""
    if not arguments.path.exists():
        raise InputError(f"{arguments.path} does not exist. Give a crew's folder or file, or a saved run.")
    if may_hold_several(arguments.path):
        if refuses_options and (arguments.python or rehearsal_options(arguments)):
            raise InputError(
                f"{arguments.path} holds saved runs, so --python and the rehearsal options cannot change them. "
                "Drop them, or give the crew's own path."
            )
        return True
    saved = is_run_file(arguments.path)
    if saved and refuses_options and (arguments.crew or arguments.python or rehearsal_options(arguments)):
        raise InputError(
            f"{arguments.path} is a saved run, so --crew, --python and the rehearsal options cannot change it. "
            "Drop them, or give the crew's own path."
        )
    return saved


def open_runs(arguments: Namespace, *, refuses_options: bool = True) -> Runs | None:
    """Load the runs at PATH, or only those of `--crew`. Return None if PATH is a project, or a single run."""
    is_saved, more = is_saved_run(arguments, refuses_options=refuses_options), arguments.more_paths
    if more and not is_saved:
        raise InputError(f"{arguments.path} is a project, and only saved runs can be given several at a time.")
    if not (more or (is_saved and may_hold_several(arguments.path))):
        return None
    with progress(f"Opening the runs in {arguments.path}", arguments.quiet):
        runs = several_runs([arguments.path, *more] if more else arguments.path)
    return None if runs is None else of_one_crew(runs, arguments)


def of_one_crew(runs: Runs, arguments: Namespace) -> Runs:
    """Name the files and runs that were passed over, and return the runs of `--crew`, or all if it was not given."""
    for note in runs.notes:
        say(f"crewviz: passed over: {note}")
    if arguments.crew is None:
        return runs
    crews = {each[0]._trace.outline.name: each for each in reversed(runs.crews)}
    if arguments.crew not in crews:
        raise InputError(f"{arguments.path} has no run of {arguments.crew!r}. Give --crew one of: {listed(crews)}.")
    return crews[arguments.crew]


def read_outline(arguments: Namespace) -> tuple[CrewOutline | FlowOutline, tuple[str, ...]]:
    """Read the outline of the crew or Flow at PATH without running it. Also return the loader's notes."""
    from crewviz.api.paths import ProjectPath

    with progress(f"Loading {arguments.path}", arguments.quiet):
        return ProjectPath(arguments.path, arguments.crew, arguments.python).outline()


def check_destination(flag: str, output: Path, source: Path) -> None:
    """Raise `InputError` if `output` is a folder, is in a missing folder, or is the same file as `source`."""
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give {flag} a file in it.")
    if not output.parent.is_dir():
        raise InputError(f"The folder {output.parent} does not exist. Create it, or give {flag} another file.")
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"That would replace {source}, which it is made from. Give {flag} another file.")


def open_run_or_runs(arguments: Namespace) -> Run | Runs:
    """Load all the runs at PATH if it has several, unless one is to be saved. Otherwise do as `open_run` does."""
    if arguments.save:
        return open_run(arguments)
    return open_runs(arguments) or _with_failure_said(_open_single(arguments))


def open_run(arguments: Namespace, *, refuses_options: bool = True, defaults: dict[str, Any] | None = None) -> Run:
    """Load the run at PATH, or the typical one there, or rehearse the crew. Save the run if `--save` was given.

    A kickoff that failed gives the run up to the failure. `defaults` are rehearsal options that those given overrule.
    """
    if save := arguments.save:
        check_destination("--save", save, arguments.path)
        if save.exists() and not holds_a_run(save):
            raise InputError(f"{save} is there already, and is no saved run. Give --save another file.")
    if runs := open_runs(arguments, refuses_options=refuses_options):
        run = runs.typical
        say(f"crewviz: this is the typical one of {counted(len(runs), 'run')}, {runs._names[runs.index(run)]}.")
    else:
        run = _open_single(arguments, refuses_options=refuses_options, defaults=defaults)
    if save:
        run.save(save)
    return _with_failure_said(run)


def _open_single(arguments: Namespace, *, refuses_options: bool = True, defaults: dict[str, Any] | None = None) -> Run:
    """Load the one saved run at PATH, or rehearse the crew there."""
    if is_saved_run(arguments, refuses_options=refuses_options):
        return load_run(arguments.path)
    return _rehearse(arguments, defaults or {})


def _with_failure_said(run: Run) -> Run:
    """Tell the user if the run did not complete, and return it."""
    if run.status != "completed":
        say(f"crewviz: the run did not complete, so only part of it is known. {run.error or ''}".rstrip())
    return run


def _rehearse(arguments: Namespace, defaults: dict[str, Any]) -> Run:
    """Rehearse the crew at PATH, and warn of each `--input` that matches no placeholder."""
    options = rehearsal_options(arguments)
    if arguments.outputs:
        options["outputs"] = load_run(arguments.outputs)
    inputs = options.get("inputs", {})
    options = defaults | options | {"inputs": defaults.get("inputs", {}) | inputs or None}
    with progress(f"Loading and rehearsing {arguments.path}", arguments.quiet):
        run = as_run(arguments.path, name=arguments.crew, python=arguments.python, **options)
    placeholders = run._trace.outline.placeholders
    for name in () if run._trace.flows else inputs:
        if name not in placeholders:
            known = listing(f"{{{placeholder}}}" for placeholder in placeholders) or "none"
            say(f"crewviz: no task or agent has the placeholder {{{name}}}. This crew has {known}.")
    return run
