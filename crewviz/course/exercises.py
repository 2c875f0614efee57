"""The lessons' exercises. Each has a checker in `checkers/`, and its hint and solution in `answers/`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, NamedTuple

from crewviz.course.checkers import engine, flows, memory, patterns, tools, wiring
from crewviz.course.kernel import ipython_shell, last_cell_defining
from crewviz.course.mistakes import explain_error
from crewviz.course.verdict import Verdict, not_yet
from crewviz.model.errors import InputError


class _ExerciseSpec(NamedTuple):
    """An exercise's checker, and how to recognise the exercise's cell."""

    checker: Callable[[Any], Verdict]
    defines: str
    """The name that the exercise's cell defines, by which that cell is found among the cells that ran."""
    untouched: str
    """The digest of that cell before the learner edits it."""


_EXERCISES = {
    "keep-a-secret": _ExerciseSpec(wiring.keep_a_secret, "crew", "b1223b70"),
    "make-a-chain": _ExerciseSpec(wiring.make_a_chain, "crew", "39d7c74e"),
    "fan-out-and-in": _ExerciseSpec(wiring.fan_out_and_in, "crew", "3d32631e"),
    "slim-the-schema": _ExerciseSpec(patterns.slim_the_schema, "crew", "2d3b7c8e"),
    "a-memory-each": _ExerciseSpec(memory.a_memory_each, "memory_for", "720267dc"),
    "hide-the-card": _ExerciseSpec(patterns.hide_the_card, "crew", "0ef321d1"),
    "stop-the-myth": _ExerciseSpec(patterns.stop_the_myth, "crew", "7b21ba19"),
    "meet-the-budget": _ExerciseSpec(wiring.meet_the_budget, "crew", "afaed192"),
    "separate-the-bills": _ExerciseSpec(tools.separate_the_bills, "build_crew", "9b370e78"),
    "interpolate": _ExerciseSpec(engine.interpolate, "interpolate", "f432f221"),
    "context-rule": _ExerciseSpec(engine.context_rule, "sources", "b1b4f0b1"),
    "kickoff-loop": _ExerciseSpec(engine.kickoff_loop, "kickoff", "81c2e3ba"),
    "mend-the-project": _ExerciseSpec(wiring.mend_the_project, "MENDED", "2beb70e1"),
    "trim-the-search": _ExerciseSpec(tools.trim_the_search, "crew", "2c974c9b"),
    "brief-the-rewrite": _ExerciseSpec(flows.brief_the_rewrite, "Revision", "082b5e09"),
}
_FENCE = "```python"


def exercise(name: str) -> Exercise:
    """Return one of the lessons' exercises, which has `check(answer)`, `hint()` and `solution()`.

    course.exercise("make-a-chain").check(crew)
    """
    if not isinstance(name, str) or name not in _EXERCISES:
        raise InputError(f"There is no exercise {name!r:.60}. Choose one of: {', '.join(_EXERCISES)}.")
    return Exercise(name)


@dataclass(frozen=True)
class Exercise:
    """An exercise of a lesson, which checks a learner's answer and gives help."""

    name: str

    def check(self, answer: object) -> Verdict:
        """Try the answer on the real engine, offline. The verdict displays itself, and is true when correct."""
        spec = _EXERCISES[self.name]
        try:
            verdict = spec.checker(answer)
        except (Exception, SystemExit) as error:
            verdict = not_yet(explain_error(error))
        cell = last_cell_defining(spec.defines)
        if cell and cell.error and not verdict:
            return not_yet("The exercise's cell stopped with an error, shown under it. Mend that, and run both again.")
        if verdict.status != "not tried":
            return verdict
        # A checker sees only the answer, so it cannot know of an edit that had no effect.
        if cell and cell.digest != spec.untouched:
            return not_yet(verdict.message)
        return replace(verdict, message=f"{verdict.message} Edit the cell above, run it, then run this one again.")

    def hint(self) -> HelpText:
        """Show and return a hint for the exercise."""
        return _show_help(f"**Hint.** {self._answer_file().partition(_FENCE)[0].strip()}")

    def solution(self) -> HelpText:
        """Show and return the code to put in place of the exercise's cell, with why it works."""
        return _show_help(f"**Solution.**\n\n{_FENCE}{self._answer_file().partition(_FENCE)[2]}")

    def _answer_file(self) -> str:
        """Return the exercise's Markdown file, which holds the hint and then the solution."""
        return (files("crewviz.course") / "answers" / f"{self.name}.md").read_text(encoding="utf-8")


@dataclass(frozen=True, repr=False)
class HelpText:
    """A hint or a solution, which displays as Markdown."""

    markdown: str
    _shown_in: set[int] = field(default_factory=set, compare=False)

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown

    def _ipython_display_(self) -> None:
        """Display the text at most once in a cell, even when it is also the cell's value."""
        from IPython.display import display

        if (cell := ipython_shell().execution_count) not in self._shown_in:
            self._shown_in.add(cell)
            display({"text/plain": self.markdown, "text/markdown": self.markdown}, raw=True)  # type: ignore[no-untyped-call]


def _show_help(markdown: str) -> HelpText:
    """Return the Markdown as a `HelpText`, and display it at once if this is a notebook.

    A notebook displays only a cell's last value, and a hint may be followed by the solution.
    """
    help_text = HelpText(markdown)
    if ipython_shell():
        help_text._ipython_display_()
    return help_text
