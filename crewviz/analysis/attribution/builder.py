"""Reads a capture's events in order, and builds the trace."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from crewviz.analysis.attribution.authorship import after_edit
from crewviz.analysis.attribution.chains import Chains
from crewviz.analysis.attribution.embeddings import by_model
from crewviz.analysis.attribution.fixed_wording import fixed_wording
from crewviz.analysis.attribution.pieces import Piece, joined, search
from crewviz.analysis.attribution.progress import AS_WRITTEN, Conversation, Progress, TaskProgress
from crewviz.analysis.attribution.requests import Requests
from crewviz.analysis.prices import with_price
from crewviz.analysis.tokens import count_tokens, is_exact_for
from crewviz.analysis.tool_use import PREVIEW
from crewviz.model import capture
from crewviz.model.outline import NodeId
from crewviz.model.price import Embeddings, ModelFacts
from crewviz.model.trace import Invocation, MemoryRecord, Recall, TextEdit, Trace


class TraceBuilder:
    def __init__(self, start: capture.KickoffStarted, chains: Chains | None = None) -> None:
        tasks = [
            TaskProgress(
                capture.TaskChanged(position, "not_run"),
                {field: [piece.holding(text)] for (field, piece), text in zip(AS_WRITTEN.items(), texts, strict=True)},
            )
            for position, texts in enumerate(start.task_texts)
        ]
        self._start = start
        self._end = capture.KickoffEnded("running")
        self._progress = Progress(start.outline, fixed_wording(start.wording), tasks)
        self._requests = Requests(self._progress, chains or Chains({}))
        self._unfilled = capture.InputsMissing(())
        self._version_caveat: str | None = None
        self._hook_invocations: list[Invocation] = []
        self._edits: list[TextEdit] = []
        self._memory: list[MemoryRecord] = []
        self._models: dict[tuple[str, str], ModelFacts] = {}
        self._embeddings: list[Embeddings] = []
        self._output_label = cache(self._label_output)

    def read(self, event: capture.Event) -> None:
        tasks = self._progress.tasks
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
            case capture.Remembered():
                self._memory.append(event.record)
            case capture.Recalled():
                self._recall(event)
            case capture.ModelSeen():
                facts = with_price(event.facts, self._start.time)
                self._models[facts.name, facts.provider] = replace(facts, counts_exactly=is_exact_for(facts.name))
            case capture.Embedded():
                self._embeddings.append(event.request)
            case capture.ToolUseAssumed():
                tasks[event.task].tool_use = event.use
            case capture.InputsMissing():
                self._unfilled = event
            case capture.Noted():
                self._progress.notes[event.sentence] = None
            case capture.VersionDiffers():
                self._version_caveat = event.caveat
                self._progress.notes[event.caveat] = None
            case capture.KickoffEnded():
                self._end = event

    def trace(self) -> Trace:
        start, progress = self._start, self._progress
        return Trace(
            outline=start.outline,
            tasks=tuple(task.frozen(own.name) for task, own in zip(progress.tasks, start.outline.tasks, strict=True)),
            origin="rehearsal" if start.is_rehearsal else "recording",
            status=self._end.status,
            error=self._end.error,
            inputs=start.inputs,
            missing_inputs=self._unfilled.names,
            unseen_inputs=self._unfilled.unseen,
            crew_calls=tuple(progress.crew_calls.values()),
            hook_invocations=tuple(self._hook_invocations),
            edits=tuple(self._edits),
            memory=tuple(self._memory),
            models=tuple(self._models[name] for name in sorted(self._models)),
            notes=tuple(progress.notes),
            is_partial=start.is_partial,
            context_header_tokens=count_tokens(progress.wording.context_header.text),
            divider_tokens=count_tokens(progress.wording.divider.text),
            crewai_version=start.crewai_version,
            version_caveat=self._version_caveat,
            id=start.id,
            started=start.time,
            embeddings=by_model(self._embeddings, start.time),
        )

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
        return Piece(output.text, "context", self._output_label(source, output.is_stale, is_skipped), source)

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
            edit = TextEdit(change.task, change.field, joined(pieces), change.text, change.function, change.owner)
            self._edits.append(edit)

    def _editor(self, change: capture.TextChanged) -> Piece:
        if change.cause == "planner":
            return Piece("", "task", "crew plan", part="crew_plan")
        if change.cause == "agent":
            return Piece("", "task", "the agent's plan, or the date")
        if change.function is None:
            return Piece("", "task", "changed while the crew ran")
        whose = ", a kickoff hook" if change.owner is None else f" of {self._progress.outline.node_name(change.owner)}"
        return Piece("", "callback", f"added by {change.function.name}{whose}", change.owner)

    def _recall(self, event: capture.Recalled) -> None:
        conversation, record = self._progress.conversations[event.conversation], self._memory[event.record]
        label = "an earlier run" if record.earlier_run else "saved by a kickoff hook"
        if record.writer is not None:
            label = f"saved by {self._progress.outline.node_name(record.writer)}"
        conversation.recalled[Piece(event.text, "memory", label, record.writer)] = Recall(event.record, event.score)
        # A slice of memory recalls from several scopes, and merges the results best first.
        conversation.recalled = dict(sorted(conversation.recalled.items(), key=lambda entry: -entry[1].score))
