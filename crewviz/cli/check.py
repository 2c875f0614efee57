"""`crewviz check`: findings and budgets, with an exit code for CI."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.checks import CODES
from crewviz.analysis.checks.routes import check_routes, hiding_failure
from crewviz.analysis.cost import cost_report
from crewviz.analysis.flow_routes import Route, joined_notes
from crewviz.analysis.wording import counted, did_you_mean, dollars, listed, tallied
from crewviz.api.checks import check_runs
from crewviz.api.routes import every_route
from crewviz.api.run import Run
from crewviz.api.runs import Runs
from crewviz.cli.arguments import given_prices
from crewviz.cli.budgets import held_budgets, held_budgets_of_each
from crewviz.cli.source import is_saved_run, open_run_or_runs
from crewviz.cli.terminal import ExitCode, printable, progress, with_flags
from crewviz.model.errors import CrewvizError, InputError
from crewviz.model.finding import Finding, NotChecked
from crewviz.render.routes import routes_of


def run_command(arguments: Namespace) -> ExitCode:
    """Check one crew, or each with `--all`, print the result, and return the exit code."""
    _require_known_codes(arguments.ignore)
    if arguments.all:
        return _check_all(arguments)
    code, data, lines = _check(arguments)
    print(json.dumps(data, indent=2) if arguments.format == "json" else printable("\n".join(lines)))
    return code


def _check_all(arguments: Namespace) -> ExitCode:
    """Check each crew of the project, and return the worst exit code. One that cannot be checked stops no other."""
    from crewviz.loading.find.survey import Survey

    if arguments.crew or arguments.save:
        raise InputError("--all checks every crew, while --crew and --save are for one. Drop one or the other.")
    names: list[str | None] = [] if is_saved_run(arguments) else list(Survey(arguments.path.resolve()).labels())
    codes, crews = [], []
    for name in names or [None]:
        try:
            code, data, lines = _check(Namespace(**{**vars(arguments), "crew": name}))
        except CrewvizError as error:
            code, data, lines = ExitCode.CANNOT_RUN, {"passed": False, "error": str(error)}, [f"Not checked: {error}"]
        codes.append(code)
        crews.append({"crew": name, **data})
        if arguments.format == "text":
            print(printable("\n".join([f"== {name or arguments.path} ==", *lines, ""])), flush=True)
    passed = codes.count(ExitCode.OK)
    summary = f"{passed:,} of {counted(len(codes), 'crew')} passed."
    print(
        json.dumps({"passed": passed == len(codes), "crews": crews}, indent=2)
        if arguments.format == "json"
        else summary
    )
    return max(codes)


def _check(arguments: Namespace) -> tuple[ExitCode, dict[str, object], list[str]]:
    """Check one crew or saved run. Return the exit code, the result as JSON data, and the result as lines of text."""
    if isinstance(run := open_run_or_runs(arguments), Runs):
        return _check_runs(run, arguments)
    price = given_prices(arguments)
    with progress(
        "Rehearsing the other routes", arguments.quiet or is_saved_run(arguments) or not routes_of(run._trace)
    ):
        routes = every_route(run)
    found, not_checked = check_routes(routes, price)
    budgets = list(held_budgets(routes, price, arguments))
    untested = [each for each in budgets if isinstance(each, NotChecked)]
    findings = [each for each in budgets if isinstance(each, Finding)]
    findings += (each for each in found if each.code not in arguments.ignore)
    gaps = [*(gap for gap in not_checked if gap.code not in arguments.ignore), *untested]
    doubt = _doubt(routes, untested)
    # That a run which failed called no model says nothing of the crew.
    problems = (each for each in findings if each.code != "no-model-call" or run.status == "completed")
    if any(finding.severity != "note" for finding in problems):
        code = ExitCode.PROBLEM_FOUND
    else:
        code = ExitCode.CANNOT_RUN if doubt else ExitCode.OK
    notes = joined_notes(run._notes_at(price), routes)
    data = {"passed": code == ExitCode.OK, **_as_data(routes, price, findings, gaps), "notes": notes}
    return code, data, [*_as_lines(run, findings, gaps, notes), *_closing_lines(routes, price, findings, doubt)]


def _check_runs(runs: Runs, arguments: Namespace) -> tuple[ExitCode, dict[str, object], list[str]]:
    """Check a folder's runs, with each finding given once. Return what `_check` does."""
    price = given_prices(arguments)
    with progress(f"Checking {counted(len(runs), 'run')}", arguments.quiet):
        checked, outliers = check_runs(runs, price), runs.outliers(price)
        budgets = list(held_budgets_of_each(runs, price, arguments))
    findings = [each for each in budgets if isinstance(each, Finding)]
    findings += (each for each in checked if each.code not in arguments.ignore)
    untested = [each for each in budgets if isinstance(each, NotChecked)]
    gaps = [*(gap for gap in checked.not_checked if gap.code not in arguments.ignore), *untested]
    completed = sum(run.status == "completed" for run in runs)
    doubt = "no run completed" if not completed else "a budget could not be tested" if untested else None
    is_faulty = any(each.severity != "note" and (completed or each.code != "no-model-call") for each in findings)
    code = ExitCode.PROBLEM_FOUND if is_faulty else ExitCode.CANNOT_RUN if doubt else ExitCode.OK
    data = {
        **{"passed": code == ExitCode.OK, "runs": len(runs), "completed": completed},
        **{"findings": list(map(asdict, findings)), "not_checked": list(map(asdict, gaps))},
        "outliers": [{**asdict(each), "file": runs._names[each.run]} for each in outliers],
    }
    lines = list(_as_lines(runs.typical if len(runs.crews) == 1 else None, findings, gaps, []))
    lines += (f"Stands out: {runs._names[each.run]}. {each.message}" for each in outliers)
    verdict = f"{tallied(each.severity for each in findings) or 'No findings'}{f', but {doubt}' if doubt else ''}"
    return code, data, [*lines, f"{verdict}. {completed:,} of {counted(len(runs), 'run')} completed."]


def _doubt(routes: Sequence[Route], untested: Sequence[NotChecked]) -> str | None:
    """Return why the check cannot pass even with no finding, or None."""
    if routes[0].trace.status != "completed":
        return "the run did not complete"
    if hiding_failure(routes):
        return "a route did not complete"
    if not any(route.trace.calls for route in routes):
        return "no model was called"
    return "a budget could not be tested" if untested else None


def _require_known_codes(codes: Sequence[str]) -> None:
    """Raise `InputError` if `--ignore` names a code that no check has."""
    for code in codes:
        if code not in CODES:
            hint = did_you_mean(code, CODES).strip() or f"The codes are {listed(CODES)}."
            raise InputError(f"--ignore {code}: no check has that code. {hint}")


def _as_data(
    routes: Sequence[Route], price: Pricing, findings: list[Finding], gaps: list[NotChecked]
) -> dict[str, object]:
    """Return the check's result as the data for `--format json`. The figures are the dearest route's."""
    run, sizes = routes[0].trace, _dearest(routes, price).sizes
    return {
        "status": run.status,
        "error": hiding_failure(routes),
        "input_tokens": sizes.billed.input_tokens,
        "output_tokens": sizes.billed.output_tokens,
        "cost": total_cost(sizes, price),
        "cost_notes": cost_report(sizes, price).notes,
        "lower_bound": any(route.sizes.is_floor for route in routes),
        "findings": [
            {**asdict(finding), "task_name": None if finding.task is None else run.tasks[finding.task].name}
            for finding in findings
        ],
        "not_checked": [asdict(gap) for gap in gaps],
        "routes": _route_data(routes, price),
    }


def _as_lines(run: Run | None, findings: list[Finding], gaps: list[NotChecked], notes: list[str]) -> Iterator[str]:
    """Yield the check's result as text: the findings, what was not checked, and the notes."""
    for finding in findings:
        task = finding.task
        place = "" if run is None or task is None else f" in task {task + 1} ({run.tasks[task].name})"
        yield f"{finding.severity} [{finding.code}]{place}\n  {finding.message}\n  Fix: {with_flags(finding.fix)}\n"
    yield from (f"Not checked [{gap.code}]: {with_flags(gap.reason)}" for gap in gaps)
    yield from (f"Note: {with_flags(note)}" for note in notes)


def _route_data(routes: Sequence[Route], price: Pricing) -> list[dict[str, object]]:
    """Return each route of a Flow as data for `--format json`. A crew has none."""
    return [
        {
            "routes": route.forced,
            "description": route.description,
            "status": route.trace.status,
            "input_tokens": route.sizes.billed.input_tokens,
            "output_tokens": route.sizes.billed.output_tokens,
            "cost": total_cost(route.sizes, price),
        }
        for route in routes
        if route.trace.flows
    ]


def _closing_lines(
    routes: Sequence[Route], price: Pricing, findings: list[Finding], doubt: str | None
) -> Iterator[str]:
    """Yield a line for each route if there are several, then the verdict with the dearest route's figures."""
    for route in routes if len(routes) > 1 else ():
        failed = " (failed)" * (route.trace.status != "completed")
        yield f"Route where {route.description}: {_figures(route, price)}{failed}."
    dearest = _dearest(routes, price)
    figures = f"on the dearest of {len(routes)} routes, " * (len(routes) > 1) + _figures(dearest, price)
    yield (
        f"{tallied(finding.severity for finding in findings) or 'No findings'}{f', but {doubt}' if doubt else ''}. "
        f"{figures[0].upper()}{figures[1:]}"
        f"{', with scripted answers' if dearest.trace.origin == 'rehearsal' else ''}."
    )


def _dearest(routes: Sequence[Route], price: Pricing) -> Route:
    return max(routes, key=lambda route: (total_cost(route.sizes, price) or 0, route.sizes.billed.input_tokens))


def _figures(route: Route, price: Pricing) -> str:
    """Return a route's tokens and cost in words."""
    billed, report = route.sizes.billed, cost_report(route.sizes, price)
    cost = "price unknown" if report.per_run is None else dollars(report.per_run) + report.aside
    return (
        f"{'at least ' * route.sizes.is_floor}{counted(billed.input_tokens, 'input token')} and "
        f"{counted(billed.output_tokens, 'output token')}, {cost}"
    )
