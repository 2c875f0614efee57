"""What a What if can and cannot do in a Flow's run: it works inside one kickoff of a crew."""

from __future__ import annotations

from collections.abc import Iterator

from crewviz.analysis.graph import observed_edges
from crewviz.analysis.wording import counted, listing, quote
from crewviz.model.change import Change
from crewviz.model.errors import InputError
from crewviz.model.trace import Trace


def refuse_outside_crews(trace: Trace, change: Change) -> None:
    for kickoff in (each for each in trace.kickoffs if each.kind != "crew"):
        if kickoff.first_task in (*change.context, *change.summary_after):
            raise InputError(
                f"{quote(trace.tasks[kickoff.first_task].name)} is in no crew, so it has no context to change and "
                "no task can be put after it. Change its step's code, and rehearse again."
            )


def flow_caveats(trace: Trace, change: Change) -> Iterator[str]:
    if not trace.flows:
        return
    resized = {*change.output_tokens, *change.summary_after}
    readers = [edge.target for edge in observed_edges(trace) if edge.kind == "state" and edge.source in resized]
    if names := dict.fromkeys(quote(trace.tasks[reader].name) for reader in readers):
        yield f"What the state carries to {listing(names)} is held as it was. Rehearse again to see that change."
    changed = {*resized, *change.context}
    for kickoff in (each for each in trace.kickoffs if not changed.isdisjoint(each.tasks)):
        twins = [each for each in trace.kickoffs if each.outline == kickoff.outline and changed.isdisjoint(each.tasks)]
        if twins:
            yield f"{quote(kickoff.outline.name)} has {counted(len(twins), 'other kickoff')}, left as before."
