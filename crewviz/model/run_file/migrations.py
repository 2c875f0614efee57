"""Brings a file of an earlier format up to today's, one version at a time, while it is still plain JSON.

A step trusts nothing: it passes over what is malformed, which the decoder then reports.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

Document = dict[str, Any]

_OF_A_KICKOFF = ("outline", "tasks", "missing_inputs", "unseen_inputs", "crew_calls", "hook_invocations", "edits")
# Version 1 told these apart only by their labels, which were always spelt as here.
_PARTS_BY_LABEL = {
    ("task", "description"): "description",
    ("task", "expected output"): "expected_output",
    ("task", "crew plan"): "crew_plan",
    ("framing", "context header"): "context_header",
    ("framing", "divider"): "divider",
    **{
        (kind, f"{noun} of {tool}"): part
        for kind, noun in (("tools", "schema"), ("tool_result", "result"))
        for tool, part in {
            "search_memory": "memory_tool",
            "save_to_memory": "memory_tool",
            "delegate_work_to_coworker": "coworker_tool",
            "ask_question_to_coworker": "coworker_tool",
        }.items()
    },
}


def _from_version_1(document: Document) -> None:
    """Give each segment the `part` that its label stood for."""
    texts, segments = document.get("texts"), document.get("segments")
    if not isinstance(texts, list) or not isinstance(segments, list):
        return
    for segment in segments:
        match segment:
            case {"kind": str(kind), "label": int(label)} if 0 <= label < len(texts) and isinstance(texts[label], str):
                segment["part"] = _PARTS_BY_LABEL.get((kind, texts[label]))


def _from_version_2(document: Document) -> None:
    """Move each task, with all that is its crew's, into its kickoff. A plain crew gains its one kickoff."""
    if not isinstance(run := document.get("run"), dict):
        return
    _rename(run, lower_bound="is_partial")
    for facts in _records(run, "models"):
        facts.pop("cache_minimum", None)
    for task in _records(run, "tasks"):
        _rename(task, firings="invocations")
        task["kickoff"] = task.get("kickoff") or 0
    if run.get("flows"):
        with suppress(TypeError, LookupError):
            _split_among_kickoffs(run)
    else:
        _rename(run, hook_firings="hook_invocations")
        kickoff = {name: run.pop(name) for name in _OF_A_KICKOFF if name in run}
        run["kickoffs"] = [{**kickoff, "inputs": run.get("inputs", {"object": []})}]


def _split_among_kickoffs(run: Document) -> None:
    """Share a Flow's lists out among its kickoffs. Its joined outline is dropped, since it follows from theirs."""
    tasks, calls, hooks, edits = (run.pop(name, []) for name in ("tasks", "crew_calls", "hook_firings", "edits"))
    for name in ("outline", "missing_inputs", "unseen_inputs"):
        run.pop(name, None)
    for kickoff in run.setdefault("kickoffs", []):
        first, declared = kickoff["first_task"], kickoff["outline"]
        end, own_calls = first + len(declared["tasks"]), kickoff.get("crew_calls", 0)
        own_hooks = [hook for hook in hooks if hook["function"] in declared.get("functions", ())]
        kickoff["tasks"] = tasks[first:end]
        kickoff["edits"] = [edit for edit in edits if first <= edit["task"] < end]
        kickoff["crew_calls"], calls = calls[:own_calls], calls[own_calls:]
        # Version 2 did not say which kickoff of a crew called a hook, so the first one gets them all.
        kickoff["hook_invocations"], hooks = own_hooks, [hook for hook in hooks if hook not in own_hooks]


def _records(holder: Document, name: str) -> list[Document]:
    """Return the objects in a stored list, passing over anything malformed."""
    return [each for each in held if isinstance(each, dict)] if isinstance(held := holder.get(name), list) else []


def _rename(record: Document, **names: str) -> None:
    """Rename the fields of a stored object in place, given as `old="new"`."""
    for old, new in names.items():
        if old in record:
            record[new] = record.pop(old)


_STEPS: tuple[Callable[[Document], None], ...] = (_from_version_1, _from_version_2)

FORMAT_VERSION = len(_STEPS) + 1


def migrate(document: Document, version: int) -> None:
    """Upgrade a document of this format version to the current one, in place."""
    for step in _STEPS[version - 1 :]:
        step(document)
