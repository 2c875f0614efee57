"""Tells which findings an edit brought, cured or only altered."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from crewviz.analysis.compare import Matches
from crewviz.model.finding import GRAVEST_FIRST, Finding
from crewviz.model.outline import NodeId
from crewviz.model.trace import Trace

_SUBJECT = re.compile(r"“[^”]*”|`[^`]*`|\{\w+\}")


class FindingChanges(NamedTuple):
    """The findings that differ between two runs. All but `removed` are as the later run has them."""

    added: tuple[Finding, ...]
    """Those that are new, or graver than they were."""
    removed: tuple[Finding, ...]
    changed: tuple[Finding, ...]
    """Those that remain, but are lighter or involve other tasks, as one that is partly fixed does."""


class _Placed(NamedTuple):
    """A finding, with its tasks numbered as in the later run."""

    found: Finding
    task: NodeId | None
    involved: frozenset[NodeId]
    subjects: frozenset[str]
    """What a finding on no edge is about besides tasks, such as a placeholder, a function or a label."""


_SAME: tuple[Callable[[_Placed, _Placed], bool], ...] = (
    lambda old, new: old.task == new.task and old.found.message == new.found.message,
    lambda old, new: old.task == new.task and new.subjects <= old.subjects,
    lambda old, new: bool(old.found.related and new.found.related) and new.involved <= old.involved,
    lambda old, new: bool(old.found.related and new.found.related) and new.involved >= old.involved,
    # A finding on an agent or a placeholder moves to the next task that has it.
    lambda old, new: bool(new.subjects) and new.subjects <= old.subjects,
)


def finding_changes(
    before: Trace, after: Trace, matches: Matches, old: Sequence[Finding], new: Sequence[Finding]
) -> FindingChanges:
    """Pair each finding of one run with the same finding of the other, and return those that differ."""
    partner: dict[NodeId, NodeId] = {was: -1 - was if now is None else now for was, now in matches if was is not None}
    waiting = [_placed(found, before, partner) for found in old]
    later = [_placed(found, after, {}) for found in new]
    twins: dict[int, _Placed] = {}
    for is_same in _SAME:
        for number, each in enumerate(later):
            alike = (other for other in waiting if other.found.code == each.found.code and is_same(other, each))
            if number not in twins and (twin := next(alike, None)):
                twins[number] = twin
                waiting.remove(twin)
    added, changed = [], []
    for number, each in enumerate(later):
        twin = twins.get(number)
        if twin is None or GRAVEST_FIRST.index(each.found.severity) < GRAVEST_FIRST.index(twin.found.severity):
            added.append(each.found)
        elif (each.found.severity, each.involved) != (twin.found.severity, twin.involved):
            changed.append(each.found)
    return FindingChanges(tuple(added), tuple(each.found for each in waiting), tuple(changed))


def _placed(found: Finding, trace: Trace, partner: dict[NodeId, NodeId]) -> _Placed:
    task = None if found.task is None else partner.get(found.task, found.task)
    involved = {partner.get(node, node) for node in found.related} | ({task} if task is not None else set())
    names = [" ".join(each.name.split()) for each in trace.tasks]
    subjects = {
        subject
        for subject in (() if found.related else _SUBJECT.findall(found.message))
        if not any(name == subject[1:-1] or (subject[-2] == "…" and name.startswith(subject[1:-2])) for name in names)
    }
    return _Placed(found, task, frozenset(involved), frozenset(subjects))
