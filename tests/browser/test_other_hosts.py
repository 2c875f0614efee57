"""The explorer in Notebook 7, and the report in Firefox."""

from playwright.sync_api import expect

from tests.support.driving import button, tab
from tests.support.facts import FACT, gate_run
from tests.support.firefox import firefox
from tests.support.lab import Notebook, jupyter_lab, watched_page, write_notebook

ENTER, RIGHT = "\ue007", "\ue014"


def test_the_report_in_firefox(tmp_path):
    gate_run().to_html(tmp_path / "report.html")
    with firefox(tmp_path / "profile") as page:
        page.open(tmp_path / "report.html")
        page.wait_for("document.querySelectorAll('.barlayer .point').length > 8")
        page.type(f"f{FACT}{ENTER}")
        assert page.wait_for("document.querySelectorAll('.cv-told').length") == 4
        page.type(RIGHT * 2)
        page.wait_for("document.querySelector('.cv-story').textContent.includes('does not repeat it')")
        assert page.wait_for("document.querySelector('.cv-mover').textContent") == FACT
        assert page.errors == []


def test_the_explorer_in_notebook_7(browser, tmp_path):
    gate_run().save(tmp_path / "run.json")
    name = write_notebook(tmp_path / "seven.ipynb", "import crewviz; crewviz.explore('run.json')")
    with jupyter_lab(tmp_path, "notebook") as server:
        notebook = Notebook(*watched_page(browser, viewport={"width": 1280, "height": 720}))
        notebook.page.goto(f"{server.origin}/notebooks/{name}?token={server.token}")
        notebook.wait_for_kernel()
        notebook.run_all()
        explorer = notebook.explorer(0)
        tab(explorer, "Findings").click()
        button(explorer, "Try it").press("Enter")
        expect(explorer.locator('[data-snippet="python"]')).to_contain_text('[task["research"], task["draft"]]')
        notebook.page.keyboard.press("x")
        expect(explorer).to_be_visible()
        # Notebook's own settings raise as it starts. A widget's script runs from a blob.
        assert ([each for each in notebook.errors if "blob:" in each], notebook.outside_requests) == ([], [])
        notebook.close()
