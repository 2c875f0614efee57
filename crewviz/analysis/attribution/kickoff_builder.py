"""Reads the events of one kickoff in order, and builds its `Kickoff`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

from crewviz.analysis.attribution.authorship import after_edit
from crewviz.analysis.attribution.chains import ResponseChains
from crewviz.analysis.attribution.drafts import AS_WRITTEN, Conversation, KickoffDraft, Placement, TaskDraft
from crewviz.analysis.attribution.fixed_wording import fixed_wording
from crewviz.analysis.attribution.pieces import Piece, joined, search
from crewviz.analysis.attribution.requests import CallBuilder
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import PREVIEW
from crewviz.model import capture
from crewviz.model.calls import Call, Segment
from crewviz.model.fingerprint import ToolFingerprint
from crewviz.model.flow import KickoffKind
from crewviz.model.outline import NodeId
from crewviz.model.trace import Invocation, Kickoff, MemoryRecord, Recall, TaskRun, TextEdit


class KickoffBuilder:
    """A builder of one `Kickoff` record, fed with that kickoff's events in order."""

    def __init__(
        self,
        start: capture.KickoffStarted,
        placement: Placement,
        chains: ResponseChains,
        notes: dict[str, None],
        split: Callable[[Segment], tuple[Segment, ...]] | None,
    ) -> None:
        """Start a kickoff with no task run yet.

        `split` cuts out of a segment the text that came from other kickoffs. It is None for a plain crew.
        """
        tasks = [
            TaskDraft(
                capture.TaskChanged(position, "not_run"),
                {field: [piece.holding(text)] for (field, piece), text in zip(AS_WRITTEN.items(), texts, strict=True)},
            )
            for position, texts in enumerate(start.task_texts)
        ]
        self.start, self.placement, self._split = start, placement, split
        self._built: Kickoff | None = None
        self._draft = KickoffDraft(start.outline, fixed_wording(start.wording), tasks, placement, notes)
        self._call_builder = CallBuilder(self._draft, chains)
        self._unfilled = capture.InputsMissing(())
        self._hook_inputs: dict[str, Any] = {}
        self._tools: tuple[ToolFingerprint, ...] = ()
        self._hook_invocations: list[Invocation] = []
        self._edits: list[TextEdit] = []
        self._memory: list[tuple[int, Piece]] = []
        """For each memory record that the kickoff has met: its index in the whole run, and its origin."""
        self._output_label = cache(self._label_output)

    def read(self, event: capture.Event) -> None:
        """Apply one event to the kickoff that is being built."""
        tasks, self._built = self._draft.tasks, None
        match event:
            case capture.CallStarted():
                self._call_builder.start_call(event)
                self._note_preview(event)
            case capture.MessagesEdited():
                self._call_builder.apply_edit(event)
            case capture.RequestSent():
                self._call_builder.apply_sent_request(event)
            case capture.CallEnded():
                self._call_builder.end_call(event)
            case capture.TaskChanged():
                tasks[event.task].state = event
            case capture.ContextGathered():
                tasks[event.task].upstream = list(map(self._context_piece, event.outputs))
            case capture.ConversationStarted():
                self._draft.conversations[event.number] = self._start_conversation(event)
            case capture.TextChanged():
                self._change_text(event)
            case capture.Invoked():
                (self._hook_invocations if event.task is None else tasks[event.task].invocations).append(
                    event.invocation
                )
            case capture.GuardrailApplied():
                invocations = tasks[event.task].invocations
                if invocations and invocations[-1].function.kind == "guardrail" and invocations[-1].passed:
                    invocations[-1] = replace(invocations[-1], after=event.text)
            case capture.AnswerSeen():
                tasks[event.task].answers.append(event.text)
            case capture.Recalled():
                self._add_recall(event)
            case capture.ToolUseAssumed():
                tasks[event.task].tool_use = event.use
            case capture.InputsMissing():
                self._unfilled = event
            case capture.InputsSupplied():
                self._hook_inputs = event.inputs
            case capture.ToolsSeen():
                self._tools = event.tools

    def add_memory_record(self, number: int, record: MemoryRecord, writer_name: str) -> None:
        """Register the kickoff's next memory record, whose index in the whole run is `number`."""
        label = "an earlier run" if record.earlier_run else "saved by a kickoff hook"
        label = label if record.writer is None else f"saved by {writer_name}"
        self._memory.append((number, Piece("", "memory", label, record.writer)))

    def kickoff(self) -> Kickoff:
        """Return the kickoff as it stands. It is built again only after a new event."""
        start, placement = self.start, self.placement
        self._built = self._built or Kickoff(
            outline=start.outline,
            tasks=tuple(map(self.task, range(len(start.outline.tasks)))),
            kind=placement.kind,
            first_task=placement.first_task,
            step=placement.step,
            inputs=start.inputs,
            missing_inputs=self._unfilled.names,
            unseen_inputs=self._unfilled.unseen,
            crew_calls=self._split_off_state(tuple(self._draft.crew_calls.values())),
            hook_invocations=tuple(self._hook_invocations),
            edits=tuple(self._edits),
            hook_inputs=self._hook_inputs,
            tools=self._tools,
        )
        return self._built

    def task(self, at: int) -> TaskRun:
        """Return the run of the task at this position in the crew."""
        draft = self._draft.tasks[at]
        calls = self._split_off_state(_with_lone_task(tuple(draft.calls.values()), self.placement.kind))
        return draft.to_task_run(self.start.outline.tasks[at].name, calls, self.placement)

    def _split_off_state(self, calls: tuple[Call, ...]) -> tuple[Call, ...]:
        """Return the calls with the text that a Flow carried from other kickoffs cut into `state` segments."""
        if (split := self._split) is None:
            return calls
        return tuple(replace(call, segments=tuple(chain.from_iterable(map(split, call.segments)))) for call in calls)

    def _note_preview(self, call: capture.CallStarted) -> None:
        """Add a note to the run if CrewAI replaced a large tool result in this call with a short preview."""
        calls = self._draft.calls_of(call.task)
        if call.task is None or not calls[call.number].is_tool_work:
            return
        results = (each for each in calls[call.number].segments if each.kind == "tool_result" and not each.resent)
        if any(PREVIEW.search(result.text) for result in results):
            note = (
                f"A tool result in {self._draft.outline.node_name(call.task)} was over a quarter of the model's "
                "window, so CrewAI sent a short preview, and a tool with which to read the rest in further calls."
            )
            self._draft.notes[note] = None

    def _context_piece(self, output: capture.Upstream) -> Piece:
        """Return the context piece for one upstream output."""
        source = output.source
        is_skipped = isinstance(source, int) and self._draft.tasks[source].state.status == "skipped"
        label = self._output_label(source, output.is_stale, is_skipped)
        return Piece(output.text, "context", label, self.placement.node(source))

    def _label_output(self, source: NodeId | None, is_stale: bool, is_skipped: bool) -> str:
        """Return the label that readers see on an upstream output in a prompt."""
        if source is None:
            return "output of an earlier kickoff" if is_stale else "output of an unknown task"
        label = f"output of {self._draft.outline.node_name(source)}"
        if isinstance(source, str):
            return f"{label}, outside the crew"
        return f"{label}, left from an earlier kickoff" if is_stale else f"{label}, skipped" if is_skipped else label

    def _start_conversation(self, event: capture.ConversationStarted) -> Conversation:
        """Return a new conversation, with the context that the agent was given cut into pieces by origin."""
        text, wording = "".join(event.context), self._draft.wording
        header = [wording.context_header] if text else []
        if event.kind != "own" or event.task is None:
            delegated = event.kind == "delegated"
            given = Piece(text, "task", "context from the delegating agent" if delegated else "context")
            return Conversation([*header, given] if text else [], delegated=delegated)
        task = self._draft.tasks[event.task]
        pieces = [wording.divider] * (2 * len(task.upstream) - 1)
        pieces[::2] = task.upstream
        if joined(pieces) != text:
            if wording.begins_like(text, "validation_error", "errors"):
                pieces = [Piece(text, "feedback", "the guardrail's complaint and the rejected answer")]
            else:  # a hook has rewritten it
                pieces = search(text, [*task.upstream, wording.divider])
        return Conversation([*header, *pieces], is_retry=any(call.purpose == "task" for call in task.calls.values()))

    def _change_text(self, change: capture.TextChanged) -> None:
        """Apply a change to a task's description or expected output, keeping track of who wrote each part."""
        texts = self._draft.tasks[change.task].texts
        pieces = texts[change.field]
        if change.cause == "inputs":
            for name, value in change.fillings if len(pieces) > 1 else ():
                pieces = [piece.holding(piece.text.replace(f"{{{name}}}", value)) for piece in pieces]
            # Filling starts again from the saved template, which undoes any edit made since it was saved.
            kept = joined(pieces) == change.text
            texts[change.field] = pieces if kept else [AS_WRITTEN[change.field].holding(change.text)]
            return
        texts[change.field] = after_edit(pieces, change.text, self._editor(change))
        if change.cause not in ("planner", "agent"):
            task, owner = self.placement.first_task + change.task, self.placement.position(change.owner)
            self._edits.append(TextEdit(task, change.field, joined(pieces), change.text, change.function, owner))

    def _editor(self, change: capture.TextChanged) -> Piece:
        """Return an empty piece whose origin names whoever made this change to a task's text."""
        if change.cause == "planner":
            return Piece("", "task", "crew plan", part="crew_plan")
        if change.cause == "agent":
            return Piece("", "task", "the agent's plan, or the date")
        if change.function is None:
            return Piece("", "task", "changed while the crew ran")
        whose = ", a kickoff hook" if change.owner is None else f" of {self._draft.outline.node_name(change.owner)}"
        return Piece("", "callback", f"added by {change.function.name}{whose}", self.placement.position(change.owner))

    def _add_recall(self, event: capture.Recalled) -> None:
        """Add a recalled memory record to its conversation, keeping the best scores first."""
        conversation, (number, origin) = self._draft.conversations[event.conversation], self._memory[event.record]
        conversation.recalled[origin.holding(event.text)] = Recall(number, event.score)
        # A slice of memory recalls from several scopes, and merges the results best first.
        conversation.recalled = dict(sorted(conversation.recalled.items(), key=lambda entry: -entry[1].score))


def _with_lone_task(calls: tuple[Call, ...], kind: KickoffKind) -> tuple[Call, ...]:
    """Return the calls of a lone agent or model call, with the first request's messages marked as the task.

    Whatever turns that request holds, the Flow's step wrote them. A crew's calls are returned unchanged.
    """
    first = next((call for call in calls if call.is_own_work), None)
    if kind == "crew" or first is None:
        return calls
    given = range(len(first.envelopes))
    return tuple(
        replace(call, purpose="task" if call is first else call.purpose, segments=_lone_segments(call, given, kind))
        if call.is_own_work
        else call
        for call in calls
    )


def _lone_segments(call: Call, given: range, kind: KickoffKind) -> tuple[Segment, ...]:
    """Return the call's segments, with the text of the `given` messages attributed to the task."""
    segments: list[Segment] = []
    for index, message in enumerate(call.messages):
        parts = [segment for segment in call.segments if segment.message == index]
        asked = Segment("task", None, f"{message['role']} message", "", 0, index, any(s.resent for s in parts))
        if index not in given or not parts:
            segments += parts
        elif kind == "call" or message["role"] == "assistant":
            segments.append(replace(asked, text=message["content"], tokens=count_tokens(message["content"])))
        else:
            segments += [replace(asked, text=s.text, tokens=s.tokens) if s.kind == "unknown" else s for s in parts]
    return (*segments, *(segment for segment in call.segments if segment.message is None))
