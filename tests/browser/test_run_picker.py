"""A folder of runs in real JupyterLab."""

import re

from playwright.sync_api import expect

from tests.support.lab import ROOT, open_notebook, write_notebook
from tests.support.run_folders import save_run
from tests.support.showcase import AWKWARD


def tab_to(page, control, key="Tab"):
    """The focus must get there without leaving the explorer."""
    for _ in range(25):
        page.keyboard.press(key)
        assert page.evaluate("Boolean(document.activeElement.closest('.cv'))")
        if control.evaluate("control => control === document.activeElement"):
            return
    raise AssertionError("The keyboard does not reach it.")


def test_runs_are_picked_by_keyboard_alone_and_their_text_stays_text(browser, lab, lab_folder):
    folder = lab_folder / "runs"
    for number in range(14):
        save_run(folder, number)
    save_run(folder, 14, name=AWKWARD, tasks=3, inputs={"<i>": AWKWARD}).rename(folder / "<img src=x>.json")
    (folder / "<u>notes.json").write_text("{}")
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport crewviz; crewviz.explore('runs')"
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "runs.ipynb", code))
    notebook.run_all()
    page, explorer = notebook.page, notebook.cell(0).locator(".cv")
    rows, way_back = explorer.locator("button.cv-run"), explorer.get_by_role("button", name="All runs")
    expect(rows).to_have_count(12)
    expect(rows.first).to_contain_text(f"<i>: {AWKWARD}")
    expect(explorer).to_contain_text("<u>notes.json is not a crewviz run file")

    explorer.focus()
    tab_to(page, rows.first)
    page.keyboard.press("Enter")
    expect(notebook.explorer(0).locator(".cv-way-back")).to_contain_text("<img src=x>.json")
    tab_to(page, explorer.get_by_role("button", name="Next", exact=True))
    page.keyboard.press("Enter")
    expect(explorer.locator(".cv-where")).to_have_text("task 1 of 3")

    tab_to(page, way_back, "Shift+Tab")
    page.keyboard.press("Enter")
    expect(rows.first).to_have_attribute("aria-current", "true")
    page.keyboard.press("p")
    expect(explorer).not_to_have_class(re.compile("cv-presenting"))
    tab_to(page, explorer.get_by_role("button", name="Page 2"))
    page.keyboard.press("Space")
    expect(rows).to_have_count(3)
    tab_to(page, rows.last)
    page.keyboard.press("Space")
    expect(explorer.locator(".cv-head .cv-title")).to_have_text("hive 0")
    expect(explorer.locator(".cv-where")).to_have_text("whole run")
    expect(explorer.locator(".cv-panel")).to_contain_text("Answer 0 of run 0.")

    assert page.evaluate("window.hacked") is None
    assert (notebook.errors, notebook.outside_requests) == ([], [])
    notebook.close()
