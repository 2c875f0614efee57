"""A quiz whose order suits a lesson."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crewviz.api.run import Run

if TYPE_CHECKING:
    from crewviz.widgets.quiz import Quiz


def quiz_last_first(run: Run) -> Quiz:
    """`crewviz.quiz`, from the last task back, so that no earlier answer gives that task's away."""
    from crewviz.widgets.quiz import quiz

    made = quiz(run)
    made._sheet = {**made._sheet, "questions": made._sheet["questions"][::-1]}
    return made
