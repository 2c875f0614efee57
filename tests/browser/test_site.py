"""The site, read from files with no server, no kernel and no network."""

import random
import re

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

import crewviz
from crewviz.cli import main
from crewviz.course.chain.views import SLIDERS
from tests.support.driving import bar_height, button, click_task, tab
from tests.support.firefox import firefox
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
        opened.append(watched_page(browser, viewport=SCREENS[screen], has_touch=screen == "phone", **options))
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
    # One cost in ten ends in a half, which two ways of adding up could round differently.
    chance = random.Random(1)
    for values in (
        (8, 800, 500, 4, 200, 50),
        (20, 850, 1950, 7, 350, 70),
        (30, 4000, 4000, 29, 2000, 1000),
        (3, 0, 50, 9, 50, 0),
        (1, 0, 0, 1, 50, 10),
        *(tuple(chance.randrange(each.least, each.most, each.step) for each in SLIDERS) for _ in range(25)),
    ):
        settings = dict(zip(names, values, strict=True))
        for name, value in settings.items():
            page.locator(f'input[name="{name}"]').fill(str(value))
        view = crewviz.explore_chain(**settings)._view
        table = BeautifulSoup(view["table"], "html.parser").get_text()
        assert re.split(r"\s+", page.locator(".cvr-table").text_content()) == re.split(r"\s+", table)
        drawn = page.locator(".cvr-plot > div").evaluate("plot => plot.data.map(trace => trace.y)")
        assert drawn == [trace["y"] for trace in view["figure"]["data"]]


def exercise_on(page):
    button(page, "Reveal every answer").click()
    exercise = page.locator(".exercise")
    return exercise, exercise.locator('[data-slot="verdict"]')


def told_the_code(within):
    """The cards that are marked as told the followed words, in the picture that is in view."""
    return within.locator('[data-slot="picture"] > div').first.locator(".cv-told")


@pytest.mark.parametrize("screen", SCREENS)
def test_the_front_page_can_be_rewired_without_scrolling(visit, screen):
    page = visit("index.html", screen, reduced_motion="reduce")
    expect(told_the_code(page)).to_have_count(3)
    research = page.get_by_role("checkbox", name="research")
    expect(research).to_be_in_viewport(ratio=1)
    research.uncheck()
    expect(told_the_code(page)).to_have_count(2)
    expect(page.locator(".cv-story")).to_have_text("leaflet is not told “4471”.")
    expect(page.locator(".invitation")).to_contain_text("context=[route, hazards]")
    expect(told_the_code(page).last).to_be_in_viewport()


@pytest.mark.parametrize(("screen", "way"), [("phone", "tap"), ("projector", "keyboard")])
def test_an_exercise_is_done_wrongly_and_then_rightly(visit, screen, way):
    page = visit("00_tour.html", screen)
    exercise, verdict = exercise_on(page)

    def toggle(*names):
        for box in (exercise.get_by_role("checkbox", name=name) for name in names):
            box.tap() if way == "tap" else box.press("Space")

    expect(verdict).to_contain_text("Make a choice")
    toggle("hazards")
    expect(verdict).to_contain_text("Not yet. “leaflet” received “research” and “route”")
    expect(exercise.locator("pre .changed")).to_have_text("context=[research, route],")
    expect(told_the_code(exercise)).to_have_count(3)
    toggle("hazards", "research")
    expect(verdict).to_have_text(re.compile(r"^\s*Correct\."))
    expect(told_the_code(exercise)).to_have_count(2)
    expect(exercise.locator(".cv")).to_have_count(1)
    expect(exercise.get_by_role("checkbox", name="research")).to_be_focused()
    toggle("research")
    expect(verdict).to_have_text(re.compile(r"^\s*Make a choice"))
    expect(exercise.locator("pre").first).to_contain_text("# Add one line here.")


def test_an_exercise_in_firefox_at_a_phones_size(site, tmp_path):
    verdict = "document.querySelector('[data-slot=verdict]').textContent"
    with firefox(tmp_path / "profile") as tab:
        tab.send("browsingContext.setViewport", context=tab.context, viewport=SCREENS["phone"])
        tab.open(site / "00_tour.html")
        tab.click("#show-all")
        tab.click('.choices [value="2"]:enabled')
        tab.wait_for(f"{verdict}.includes('Not yet. “leaflet” received “research” and “hazards”')")
        for box in (2, 1):
            tab.click(f'.choices [value="{box}"]')
        tab.wait_for(f"{verdict}.trim().startsWith('Correct.')")
        tab.wait_for("document.querySelectorAll('.exercise .cv-told').length === 2")
        tab.wait_for("document.documentElement.scrollWidth <= innerWidth")
        assert tab.errors == []


def test_the_notebook_is_downloaded_from_a_folder(site, visit):
    page = visit("00_tour.html")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download the notebook").click()
    assert started.value.suggested_filename == "00_tour.ipynb"
    assert started.value.path().read_bytes() == (site / "crewviz-files/notebooks/00_tour.ipynb").read_bytes()


def test_a_finger_scrolls_over_the_chart_and_a_tap_picks(visit):
    page = visit("own.html", "phone")
    explorer, touch = page.locator('[data-kind="explorer"] .cv'), page.context.new_cdp_session(page)
    expect(explorer.locator(".barlayer").first).to_be_attached()

    def first_card():
        explorer.locator(".cv-overlay").scroll_into_view_if_needed()
        box = explorer.locator(".cv-overlay").bounding_box()
        return {"x": box["x"] + box["width"] / 4, "y": box["y"] + 20}

    card, before = first_card(), page.evaluate("scrollY")
    touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [card]})
    for moved in range(20, 120, 20):
        touch.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{**card, "y": card["y"] - moved}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("before => scrollY > before", arg=before)
    expect(explorer.locator(".cv-where")).to_have_text("task 2 of 2")
    page.touchscreen.tap(**first_card())
    expect(explorer.locator(".cv-where")).to_have_text("task 1 of 2")


def test_pictures_fit_a_phone_and_keep_their_size(visit):
    page = visit("own.html", "phone")
    figure, explorer = page.locator('[data-kind="figure"] .mount'), page.locator('[data-kind="explorer"] .cv')
    expect(figure.locator(".barlayer").first).to_be_attached()
    for part in (figure, page.locator(".cvq-stage")):
        assert part.evaluate("part => part.scrollWidth <= part.clientWidth")

    explorer.press("End")
    explorer.locator(".cv-controls").evaluate("controls => controls.scrollIntoView({ block: 'end' })")
    button(explorer, "Play").tap()
    expect(explorer.locator(".cv-overlay")).to_be_in_viewport(ratio=0.95)
    expect(button(explorer, "Pause")).to_be_in_viewport()
    button(explorer, "Present").tap()
    expect(explorer).to_have_class(re.compile("cv-presenting"))
    assert (
        explorer.locator(".cv-chart").evaluate("chart => chart.getBoundingClientRect().width / chart.offsetWidth") > 0.9
    )


def test_the_sliders_are_presented_whole(visit):
    chain = visit("own.html").locator(".cvc")
    button(chain, "Present").click()
    for part in (".cvr-sliders", ".cvr-plot .main-svg", ".cvr-notes"):
        expect(chain.locator(part).first).to_be_in_viewport(ratio=0.99)
    assert chain.bounding_box()["height"] == 720
    chain.press("Escape")
    expect(button(chain, "Present")).to_be_visible()


def test_t_opens_the_prompt_while_words_are_followed(visit):
    explorer = visit("index.html", reduced_motion="reduce").locator(".cv")
    expect(tab(explorer, "Trail")).to_have_attribute("aria-selected", "true")
    for key in ("p", "ArrowRight", "t"):
        explorer.press(key)
    expect(explorer.get_by_role("tabpanel")).to_contain_text("Gather notes on Gannet Head")
