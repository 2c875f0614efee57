"""Finds the tools that differ between two runs, and whether the runs' figures show the difference."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from crewviz.analysis.compare import Matches, in_both_runs, task_names
from crewviz.analysis.tool_use import plain_tool_name, requests_in
from crewviz.analysis.wording import listing, quote
from crewviz.model.difference import ToolChange
from crewviz.model.fingerprint import Digest, ToolFingerprint
from crewviz.model.trace import Trace

_MEASURE = "To measure it, let the real tool answer the recorded calls with run_tools=True, or record again."
# CrewAI cuts a longer name short before it offers the tool.
_CHARACTERS_COMPARED = 40


class _Difference(NamedTuple):
    tool: str
    change: Literal["changed", "added", "removed", "unknown"]
    detail: str = ""


def tool_changes(before: Trace, after: Trace, matches: Matches) -> tuple[ToolChange, ...]:
    """Return each tool that was changed, added or removed, and each replayed one of which that cannot be told."""
    tasks: defaultdict[_Difference, list[int]] = defaultdict(list)
    for was, now in in_both_runs(matches):
        for difference in dict.fromkeys(_differences(before, after, was, now)):
            tasks[difference].append(now)
    return tuple(_described(each, positions, before, after) for each, positions in tasks.items())


def _differences(before: Trace, after: Trace, was: int, now: int) -> Iterator[_Difference]:
    """Yield how the tools of one task differ."""
    old_names, new_names = before.outline.tasks[was].tools, after.outline.tasks[now].tools
    yield from (_Difference(name, "added") for name in new_names if name not in old_names)
    yield from (_Difference(name, "removed") for name in old_names if name not in new_names)
    old, new = _fingerprints(before, was), _fingerprints(after, now)
    replayed = _replayed_tools(before, was) | _replayed_tools(after, now)
    coworkers = (name for agent in after.kickoff_of(now).outline.agents for name in agent.tools) if replayed else ()
    for name in dict.fromkeys([*new_names, *(each.name for each in new), *coworkers]):
        pairs = [(a, b) for b in new if b.name == name for a in old if a.name == name and _are_comparable(a, b)]
        if not pairs and _key(name) in replayed:
            is_old = not (before.kickoff_of(was).tools and after.kickoff_of(now).tools)
            why = "one run was saved with no fingerprint of it" if is_old else "its code could not be read in both runs"
            yield _Difference(name, "unknown", why)
        # Coworkers may each have a tool of this name.
        for later in dict.fromkeys(b for _, b in pairs):
            details = [_what_differs(a, b) for a, b in pairs if b is later]
            if all(details):
                yield _Difference(name, "changed", details[0])


def _fingerprints(trace: Trace, position: int) -> list[ToolFingerprint]:
    kickoff = trace.kickoff_of(position)
    return [each for each in kickoff.tools if position - kickoff.first_task in each.tasks]


def _replayed_tools(trace: Trace, position: int) -> set[str]:
    """Return the keys of the tools whose results in this task were taken from a recording."""
    return _called_tools(trace, [position]) if trace.replays_a_recording and not _ran_tools(trace) else set()


def _called_tools(trace: Trace, positions: Sequence[int]) -> set[str]:
    calls = (call for position in positions for call in trace.tasks[position].calls)
    return {_key(request.name) for call in calls for request in requests_in(call)}


def _key(name: str) -> str:
    """Return what a tool's own name has in common with the name that a model calls it by."""
    return plain_tool_name(name).replace("_", "")[:_CHARACTERS_COMPARED]


def _ran_tools(trace: Trace) -> bool:
    """Return whether the run's tool results came from the tools themselves."""
    is_assumed = any(task.tool_use and task.tool_use.calls for task in trace.tasks)
    return trace.origin == "recording" or (bool(trace.options.get("run_tools")) and not is_assumed)


def _are_comparable(old: ToolFingerprint, new: ToolFingerprint) -> bool:
    return bool({each.name for each in old.code} & {each.name for each in new.code})


def _what_differs(old: ToolFingerprint, new: ToolFingerprint) -> str:
    """Return words such as "code and setting `limit`", or "" if the two are alike."""
    names = list(dict.fromkeys(f"`{path.rpartition('.')[2]}`" for path in _differing(old.settings, new.settings)))
    settings = f"setting{'s' * (len(names) > 1)} {listing(names)}" if names else ""
    return " and its ".join(filter(None, ["code" if _differing(old.code, new.code) else "", settings]))


def _differing(old: Sequence[Digest], new: Sequence[Digest]) -> list[str]:
    known = {each.name: each.value for each in old}
    return [each.name for each in new if known.get(each.name, each.value) != each.value]


def _described(difference: _Difference, tasks: list[int], before: Trace, after: Trace) -> ToolChange:
    """Say what became of a tool and, if the figures leave that out, how to measure it."""
    tool, change, detail = difference
    name, is_called = quote(tool), _key(tool) in _called_tools(after, tasks)
    has_real_calls = after.origin == "recording" or after.replays_a_recording
    if change == "unknown":
        is_measured = False
        message = f"crewviz cannot tell whether the tool {name} has changed: {detail}. Its results are the recording's."
        message += f" {_MEASURE}"
    elif change == "removed":
        is_measured, message = True, f"The tool {name} was taken from {task_names(after, tasks)}."
    elif change == "added":
        is_measured, message = after.origin == "recording", f"The tool {name} was given to {task_names(after, tasks)}."
        if not is_measured:
            message += " Only a recording can tell how often it is called and what it returns: record again."
    else:
        is_measured = has_real_calls and (not is_called or (_ran_tools(before) and _ran_tools(after)))
        message = f"The tool {name} has changed in its {detail}."
        if not has_real_calls:
            message += (
                " A rehearsal scripts its results, so the figures leave the change out. To measure it, record the "
                "crew, and replay that with run_tools=True."
            )
        elif not is_called:
            message += " The run did not call it."
        elif not is_measured:
            message += f" Its results were replayed, so the figures leave the change out. {_MEASURE}"
    return ToolChange(tool, change, tuple(tasks), is_measured, message)
