"""Regenerates docs/img from real JupyterLab: `python -m scripts.screenshots`. It needs Chromium."""

import os
import tempfile
from pathlib import Path

from tests.support.driving import click_task, hold_at
from tests.support.lab import ROOT, chromium, jupyter_lab, open_notebook, write_notebook

IMAGES = ROOT / "docs/img"
SET_UP = f"""
import sys, warnings
warnings.simplefilter("ignore")
sys.path.insert(0, {str(ROOT)!r})
import crewviz
from tests.support.showcase import *
from tests.support.showcase_flows import FieldGuide
from tests.support.facts import gate_run
from tests.support.support_desk import a_day
from crewviz.course import bike_shop_trial

def market(memory):
    crew, options = market_report(memory)
    return crewviz.explore(crew, INPUTS, **options)
"""
CELLS = (
    "market(memory=False)",
    "remembering = market(memory=True); remembering",
    "crewviz.explore(branching_crew(), run_callbacks=True)",
    "crewviz.explore(chain(50))",
    "crewviz.explore(tool_crew(), tool_calls=4, tool_result_tokens=450)",
    "crewviz.explore(FieldGuide, output_tokens=300)",
    "crewviz.explore(gate_run())",
    f"crewviz.explore({str(ROOT / 'docs/guides/support-desk.jsonl')!r})",
    "crewviz.explore(a_day())",
    "crewviz.explore(bike_shop_trial().run)",
)


def main():
    for name in ("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_VERSION_CHECK"):
        os.environ.setdefault(name, "true")
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, chromium() as browser, jupyter_lab(Path(name)) as lab:
        notebook = open_notebook(browser, lab, write_notebook(Path(name, "shots.ipynb"), *CELLS), height=1250)
        notebook.execute(SET_UP)
        notebook.run_all()
        take_all(notebook)
        patterns = "remembering.run.figure('patterns')"
        notebook.execute(
            "from crewviz.render.figures import figure_png\n"
            f"open({str(IMAGES / 'patterns.png')!r}, 'wb').write(figure_png({patterns}))"
        )
        notebook.close()


def take_all(notebook):
    """Click through the notebook's explorers, and save each screenshot that the docs use."""
    page = notebook.page

    def shoot(explorer, name):
        page.mouse.move(0, 0)
        page.wait_for_timeout(900)
        explorer.screenshot(path=IMAGES / f"{name}.png")

    def press(explorer, *selectors):
        for selector in selectors:
            explorer.locator(selector).first.click()

    plain = notebook.explorer(0)
    shoot(plain, "explorer")
    for lens in ("context", "pydantic", "callbacks"):
        press(plain, f'[data-lens="{lens}"]')
        shoot(plain, f"lens-{lens}")
    press(plain, '[data-lens="all"]', '[data-tab="what-if"]')
    plain.locator('[data-edit="reset"]').wait_for()
    click_task(plain, 2, 5)
    plain.locator(".cv-heading", has_text="fact_check").wait_for()
    press(plain, '[data-edit="summary"]')
    shoot(plain, "what-if")
    plain.locator(".cv-scrub").fill("3")
    press(plain, '[data-tab="calls"]')
    shoot(plain, "calls")

    remembering = notebook.explorer(1)
    press(remembering, '[data-lens="memory"]')
    shoot(remembering, "lens-memory")
    shoot(notebook.explorer(3), "large")
    shoot(notebook.explorer(4), "tool-rounds")
    shoot(notebook.explorer(5), "flow")
    following = notebook.explorer(6)
    following.get_by_label("Follow").fill("gate code 4471")
    following.locator(".cv-mark").first.wait_for()
    shoot(following, "follow")
    notebook.explorer(7)
    imported = notebook.cell(7).locator(".jp-OutputArea-output").first
    press(imported, "[data-run]")
    imported.get_by_text("One result of").wait_for()
    shoot(imported, "import")

    press(runs := notebook.explorer(8), '[data-lens="used"]')
    shoot(runs, "runs")
    press(tried := notebook.explorer(9), ".cv-source summary")
    shoot(tried, "trial")

    notebook.set_theme("Dark")
    branching = notebook.explorer(2)
    press(branching, '[role="tab"][data-tab="findings"]', ".cv-finding")
    shoot(branching, "findings")

    notebook.set_theme("Light")
    page.set_viewport_size({"width": 1280, "height": 720})
    press(plain, '[data-do="present"]')
    page.wait_for_timeout(900)
    page.keyboard.press("ArrowRight")
    hold_at(plain, 760)
    shoot(plain, "presenting")
    page.keyboard.press("Escape")


if __name__ == "__main__":
    main()
