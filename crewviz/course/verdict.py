"""What a check says about an answer."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Literal

from crewviz.course.cards import card

if TYPE_CHECKING:
    import plotly.graph_objects as go


@dataclass(frozen=True, repr=False)
class Verdict:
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
        return card("verdict", verdict=self, texts=dict(zip(self.texts, _marked(*self.texts.values()), strict=True)))

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._repr_html_()}, raw=True)  # type: ignore[no-untyped-call]
        if self.figure is not None:
            display(self.figure)  # type: ignore[no-untyped-call]


def _marked(*texts: str) -> list[list[tuple[str, bool]]]:
    """Each text as stretches of words, with whether the other text lacks them."""
    if not texts:
        return []
    first, second = (re.findall(r"<[^<>]*>|\w+|\W", text) for text in texts)
    changes = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    return [
        [("".join(first[start:end]), change != "equal") for change, start, end, _, _ in changes if start < end],
        [("".join(second[start:end]), change != "equal") for change, _, _, start, end in changes if start < end],
    ]


def correct(message: str) -> Verdict:
    return Verdict("correct", message)


def not_yet(message: str) -> Verdict:
    return Verdict("not yet", message)


def not_tried(message: str) -> Verdict:
    """For an answer that cannot be told from the exercise's own cell. The message must hold either way."""
    return Verdict("not tried", message)
