"""A comparison as a table for a terminal, or as Markdown for a pull request."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from crewviz.analysis.wording import counted, dollars
from crewviz.render.results.page import percent_change, signed
from crewviz.render.theme import shorten

Diff = Mapping[str, Any]
"""A comparison in the form that `crewviz diff --format json` prints."""

# GitHub refuses a comment of over 65,536 characters.
_MOST_ROWS, _MOST_NOTES = 60, 20
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>|&~$!]")
# GitHub would notify a person, link an issue or an address, or draw an emoji. An invisible word joiner stops that.
_ACTED_ON = re.compile(r"(?<=[@#:])(?=[\w/])|(?<=www)(?=\.)")


def as_text(diff: Diff) -> str:
    """Format a comparison as plain text for a terminal."""
    rows = list(_table_rows(diff, str))
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    table = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip() for name, *figures in rows
    ]
    notes = [f"Note: {note}" for note in diff["notes"]]
    return "\n\n".join(
        filter(None, map("\n".join, ([_opening_line(diff)], table, list(_change_lines(diff, str)), notes)))
    )


def as_markdown(diff: Diff) -> str:
    """Format a comparison as Markdown for a comment on GitHub."""
    heads, *rows = (f"| {' | '.join(row)} |" for row in _table_rows(diff, _escape_markdown))
    blocks = [f"**{_escape_markdown(_opening_line(diff))}**", "\n".join([heads, "|---|--:|--:|--:|", *rows])]
    blocks.append("\n".join(f"- {line}" for line in _change_lines(diff, _escape_markdown)))
    if notes := [f"- {_escape_markdown(shorten(note, 500))}" for note in _truncate(diff["notes"], _MOST_NOTES)]:
        blocks += ["<details><summary>What these figures assume</summary>", "\n".join(notes), "</details>"]
    return "\n\n".join(filter(None, blocks))


def _opening_line(diff: Diff) -> str:
    """Return the line that says how input tokens and cost changed."""
    before, after = diff["before"], diff["after"]

    def change(figure: str, shown: Callable[[Any], str]) -> str:
        old, new = ("≥ " * run["lower_bound"] + shown(run[figure]) for run in (before, after))
        share = percent_change(before[figure], after[figure])
        return f"{old}, unchanged" if before[figure] == after[figure] else f"{old} → {new}{f' ({share})' * bool(share)}"

    cost = "unknown" if diff["cost_change"] is None else change("cost", dollars)
    failed = [f" The run {side} did not complete." for side in ("before", "after") if diff[side]["error"]]
    return f"Input tokens: {change('input_tokens', '{:,}'.format)}. Cost per run: {cost}.{''.join(failed)}"


def _table_rows(diff: Diff, escape: Callable[[str], str]) -> Iterator[Sequence[str]]:
    """Yield the table of input tokens: its heading, the tasks, and the total."""
    yield "Task", "Before", "After", "Change"
    tasks = diff["tasks"]
    shown = tasks if len(tasks) <= _MOST_ROWS else [task for task in tasks if task["input_change"]][:_MOST_ROWS]
    for task in shown:
        sides = (f"{side['input_tokens']:,}" if side else "–" for side in (task["before"], task["after"]))
        yield escape(shorten(task["name"], 60)), *sides, signed(task["input_change"])
    if rest := len(tasks) - len(shown):
        yield counted(rest, "more task"), "", "", ""
    totals = (f"{diff[side]['input_tokens']:,}" for side in ("before", "after"))
    yield "All calls", *totals, signed(diff["input_change"])


def _change_lines(diff: Diff, escape: Callable[[str], str]) -> Iterator[str]:
    """Yield a line for each edge and each finding that was added or removed."""
    for key, verb in (("edges_added", "now gets"), ("edges_removed", "no longer gets")):
        lines = [
            f"{shorten(edge['target_name'], 60)} {verb} {shorten(edge['source_name'], 60)} "
            f"({edge['kind']}, {counted(edge['tokens'], 'token')})"
            for edge in diff[key]
        ]
        yield from (escape(f"Edge: {line}") for line in _truncate(lines, _MOST_ROWS))
    for key, word in (("findings_added", "New"), ("findings_removed", "Gone")):
        lines = [f"{word}: {each['severity']} {each['code']}. {shorten(each['message'], 300)}" for each in diff[key]]
        yield from map(escape, _truncate(lines, _MOST_NOTES))


def _truncate(lines: Sequence[str], most: int) -> list[str]:
    """Return the first `most` lines, and then one that counts the rest, if there are any."""
    return [*lines[:most], *[f"and {len(lines) - most:,} more"] * (len(lines) > most)]


def _escape_markdown(text: str) -> str:
    """Escape text so that GitHub shows it as typed, with no formatting, link or mention."""
    return _ACTED_ON.sub("&#8288;", _PUNCTUATION.sub(r"\\\g<0>", text))
