"""Runs a Flow's own steps, with a scripted model behind every kickoff that they make."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from crewviz.analysis.tool_use import uses_tools
from crewviz.analysis.wording import error_text, listing
from crewviz.engine import compat
from crewviz.engine.capture.flow_log import FlowLog, StepKickoffLog
from crewviz.engine.capture.kickoff_log import Stopped
from crewviz.engine.capture.listening import FLOW_CAPTURE
from crewviz.engine.capture.reservations import Reservation
from crewviz.engine.capture.scope import Scope, enter_scope
from crewviz.engine.flows.outline import as_instance
from crewviz.engine.flows.step_code import function_of
from crewviz.engine.loops import awaiting_loops, may_never_end, running_loops
from crewviz.engine.patching.patch_registry import patch_registry
from crewviz.engine.rehearsal import steering
from crewviz.engine.rehearsal.real_stores import stored_state
from crewviz.engine.rehearsal.run import PATCHES, Rehearsal
from crewviz.engine.rehearsal.scripting.filler import kickoff_seed
from crewviz.engine.rehearsal.scripting.script import Script
from crewviz.engine.rehearsal.scripting.turns import as_turns
from crewviz.engine.rehearsal.scripting.typed_filler import says_no
from crewviz.engine.rehearsal.setup import RehearsalSetup, current_setup
from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_TASKS
from crewviz.model.rehearsal_options import BY_TASK, RehearsalOptions
from crewviz.model.trace import Kickoff, Trace

_PATCHES = (*PATCHES, *steering.tap, *FLOW_CAPTURE)
_MOST_TURNS_OF_AN_OPEN_LOOP = 100


class _Halt(BaseException):
    """Not an `Exception`, so that a step which tries again and again cannot catch it."""


@dataclass
class FlowRehearsal:
    flow: Any
    """An instance, a class or a definition."""
    rehearsal: Rehearsal
    """What each kickoff is rehearsed with. Its `inputs` are the Flow's."""
    steering: steering.Steering
    guards: Callable[[FlowLog], AbstractContextManager[object]]
    _setups: list[RehearsalSetup] = field(default_factory=list)
    _used: set[tuple[str, object]] = field(default_factory=set)
    _replayed: set[int] = field(default_factory=set)
    """The first tasks of the earlier run's kickoffs that have had their turn."""
    _reservation: Reservation = field(default_factory=Reservation)

    @property
    def log(self) -> Any:
        return self.rehearsal.log

    @property
    def options(self) -> RehearsalOptions:
        return self.rehearsal.options

    def run(self) -> BaseException | None:
        """Return what ended the kickoff early, if anything did. Mistakes in the arguments are raised."""
        for task, scripted in self.options.outputs.items() if isinstance(self.options.outputs, Mapping) else ():
            as_turns(scripted, str(getattr(task, "name", task)))
        return self.rehearsal.run(self._perform)

    def _perform(self) -> BaseException | None:
        options = self.options
        with patch_registry.holding(_PATCHES), ExitStack() as afterwards:
            log = self.rehearsal.log = FlowLog(
                self.flow, self.rehearsal.inputs, is_rehearsal=True, runs_functions=options.run_callbacks
            )
            self.steering.check([log.declared], knows_all=False)
            setup = RehearsalSetup(
                log, Script(lambda request: ((), 1)), run_tools=options.run_tools, memory=options.memory
            )
            self._setups.append(setup)
            log.prepare, log.adopt, log.steering = self._prepared, self._adopt, self.steering
            current_setup.set(setup)
            afterwards.callback(self._reservation.release)
            afterwards.callback(setup.undo)
            afterwards.callback(self._let_go, log)
            with enter_scope(Scope(log)):
                failure = self._kick_off(log)
        if bad_script := next((each.bad_script for each in self._setups if each.bad_script), None):
            raise bad_script
        if failure is None:
            self.steering.check([flow_kickoff.outline for flow_kickoff in log.flow_kickoffs], knows_all=True)
            self._note_unused(log)
        log.finish(error=failure)
        return failure

    def _kick_off(self, log: FlowLog) -> BaseException | None:
        with self.guards(log):
            for event in stored_state(flow := as_instance(self.flow), self.rehearsal.inputs or {}):
                log.add(event)
            self._adopt(flow)
            try:
                if self.rehearsal.is_interrupted:
                    raise KeyboardInterrupt
                flow.kickoff(inputs=self.rehearsal.inputs)
            except BaseException as error:
                log.stopping = True
                log.wait_for_async_tasks()
                is_ordinary = isinstance(error, Exception | KeyboardInterrupt | SystemExit)
                return error if is_ordinary else Stopped(str(error))
        return None

    def _let_go(self, log: FlowLog) -> None:
        log.stopping = True
        for each in (log, *log.kickoffs):
            patch_registry.release(each)

    def _adopt(self, flow: Any) -> None:
        self._reservation.add(flow=flow)
        self._setups[0].adopt_flow(flow)

    @contextmanager
    def _prepared(self, log: StepKickoffLog) -> Iterator[None]:
        shared = self._setups[0]
        if log.first_task + len(log.tasks) > MAX_TASKS:
            raise _Halt(
                f"The Flow went past {MAX_TASKS:,} tasks. If a step loops until an answer suits it, script one."
            )
        if log.turn >= _MOST_TURNS_OF_AN_OPEN_LOOP and (step := _step_in_open_loop(log)):
            raise _Halt(
                f"A loop in {step} has asked {_MOST_TURNS_OF_AN_OPEN_LOOP} times and counts towards no end, so it was "
                "stopped. If it goes on until an answer suits it, script one with `outputs`."
            )
        try:
            self._reservation.add(log.crew)
            script, replay = self._options_for(log).script_for(log)
            self._setups.append(setup := shared.for_kickoff(script))
            setup.adopt(log.crew)
        except InputError as error:
            shared.bad_script = shared.bad_script or error
            raise _Halt(error_text(error)) from error
        with ExitStack() as stack:
            stack.enter_context(current_setup.set_for_block(setup))
            stack.callback(kickoff_seed.reset, kickoff_seed.set(_identity(log)))
            stack.callback(says_no.reset, says_no.set(self.options.says_no))
            if log.kind != "crew" and compat.SET_CURRENT_TASK:
                stack.callback(compat.RESET_CURRENT_TASK.get(), compat.SET_CURRENT_TASK.get()(str(log.tasks[0].id)))
            yield
            setup.save_delayed_memories()
            replay.note_unplayed(log)

    def _options_for(self, log: StepKickoffLog) -> Rehearsal:
        """The options that name tasks, cut down to this kickoff's."""
        own: dict[str, Any] = {name: self._for_tasks_of(log, name, given) for name, given in self._by_task().items()}
        if isinstance(earlier := self.options.outputs, Trace):
            own["outputs"] = _same_kickoff(earlier, log, self._replayed) or {}
        if not any(uses_tools(log.outline, at) for at in range(len(log.tasks))):
            own["tool_calls"] = own.get("tool_calls", 0)  # Another kickoff may have tools, so this is worth no note.
        return replace(self.rehearsal, crew=log.crew, options=replace(self.options, **own))

    def _for_tasks_of(self, log: StepKickoffLog, option: str, given: Mapping[Any, Any]) -> dict[int, Any]:
        """A position is one in the flat run. A name means every task of that name, and a step's name its last task."""
        step = None if log.step is None else log.flow.steps[log.step].name
        found = {}
        for at, task in enumerate(log.tasks):
            position, own = log.first_task + at, log.outline.tasks[at].name
            names = (position, f"{position + 1} {own}", own, step if at == len(log.tasks) - 1 else None)
            keys = [
                *(key for key in given if key is task),
                *(name for name in names if name is not None and name in given),
            ]
            self._used.update((option, key) for key in keys)
            if keys:
                found[at] = given[keys[0]]
        return found

    def _note_unused(self, log: FlowLog) -> None:
        ran = listing({task.name: None for each in log.kickoffs for task in each.outline.tasks}, 8) or "none"
        for option, given in self._by_task().items():
            if unused := [repr(getattr(key, "name", key)) for key in given if (option, key) not in self._used]:
                log.note(f"{option} names {listing(unused)}, but no such task ran. These did: {ran}.")

    def _by_task(self) -> dict[str, Mapping[Any, Any]]:
        return {name: given for name in BY_TASK if isinstance(given := getattr(self.options, name), Mapping)}


def _step_in_open_loop(log: StepKickoffLog) -> str | None:
    step = log.flow.steps[log.step or 0]
    loops = running_loops() or awaiting_loops(function_of(type(step.flow_kickoff.flow), step.name))
    return step.name if any(map(may_never_end, loops)) else None


def _identity(log: StepKickoffLog) -> str:
    """The same in every rehearsal, however the steps that run side by side fall out."""
    flow, step, parts = log.flow, log.step, [str(log.turn)]
    while step is not None:
        visit = flow.steps[step]
        parts += [visit.name, str(visit.visit), str(visit.flow_kickoff.turn)]
        step = visit.parent
    return "/".join(parts)


def _same_kickoff(earlier: Trace, log: StepKickoffLog, replayed: set[int]) -> Trace | None:
    """The earlier run's kickoff with these tasks: from the same visit if there is one, or else the nearest."""
    names = {task.name for task in log.outline.tasks}
    if not earlier.flows:
        return earlier if names & {task.name for task in earlier.tasks} else None
    if log.step is None:
        return None
    visit = log.flow.steps[log.step]
    in_step = [
        each for each in earlier.kickoffs if each.step is not None and earlier.steps[each.step].name == visit.name
    ]
    answered = [each for each in in_step if any(task.output for task in each.tasks)]
    inputs, texts = getattr(log.events[0], "inputs", None), [task.description for task in log.outline.tasks]

    def distance(kickoff: Kickoff) -> tuple[int, bool, bool, int]:
        """A fan-out's threads start in any order, so what each was given says most."""
        is_same = kickoff.inputs == inputs and [task.description for task in kickoff.outline.tasks] == texts
        visits_apart = abs(earlier.steps[kickoff.step or 0].visit - visit.visit)
        return visits_apart, kickoff.first_task in replayed, not is_same, kickoff.first_task

    alike = [each for each in answered if names & {task.name for task in each.outline.tasks}]
    if nearest := min(alike, key=distance, default=None):
        replayed.add(nearest.first_task)
        return Trace((nearest,), inputs=nearest.inputs)
    log.note(f"The earlier run has no answer for {listing(sorted(names))} in {visit.name}, so that got filler.")
    return None
