"""Sentences that mix our words with the user's, and can be shown on a page or in a figure."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup, escape

from crewviz.render.theme import escape_label, shorten, showable, text_width

Style = Literal["plain", "bold", "code"]

_STYLED = re.compile(r"\*\*(.+?)\*\*|`(.+?)`")
_LONGEST_VALUE = 160


@dataclass(frozen=True, slots=True)
class Sentence:
    """Text made of plain, bold and code spans. Adding two joins them with a space."""

    spans: tuple[tuple[str, Style], ...] = ()

    def __add__(self, other: Sentence) -> Sentence:
        return Sentence(
            (*self.spans, (" ", "plain"), *other.spans) if self.spans and other.spans else self.spans or other.spans
        )

    def __str__(self) -> str:
        return "".join(text for text, _ in self.spans)

    def __html__(self) -> Markup:
        # <bdi> keeps a right-to-left name from reordering the sentence round it.
        tags = {"plain": "{}", "bold": "<b><bdi>{}</bdi></b>", "code": "<code>{}</code>"}
        return Markup(showable("".join([tags[style].format(escape(text)) for text, style in self.spans])))

    def lines(self, width: float, size: float) -> list[str]:
        """Return the text as escaped plotly labels, wrapped to `width` pixels at font `size`."""
        lines, used = [""], 0.0
        for text, style in self.spans:
            for word in re.findall(r"\S+|\s+", text):
                needed = text_width(word, size)
                if used + needed > width and lines[-1].endswith(" ") and not word.isspace():
                    lines.append("")
                    used = 0
                label = " " if word.isspace() else escape_label(word)
                lines[-1] += f"<b>{label}</b>" if style == "bold" and label != " " else label
                used += needed
        return lines


def say(template: str, *values: object) -> Sentence:
    """Build a `Sentence` by filling each `{}` in a template with a value.

    Only the template is read for **bold** and `code`, never the values.
    """
    queue = iter(values)

    def fill(_: re.Match[str]) -> str:
        value = next(queue)
        return f"{value:,}" if isinstance(value, int) else shorten(str(value), _LONGEST_VALUE)

    styles: tuple[Style, ...] = ("plain", "bold", "code")
    parts = enumerate(_STYLED.split(template))
    return Sentence(tuple((re.sub(r"\{\}", fill, part), styles[index % 3]) for index, part in parts if part))


def prose(text: str) -> Sentence:
    """Build a `Sentence` from a note or a finding: `backticks` mark code, except inside the user's “quoted” words."""
    parts = re.split(r"(“[^”]*”)|`([^`]+)`", text)
    return Sentence(tuple((part, "code" if index % 3 == 2 else "plain") for index, part in enumerate(parts) if part))
