"""Renders an exercise that has choices: its form, and a file with the outcome of each combination."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from bs4 import BeautifulSoup
from markupsafe import Markup
from nbformat import NotebookNode

from crewviz.course.site.choices import Choices, Outcome, has_failed
from crewviz.course.site.links import FILES
from crewviz.course.site.markup import fill, highlight_code, pack, packed_script
from crewviz.course.site.outputs import output_html


@dataclass(frozen=True, slots=True)
class Exercise:
    """An exercise's HTML for its lesson and for the front page, and the files that both load, by path."""

    html: Markup
    front_page: Markup | None
    files: dict[str, bytes]


def build_exercise(
    choices: Choices, outcomes: Mapping[str, Outcome], place: str, finish: Callable[[BeautifulSoup], Markup]
) -> Exercise:
    """Render an exercise from the outcome of each combination. `place` tells it from the site's other exercises.

    Each outcome is a file of its own, so that a page's size does not grow with its choices.
    """
    name = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:12]
    source = outcomes[choices.unedited].cell.source
    slots = {key: _slots(outcome, source, finish) for key, outcome in outcomes.items()}
    # Its own verdict would tell the reader to edit the cell and run it.
    slots[choices.unedited]["verdict"] = fill("unanswered")
    form = {"choices": choices, "name": name, "slots": slots[choices.unedited], "highlight": highlight_code}
    return Exercise(
        html=fill("exercise", is_front=False, **form),
        front_page=fill("exercise", is_front=True, **form) if choices.front_page else None,
        files={f"{FILES}/choices/{name}/{key}.js": packed_script(pack(each)) for key, each in slots.items()},
    )


def _slots(outcome: Outcome, unedited: str, finish: Callable[[BeautifulSoup], Markup]) -> dict[str, Markup]:
    """Return the HTML for each part of the page that a choice changes."""

    def outputs(*cells: NotebookNode) -> Markup:
        return Markup().join(output_html(output, finish) for cell in cells for output in cell.outputs)

    lines = outcome.cell.source.split("\n")
    edits = SequenceMatcher(None, unedited.split("\n"), lines, autojunk=False).get_opcodes()
    changed = [line for edit, _, _, start, end in edits if edit != "equal" for line in range(start, end)]
    return {
        "code": highlight_code(outcome.cell.source, changed=changed),
        "changes": highlight_code("\n".join(lines[line].strip() for line in changed)) if changed else Markup(),
        "verdict": outputs(*_telling_cells(outcome)),
        "picture": outputs(outcome.picture),
    }


def _telling_cells(outcome: Outcome) -> list[NotebookNode]:
    """Return the cells whose outputs tell the reader how a choice went."""
    if not has_failed(outcome.cell):
        return [outcome.cell, outcome.check]
    # The course's checkers explain a cell that failed. Any other check has judged an older answer.
    texts = (output.get("data", {}).get("text/plain", "") for output in outcome.check.outputs)
    return [outcome.check if any(text.startswith("Not yet.") for text in texts) else outcome.cell]
