"""`check` and `find_leaks`, and the lists that they return."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

from crewviz.analysis import leaks
from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks.routes import check_routes, hiding_failure
from crewviz.analysis.flow_routes import Route, RoutePlan
from crewviz.analysis.runs.findings import check_batch
from crewviz.analysis.wording import quote, tallied
from crewviz.api.routes import every_route
from crewviz.api.run import Run
from crewviz.api.run_sources import load_runs, refuse_options, several_runs
from crewviz.api.runs import Runs
from crewviz.model import finding
from crewviz.model.errors import InputError
from crewviz.model.finding import NotChecked

# pytest cuts the middle out of a longer one.
_LONGEST_REPR = 236


class Finding(finding.Finding):
    """One trap in a crew: its `code`, `severity` and `task`, a plain `message`, the `fix` and its `change`."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from crewviz.render.results.findings import finding_html

        return finding_html(self)


class Findings(list[Finding]):
    """A list of findings, gravest first. `not_checked` holds the checks that could not be made, with the reasons."""

    def __init__(
        self, findings: Iterable[Finding] = (), not_checked: Iterable[NotChecked] = (), run_error: str | None = None
    ) -> None:
        super().__init__(findings)
        self.not_checked = tuple(not_checked)
        self.run_error = run_error
        """Why the run that was checked failed, if it did."""

    def __repr__(self) -> str:
        """Return one line that counts and names the findings.

        pytest shows this line when `assert not crewviz.check(crew)` fails.
        """
        parts = [tallied(found.severity for found in self) or "none"]
        if self.not_checked:
            parts.append(f"{len({entry.code for entry in self.not_checked})} not checked")
        line = f"Findings: {', '.join(parts)}{'; the run failed' if self.run_error else ''}"
        if self:
            firsts = {found.code: found.task for found in reversed(self)}
            places = (code if task is None else f"{code} in task {task + 1}" for code, task in reversed(firsts.items()))
            line += f": {', '.join(places)}"
        return f"<{textwrap.shorten(line, _LONGEST_REPR, placeholder='…')}>"

    def __str__(self) -> str:
        """Return every finding in full, with its fix."""
        lines = (f"{found.severity} [{found.code}] {found.message}\n  Fix: {found.fix}" for found in self)
        return "\n".join(lines) or repr(self)

    def _repr_html_(self) -> str:
        from crewviz.render.results.findings import findings_html

        return findings_html(self, self.not_checked, self.run_error)


class Leak(finding.Leak):
    """`text` from `source_run`, found in a prompt of `target_run`, and the `route` that it took."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from crewviz.render.results.findings import leak_html

        return leak_html(self)


class Leaks(list[Leak]):
    """A list of leaks, in the order of the runs that they came from."""

    def __repr__(self) -> str:
        return f"<Leaks: {len(self) or 'none'}>"

    def _repr_html_(self) -> str:
        from crewviz.render.results.findings import leaks_html

        return leaks_html(self)


def check(
    crew_or_run: Any, inputs: Mapping[str, Any] | None = None, *, price: Pricing = None, **rehearsal_options: Any
) -> Findings:
    """Look for traps in a run, or in a rehearsal of a crew. The options are those of `rehearse`.

    `price` is as for `Run.cost`. A rehearsal that fails is still checked as far as it can be. A Flow is rehearsed
    until each router has taken every label, apart from those that `routes` steers. Given `Runs`, a list or a folder,
    it gives each finding once, with the number of `runs` that had it.

    >>> crew.tasks[2].context = [crew.tasks[1], crew.tasks[1]]
    >>> [(found.severity, found.code) for found in crewviz.check(crew, {"topic": "tides"})]
    [('warning', 'duplicate-context')]
    """
    if runs := several_runs(crew_or_run):
        refuse_options(inputs or rehearsal_options)
        return check_runs(runs, price)
    if isinstance(crew_or_run, Run) and inputs is None and not rehearsal_options:
        routes = [Route(RoutePlan(), crew_or_run._trace)]
    else:
        from crewviz.api.verbs import as_run

        routes = every_route(as_run(crew_or_run, inputs, **rehearsal_options))
    findings, not_checked = check_routes(routes, price)
    return Findings((Finding(*field_values(found)) for found in findings), not_checked, hiding_failure(routes))


def check_runs(runs: Runs, price: Pricing) -> Findings:
    """Check every run. Where they are of several crews, each finding names its own."""
    findings: list[finding.Finding] = []
    gaps: list[NotChecked] = []
    for group, batch in zip(runs._groups, runs._batches(price), strict=True):
        found, unchecked = check_batch(batch, [runs._names[index] for index in group])
        lead = f"{quote(batch.traces[0].outline.name)}: " * (len(runs._groups) > 1)
        findings += (replace(each, message=lead + each.message) for each in found)
        gaps += (replace(each, reason=lead + each.reason) for each in unchecked)
    findings.sort(key=lambda each: finding.GRAVEST_FIRST.index(each.severity))
    gaps += (NotChecked("run-file", note) for note in runs.notes)
    error = None if any(run.status == "completed" for run in runs) else runs[0].error
    return Findings((Finding(*field_values(each)) for each in findings), gaps, error)


def find_leaks(runs: Iterable[Run] | str | os.PathLike[str]) -> Leaks:
    """Find text from one run's inputs or outputs in another run's prompts. Values that the runs share are ignored.

    >>> with crewviz.recording() as runs:
    ...     results = crew.kickoff_for_each([{"topic": "tides"}, {"topic": "storms"}])
    >>> crewviz.find_leaks(runs)
    <Leaks: none>
    """
    runs = load_runs(runs) if isinstance(runs, str | os.PathLike) else runs
    given = list(runs) if isinstance(runs, Iterable) else [runs]
    for run in given:
        if not isinstance(run, Run):
            raise InputError(
                f"find_leaks needs a list of runs, not {type(run).__name__}. "
                "Collect them with `with crewviz.recording() as runs:`."
            )
    if len(given) < 2:
        raise InputError(f"A leak goes from one run to another, so find_leaks needs two or more; got {len(given)}.")
    return Leaks(Leak(*field_values(leak)) for leak in leaks.find_leaks([run._trace for run in given]))


def field_values(record: finding.Finding | finding.Leak) -> list[Any]:
    """Return a record's field values in order, for building its public subclass."""
    return [getattr(record, field.name) for field in fields(record)]
