"""`crewviz diff`: what an edit does to the prompts, the cost and the findings, with an exit code for CI."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from crewviz.analysis.changes.regressions import DEFAULT_MAX_GROWTH, NOT_COMPARED
from crewviz.api.comparison import Comparison, findings_as_data, read_ignored
from crewviz.api.given_options import same_footing
from crewviz.api.routes import every_route
from crewviz.api.run import Run
from crewviz.api.run_sources import is_finished, is_run_folder, may_hold_several
from crewviz.api.runs import Runs
from crewviz.api.runs_comparison import RunsComparison
from crewviz.cli.arguments import given_prices, rehearsal_options
from crewviz.cli.source import is_saved_run, open_run, open_runs
from crewviz.cli.terminal import ExitCode, printable, progress, with_flags
from crewviz.model.errors import InputError
from crewviz.render.comparison_text import as_markdown, as_text, regression_lines, verdict_line

_ADVICE = ("message", "fix", "reason")


def run_command(arguments: Namespace) -> ExitCode:
    """Compare two projects or saved runs, and print the differences. With `--check`, fail on a regression."""
    if not arguments.check and (arguments.max_growth is not None or arguments.ignore):
        raise InputError("--max-growth and --ignore say what --check lets through. Add --check.")
    read_ignored(arguments.ignore)
    if sets := _open_sets(arguments):
        return _diff_sets(RunsComparison(*sets, given_prices(arguments)), arguments)
    comparison = Comparison(*_open_both(arguments), price=given_prices(arguments))
    if comparison.after._trace.flows and not any(
        is_finished(each) or is_run_folder(each) for each in (arguments.before, arguments.after)
    ):
        with progress("Rehearsing any other routes", arguments.quiet):
            comparison._other_routes = every_route(comparison.before)[1:], every_route(comparison.after)[1:]
    diff, code = _judged(comparison, comparison.after, arguments)
    if arguments.format == "json":
        print(json.dumps(diff, indent=2))
    else:
        print(printable(as_markdown(diff) if arguments.format == "markdown" else as_text(diff)))
    return code


def _diff_sets(comparison: RunsComparison, arguments: Namespace) -> ExitCode:
    """Print the comparison of two sets of runs."""
    diff, code = _judged(comparison, comparison.typical.after, arguments)
    table = comparison._table()
    failures = [f"{line} {fix}" for line, fix in regression_lines(diff)]
    # What a regression quotes is not said twice.
    lines = [line for line in table.lines if not any(line[:100] in failure for failure in failures)]
    title = " ".join([*verdict_line(diff | {"tools_changed": []}), table.title])
    table = replace(table, title=title, lines=[*failures, *lines], notes=diff["notes"])
    shown = table.as_markdown() if arguments.format == "markdown" else table.as_text()
    print(json.dumps(diff, indent=2) if arguments.format == "json" else printable(shown))
    return code


def _judged(
    comparison: Comparison | RunsComparison, after: Run, arguments: Namespace
) -> tuple[dict[str, Any], ExitCode]:
    """Return the comparison as data, with its regressions if `--check` asks for them, and the exit code."""
    diff, code = comparison._as_data(), ExitCode.OK
    if arguments.check:
        max_growth = DEFAULT_MAX_GROWTH if arguments.max_growth is None else arguments.max_growth
        if found := comparison.regressions(max_growth=max_growth, ignore=arguments.ignore):
            code = ExitCode.CANNOT_RUN if all(each.code == NOT_COMPARED for each in found) else ExitCode.PROBLEM_FOUND
        diff |= {"passed": not found, "regressions": findings_as_data(found, after)}
        diff["not_checked"] = list(map(asdict, found.not_checked))
    return {key: _in_flags(key, value) for key, value in diff.items()}, code


def _open_sets(arguments: Namespace) -> tuple[Runs, Runs] | None:
    """Open both sides as sets of runs, if both are saved and either has many. Otherwise return None."""
    sides = [Namespace(**vars(arguments), path=path, save=None) for path in (arguments.before, arguments.after)]
    if not all(is_saved_run(side, refuses_options=False) for side in sides):
        return None
    sets = [open_runs(side) if may_hold_several(side.path) else None for side in sides]
    if not any(sets):
        return None
    before, after = (
        runs or Runs([open_run(side, refuses_options=False)]) for runs, side in zip(sets, sides, strict=True)
    )
    return before, after


def _open_both(arguments: Namespace) -> tuple[Run, Run]:
    """Open the two runs. A project beside a saved run is rehearsed on the same footing as that run."""
    paths = (arguments.before, arguments.after)
    if all(map(is_finished, paths)) and (arguments.crew or arguments.python or rehearsal_options(arguments)):
        raise InputError("Both are saved runs, which --crew, --python and rehearsal options cannot change. Drop them.")
    sides = [Namespace(**vars(arguments), path=path, save=None) for path in paths]
    # Find a wrong path before the slow work.
    are_saved = [is_saved_run(side, refuses_options=False) for side in sides]
    step = -1 if are_saved == [False, True] else 1
    first, second = sides[::step]
    opened = open_run(first, refuses_options=False)
    footing = same_footing(opened, replays=not arguments.answers) if are_saved.count(True) == 1 else {}
    try:
        other = open_run(second, refuses_options=False, defaults=footing)
    except InputError as error:
        if not any(footing.values()):
            raise
        raise InputError(
            f"{error} {second.path} was rehearsed as {first.path} was made. If that no longer fits, save a new run."
        ) from error
    return (opened, other) if step == 1 else (other, opened)


def _in_flags(key: str, value: Any) -> Any:
    """Return a part of the comparison's data, with its advice naming command-line flags."""
    if key == "notes":
        return list(map(with_flags, value))
    if not isinstance(value, list):
        return value
    return [{name: with_flags(part) if name in _ADVICE else part for name, part in each.items()} for each in value]
