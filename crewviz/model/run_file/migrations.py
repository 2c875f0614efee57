"""Brings a file of an earlier format up to today's, one version at a time, while it is still plain JSON.

A step trusts nothing: it passes over what is malformed, which the decoder then reports.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Document = dict[str, Any]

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
    texts, segments = document.get("texts"), document.get("segments")
    if not isinstance(texts, list) or not isinstance(segments, list):
        return
    for segment in segments:
        match segment:
            case {"kind": str(kind), "label": int(label)} if 0 <= label < len(texts) and isinstance(texts[label], str):
                segment["part"] = _PARTS_BY_LABEL.get((kind, texts[label]))


def _from_version_2(document: Document) -> None:
    """The fewest tokens that a provider caches is no longer saved, since it follows from the model's name."""
    match document:
        case {"run": {"models": list(models)}}:
            for facts in models:
                if isinstance(facts, dict):
                    facts.pop("cache_minimum", None)
    match document:
        case {"run": dict(run)}:
            _rename(run, hook_firings="hook_invocations", lower_bound="is_partial")
            for task in run.get("tasks") or ():
                _rename(task, firings="invocations")


def _rename(record: Any, **names: str) -> None:
    for old, new in names.items() if isinstance(record, dict) else ():
        if old in record:
            record[new] = record.pop(old)


_STEPS: tuple[Callable[[Document], None], ...] = (_from_version_1, _from_version_2)

FORMAT_VERSION = len(_STEPS) + 1


def migrate(document: Document, version: int) -> None:
    for step in _STEPS[version - 1 :]:
        step(document)
