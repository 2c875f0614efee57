"""The exercises. Each has a judge in `judges/`, and its hint and solution in `answers/`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, NamedTuple

from crewviz.course.judges import engine, flows, memory, patterns, tools, wiring
from crewviz.course.kernel import last_cell_defining, shell
from crewviz.course.mistakes import explain
from crewviz.course.verdict import Verdict, not_yet
from crewviz.model.errors import InputError


class _Entry(NamedTuple):
    judge: Callable[[Any], Verdict]
    defines: str
    """The name by which the exercise's cell is known among those that ran."""
    untouched: str
    """That cell's digest, as the lesson gives it."""


_EXERCISES = {
    "keep-a-secret": _Entry(wiring.keep_a_secret, "crew", "b1223b70"),
    "make-a-chain": _Entry(wiring.make_a_chain, "crew", "39d7c74e"),
    "fan-out-and-in": _Entry(wiring.fan_out_and_in, "crew", "3d32631e"),
    "slim-the-schema": _Entry(patterns.slim_the_schema, "crew", "2d3b7c8e"),
    "a-memory-each": _Entry(memory.a_memory_each, "memory_for", "720267dc"),
    "hide-the-card": _Entry(patterns.hide_the_card, "crew", "0ef321d1"),
    "stop-the-myth": _Entry(patterns.stop_the_myth, "crew", "7b21ba19"),
    "meet-the-budget": _Entry(wiring.meet_the_budget, "crew", "afaed192"),
    "separate-the-bills": _Entry(tools.separate_the_bills, "build_crew", "9b370e78"),
    "interpolate": _Entry(engine.interpolate, "interpolate", "f432f221"),
    "context-rule": _Entry(engine.context_rule, "sources", "b1b4f0b1"),
    "kickoff-loop": _Entry(engine.kickoff_loop, "kickoff", "81c2e3ba"),
    "mend-the-project": _Entry(wiring.mend_the_project, "MENDED", "2beb70e1"),
    "trim-the-search": _Entry(tools.trim_the_search, "crew", "2c974c9b"),
    "brief-the-rewrite": _Entry(flows.brief_the_rewrite, "Revision", "082b5e09"),
}
_FENCE = "```python"


def exercise(name: str) -> Exercise:
    """One of the lessons' exercises, with `check(answer)`, `hint()` and `solution()`.

    course.exercise("make-a-chain").check(crew)
    """
    if not isinstance(name, str) or name not in _EXERCISES:
        raise InputError(f"There is no exercise {name!r:.60}. Choose one of: {', '.join(_EXERCISES)}.")
    return Exercise(name)


@dataclass(frozen=True)
class Exercise:
    name: str

    def check(self, answer: object) -> Verdict:
        """Try the answer on the real engine, offline. The verdict displays itself, and is true when correct."""
        entry = _EXERCISES[self.name]
        try:
            verdict = entry.judge(answer)
        except (Exception, SystemExit) as error:
            verdict = not_yet(explain(error))
        cell = last_cell_defining(entry.defines)
        if cell and cell.error and not verdict:
            return not_yet("The exercise's cell stopped with an error, shown under it. Mend that, and run both again.")
        if verdict.status != "not tried":
            return verdict
        # A judge sees only the answer, so it cannot know of an edit that had no effect.
        if cell and cell.digest != entry.untouched:
            return not_yet(verdict.message)
        return replace(verdict, message=f"{verdict.message} Edit the cell above, run it, then run this one again.")

    def hint(self) -> Note:
        return _shown(f"**Hint.** {self._answer().partition(_FENCE)[0].strip()}")

    def solution(self) -> Note:
        """Code to put in place of the exercise's cell, and why it works."""
        return _shown(f"**Solution.**\n\n{_FENCE}{self._answer().partition(_FENCE)[2]}")

    def _answer(self) -> str:
        return (files("crewviz.course") / "answers" / f"{self.name}.md").read_text(encoding="utf-8")


@dataclass(frozen=True, repr=False)
class Note:
    markdown: str
    _shown_in: set[int] = field(default_factory=set, compare=False)

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown

    def _ipython_display_(self) -> None:
        """Once in a cell, though it may also be the cell's value."""
        from IPython.display import display

        if (cell := shell().execution_count) not in self._shown_in:
            self._shown_in.add(cell)
            display({"text/plain": self.markdown, "text/markdown": self.markdown}, raw=True)  # type: ignore[no-untyped-call]


def _shown(markdown: str) -> Note:
    """A notebook displays only a cell's last value, and a hint may be followed by the solution."""
    note = Note(markdown)
    if shell():
        note._ipython_display_()
    return note
