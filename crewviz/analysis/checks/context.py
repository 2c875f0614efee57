"""The checks on context: what a task is sent and shows no need for, and what it asks for or states and is not sent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from crewviz.analysis.checks.checked_run import CheckedCrew, CheckedRun, finding
from crewviz.analysis.checks.mentions import Mentions
from crewviz.analysis.context_rule import unset_means
from crewviz.analysis.forecast.result import Forecast
from crewviz.analysis.forecast.rewiring import previous_step, step_before
from crewviz.analysis.reuse import HINT, Source, Unsourced, edge_key
from crewviz.analysis.task_kinds import task_kinds
from crewviz.analysis.wording import counted, dollars, listing, quote
from crewviz.model.change import Change
from crewviz.model.finding import Finding

_OLD_OUTPUTS_IN_A_LONG_CHAIN = 2
_MOST_EXPLAINED = 4
_STEP_BEFORE = "the step before"

Wiring = dict[int, dict[int, str]]
"""For each task to rewire, the sources that it keeps, each with the reason."""


def leaner_wiring(crew: CheckedCrew) -> Wiring:
    """Return the sources to keep for each task that sets no `context`, and gets more than it shows a need for."""
    mentions, kinds, tally, wiring = Mentions(crew), task_kinds(crew.trace), crew.evidence.tally, {}
    first_readers = {source: at for at, sources in reversed(crew.sources.items()) for source in sources}

    def why_kept(position: int, source: int) -> str | None:
        """Return what the answers show of an edge, unless they show it to be idle."""
        # An edit to a crew changes every kickoff of it, so each of them is evidence.
        shifts = (each.first_task - crew.positions.start for each in crew.repeats)
        keys = [edge_key(kinds, position + shift, Source("context", source + shift)) for shift in shifts]
        if any(tried.answers_with and not tried.is_cut for key in keys if (tried := tally.verdicts.get(key))):
            return "a trial did not show it to be idle"
        if any(tally.used[key] for key in keys):
            return "its answer repeats from there" if tally.runs == 1 else "an answer repeats from there"
        is_unseen = crew.trace.origin != "rehearsal" and not any(tally.sent[key] for key in keys)
        return "no answer shows what it needs" if is_unseen else None

    for position, task in crew.tasks.items():
        if task.context_mode != "all_prior":
            continue
        sources = [source for source in crew.sources[position] if isinstance(source, int)]
        kept = {source: "nothing has read that yet" for source in sources if first_readers[source] == position}
        kept |= dict.fromkeys(mentions.may_ask_for(position), "its text asks for that")
        kept |= dict.fromkeys(step_before(crew.outline.tasks, position), _STEP_BEFORE)
        if tally.runs or crew.trace.origin != "rehearsal":
            kept |= {source: why for source in sources if source not in kept and (why := why_kept(position, source))}
        if sources and not kept.keys() >= set(sources):
            wiring[position] = {source: kept[source] for source in sources if source in kept}
    return wiring


def implicit_context_growth(crew: CheckedCrew) -> Iterator[Finding]:
    """Report tasks that set no `context` and so get ever more earlier outputs, with what a cut would save.

    It is a warning only where a recording shows a large share of the bill going on outputs that no answer repeats.
    """
    unset = (position for position, task in crew.tasks.items() if task.context_mode == "all_prior")
    if all(_count_repeated_sources(crew, position) < _OLD_OUTPUTS_IN_A_LONG_CHAIN for position in unset):
        return
    if crew.kickoff is not crew.repeats[0] or not (wiring := leaner_wiring(crew)):
        return
    last = max(wiring)
    message = (
        f"{crew.names(wiring)} {'sets' if len(wiring) == 1 else 'set'} no `context`, so CrewAI pastes in "
        f"{unset_means(crew.outline.tasks, last)}: {crew.name(last)} gets all {len(crew.sources[last])}."
    )
    context = crew.in_every_repeat({position: list(kept) for position, kept in wiring.items()})
    cured = Forecast.of_change(crew.sizes, Change(context={at: tuple(kept) for at, kept in context.items()})).sizes
    total, is_recorded = crew.sizes.billed.input_tokens, crew.trace.origin != "rehearsal"
    at_stake, saved = total - cured.billed.input_tokens, crew.bill - crew.bill_of(cured)
    if at_stake > 0 and crew.trace.status == "completed":
        message += (
            f" The cut below would save {at_stake:,} of the run's {total:,} input tokens ({at_stake / total:.0%})."
        )
        if crew.cost:
            message += f" That is {dollars(saved, down_to=abs(saved) / 10)} of {crew.worded(crew.cost)}."
    if is_recorded:
        lead = "List what each task uses in `context=[...]`."
        runs = crew.evidence.tally.runs
        subject = "Its answer repeats no" if runs < 2 else f"In {runs:,} runs, no answer repeats a"
        caveat = f"{subject} name, figure or passage of what it loses. {HINT} `crewviz.trial` can test the cut."
    else:
        lead = "Only a recording can tell what a task needs: `check` one before you cut. A cut to forecast:"
        caveat = "That goes by the tasks' own words alone."
    fix = " ".join([lead, *_explain_wiring(crew, wiring), caveat])
    found = finding("implicit-context-growth", last, message, fix, crew.sources[last], {"context": context})
    yield replace(found, severity="warning") if is_recorded and crew.is_costly(saved) else found


def _count_repeated_sources(crew: CheckedCrew, position: int) -> int:
    """Count the task's sources from before the previous step that an earlier task has been given already.

    Gathering independent outputs is not growth.
    """
    older = set(crew.sources[position]) - set(previous_step(crew.outline.tasks, position))
    return len(older & set().union(*map(crew.sources.__getitem__, range(crew.positions.start, position))))


def _explain_wiring(crew: CheckedRun, wiring: Wiring) -> Iterator[str]:
    """Yield the sentences that say which sources each rewired task keeps and loses, and why."""
    # Those that keep more than the step before are the ones that need explaining.
    for position in sorted(sorted(wiring, key=lambda each: -len(set(wiring[each].values())))[:_MOST_EXPLAINED]):
        kept = wiring[position]
        groups = {why: [source for source in kept if kept[source] == why] for why in kept.values()}
        keeps = listing(f"{crew.names(sources)} ({why})" for why, sources in groups.items())
        cut = crew.names(source for source in crew.sources[position] if source not in kept)
        yield f"{crew.name(position)} keeps {keeps}, and loses {cut}."
    if len(wiring) > _MOST_EXPLAINED:
        yield f"The same goes for {counted(len(wiring) - _MOST_EXPLAINED, 'more task')}."


def unmet_mentions(crew: CheckedCrew) -> Iterator[tuple[int, dict[int, str]]]:
    """Yield each task that names earlier work which reaches it in no way, with those tasks and the words for each."""
    mentions = Mentions(crew)
    for position, task in crew.tasks.items():
        # Two other findings say why these get nothing.
        if (task.is_async and task.context_mode == "all_prior") or not all(isinstance(s, int) for s in task.context):
            continue
        if len(set(crew.sources[position])) == position - crew.positions.start:
            continue
        told = {segment.source for call in crew.runs[position].calls for segment in call.segments}
        unmet = {
            source: words
            for source, words in mentions.surely_asks_for(position).items()
            if source not in told and source not in crew.sources[position]
            if not (task.tools and crew.tasks[source].output_file)
        }
        if unmet:
            yield position, unmet


def missing_context(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task whose text names the work of an earlier task that it does not receive."""
    for position, unmet in unmet_mentions(crew):
        sources = crew.sources[position]
        yield finding(
            "missing-context",
            position,
            f"{crew.name(position)} speaks of {listing(map(quote, unmet.values()))}, but is not told the output of "
            f"{crew.names(unmet)}. It gets {f'only {crew.names(sources)}' if sources else 'no context'}.",
            f"Add {crew.names(unmet)} to its `context`.",
            unmet,
            {"context": crew.in_every_repeat({position: sorted({*sources, *unmet})})},
        )


def unsourced_detail(run: CheckedRun) -> Iterator[Finding]:
    """Report each task that was given something to work from, and states figures that none of its prompts held."""
    by_task: dict[int, list[Unsourced]] = {}
    for figure in run.evidence.own.unsourced:
        by_task.setdefault(figure.task, []).append(figure)
    end = "the Flow's last answer" if run.trace.flows else "the result"
    for position, figures in by_task.items():
        reached = [figure for figure in figures if figure.reached_result]
        stated = listing(quote(each.text) for each in sorted(figures, key=lambda each: not each.reached_result))
        if len(figures) == 1:
            fate = f"It {'reached' if reached else 'did not reach'} {end}."
        else:
            fate = f"{listing(quote(each.text) for each in reached) or 'None of them'} reached {end}."
        yield finding(
            "unsourced-detail",
            position,
            f"{run.name(position)} states {stated}, which none of its prompts held. {fate}",
            "The model may have worked a figure out, known it or made it up. Check it, and if it should have come "
            "from an earlier task, `follow` the true one to see where that was dropped.",
        )
