"""The quiz in real JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.support.lab import open_notebook, write_notebook

AWKWARD = "<img src=x> $1 and $2"
CREW = f"""
import crewviz
from crewai import Agent, Crew, Task

guide = Agent(role="Guide", goal="Help", backstory="Local.", llm="gpt-4o-mini")
def task(name, **options):
    return Task(name=name, description=f"Do {{name}}", expected_output="Notes", agent=guide, **options)
tasks = [task({AWKWARD!r}), task("route"), task("hazards", context=[]), task("leaflet")]
quiz = crewviz.quiz(Crew(agents=[guide], tasks=tasks))
quiz
"""


@pytest.fixture(scope="module")
def notebook(browser, lab, lab_folder):
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "quiz.ipynb", CREW), 1280, 720)
    notebook.run_all()
    yield notebook
    notebook.close()
    assert (notebook.errors, notebook.outside_requests) == ([], [])


@pytest.fixture
def quiz(notebook):
    quiz = notebook.page.locator(".cvq")
    notebook.page.emulate_media(reduced_motion="no-preference")
    quiz.get_by_role("button", name="Start again").click()
    return quiz


def press(quiz, *names):
    for name in names:
        quiz.get_by_role("button", name=name, exact=True).click()


def test_marking_revealing_and_scoring(quiz):
    cards, marks, story = quiz.locator(".cvq-card"), quiz.locator(".cvq-mark"), quiz.locator(".cv-story")
    expect(cards.first).to_contain_text(AWKWARD)
    expect(story).to_contain_text("Whose text reaches route?")
    expect(quiz.locator(".cvq-arc")).to_have_count(0)

    cards.first.click()
    press(quiz, "Reveal")
    expect(story).to_contain_text("Right.")
    press(quiz, "Next", "All earlier", "Reveal")
    expect(marks).to_have_text(["✗ not sent", "✗ not sent", "gets nothing", ""])

    press(quiz, "Next")
    cards.nth(2).click()
    press(quiz, "Reveal")
    expect(marks).to_have_text(["✗ missed", "✗ missed", "✓ sent", ""])
    expect(story).to_contain_text("Not quite. leaflet leaves context unset")
    expect(quiz.locator('.cvq-arc[data-route="implicit"]')).to_have_count(3)

    press(quiz, "Finish")
    expect(story).to_contain_text("1 of 3 right.")
    expect(story).to_contain_text("hazards, leaflet")
    expect(quiz.locator(".cvq-arc")).to_have_count(4)
    assert quiz.locator("img, mjx-container").count() == 0


@pytest.mark.parametrize(("motion", "animations"), [("no-preference", 1), ("reduce", 0)])
def test_outputs_travel_unless_the_reader_wants_no_motion(notebook, quiz, motion, animations):
    notebook.page.emulate_media(reduced_motion=motion)
    reveal = """root => {
        root.querySelector('[data-do="next"]').click();
        return root.getAnimations({ subtree: true }).length;
    }"""
    assert quiz.evaluate(reveal) == animations
    expect(quiz.locator(".cvq-arc")).to_have_count(1)


def test_presenting_fills_a_projector_and_follows_the_keyboard(notebook, quiz):
    notebook.execute("quiz.presenting = True")
    expect(quiz).to_have_css("position", "fixed")
    assert quiz.bounding_box() == {"x": 0, "y": 0, "width": 1280, "height": 720}
    assert quiz.locator(".cv-story").evaluate("story => parseFloat(getComputedStyle(story).fontSize)") >= 24
    for card in quiz.locator(".cvq-card").all():
        expect(card).to_be_in_viewport(ratio=1)
    for key in ("1", "ArrowRight"):
        notebook.page.keyboard.press(key)
    expect(quiz.locator(".cv-story")).to_contain_text("Right.")
    notebook.page.keyboard.press("Escape")
    expect(quiz).not_to_have_css("position", "fixed")


def test_answers_survive_a_reload(notebook, quiz):
    press(quiz, "All earlier", "Reveal")
    notebook.execute("pass")
    notebook.save_and_reload()
    expect(quiz.locator(".cvq-score")).to_have_text("1 of 1 right")
