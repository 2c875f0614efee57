"""`compare`, and the `Comparison` that it returns."""

from __future__ import annotations

from functools import cached_property

from crewviz.analysis import compare as analysis
from crewviz.analysis.billing import Pricing, bill
from crewviz.analysis.cost_notes import qualifiers
from crewviz.api.run import Run
from crewviz.model.difference import Edge, TaskPair
from crewviz.model.errors import InputError


class Comparison:
    """Two runs side by side. Tasks are matched by name, or else by their text."""

    def __init__(self, before: Run, after: Run, price: Pricing = None) -> None:
        self.before = before
        self.after = after
        self._matches = analysis.match_tasks(before._trace.outline, after._trace.outline)
        self._priced_sizes = was, now = analysis.make_comparable(before._sizes, after._sizes)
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
        old, new = self.before.notes, self.after.notes
        caveats = dict.fromkeys(each for sizes in self._priced_sizes for each in qualifiers(sizes))
        notes = [f"{'Both runs' if note in new else 'Before'}: {note}" for note in old]
        notes += [f"After: {note}" for note in new if note not in old]
        notes += [f"Costs are {' and '.join(caveats)}."] if caveats else []
        reported = [analysis.is_reported(run._sizes) for run in (self.before, self.after)]
        if all(reported):
            return ("Tokens are counted by crewviz; costs use the provider's figures.", *notes)
        if any(reported):
            footing = (
                "Only one run has the provider's figures, so both are priced from crewviz's counts, with no hidden "
                "reasoning or reported caching. Replay the recording with `outputs=` to keep those."
            )
            return (footing, *notes)
        return tuple(notes)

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

    def __repr__(self) -> str:
        return (
            f"<Comparison: {self.before.input_tokens:,} to {self.after.input_tokens:,} input tokens, "
            f"edges +{len(self.edges_added)} -{len(self.edges_removed)}>"
        )

    def _repr_html_(self) -> str:
        from crewviz.render.results.comparison import comparison_html

        return comparison_html(
            self.before._trace,
            self.after._trace,
            self.tasks,
            self._crew,
            (self._cost_before, self._cost_after),
            self.edges_added,
            self.edges_removed,
            self.notes,
            [run._sizes.is_floor for run in (self.before, self.after)],
        )


def compare(before: Run, after: Run, *, price: Pricing = None) -> Comparison:
    """Set two runs side by side: before against after an edit, or a rehearsal against a recording.

    >>> real = crewviz.record(crew, {"topic": "tides"})
    >>> crew.tasks[2].context = [crew.tasks[1]]
    >>> edited = crewviz.rehearse(crew, {"topic": "tides"}, outputs=real)
    >>> [(edge.source_name, edge.target_name) for edge in crewviz.compare(real, edited).edges_removed]
    [('research', 'edit')]
    """
    for name, run in (("before", before), ("after", after)):
        if not isinstance(run, Run):
            raise InputError(
                f"compare needs two runs, but `{name}` is of type {type(run).__name__}. "
                "Get a run from `rehearse`, `record` or `load_run`."
            )
    return Comparison(before, after, price)
