"""`KickoffLog`: the events of one kickoff, and the little that must be kept of its live objects to write them."""

from __future__ import annotations

import itertools
import threading
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from datetime import datetime, timezone
from typing import Any, TypeVar

from crewai import Crew

from crewviz.analysis.context_rule import can_isolate
from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.keys import keys_in_environment, keys_of, settings_of
from crewviz.engine.capture.model_facts import provider_of, read_model_facts
from crewviz.engine.capture.task_texts import TaskTexts
from crewviz.engine.crew_outline import Nodes, model_name, read_outline
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crewai_wording import read_wording
from crewviz.engine.crews import load_facts
from crewviz.engine.request import plain
from crewviz.model import capture
from crewviz.model.outline import Function
from crewviz.model.trace import Invocation, MemoryRecord, RunStatus, TaskStatus

_Shared = TypeVar("_Shared")


class Stopped(compat.NOT_RETRIED.get(Exception)):  # type: ignore[misc]
    """Ends a kickoff that was interrupted or has already failed. CrewAI does not retry its base class."""


class KickoffLog:
    is_in_flow = False

    def __init__(self, crew: Crew, inputs: object, *, is_rehearsal: bool, runs_functions: bool = True) -> None:
        self.crew = crew
        self.tasks = tuple(crew.tasks)
        self.nodes = Nodes(crew)
        self.outline = read_outline(crew, self.nodes)
        self.is_rehearsal = is_rehearsal
        self.runs_functions = runs_functions
        """False in a rehearsal that holds the user's functions back."""
        self.earlier_invocation: Callable[[int | None, Function], Invocation | None] = lambda task, function: None
        """For a function that is held back: what it did at this point of the run being replayed."""
        self.events: list[capture.Event] = []
        self.texts = TaskTexts(self.tasks, self.add)
        self.numbers = itertools.count()
        self.async_tasks: list[Future[Any]] = []
        self.status: RunStatus = "running"
        self.result: Any = None
        self.error: BaseException | None = None
        self.stopping = False
        self.on_change: Callable[[KickoffLog], None] = lambda log: None
        self._task_statuses: list[TaskStatus] = ["not_run"] * len(self.tasks)
        self._outputs: dict[int, tuple[capture.Upstream, object]] = {}
        self._models: dict[int, tuple[tuple[str, str], object]] = {}
        self._records: dict[tuple[str, str], int] = {}
        self._records_lock = threading.Lock()
        self._shared: dict[Any, Any] = {}
        self._wording = read_wording(crew.prompt_file)
        self._open(inputs or getattr(crew, "checkpoint_inputs", None))

    def _open(self, inputs: object) -> None:
        loaded = load_facts(self.crew)
        start = capture.KickoffStarted(
            self.outline,
            self._wording,
            self.texts.as_they_stand(),
            plain(inputs) if isinstance(inputs, Mapping) else {},
            require_crewai(),
            self.is_rehearsal,
            loaded.is_partial,
            None if self.is_rehearsal else str(uuid.uuid4()),
            self.now(),
        )
        self.add(start)
        # Whoever listens for a real kickoff has made sure that it can be followed.
        losses = compat.check("rehearse", self.outline) if self.is_rehearsal else compat.losses("record", self.outline)
        for note in (*loaded.notes, *losses):
            self.note(note)
        if not can_isolate(self.outline.tasks[0].context_rule) and any(task.context == [] for task in self.tasks[1:]):
            self.note("Before CrewAI 0.120, `context=[]` does not isolate a task: it is the same as leaving it unset.")
        self._saw_keys(keys_in_environment() + keys_of(settings_of(self.crew)))

    def add(self, event: capture.Event) -> None:
        self.events.append(event)

    def note(self, sentence: str) -> None:
        self.add(capture.Noted(sentence))

    def now(self) -> datetime | None:
        """A rehearsal has no clock, so that it is the same every time."""
        return None if self.is_rehearsal else datetime.now(timezone.utc)

    def shared(self, value: _Shared) -> _Shared:
        """The one copy of a value that recurs."""
        return self._shared.setdefault(value, value)  # type: ignore[no-any-return]

    def text(self, whole: str) -> capture.Text:
        """Cut at the dividers, so that an output is kept once however many prompts hold it."""
        parts = whole.split(self._wording.divider)
        stretches = [self._wording.divider] * (2 * len(parts) - 1)
        stretches[::2] = map(self._shared.setdefault, parts, parts)
        return tuple(stretches)

    def next_turn_of(self, task: object) -> int | None:
        """The position at which this task is about to run. None for a task that is not the crew's."""
        positions = self.nodes.positions.get(id(task), ())
        return next((position for position in positions if self._task_statuses[position] == "not_run"), None)

    def task_changed(self, position: int, status: TaskStatus, output: Any = None, error: str | None = None) -> None:
        self._task_statuses[position] = status
        if output is None:
            self.add(capture.TaskChanged(position, status, error=error))
            return
        # Holding the output keeps its id from being reused.
        self._outputs[id(output)] = capture.Upstream(output.raw, position), output
        typed = output.pydantic if output.pydantic is not None else output.json_dict
        self.add(capture.TaskChanged(position, status, self.shared(output.raw), None if typed is None else repr(typed)))

    def has_completed(self, position: int) -> bool:
        return self._task_statuses[position] == "completed"

    def as_upstream(self, output: Any) -> capture.Upstream:
        """The output as it now stands, with the task of this kickoff that wrote it, if one did."""
        upstream = self._outputs[id(output)][0] if id(output) in self._outputs else capture.Upstream(output.raw, None)
        return upstream if upstream.text is output.raw else self.shared(upstream._replace(text=output.raw))

    def saw_model(self, llm: object) -> tuple[str, str]:
        """Return its provider and its name."""
        if llm is None:
            return "", ""
        if id(llm) not in self._models:
            names = provider_of(llm), model_name(llm)
            if all(names != known for known, _ in list(self._models.values())):
                self.add(capture.ModelSeen(read_model_facts(llm)))
            self._saw_keys(keys_of([llm]))
            self._models[id(llm)] = names, llm
        return self._models[id(llm)][0]

    def saw_record(self, record: Any, writer: int | None = None, *, earlier_run: bool) -> int:
        """Return a memory record's number. CrewAI's records do not name their writer, so the first sighting counts."""
        # A record that is rewritten keeps its id, and counts as a new one.
        key = (record.id, record.content)
        with self._records_lock:
            if key not in self._records:
                self._records[key] = len(self._records)
                self.add(capture.Remembered(MemoryRecord(record.content, writer, earlier_run, record.scope)))
            return self._records[key]

    def _saw_keys(self, keys: tuple[str, ...]) -> None:
        if keys:
            self.add(capture.KeysSeen(keys))

    def raise_if_stopping(self) -> None:
        if self.stopping:
            raise Stopped("Stopped, because the kickoff had failed or been interrupted.")

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        if self.status != "running":
            return
        self.texts.look("unseen")
        self._saw_keys(keys_in_environment())  # The crew's own code may have loaded a .env file.
        self.result, self.error = result, error
        if error is None:
            self.status = "completed"
        else:
            self.status = "failed" if isinstance(error, Exception | SystemExit) else "interrupted"
            self.stopping = self.stopping or self.status == "interrupted"
        self.add(capture.KickoffEnded(self.status, None if error is None else error_text(error)))
        self.on_change(self)

    def wait_for_async_tasks(self) -> None:
        """A kickoff raises as soon as one async task fails, while the others still run."""
        wait(self.async_tasks)
