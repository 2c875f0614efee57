"""A result that is a table with some sentences, shown in a notebook, a terminal or a pull request."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from crewviz.analysis.wording import counted
from crewviz.render.plain_text import paragraphs, table
from crewviz.render.results.page import render
from crewviz.render.theme import shorten

_MOST_ROWS, _MOST_NOTES, _LONGEST_CELL = 100, 20, 400
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>|&~$!]")
# GitHub would notify a person, link an issue or an address, or draw an emoji. An invisible word joiner stops that.
_ACTED_ON = re.compile(r"(?<=[@#:])(?=[\w/])|(?<=www)(?=\.)")


def escape_markdown(text: str) -> str:
    """Escape text so that GitHub shows it as typed, with no formatting, link or mention."""
    return _ACTED_ON.sub("&#8288;", _PUNCTUATION.sub(r"\\\g<0>", text))


@dataclass(frozen=True)
class Table:
    """A title, a table, `lines` that the reader should act on, and `notes` on what the figures mean."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many columns, from the left, hold words. The rest hold figures."""
    lines: Sequence[str] = ()
    notes: Sequence[str] = ()

    def as_html(self) -> str:
        return render("table", table=self, rows=self._shown_rows(), notes=self._shown_notes())

    def as_text(self) -> str:
        rows = table([self.headings, *self._shown_rows()], self.text_columns) if self.rows else []
        return paragraphs([self.title], rows, self.lines, (f"Note: {note}" for note in self._shown_notes()))

    def as_markdown(self) -> str:
        heads, *rows = (f"| {' | '.join(map(escape_markdown, row))} |" for row in (self.headings, *self._shown_rows()))
        rule = "|" + "---|" * self.text_columns + "--:|" * (len(self.headings) - self.text_columns)
        blocks = [
            f"**{escape_markdown(shorten(self.title, _LONGEST_CELL))}**",
            "\n".join([heads, rule, *rows]) if rows else "",
            "\n".join(f"- {escape_markdown(shorten(line, 2 * _LONGEST_CELL))}" for line in self.lines),
            *(f"<sub>{escape_markdown(note)}</sub>" for note in self._shown_notes()),
        ]
        return "\n\n".join(filter(None, blocks))

    def _shown_rows(self) -> list[list[str]]:
        return [[shorten(cell, _LONGEST_CELL) for cell in row] for row in self.rows[:_MOST_ROWS]]

    def _shown_notes(self) -> list[str]:
        rest = (len(self.rows) - _MOST_ROWS, "more row"), (len(self.notes) - _MOST_NOTES, "more note")
        left_out = (f"And {counted(count, noun)}." for count, noun in rest if count > 0)
        return [*(shorten(note, 2 * _LONGEST_CELL) for note in self.notes[:_MOST_NOTES]), *left_out]


class ShownAsTable:
    """A base for results that display as a `Table`, in a notebook and when printed."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __str__(self) -> str:
        return self._table().as_text()

    def _repr_html_(self) -> str:
        return self._table().as_html()
