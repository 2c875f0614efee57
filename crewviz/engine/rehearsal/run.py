"""Runs the real engine with a scripted model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from crewai import Crew

from crewviz.analysis.task_lookup import find_task
from crewviz.analysis.tool_use import delegates, read_tool_setting, uses_tools
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.listening import CAPTURE
from crewviz.engine.capture.reservations import reserve_crew
from crewviz.engine.capture.scope import Scope, current_scope, enter_scope
from crewviz.engine.crew_outline import missing_inputs
from crewviz.engine.job_thread import JobThread
from crewviz.engine.patching.patch_registry import patch_registry
from crewviz.engine.rehearsal import routing_taps, scripted_taps, silence_taps
from crewviz.engine.rehearsal.notes import notes_for
from crewviz.engine.rehearsal.scripting.replay import Replay, replay_of
from crewviz.engine.rehearsal.scripting.script import Script, TaskDirections, check_fit
from crewviz.engine.rehearsal.scripting.turns import Turn, as_turns, check_size
from crewviz.engine.rehearsal.setup import RehearsalSetup, current_setup
from crewviz.engine.request import Request
from crewviz.model.errors import InputError
from crewviz.model.rehearsal_options import DEFAULT_OUTPUT_TOKENS, RehearsalOptions
from crewviz.model.trace import ToolUse, Trace

PATCHES = (*scripted_taps.tap, *routing_taps.tap, *silence_taps.tap, *CAPTURE)


@dataclass
class Rehearsal:
    crew: Crew
    inputs: dict[str, Any] | None
    options: RehearsalOptions
    log: KickoffLog | None = None
    is_interrupted: bool = False

    def run(self, perform: Callable[[], BaseException | None] | None = None) -> BaseException | None:
        """Return what ended the kickoff early, if anything did. Mistakes in the arguments are raised."""
        check_size(self.options.output_tokens, "output_tokens")
        # The thread sets up and restores the crew itself, so no interrupt can land in the middle of either.
        # A thread that a Flow's step starts would be a daemon if this one were, and so pass for background work.
        thread = JobThread(perform or self._perform, daemon=perform is None)
        try:
            thread.start()
            thread.join()
        except KeyboardInterrupt as interrupt:
            self.is_interrupted = True
            if self.log is not None:
                self.log.finish(error=interrupt)
            thread.join()
            return interrupt
        return thread.result()

    def _perform(self) -> BaseException | None:
        crew = self.crew
        with patch_registry.holding(PATCHES), reserve_crew(crew):
            log = self.log = KickoffLog(crew, self.inputs, is_rehearsal=True, runs_functions=self.options.run_callbacks)
            script, replay = self.script_for(log)
            setup = RehearsalSetup(log, script, run_tools=self.options.run_tools, memory=self.options.memory)
            current_setup.set(setup)
            try:
                with enter_scope(Scope(log)):
                    setup.adopt(crew)
                    failure = self._kick_off(log, setup)
                if failure is None:
                    replay.note_unplayed(log)
            finally:
                patch_registry.release(log)
                setup.undo()
        if setup.bad_script is not None:
            raise setup.bad_script
        return failure

    def script_for(self, log: KickoffLog) -> tuple[Script, Replay]:
        tool_use = self._tool_use(log)
        replay = self._replay(log, tool_use)
        turns = self._turns(log, replay.answers if isinstance(self.options.outputs, Trace) else self.options.outputs)
        for note in notes_for(
            log.outline,
            turns,
            run_callbacks=self.options.run_callbacks,
            replayed=[position for position in replay.tapes if position is not None],
            delegating=bool(replay.known_tool_use) or any(use.calls for use in tool_use.values()),
        ):
            log.note(note)
        script = Script(self._turn_source(turns), log.note, partial(_directions, log, tool_use, replay))
        return script, replay

    def _kick_off(self, log: KickoffLog, setup: RehearsalSetup) -> BaseException | None:
        crew, inputs = self.crew, self.inputs
        if missing_inputs(crew, inputs):
            inputs = inputs or {}  # With None, CrewAI would not ask for the stand-ins.
        try:
            if self.is_interrupted:
                raise KeyboardInterrupt
            crew.kickoff(inputs=inputs)
            setup.save_delayed_memories()
            log.finish()
        except BaseException as error:
            log.stopping = True
            log.wait_for_async_tasks()
            log.finish(error=error)
            return error
        return None

    def _tool_use(self, log: KickoffLog) -> dict[int, ToolUse]:
        outline, find = log.outline, partial(find_task, log.outline, live_tasks=log.tasks)
        calls = read_tool_setting("tool_calls", self.options.tool_calls, outline, find)
        sizes = read_tool_setting("tool_result_tokens", self.options.tool_result_tokens, outline, find)
        users = [position for position in range(len(outline.tasks)) if uses_tools(outline, position)]
        if self.options.tool_calls and not users:
            log.note("No task has tools or coworkers, so tool_calls changes nothing.")
        return {each: ToolUse(calls.get(each, 0), sizes.get(each, ToolUse().result_tokens)) for each in users}

    def _replay(self, log: KickoffLog, tool_use: Mapping[int, ToolUse]) -> Replay:
        if not isinstance(self.options.outputs, Trace):
            return Replay()
        replay = replay_of(self.options.outputs, log, [position for position, use in tool_use.items() if use.calls])
        log.earlier_invocation = replay.earlier_invocation
        return replay

    def _turns(self, log: KickoffLog, outputs: Mapping[Any, Any]) -> dict[int, Sequence[Turn]]:
        turns: dict[int, Sequence[Turn]] = {}
        for task, scripted in outputs.items():
            position = find_task(log.outline, task, log.tasks)
            name = log.outline.tasks[position].name
            if position in turns:
                raise InputError(f"outputs names the task {name!r} twice. Keep one, or give a list of turns.")
            turns[position] = as_turns(scripted, name)
            check_fit(turns[position], log.tasks[position])
        return turns

    def _turn_source(self, turns: Mapping[int, Sequence[Turn]]) -> Callable[[Request], tuple[Sequence[Turn], int]]:
        def turns_for(request: Request) -> tuple[Sequence[Turn], int]:
            scope = current_scope()
            position = scope.task if scope is not None and scope.activity is None else None
            if position is not None and position in turns:
                return turns[position], self.options.output_tokens
            if not hasattr(type(request.llm), "_turns_for"):
                return (), self.options.output_tokens
            # A crew that has a ScriptedLLM keeps its script, unless this rehearsal says otherwise.
            own_turns, own_size = request.llm._turns_for(request)
            return (
                own_turns,
                own_size if self.options.output_tokens == DEFAULT_OUTPUT_TOKENS else self.options.output_tokens,
            )

        return turns_for


def _directions(log: KickoffLog, tool_use: Mapping[int, ToolUse], replay: Replay) -> TaskDirections:
    scope = current_scope()
    if scope is None or scope.log is not log:
        return TaskDirections()
    position = scope.task
    if position is None or position in replay.known_tool_use:
        return TaskDirections(tape=replay.tapes.get(position))
    return TaskDirections(tool_use.get(position), delegates(log.outline, position), replay.tapes.get(position))
