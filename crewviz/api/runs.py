"""`Runs`: many runs, with the typical one, those that stand out, and what their answers used."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, overload

from crewviz.analysis.billing import Pricing
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.runs.crews import by_crew
from crewviz.analysis.runs.outliers import FEWEST_RUNS, odd_runs
from crewviz.analysis.task_kinds import task_kinds
from crewviz.analysis.wording import counted, dollars, listing, quote
from crewviz.api.reuse import ReuseRows, reuse_rows
from crewviz.api.run import Run
from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_RUNS
from crewviz.render.tables import ShownAsTable, Table

if TYPE_CHECKING:
    from crewviz.render.page.runs_page import RunsPage


@dataclass(frozen=True)
class Outlier:
    """One run that stands out, by its position in `Runs`, and a `message` that names the cause."""

    run: int
    task: int | None
    """The task's position in the typical run. None if the cause lies in no task that the typical run has."""
    message: str
    cause: str
    """A word for programs, such as `tool-result`, `loop`, `retries`, `long-input`, `route` or `failure`."""


class Outliers(ShownAsTable, list[Outlier]):
    """A list of the runs that stand out: the dearest first, then the failures."""

    def __repr__(self) -> str:
        return f"<Outliers: {listing(f'runs[{each.run}] {each.cause}' for each in self) or 'none'}>"

    def _table(self) -> Table:
        rows = [(f"runs[{each.run}]", each.message) for each in self]
        note = f"A run is set against the others of its crew. For cost, that takes {FEWEST_RUNS} that completed."
        return Table("Runs that stand out" if rows else "No run stands out", ("Run", "Why"), rows, 2, notes=[note])


class Runs(ShownAsTable, Sequence[Run]):
    """A sequence of runs, oldest first. It comes from `load_runs`, or from a list.

    Runs of different crews, and rehearsals, are never set against each other. `crews` parts them, and `typical` and
    `reuse` speak for the crew with the most runs.

    >>> runs = crewviz.Runs(crewviz.record(crew, {"topic": topic}) for topic in ("tides", "storms", "fog"))
    >>> len(runs), runs.typical.status, runs.outliers()
    (3, 'completed', <Outliers: none>)
    """

    def __init__(self, runs: Iterable[Run]) -> None:
        given = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
        for run in given:
            if not isinstance(run, Run):
                raise InputError(f"Runs needs a list of runs, not {type(run).__name__}. For paths, use `load_runs`.")
        require_a_run(given)
        require_few_enough(len(given))
        is_timed = all(run.started for run in given)
        self._runs: list[Run] = sorted(given, key=attrgetter("started")) if is_timed else given
        self._names = [f"runs[{position}]" for position in range(len(given))]
        self._problems: Sequence[str] = ()

    @classmethod
    def _from_files(cls, named: Sequence[tuple[str, Run]], problems: Sequence[str] = ()) -> Runs:
        """Return these runs, which are in order, each known by its file's name."""
        require_few_enough(len(named))
        runs = cls.__new__(cls)  # Unlike a list that is passed in, a slice may be empty.
        runs._runs, runs._names, runs._problems = [run for _, run in named], [name for name, _ in named], problems
        return runs

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> Runs: ...
    def __getitem__(self, index: int | slice) -> Run | Runs:
        return self._only(range(len(self))[index]) if isinstance(index, slice) else self._runs[index]

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each file, or run in a trace file, that was passed over."""
        return tuple(self._problems)

    @cached_property
    def crews(self) -> tuple[Runs, ...]:
        """The runs of each crew or Flow, with the one that has most first."""
        return (self,) if len(self._groups) == 1 else tuple(map(self._only, self._groups))

    @property
    def typical(self) -> Run:
        """The completed run of median cost."""
        return self[self._groups[0][self._batches()[0].typical]]

    def outliers(self, price: Pricing = None) -> Outliers:
        """Return the runs that cost far more than the others of their crew, or that failed, each with its cause."""
        found = Outliers()
        for group, batch in zip(self._groups, self._batches(price), strict=True):
            for odd in odd_runs(batch):
                trace, task = batch.traces[odd.run], odd.cause.task
                message = f"{odd.lead(batch.is_priced)} {odd.reason(trace)}".strip()
                position = None if task is None else batch.positions.get(task_kinds(trace)[task])
                found.append(Outlier(group[odd.run], position, message, odd.cause.code))
        return found

    def reuse(self) -> ReuseRows:
        """Return each source of each task, with the number of runs in which an answer repeated something from it."""
        return reuse_rows(self._batches()[0])

    def to_records(self, price: Pricing = None) -> list[dict[str, Any]]:
        """Return one flat dict for each task of each run, ready for `pandas.DataFrame`.

        `task` is the position in the typical run of its crew, and `position` that in its own run.
        """
        records = []
        for number, (group, batch) in enumerate(zip(self._groups, self._batches(price), strict=True)):
            for index, trace, spending in zip(group, batch.traces, batch.spending, strict=True):
                for position, (kind, task) in enumerate(zip(task_kinds(trace), trace.tasks, strict=True)):
                    records.append(
                        {
                            **{"run": index, "id": trace.id, "started": trace.started, "run_status": trace.status},
                            **{"crew": number, "crew_name": trace.outline.name, "task": batch.positions.get(kind)},
                            **{"position": position, "task_name": task.name, "status": task.status},
                            "calls": len(task.calls),
                            "input_tokens": task.input_tokens,
                            "output_tokens": task.output_tokens,
                            "cost": spending.task_costs[position],
                        }
                    )
        return sorted(records, key=lambda record: record["run"])

    def to_html(self, path: str | os.PathLike[str], price: Pricing = None, *, include_text: bool = True) -> None:
        """Write the strip of runs and their explorer as one file, as `Run.to_html` does for one run."""
        from crewviz.render.page.report import write_report

        write_report(self._page(price), path, include_text)

    def _page(self, price: Pricing) -> RunsPage:
        from crewviz.render.page.runs_page import RunsPage

        return RunsPage(self._groups, self._batches(price), self._names, self._problems)

    def _only(self, indexes: Iterable[int]) -> Runs:
        return Runs._from_files([(self._names[index], self._runs[index]) for index in indexes])

    @cached_property
    def _groups(self) -> list[list[int]]:
        """The positions of each crew's runs."""
        require_a_run(self)
        return by_crew([run._trace for run in self])

    def _batches(self, price: Pricing = None) -> list[Batch]:
        """Return each crew's runs, for analysis. What is worked out at their own prices is kept."""
        if price is None:
            return self._at_own_prices
        models = [model for batch in self._at_own_prices for model in batch.models]
        return [Batch(batch.traces, price, models) for batch in self._at_own_prices]

    @cached_property
    def _at_own_prices(self) -> list[Batch]:
        return [Batch([self[index]._trace for index in group]) for group in self._groups]

    def __repr__(self) -> str:
        if not self:
            return "<Runs: none>"
        names = listing(quote(self[group[0]]._trace.outline.name, 30) for group in self._groups)
        skipped = f"; {counted(len(self._problems), 'note')} on what was passed over" * bool(self._problems)
        return f"<Runs: {len(self):,} of {names}{skipped}>"

    def _table(self) -> Table:
        rows = []
        for batch in self._batches() if self else ():
            first, costs = batch.traces[0], [each.cost for each in batch.spending]
            rows.append(
                (
                    first.outline.name + " (rehearsals)" * (first.origin == "rehearsal"),
                    *(f"{count:,}" for count in (len(costs), len(costs) - len(batch.completed), len(odd_runs(batch)))),
                    dollars(costs[batch.typical]),
                    dollars(None if None in costs else sum(filter(None, costs))),
                )
            )
        headings = ("Crew", "Runs", "Not completed", "Stand out", "A typical run", "In all")
        return Table(counted(len(self), "run"), headings, rows, notes=self.notes)


def require_a_run(runs: Sequence[Run]) -> None:
    """Raise `InputError` if there is no run, so that nothing passes a check for want of one."""
    if not runs:
        raise InputError("The list has no run in it. Collect some with `with crewviz.recording() as runs:`.")


def require_few_enough(count: int) -> None:
    """Raise `InputError` for more runs than can be opened together."""
    if count > MAX_RUNS:
        raise InputError(f"That is {count:,} runs, and the limit is {MAX_RUNS:,}. Open them in parts, such as by day.")
