"""The sentence for each step of the animation, made from what the run showed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from crewviz.analysis.context_rule import parallel_batches
from crewviz.analysis.import_notes import hides_memory
from crewviz.analysis.wording import counted
from crewviz.model.trace import Trace
from crewviz.render.flow_narration import describe_fan_out, describe_step_end, describe_step_start
from crewviz.render.lenses import Lens, invocations_of, is_used, outcome
from crewviz.render.prompt_parts import (
    chained_history,
    context_outputs,
    describe_heavy_result,
    describe_rounds,
    lost_context,
    readers_of,
    rounds_of,
    segments_of_kind,
    tokens_of,
)
from crewviz.render.sentence import Sentence, say
from crewviz.render.state import StateTransfers
from crewviz.render.summaries import summarise_run
from crewviz.render.task_labels import TaskLabels
from crewviz.render.theme import shorten
from crewviz.render.usage import Usage

_OUTCOMES = {
    "not run": "`{}` was not run, so any change it makes is missing here.",
    "raised": "`{}` raised an error.",
    "said run": "The condition `{}` let it run.",
    "said skip": "The condition `{}` skipped it.",
    "rejected": "The guardrail `{}` rejected an answer.",
    "edited": "`{}` edited the output, and the edit travels.",
    "return ignored": "`{}` returned a value, which CrewAI ignored.",
    "object only": "`{}` changed only the typed object, which does not travel.",
    "passed": "The guardrail `{}` passed the answer.",
    "ran": "`{}` ran and left the output as it was.",
}


class Narrator:
    """The writer of the sentences that explain a run: one for each task, and a summary, under each lens."""

    def __init__(self, trace: Trace, usage: Usage | None = None) -> None:
        self._trace, self._usage = trace, usage or Usage(trace)
        self._outline = trace.outline
        self._batches = {position: batch for batch in parallel_batches(trace.outline.tasks) for position in batch}
        self._labels, self._transfers = TaskLabels(trace), StateTransfers(trace)

    def story(self, lens: Lens) -> list[Sentence]:
        """Return one sentence for each task, and then the summary of the whole run."""
        positions = range(len(self._trace.tasks))
        if not (self._usage.rows if lens == "used" else is_used(self._trace, lens)):
            return [self.summary(lens)] * (len(positions) + 1)
        tell: Callable[[int], Iterator[Sentence]] = {
            "all": self._describe_all,
            "context": self._describe_context,
            "pydantic": self._describe_pydantic,
            "memory": self._describe_memory,
            "callbacks": self._describe_callbacks,
            "state": self._describe_task_state,
            "used": lambda position: iter([self._usage.describe(position)]),
        }[lens]
        steps = [self._describe_if_unfinished(position) or sum(tell(position), Sentence()) for position in positions]
        return [*steps, self.summary(lens)]

    def summary(self, lens: Lens) -> Sentence:
        """Return the sentence that sums up the whole run under a lens."""
        if lens == "used":
            return self._usage.summary()
        return summarise_run(self._trace, self._labels, lens)

    def stack_stories(self) -> dict[int, dict[Lens, Sentence]]:
        """Return each fan-out's sentences, by lens, for when it is drawn as one stack. The key is its first task."""
        stories: dict[int, dict[Lens, Sentence]] = {}
        for lead, members in self._labels.fan_outs.items():
            whole = describe_fan_out(self._trace, members, self._labels.short_name(lead))
            told = self._transfers.describe_incoming(members, say("It"), self._labels.names)
            everything = [
                *describe_step_start(self._trace, lead),
                whole,
                *told,
                *describe_step_end(self._trace, members),
            ]
            stories[lead] = {"all": sum(everything, Sentence())}
            if is_used(self._trace, "state"):
                subject = say("Over {} runs, **{}**", len(members), self._labels.short_name(lead))
                stories[lead]["state"] = sum(self._describe_state(members, subject), Sentence())
        return stories

    def _describe_task_state(self, position: int) -> Iterator[Sentence]:
        """Yield one task's sentences for the state lens."""
        return self._describe_state([position], say("**{}**", self._labels.name(position)))

    def _describe_state(self, positions: Sequence[int], subject: Sentence) -> Iterator[Sentence]:
        """Yield sentences on what tasks get from a Flow's state, and where their answers go through it."""
        yield from list(self._transfers.describe_incoming(positions, subject, self._labels.names)) or [
            subject + say("gets nothing from the state.")
        ]
        yield from self._transfers.describe_outgoing(positions, self._labels.names)

    def _describe_if_unfinished(self, position: int) -> Sentence | None:
        """Return a sentence for a task that was skipped, failed or has made no call yet. Otherwise return None."""
        run, name = self._trace.tasks[position], self._labels.name(position)
        if run.status == "skipped":
            tested = self._labels.name(max(position - 1, 0))
            return say("**{}** is skipped: its condition said no to the output of **{}**.", name, tested)
        if run.status == "failed":
            return say("**{}** failed: {}", name, run.error or self._trace.error or "the cause was not recorded.")
        if run.status == "running" and not run.calls:
            return say("**{}** has started.", name)
        if run.status == "not_run":
            waiting = self._trace.status == "running"
            return say("**{}** has not started yet." if waiting else "**{}** never ran: the run stopped first.", name)
        return None

    def _describe_all(self, position: int) -> Iterator[Sentence]:
        """Yield a task's sentences for the "all" lens: its context, state, memory, tool rounds and other calls."""
        run, task = self._trace.tasks[position], self._outline.tasks[position]
        yield from describe_step_start(self._trace, position)
        has_context = bool(context_outputs(self._trace, run.first_prompt))
        subject = say("It also") if has_context else say("**{}**", self._labels.name(position))
        told = list(self._transfers.describe_incoming([position], subject, self._labels.names))
        if has_context or not told:
            yield self._describe_wiring(position)
        yield from told
        yield from self._describe_auto_chain(position)
        if len(batch := self._batches.get(position, ())) > 1:
            yield say("It runs alongside **{}**.", self._labels.names(other for other in batch if other != position))
        elif task.conditional:
            tested = any(invocation.ran and invocation.function.kind == "condition" for invocation in run.invocations)
            yield say("Its condition let it run." if tested else "Its condition is assumed to hold.")
        at_first = min(len(segments_of_kind(run.first_prompt, "memory")), len(run.recalls))
        if at_first:
            yield say("Memory adds {}.", counted(at_first, "record"))
        if later := len(run.recalls) - at_first:
            yield say("A later call recalls {}.", counted(later, "more record" if at_first else "record"))
        if rounds := rounds_of(run):
            yield describe_heavy_result(run, run.input_tokens) or describe_rounds(rounds, len(rounds) > 1)
        if others := [call for call in run.calls if call is not run.first_prompt and call.purpose != "tool_round"]:
            tokens = sum(call.input_tokens for call in others)
            yield say("Another **{}** tokens go out in {}.", tokens, counted(len(others), "more call"))
        yield from describe_step_end(self._trace, [position])

    def _describe_wiring(self, position: int) -> Sentence:
        """Return a sentence on which earlier outputs a task's first prompt holds, and why."""
        task, name = self._outline.tasks[position], self._labels.name(position)
        prompt = self._trace.tasks[position].first_prompt
        if prompt is None:
            return say("**{}** has no ordinary task prompt, so no call holds earlier output.", name)
        context, total = context_outputs(self._trace, prompt), prompt.input_tokens
        if task.context_is_inferred and (context or position > task.crew_start):
            sources = self._labels.names(segment.source for segment in context)
            if not context:
                return say("The prompt of **{}** is **{}** tokens, and holds no earlier task's output.", name, total)
            return say(
                "The prompt of **{}** holds the output of **{}**: **{}** of its {} tokens.",
                name,
                sources,
                tokens_of(context),
                total,
            )
        if context and task.context_mode == "explicit":
            sources = self._labels.names(segment.source for segment in context)
            template = "**{}** lists **{}** in `context`, and gets just that: **{}** of its {} tokens."
            return say(template, name, sources, tokens_of(context), total)
        if context:
            what = "the one earlier output" if len(context) == 1 else f"all {len(context)} earlier outputs"
            if len(context) < len(segments_of_kind(prompt, "context")):
                what += " (a skipped task has none)"
            template = "**{}** sets no `context`, so CrewAI pastes in {}: **{}** of its {} tokens."
            return say(template, name, what, tokens_of(context), total)
        if task.context_mode == "explicit":
            why = "lists only tasks that have no output"
        elif self._trace.flows and position == task.crew_start:
            return say("**{}** starts a kickoff, so it has no `context`: its prompt is **{}** tokens.", name, total)
        elif position == 0:
            why = "runs first"
        elif task.context_mode == "none":
            why = "has an empty `context`"
        elif task.is_async:
            why = "is async and sets no `context`"
        else:
            why = "finds nothing to paste in"
        result = "CrewAI pastes in nothing" if chained_history(prompt) else "it gets no earlier output"
        return say(f"**{{}}** {why}, so {result}: its prompt is **{{}}** tokens.", name, total)

    def _describe_auto_chain(self, position: int) -> Iterator[Sentence]:
        """Yield a sentence on the other tasks' calls that `auto_chain` puts in a task's prompt, if any."""
        if chained := [
            each for each in chained_history(self._trace.tasks[position].first_prompt) if each.source != position
        ]:
            template = "Whatever `context` says, `auto_chain` brings in the calls of **{}**: **{}** tokens."
            yield say(template, self._labels.names(each.source for each in chained), tokens_of(chained))

    def _describe_context(self, position: int) -> Iterator[Sentence]:
        """Yield a task's sentences for the context lens: what it receives, and who receives its output."""
        yield self._describe_wiring(position)
        yield from self._describe_auto_chain(position)
        if readers := readers_of(self._trace, position):
            yield say("Its own output goes on to **{}**.", self._labels.names(readers))
        elif position < len(self._trace.tasks) - 1 and self._trace.status == "completed":
            has_other_ways = self._trace.flows or chained_history(self._trace.tasks[position + 1].first_prompt)
            yield say("No task gets its output as `context`." if has_other_ways else "No task reads its output.")

    def _describe_pydantic(self, position: int) -> Iterator[Sentence]:
        """Yield a task's sentences for the pydantic lens: the typed answers that it reads, and its schema's cost."""
        run, name = self._trace.tasks[position], self._labels.name(position)
        model = self._outline.tasks[position].output_model
        typed = [
            segment
            for segment in segments_of_kind(run.first_prompt, "context")
            if isinstance(segment.source, int) and self._outline.tasks[segment.source].output_model
        ]
        if typed:
            template = "**{}** gets the answer of **{}** as **{}** tokens of plain text, never as an object."
            yield say(template, name, self._labels.names(segment.source for segment in typed), tokens_of(typed))
        if model:
            schema = segments_of_kind(run.first_prompt, "schema")
            beside = tokens_of(segment for segment in schema if segment.message is None)
            template = "**{}** must answer as `{}`. The schema costs **{}** tokens in the prompt"
            template += ", and **{}** more beside it as `response_format`." if beside else "."
            yield say(template, name, model.name, tokens_of(schema) - beside, beside)
            if conversions := sum(call.purpose == "conversion" for call in run.calls):
                yield say("Making the answer fit took {}.", counted(conversions, "conversion call"))
        if not typed and not model:
            yield say("**{}** has no output model, and reads no typed answer.", name)

    def _describe_memory(self, position: int) -> Iterator[Sentence]:
        """Yield a task's sentences for the memory lens: what it recalls and saves, and memory's own calls."""
        run, name = self._trace.tasks[position], self._labels.name(position)
        recalled = [self._trace.memory[recall.record] for recall in run.recalls]
        if recalled:
            writers = [self._labels.names(record.writer for record in recalled)]
            writers += ["an earlier run"] * any(record.earlier_run for record in recalled)
            isolated = self._outline.tasks[position].context_mode == "none"
            template = "**{}** recalls {} saved by **{}**" + (", despite its empty `context`." if isolated else ".")
            yield say(template, name, counted(len(recalled), "record"), " and ".join(filter(None, writers)) or "a hook")
        elif hides_memory(self._trace):
            held = tokens_of(segments_of_kind(run.first_prompt, "memory"))
            yield say("The prompt of **{}** holds **{}** tokens of memories.", name, held)
        else:
            yield say("**{}** recalls nothing.", name)
        if saved := sum(record.writer == position for record in self._trace.memory):
            yield say("It saves {}.", counted(saved, "record"))
        if hidden := [call for call in run.calls if call.purpose == "memory"]:
            tokens = sum(call.input_tokens for call in hidden)
            yield say("Memory makes {}: **{}** tokens.", counted(len(hidden), "hidden call"), tokens)

    def _describe_callbacks(self, position: int) -> Iterator[Sentence]:
        """Yield a task's sentences for the callbacks lens: what each of the user's functions did."""
        run, name = self._trace.tasks[position], self._labels.name(position)
        invocations = invocations_of(self._trace, position)
        edits = [edit for edit in self._trace.edits if position in (edit.task, edit.source)]
        if not invocations and not edits:
            yield say("**{}** has no callback or guardrail.", name)
            return
        yield say("**{}**:", name)
        told = dict.fromkeys((outcome(invocation), invocation.function.name) for invocation in invocations)
        yield from (say(_OUTCOMES[result], shorten(function, 30)) for result, function in list(told)[:3])
        retries = [call for call in run.calls if call.purpose == "retry"]
        if retries and (lost := lost_context(run.first_prompt, retries[0])):
            yield say("The retry loses its **{}** tokens of context.", tokens_of(lost))
        for edit in edits[:1]:
            editor = edit.function.name if edit.function else "some code"
            yield say(
                "`{}` rewrote the {} of **{}**.", editor, edit.field.replace("_", " "), self._labels.name(edit.task)
            )
