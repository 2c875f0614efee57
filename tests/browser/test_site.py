"""The site, read from files with no server, no kernel and no network."""

import re

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

import crewviz
from crewviz.cli import main
from tests.support.driving import bar_height, button, click_task, tab
from tests.support.lab import chromium_path, watched_page
from tests.support.lessons import NOTEBOOKS

SCREENS = {"phone": {"width": 390, "height": 844}, "projector": {"width": 1280, "height": 720}}
TRAP = "</script><img src=x onerror=alert(1)> $1 and $2"
OWN_CELLS = (
    "import crewviz\nfrom crewviz import course\ncourse.start()\nfrom crewai import Agent, Crew, Task\n"
    f"agent = Agent(role='Guide', goal='Explain', backstory={TRAP!r})\n"
    f"tasks = [Task(name=n, description=n, expected_output='Notes', agent=agent) for n in ('plan', {TRAP!r})]\n"
    "run = crewviz.rehearse(Crew(agents=[agent], tasks=tasks))",
    "crewviz.quiz(run)",
    "explorer = crewviz.explore(run)\nexplorer.lens, explorer.step = 'context', 1\nexplorer",
    "run.figure('patterns')",
    "crewviz.explore_chain()",
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    chromium_path()
    folder = tmp_path_factory.mktemp("site")
    nbformat.write(
        nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, OWN_CELLS))), folder / "own.ipynb"
    )
    notebooks = (NOTEBOOKS / "00_tour.ipynb", folder / "own.ipynb")
    assert main(["site", "-q", "-o", str(folder / "site"), *map(str, notebooks)]) == 0
    return folder / "site"


@pytest.fixture
def visit(site, browser):
    opened = []

    def visit(name, screen="projector", **options):
        opened.append(watched_page(browser, viewport=SCREENS[screen], **options))
        opened[-1][0].goto((site / name).as_uri())
        return opened[-1][0]

    yield visit
    for page, errors, outside in opened:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "the page scrolls sideways"
        assert (errors, outside) == ([], [])
        page.close()


@pytest.mark.parametrize("screen", SCREENS)
def test_a_reader_watches_the_front_page_takes_the_tour_and_answers_a_quiz(site, visit, screen):
    page = visit("index.html", screen)
    expect(page.locator(".cv-where")).to_have_text("task 1 of 4")
    expect(button(page, "Pause")).to_be_in_viewport()
    expect(page.locator(".cv-chart")).to_be_in_viewport(ratio=0.5)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.get_by_role("link", name="Start").click()
    explorer = page.locator(".cv").first
    expect(page.get_by_text("Will the writer be told the gate code?")).to_be_visible()
    expect(explorer).to_be_hidden()
    page.get_by_text("Reveal the answer").first.dblclick()
    button(explorer, "Play").click()
    expect(explorer.locator(".cv-where")).to_have_text("task 2 of 4")
    expect(explorer.locator(".barlayer").first).to_be_attached()
    click_task(explorer, 3, 4)
    tab(explorer, "Prompt").click()
    expect(explorer.get_by_role("tabpanel")).to_contain_text("the code for the farm gate is 4471")
    assert bar_height(explorer, 3) > 2 * bar_height(explorer, 0) > 0

    explorer.locator(".cv-follow input").fill("4471")
    expect(explorer.get_by_role("tabpanel").locator("mark").first).to_have_text("4471")

    page.reload()
    expect(explorer).to_be_visible()
    button(page, "Reveal every answer").click()
    expect(page.get_by_text("Checking an answer needs Python")).to_be_visible()
    solution = page.locator(".solution pre")
    expect(solution).to_be_hidden()
    page.locator(".solution summary").press("Enter")
    expect(solution).to_be_visible()
    expect(solution).to_contain_text("context=[route, hazards]")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert (site / "00_tour.html").stat().st_size < 1_500_000

    page.get_by_role("link", name="Next lesson").click()
    quiz = page.locator(".cvq")
    quiz.get_by_role("button", name="plan").click()
    button(quiz, "Reveal").click()
    expect(quiz.locator(".cvq-score")).to_have_text("1 of 1 right")


def test_the_front_page_rests_for_a_reader_who_wants_no_motion(visit):
    page = visit("index.html", reduced_motion="reduce")
    expect(page.locator(".cv-where")).to_have_text("whole run")
    expect(button(page, "Play")).to_be_visible()


def test_widgets_open_as_the_notebook_left_them_and_text_stays_text(visit):
    page = visit("own.html")
    explorer = page.locator('[data-kind="explorer"] .cv')
    expect(button(explorer, "Context")).to_have_attribute("aria-pressed", "true")
    expect(explorer.locator(".cv-where")).to_have_text("task 2 of 2")
    button(explorer, "All").click()
    expect(explorer.get_by_role("tabpanel")).to_contain_text(TRAP)
    expect(page.locator('[data-kind="figure"] .barlayer')).not_to_have_count(0)
    assert page.locator('img[src="x"]').count() == 0


def test_the_sliders_show_what_python_would(visit):
    page = visit("own.html")
    names = ("tasks", "base_tokens", "output_tokens", "summary_after", "summary_tokens", "runs_per_day")
    for values in (
        (8, 800, 500, 4, 200, 50),
        (20, 850, 1950, 7, 350, 70),
        (30, 4000, 4000, 29, 2000, 1000),
        (3, 0, 50, 9, 50, 0),
        (1, 0, 0, 1, 50, 10),
    ):
        settings = dict(zip(names, values, strict=True))
        for name, value in settings.items():
            page.locator(f'input[name="{name}"]').fill(str(value))
        view = crewviz.explore_chain(**settings)._view
        table = BeautifulSoup(view["table"], "html.parser").get_text()
        assert re.split(r"\s+", page.locator(".cvr-table").text_content()) == re.split(r"\s+", table)
        drawn = page.locator(".cvr-plot > div").evaluate("plot => plot.data.map(trace => trace.y)")
        assert drawn == [trace["y"] for trace in view["figure"]["data"]]
