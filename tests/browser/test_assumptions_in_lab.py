"""The controls for tool use, routes and stacks, used by keyboard alone in JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.support.driving import button, slices
from tests.support.lab import ROOT, open_notebook, write_notebook

CELLS = ("tools = crewviz.explore(tool_crew()); tools", "guide = crewviz.explore(FieldGuide, output_tokens=60); guide")


@pytest.fixture(scope="module")
def notebook(browser, lab, lab_folder):
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "assumptions.ipynb", *CELLS), height=1100)
    notebook.execute(f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport crewviz")
    notebook.execute("from tests.support.showcase import *\nfrom tests.support.showcase_flows import *")
    notebook.run_all()
    yield notebook
    assert (notebook.errors, notebook.outside_requests) == ([], [])
    notebook.close()


def test_arrow_keys_set_the_tool_calls_and_a_round_opens_its_prompt(notebook):
    explorer, keyboard = notebook.explorer(0), notebook.page.keyboard
    expect(explorer.locator(".cv-month b:visible")).to_contain_text("≥")
    explorer.focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowDown", "x"):
        keyboard.press(key)
    expect(explorer.locator(".cv-story")).to_contain_text("The 6 tool rounds")
    calls = explorer.get_by_label("Tool calls for each task")
    expect(calls).to_have_value("3")
    expect(calls).to_be_focused()
    expect(explorer.locator(".cv-caveat")).to_have_count(0)
    assert notebook.execute("print(len(tools.run.task('research').calls))") == "4"

    top = slices(explorer, 0)[-1]
    notebook.page.mouse.click(top["x"] + top["width"] / 2, top["y"] + top["height"] / 2)
    expect(explorer.locator(".cv-heading")).to_contain_text("call 4 of 4")
    expect(explorer.locator(".cv-picked")).to_have_count(1)
    expect(button(explorer, "State")).to_be_hidden()


def test_a_stack_is_one_step_until_it_is_opened(notebook):
    explorer, keyboard = notebook.explorer(1), notebook.page.keyboard
    explorer.focus()
    for key in ("Home", "ArrowRight", "ArrowRight"):
        keyboard.press(key)
    expect(explorer.locator(".cv-story")).to_contain_text("chapter runs 6 times")
    keyboard.press("ArrowRight")
    expect(explorer.locator(".cv-where")).to_have_text("task 9 of 12")
    button(explorer, "Open the 6 runs of chapter").press("Enter")
    expect(button(explorer, "Stack again")).to_be_focused()
    keyboard.press("ArrowLeft")
    expect(explorer.locator(".cv-where")).to_have_text("task 8 of 12")
    keyboard.press("Enter")
    expect(button(explorer, "Open the 6 runs of chapter")).to_be_focused()
    keyboard.press("6")
    expect(explorer.locator(".cv-panel")).to_contain_text("state.outline")


def test_another_route_is_one_key_away(notebook):
    explorer = notebook.explorer(1)
    publish = button(explorer.get_by_role("group", name="Visit 1"), "publish")
    publish.press("Enter")
    expect(explorer.locator(".cv-identity")).to_contain_text("10 tasks")
    expect(publish).to_be_focused()
    expect(publish).to_have_attribute("aria-pressed", "true")
    button(explorer, "Let the routers choose").press("Enter")
    expect(explorer.locator(".cv-identity")).to_contain_text("12 tasks")
