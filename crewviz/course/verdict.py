"""What a check says about an answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from os.path import commonprefix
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
    """Texts that should have been equal, by title."""
    figure: go.Figure | None = None

    def __bool__(self) -> bool:
        return self.status == "correct"

    def __repr__(self) -> str:
        return f"{self.status.capitalize()}. {self.message}"

    def _repr_html_(self) -> str:
        same = commonprefix(list(self.texts.values()))  # noqa: RUF071  (these are not paths)
        return card("verdict", verdict=self, texts=[(key, same, text[len(same) :]) for key, text in self.texts.items()])

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._repr_html_()}, raw=True)  # type: ignore[no-untyped-call]
        if self.figure is not None:
            display(self.figure)  # type: ignore[no-untyped-call]


def correct(message: str) -> Verdict:
    return Verdict("correct", message)


def not_yet(message: str) -> Verdict:
    return Verdict("not yet", message)


def not_tried(message: str) -> Verdict:
    return Verdict("not tried", f"{message} Edit the cell above, run it, then run this one again.")
