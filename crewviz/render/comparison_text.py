"""A comparison as a table for a terminal, or as Markdown for a pull request."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from crewviz.analysis.changes.regressions import NOT_COMPARED
from crewviz.analysis.wording import counted, dollars, listing, quote
from crewviz.render.plain_text import paragraphs, table
from crewviz.render.results.page import percent_change, signed
from crewviz.render.tables import escape_markdown
from crewviz.render.theme import shorten

Diff = Mapping[str, Any]
"""A comparison in the form that `crewviz diff --format json` prints."""

# GitHub refuses a comment of over 65,536 characters.
_MOST_ROWS, _MOST_NOTES = 60, 20


def as_text(diff: Diff) -> str:
    """Format a comparison as plain text for a terminal."""
    notes = (f"Note: {note}" for note in diff["notes"])
    failures = (f"{line}\n  Fix: {fix}" for line, fix in regression_lines(diff))
    return paragraphs(
        [_opening_line(diff)], table(_table_rows(diff, str)), _change_lines(diff), notes, failures, verdict_line(diff)
    )


def as_markdown(diff: Diff) -> str:
    """Format a comparison as Markdown for a comment on GitHub."""
    heads, *rows = (f"| {' | '.join(row)} |" for row in _table_rows(diff, escape_markdown))
    blocks = [f"**{escape_markdown(line)}**" for line in verdict_line(diff)]
    blocks.append("\n".join(f"- {escape_markdown(f'{line} {fix}')}" for line, fix in regression_lines(diff)))
    blocks += [f"**{escape_markdown(_opening_line(diff))}**", "\n".join([heads, "|---|--:|--:|--:|", *rows])]
    blocks.append("\n".join(f"- {escape_markdown(line)}" for line in _change_lines(diff)))
    if notes := [f"- {escape_markdown(shorten(note, 500))}" for note in _truncate(diff["notes"], _MOST_NOTES)]:
        blocks += ["<details><summary>What these figures assume</summary>", "\n".join(notes), "</details>"]
    return "\n\n".join(filter(None, blocks))


def _opening_line(diff: Diff) -> str:
    """Return the line that says how input tokens and cost changed, and what those figures leave out."""
    before, after, left_out = diff["before"], diff["after"], _left_out(diff)

    def change(figure: str, shown: Callable[[Any], str]) -> str:
        old, new = ("≥ " * run["lower_bound"] + shown(run[figure]) for run in (before, after))
        if before[figure] == after[figure] and not left_out:
            return f"{old}, unchanged"
        share = percent_change(before[figure], after[figure])
        return f"{old} → {new}{f' ({share})' * bool(share)}"

    cost = "unknown" if diff["cost_change"] is None else change("cost", dollars)
    failed = [
        f" The run {side} did not complete." for side in ("before", "after") if diff[side]["status"] != "completed"
    ]
    caveat = f" These figures leave out {left_out}." if left_out else ""
    return f"Input tokens: {change('input_tokens', '{:,}'.format)}. Cost per run: {cost}.{caveat}{''.join(failed)}"


def _left_out(diff: Diff) -> str:
    """Return words for the changes to tools that the figures do not show, or "" if there are none."""
    unmeasured = [each for each in diff["tools_changed"] if not each["is_measured"]]
    names = dict.fromkeys(quote(each["name"]) for each in unmeasured)
    is_known = all(each["change"] != "unknown" for each in unmeasured)
    what = f"{'the' if is_known else 'any'} change to the tool{'s' * (len(names) > 1)} {listing(names)}"
    return what if names else ""


def _table_rows(diff: Diff, escape: Callable[[str], str]) -> Iterator[Sequence[str]]:
    """Yield the table of input tokens: its heading, the tasks under the numbers on their cards, and the total."""
    yield "Task", "Before", "After", "Change"
    tasks, crew = diff["tasks"], diff["crew_calls"]
    shown = tasks if len(tasks) <= _MOST_ROWS else [task for task in tasks if task["input_change"]][:_MOST_ROWS]
    for task in [crew] * bool(crew) + shown:
        name = shorten(task["name"], 60)
        if task is not crew:
            name = f"{task['after']['position'] + 1} {name}" if task["after"] else f"{name} (removed)"
        sides = (f"{side['input_tokens']:,}" if side else "–" for side in (task["before"], task["after"]))
        yield escape(name), *sides, signed(task["input_change"])
    if rest := len(tasks) - len(shown):
        yield counted(rest, "more task"), "", "", ""
    totals = (f"{diff[side]['input_tokens']:,}" for side in ("before", "after"))
    yield "All calls", *totals, signed(diff["input_change"])


def _change_lines(diff: Diff) -> Iterator[str]:
    """Yield a line for each tool, model, edge and finding that differs."""
    yield from structure_lines(diff)
    for key, word in (("findings_added", "New"), ("findings_changed", "Still"), ("findings_removed", "Gone")):
        lines = [f"{word}: {each['severity']} {each['code']}. {shorten(each['message'], 300)}" for each in diff[key]]
        yield from _truncate(lines, _MOST_NOTES)


def structure_lines(diff: Diff) -> Iterator[str]:
    """Yield a line for each tool, model and edge that differs."""
    for key, word in (("tools_changed", "Tool"), ("models_changed", "Model")):
        yield from _truncate([f"{word}: {shorten(each['message'], 500)}" for each in diff[key]], _MOST_NOTES)
    for key, side, verb in (("edges_added", "after", "now gets"), ("edges_removed", "before", "no longer gets")):
        counts = Counter(task["name"] for task in diff["tasks"] if task[side])
        lines = [
            f"{_end_name(edge, 'target', counts)} {verb} {_end_name(edge, 'source', counts)} "
            f"({edge['kind']}, {counted(edge['tokens'], 'token')})"
            for edge in diff[key]
        ]
        yield from (f"Edge: {line}" for line in _truncate(lines, _MOST_ROWS))


def _end_name(edge: Mapping[str, Any], end: str, counts: Counter[str]) -> str:
    """Return the name of one end of an edge, with its number if several tasks have that name."""
    node, name = edge[end], edge[f"{end}_name"]
    return f"{node + 1} {shorten(name, 60)}" if isinstance(node, int) and counts[name] > 1 else shorten(name, 60)


def regression_lines(diff: Diff) -> Iterator[tuple[str, str]]:
    """Yield what is wrong and its fix, for each of the first few regressions."""
    for each in diff.get("regressions", ())[:_MOST_NOTES]:
        yield f"{each['severity']} [{each['code']}] {shorten(each['message'], 300)}", shorten(each["fix"], 300)


def verdict_line(diff: Diff) -> list[str]:
    """Return the line that says whether the check passed, or no line if there was no check."""
    if "passed" not in diff:
        return []
    if not diff["passed"]:
        return [f"Failed: {counted(len(diff['regressions']), 'problem')}."]
    left_out = _left_out(diff)
    gaps = "".join(f" {gap['reason']}" for gap in diff["not_checked"] if gap["code"] == NOT_COMPARED)
    return [(f"Passed, but {left_out} was not measured." if left_out else "Passed: no regression.") + gaps]


def _truncate(lines: Sequence[str], most: int) -> list[str]:
    """Return the first `most` lines, and then one that counts the rest, if there are any."""
    return [*lines[:most], *[f"and {len(lines) - most:,} more"] * (len(lines) > most)]
