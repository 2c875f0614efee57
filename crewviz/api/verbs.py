"""The functions that graph, rehearse and record a crew. CrewAI is imported only when one of these is called."""

from __future__ import annotations

import enum
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeGuard

from crewviz.analysis.graph import declared_graph
from crewviz.api.given_options import with_options
from crewviz.api.live_runs import LiveRun, RecordedRuns
from crewviz.api.routes import remember_rehearsal
from crewviz.api.run import Run, load_run
from crewviz.api.run_sources import is_finished, several_runs
from crewviz.engine.crewai_version import require_crewai
from crewviz.model.errors import InputError, RunFailed
from crewviz.model.rehearsal_options import RehearsalOptions
from crewviz.render.mermaid import flowchart

if TYPE_CHECKING:
    from crewviz.analysis.graph import TaskGraph
    from crewviz.api.in_memory import InMemory
    from crewviz.api.paths import ProjectPath, StrPath
    from crewviz.engine.capture.kickoff_log import KickoffLog

# CrewAI itself gives up on a step after this many.
_MOST_VISITS = 100


def build_graph(crew: object, *, name: str | None = None, python: StrPath | None = None) -> TaskGraph:
    """Return the crew's task graph, by CrewAI's context rule. Nothing is run.

    Nodes are positions in `crew.tasks`, and each edge has a `kind`: `explicit`, `implicit` or `condition`.
    A Flow's nodes are its steps' names, and the kinds are `listen` and `route`.
    `name` and `python` are as for `rehearse`.

    >>> list(crewviz.build_graph(crew).edges(data="kind"))
    [(0, 1, 'implicit'), (0, 2, 'implicit'), (1, 2, 'implicit')]
    """
    if project := _project_at(crew, name, python):
        return declared_graph(project.outline()[0])
    return declared_graph(_in_memory(crew).outline())


def rehearse(
    crew: object,
    inputs: Mapping[str, Any] | None = None,
    *,
    outputs: Mapping[Any, Any] | Run | None = None,
    output_tokens: int = 500,
    run_callbacks: bool = False,
    run_tools: bool = False,
    memory_from: Run | None = None,
    name: str | None = None,
    python: StrPath | None = None,
    tool_calls: int | Mapping[Any, int] = 0,
    tool_result_tokens: int | Mapping[Any, int] = 200,
    routes: Mapping[Any, Any] | None = None,
    max_visits: int = 3,
) -> Run:
    """Run the real engine with a scripted model. It needs no key, costs nothing and leaves the crew as it was.

    `outputs` maps a task to its answer (text, a pydantic instance or a size in tokens) or to a list of turns, which may
    include `ToolCall` and `Delegate`. Given a `Run`, it replays that run whole, with its inputs under any that you
    give. Other tasks get filler of `output_tokens`. `run_callbacks` runs your callbacks, guardrails, conditions and
    hooks; `run_tools` lets a scripted call reach the real tool. `memory_from` starts memory with an earlier run's
    records.

    Each task with tools makes `tool_calls` calls, one after another, with results of `tool_result_tokens`; a manager
    delegates that often. Either may be a dict by task. With no calls, such a task's figures are a floor.

    A Flow's steps are run in a sandbox, with no model, connection or changed file. `routes` gives a router a label, or
    one for each visit; other routers choose for themselves. A loop ends when a step has had `max_visits`. In a
    replay the default rises to as many as the earlier run made.

    A path is rehearsed in a process of its own. `name` says which of its crews, and `python` which interpreter: by
    default that of the project's `.venv` or `venv`, or else this one.

    >>> run = crewviz.rehearse(crew, {"topic": "tides"}, outputs={"research": "High tide is at noon."})
    >>> "High tide is at noon." in run.task("edit").first_prompt.messages[-1]["content"]
    True
    """
    if not isinstance(outputs, Mapping | Run | None):
        raise InputError(f"outputs must be a dict such as {{'research': 1800}} or a Run, not {type(outputs).__name__}.")
    if not isinstance(memory_from, Run | None):
        raise InputError(f"memory_from must be the Run to continue from, not {type(memory_from).__name__}.")
    options = RehearsalOptions(
        outputs=outputs._trace if isinstance(outputs, Run) else outputs or {},
        output_tokens=output_tokens,
        run_callbacks=run_callbacks,
        run_tools=run_tools,
        memory=memory_from._trace.memory if memory_from else (),
        tool_calls=tool_calls,
        tool_result_tokens=tool_result_tokens,
        routes=_read_routes(routes),
        max_visits=_read_max_visits(max_visits, outputs),
    )

    def rehearse_with(options: RehearsalOptions) -> tuple[Run | None, BaseException | None]:
        run, failure = (_project_at(crew, name, python) or _in_memory(crew)).rehearse(_read_inputs(inputs), options)
        if run is not None:
            run = with_options(run, inputs, options)
            remember_rehearsal(run, options, rehearse_with)
        return run, failure

    return _return_or_raise(*rehearse_with(options))


def record(
    crew: object,
    inputs: Mapping[str, Any] | None = None,
    *,
    on_update: Callable[[Run], object] | None = None,
    name: str | None = None,
) -> Run:
    """Make a real kickoff, with real models and real costs, and keep every request. It works in a notebook cell.

    Given a path, it runs the project's whole program in this process, and returns the kickoff that `rehearse` shows,
    or that of the crew called `name`.

    `on_update` gets the run so far as each call starts and ends, perhaps from another thread, and last when the kickoff
    ends. If you interrupt it, the `KeyboardInterrupt` has the calls so far as `.run`.

    >>> run = crewviz.record(crew, {"topic": "tides"})
    >>> run.status, len(run.calls), run.result.raw == run.task("edit").output
    ('completed', 3, True)
    """
    live: LiveRun | None = None
    one_at_a_time = threading.RLock()

    def report(log: KickoffLog) -> None:
        nonlocal live
        # In order, so that the last update has the kickoff's end.
        with one_at_a_time:
            live = live or LiveRun(log)
            try:
                if on_update is not None:
                    on_update(live.snapshot())
            except Exception as error:
                log.note(f"on_update raised {type(error).__name__}; the kickoff went on.")

    if _is_path(crew, name):
        require_crewai()
        from crewviz.loading.find.survey import existing_path
        from crewviz.loading.program import Program

        failure = Program(existing_path(crew), name, _read_inputs(inputs), report).run()
    else:
        failure = _in_memory(crew).record(_read_inputs(inputs), report)
    return _return_or_raise(live.snapshot() if live else None, failure)


@contextmanager
def recording() -> Iterator[list[Run]]:
    """Record every request to a model that the block makes. The list gets the `Run`s in starting order.

    A crew's kickoff gives one run, and so does a whole Flow, or a call that is made outside both.

    >>> with crewviz.recording() as runs:
    ...     results = crew.kickoff_for_each([{"topic": "tides"}, {"topic": "storms"}])
    >>> [run.inputs["topic"] for run in runs]
    ['tides', 'storms']
    """
    require_crewai()
    from crewviz.engine.capture.listening import listening

    recorded = RecordedRuns()
    try:
        with listening(recorded.on_start, recorded.on_change):
            yield recorded.runs
    except Exception:
        recorded.wait_for_async_tasks()
        raise
    else:
        recorded.wait_for_async_tasks()
    finally:
        recorded.add_unfinished()


def as_run(crew_or_run: object, inputs: Mapping[str, Any] | None = None, **rehearsal_options: Any) -> Run:
    """Return a `Run` for any source: the run itself, the typical one of several, or a rehearsal as far as it got."""
    known = list(inspect.signature(rehearse).parameters)[2:]
    if unknown := [name for name in rehearsal_options if name not in known]:
        raise InputError(f"There is no rehearsal option {unknown[0]!r}. The options are {', '.join(known)}.")
    if runs := several_runs(crew_or_run):
        crew_or_run = runs.typical
    if isinstance(crew_or_run, str | os.PathLike) and is_finished(crew_or_run):
        crew_or_run = load_run(crew_or_run)
    if isinstance(crew_or_run, Run):
        if inputs or rehearsal_options:
            raise InputError("A finished run takes no inputs or rehearsal options. Pass the crew to rehearse it again.")
        return crew_or_run
    try:
        return rehearse(crew_or_run, inputs, **rehearsal_options)
    except RunFailed as failure:
        partial: Run = failure.run
        return partial


def _read_inputs(inputs: object) -> dict[str, Any] | None:
    """Return a kickoff's inputs as a new dict, or raise `InputError` if they are not a mapping."""
    if inputs is not None and not isinstance(inputs, Mapping):
        raise InputError(f"inputs must be a dict such as {{'topic': 'tides'}}, not {type(inputs).__name__}.")
    return None if inputs is None else dict(inputs)


def _is_path(crew: object, name: str | None, python: object = None) -> TypeGuard[StrPath]:
    """Return whether `crew` is a path. Raise `InputError` if it is not, yet `name` or `python` was given."""
    if not isinstance(crew, str | os.PathLike) and (name is not None or python is not None):
        raise InputError("name and python say how to open a path. Drop them, or pass the path in place of the crew.")
    return isinstance(crew, str | os.PathLike)


def _project_at(crew: object, name: str | None, python: object) -> ProjectPath | None:
    """Return the project at the path `crew`, or None if `crew` is not a path."""
    if _is_path(crew, name, python):
        from crewviz.api.paths import ProjectPath

        return ProjectPath(crew, name, python)
    return None


def _in_memory(crew: object) -> InMemory:
    """Import CrewAI, and wrap a crew object so that it can be read, rehearsed or recorded."""
    if isinstance(crew, Run):
        raise InputError("This is a finished Run, not a crew. Pass the crew itself; the run's graph is run.graph.")
    require_crewai()
    from crewviz.api.in_memory import InMemory

    return InMemory(crew)


def _return_or_raise(run: Run | None, failure: BaseException | None) -> Run:
    """Return the run if nothing failed. Otherwise raise an error that has the run so far as `.run`."""
    if run is None:
        raise failure or RunFailed("The kickoff could not be followed. Check that this CrewAI version is supported.")
    if failure is None:
        return run
    if not isinstance(failure, Exception | SystemExit):
        failure.run = run  # type: ignore[attr-defined]
        raise failure
    if run.status == "completed":
        raise RunFailed(f"{run.notes[-1]}\nThe whole kickoff is this error's .run.", run) from failure
    where = next((f" in the task {task.name!r}" for task in run.tasks if task.status == "failed"), "")
    where = next((f" in the step {step.name!r}" for step in reversed(run.steps) if step.status == "failed"), where)
    raise RunFailed(
        f"The kickoff failed{where}: {run.error}\nThe run up to there is this error's .run.", run
    ) from failure


def _read_routes(routes: object) -> dict[str, tuple[str, ...]]:
    """Validate the `routes` option, and return each router's labels, one for each visit, by the router's name."""
    example = "{'review': ['revise', 'publish']}"
    if not isinstance(routes, Mapping | None):
        raise InputError(f"routes must be a dict such as {example}, not {type(routes).__name__}.")
    read = {}
    for router, given in (routes or {}).items():
        labels = given if isinstance(given, list | tuple) else [given]
        labels = [label.value if isinstance(label, enum.Enum) else label for label in labels]
        name = getattr(router, "__name__", router)
        if not (isinstance(name, str) and labels and all(isinstance(label, str) for label in labels)):
            raise InputError(
                f"routes has {router!r:.60}: {given!r:.60}. Give a router's name with a label, or with a label for "
                f"each visit, as in {example}."
            )
        read[str(name)] = tuple(map(str, labels))
    return read


def _read_max_visits(visits: object, outputs: object) -> int:
    """Return the `max_visits` option, or raise `InputError` if it is out of range."""
    if isinstance(visits, bool) or not isinstance(visits, int) or not 1 <= visits <= _MOST_VISITS:
        raise InputError(f"max_visits is {visits!r:.60}. Give a whole number from 1 to {_MOST_VISITS}.")
    if visits == RehearsalOptions.max_visits and isinstance(outputs, Run):
        # A loop that was cut short would pass for a saving.
        return max([visits, *(step.visit for step in outputs.steps)])
    return visits


def to_mermaid(crew_or_run_or_graph: object) -> str:
    """Return a Mermaid flowchart of a crew's wiring, of the edges and tokens seen in a run, or of either one's graph.

    Nothing is kicked off. Explicit edges are solid and implicit ones dotted.

    >>> print(crewviz.to_mermaid(crew), end="")
    flowchart LR
        t0["research<br>Guide"]
        t1["draft<br>Guide"]
        t2["edit<br>Guide"]
        t0 -.-> t1
        t0 -.-> t2
        t1 -.-> t2
    """
    import networkx as nx

    source = crew_or_run_or_graph
    if isinstance(source, nx.DiGraph):
        return flowchart(nx.MultiDiGraph(source))
    if is_finished(source):
        source = as_run(source)
    return flowchart(source.graph if isinstance(source, Run) else build_graph(source))
