"""The check on context that grows with each task, and the wiring that cures it."""

from __future__ import annotations

from collections.abc import Iterator

from crewviz.analysis.billing import total_cost
from crewviz.analysis.checks.checked_run import CheckedCrew, CheckedRun, finding
from crewviz.analysis.checks.needs import ContextNeeds
from crewviz.analysis.context_rule import unset_means
from crewviz.analysis.forecast.result import Forecast
from crewviz.analysis.forecast.rewiring import previous_step
from crewviz.analysis.wording import counted, dollars, listing
from crewviz.model.change import Change
from crewviz.model.finding import Finding

_OLD_OUTPUTS_IN_A_LONG_CHAIN = 2
_MOST_EXPLAINED = 4


def leaner_wiring(crew: CheckedRun) -> dict[int, dict[int, str]]:
    """Return, for each task that gets more context than it shows a need for, the sources to keep and why."""
    needs, wiring = ContextNeeds(crew), {}
    for position, task in crew.tasks.items():
        if task.context_mode == "all_prior" and (sources := set(crew.sources[position])):
            kept = {source: why for source, why in needs.of(position).items() if source in sources}
            if 0 < len(kept) < len(sources):
                wiring[position] = kept
    return wiring


def implicit_context_growth(crew: CheckedCrew) -> Iterator[Finding]:
    """Report tasks that set no `context` and so get ever more earlier outputs, with what a fix would save."""
    unset = (position for position, task in crew.tasks.items() if task.context_mode == "all_prior")
    if all(_count_repeated_sources(crew, position) < _OLD_OUTPUTS_IN_A_LONG_CHAIN for position in unset):
        return
    if not (wiring := leaner_wiring(crew)):
        return
    last = max(wiring)
    message = (
        f"{crew.names(wiring)} {'sets' if len(wiring) == 1 else 'set'} no `context`, so CrewAI pastes in "
        f"{unset_means(crew.outline.tasks, last)}: {crew.name(last)} gets all {len(crew.sources[last])}."
    )
    change = Change(context={position: tuple(kept) for position, kept in wiring.items()})
    total = crew.sizes.billed.input_tokens
    cured = Forecast.of_change(crew.sizes, change).sizes
    at_stake, cost = total - cured.billed.input_tokens, total_cost(crew.sizes, crew.price)
    if at_stake > 0 and crew.trace.status == "completed":
        message += (
            f" Passing only what each needs would save {at_stake:,} of the run's {total:,} input tokens "
            f"({at_stake / total:.0%})."
        )
        if cost:
            saved = cost - (total_cost(cured, crew.price) or 0)
            message += f" That is {dollars(saved, down_to=abs(saved) / 10)} of {dollars(cost, down_to=cost / 10)}."
    fix = f"List what each task needs in `context=[...]`, or insert a summary task. {_explain_wiring(crew, wiring)}"
    context = {position: list(kept) for position, kept in wiring.items()}
    yield finding("implicit-context-growth", last, message, fix, crew.sources[last], {"context": context})


def _count_repeated_sources(crew: CheckedCrew, position: int) -> int:
    """Count the task's sources from before the previous step that an earlier task has been given already.

    Gathering independent outputs is not growth.
    """
    older = set(crew.sources[position]) - set(previous_step(crew.outline.tasks, position))
    return len(older & set().union(*map(crew.sources.__getitem__, range(crew.positions.start, position))))


def _explain_wiring(crew: CheckedCrew, wiring: dict[int, dict[int, str]]) -> str:
    """Return the sentences that say which sources each rewired task keeps and loses, and why."""
    sentences = []
    # Those that keep more than the step before are the ones that need explaining.
    for position in sorted(sorted(wiring, key=lambda each: -len(set(wiring[each].values())))[:_MOST_EXPLAINED]):
        kept = wiring[position]
        groups = {why: [source for source in kept if kept[source] == why] for why in kept.values()}
        keeps = listing(f"{crew.names(sources)} ({why})" for why, sources in groups.items())
        cut = crew.names(source for source in crew.sources[position] if source not in kept)
        sentences.append(f"{crew.name(position)} keeps {keeps}, and loses {cut}.")
    if others := len(wiring) - len(sentences):
        sentences.append(f"The same goes for {counted(others, 'more task')}.")
    unused = "neither names it nor reuses its words" if crew.trace.origin == "recording" else "does not name it"
    return " ".join([*sentences, f"An output is cut where the task {unused}."])
