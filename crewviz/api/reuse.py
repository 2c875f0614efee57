"""What `reuse` returns: a row for each source of each task, with how often an answer repeated it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice

from crewviz.analysis.reuse import HINT, NO_ANSWERS, EdgeKey, edge_key, read_answers, source_name
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.task_kinds import task_kinds
from crewviz.analysis.wording import counted, listing, quote
from crewviz.model.calls import SegmentKind
from crewviz.model.outline import NodeId
from crewviz.render.tables import ShownAsTable, Table

_MOST_DETAILS_SHOWN = 3


@dataclass(frozen=True)
class Reuse:
    """One source of one task: `runs` sent it, and in `used` of them an answer or a tool call repeated it."""

    task: int
    source: NodeId | None
    """The task that wrote it. None for a tool's result, for knowledge, and for what an earlier run left."""
    kind: SegmentKind
    tokens: int
    """In one run, counted each time that it is sent. Over many runs, the mean."""
    used: int
    runs: int
    task_name: str
    source_name: str
    _find: Callable[[], Iterator[str]] = field(repr=False, compare=False)

    @cached_property
    def details(self) -> tuple[str, ...]:
        """The names, figures and passages that were repeated, starting with those of the typical run."""
        return tuple(dict.fromkeys(self._find()))


class ReuseRows(ShownAsTable, list[Reuse]):
    """A list of `Reuse` rows, in run order."""

    def __repr__(self) -> str:
        return f"<Reuse: {counted(len(self), 'source')}, {sum(not row.used for row in self):,} never repeated>"

    def _table(self) -> Table:
        rows = [
            (
                f"{row.task + 1} {row.task_name}",
                row.source_name,
                listing(dict.fromkeys(quote(each, 24) for each in islice(row._find(), _MOST_DETAILS_SHOWN))) or "–",
                f"{row.used:,} of {row.runs:,}",
                f"{row.tokens:,}",
            )
            for row in self
        ]
        headings = ("Task", "Source", "Repeated words", "Runs that do", "Tokens")
        note = f"{HINT} `crewviz.trial` can test a cut." if rows else NO_ANSWERS
        return Table("What the answers repeat", headings, rows, text_columns=3, notes=[note])


def reuse_rows(batch: Batch, *, each_visit: bool = False) -> ReuseRows:
    """Return a row for each source of each of the typical run's tasks.

    A task that a Flow runs several times has one row, unless `each_visit` asks for the typical run's own.
    """
    trace, tally, rows = batch.traces[batch.typical], batch.tally, ReuseRows()
    if each_visit:
        for task, source, tokens, arrivals in batch.reuse[batch.typical].uses:
            find = partial(lambda task, source: iter(read_answers(trace)[task].details(source)), task, source)
            names = trace.tasks[task].name, source_name(trace, source)
            rows.append(Reuse(task, source.node, source.kind, tokens, int(any(arrivals.values())), 1, *names, find))
        return rows
    for key, runs in tally.sent.items():
        if (placed := batch.place(key)) is not None:
            task, source = placed
            counts = round(tally.tokens[key] / runs), tally.used[key], runs
            names = trace.tasks[task].name, source_name(trace, source)
            rows.append(Reuse(task, source.node, source.kind, *counts, *names, partial(_details, batch, key)))
    rows.sort(key=lambda row: row.task)
    return rows


def _details(batch: Batch, key: EdgeKey) -> Iterator[str]:
    """Yield what each run repeats of one source, starting with the typical run."""
    for index in dict.fromkeys([batch.typical, *range(len(batch.traces))]) if batch.tally.used[key] else ():
        kinds, answers = task_kinds(batch.traces[index]), None
        for use in batch.reuse[index].uses:
            if use.is_used and edge_key(kinds, use.task, use.source) == key:
                answers = answers or read_answers(batch.traces[index])
                yield from answers[use.task].details(use.source)
