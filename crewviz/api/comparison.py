"""`Comparison`, which `compare` returns for two single runs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

from crewviz.analysis import compare as analysis
from crewviz.analysis.billing import Pricing, bill
from crewviz.analysis.changes import regressions
from crewviz.analysis.changes.findings import FindingChanges, finding_changes
from crewviz.analysis.changes.settings import fairness_notes, model_changes
from crewviz.analysis.changes.tools import tool_changes
from crewviz.analysis.checks import CODES, run_checks
from crewviz.analysis.checks.routes import check_routes
from crewviz.analysis.cost_notes import qualifiers
from crewviz.analysis.flow_routes import Route, RoutePlan
from crewviz.analysis.wording import did_you_mean, listed
from crewviz.api.checks import Finding, Findings, field_values
from crewviz.api.run import Run
from crewviz.model import finding
from crewviz.model.difference import Edge, ModelChange, TaskPair, ToolChange
from crewviz.model.errors import InputError


class Comparison:
    """Two runs side by side. Tasks are matched by name, or else by their text. `print` it for its table."""

    def __init__(self, before: Run, after: Run, price: Pricing = None) -> None:
        self.before = before
        self.after = after
        self._price = price
        self._other_routes: tuple[Sequence[Route], Sequence[Route]] | None = None
        """The other routes of each run's Flow, where both were rehearsed on them."""
        self._matches = analysis.match_tasks(before._trace.outline, after._trace.outline)
        self._priced_sizes = was, now = analysis.make_comparable(before._sizes, after._sizes, self._matches)
        old, new = bill(was, price, now.trace.models), bill(now, price, was.trace.models)
        self._cost_before, self._cost_after = old.total, new.total
        sides = analysis.sides(before._trace, old), analysis.sides(after._trace, new)
        self._tasks = analysis.pair_tasks(before._trace, after._trace, self._matches, *sides)
        self._crew = analysis.crews_own_calls(old, new)

    @property
    def tasks(self) -> tuple[TaskPair, ...]:
        """Each task's tokens and cost, `before` and `after`."""
        return self._tasks

    @cached_property
    def edges_added(self) -> tuple[Edge, ...]:
        """The edges that only the later run has."""
        partner = {new: old for old, new in self._matches if old is not None and new is not None}
        return analysis.edges_only_in(self.after._trace, self.before._trace, partner)

    @cached_property
    def edges_removed(self) -> tuple[Edge, ...]:
        """The edges that only the earlier run has."""
        partner = {old: new for old, new in self._matches if old is not None and new is not None}
        return analysis.edges_only_in(self.before._trace, self.after._trace, partner)

    @cached_property
    def tools_changed(self) -> tuple[ToolChange, ...]:
        """The tools that were changed, added or removed, and the replayed ones of which that cannot be told."""
        return tool_changes(self.before._trace, self.after._trace, self._matches)

    @cached_property
    def models_changed(self) -> tuple[ModelChange, ...]:
        """Each model that took the place of another."""
        return model_changes(self.before._trace, self.after._trace, self._matches)

    @property
    def input_change(self) -> int:
        """The later run's input tokens minus the earlier run's."""
        return self.after.input_tokens - self.before.input_tokens

    @property
    def cost_change(self) -> float | None:
        """The later run's cost minus the earlier run's, in dollars. None when either is unknown."""
        if self._cost_before is None or self._cost_after is None:
            return None
        return self._cost_after - self._cost_before

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on how the two runs were priced, and on what either switched off, stood in for or assumed."""
        said = {change.message for change in self.tools_changed}
        old, new = ([note for note in run.notes if note not in said] for run in (self.before, self.after))
        caveats = dict.fromkeys(each for sizes in self._priced_sizes for each in qualifiers(sizes))
        notes = list(fairness_notes(self.before._trace, self.after._trace, self._matches))
        notes += [f"{'Both runs' if note in new else 'Before'}: {note}" for note in old]
        notes += [f"After: {note}" for note in new if note not in old]
        notes += [f"Costs are {' and '.join(caveats)}."] if caveats else []
        reported = [analysis.is_reported(run._sizes) for run in (self.before, self.after)]
        if all(reported):
            pairs = analysis.reported_on_one_side(self.before._sizes, self.after._sizes, self._matches)
            names = analysis.task_names(self.after._trace, (now for _, now in pairs))
            exception = f", except in {names}, where only one run has them" if names else ""
            return (f"Tokens are counted by crewviz; costs use the provider's figures{exception}.", *notes)
        if any(reported):
            footing = (
                "Only one run has the provider's figures, so both are priced from crewviz's counts, with no hidden "
                "reasoning or reported caching."
            )
            is_replay = self.before._trace.replays_a_recording or self.after._trace.replays_a_recording
            return (footing + " Replay the recording with `outputs=` to keep those." * (not is_replay), *notes)
        return tuple(notes)

    def regressions(
        self, *, max_growth: float = regressions.DEFAULT_MAX_GROWTH, ignore: Iterable[str] = ()
    ) -> Findings:
        """Return what got worse: a lost source, a new warning or error, or tokens up by over `max_growth` percent.

        A run that did not complete, or called no model, is a finding too. `ignore` drops findings by their codes.

        >>> before = crewviz.rehearse(crew, {"topic": "tides"})
        >>> crew.tasks[2].context = [crew.tasks[1]]
        >>> crewviz.compare(before, crewviz.rehearse(crew, {"topic": "tides"})).regressions()[0].message
        '“edit” no longer gets the output of “research”.'
        """
        if isinstance(max_growth, bool) or not isinstance(max_growth, Real) or not 0 <= max_growth <= math.inf:
            raise InputError(f"max_growth must be a percentage, 0 or more, such as 10; got {max_growth!r:.60}.")
        ignored, before, after = read_ignored(ignore), self.before._trace, self.after._trace
        found = (
            *regressions.unfit_runs(before, after),
            *regressions.unrelated_runs(before, after, self._matches),
            *regressions.lost_sources(before, after, self._matches),
            *regressions.token_growth(before, after, max_growth),
            *regressions.on_other_routes(*self._other_routes or ((), ()), max_growth),
            # A lever's share grows when any other cost is cut.
            *(each for each in self._finding_changes.added if each.severity != "note" and each.code != "biggest-lever"),
        )
        kept = (each for each in found if each.code not in ignored)
        unmeasured = (each for each in self.tools_changed if not each.is_measured)
        gaps = [finding.NotChecked(regressions.TOKEN_GROWTH, each.message) for each in unmeasured]
        if self._other_routes is None:
            gaps += regressions.untaken_routes(after)
        return Findings((Finding(*field_values(each)) for each in kept), gaps)

    @cached_property
    def _finding_changes(self) -> FindingChanges:
        """The findings that came, went or altered, with both runs checked on the same footing."""
        traces = self.before._trace, self.after._trace
        # A check advises more from real answers than from filler, which is no change in the crew.
        are_real = all(trace.origin == "recording" or trace.replays_a_recording for trace in traces)
        origin: Literal["recording", "rehearsal"] = "recording" if are_real else "rehearsal"
        found = []
        for sizes, other, others in zip(self._priced_sizes, traces[::-1], self._other_routes or ((), ()), strict=True):
            # What a store holds is no part of the edit.
            trace = replace(
                sizes.trace, origin=origin, stored=(), scripted=(), models=(*sizes.trace.models, *other.models)
            )
            if others:
                found.append(check_routes([Route(RoutePlan(), trace), *others], self._price)[0])
            else:
                found.append(run_checks(trace, replace(sizes, trace=trace), self._price)[0])
        return finding_changes(*traces, self._matches, *found)

    def prompt_diff(self, task: object) -> str:
        """Return a unified diff of a task's first prompt in the two runs, or "" if the prompt is the same.

        A task given by position is looked up in the later run first.
        """
        try:
            side, position = 1, self.after._position(task)
        except InputError:
            side, position = 0, self.before._position(task)
        was, now = next(match for match in self._matches if match[side] == position)
        return analysis.prompt_diff(
            analysis.prompt_of(self.before._trace, was), analysis.prompt_of(self.after._trace, now)
        )

    def _as_data(self) -> dict[str, Any]:
        """Return the comparison as the JSON data that `crewviz diff` prints."""
        changes = self._finding_changes
        return {
            "before": _totals(self.before, self._cost_before),
            "after": _totals(self.after, self._cost_after),
            "input_change": self.input_change,
            "cost_change": self.cost_change,
            "tasks": list(map(_row, self.tasks)),
            "crew_calls": self._crew and _row(self._crew),
            "edges_added": list(map(asdict, self.edges_added)),
            "edges_removed": list(map(asdict, self.edges_removed)),
            "tools_changed": list(map(asdict, self.tools_changed)),
            "models_changed": list(map(asdict, self.models_changed)),
            "findings_added": findings_as_data(changes.added, self.after),
            "findings_removed": findings_as_data(changes.removed, self.before),
            "findings_changed": findings_as_data(changes.changed, self.after),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        is_whole = all(change.is_measured for change in self.tools_changed)
        return (
            f"<Comparison: {self.before.input_tokens:,} to {self.after.input_tokens:,} input tokens, "
            f"edges +{len(self.edges_added)} -{len(self.edges_removed)}{'' if is_whole else ', tools not measured'}>"
        )

    def __str__(self) -> str:
        from crewviz.render.comparison_text import as_text

        return as_text(self._as_data())

    def _repr_html_(self) -> str:
        from crewviz.render.results.comparison import comparison_html

        return comparison_html(
            self.before._trace,
            self.after._trace,
            self.tasks,
            self._crew,
            costs=(self._cost_before, self._cost_after),
            added=self.edges_added,
            removed=self.edges_removed,
            tools=self.tools_changed,
            models=self.models_changed,
            notes=list(self.notes),
            floors=[run._sizes.is_floor for run in (self.before, self.after)],
        )


def _totals(run: Run, cost: float | None) -> dict[str, Any]:
    """Return one run's status, tokens and cost as JSON data."""
    figures = {name: getattr(run, name) for name in ("status", "error", "input_tokens", "output_tokens")}
    return {**figures, "cost": cost, "lower_bound": run._sizes.is_floor}


def _row(pair: TaskPair) -> dict[str, Any]:
    return {**asdict(pair), "input_change": pair.input_change}


def findings_as_data(findings: Iterable[finding.Finding], run: Run) -> list[dict[str, Any]]:
    """Return the findings of a run as JSON data, each with its task's name."""
    return [
        {**asdict(each), "task_name": None if each.task is None else run.tasks[each.task].name} for each in findings
    ]


def read_ignored(ignore: Iterable[str]) -> list[str]:
    """Return the codes to ignore as a list. Raise `InputError` for one that no regression can have."""
    codes = list(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    known = (*regressions.CODES, *CODES)
    for code in codes:
        if code not in known:
            hint = did_you_mean(code, known).strip() or f"The codes are {listed(known)}."
            raise InputError(f"{code!r:.60} cannot be ignored: no check has that code. {hint}")
    return codes
