"""Sets two runs side by side: their tasks, their edges and their prompts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher, unified_diff

from crewviz.analysis.billing import Bill, cost_of
from crewviz.analysis.graph import observed_edges
from crewviz.analysis.wording import listing, quote
from crewviz.model.calls import CONTEXT_FRAMING, Call, Segment
from crewviz.model.difference import Edge, PromptDifference, Side, TaskPair
from crewviz.model.outline import CrewOutline, NodeId, TaskOutline
from crewviz.model.sizes import CallSize, RunSize
from crewviz.model.trace import Trace

Matches = Sequence[tuple[int | None, int | None]]
"""Each task's position before and after, in the order of the later run."""

_RECOGNISED_BY: tuple[Callable[[int, TaskOutline], Hashable], ...] = (
    lambda position, task: (task.name, task.description),
    lambda position, task: task.name,
    lambda position, task: task.description,
    # A task with no name goes by its first words, so rewording it leaves only its place to know it by.
    lambda position, task: object() if task.named else position,
)


def match_tasks(before: CrewOutline, after: CrewOutline) -> Matches:
    """Pair each task of one crew with the same task of the other, by name, description or position."""
    partner: dict[int, int] = {}
    for key in _RECOGNISED_BY:
        waiting: defaultdict[Hashable, list[int]] = defaultdict(list)
        taken = set(partner.values())
        for old, task in enumerate(before.tasks):
            if old not in taken:
                waiting[key(old, task)].append(old)
        for new, task in enumerate(after.tasks):
            if new not in partner and (candidates := waiting[key(new, task)]):
                partner[new] = candidates.pop(0)
    matches: list[tuple[int | None, int | None]] = [(partner.get(new), new) for new in range(len(after.tasks))]
    for old in sorted(set(range(len(before.tasks))) - set(partner.values())):
        place = next((index + 1 for index, (other, _) in enumerate(matches) if other == old - 1), 0)
        matches.insert(place, (old, None))
    return matches


def in_both_runs(matches: Matches) -> list[tuple[int, int]]:
    """Return the earlier and the later position of each task that both runs have."""
    return [(was, now) for was, now in matches if was is not None and now is not None]


def task_names(trace: Trace, nodes: Iterable[NodeId]) -> str:
    """Return the tasks' quoted names as prose. One that shares its name also gets the number on its card."""
    counts = Counter(task.name for task in trace.tasks)
    names = ((node, trace.outline.node_name(node)) for node in nodes)
    return listing(
        f"{quote(name)} (task {node + 1})" if isinstance(node, int) and counts[name] > 1 else quote(name)
        for node, name in names
    )


def make_comparable(before: RunSize, after: RunSize, matches: Matches) -> tuple[RunSize, RunSize]:
    """Return two runs' sizes made comparable, by dropping the provider's counts where only one run has them.

    A provider's counts hold caching, reasoning and a vocabulary of its own, so both sides have them or neither.
    """
    if is_reported(before) != is_reported(after):
        old, new = _without_reported_usage(before), _without_reported_usage(after)
    elif pairs := reported_on_one_side(before, after, matches):
        old, new = (_counted_in(sizes, {pair[side] for pair in pairs}) for side, sizes in enumerate((before, after)))
    else:
        return before, after
    ratios = before.token_ratios | after.token_ratios
    return replace(old, token_ratios=ratios), replace(new, token_ratios=ratios)


def reported_on_one_side(before: RunSize, after: RunSize, matches: Matches) -> list[tuple[int, int]]:
    """Return both positions of each task with the provider's counts in only one run, as after a change of model."""
    return [
        (was, now)
        for was, now in in_both_runs(matches)
        if (old := before.tasks[was].calls)
        and (new := after.tasks[now].calls)
        and any(call.usage for call in old) != any(call.usage for call in new)
    ]


def is_reported(sizes: RunSize) -> bool:
    """Return whether the provider reported usage for any call of the run."""
    return any(call.usage for call in sizes.calls)


def _without_reported_usage(sizes: RunSize) -> RunSize:
    """Return the sizes without the provider's counts and the embedding requests."""
    counted = _counted_in(sizes, range(len(sizes.tasks)))
    return replace(counted, trace=replace(sizes.trace, embeddings=()), crew_calls=_counted(sizes.crew_calls))


def _counted_in(sizes: RunSize, positions: Container[int]) -> RunSize:
    """Return the sizes without the provider's counts for these tasks."""
    tasks = (
        replace(task, calls=_counted(task.calls)) if position in positions else task
        for position, task in enumerate(sizes.tasks)
    )
    return replace(sizes, tasks=tuple(tasks))


def _counted(calls: Sequence[CallSize]) -> tuple[CallSize, ...]:
    return tuple(replace(call, usage=None) for call in calls)


def sides(trace: Trace, billed: Bill) -> list[Side]:
    """Return each task's status, tokens and cost in one of the two runs."""
    return [
        Side(position, run.status, run.input_tokens, run.output_tokens, cost_of(calls))
        for position, (run, calls) in enumerate(zip(trace.tasks, billed.tasks, strict=True))
    ]


def crews_own_calls(before: Bill, after: Bill) -> TaskPair | None:
    """Return a comparison row for the calls that belong to no task, such as crew planning, or None."""

    def side(billed: Bill) -> Side | None:
        calls = [each.call for each in billed.crew]
        tokens = sum(call.input_tokens for call in calls), sum(call.output_tokens for call in calls)
        return Side(-1, "completed", *tokens, cost_of(billed.crew)) if calls else None

    pair = TaskPair("the crew's own calls", side(before), side(after))
    return pair if pair.before or pair.after else None


def pair_tasks(before: Trace, after: Trace, matches: Matches, old: list[Side], new: list[Side]) -> tuple[TaskPair, ...]:
    """Return a comparison row for each matched task, with its figures before and after."""
    return tuple(
        TaskPair(
            name=before.tasks[was or 0].name if now is None else after.tasks[now].name,
            before=None if was is None else old[was],
            after=None if now is None else new[now],
        )
        for was, now in matches
    )


def edges_only_in(trace: Trace, other: Trace, partner: dict[int, int]) -> tuple[Edge, ...]:
    """Return the edges of `trace` that `other` lacks. `partner` maps positions in `trace` to those in `other`.

    An implicit edge that became explicit carries the same text, so it counts as kept.
    """

    def key(owner: Trace, source: NodeId, target: int, kind: str, rename: Callable[[int], int | None]) -> Hashable:
        start = rename(source) if isinstance(source, int) else owner.outline.node_name(source)
        return start, rename(target), "context" if kind in ("explicit", "implicit") else kind

    unmatched: defaultdict[Hashable, int] = defaultdict(int)
    for edge in observed_edges(other):
        unmatched[key(other, edge.source, edge.target, edge.kind, int)] += 1
    edges = []
    for edge in observed_edges(trace):
        identity = key(trace, edge.source, edge.target, edge.kind, partner.get)
        unmatched[identity] -= 1
        if unmatched[identity] < 0:
            names = map(trace.outline.node_name, (edge.source, edge.target))
            edges.append(Edge(edge.source, edge.target, edge.kind, edge.tokens or 0, *names))
    return tuple(edges)


def prompt_of(trace: Trace, position: int | None) -> Call | None:
    """Return a task's first prompt, or None if the task is absent or made none."""
    return None if position is None else trace.tasks[position].first_prompt


def prompt_diff(before: Call | None, after: Call | None) -> str:
    """Return a unified diff of two prompts."""
    return "\n".join(unified_diff(_lines(before), _lines(after), "before", "after", lineterm=""))


def _lines(prompt: Call | None) -> list[str]:
    """Return a prompt as lines of text, with a heading above each message and schema."""
    if prompt is None:
        return []
    blocks = [f"[{message['role']}]\n{message['content']}" for message in prompt.messages]
    blocks += [f"[{segment.label}]\n{segment.text}" for segment in prompt.segments if segment.message is None]
    return "\n".join(blocks).split("\n")


def prompt_differences(
    before: Trace, after: Trace, matches: Matches, was: int | None, now: int | None
) -> list[PromptDifference]:
    """Return the parts of a task's first prompt that differ between two runs, leaving out dividers.

    `was` and `now` are the task's positions in the two runs.
    """
    partner: dict[NodeId | None, NodeId | None] = {
        old: -1 - old if new is None else new for old, new in matches if old is not None
    }
    old, new = _content_segments(prompt_of(before, was)), _content_segments(prompt_of(after, now))
    old_keys = [(segment.kind, partner.get(segment.source, segment.source), segment.text) for segment in old]
    new_keys = [(segment.kind, segment.source, segment.text) for segment in new]

    def differences() -> Iterator[PromptDifference]:
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old_keys, new_keys, False).get_opcodes():
            arrivals = list(range(new_start, new_end)) if tag != "equal" else []
            for index in range(start, end) if tag != "equal" else ():
                gone = old[index]
                twin = next((other for other in arrivals if new_keys[other][:2] == old_keys[index][:2]), None)
                if twin is None:
                    yield PromptDifference("removed", _label(before, gone), gone.text, "", -gone.tokens)
                else:
                    arrivals.remove(twin)
                    come = new[twin]
                    yield PromptDifference(
                        "changed", _label(after, come), gone.text, come.text, come.tokens - gone.tokens
                    )
            for index in arrivals:
                yield PromptDifference("added", _label(after, new[index]), "", new[index].text, new[index].tokens)

    return list(differences())


def _content_segments(prompt: Call | None) -> list[Segment]:
    """Return the prompt's segments, without blank ones, the context header and the dividers."""
    segments = prompt.segments if prompt else ()
    return [segment for segment in segments if segment.text.strip() and segment.part not in CONTEXT_FRAMING]


def _label(trace: Trace, segment: Segment) -> str:
    """Return the name that a comparison shows for a segment."""
    if segment.kind == "context" and segment.source is not None:
        return f"context from {trace.outline.node_name(segment.source)}"
    return segment.label
