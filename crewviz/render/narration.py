"""The sentence for each step of the animation, made from what the run showed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from crewviz.analysis.context_rule import context_sources, parallel_batches
from crewviz.analysis.wording import counted, listing
from crewviz.model.calls import Call, Segment
from crewviz.model.outline import NodeId
from crewviz.model.trace import Firing, Trace
from crewviz.render.cast import Cast
from crewviz.render.flow_narration import fan_out, flow_summary, step_closing, step_opening
from crewviz.render.lenses import SWITCHES, Lens, edited_output, firings_of, is_used, outcome
from crewviz.render.sentence import Sentence, say
from crewviz.render.state import StateTraffic
from crewviz.render.theme import shorten
from crewviz.render.tool_rounds import rounds_of, told_rounds

_ANSWERING = ("task", "tool_round", "retry", "conversion")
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


def parts(call: Call | None, kind: str) -> list[Segment]:
    return [segment for segment in call.segments if segment.kind == kind] if call else []


def inherited(call: Call | None) -> list[Segment]:
    """Earlier calls that the provider puts before this one, under `auto_chain`."""
    return [segment for segment in parts(call, "history") if segment.source is not None]


def tokens_of(things: Iterable[Segment]) -> int:
    return sum(segment.tokens for segment in things)


def earlier_output_tokens(trace: Trace) -> int:
    """Input tokens that are another task's output, counted each time that they are sent."""
    return sum(
        segment.tokens
        for call in trace.calls
        for segment in call.segments
        if (segment.kind == "context" and segment.source != call.task)
        or (segment.kind == "state" and segment.source is not None)
    )


def readers_of(trace: Trace, position: int) -> list[int]:
    """The tasks that were given this one's output in this run."""
    if trace.tasks[position].status != "completed":
        return []
    tasks = trace.outline.tasks
    later = range(position + 1, len(tasks))
    return [other for other in later if position in context_sources(tasks, other) and trace.tasks[other].first_prompt]


class Narrator:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._outline = trace.outline
        self._batches = {position: batch for batch in parallel_batches(trace.outline.tasks) for position in batch}
        self._cast, self._traffic = Cast(trace), StateTraffic(trace)
        self._name_counts = Counter(map(self._short_name, range(len(trace.tasks))))

    def story(self, lens: Lens) -> list[Sentence]:
        """One sentence for each task, and a last one for the resting picture."""
        positions = range(len(self._trace.tasks))
        if not is_used(self._trace, lens):
            return [self.summary(lens)] * (len(positions) + 1)
        tell: Callable[[int], Iterator[Sentence]] = {
            "all": self._everything,
            "context": self._context,
            "pydantic": self._pydantic,
            "memory": self._memory,
            "callbacks": self._callbacks,
            "state": self._own_state,
        }[lens]
        steps = [self._absence(position) or sum(tell(position), Sentence()) for position in positions]
        return [*steps, self.summary(lens)]

    def summary(self, lens: Lens) -> Sentence:
        if not is_used(self._trace, lens):
            return say(f"{SWITCHES[lens].absent} {SWITCHES[lens].hint}")
        return {
            "all": self._all_summary,
            "context": self._context_summary,
            "pydantic": self._pydantic_summary,
            "memory": self._memory_summary,
            "callbacks": self._callbacks_summary,
            "state": self._state_summary,
        }[lens]()

    def stack_stories(self) -> dict[int, dict[Lens, Sentence]]:
        """For each fan-out while it is one stack, by its first task."""
        stories: dict[int, dict[Lens, Sentence]] = {}
        for lead, members in self._cast.fan_outs.items():
            whole = fan_out(self._trace, members, self._short_name(lead))
            told = self._traffic.told(members, say("It"), self._names)
            everything = [*step_opening(self._trace, lead), whole, *told, *step_closing(self._trace, members)]
            stories[lead] = {"all": sum(everything, Sentence())}
            if is_used(self._trace, "state"):
                subject = say("Over {} runs, **{}**", len(members), self._short_name(lead))
                stories[lead]["state"] = sum(self._state(members, subject), Sentence())
        return stories

    def _own_state(self, position: int) -> Iterator[Sentence]:
        return self._state([position], say("**{}**", self._name(position)))

    def _state_summary(self) -> Sentence:
        return self._traffic.summary(self._names)

    def _state(self, positions: Sequence[int], subject: Sentence) -> Iterator[Sentence]:
        yield from list(self._traffic.told(positions, subject, self._names)) or [
            subject + say("gets nothing from the state.")
        ]
        yield from self._traffic.passed_on(positions, self._names)

    def _name(self, node: NodeId) -> str:
        name = self._short_name(node)
        return f"{node + 1} {name}" if isinstance(node, int) and self._name_counts[name] > 1 else name

    def _short_name(self, node: NodeId) -> str:
        return shorten(self._outline.node_name(node), 36)

    def _names(self, nodes: Iterable[NodeId | None]) -> str:
        stacks: dict[NodeId, list[NodeId]] = {}
        for node in dict.fromkeys(nodes):
            if node is not None:
                stacks.setdefault(self._cast.lead(node), []).append(node)
        names = [
            self._name(first) if not rest else f"{self._short_name(first)} × {len(rest) + 1}"
            for first, *rest in list(stacks.values())[:4]
        ]
        return listing([*names, *[""] * (len(stacks) - 4)])

    def _absence(self, position: int) -> Sentence | None:
        run, name = self._trace.tasks[position], self._name(position)
        if run.status == "skipped":
            tested = self._name(max(position - 1, 0))
            return say("**{}** is skipped: its condition said no to the output of **{}**.", name, tested)
        if run.status == "failed":
            return say("**{}** failed: {}", name, run.error or self._trace.error or "the cause was not recorded.")
        if run.status == "running" and not run.calls:
            return say("**{}** has started.", name)
        if run.status == "not_run":
            waiting = self._trace.status == "running"
            return say("**{}** has not started yet." if waiting else "**{}** never ran: the run stopped first.", name)
        return None

    def _everything(self, position: int) -> Iterator[Sentence]:
        run, task = self._trace.tasks[position], self._outline.tasks[position]
        yield from step_opening(self._trace, position)
        has_context = bool(self._outputs_in(run.first_prompt))
        subject = say("It also") if has_context else say("**{}**", self._name(position))
        told = list(self._traffic.told([position], subject, self._names))
        if has_context or not told:
            yield self._wiring(position)
        yield from told
        yield from self._inheritance(position)
        if len(batch := self._batches.get(position, ())) > 1:
            yield say("It runs alongside **{}**.", self._names(other for other in batch if other != position))
        elif task.conditional:
            tested = any(firing.ran and firing.function.kind == "condition" for firing in run.firings)
            yield say("Its condition let it run." if tested else "Its condition is assumed to hold.")
        if run.recalls:
            yield say("Memory adds {}.", counted(len(run.recalls), "record"))
        if rounds := rounds_of(run):
            yield told_rounds(rounds, len(rounds) > 1)
        if others := [call for call in run.calls if call is not run.first_prompt and call.purpose != "tool_round"]:
            tokens = sum(call.input_tokens for call in others)
            yield say("Another **{}** tokens go out in {}.", tokens, counted(len(others), "more call"))
        yield from step_closing(self._trace, [position])

    def _wiring(self, position: int) -> Sentence:
        task, name = self._outline.tasks[position], self._name(position)
        prompt = self._trace.tasks[position].first_prompt
        if prompt is None:
            return say("**{}** has no ordinary task prompt, so no call holds earlier output.", name)
        context, total = self._outputs_in(prompt), prompt.input_tokens
        if context and task.context_mode == "explicit":
            sources = self._names(segment.source for segment in context)
            template = "**{}** lists **{}** in `context`, and gets just that: **{}** of its {} tokens."
            return say(template, name, sources, tokens_of(context), total)
        if context:
            what = "the one earlier output" if len(context) == 1 else f"all {len(context)} earlier outputs"
            if len(context) < len(parts(prompt, "context")):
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
        result = "CrewAI pastes in nothing" if inherited(prompt) else "it gets no earlier output"
        return say(f"**{{}}** {why}, so {result}: its prompt is **{{}}** tokens.", name, total)

    def _inheritance(self, position: int) -> Iterator[Sentence]:
        if chained := [each for each in inherited(self._trace.tasks[position].first_prompt) if each.source != position]:
            template = "Whatever `context` says, `auto_chain` brings in the calls of **{}**: **{}** tokens."
            yield say(template, self._names(each.source for each in chained), tokens_of(chained))

    def _outputs_in(self, prompt: Call | None) -> list[Segment]:
        """Without the empty slots that skipped tasks leave."""
        return [
            segment
            for segment in parts(prompt, "context")
            if segment.tokens
            or not isinstance(segment.source, int)
            or self._trace.tasks[segment.source].status != "skipped"
        ]

    def _context(self, position: int) -> Iterator[Sentence]:
        yield self._wiring(position)
        yield from self._inheritance(position)
        if readers := readers_of(self._trace, position):
            yield say("Its own output goes on to **{}**.", self._names(readers))
        elif position < len(self._trace.tasks) - 1 and self._trace.status == "completed":
            has_other_ways = self._trace.flows or inherited(self._trace.tasks[position + 1].first_prompt)
            yield say("No task gets its output as `context`." if has_other_ways else "No task reads its output.")

    def _pydantic(self, position: int) -> Iterator[Sentence]:
        run, name = self._trace.tasks[position], self._name(position)
        model = self._outline.tasks[position].output_model
        typed = [
            segment
            for segment in parts(run.first_prompt, "context")
            if isinstance(segment.source, int) and self._outline.tasks[segment.source].output_model
        ]
        if typed:
            template = "**{}** gets the answer of **{}** as **{}** tokens of plain text, never as an object."
            yield say(template, name, self._names(segment.source for segment in typed), tokens_of(typed))
        if model:
            schema = parts(run.first_prompt, "schema")
            beside = tokens_of(segment for segment in schema if segment.message is None)
            template = "**{}** must answer as `{}`. The schema costs **{}** tokens in the prompt"
            template += ", and **{}** more beside it as `response_format`." if beside else "."
            yield say(template, name, model.name, tokens_of(schema) - beside, beside)
            if conversions := sum(call.purpose == "conversion" for call in run.calls):
                yield say("Making the answer fit took {}.", counted(conversions, "conversion call"))
        if not typed and not model:
            yield say("**{}** has no output model, and reads no typed answer.", name)

    def _memory(self, position: int) -> Iterator[Sentence]:
        run, name = self._trace.tasks[position], self._name(position)
        recalled = [self._trace.memory[recall.record] for recall in run.recalls]
        if recalled:
            writers = [self._names(record.writer for record in recalled)]
            writers += ["an earlier run"] * any(record.earlier_run for record in recalled)
            isolated = self._outline.tasks[position].context_mode == "none"
            template = "**{}** recalls {} saved by **{}**" + (", despite its empty `context`." if isolated else ".")
            yield say(template, name, counted(len(recalled), "record"), " and ".join(filter(None, writers)) or "a hook")
        else:
            yield say("**{}** recalls nothing.", name)
        if saved := sum(record.writer == position for record in self._trace.memory):
            yield say("It saves {}.", counted(saved, "record"))
        if hidden := [call for call in run.calls if call.purpose == "memory"]:
            tokens = sum(call.input_tokens for call in hidden)
            yield say("Memory makes {}: **{}** tokens.", counted(len(hidden), "hidden call"), tokens)

    def _callbacks(self, position: int) -> Iterator[Sentence]:
        run, name = self._trace.tasks[position], self._name(position)
        firings = firings_of(self._trace, position)
        edits = [edit for edit in self._trace.edits if position in (edit.task, edit.source)]
        if not firings and not edits:
            yield say("**{}** has no callback or guardrail.", name)
            return
        yield say("**{}**:", name)
        told = dict.fromkeys((outcome(firing), firing.function.name) for firing in firings)
        yield from (say(_OUTCOMES[result], shorten(function, 30)) for result, function in list(told)[:3])
        retries = [call for call in run.calls if call.purpose == "retry"]
        if retries and (lost := lost_context(run.first_prompt, retries[0])):
            yield say("The retry loses its **{}** tokens of context.", tokens_of(lost))
        for edit in edits[:1]:
            editor = edit.function.name if edit.function else "some code"
            yield say("`{}` rewrote the {} of **{}**.", editor, edit.field.replace("_", " "), self._name(edit.task))

    def _all_summary(self) -> Sentence:
        trace = self._trace
        if trace.status != "completed":
            active = [index for index, run in enumerate(trace.tasks) if run.status in ("failed", "running")]
            verb = {"running": "is", "failed": "stopped", "interrupted": "was interrupted"}[trace.status]
            if active:
                return say(
                    "The run {} at **{}**, after **{}** input tokens.", verb, self._names(active), trace.input_tokens
                )
            place = "between tasks" if trace.calls else "at its start"
            return say("The run {} {}, after **{}** input tokens.", verb, place, trace.input_tokens)
        prompts = [(index, run.first_prompt.input_tokens) for index, run in enumerate(trace.tasks) if run.first_prompt]
        total = say("In all, {} sent **{}** input tokens.", counted(len(trace.calls), "call"), trace.input_tokens)
        total = flow_summary(trace) if trace.flows else total
        rounds = [rounds_of(run) for run in trace.tasks]
        if any(rounds):
            every = [each for task in rounds for each in task]
            return total + told_rounds(every, max(map(len, rounds)) > 1)
        if trace.flows:
            return total
        if others := len(trace.calls) - len(prompts):
            tokens = trace.input_tokens - sum(size for _, size in prompts)
            total = say("Another **{}** tokens go out in {}.", tokens, counted(others, "more call"))
        if len(prompts) < 2:
            return say("The run sent **{}** input tokens in {}.", trace.input_tokens, counted(len(trace.calls), "call"))
        (first, start), (largest, peak) = prompts[0], max(prompts, key=lambda prompt: prompt[1])
        if largest == first:
            return say("No prompt is larger than the first: **{}** tokens, at **{}**.", peak, self._name(first)) + total
        template = "Prompts grow from **{}** tokens at **{}** to **{}** at **{}**."
        return say(template, start, self._name(first), peak, self._name(largest)) + total

    def _context_summary(self) -> Sentence:
        sentence, unfed = Sentence(), []
        edges: dict[str, list[Segment]] = {"explicit": [], "implicit": []}
        for position, (task, run) in enumerate(zip(self._outline.tasks, self._trace.tasks, strict=True)):
            context = self._outputs_in(run.first_prompt)
            edges["explicit" if task.context_mode == "explicit" else "implicit"] += context
            if run.first_prompt and not context and not inherited(run.first_prompt):
                unfed.append(position)
        for kind, segments in edges.items():
            if segments:
                sentence += say(
                    "**{}** tokens travel on {}.", tokens_of(segments), counted(len(segments), f"{kind} edge")
                )
        if chained := tokens_of(each for run in self._trace.tasks for each in inherited(run.first_prompt)):
            sentence += say("`auto_chain` carries **{}** tokens from task to task.", chained)
        nothing = "No context reaches **{}**." if self._trace.flows else "Nothing reaches **{}**."
        return sentence + say(nothing, self._names(unfed)) if unfed else sentence

    def _pydantic_summary(self) -> Sentence:
        typed = [position for position, task in enumerate(self._outline.tasks) if task.output_model]
        # Memory's and a guardrail's calls send schemas too, but their own.
        calls = (call for position in typed for call in self._trace.tasks[position].calls if call.purpose in _ANSWERING)
        schema = sum(tokens_of(parts(call, "schema")) for call in calls)
        template = (
            "Typing the output of **{}** costs **{}** tokens of schema. Only text travels; the object stays in Python."
        )
        return say(template, self._names(typed), schema)

    def _memory_summary(self) -> Sentence:
        trace = self._trace
        hidden = [call for call in trace.calls if call.purpose == "memory"]
        return say(
            "Memory holds {} and makes {}, with no edge in your code. Its {} cost **{}** tokens.",
            counted(len(trace.memory), "record"),
            counted(sum(len(run.recalls) for run in trace.tasks), "recall"),
            counted(len(hidden), "hidden call"),
            sum(call.input_tokens for call in hidden),
        )

    def _callbacks_summary(self) -> Sentence:
        trace = self._trace
        firings: Sequence[Firing] = [
            *trace.hook_firings,
            *(firing for position in range(len(trace.tasks)) for firing in firings_of(trace, position)),
        ]
        if not any(firing.ran for firing in firings) and not trace.edits:
            advice = " Pass `run_callbacks=True` to see what they do." if trace.origin == "rehearsal" else ""
            return say("None of your functions ran." + advice)
        counts = {
            "skipped task": sum(run.status == "skipped" for run in trace.tasks),
            "output edit": sum(map(edited_output, firings)),
            "task edit": len(trace.edits),
            "rejected answer": sum(outcome(firing) == "rejected" for firing in firings),
            "ignored return value": sum(firing.ignored_return is not None for firing in firings),
        }
        effects = listing(counted(count, noun) for noun, count in counts.items() if count) or "no change to any prompt"
        return say("Your functions fired {}: **{}**.", counted(sum(firing.ran for firing in firings), "time"), effects)


def lost_context(first: Call | None, retry: Call) -> list[Segment]:
    """The earlier outputs that the first prompt held and a retry does not."""
    kept = {segment.source for segment in parts(retry, "context")}
    return [segment for segment in parts(first, "context") if segment.source not in kept]
