"""The sentences that only a Flow needs: where a step begins, which way a router went, and a fan-out as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from crewviz.analysis.wording import counted
from crewviz.model.trace import Trace
from crewviz.render.routes import quoted, step_name
from crewviz.render.sentence import Sentence, say


def describe_step_start(trace: Trace, position: int) -> Iterator[Sentence]:
    """Yield the words that introduce a Flow's step, if the task at `position` is the step's first."""
    index = trace.tasks[position].step
    if index is not None and (step := trace.steps[index]).tasks[:1] == (position,):
        visit = f", visit {step.visit}" * (step.visit > 1)
        yield say("Step **{}**" + visit + ":", step_name(trace, step.flow, step.name))


def describe_step_end(trace: Trace, positions: Sequence[int]) -> Iterator[Sentence]:
    """Yield sentences on the routes taken and loops cut after a step, if `positions` has the step's last task.

    They also cover the steps that follow it and have no task of their own.
    """
    index = trace.tasks[positions[0]].step
    if index is None or trace.steps[index].tasks[-1] not in positions:
        return
    for at, step in enumerate(trace.steps[index:], index):
        if at > index and step.tasks:
            return
        if step.route is not None:
            template = "Then **{}** is made to take {}." if step.is_steered else "Then **{}** takes {}."
            yield say(template, step.name, quoted(step.route))
        for cut in trace.cut_loops:
            if cut.after == at:
                yield say("The loop is cut here: **{}** has had its {}.", cut.name, counted(cut.visits, "visit"))


def describe_fan_out(trace: Trace, members: Sequence[int], name: str) -> Sentence:
    """Return a sentence on how often a fan-out's task ran, and how many tokens it sent in all."""
    tokens = sum(trace.tasks[member].billed_input_tokens for member in members)
    return say("**{}** runs **{}** times, and sends **{}** tokens in all.", name, len(members), tokens)


def summarise_flow(trace: Trace) -> Sentence:
    """Return sentences on a Flow's kickoffs and input tokens, and on the step that sent the most."""
    if not trace.calls:
        return say("The Flow ran {}, and called no model.", counted(len(trace.steps), "step"))
    sent = Counter[tuple[int, str]]()
    for step in trace.steps:
        sent[step.flow, step.name] += sum(trace.tasks[task].billed_input_tokens for task in step.tasks)
    [(largest, tokens)] = sent.most_common(1)
    same = [step for step in trace.steps if (step.flow, step.name) == largest]
    kickoffs = counted(len(trace.kickoffs), "kickoff")
    told = say("The Flow made {}, which sent **{}** input tokens.", kickoffs, trace.billed_input_tokens)
    if tokens == trace.billed_input_tokens:
        return told
    visits = f" over {len(same)} visits" * (len(same) > 1)
    return told + say("Step **{}** sends the most: **{}**" + visits + ".", step_name(trace, *largest), tokens)
