"""`crewviz diff`: what an edit does to the prompts, the cost and the findings."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import run_checks
from crewviz.api.comparison import Comparison
from crewviz.api.run import Run
from crewviz.cli.arguments import given_prices, rehearsal_options
from crewviz.cli.source import is_saved_run, open_run
from crewviz.cli.terminal import ExitCode, printable
from crewviz.model.errors import InputError
from crewviz.model.run_file import is_run_file
from crewviz.render.comparison_text import as_markdown, as_text


def run_command(arguments: Namespace) -> ExitCode:
    """Compare two projects or saved runs, and print the differences."""
    paths = (arguments.before, arguments.after)
    if all(map(is_run_file, paths)) and (arguments.crew or arguments.python or rehearsal_options(arguments)):
        raise InputError("Both are saved runs, which --crew, --python and rehearsal options cannot change. Drop them.")
    sides = [Namespace(**vars(arguments), path=path, save=None) for path in paths]
    for side in sides:  # Find a wrong path before the slow work.
        is_saved_run(side, refuses_options=False)
    before = open_run(sides[0], refuses_options=False)
    # Filler beside real answers would show a change where there is none.
    replayed = before if before._trace.origin == "recording" and not arguments.answers else None
    after = open_run(sides[1], refuses_options=False, defaults={"outputs": replayed} if replayed else {})
    diff = _as_data(Comparison(before, after, given_prices(arguments)), given_prices(arguments))
    if arguments.format == "json":
        print(json.dumps(diff, indent=2))
    else:
        print(printable(as_markdown(diff) if arguments.format == "markdown" else as_text(diff)))
    return ExitCode.OK


def _as_data(comparison: Comparison, price: Pricing) -> dict[str, Any]:
    """Return a comparison as JSON data, with the findings that the edit added and removed."""
    before, after = comparison.before, comparison.after
    old, new = _findings(before, after, price), _findings(after, before, price)
    return {
        "before": _totals(before, comparison._cost_before),
        "after": _totals(after, comparison._cost_after),
        "input_change": comparison.input_change,
        "cost_change": comparison.cost_change,
        "tasks": [{**asdict(pair), "input_change": pair.input_change} for pair in comparison.tasks],
        "edges_added": list(map(asdict, comparison.edges_added)),
        "edges_removed": list(map(asdict, comparison.edges_removed)),
        "findings_added": _only_in(new, old),
        "findings_removed": _only_in(old, new),
        "notes": comparison.notes,
    }


def _totals(run: Run, cost: float | None) -> dict[str, Any]:
    """Return one run's status, tokens and cost as JSON data."""
    figures = {name: getattr(run, name) for name in ("status", "error", "input_tokens", "output_tokens")}
    return {**figures, "cost": cost, "lower_bound": run._sizes.is_floor}


def _findings(run: Run, other: Run, price: Pricing) -> list[dict[str, Any]]:
    """Return the findings of `run` as JSON data. `price` may also name the models of `other`."""
    trace = replace(run._trace, models=(*run._trace.models, *other._trace.models))
    return [
        {**asdict(found), "task_name": None if found.task is None else run.tasks[found.task].name}
        for found in run_checks(trace, replace(run._sizes, trace=trace), price)[0]
    ]


def _only_in(findings: Sequence[dict[str, Any]], others: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the findings whose code and task name are not among `others`."""
    known = {(each["code"], each["task_name"]) for each in others}
    return [each for each in findings if (each["code"], each["task_name"]) not in known]
