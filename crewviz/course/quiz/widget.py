"""The quiz widget: the class marks what each task receives, and the run shows who was right."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import traitlets

from crewviz.api.run import Run
from crewviz.api.verbs import as_run
from crewviz.course.quiz.figure import quiz_figure
from crewviz.course.quiz.questions import build_cards, build_questions
from crewviz.model.errors import InputError
from crewviz.render.assets import asset, styles, widget_script
from crewviz.render.sentence import prose
from crewviz.render.theme import KIND_COLOURS, shorten
from crewviz.widgets.fallback import WidgetWithFallback

# None leaves an arc the colour of its writer, as in the explorer.
_ROUTE_COLOURS = {"memory": KIND_COLOURS["memory"], "callback": KIND_COLOURS["callback"], "state": None, "chain": None}


def quiz(crew_or_run: object, inputs: Mapping[str, Any] | None = None, **rehearsal_options: Any) -> Quiz:
    """Ask, task by task, whose text reaches the prompt, then reveal it. The arguments are those of `explore`.

    Context, memory, callbacks and a Flow's state all count. The answers come from the prompts that CrewAI built.

    >>> crewviz.quiz(crew, {"topic": "tides"}).run.status
    'completed'
    """
    return Quiz(as_run(crew_or_run, inputs, **rehearsal_options))


def quiz_last_first(run: Run) -> Quiz:
    """Return a quiz that asks about the last task first, so that no earlier answer gives that task's answer away."""
    widget = quiz(run)
    widget._sheet = {**widget._sheet, "questions": widget._sheet["questions"][::-1]}
    return widget


class Quiz(WidgetWithFallback):
    """The widget that `quiz` returns.

    Attributes:
        run: The run that the answers come from. Pass it to `explore` afterwards.
        presenting: Whether it fills the window, in large type, as the explorer does.
    """

    _esm = widget_script("quiz")
    _css = styles() + asset("quiz.css")
    _shell = traitlets.Unicode(asset("quiz.html")).tag(sync=True)
    _sheet = traitlets.Dict().tag(sync=True)
    # Kept in the kernel, so that a page reload loses no answer.
    _progress = traitlets.Dict().tag(sync=True)

    presenting = traitlets.Bool(False).tag(sync=True)

    def __init__(self, run: Run) -> None:
        self.run = run
        self._cards, self._questions = build_cards(run._trace), build_questions(run._trace)
        if not self._questions:
            cause = f"The kickoff failed first: {run.error}" if run.error else "Give it a crew with two or more tasks."
            raise InputError(f"A quiz needs a task that runs after another, and this run has none. {cause}")
        notes = [f"The kickoff failed, so later tasks are not asked about: {run.error}"] * bool(run.error)
        questions = [
            {
                "target": question.target,
                "arrivals": [asdict(arrival) for arrival in question.arrivals],
                "explanation": str(question.explanation.__html__()),
            }
            for question in self._questions
        ]
        super().__init__(
            _sheet={
                "title": shorten(run._trace.outline.name, 60),
                "cards": [asdict(card) for card in self._cards],
                "questions": questions,
                "routeColours": _ROUTE_COLOURS,
                "notes": [str(prose(shorten(note, 400)).__html__()) for note in (*notes, *run.notes)],
                "failed": bool(run.error),
            }
        )

    def __repr__(self) -> str:
        return f"<Quiz on {self.run!r}>"

    def _static_figure(self) -> dict[str, Any]:
        return quiz_figure(self._cards)
