"""`Watch`: everything that has been seen of one kickoff."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any

from crewviz.analysis.attribution.pieces import Piece
from crewviz.analysis.secrets import error_text, plain
from crewviz.analysis.tokens import count_tokens
from crewviz.engine.capture.logs import CallLog, TaskLog, frozen_calls
from crewviz.engine.capture.memory_log import MemoryLog
from crewviz.engine.capture.model_facts import read_model_facts
from crewviz.engine.capture.task_texts import TaskTexts
from crewviz.engine.crew_outline import Nodes, model_name, read_outline
from crewviz.engine.crewai_wording import DIVIDER, context_header
from crewviz.engine.crews import OpenCrew
from crewviz.engine.patching.taps import Stopped
from crewviz.engine.version import require_crewai
from crewviz.model.calls import Segment
from crewviz.model.price import ModelFacts
from crewviz.model.trace import Firing, RunStatus, Trace

_start_order = itertools.count()


class Watch:
    def __init__(self, opened: OpenCrew, *, rehearsed: bool) -> None:
        self.started = next(_start_order)
        self.crew = opened.crew
        self.live_tasks = tuple(opened.crew.tasks)
        self.outline = read_outline(opened)
        self.nodes = Nodes(opened.crew)
        self.texts = TaskTexts(self.live_tasks)
        self.memory = MemoryLog()
        self.tasks = [TaskLog(task.name) for task in self.outline.tasks]
        self.crew_calls: list[CallLog] = []
        self.hook_firings: list[Firing] = []
        self.missing_inputs: tuple[str, ...] = ()
        self.async_tasks: list[Future[Any]] = []
        self.status: RunStatus = "running"
        self.result: Any = None
        self.stopping = False
        self.on_change: Callable[[Watch], None] = lambda watch: None
        self._rehearsed = rehearsed
        self._inputs = plain(opened.inputs) if isinstance(opened.inputs, Mapping) else {}
        self._error: str | None = None
        self._notes = dict.fromkeys(opened.loaded.notes if opened.loaded else ())
        self._lower_bound = bool(opened.loaded and opened.loaded._lower_bound)
        self._computed_inputs = opened.loaded._computed_inputs if opened.loaded and rehearsed else ()
        self._models: dict[str, ModelFacts] = {}
        self._writers: dict[int, tuple[int, object]] = {}
        self._segments: dict[tuple[Piece, int | None, bool], Segment] = {}

    def next_turn_of(self, task: object) -> int | None:
        """The position at which this task is about to run. None for a task that is not the crew's."""
        positions = self.nodes.positions.get(id(task), ())
        return next((position for position in positions if self.tasks[position].status == "not_run"), None)

    def produced(self, position: int, output: Any) -> None:
        # Holding the output keeps its id from being reused.
        self._writers[id(output)] = position, output
        self.tasks[position].output = output.raw

    def writer_of(self, output: object) -> int | None:
        return self._writers.get(id(output), (None,))[0]

    def segment(self, piece: Piece, message: int | None, resent: bool = False) -> Segment:
        """An all-prior crew sends each output many times. It is counted and stored once."""
        key = (piece, message, resent)
        if (segment := self._segments.get(key)) is None:
            tokens = count_tokens(piece.text)
            segment = Segment(piece.kind, piece.source, piece.label, piece.text, tokens, message, resent)
            self._segments[key] = segment
        return segment

    def saw_model(self, llm: object) -> str:
        if (name := model_name(llm)) not in self._models:
            self._models[name] = read_model_facts(llm)
        return name

    def note(self, sentence: str) -> None:
        self._notes[sentence] = None

    def note_fault(self, fault: Exception) -> None:
        self.note(f"crewviz failed to follow part of this run, so the record may have gaps ({error_text(fault)}).")

    def raise_if_stopping(self) -> None:
        if self.stopping:
            raise Stopped("Stopped, because the kickoff had failed or been interrupted.")

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        if self.status != "running":
            return
        self.texts.credit_unseen_editor()
        self.result = result
        if error is None:
            self.status = "completed"
        else:
            self.status = "failed" if isinstance(error, Exception | SystemExit) else "interrupted"
            self.stopping = self.stopping or self.status == "interrupted"
            self._error = error_text(error)

    def wait_for_async_tasks(self) -> None:
        """A kickoff raises as soon as one async task fails, while the others still run."""
        wait(self.async_tasks)

    def trace(self) -> Trace:
        # Tasks are frozen before memory, so that a recall never points past the records of a run in progress.
        tasks = tuple(task.frozen() for task in self.tasks)
        return Trace(
            outline=self.outline,
            tasks=tasks,
            origin="rehearsal" if self._rehearsed else "recording",
            status=self.status,
            error=self._error,
            inputs=self._inputs,
            missing_inputs=tuple(name for name in self.missing_inputs if name not in self._computed_inputs),
            crew_calls=frozen_calls(self.crew_calls),
            hook_firings=tuple(self.hook_firings),
            edits=tuple(self.texts.edits),
            memory=tuple(self.memory.records),
            models=tuple(self._models[name] for name in sorted(self._models)),
            notes=tuple(self._notes),
            lower_bound=self._lower_bound,
            context_header_tokens=count_tokens(context_header().text),
            divider_tokens=count_tokens(DIVIDER.text),
            crewai_version=require_crewai(),
        )
