"""The explorer in real JupyterLab. The tests share one notebook, and each starts from a resting explorer."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.driving import bar_height, button, click_task, hold_at, slices, tab
from tests.support.lab import ROOT, open_notebook, write_notebook
from tests.support.showcase import AWKWARD, TWO_CREWS

CELLS = (
    f"import sys, threading, warnings; sys.path.insert(0, {str(ROOT)!r}); warnings.simplefilter('ignore')\n"
    "import crewviz; from tests.support.showcase import *; from tests.support.wire import Wire",
    "crew, options = market_report(memory=False); market = crewviz.explore(crew, INPUTS, **options); market",
    "crewviz.explore(awkward_crew(), outputs={0: AWKWARD})",
    "crewviz.explore(branching_crew(), run_callbacks=True)",
    "crewviz.explore(chain(30), outputs={0: 'A marker in a large crew.'}, output_tokens=20)",
    "wire, real = Wire(), chain(3); real.agents[0].llm = wire.llm(); live = crewviz.explore(real); live",
    "crewviz.explore('crews.py')",
    "market.run.figure()",
)
MARKET, ODD, BRANCHING, LARGE, LIVE, PICKER, FIGURE = range(1, 8)


@pytest.fixture(scope="module")
def notebook(browser, lab, lab_folder):
    (lab_folder / "crews.py").write_text(TWO_CREWS)
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "explorer.ipynb", *CELLS), height=1000)
    notebook.run_all()
    yield notebook
    notebook.close()


@pytest.fixture(autouse=True)
def no_errors_and_no_network(notebook):
    yield
    errors, notebook.errors[:] = list(notebook.errors), []
    assert (errors, notebook.outside_requests) == ([], [])


@pytest.fixture
def market(notebook):
    explorer = notebook.explorer(MARKET)
    button(explorer, "All").click()
    explorer.press("End")
    tab(explorer, "Prompt").click()
    return explorer


def test_plotly_is_sent_once_and_a_large_crews_text_only_on_a_click(notebook):
    large = notebook.explorer(LARGE)
    assert sum(len(message) > 1_000_000 for message in notebook.received) == 1

    def marker_arrived():
        return any(b"A marker in a large crew." in each and b"cv-card" in each for each in notebook.received)

    assert not marker_arrived()
    click_task(large, 9, 30)
    expect(large.locator(".cv-panel")).to_contain_text("A marker in a large crew.")
    assert marker_arrived()
    expect(large.locator(".cv-trails path")).to_have_count(9)
    large.press("End")
    expect(large.locator(".cv-where")).to_have_text("whole run")
    expect(large.locator(".cv-trails path")).to_have_count(9)


def test_play_moves_outputs_along_the_arcs_and_grows_the_bar(market):
    full = bar_height(market, 1)
    button(market, "Play").click()
    expect(market.locator(".cv-story")).to_contain_text("research runs first")
    assert all(box["opacity"] < 0.5 for box in slices(market, 4))
    expect(market.locator(".cv-story")).to_contain_text("analyse lists research")
    button(market, "Pause").click()
    market.locator(".cv-scrub").fill("0")
    button(market, "Next").click()
    places, bars = [], []
    for moment in (400, 1000, 2500):
        hold_at(market, moment)
        places.append(market.locator(".cv-mover").bounding_box()["x"])
        bars.append(bar_height(market, 1))
    assert places[0] < places[1] and bars[1] < full / 2 and bars[2] == pytest.approx(full, abs=1)


def test_a_click_on_a_slice_opens_its_text(market, notebook):
    box = max(slices(market, 3), key=lambda box: box["height"])
    notebook.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    picked = market.locator(".cv-picked")
    expect(picked).to_contain_text("from 1 research")
    expect(picked).to_contain_text("City sales of cargo e-bikes doubled")
    picked.locator("[data-more]").click()
    expect(picked.locator(".cv-text")).to_have_text(re.compile(r"(City councils[^.]*\. ?){80}$"))


def test_lens_and_step_are_shared_with_python(market, notebook):
    notebook.execute("market.lens = 'pydantic'; market.step = 'analyse'")
    expect(market.locator(".cv-story")).to_contain_text("must answer as Ranking")
    button(market, "Memory").click()
    expect(market.locator(".cv-panel")).to_contain_text("memory=True")
    notebook.page.wait_for_timeout(500)
    assert notebook.execute("print(market.lens, market.step)") == "memory 1"


def test_what_if_moves_the_bars_and_gives_the_code(market):
    tab(market, "What if").click()
    click_task(market, 4, 5)
    expect(market.locator(".cv-heading")).to_contain_text("5 edit")
    before = bar_height(market, 4)
    market.get_by_label("1 research").uncheck()
    expect(market.locator('[data-snippet="python"]')).to_contain_text(
        '[task["analyse"], task["fact_check"], task["draft"]]'
    )
    assert bar_height(market, 4) < 0.7 * before
    button(market, "YAML").click()
    expect(market.locator("[data-snippet]:visible")).to_contain_text("tasks.yaml")
    market.locator('[data-edit="size"]').fill("1500")
    expect(market.locator('[data-live="size"]')).to_have_text("1,500 tokens")
    button(market, "Reset").click()
    expect(market.locator("[data-snippet]")).to_have_count(0)
    assert bar_height(market, 4) == pytest.approx(before, abs=1)


def test_runs_a_day_changes_the_monthly_cost(market):
    def monthly():
        return float(market.locator("[data-rate]:visible").inner_text().strip("$"))

    before = monthly()
    market.get_by_label("Runs a day").select_option("100")
    assert monthly() == pytest.approx(2 * before, abs=0.02)


def test_a_failure_a_finding_and_a_refusal_are_shown(notebook):
    explorer = notebook.explorer(BRANCHING)
    expect(explorer.locator(".cv-failure")).to_contain_text("the archive is down")
    tab(explorer, "Findings").click()
    explorer.locator(".cv-finding", has_text="async-gets-no-context").click()
    assert explorer.locator(".cv-flagged").evaluate_all("rings => rings.map(ring => ring.dataset.node)") == ["0", "2"]
    tab(explorer, "What if").click()
    explorer.get_by_label("2 prices").click()
    expect(explorer.locator(".cv-alert")).to_contain_text("both are async")
    expect(explorer.get_by_label("2 prices")).not_to_be_checked()


def test_the_users_text_is_shown_as_typed(notebook):
    explorer = notebook.explorer(ODD)
    click_task(explorer, 1, 3)
    expect(explorer.locator('[data-anchor="context-0"] .cv-text')).to_have_text(AWKWARD)
    expect(explorer.locator(".cv-title").first).to_have_text(AWKWARD)
    assert "$a$ <i>b" in explorer.locator(".textpoint").all_text_contents()
    assert notebook.page.evaluate("window.hacked") is None


def test_the_form_rehearses_again(market):
    tab(market, "Inputs").click()
    market.get_by_label("{topic}").fill("tidal power")
    button(market, "Rehearse again").click()
    expect(market).to_have_attribute("aria-busy", "false")
    click_task(market, 0, 5)
    expect(market.locator(".cv-panel")).to_contain_text("Research the market for tidal power.")


def test_the_picker_opens_the_crew_that_is_chosen(notebook):
    button(notebook.cell(PICKER), "support").click()
    explorer = notebook.explorer(PICKER)
    expect(explorer.locator(".cv-title")).to_have_text("support")
    tab(explorer, "Inputs").click()
    explorer.locator("[data-crew]").select_option(label="sales")
    expect(explorer.locator(".cv-title")).to_have_text("sales")


def test_a_real_run_is_followed_while_its_cell_runs(notebook, lab_folder):
    explorer = notebook.explorer(LIVE)
    notebook.start(
        "import os, time\n"
        "def held(request):\n"
        "    while len(wire.requests) == 2 and not os.path.exists('go'): time.sleep(0.05)\n"
        "    return 'A real answer.'\n"
        "wire.answer = held; live.record()"
    )
    try:
        expect(explorer.locator(".cv-story")).to_contain_text("The run is at step_2")
        expect(explorer.locator(".cv-basis")).to_contain_text("Live")
        assert slices(explorer, 0) and not slices(explorer, 2)
        explorer.locator(".cv-follow input").fill("A real answer")
        expect(explorer.locator(".cv-story")).to_contain_text("step_2 is told it, and may yet repeat it")
        explorer.locator(".cv-follow input").fill("")
    finally:
        (lab_folder / "go").touch()
    notebook.finish()
    expect(explorer.locator(".cv-basis")).to_contain_text("Recording")
    assert slices(explorer, 2)


def test_a_figure_alone_has_no_upload_button(notebook):
    figure = notebook.cell(FIGURE)
    figure.locator(".jp-OutputArea-output").hover()
    buttons = figure.locator(".modebar-btn")
    buttons.first.wait_for(state="attached")
    titles = buttons.evaluate_all("buttons => buttons.map(button => button.dataset.title)")
    assert any("PNG" in title.upper() for title in titles)
    assert not [title for title in titles if re.search("(?i)cloud|share|studio", title)]


def test_it_fits_a_narrow_cell_with_the_panel_below(market, notebook):
    notebook.page.set_viewport_size({"width": 700, "height": 1000})
    try:
        market.page.wait_for_function(
            "root => root.querySelector('.main-svg').clientWidth === root.clientWidth", arg=market.element_handle()
        )
        chart, side = (market.locator(part).bounding_box() for part in (".cv-chart", ".cv-side"))
        assert side["y"] >= chart["y"] + chart["height"] - 1
        assert market.evaluate("root => root.scrollWidth <= root.clientWidth")
    finally:
        notebook.page.set_viewport_size({"width": 1400, "height": 1000})


def test_presenting_covers_the_lab_and_steps_by_keyboard(market, notebook):
    notebook.execute("market.presenting = True")
    expect(market).to_have_class(re.compile("cv-presenting"))
    assert market.bounding_box() == {"x": 0, "y": 0, "width": 1400, "height": 1000}
    notebook.page.keyboard.press("ArrowLeft")
    expect(market.locator(".cv-where")).to_have_text("task 5 of 5")
    market.locator(".cv-scrub").focus()
    notebook.page.keyboard.press("PageUp")
    expect(market.locator(".cv-where")).to_have_text("task 4 of 5")
    notebook.page.keyboard.press("Escape")
    expect(market).not_to_have_class(re.compile("cv-presenting"))


def test_it_follows_the_theme(market, notebook):
    def ink():
        total = market.locator(".textpoint text", has_text="research").first
        return int(re.search(r"\d+", total.evaluate("text => getComputedStyle(text).fill"))[0])

    assert ink() < 80
    notebook.set_theme("Dark")
    try:
        assert ink() > 180
    finally:
        notebook.set_theme("Light")


def test_it_works_again_after_a_reload(notebook):
    notebook.save_and_reload()
    large = notebook.explorer(LARGE)
    click_task(large, 20, 30)
    expect(large.locator(".cv-heading")).to_contain_text("21 step_21")
