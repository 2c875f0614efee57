"""`crewviz check`: findings and budgets, with an exit code for CI."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.checks import CODES, run_checks
from crewviz.analysis.forecast.rounds import A_FEW_CALLS, with_a_few_calls
from crewviz.analysis.wording import counted, did_you_mean, dollars, listed, tallied
from crewviz.api.run import Run
from crewviz.cli.arguments import given_prices
from crewviz.cli.source import is_saved_run, open_run
from crewviz.cli.terminal import ExitCode, printable, with_flags
from crewviz.model.errors import CrewvizError, InputError
from crewviz.model.finding import Finding, NotChecked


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
    run = open_run(arguments)
    price = given_prices(arguments)
    cost = run.cost(price)
    found, not_checked = run_checks(run._trace, run._sizes, price)
    findings = [*_broken_budgets(run, cost, arguments), *(one for one in found if one.code not in arguments.ignore)]
    gaps = [gap for gap in not_checked if gap.code not in arguments.ignore]
    gaps += _budgets_met_by_a_floor(run, price, findings, arguments)
    if any(finding.severity != "note" for finding in findings):
        code = ExitCode.PROBLEM_FOUND
    else:
        code = ExitCode.OK if run.status == "completed" else ExitCode.CANNOT_RUN
    data = {"passed": code == ExitCode.OK, **_as_data(run, price, findings, gaps)}
    return code, data, list(_as_lines(run, price, findings, gaps))


def _require_known_codes(codes: Sequence[str]) -> None:
    """Raise `InputError` if `--ignore` names a code that no check has."""
    for code in codes:
        if code not in CODES:
            hint = did_you_mean(code, CODES).strip() or f"The codes are {listed(CODES)}."
            raise InputError(f"--ignore {code}: no check has that code. {hint}")


def _broken_budgets(run: Run, cost: float | None, arguments: Namespace) -> Iterator[Finding]:
    """Yield an error finding for each of `--max-input-tokens` and `--max-cost` that the run exceeds."""
    fix = "Give the largest tasks a shorter `context`, or raise the budget."
    sent = run._sizes.billed.input_tokens
    if arguments.max_input_tokens is not None and sent > arguments.max_input_tokens:
        message = f"The run sends {sent:,} input tokens, over the budget of {arguments.max_input_tokens:,}."
        yield Finding("max-input-tokens", "error", None, message, fix)
    if arguments.max_cost is None:
        return
    if cost is None:
        raise InputError(
            "--max-cost cannot be tested, because a model of this crew has no known price. "
            "Give dollars per million input and output tokens, as in --price 2.5,10 or --price MODEL=2.5,10."
        )
    if cost > arguments.max_cost:
        spent, budget = (
            dollars(each, min(cost / 10, cost - arguments.max_cost)) for each in (cost, arguments.max_cost)
        )
        message = f"The run costs {spent}, over the budget of {budget}."
        yield Finding("max-cost", "error", None, message, fix)


def _budgets_met_by_a_floor(
    run: Run, price: Pricing, findings: list[Finding], arguments: Namespace
) -> Iterator[NotChecked]:
    """Yield a "not checked" entry for each budget that was met by a run whose tools were never called."""
    if not run._sizes.leaves_tools_idle:
        return
    example, broken = with_a_few_calls(run._sizes), {finding.code for finding in findings}
    calls = f"{A_FEW_CALLS.calls} tool calls of {A_FEW_CALLS.result_tokens:,} tokens a task"
    for code, budget, figure, shown in (
        ("max-input-tokens", arguments.max_input_tokens, example.billed.input_tokens, "{:,} input tokens".format),
        ("max-cost", arguments.max_cost, total_cost(example, price), dollars),
    ):
        if budget is not None and figure is not None and code not in broken:
            yield NotChecked(
                code,
                f"The budget was held only against a floor, with no tool call. With {calls} the run comes to "
                f"{shown(figure)}, {'over' if figure > budget else 'still within'} the budget. "
                "Test it with --tool-calls and --tool-result-tokens.",
            )


def _as_data(run: Run, price: Pricing, findings: list[Finding], gaps: list[NotChecked]) -> dict[str, object]:
    """Return the check's result as the data for `--format json`."""
    return {
        "status": run.status,
        "error": run.error,
        "input_tokens": run._sizes.billed.input_tokens,
        "output_tokens": run._sizes.billed.output_tokens,
        "cost": run.cost(price),
        "cost_notes": run.cost_report(price).notes,
        "lower_bound": run._sizes.is_floor,
        "findings": [
            {**asdict(finding), "task_name": None if finding.task is None else run.tasks[finding.task].name}
            for finding in findings
        ],
        "not_checked": [asdict(gap) for gap in gaps],
        "notes": run._notes_at(price),
    }


def _as_lines(run: Run, price: Pricing, findings: list[Finding], gaps: list[NotChecked]) -> Iterator[str]:
    """Yield the check's result as text: the findings, what was not checked, the notes and a summary line."""
    for finding in findings:
        place = "" if finding.task is None else f" in task {finding.task + 1} ({run.tasks[finding.task].name})"
        yield f"{finding.severity} [{finding.code}]{place}\n  {finding.message}\n  Fix: {with_flags(finding.fix)}\n"
    yield from (f"Not checked [{gap.code}]: {with_flags(gap.reason)}" for gap in gaps)
    yield from (f"Note: {with_flags(note)}" for note in run._notes_at(price))
    verdict = tallied(finding.severity for finding in findings) or "No findings"
    if run.status != "completed":
        verdict += ", but the run did not complete"
    billed, report = run._sizes.billed, run.cost_report(price)
    cost = "price unknown" if report.per_run is None else dollars(report.per_run) + report.aside
    yield (
        f"{verdict}. {'At least ' if run._sizes.is_floor else ''}{counted(billed.input_tokens, 'input token')} and "
        f"{counted(billed.output_tokens, 'output token')}, {cost}"
        f"{', with scripted answers' if run._trace.origin == 'rehearsal' else ''}."
    )
