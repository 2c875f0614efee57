"""Reads the events of one kickoff in order, and builds its `Kickoff`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import chain

from crewviz.analysis.attribution.authorship import after_edit
from crewviz.analysis.attribution.chains import Chains
from crewviz.analysis.attribution.fixed_wording import fixed_wording
from crewviz.analysis.attribution.lone_calls import as_asked
from crewviz.analysis.attribution.pieces import Piece, joined, search
from crewviz.analysis.attribution.progress import AS_WRITTEN, Conversation, Placement, Progress, TaskProgress
from crewviz.analysis.attribution.requests import Requests
from crewviz.analysis.tool_use import PREVIEW
from crewviz.model import capture
from crewviz.model.calls import Call, Segment
from crewviz.model.outline import NodeId
from crewviz.model.trace import Invocation, Kickoff, MemoryRecord, Recall, TaskRun, TextEdit


class KickoffBuilder:
    def __init__(
        self,
        start: capture.KickoffStarted,
        placement: Placement,
        chains: Chains,
        notes: dict[str, None],
        split: Callable[[Segment], tuple[Segment, ...]] | None,
    ) -> None:
        """`split` cuts out of a segment the text that came from other kickoffs. A plain crew has none."""
        tasks = [
            TaskProgress(
                capture.TaskChanged(position, "not_run"),
                {field: [piece.holding(text)] for (field, piece), text in zip(AS_WRITTEN.items(), texts, strict=True)},
            )
            for position, texts in enumerate(start.task_texts)
        ]
        self.start, self.placement, self._split = start, placement, split
        self._built: Kickoff | None = None
        self._progress = Progress(start.outline, fixed_wording(start.wording), tasks, placement, notes)
        self._requests = Requests(self._progress, chains)
        self._unfilled = capture.InputsMissing(())
        self._hook_invocations: list[Invocation] = []
        self._edits: list[TextEdit] = []
        self._memory: list[tuple[int, Piece]] = []
        """For each memory record that the kickoff has met: its index in the whole run, and its origin."""
        self._output_label = cache(self._label_output)

    def read(self, event: capture.Event) -> None:
        tasks, self._built = self._progress.tasks, None
        match event:
            case capture.CallStarted():
                self._requests.started(event)
                self._note_preview(event)
            case capture.MessagesEdited():
                self._requests.edited(event)
            case capture.RequestSent():
                self._requests.sent(event)
            case capture.CallEnded():
                self._requests.ended(event)
            case capture.TaskChanged():
                tasks[event.task].state = event
            case capture.ContextGathered():
                tasks[event.task].upstream = list(map(self._as_context, event.outputs))
            case capture.ConversationStarted():
                self._progress.conversations[event.number] = self._conversation(event)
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
                self._recall(event)
            case capture.ToolUseAssumed():
                tasks[event.task].tool_use = event.use
            case capture.InputsMissing():
                self._unfilled = event

    def remember(self, number: int, record: MemoryRecord, writer_name: str) -> None:
        """Take note of the kickoff's next memory record, which is the run's record of this number."""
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
            crew_calls=self._with_state(tuple(self._progress.crew_calls.values())),
            hook_invocations=tuple(self._hook_invocations),
            edits=tuple(self._edits),
        )
        return self._built

    def task(self, at: int) -> TaskRun:
        """Return the run of the task at this position in the crew."""
        progress = self._progress.tasks[at]
        calls = self._with_state(as_asked(tuple(progress.calls.values()), self.placement.kind))
        return progress.frozen(self.start.outline.tasks[at].name, calls, self.placement)

    def _with_state(self, calls: tuple[Call, ...]) -> tuple[Call, ...]:
        if (split := self._split) is None:
            return calls
        return tuple(replace(call, segments=tuple(chain.from_iterable(map(split, call.segments)))) for call in calls)

    def _note_preview(self, call: capture.CallStarted) -> None:
        calls = self._progress.calls_of(call.task)
        if call.task is None or not calls[call.number].is_tool_work:
            return
        results = (each for each in calls[call.number].segments if each.kind == "tool_result" and not each.resent)
        if any(PREVIEW.search(result.text) for result in results):
            note = (
                f"A tool result in {self._progress.outline.node_name(call.task)} was over a quarter of the model's "
                "window, so CrewAI sent a short preview, and a tool with which to read the rest in further calls."
            )
            self._progress.notes[note] = None

    def _as_context(self, output: capture.Upstream) -> Piece:
        source = output.source
        is_skipped = isinstance(source, int) and self._progress.tasks[source].state.status == "skipped"
        label = self._output_label(source, output.is_stale, is_skipped)
        return Piece(output.text, "context", label, self.placement.node(source))

    def _label_output(self, source: NodeId | None, is_stale: bool, is_skipped: bool) -> str:
        if source is None:
            return "output of an earlier kickoff"
        label = f"output of {self._progress.outline.node_name(source)}"
        if isinstance(source, str):
            return f"{label}, outside the crew"
        return f"{label}, left from an earlier kickoff" if is_stale else f"{label}, skipped" if is_skipped else label

    def _conversation(self, event: capture.ConversationStarted) -> Conversation:
        text, wording = "".join(event.context), self._progress.wording
        header = [wording.context_header] if text else []
        if event.kind != "own" or event.task is None:
            delegated = event.kind == "delegated"
            given = Piece(text, "task", "context from the delegating agent" if delegated else "context")
            return Conversation([*header, given] if text else [], delegated=delegated)
        task = self._progress.tasks[event.task]
        pieces = [wording.divider] * (2 * len(task.upstream) - 1)
        pieces[::2] = task.upstream
        if joined(pieces) != text:
            if wording.begins_like(text, "validation_error", "errors"):
                pieces = [Piece(text, "feedback", "the guardrail's complaint and the rejected answer")]
            else:  # a hook has rewritten it
                pieces = search(text, [*task.upstream, wording.divider])
        return Conversation([*header, *pieces], is_retry=any(call.purpose == "task" for call in task.calls.values()))

    def _change_text(self, change: capture.TextChanged) -> None:
        texts = self._progress.tasks[change.task].texts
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
        if change.cause == "planner":
            return Piece("", "task", "crew plan", part="crew_plan")
        if change.cause == "agent":
            return Piece("", "task", "the agent's plan, or the date")
        if change.function is None:
            return Piece("", "task", "changed while the crew ran")
        whose = ", a kickoff hook" if change.owner is None else f" of {self._progress.outline.node_name(change.owner)}"
        return Piece("", "callback", f"added by {change.function.name}{whose}", self.placement.position(change.owner))

    def _recall(self, event: capture.Recalled) -> None:
        conversation, (number, origin) = self._progress.conversations[event.conversation], self._memory[event.record]
        conversation.recalled[origin.holding(event.text)] = Recall(number, event.score)
        # A slice of memory recalls from several scopes, and merges the results best first.
        conversation.recalled = dict(sorted(conversation.recalled.items(), key=lambda entry: -entry[1].score))
