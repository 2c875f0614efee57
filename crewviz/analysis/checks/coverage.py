"""Checks on how much of a crew or a Flow was seen: the steps that never ran, and the model calls never made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis.checks.checked_run import CheckedRun, finding
from crewviz.analysis.flow_paths import Unrun, overruling_router, possible_labels, skipped_calls, unrun_steps
from crewviz.analysis.wording import counted, did_you_mean, listing, quote
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.flow import FlowOutline, StepOutline
from crewviz.model.trace import Trace

CODES = ("unreachable-step", "no-model-call")
_MOST_NAMED = 12


def of_one_run(run: CheckedRun) -> Iterator[Finding | NotChecked]:
    """Report what one run left unseen."""
    return unseen([run.trace])


def unseen(traces: Sequence[Trace]) -> Iterator[Finding | NotChecked]:
    """Report the steps that none of these runs of one Flow came to, and the model calls that none made."""
    unrun = list(unrun_steps(traces))
    yield from _unreachable(traces, [each for each in unrun if each.reason == "cannot be reached"])
    for reason, words in (("not chosen", "No router chose {}"), ("cut off", "The run ended before {}")):
        if names := [quote(each.step.name) for each in unrun if each.reason == reason]:
            yield NotChecked(
                "unreachable-step", f"{words.format(listing(names, _MOST_NAMED))}, so nothing there was checked."
            )
    for _, step, made in skipped_calls(traces):
        how_many = f"only {made} of the {step.model_calls} model calls in its code" if made else "no model call"
        advice = " Give the inputs, or script the answer, that its code tests." * (traces[0].origin == "rehearsal")
        though = f", though its code has {counted(step.model_calls, 'call')}" * (not made)
        yield NotChecked("no-model-call", f"The step {quote(step.name)} ran and made {how_many}{though}.{advice}")
    if not any(trace.calls for trace in traces):
        is_complete = traces[0].status == "completed"
        what = "called no model" if is_complete else "ended before it called a model"
        yield finding(
            "no-model-call",
            None,
            f"The run {what}, so no prompt was checked.",
            "Give it the inputs that lead to a model call. The run's notes say what was stood in for or skipped."
            if is_complete
            else "Mend what ended the run.",
        )


def _unreachable(traces: Sequence[Trace], unreachable: list[Unrun]) -> Iterator[Finding]:
    """Report each step that can never run for a reason of its own, with those that only wait for it."""
    for flow in dict.fromkeys(each.flow for each in unreachable):
        left = [each.step for each in unreachable if each.flow == flow]
        labels = possible_labels(traces, flow)

        def followers(step: StepOutline, among: list[StepOutline]) -> list[StepOutline]:
            events = {step.name, *labels.get(step.name, ())}  # noqa: B023 (used within the turn)
            return [each for each in among if each is not step and events.intersection(each.triggers)]

        waiting = {each.name for step in left for each in followers(step, left)}
        for root in sorted(left, key=lambda step: step.name in waiting):
            if root not in left:
                continue
            behind = [root]
            for step in behind:
                left = [each for each in left if each not in behind]
                behind += followers(step, left)
            if cause := _cause(traces, flow, root):
                also = f" Nor can {listing(quote(step.name) for step in behind[1:])}, after it." * (len(behind) > 1)
                yield finding(
                    "unreachable-step", None, f"The step {quote(root.name)} can never run: {cause[0]}.{also}", cause[1]
                )


def _cause(traces: Sequence[Trace], flow: FlowOutline, step: StepOutline) -> tuple[str, str] | None:
    """Return why a step can never run, and the fix. None for a misspelt label, which `unheard-label` reports."""
    if not step.triggers:
        return "it has no trigger", "Name the step that it follows, as in `@router(earlier_step)`."
    if overruled := overruling_router(traces, flow, step):
        router, label, rival = map(quote, overruled)
        return (
            f"{router} returned {label}, but {rival} is a router on the same step, and CrewAI passes only the last "
            "one's label to a further router",
            "Put a `@listen` step between the label and this router.",
        )
    labels = [label for own in possible_labels(traces, flow).values() for label in own]
    names = [each.name for each in flow.steps]
    if unknown := [trigger for trigger in step.triggers if trigger not in (*names, *labels)]:
        if any(did_you_mean(label, unknown) for label in labels if not flow.listeners(label)):
            return None
        return (
            f"it waits for {listing(map(quote, unknown))}, which is no step's name, and no router returns that",
            f"{did_you_mean(unknown[0], [*labels, *(name for name in names if name != step.name)])}"
            "Only a `@router` gives a label: what any other step returns starts nothing.",
        )
    awaited = listing(map(quote, step.triggers))
    if step.needs_all:
        return f"it waits for {awaited}, which never all happen in one run", "Use `or_` after a router's branches."
    return f"it waits for {awaited}, and nothing starts that loop", "Mark the loop's first step with `@start`."
