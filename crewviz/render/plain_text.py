"""Tables and safe text for a terminal, and the text of a cost report and of a trail."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from crewviz.analysis.trail import Mention
from crewviz.analysis.wording import dollars, printable, quote
from crewviz.model.costs import Charge, CostReport
from crewviz.model.trace import Trace
from crewviz.render.results.page import dollars_like, number
from crewviz.render.task_labels import TaskLabels
from crewviz.render.theme import shorten
from crewviz.render.trail_text import NOT_REWORDED, describe_place

_MOST_MENTIONS = 60


def table(rows: Iterable[Sequence[str]], text_columns: int = 1) -> list[str]:
    """Return the lines of a table. The first `text_columns` are aligned left, and the rest right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return cell + gap if column < text_columns else gap + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells]


def _width(text: str) -> int:
    """Return the number of a terminal's columns that a text takes."""
    return sum((unicodedata.east_asian_width(each) in "WF") + (not unicodedata.combining(each)) for each in text)


def paragraphs(*blocks: Iterable[str]) -> str:
    """Join blocks of lines, with a blank line between those that have any."""
    return printable("\n\n".join(filter(None, map("\n".join, blocks))))


def cost_text(report: CostReport) -> str:
    """Return a cost report as a table, with its notes."""
    floor = "at least " if report.is_floor and report.per_run else ""
    opening = f"Cost per run: {floor}{dollars(report.per_run)}{report.aside}."
    if report.runs_per_day is not None:
        opening += f" A month at {number(report.runs_per_day)} a day: {floor}{dollars(report.per_month)}."
    windows = (
        f"{quote(report.tasks[use.task].name)} {'overflows' if use.share > 1 else 'nears'} the context window of "
        f"{use.model}: {use.tokens:,} of {use.window:,} tokens."
        for use in report.near_window
    )
    return paragraphs([opening], table(_cost_rows(report), 2), windows, (f"Note: {note}" for note in report.notes))


def _cost_rows(report: CostReport) -> Iterator[Sequence[str]]:
    """Yield the heading, each charge and the totals. A column for caching or reasoning appears only if it is used."""
    headings = {
        "input_tokens": "Input",
        "cached_tokens": "Of which cached",
        "cache_write_tokens": "Written to cache",
        "output_tokens": "Output",
        "reasoning_tokens": "Of which reasoning",
    }
    shown = [name for name in headings if name in ("input_tokens", "output_tokens") or getattr(report.total, name)]

    def row(title: str, charge: Charge, models: Sequence[str] = ()) -> Sequence[str]:
        tokens = (f"{getattr(charge, name):,}" for name in shown)
        return title, shorten(", ".join(models), 40), *tokens, dollars_like(charge.cost, report.per_run)

    yield "Task", "Model", *(headings[name] for name in shown), "Cost"
    if report.crew:
        yield row(report.crew.name, report.crew, report.crew.models)
    for place, charge in enumerate(report.tasks, 1):
        # A forecast may insert a summary, and the cards after it keep their numbers.
        yield row(f"{place} " * (report.basis != "forecast") + shorten(charge.name, 60), charge, charge.models)
    if report.embeddings:
        name, models, *tokens, cost = row("embeddings", report.embeddings, report.embeddings.models)
        yield name, f"{models}, {tokens[0]} tokens", *[""] * len(tokens), cost
    yield row("One run", report.total)
    yield row("With no context passed", report.naive)


def trail_text(trace: Trace, text: str, mentions: Sequence[Mention], origins: Sequence[int]) -> str:
    """Return a table of the places where a followed text was found."""
    labels = TaskLabels(trace)
    rows = [("Task", "What", "Where", "Text")]
    for each in mentions[:_MOST_MENTIONS]:
        what = "is told it" if each.is_in_a_prompt else "says it, untold" if each.task in origins else "says it"
        task = ("–", "it is in") if each.task is None else (str(labels.title(each.task)), what)
        rows.append((*task, describe_place(labels, each.kind, each.source, each.label), " ".join(each.excerpt.split())))
    more = len(mentions) - _MOST_MENTIONS
    ending = (
        f"{more:,} more are in `mentions`. "
        if more > 0
        else ""
        if mentions
        else "It is in no input, prompt or answer. "
    )
    return paragraphs([f"Following {quote(text)}"], table(rows, 4) if mentions else [], [ending + NOT_REWORDED])
