"""Checks on a Flow: its labels, its joins and its state."""

from __future__ import annotations

import re
from collections.abc import Iterator

from crewviz.analysis.checks.checked_run import CheckedRun, finding
from crewviz.analysis.wording import counted, did_you_mean, listing, quote
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.flow import FlowOutline, Step, StepOutline
from crewviz.model.trace import Trace

_MEANS_THE_END = re.compile(
    r"(done|end(ed)?|finish(ed)?|completed?|stop(ped)?|exit|quit|halt|abort(ed)?|terminated?)", re.I
)
_MEANS_A_LABEL = re.compile(
    r"(\w+_)?(label|route|decision|verdict|outcome|status|event|trigger|choice|branch|signal|path)"
)


def _outline_of(trace: Trace, step: Step) -> StepOutline:
    """Return the outline of the Flow method that this step is a visit to."""
    return trace.flows[step.flow].step(step.name)


def _tasks_under(trace: Trace, number: int) -> list[int]:
    """Return the positions of a step's tasks, including those of the Flows that the step kicked off."""
    nested = (inner for inner, step in enumerate(trace.steps) if step.parent == number)
    return [*trace.steps[number].tasks, *(task for inner in nested for task in _tasks_under(trace, inner))]


def _labels(trace: Trace, flow: int, router: StepOutline) -> list[str]:
    """Return every label that a router declares or returned in this run."""
    taken = (step.route for step in trace.steps if (step.flow, step.name) == (flow, router.name))
    return list(dict.fromkeys([*router.labels, *filter(None, taken)]))


def _first_task(trace: Trace, flow: int, name: str) -> int | None:
    """Return the position of the first task that the named step ran, or None."""
    return next((task for step in trace.steps if (step.flow, step.name) == (flow, name) for task in step.tasks), None)


def tasks_reaching_prompts(trace: Trace) -> set[object]:
    """Return the positions of the tasks whose answers the Flow carried into a later prompt."""
    return {segment.source for call in trace.calls for segment in call.segments if segment.kind == "state"}


def stale_state(run: CheckedRun) -> Iterator[Finding]:
    """Report text that an earlier kickoff of the same Flow object left in the state, and that reached a prompt."""
    for via in dict.fromkeys(each.via for each in run.trace.left_over):
        text = next(each.text for each in run.trace.left_over if each.via == via)
        told = (c.task for c in run.trace.calls if any(text.strip() in m["content"] for m in c.messages))
        cut = (
            c.task
            for c in run.trace.calls
            for s in c.segments
            if s.kind == "state" and s.source is None and s.via == via
        )
        reader = next(cut, next(told, None))
        prompt = "a prompt" if reader is None else f"the prompt of {run.name(reader)}"
        yield finding(
            "stale-state",
            reader,
            f"`{via}` still held {quote(text)} from an earlier kickoff of the same Flow object, and that reached "
            f"{prompt}. A kickoff does not reset the state.",
            "Construct a new Flow for each kickoff, or clear the field in the first step.",
        )


def unheard_label(run: CheckedRun) -> Iterator[Finding | NotChecked]:
    """Report each label that a router returns and no step listens for."""
    trace = run.trace
    for number, flow in enumerate(trace.flows):
        routers = {step: _labels(trace, number, step) for step in flow.steps if step.is_router}
        given = {*(step.name for step in flow.steps), *(label for labels in routers.values() for label in labels)}
        awaited = [trigger for step in flow.steps for trigger in step.triggers if trigger not in given]
        for router, labels in routers.items():
            unheard = [label for label in labels if not flow.listeners(label)]
            if router.has_other_labels:
                yield NotChecked("unheard-label", f"Not every label of {quote(router.name)} can be read from its code.")
            if router.has_other_labels and trace.origin == "rehearsal":
                unheard = [label for label in unheard if label in router.labels or did_you_mean(label, awaited)]
            if always := flow.listeners(router.name):
                yield from _heard_whatever_the_label(trace, number, router, unheard, always)
                unheard = [label for label in unheard if did_you_mean(label, awaited)]
            for label in unheard:
                if (hint := did_you_mean(label, awaited)) or not _MEANS_THE_END.fullmatch(label):
                    yield finding(
                        "unheard-label",
                        _first_task(trace, number, router.name),
                        f"The router {quote(router.name)} returns {quote(label)}, and no step listens for that. "
                        f"{'Its branch never starts' if always else 'The Flow ends there'}, with no error.",
                        f"{hint}Add a `@listen` for it, or return `None` where the Flow is meant to end.",
                    )


def _heard_whatever_the_label(
    trace: Trace, flow: int, router: StepOutline, unheard: list[str], listeners: tuple[StepOutline, ...]
) -> Iterator[Finding]:
    """Report a router whose labels choose nothing, because steps listen for the router itself and ignore its result."""
    deaf = [quote(step.name) for step in listeners if step.argument is None]
    if deaf and unheard and unheard == _labels(trace, flow, router):
        yield finding(
            "unheard-label",
            _first_task(trace, flow, router.name),
            f"The router {quote(router.name)} returns {listing(map(quote, unheard))}, and no step listens for that. "
            f"{listing(deaf)} {'listens' if len(deaf) == 1 else 'listen'} for the router itself, and so "
            f"{('runs', 'both run', 'all run')[min(len(deaf), 3) - 1]} whatever the label.",
            "Give each `@listen` the label that should start it, in quotes.",
        )


def label_as_data(run: CheckedRun) -> Iterator[Finding]:
    """Report each step that uses its argument as data, though a router passes it only a label."""
    trace = run.trace
    for number, flow in enumerate(trace.flows):
        for step in flow.steps:
            # After a person's feedback, a listener is given that and not the label.
            routers = [each for each in flow.steps if each.is_router and not each.asks_a_person]
            reached = {
                label: each for each in routers for label in _labels(trace, number, each) if label in step.triggers
            }
            tells_labels_apart = len(reached) == len(step.triggers) > 1 or _MEANS_A_LABEL.fullmatch(step.argument or "")
            if reached and step.uses_argument and not tells_labels_apart and not step.needs_all:
                label, router = next(iter(reached.items()))
                yield finding(
                    "label-as-data",
                    _first_task(trace, number, step.name),
                    f"{quote(step.name)} uses its argument `{step.argument}` as data. After the router "
                    f"{quote(router.name)}, that is only the label {quote(label)}, and no earlier step's result.",
                    "Save the result in the state, and read it from there.",
                )


def and_passes_last(run: CheckedRun) -> Iterator[Finding]:
    """Report each `and_` step that lost results, since it is passed only that of the last step to finish."""
    trace, reached = run.trace, tasks_reaching_prompts(run.trace)
    for number, step in enumerate(trace.steps):
        code = _outline_of(trace, step)
        if not (code.needs_all and code.uses_argument and step.trigger is not None):
            continue
        joined = {
            other.name: at
            for at, other in enumerate(trace.steps[:number])
            if (other.flow, other.parent) == (step.flow, step.parent) and other.name in code.triggers
        }
        lost = [
            at
            for at in joined.values()
            if at != step.trigger and trace.steps[at].only_returns and reached.isdisjoint(_tasks_under(trace, at))
        ]
        if lost:
            yield finding(
                "and-passes-last",
                _first_task(trace, step.flow, step.name),
                f"{quote(step.name)} waits for {listing(map(quote, joined))}, but `and_` passes only the result of "
                f"the last to finish. What {listing(quote(trace.steps[at].name) for at in lost)} returned was lost.",
                "Have each of those steps save its result in the state, and read them all from there.",
                (task for at in lost for task in _tasks_under(trace, at)),
            )


def or_loser_paid(run: CheckedRun) -> Iterator[Finding]:
    """Report each step that lost an `or_` race, but still paid for model calls that no prompt used."""
    trace, reached = run.trace, tasks_reaching_prompts(run.trace)
    followed = {*(step.trigger for step in trace.steps), *(loop.after for loop in trace.cut_loops)}
    for number, loser in enumerate(trace.steps):
        tasks = _tasks_under(trace, number)
        tokens = sum(trace.tasks[task].input_tokens + trace.tasks[task].output_tokens for task in tasks)
        if not tokens or number in followed or loser.route is not None or not reached.isdisjoint(tasks):
            continue
        waiting = trace.flows[loser.flow].listeners(loser.name)
        for step in trace.steps if not any(each.needs_all for each in waiting) else ():
            winner = None if step.trigger is None else trace.steps[step.trigger]
            is_rival = (
                winner and (winner.flow, winner.parent) == (loser.flow, loser.parent) and winner.name != loser.name
            )
            if winner and is_rival and _outline_of(trace, step) in waiting and loser.status != "failed":
                yield finding(
                    "or-loser-paid",
                    tasks[0],
                    f"{quote(step.name)} goes on with the first step to finish, which was {quote(winner.name)}. "
                    f"{quote(loser.name)} still called its model, for {counted(tokens, 'token')} that no prompt used.",
                    "Choose between them with a `@router`, or wait for both with `and_` and read them from the state.",
                    tasks[1:],
                )
                break


def unread_state(run: CheckedRun) -> Iterator[Finding]:
    """Report each answer that is saved in the state, and that no step reads and no prompt holds."""
    trace, reached = run.trace, tasks_reaching_prompts(run.trace)
    leads_on = {step.trigger for step in trace.steps}
    for write in trace.state_writes if trace.status == "completed" else ():
        # What the last step saves is there for whoever kicked the Flow off.
        if write.task in reached or write.step is None or write.step not in leads_on:
            continue
        step = trace.steps[write.step]
        if not any(
            _is_read(trace.flows[step.flow], each.via) for each in trace.state_writes if each.task == write.task
        ):
            yield finding(
                "unread-state",
                write.task,
                f"{quote(step.name)} saves the answer of {quote(trace.tasks[write.task].name)} in `{write.via}`, "
                "which no step reads and no prompt is told.",
                "Pass it to the task that needs it, or drop the call. Ignore this if your program reads it later.",
            )


def _is_read(flow: FlowOutline, via: str) -> bool:
    """Return whether any step of the Flow may read the state field that `via` names."""
    return any(
        step.reads_any or any(f"{via} ".startswith(f"state.{field} ") for field in step.reads) for step in flow.steps
    )
