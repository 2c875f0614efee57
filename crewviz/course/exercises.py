"""The exercises. Each has a judge in `judges/`, and its hint and solution in `answers/`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from crewviz.course.judges import engine, patterns, runs, wiring
from crewviz.course.verdict import Verdict, not_yet
from crewviz.model.errors import CrewvizError, InputError

_JUDGES: dict[str, Callable[[Any], Verdict]] = {
    "keep-a-secret": wiring.keep_a_secret,
    "make-a-chain": wiring.make_a_chain,
    "fan-out-and-in": wiring.fan_out_and_in,
    "slim-the-schema": patterns.slim_the_schema,
    "a-memory-each": runs.a_memory_each,
    "hide-the-card": patterns.hide_the_card,
    "stop-the-myth": patterns.stop_the_myth,
    "meet-the-budget": wiring.meet_the_budget,
    "separate-the-bills": runs.separate_the_bills,
    "interpolate": engine.interpolate,
    "context-rule": engine.context_rule,
    "kickoff-loop": engine.kickoff_loop,
    "mend-the-project": wiring.mend_the_project,
}
_FENCE = "```python"


def exercise(name: str) -> Exercise:
    """One of the lessons' exercises, with `check(answer)`, `hint()` and `solution()`.

    course.exercise("make-a-chain").check(crew)
    """
    if not isinstance(name, str) or name not in _JUDGES:
        raise InputError(f"There is no exercise {name!r:.60}. Choose one of: {', '.join(_JUDGES)}.")
    return Exercise(name)


@dataclass(frozen=True)
class Exercise:
    name: str

    def check(self, answer: object) -> Verdict:
        """Try the answer on the real engine, offline. The verdict displays itself, and is true when correct."""
        try:
            return _JUDGES[self.name](answer)
        except CrewvizError as error:
            return not_yet(str(error).partition("\nThe run up to there")[0])

    def hint(self) -> Note:
        return Note(f"**Hint.** {self._answer().partition(_FENCE)[0].strip()}")

    def solution(self) -> Note:
        """Code to put in place of the exercise's cell, and why it works."""
        return Note(f"**Solution.**\n\n{_FENCE}{self._answer().partition(_FENCE)[2]}")

    def _answer(self) -> str:
        return (files("crewviz.course") / "answers" / f"{self.name}.md").read_text(encoding="utf-8")


@dataclass(frozen=True, repr=False)
class Note:
    markdown: str

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown
