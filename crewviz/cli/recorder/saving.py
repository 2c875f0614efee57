"""Keeps one kickoff's file up to date with its events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from crewviz.analysis.attribution.attribute import attribute
from crewviz.analysis.attribution.hiding import SecretHider
from crewviz.model import capture
from crewviz.model.flow_capture import FlowStarted, InKickoff, StepEnded, StepStarted
from crewviz.model.run_file import start_journal, write_trace
from crewviz.model.run_file.journal import JournalWriter

_DIED = "The app stopped before the kickoff ended."


def file_name(start: capture.KickoffStarted | FlowStarted) -> str:
    """Return the name of a kickoff's run file: its start time, so that names sort, and part of its random id."""
    assert start.time is not None and start.id is not None
    return f"{start.time:%Y%m%dT%H%M%S}.{start.time.microsecond // 1000:03}Z-{start.id[:8]}.json"


class RunFileWriter:
    """The writer of one kickoff's run file.

    The file is a journal while the kickoff goes on, so that each call costs one line. It is attributed once, at the
    end.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        self._events: list[capture.Event] = []
        self._hider = SecretHider(self._events)
        self._journal: JournalWriter | None = None

    def append(self, events: Sequence[capture.Event]) -> None:
        """Add events to the journal. Rewrite the whole file if a new secret must be hidden or the file is gone."""
        self._events += events
        # Taken, so that after a write that fails the journal is begun anew.
        journal, self._journal = self._journal, None
        if self._hider.catch_up() or journal is None or not self.file.exists():
            journal = JournalWriter()
            start_journal(self.file, journal.lines(self._without_secrets(self._events)))
        else:
            with self.file.open("ab") as file:
                file.write(journal.lines(self._without_secrets(events)))
        self._journal = journal

    def _without_secrets(self, events: Sequence[capture.Event]) -> Iterator[capture.Event]:
        return (shown for event in events for shown in self._hider.without_secrets(event))

    def finish(self) -> None:
        """Attribute all the events, and replace the journal with the finished trace."""
        write_trace(attribute([*self._events, *self._closing_events()]), self.file)

    def _closing_events(self) -> list[capture.Event]:
        """Return the events that close a kickoff whose app died before its end, or none if it did end."""
        if any(isinstance(event, capture.KickoffEnded) for event in self._events):
            return []
        return [*_fail_unfinished(self._events), capture.KickoffEnded("interrupted", _DIED)]


def _fail_unfinished(events: Sequence[capture.Event]) -> Iterator[capture.Event]:
    """Yield a failure event for each step, call and task that these events start and never end."""
    kickoffs: defaultdict[int, list[capture.Event]] = defaultdict(list)
    for event in events:
        if isinstance(event, InKickoff):
            kickoffs[event.kickoff].append(event.event)
    yield from (InKickoff(number, event) for number, own in kickoffs.items() for event in _fail_unfinished(own))
    steps = set(range(sum(isinstance(event, StepStarted) for event in events)))
    for step in sorted(steps - {event.step for event in events if isinstance(event, StepEnded)}):
        yield StepEnded(step, "failed", error=_DIED)
    ended = {event.call for event in events if isinstance(event, capture.CallEnded)}
    for event in events:
        if isinstance(event, capture.CallStarted) and event.number not in ended:
            yield capture.CallEnded(event.number, error=_DIED)
    statuses = {event.task: event.status for event in events if isinstance(event, capture.TaskChanged)}
    for task, status in statuses.items():
        if status == "running":
            yield capture.TaskChanged(task, "failed", error=_DIED)
