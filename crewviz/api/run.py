"""`Run`, the public face of a trace, and `load_run`, which opens a saved one."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crewviz.analysis.attribution.attribute import attribute
from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.forecast.change_input import read_change
from crewviz.analysis.forecast.rounds import floor_note
from crewviz.analysis.graph import observed_graph
from crewviz.analysis.measure import measure
from crewviz.analysis.prices import with_missing_prices
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.task_lookup import find_task
from crewviz.analysis.trail import Corpus
from crewviz.api.results import CostReport, Forecast, Trail, build_cost_report
from crewviz.api.reuse import ReuseRows, reuse_rows
from crewviz.engine import compat
from crewviz.importing.detection import is_trace_file
from crewviz.model.calls import Call
from crewviz.model.errors import RunFileError
from crewviz.model.flow import Step
from crewviz.model.run_file import holds_a_run, read_trace, write_trace
from crewviz.model.sizes import RunSize
from crewviz.model.trace import RunStatus, TaskRun, Trace

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from crewviz.analysis.graph import TaskGraph
    from crewviz.render.figures import FigureKind
    from crewviz.render.lenses import Lens


class Run:
    """One kickoff, rehearsed, recorded or imported. It comes from `rehearse`, `record`, `recording` or `load_run`."""

    def __init__(
        self, trace: Trace | Callable[[], Trace], *, result: Any = None, live_tasks: Sequence[object] = ()
    ) -> None:
        self._source = trace
        self._result = result
        self._live_tasks = tuple(live_tasks)

    @property
    def _trace(self) -> Trace:
        """The run's trace, which is attributed on first use."""
        if callable(source := self._source):
            source = self._source = source()
        return source

    @property
    def id(self) -> str | None:
        """The id that tells one recording from another. A rehearsal has none."""
        return self._trace.id

    @property
    def started(self) -> datetime | None:
        """The time at which a recorded kickoff began, in UTC. A rehearsal has none."""
        return self._trace.started

    @property
    def crewai_version(self) -> str:
        return self._trace.crewai_version

    @property
    def inputs(self) -> dict[str, Any]:
        return copy.deepcopy(self._trace.inputs)

    @property
    def tasks(self) -> tuple[TaskRun, ...]:
        return self._trace.tasks

    @property
    def steps(self) -> tuple[Step, ...]:
        """Each visit to a step of a Flow, in starting order, with its `name`, `visit`, `tasks` and `route`."""
        return self._trace.steps

    @property
    def calls(self) -> tuple[Call, ...]:
        """Every request to a model: the crew's own first, then each task's in the order that they were made."""
        return self._trace.calls

    @cached_property
    def graph(self) -> TaskGraph:
        """The graph of what was seen to pass between tasks. Each edge has its `tokens`."""
        return observed_graph(self._trace)

    @property
    def status(self) -> RunStatus:
        return self._trace.status

    @property
    def error(self) -> str | None:
        """The reason that the kickoff failed, if it did."""
        return self._trace.error

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on what was switched off, stood in for or assumed."""
        return self._notes_at(None)

    def _notes_at(self, price: Pricing) -> tuple[str, ...]:
        """Return the run's notes, led by a warning priced at `price` if its tool use makes the figures a floor."""
        trace = self._trace
        if any(task.tool_use for task in trace.tasks) and (floor := floor_note(self._sizes, price)):
            return (floor, *trace.notes)
        return trace.notes

    @property
    def input_tokens(self) -> int:
        return self._trace.input_tokens

    @property
    def output_tokens(self) -> int:
        return self._trace.output_tokens

    @property
    def result(self) -> Any:
        """The value that a recorded kickoff returned. It is not saved, and a rehearsal has none."""
        return self._result

    def task(self, task: object) -> TaskRun:
        """Return one task of the run, given its position, its name or the `Task` itself."""
        return self._trace.tasks[self._position(task)]

    def _position(self, task: object) -> int:
        """Return the position of a task that is given by position, by name or as the `Task` itself."""
        return find_task(self._trace.outline, task, self._live_tasks, compat.AS_WRITTEN["description"].of(task))

    def cost(self, price: Pricing = None) -> float | None:
        """Return the run's cost in dollars, by each call's own model, or None when a price is unknown.

        `price` is one `Price` for every model, or a dict of them by model name.
        """
        return total_cost(self._sizes, price)

    def cost_report(self, price: Pricing = None, *, runs_per_day: float | None = None) -> CostReport:
        """Return the cost per task, per run and per month, against the naive estimate."""
        return build_cost_report(self._sizes, price, runs_per_day)

    def what_if(
        self,
        *,
        context: Mapping[Any, Any] | str | None = None,
        output_tokens: Mapping[Any, int] | None = None,
        summary_after: Mapping[Any, int] | None = None,
        tool_calls: int | Mapping[Any, int] | None = None,
        tool_result_tokens: int | Mapping[Any, int] | None = None,
        model: str | Mapping[Any, str] | None = None,
        max_tool_result: int | Mapping[Any, int] | None = None,
    ) -> Forecast:
        """Forecast this run's size after a change, with no new kickoff.

        `context` gives a task a list of tasks, `"previous"`, `"none"` or `"all_prior"`; one of those words alone
        rewires every task. `output_tokens` resizes a task's answer.
        `summary_after` inserts a summary task of that size, which later tasks read in place of what came before it.
        `tool_calls` and `tool_result_tokens` are as for `rehearse`; what is left out stays as it was in this run.
        `model` names another model, and `max_tool_result` cuts each tool's result to so many tokens. Each is one
        value for all tasks, or a dict by task. In a Flow, a task's name means every kickoff of it.

        >>> forecast = run.what_if(context={"edit": ["draft"]}, output_tokens={"draft": 300})
        >>> forecast.input_tokens < run.input_tokens
        True
        """
        change = read_change(
            self._trace.outline,
            self._position,
            context,
            output_tokens,
            summary_after,
            tool_calls,
            tool_result_tokens,
            model,
            max_tool_result,
        )
        return Forecast.of_change(self._sizes, change)

    def reuse(self) -> ReuseRows:
        """Return each source of each task, with whether the answer or a tool call repeats anything from it.

        That is a hint, and not proof. A rehearsal has rows only for the answers that you scripted.

        >>> answers = {"research": "The gate code is 4471.", "draft": "Come at dawn.", "edit": "Key in 4471."}
        >>> run = crewviz.rehearse(crew, {"topic": "tides"}, outputs=answers)
        >>> [(row.task, row.source, row.details) for row in run.reuse() if row.used]
        [(2, 0, ('4471',))]
        """
        return reuse_rows(Batch([self._trace]), each_visit=True)

    def follow(self, text: str) -> Trail:
        """Find who was told `text` and who said it, whatever its case and white space. Reworded text is not found.

        >>> run = crewviz.rehearse(crew, {"topic": "tides"}, outputs={"research": "The gate code is 4471."})
        >>> trail = run.follow("code is 4471")
        >>> trail.origins, trail.told, trail.said
        ((0,), (1, 2), (0,))
        """
        return Trail(self._trace, self._corpus, text)

    @cached_property
    def _corpus(self) -> Corpus:
        """The run's text, indexed for `follow`."""
        return Corpus(self._trace)

    @cached_property
    def _sizes(self) -> RunSize:
        """The token counts from which costs and forecasts are worked out."""
        return measure(self._trace)

    def to_records(self) -> list[dict[str, Any]]:
        """Return one flat dict for each segment of each call, ready for `pandas.DataFrame`."""
        return [
            {
                "task": call.task,
                "task_name": None if call.task is None else self.tasks[call.task].name,
                "call": number,
                "purpose": call.purpose,
                "model": call.model,
                "message": segment.message,
                "kind": segment.kind,
                "source": segment.source,
                "label": segment.label,
                "resent": segment.resent,
                "tokens": segment.tokens,
                "text": segment.text,
            }
            for number, call in enumerate(self.calls)
            for segment in call.segments
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run as JSON, for `load_run`. The file holds every prompt, answer and input: share it with care."""
        write_trace(self._trace, path)

    def figure(
        self, kind: FigureKind = "flow", *, lens: Lens = "all", width: int = 960, price: Pricing = None
    ) -> go.Figure:
        """Return a plotly figure: `"flow"` (bars over the graph), `"bars"`, `"graph"`, or `"patterns"` side by side.

        `lens` dims all but `"context"`, `"pydantic"`, `"memory"` or `"callbacks"`. `width` is in pixels.

        >>> run.figure("flow", lens="context", width=800).layout.width
        800
        """
        from crewviz.render.figures import run_figure

        return run_figure(self._trace, kind, lens, width, price)

    def to_html(self, path: str | os.PathLike[str], price: Pricing = None, *, include_text: bool = True) -> None:
        """Write the explorer as one file that opens in a browser, with no kernel and no network.

        It holds every prompt and answer. With `include_text=False` it keeps only sizes, wiring and names from the code.
        """
        from crewviz.render.page.explorer_page import ExplorerPage
        from crewviz.render.page.report import write_report

        write_report(ExplorerPage(self._trace, price), path, include_text)

    def __reduce__(self) -> tuple[type[Run], tuple[Trace]]:
        """Copy or pickle only the trace, as a saved run does: the result and the live tasks are left behind."""
        return Run, (self._trace,)

    def _repr_html_(self) -> str:
        from crewviz.render.page.explorer_page import summary_html

        return summary_html(self._trace, self._sizes)

    def __repr__(self) -> str:
        trace = self._trace
        return (
            f"<Run {trace.outline.name[:40]!r}: {trace.kind}, {trace.status}, {len(trace.tasks)} tasks, "
            f"{trace.input_tokens:,} input tokens>"
        )


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a file that `Run.save` wrote, or a trace file of one run. It runs no code and does not import CrewAI.

    >>> crewviz.rehearse(crew).save("run.json")
    >>> crewviz.load_run("run.json").status
    'completed'

    Raises `RunFileError` for a file that is missing, truncated, damaged, foreign, too big or from a newer crewviz.
    """
    if not is_import(path):
        return Run(with_missing_prices(read_trace(path, attribute)))
    from crewviz.importing.runs import import_runs

    traces, problems = import_runs([Path(os.path.expanduser(path))])  # noqa: PTH111
    if not traces:
        raise RunFileError(" ".join(problems[:3]))
    if len(traces) > 1:
        raise RunFileError(f"{path} holds {len(traces):,} runs. Open them with crewviz.load_runs.")
    [(_, trace)] = traces
    return Run(replace(trace, notes=(*problems, *trace.notes)))


def load_last_run(project: str | os.PathLike[str] = ".") -> Run:
    """Open the last kickoff that was started in a folder, from the database that CrewAI keeps for `crewai replay`.

    The run needs no set-up, and the database is not changed. It has each task's messages, but no model or usage.

    >>> _ = crew.kickoff({"topic": "tides"})
    >>> crewviz.load_last_run().inputs
    {'topic': 'tides'}
    """
    from crewviz.importing.task_outputs import database_of

    return load_run(database_of(project))


def is_import(source: object) -> bool:
    """Return whether an argument is the path of a tracer's export, or of CrewAI's database."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises on a name such as "~draft"
    return not holds_a_run(path) and is_trace_file(path)
