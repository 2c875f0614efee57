"""`RunsComparison`, which `compare` returns for two sets of runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from crewviz.analysis.billing import Pricing
from crewviz.analysis.changes import regressions
from crewviz.analysis.changes.regressions import DEFAULT_MAX_GROWTH, LOST_DETAIL, MORE_FAILURES, NOT_COMPARED
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.runs.before_after import BeforeAndAfter, Measure, Shift
from crewviz.analysis.runs.chance import chance_of_fall
from crewviz.analysis.runs.lost_details import Lost
from crewviz.analysis.task_kinds import TaskKind, task_kinds
from crewviz.analysis.wording import counted, dollars, quote
from crewviz.api.checks import Finding, Findings
from crewviz.api.comparison import Comparison, read_ignored
from crewviz.api.runs import Runs
from crewviz.model.errors import InputError
from crewviz.render.comparison_text import structure_lines
from crewviz.render.results.page import percent_change, signed
from crewviz.render.tables import ShownAsTable, Table

_MOST_NOTES, _MOST_LINES = 3, 6
_BY_CHANCE = 0.05
_FEW_RUNS = 5


class RunsComparison(ShownAsTable):
    """Two sets of runs side by side, in pairs with the same inputs if they have those. `print` it for its table.

    Attributes:
        before: The earlier `Runs`, as `after` is the later.
        typical: The `Comparison` of one run from each, which shows the edges, tools and models that changed.
    """

    def __init__(self, before: Runs, after: Runs, price: Pricing = None) -> None:
        self._given = before, after
        self.before, self.after = _same_crew(before, after)
        models = [model for runs in (before, after) for batch in runs._batches() for model in batch.models]
        old, new = (Batch(runs._batches()[0].traces, price, models) for runs in (self.before, self.after))
        self._sets = BeforeAndAfter(old, new)
        # Runs with the same inputs take the same route, and so differ only by the edit.
        pairs = sorted(self._sets.pairs, key=lambda pair: abs(old.totals[pair[0][0]] - old.totals[old.typical]))
        was, now = (pairs[0][0][0], pairs[0][1][0]) if pairs else (old.typical, new.typical)
        self.typical = Comparison(self.before[was], self.after[now], price)
        self._inputs = self._sets.shift(lambda batch, index: batch.traces[index].input_tokens)
        self._is_priced = all(batch.spending[at].cost is not None for batch in (old, new) for at in batch.ranked)
        # A run that failed is cheap, and lacks the edges that it did not reach.
        self._both_completed = bool(old.completed and new.completed)
        has_cost = self._is_priced and self._both_completed
        self._cost = self._sets.shift(lambda batch, index: batch.spending[index].cost or 0) if has_cost else None

    @property
    def pairs(self) -> int:
        """The number of inputs that both sets were run with. It is 0 if they are compared as wholes."""
        return len(self._sets.pairs)

    @property
    def input_change(self) -> float:
        """The change in the mean input tokens of a completed run."""
        return self._inputs.change

    @property
    def cost_change(self) -> float | None:
        """The change in the mean cost of a completed run, in dollars. None with no price, or no such run."""
        return self._cost and self._cost.change

    @property
    def cost_margin(self) -> float | None:
        """Half the 95% interval of `cost_change`. None when there are too few runs to tell."""
        return self._cost and self._cost.margin

    @property
    def failures(self) -> tuple[int, int]:
        """The number of runs that failed or were interrupted, before and after."""
        old, new = (sum(run.status in ("failed", "interrupted") for run in runs) for runs in (self.before, self.after))
        return old, new

    @cached_property
    def lost(self) -> tuple[Lost, ...]:
        """The names and figures that the results no longer hold: each has `origin`, `details` and `message`."""
        return tuple(self._sets.lost())

    @property
    def notes(self) -> tuple[str, ...]:
        """At most three things that the reader can do for a better comparison."""
        return tuple(self._advice())[:_MOST_NOTES]

    def regressions(self, *, max_growth: float = DEFAULT_MAX_GROWTH, ignore: Iterable[str] = ()) -> Findings:
        """Return what got worse, by more than chance explains: lost details or sources, failures, and tokens.

        `max_growth` and `ignore` are as for two single runs.
        """
        ignored = read_ignored(ignore)
        kept = (regressions.LOST_SOURCE, NOT_COMPARED) if self._both_completed else (NOT_COMPARED,)
        found = [each for each in self.typical.regressions(max_growth=max_growth) if each.code in kept]
        fix = "Pass their source on again. If the loss is meant, save a new baseline."
        found += (Finding(LOST_DETAIL, "error", None, each.message, fix) for each in self.lost if each.is_clear)
        old, new = self.failures
        counts = len(self.before), len(self.after)
        if new and (not old or chance_of_fall(new, counts[1], old, counts[0]) <= _BY_CHANCE):
            found.append(Finding(MORE_FAILURES, "error", None, self._failure_line(), "Open a failed run to see why."))
        everything = self._sets.shift(lambda batch, at: batch.traces[at].input_tokens + batch.traces[at].output_tokens)
        for what, shift in (("Input tokens", self._inputs), ("Input and output tokens", everything)):
            if 100 * shift.change > max_growth * shift.before and shift.change > (shift.margin or 0):
                message = f"{what} grew: {_moved(shift, '{:,.0f}'.format)} a run. The limit is {max_growth:g}%."
                fix = "Shorten what the tasks that grew are told, or raise max_growth."
                found.append(Finding(regressions.TOKEN_GROWTH, "error", None, message, fix))
                break
        return Findings(each for each in found if each.code not in ignored)

    def _advice(self) -> Iterator[str]:
        for word, given, used in zip(("earlier", "later"), self._given, (self.before, self.after), strict=True):
            if given.notes:
                yield f"{counted(len(given.notes), 'file')} of the {word} runs could not be opened. {given.notes[0]}"
            if others := len(given) - len(used):
                yield f"{counted(others, word + ' run')} of other crews are left out. Keep a folder for each crew."
        if not self._sets.has_same_inputs:
            yield "The two sets have different inputs, which the figures include. Record the same inputs on both sides."
        if not self._sets.has_real_results:
            yield "The results were not compared, since that takes completed recordings on both sides. Record some."
        if not self._is_priced:
            yield "A model has no known price. Give one with `price`."
        shift = self._cost or self._inputs
        is_noise = shift.margin is None or (0 < abs(shift.change) < shift.margin and len(self.after) < _FEW_RUNS)
        if is_noise and self._both_completed:
            yield "There are too few runs to tell a change from noise. Record more on each side."

    def _failure_line(self) -> str:
        old, new = self.failures
        error = next((run.error for run in self.after if run.status == "failed" and run.error), None)
        cause = f" The first says {quote(error, 160)}." if error else ""
        return f"Failures: {old:,} of {len(self.before):,} before, and {new:,} of {len(self.after):,} after.{cause}"

    def _task_shifts(self) -> Iterator[tuple[str, Shift]]:
        """Yield the mean input tokens of each task in a run, with all of a Flow's visits to it added up."""
        for name, was, now in self._sets.tasks():
            yield name, self._sets.shift(_tokens_of({id(self._sets.before): was, id(self._sets.after): now}))

    def _table(self) -> Table:
        if not self._both_completed:
            return Table("Not compared: one side has no completed run.", (), [], 1, [self._failure_line()], self.notes)
        cost = _moved(self._cost, dollars) if self._cost else "unknown"
        rows = [
            (name, f"{shift.before:,.0f}", f"{shift.after:,.0f}", signed(round(shift.after) - round(shift.before)))
            for name, shift in (*self._task_shifts(), ("All calls", self._inputs))
        ]
        way = f"paired by {counted(self.pairs, 'input')}" if self.pairs else "compared as two sets"
        lines = [f"{counted(len(self.before), 'run')} before and {len(self.after):,} after, {way}."]
        lines.append(self._failure_line() if any(self.failures) else "No run failed.")
        lines += [each.message for each in self.lost[:_MOST_LINES]]
        if self._sets.has_real_results and not self.lost:
            lines.append("The results lost no names or figures, beyond what they vary by. Wording is not judged.")
        changes = list(structure_lines(self.typical._as_data()))
        lines += changes[:_MOST_LINES] + [f"And {len(changes) - _MOST_LINES:,} more changes."] * bool(
            changes[_MOST_LINES:]
        )
        return Table(
            f"Cost per run: {cost}.", ("Mean input tokens", "Before", "After", "Change"), rows, 1, lines, self.notes
        )

    def _as_data(self) -> dict[str, Any]:
        """Return the comparison as the JSON data that `crewviz diff` prints."""
        typical = self.typical._as_data()
        sides = {
            word: {"runs": len(runs), "failures": failed, "input_tokens": tokens, "cost": cost}
            for word, runs, failed, tokens, cost in zip(
                ("before", "after"),
                (self.before, self.after),
                self.failures,
                self._inputs,
                self._cost or (None, None),
                strict=False,
            )
        }
        return {
            **sides,
            **{name: getattr(self, name) for name in ("pairs", "input_change", "cost_change", "cost_margin")},
            "tasks": [{"name": name, **shift._asdict()} for name, shift in self._task_shifts()],
            "lost": [each._asdict() for each in self.lost],
            **{name: typical[name] for name in ("edges_added", "edges_removed", "tools_changed", "models_changed")},
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        change = percent_change(self._inputs.before, self._inputs.after) or "unchanged"
        lost = counted(sum(len(each.details) for each in self.lost if each.is_clear), "detail")
        return f"<Comparison of {len(self.before):,} runs and {len(self.after):,}: input tokens {change}, {lost} lost>"


def _tokens_of(kinds: dict[int, TaskKind | None]) -> Measure:
    """Return the measure of one kind of task's input tokens, given its kind in each batch, by the batch's `id`."""

    def measure(batch: Batch, index: int) -> float:
        tasks = zip(task_kinds(batch.traces[index]), batch.traces[index].tasks, strict=True)
        return sum(run.input_tokens for kind, run in tasks if kind == kinds[id(batch)])

    return measure


def _moved(shift: Shift, shown: Any) -> str:
    """Return words such as "$0.069 → $0.051 (−26% ± 3%)"."""
    if shift.before == shift.after:
        return f"{shown(shift.before)}, unchanged"
    share = percent_change(shift.before, shift.after)
    if share and shift.margin:
        spread = shift.margin / shift.before
        share += " ± <0.1%" if spread < 0.001 else f" ± {spread:.{1 if spread < 0.01 else 0}%}"
        if abs(shift.change) < shift.margin:
            share += ", which may be chance"
    return f"{shown(shift.before)} → {shown(shift.after)}{f' ({share})' * bool(share)}"


def _same_crew(before: Runs, after: Runs) -> tuple[Runs, Runs]:
    """Return the runs of one crew from each side: the largest that both have, by name, or else each side's only one."""

    def known_by(runs: Runs) -> tuple[str, list[str]]:
        trace = runs[0]._trace
        return trace.outline.name, [] if trace.flows else [task.name for task in trace.tasks]

    for parts in (2, 1):
        for old in before.crews:
            if new := next((each for each in after.crews if known_by(each)[:parts] == known_by(old)[:parts]), None):
                return old, new
    if before.crews[1:] or after.crews[1:]:
        raise InputError("The two sides hold several crews, and none by the same name. Pick one of each `runs.crews`.")
    return before, after
