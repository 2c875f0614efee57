"""`Trial`, which `trial` returns, and `load_trial`, which opens a saved one."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from crewviz.analysis.wording import counted, dollars, listing
from crewviz.api.run import Run, load_run
from crewviz.api.runs import Runs
from crewviz.model.errors import RunFileError
from crewviz.model.trial import TrialResult
from crewviz.render.results.page import percent_change
from crewviz.render.tables import ShownAsTable, Table

ONE_TASK_ONLY = "A trial tests one task's answers. To test the whole run, make the change, record again and `diff`."


class Trial(ShownAsTable):
    """What a trial found. `print` it for its table, or `explore` it to see the verdicts on the picture.

    Attributes:
        run: The typical run of those that were tried. The results use its positions.
    """

    def __init__(self, run: Run, runs: Runs | None = None) -> None:
        assert run._trace.trial is not None
        self.run, self._record = run, run._trace.trial
        others = zip(runs._names, runs, strict=True) if runs else ()
        named = [(name, run if runs and each is runs.typical else each) for name, each in others]
        self._runs = Runs._from_files(named) if named[1:] else None

    @property
    def results(self) -> tuple[TrialResult, ...]:
        """A row for each source: `task`, `source`, `verdict`, `lost`, `tokens` and the evidence as a `message`."""
        return self._record.results

    @property
    def change(self) -> dict[str, Any]:
        """The cuts that held when they were tried together, as keywords for `what_if`. It is empty if none did."""
        change: dict[str, Any] = {}
        for setting in self._record.change:
            change.setdefault(setting.argument, {})[setting.task] = copy.deepcopy(setting.value)
        return change

    @property
    def cost(self) -> float | None:
        """The dollars that the trial spent, with those of any that it resumed. None if a model's price is unknown."""
        return self._record.cost

    @property
    def calls(self) -> int:
        return self._record.calls

    @property
    def stopped(self) -> str | None:
        """Why the trial ended before it was done, if it did."""
        return self._record.stopped

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trial with its typical run, for `load_trial`. The file holds every prompt and answer."""
        self.run.save(path)

    def _as_data(self) -> dict[str, Any]:
        """Return the trial as the JSON data that `crewviz trial` prints."""
        results = [{**asdict(each), "task_name": self.run.tasks[each.task].name} for each in self.results]
        return {"results": results, **{name: getattr(self, name) for name in ("change", "cost", "calls", "stopped")}}

    def _table(self) -> Table:
        outline, record = self.run._trace.outline, self._record
        rows = [
            (
                f"{each.task + 1} {outline.tasks[each.task].name}",
                self._subject(each),
                each.verdict + ", cut" * each.is_cut,
                each.message,
                f"{each.tokens:,}",
            )
            for each in self.results
        ]
        spent = "at an unknown price" if self.cost is None else f"for {dollars(self.cost)}"
        title = f"Trial: {counted(self.calls, 'call')} to {listing(record.models) or 'no model'}, {spent}"
        return Table(
            title, ("Task", "Without", "Verdict", "Evidence", "Tokens"), rows, 4, list(self._lines()), self._notes()
        )

    def _subject(self, result: TrialResult) -> str:
        if result.source is None:
            return {"order": "its order of context", "max_tool_result": "long tool results"}.get(
                result.kind, "its model"
            )
        number = f"{result.source + 1} " if isinstance(result.source, int) else ""
        return number + self.run._trace.outline.node_name(result.source) + ", by state" * (result.kind == "state")

    def _lines(self) -> Iterator[str]:
        if self.stopped:
            yield f"The trial stopped early. {self.stopped} Its answers are kept, and `resume` goes on from them."
        if not self.results:
            yield "No task is sent another's answer, so there was no edge to try."
        elif not self.change:
            yield "No cut is offered."
        else:
            forecast = self.run.what_if(**self.change)
            before, after = self.run.cost(), forecast.cost()
            money = (
                f", and {dollars(before)} to {dollars(after)} ({percent_change(before, after)})"
                if before and after
                else ""
            )
            yield (
                f"The cuts held together. They take a run from {self.run.input_tokens:,} to {forecast.input_tokens:,} "
                f"input tokens{money}."
            )

    def _notes(self) -> list[str]:
        recorded = {call.model.rpartition("/")[2] for call in self.run.calls if call.is_own_work and call.model}
        given = {str(each.value).rpartition("/")[2] for each in self._record.change}
        others = [name for name in self._record.models if name.rpartition("/")[2] not in recorded | given]
        is_of_models = any(each.kind == "model" for each in self.results)
        caveat = (
            f"The run was recorded on {listing(sorted(recorded))}, which may need other things than {listing(others)}."
        )
        return [ONE_TASK_ONLY, *[caveat] * bool(recorded and others and not is_of_models)]

    def __repr__(self) -> str:
        verdicts = [each.verdict for each in self.results]
        tally = ", ".join(f"{verdicts.count(verdict):,} {verdict}" for verdict in dict.fromkeys(verdicts))
        return f"<Trial: {tally or 'no edges'}; {counted(self.calls, 'call')}{'; stopped early' * bool(self.stopped)}>"


def load_trial(path: str | os.PathLike[str]) -> Trial:
    """Open a file that `Trial.save` wrote. It runs no code and does not import CrewAI.

    >>> crewviz.trial(real_run, llm=llm, max_calls=60, progress=False).save("trial.json")
    >>> len(crewviz.load_trial("trial.json").results)
    3
    """
    if (run := load_run(path))._trace.trial is None:
        raise RunFileError(f"{path} is a run with no trial. Give a file that Trial.save wrote.")
    return Trial(run)
