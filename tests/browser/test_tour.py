"""The tour, as a newcomer meets it in real JupyterLab."""

import shutil

from playwright.sync_api import expect

from tests.support.lab import open_notebook
from tests.support.lessons import NOTEBOOKS

# Every height at which each slice of a bar is drawn, from now on.
WATCH_BARS = """root => {
    window.heights = new Map();
    const look = () => {
        for (const slice of root.querySelectorAll(".barlayer .point")) {
            if (!heights.has(slice)) heights.set(slice, []);
            heights.get(slice).push(slice.getBoundingClientRect().height);
        }
        requestAnimationFrame(look);
    };
    look();
}"""
A_SLICE_GREW = "[...heights.values()].some(seen => seen.includes(0) && seen.at(-1) > 10)"


def test_read_it_run_it_play_it_and_find_the_upstream_text(browser, lab, lab_folder):
    shutil.copy(NOTEBOOKS / "00_tour.ipynb", lab_folder)
    notebook = open_notebook(browser, lab, "00_tour.ipynb")
    page = notebook.page
    outputs = page.locator(".jp-OutputArea")
    expect(outputs.locator("img").first).to_be_attached()
    assert "model not found" not in page.locator(".jp-Notebook").inner_text()

    notebook.run_all()
    explorer = outputs.locator(".cv")
    explorer.locator(".barlayer .point").first.wait_for(state="attached")
    explorer.scroll_into_view_if_needed()
    explorer.evaluate(WATCH_BARS)
    explorer.get_by_role("button", name="Play").click()
    expect(explorer.locator(".cv-where")).to_have_text("task 2 of 4")
    page.wait_for_function(A_SLICE_GREW)
    explorer.get_by_role("button", name="Pause").click()

    panel = explorer.get_by_role("tabpanel")
    explorer.locator(".cv-plot text", has_text="leaflet").first.click(force=True)
    expect(explorer.locator(".cv-where")).to_have_text("task 4 of 4")
    expect(panel).to_contain_text("Write the public leaflet.")
    expect(panel).to_contain_text("the code for the farm gate is 4471")

    expect(outputs.get_by_text("Not tried.")).to_be_attached()
    assert (notebook.errors, notebook.outside_requests) == ([], [])
    notebook.close()
