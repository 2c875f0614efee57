"""A teacher's JupyterLab at 1280 by 720: the keyboard is never lost, and the picture never misleads."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.driving import button, click_task, tab
from tests.support.facts import FACT
from tests.support.lab import ROOT, open_notebook, write_notebook

CELLS = (
    f"import os, sys, time; sys.path.insert(0, {str(ROOT)!r})\n"
    "import crewviz; from tests.support.facts import *; from tests.support.showcase import chain\n"
    "from tests.support.wire import Wire",
    "crew = gate_crew(); guide = crewviz.explore(crew, INPUTS, outputs=ANSWERS); guide",
    "",
    "crewviz.quiz(guide.run)",
    "crewviz.explore_chain(tasks=5)",
    "wire, real = Wire(), chain(3); real.agents[0].llm = wire.llm(); live = crewviz.explore(real); live",
    "crewviz.explore('alone/tasks.yaml')",
    "crewviz.explore(chain(40), output_tokens=5)",
)
GUIDE, EMPTY, QUIZ, CHAIN, LIVE, YAML, LARGE = range(1, 8)
TASKS = "note:\n  description: Write on {topic}.\n  expected_output: A line\n"


@pytest.fixture(scope="module")
def notebook(browser, lab, lab_folder):
    (lab_folder / "alone").mkdir()
    (lab_folder / "alone/agents.yaml").write_text("clerk:\n  role: Clerk\n  goal: Help\n  backstory: Patient.\n")
    (lab_folder / "alone/tasks.yaml").write_text(TASKS)
    name = write_notebook(lab_folder / "keyboard.ipynb", *CELLS)
    notebook = open_notebook(browser, lab, name, 1280, 720, permissions=["clipboard-read", "clipboard-write"])
    notebook.run_all()
    yield notebook
    notebook.close()


@pytest.fixture
def keys(notebook):
    yield notebook.page.keyboard
    errors, notebook.errors[:] = list(notebook.errors), []
    assert errors == []


@pytest.fixture
def guide(notebook):
    explorer = notebook.explorer(GUIDE)
    explorer.get_by_label("Follow").fill("")
    tab(explorer, "Prompt").click()
    explorer.press("End")
    return explorer


def tab_to(control, keys, key="Tab"):
    for _ in range(40):
        keys.press(key)
        if control.evaluate("control => control === document.activeElement"):
            return
    raise AssertionError(f"{key} never reaches {control}")


def active_cell(notebook):
    return notebook.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex")


def test_follow_a_fact_apply_a_finding_and_paste_its_code(notebook, guide, keys):
    keys.press("f")
    keys.type(FACT.upper())
    expect(guide.locator(".cv-story")).to_contain_text(
        f"research is the first to be told “{FACT.upper()}”, in a tool result"
    )
    assert guide.locator(".cv-mark").all_text_contents() == ["toldsaid", "told", "told", "toldsaid"]
    expect(guide.locator("g.trace.cv-carrier")).to_have_count(3)
    tab_to(guide.locator(".cv-mention", has_text="3 draft"), keys)
    keys.press("Enter")
    expect(guide.locator(".cv-heading")).to_contain_text("3 draft")
    assert notebook.page.evaluate("[...CSS.highlights.get('cv-followed')].map(String)") == [FACT]

    tab_to(tab(guide, "Findings"), keys, "Shift+Tab")
    keys.press("Enter")
    tab_to(button(guide, "Try it"), keys)
    keys.press("Enter")
    forecast = guide.locator(".cv-forecast b").first.inner_text()
    tab_to(button(guide, "copy"), keys)
    keys.press("Enter")
    expect(button(guide, "copied")).to_be_focused()

    for key in ("Escape", "ArrowDown", "Enter", "Control+v"):
        keys.press(key)
    keys.insert_text("f'{crewviz.rehearse(crew, INPUTS, outputs=ANSWERS).input_tokens:,}'")
    keys.press("Control+Enter")
    expect(notebook.cell(EMPTY).locator(".jp-OutputArea-output")).to_have_text(f"'{forecast}'")
    assert int(forecast.replace(",", "")) < int(notebook.execute("print(guide.run.input_tokens)"))


def test_selected_words_are_followed_and_stay_selected(notebook, guide, keys):
    text = guide.locator('[data-anchor="context-2"] .cv-text')
    text.dblclick(position={"x": 110, "y": 6})
    expect(guide.get_by_label("Follow")).to_have_value("herons")
    expect(guide.locator(".cv-story")).to_contain_text("begins with draft, which says it without being told")
    assert notebook.page.evaluate("getSelection().toString().trim()") == "herons"


def test_a_redrawn_control_keeps_the_keys_alive(guide, keys):
    guide.locator('[data-anchor="context-2"]').press("Enter")
    for place in ("task 4 of 4", "task 3 of 4", "task 2 of 4"):
        keys.press("ArrowLeft")
        expect(guide.locator(".cv-where")).to_have_text(place)


def test_an_unfolded_prompt_scrolls_and_present_clips_no_card(guide, keys):
    click_task(guide, 3, 4)
    guide.locator('[data-anchor="context-0"]').press("Enter")
    for key in ("ArrowDown", "PageDown"):
        before = guide.locator(".cv-panel").evaluate("panel => panel.scrollTop = 0")
        keys.press(key)
        expect(guide.locator(".cv-panel")).not_to_have_js_property("scrollTop", before)
    expect(guide.locator(".cv-where")).to_have_text("task 4 of 4")
    keys.type("pt")
    text = guide.locator('[data-anchor="context-2"] .cv-text')
    assert text.evaluate("text => text.clientHeight >= text.scrollHeight && text.clientHeight > 100")
    keys.type("tp")


def test_the_notebooks_shortcuts_stay_out_and_arrows_move_controls(notebook, guide, keys):
    cells = notebook.page.locator(".jp-Notebook .jp-Cell").count()
    button(guide, "Context").click()
    keys.press("x")
    keys.press("1")
    guide.get_by_label("Runs a day").press("ArrowDown")
    expect(guide.get_by_label("Runs a day")).to_have_value("100")
    tab(guide, "What if").click()
    size = guide.locator('[data-edit="size"]')
    before = int(size.input_value())
    for more in (1, 2):
        size.press("ArrowRight") if more == 1 else keys.press("ArrowRight")
        expect(guide.locator('[data-live="size"]')).to_have_text(f"{before + more} tokens")
    button(guide, "Reset").press("Enter")
    expect(button(guide, "Reset")).to_be_disabled()
    keys.press("ArrowRight")
    expect(guide.locator(".cv-heading")).to_contain_text("1 research")
    slider = notebook.cell(CHAIN).get_by_label("Tasks", exact=True)
    slider.press("ArrowRight")
    keys.press("ArrowUp")
    expect(slider).to_have_value("7")
    assert notebook.page.locator(".jp-Notebook .jp-Cell").count() == cells


def test_the_presented_quiz_keeps_tab_and_escape_goes_back_to_the_notebook(notebook, keys):
    quiz = notebook.cell(QUIZ).locator(".cvq")
    button(quiz, "Reveal").dblclick()
    expect(quiz.locator(".cv-story")).to_contain_text("Not quite.")
    keys.press("p")
    for key in ["Tab"] * 12 + ["Shift+Tab"] * 12:
        keys.press(key)
        assert quiz.evaluate("root => root.contains(document.activeElement)")
    keys.press("Escape")
    expect(quiz).not_to_have_class(re.compile("cv-presenting"))
    keys.press("Escape")
    keys.press("ArrowUp")
    assert active_cell(notebook) == QUIZ - 1


def test_a_live_run_shows_the_task_that_is_clicked_and_is_not_replaced_unasked(notebook, lab_folder, keys):
    explorer = notebook.explorer(LIVE)
    notebook.start(
        "def held(request):\n"
        "    while len(wire.requests) in (2, 3) and not os.path.exists(f'go{len(wire.requests)}'): time.sleep(0.05)\n"
        "    return 'A real answer.'\n"
        "wire.answer = held; live.record(); live.record()"
    )
    try:
        expect(explorer.locator(".cv-story")).to_contain_text("The run is at step_2")
        click_task(explorer, 0, 3)
        (lab_folder / "go2").touch()
        expect(explorer.locator(".cv-plot")).to_contain_text(re.compile("running"))
        notebook.page.wait_for_timeout(600)
        expect(explorer.locator(".cv-heading")).to_contain_text("1 step_1")
    finally:
        (lab_folder / "go2").touch()
        (lab_folder / "go3").touch()
    notebook.finish()
    expect(explorer.locator(".legend")).to_contain_text("as rehearsed")
    tab(explorer, "Inputs").click()
    for answer, basis in (("Keep it", "Recording"), ("Replace it", "Rehearsal")):
        button(explorer, "Rehearse again").press("Enter")
        button(explorer, answer).press("Enter")
        expect(explorer.locator(".cv-basis")).to_contain_text(basis)


def test_an_error_goes_when_the_file_is_mended_and_typed_inputs_stay(notebook, lab_folder, keys):
    explorer = notebook.explorer(YAML)
    tab(explorer, "Inputs").click()
    (lab_folder / "alone/tasks.yaml").write_text("note: [")
    button(explorer, "Rehearse again").click()
    expect(explorer.locator(".cv-complaint")).to_contain_text("tasks.yaml:1")
    (lab_folder / "alone/tasks.yaml").write_text(TASKS)
    button(explorer, "Rehearse again").click()
    expect(explorer).to_have_attribute("aria-busy", "false")
    expect(explorer.locator(".cv-complaint")).to_have_count(0)
    explorer.get_by_label("{topic}").fill("kelp")
    tab(explorer, "Calls").click()
    tab(explorer, "Inputs").click()
    expect(explorer.get_by_label("{topic}")).to_have_value("kelp")


def test_a_large_crew_has_an_overview_and_what_ifs_list_stays_put(notebook, keys):
    explorer = notebook.explorer(LARGE)
    expect(explorer.locator(".cv-panel .cv-pill").first).to_have_text("40 step_40")
    tab(explorer, "What if").click()
    explorer.get_by_label("39 step_39").press("Space")
    expect(explorer.locator('[data-snippet="python"]')).to_be_attached()
    expect(explorer.get_by_label("39 step_39")).to_be_focused()
    assert explorer.locator(".cv-sources").evaluate("list => list.scrollTop") > 0


def test_a_dead_kernel_is_named(notebook, keys):
    explorer = notebook.explorer(LARGE)
    tab(explorer, "Prompt").click()
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
    click_task(explorer, 20, 40)
    expect(explorer.locator(".cv-notices")).to_contain_text("Run the cells again")
    expect(explorer.locator(".cv-panel")).to_have_text("This could not be fetched from the kernel.")
