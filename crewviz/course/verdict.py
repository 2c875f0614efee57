"""The result of checking an exercise's answer."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Literal

from crewviz.render.templating import Templates
from crewviz.render.theme import faded

if TYPE_CHECKING:
    import plotly.graph_objects as go

# The template's styles are inline, as an untrusted notebook drops every style sheet.
_fill = Templates(__package__, faded=faded)


@dataclass(frozen=True, repr=False)
class Verdict:
    """The result of checking an answer. It is true when the answer is correct, and displays as a card."""

    status: Literal["correct", "not yet", "not tried"]
    message: str
    """The learner's own words stand in “curly quotes”, and code in `backticks`."""
    texts: dict[str, str] = field(default_factory=dict)
    """Two texts that should have been equal, by title."""
    figure: go.Figure | None = None

    def __bool__(self) -> bool:
        return self.status == "correct"

    def __repr__(self) -> str:
        return f"{self.status.capitalize()}. {self.message}"

    def _repr_html_(self) -> str:
        return _fill(
            "verdict", verdict=self, texts=dict(zip(self.texts, _mark_differences(*self.texts.values()), strict=True))
        )

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._repr_html_()}, raw=True)  # type: ignore[no-untyped-call]
        if self.figure is not None:
            display(self.figure)  # type: ignore[no-untyped-call]


def _mark_differences(*texts: str) -> list[list[tuple[str, bool]]]:
    """Split each of two texts into runs of words, each paired with whether the other text lacks that run."""
    if not texts:
        return []
    first, second = (re.findall(r"<[^<>]*>|\w+|\W", text) for text in texts)
    changes = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    return [
        [("".join(first[start:end]), change != "equal") for change, start, end, _, _ in changes if start < end],
        [("".join(second[start:end]), change != "equal") for change, _, _, start, end in changes if start < end],
    ]


def correct(message: str) -> Verdict:
    """Return the verdict for a right answer."""
    return Verdict("correct", message)


def not_yet(message: str) -> Verdict:
    """Return the verdict for a wrong answer."""
    return Verdict("not yet", message)
