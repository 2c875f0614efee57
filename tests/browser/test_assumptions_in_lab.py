"""The controls that rehearse again, used by keyboard alone in JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.support.driving import slices
from tests.support.lab import ROOT, open_notebook, write_notebook

CELLS = ("tools = crewviz.explore(tool_crew()); tools",)


@pytest.fixture(scope="module")
def notebook(browser, lab, lab_folder):
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "assumptions.ipynb", *CELLS), height=1100)
    notebook.execute(f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport crewviz")
    notebook.execute("from tests.support.showcase import *")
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
