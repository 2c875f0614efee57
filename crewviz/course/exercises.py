"""The lessons' exercises. Each has a checker in `checkers/`, and its hint and solution in `answers/`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, NamedTuple

from crewviz.analysis.wording import quote
from crewviz.course import kernel
from crewviz.course.attempts import Attempts
from crewviz.course.checkers import engine, evidence, flows, memory, patterns, tools, wiring
from crewviz.course.kernel import ipython_shell
from crewviz.course.mistakes import explain_error
from crewviz.course.verdict import Verdict, not_yet
from crewviz.model.errors import InputError


class _ExerciseSpec(NamedTuple):
    """An exercise's checker, and the notebook's variable that holds the answer."""

    checker: Callable[[Any], Verdict]
    variable: str


_EXERCISES = {
    "keep-a-secret": _ExerciseSpec(wiring.keep_a_secret, "crew"),
    "make-a-chain": _ExerciseSpec(wiring.make_a_chain, "crew"),
    "fan-out-and-in": _ExerciseSpec(wiring.fan_out_and_in, "crew"),
    "slim-the-schema": _ExerciseSpec(patterns.slim_the_schema, "crew"),
    "a-memory-each": _ExerciseSpec(memory.a_memory_each, "memory_for"),
    "hide-the-card": _ExerciseSpec(patterns.hide_the_card, "crew"),
    "stop-the-myth": _ExerciseSpec(patterns.stop_the_myth, "crew"),
    "meet-the-budget": _ExerciseSpec(wiring.meet_the_budget, "crew"),
    "separate-the-bills": _ExerciseSpec(tools.separate_the_bills, "build_crew"),
    "interpolate": _ExerciseSpec(engine.interpolate, "interpolate"),
    "context-rule": _ExerciseSpec(engine.context_rule, "sources"),
    "kickoff-loop": _ExerciseSpec(engine.kickoff_loop, "kickoff"),
    "mend-the-project": _ExerciseSpec(wiring.mend_the_project, "project"),
    "trim-the-search": _ExerciseSpec(tools.trim_the_search, "crew"),
    "brief-the-rewrite": _ExerciseSpec(flows.brief_the_rewrite, "Revision"),
    "cut-by-the-evidence": _ExerciseSpec(evidence.cut_by_the_evidence, "crew"),
}
_FENCE = "```python"
_FROM_THE_CELL: Any = object()
_last_checked: dict[str, kernel.Cell | None] = {}
"""For each exercise, the attempt that its last check looked at."""


def exercise(name: str) -> Exercise:
    """Return one of the lessons' exercises, which has `check()`, `hint()` and `solution()`.

    course.exercise("make-a-chain").check()
    """
    if not isinstance(name, str) or name not in _EXERCISES:
        raise InputError(f"There is no exercise {name!r:.60}. Choose one of: {', '.join(_EXERCISES)}.")
    return Exercise(name)


@dataclass(frozen=True)
class Exercise:
    """An exercise of a lesson, which checks a learner's answer and gives help."""

    name: str

    def check(self, answer: object = _FROM_THE_CELL) -> Verdict:
        """Try an answer on the real engine, offline. The verdict displays itself, and is true when correct.

        With no argument, the answer is what the exercise's cell made, or a new cell of the learner's.
        """
        variable, shell = _EXERCISES[self.name].variable, ipython_shell()
        variables: dict[str, Any] = shell.user_ns if shell else {}
        if shell and (answer is _FROM_THE_CELL or answer is variables.get(variable, _FROM_THE_CELL)):
            return self._check_notebook(variables)
        if answer is _FROM_THE_CELL:
            raise InputError(f"Outside a notebook there is no cell to check. Pass the answer: check({variable}).")
        if isinstance(answer, str) and answer in variables:
            return not_yet(f"{quote(answer)} is text. Write the name with no quotes.")
        return self._try(lambda: answer)

    def _check_notebook(self, variables: dict[str, Any]) -> Verdict:
        """Check the answer that the notebook holds, and tell the learner of a cell that failed or has not run."""
        spec, earlier = _EXERCISES[self.name], kernel.cells[:-1]
        attempts = Attempts(self.name, spec.variable, earlier)
        latest, checked_before = attempts.latest, _last_checked.get(self.name)
        _last_checked[self.name] = latest
        if latest and latest.error:
            cell = "The exercise's cell" if attempts.is_exercise(latest) else "Your cell"
            return not_yet(f"{cell} stopped with an error. {latest.error} Mend it, and run it again.")
        not_run = Verdict("not tried", "The exercise's cell, above, has not run yet. Run it, then run this one again.")
        if attempts.needs_rebuilding():
            verdict = self._try(lambda: attempts.rebuild(variables))
        elif spec.variable in variables:
            verdict = self._try(lambda: variables[spec.variable])
        else:
            return not_yet(f"The exercise's cell must define `{spec.variable}`. Keep that name.") if latest else not_run
        if verdict:
            return verdict
        if attempts.is_overwritten():
            again = (
                f"An earlier cell was run again, and replaced your `{spec.variable}`. "
                "Run the exercise's cell, above, then run this one again."
            )
            return not_yet(again) if latest else not_run
        if latest and (ignored := latest.ignored + kernel.cells[-1].ignored):
            verdict = not_yet(ignored[0])
        if attempts.is_untouched():
            advice = "Edit it, run it, then run this one again."
            return Verdict("not tried", f"The cell above last ran unedited. {verdict.message} {advice}")
        # The kernel cannot see what has been typed and not run.
        if latest and latest is checked_before:
            advice = "Your answer's cell has not run since the last check. If you have edited it, run it first."
            return replace(verdict, message=f"{advice} As it last ran: {verdict.message}")
        return verdict

    def _try(self, get_answer: Callable[[], object]) -> Verdict:
        """Return the checker's verdict on an answer, or the cause if getting or trying the answer raises."""
        try:
            return _EXERCISES[self.name].checker(get_answer())
        except (Exception, SystemExit) as error:
            return not_yet(explain_error(error))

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
