"""The notebooks as a fresh clone shows them, with no kernel."""

import re
from pathlib import Path

import nbformat
import pytest

from crewviz.course.site.choices import choices_of
from scripts.run_notebooks import EXERCISE_CELLS, exercise_cells
from tests.support.lessons import NOTEBOOKS

LESSONS = sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def test_there_are_fourteen_lessons_and_each_has_its_tests():
    assert [path.name[:2] for path in LESSONS] == [f"{number:02}" for number in range(14)]
    assert all(Path(__file__).with_name(f"test_{path.stem}.py").is_file() for path in LESSONS)


@each_lesson
def test_it_is_executed_small_and_has_pictures_in_place_of_widgets(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1)), "run `make notebooks`"
    assert path.stat().st_size < 1_000_000
    assert "widgets" not in notebook.metadata
    outputs = [output for cell in code for output in cell.outputs]
    kinds = {kind for output in outputs for kind in output.get("data", ())}
    assert "image/png" in kinds and kinds <= {"image/png", "text/html", "text/plain"}
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    text = str([{**output, "data": {**output.get("data", {}), "image/png": ""}} for output in outputs])
    assert not re.findall(r"/(?:tmp|home|root|work|Users|var)/|site-packages|ipykernel_|Warning:|<style", text)


@each_lesson
def test_it_sets_up_first_then_predicts_and_ends_in_an_exercise(path):
    cells = nbformat.read(path, as_version=4).cells
    first = next(cell.source for cell in cells if cell.cell_type == "code")
    assert "course.start()" in first and "crewai" not in first
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert prose.index("## Predict") < prose.index("## Your turn")
    assert all((NOTEBOOKS / link).is_file() for link in re.findall(r"\]\(([^)]+)\)", prose))


@each_lesson
def test_each_exercises_cell_names_the_exercise_that_checks_it(path):
    cells = nbformat.read(path, as_version=4).cells
    starters, checks = ([c.source for c in cells if tag in c.metadata.get("tags", ())] for tag in ("exercise", "check"))
    names = [re.search(r'exercise\("(.+?)"', check)[1] for check in checks]
    assert [source.splitlines()[0] for source in starters] == [f"# Exercise: {name}" for name in names]


def test_the_checkers_have_the_exercises_cells_as_they_stand():
    assert EXERCISE_CELLS.read_text(encoding="utf-8") == exercise_cells(), "run `make notebooks`"


@each_lesson
def test_each_exercise_can_be_answered_on_the_site(path):
    for cell in nbformat.read(path, as_version=4).cells:
        if "exercise" in cell.metadata.get("tags", ()):
            choices = choices_of(cell, path)
            sources = [source for _, source in choices.edits(cell.source)]
            assert choices.picture and len(set(sources)) == len(sources) >= 4
