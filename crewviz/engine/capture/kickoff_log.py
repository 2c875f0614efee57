"""`KickoffLog`: the events of one kickoff, and the little that must be kept of its live objects to write them."""

from __future__ import annotations

import itertools
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from datetime import datetime, timezone
from operator import attrgetter
from typing import Any, TypeVar, get_args

from crewai import Crew

from crewviz.analysis.context_rule import can_isolate
from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.model_facts import provider_of, read_model_facts
from crewviz.engine.capture.secret_search import secrets_in_environment, secrets_of, settings_of
from crewviz.engine.capture.tool_fingerprints import ToolWatcher
from crewviz.engine.crew_outline import TaskNodes, model_name, read_outline
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crewai_wording import read_wording
from crewviz.engine.crews import load_facts
from crewviz.engine.plain_values import plain
from crewviz.model import capture
from crewviz.model.outline import Function
from crewviz.model.trace import Invocation, MemoryRecord, RunStatus, TaskField, TaskStatus

_Shared = TypeVar("_Shared")
_FIELDS: tuple[TaskField, ...] = get_args(TaskField)
_texts_of = attrgetter(*_FIELDS)


class Stopped(compat.NOT_RETRIED.get(Exception)):  # type: ignore[misc]
    """The error that ends a kickoff which was interrupted or has already failed. CrewAI does not retry its base."""


class TaskTextWatcher:
    """A watcher of the tasks' own text, which notices inputs filled in, a plan appended or a callback's edits."""

    def __init__(self, tasks: Sequence[Any], write: Callable[[capture.TextChanged], None]) -> None:
        self._tasks, self._write = tasks, write
        self._lock = threading.Lock()
        self._seen = list(map(_texts_of, tasks))

    def last_seen(self) -> tuple[tuple[str, str], ...]:
        """Return each task's description and expected output, as of the last check."""
        return tuple((str(description), str(expected)) for description, expected in self._seen)

    def log_changes(self, cause: capture.TextCause, only: int | None = None, **details: Any) -> None:
        """Log each text that has changed since the last check, with this cause. `only` checks a single task."""
        with self._lock:
            for position in range(len(self._tasks)) if only is None else [only]:
                if (texts := _texts_of(self._tasks[position])) == (seen := self._seen[position]):
                    continue
                self._seen[position] = texts
                for field, text, before in zip(_FIELDS, texts, seen, strict=True):
                    if text != before:
                        self._write(capture.TextChanged(position, field, str(text), cause, **details))


class KickoffLog:
    """The events of one kickoff so far, with its status and result. Constructing one logs the kickoff's start."""

    is_in_flow = False

    def __init__(self, crew: Crew, inputs: object, *, is_rehearsal: bool, runs_functions: bool = True) -> None:
        self.crew = crew
        self.tasks = tuple(crew.tasks)
        self.nodes = TaskNodes(crew)
        self.outline = read_outline(crew, self.nodes)
        self.is_rehearsal = is_rehearsal
        self.runs_functions = runs_functions
        """False in a rehearsal that holds the user's functions back."""
        self.earlier_invocation: Callable[[int | None, Function], Invocation | None] = lambda task, function: None
        """A lookup of what a held-back function did at this point of the run being replayed."""
        self.earlier_hook_inputs: dict[str, Any] = {}
        """The inputs that held-back kickoff hooks supplied in the run being replayed."""
        self.inputs: dict[str, Any] = plain(inputs) if isinstance(inputs, Mapping) else {}
        self.events: list[capture.Event] = []
        self._tools = ToolWatcher(crew, self.outline)
        self.texts = TaskTextWatcher(self.tasks, self.add)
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
        self._log_start(inputs or getattr(crew, "checkpoint_inputs", None))

    def _log_start(self, inputs: object) -> None:
        """Log the `KickoffStarted` event, the notes on what this run will lack, and the crew's secrets."""
        loaded = load_facts(self.crew)
        start = capture.KickoffStarted(
            self.outline,
            self._wording,
            self.texts.last_seen(),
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
        self._log_secrets(secrets_in_environment() + secrets_of(settings_of(self.crew)))

    def add(self, event: capture.Event) -> None:
        self.events.append(event)

    def note(self, sentence: str) -> None:
        """Add a sentence to the notes that the user sees with the run."""
        self.add(capture.Noted(sentence))

    def now(self) -> datetime | None:
        """Return the time, or None in a rehearsal, which must come out the same every time."""
        return None if self.is_rehearsal else datetime.now(timezone.utc)

    def shared(self, value: _Shared) -> _Shared:
        """Return the first equal value that this log was given, so that a value which recurs is stored once."""
        return self._shared.setdefault(value, value)  # type: ignore[no-any-return]

    def text(self, whole: str) -> capture.Text:
        """Split a text at CrewAI's context dividers, so that an output is stored once however many prompts hold it."""
        parts = whole.split(self._wording.divider)
        stretches = [self._wording.divider] * (2 * len(parts) - 1)
        stretches[::2] = map(self._shared.setdefault, parts, parts)
        return tuple(stretches)

    def next_position_of(self, task: object) -> int | None:
        """Return the first position of this task in the crew that has not run yet, or None if there is none."""
        positions = self.nodes.positions.get(id(task), ())
        return next((position for position in positions if self._task_statuses[position] == "not_run"), None)

    def task_changed(self, position: int, status: TaskStatus, output: Any = None, error: str | None = None) -> None:
        """Log a task's new status, with its output or its error."""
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
        """Return an output's current text, with the position of the task that wrote it if this kickoff did."""
        known = self._outputs.get(id(output))
        upstream = known[0] if known else capture.Upstream(output.raw, None, is_stale=True)
        return upstream if upstream.text is output.raw else self.shared(upstream._replace(text=output.raw))

    def log_model(self, llm: object) -> tuple[str, str]:
        """Return a model's provider and name. Log its facts and its secrets the first time that it is seen."""
        if llm is None:
            return "", ""
        if id(llm) not in self._models:
            names = provider_of(llm), model_name(llm)
            if all(names != known for known, _ in list(self._models.values())):
                self.add(capture.ModelSeen(read_model_facts(llm)))
            self._log_secrets(secrets_of([llm]))
            self._models[id(llm)] = names, llm
        return self._models[id(llm)][0]

    def log_memory_record(self, record: Any, writer: int | None = None, *, earlier_run: bool) -> int:
        """Return a memory record's number, and log the record if it is new.

        CrewAI's records do not name their writer, so the first sighting counts.
        """
        # A record that is rewritten keeps its id, and counts as a new one.
        key = (record.id, record.content)
        with self._records_lock:
            if key not in self._records:
                self._records[key] = len(self._records)
                self.add(capture.Remembered(MemoryRecord(record.content, writer, earlier_run, record.scope)))
            return self._records[key]

    def _log_secrets(self, keys: tuple[str, ...]) -> None:
        if keys:
            self.add(capture.SecretsSeen(keys))

    def raise_if_stopping(self) -> None:
        """Raise `Stopped` if the kickoff has failed or been interrupted, so that no more work starts."""
        if self.stopping:
            raise Stopped("Stopped, because the kickoff had failed or been interrupted.")

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        """Log the kickoff's end as completed, failed or interrupted. Only the first call has any effect."""
        if self.status != "running":
            return
        self.texts.log_changes("unseen")
        self._log_secrets(secrets_in_environment())  # The crew's own code may have loaded a .env file.
        if tools := self._tools.fingerprints():
            self.add(capture.ToolsSeen(tools))
        self.result, self.error = result, error
        if error is None:
            self.status = "completed"
        else:
            self.status = "failed" if isinstance(error, Exception | SystemExit) else "interrupted"
            self.stopping = self.stopping or self.status == "interrupted"
        self.add(capture.KickoffEnded(self.status, None if error is None else error_text(error)))
        self.on_change(self)

    def wait_for_async_tasks(self) -> None:
        """Block until every async task has ended.

        A kickoff raises as soon as one async task fails, while the others still run.
        """
        wait(self.async_tasks)
