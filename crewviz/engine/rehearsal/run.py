"""Runs the real engine with a scripted model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crewviz.analysis.task_lookup import find_task
from crewviz.engine.capture.kickoff_log import Watch
from crewviz.engine.capture.listening import tapped
from crewviz.engine.capture.scope import Place, current_place, entering
from crewviz.engine.capture.task_taps import missing_inputs
from crewviz.engine.capture.traffic import alone_with
from crewviz.engine.crews import OpenCrew
from crewviz.engine.rehearsal.notes import notes_for
from crewviz.engine.rehearsal.scripting.script import Script, check_fit
from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM
from crewviz.engine.rehearsal.scripting.seeding import answers_from
from crewviz.engine.rehearsal.scripting.turns import Turn, as_turns, check_size
from crewviz.engine.rehearsal.setup import Stage
from crewviz.engine.request import Request
from crewviz.engine.worker import Worker
from crewviz.model.errors import InputError
from crewviz.model.trace import MemoryRecord, Trace

DEFAULT_OUTPUT_TOKENS = 500


@dataclass
class Rehearsal:
    opened: OpenCrew
    outputs: Mapping[Any, Any] | Trace
    output_tokens: int
    run_callbacks: bool
    run_tools: bool
    memory: Sequence[MemoryRecord]
    watch: Watch | None = None
    _interrupted: bool = False

    def run(self) -> BaseException | None:
        """Return what ended the kickoff early, if anything did. Mistakes in the arguments are raised."""
        check_size(self.output_tokens, "output_tokens")
        # The worker stages and restores the crew itself, so no interrupt can land in the middle of either.
        worker = Worker(self._perform)
        try:
            worker.start()
            worker.join()
        except KeyboardInterrupt as interrupt:
            self._interrupted = True
            if self.watch is not None:
                self.watch.finish(error=interrupt)
            worker.join()
            return interrupt
        return worker.result()

    def _perform(self) -> BaseException | None:
        crew = self.opened.crew
        with tapped(), alone_with(crew):
            watch = self.watch = Watch(self.opened, rehearsed=True)
            turns = self._turns(watch)
            for note in notes_for(watch.outline, turns, run_callbacks=self.run_callbacks):
                watch.note(note)
            script = Script(self._turn_source(turns), watch.note)
            stage = Stage(watch, script, run_callbacks=self.run_callbacks, run_tools=self.run_tools, memory=self.memory)
            try:
                with entering(Place(watch, stage)):
                    stage.adopt(crew)
                    failure = self._kick_off(watch, stage)
            finally:
                stage.strike()
        if stage.bad_script is not None:
            raise stage.bad_script
        return failure

    def _kick_off(self, watch: Watch, stage: Stage) -> BaseException | None:
        crew, inputs = self.opened.crew, self.opened.inputs
        if inputs is None and missing_inputs(crew, None):
            inputs = {}
        try:
            if self._interrupted:
                raise KeyboardInterrupt
            crew.kickoff(inputs=inputs)
            stage.save_delayed_memories()
            watch.finish()
        except BaseException as error:
            watch.stopping = True
            watch.wait_for_async_tasks()
            watch.finish(error=error)
            return error
        return None

    def _turns(self, watch: Watch) -> dict[int, Sequence[Turn]]:
        outputs = self.outputs
        if isinstance(outputs, Trace):
            outputs = answers_from(outputs, watch, before_callbacks=self.run_callbacks)
        turns: dict[int, Sequence[Turn]] = {}
        for task, scripted in outputs.items():
            position = find_task(watch.outline, task, watch.live_tasks)
            name = watch.outline.tasks[position].name
            if position in turns:
                raise InputError(f"outputs names the task {name!r} twice. Keep one, or give a list of turns.")
            turns[position] = as_turns(scripted, name)
            check_fit(turns[position], watch.live_tasks[position])
        return turns

    def _turn_source(self, turns: Mapping[int, Sequence[Turn]]) -> Callable[[Request], tuple[Sequence[Turn], int]]:
        def turns_for(request: Request) -> tuple[Sequence[Turn], int]:
            place = current_place()
            position = place.task if place is not None and place.purpose is None else None
            if position is not None and position in turns:
                return turns[position], self.output_tokens
            if not isinstance(request.llm, ScriptedLLM):
                return (), self.output_tokens
            # A crew that already has a script keeps it, unless this rehearsal says otherwise.
            own_turns, own_size = request.llm._turns_for(request)
            return own_turns, own_size if self.output_tokens == DEFAULT_OUTPUT_TOKENS else self.output_tokens

        return turns_for
