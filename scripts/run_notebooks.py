"""Execute the lessons and save them so that they can be read with no kernel.

    python scripts/run_notebooks.py [NOTEBOOK ...]

A freshly cloned notebook is untrusted, and loses its widgets, scripts and style sheets. So whatever needs one of those
is saved as a PNG, which takes a Chromium. A lesson that fails is left as it was.
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import sys
from pathlib import Path

import nbformat
import plotly.graph_objects as go
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright

from crewviz.course.attempts import cells_to_ship
from crewviz.course.exercises import _EXERCISES
from crewviz.render.figures import PIXEL_RATIO, figure_png

LESSONS = Path(__file__).resolve().parents[1] / "notebooks"
EXERCISE_CELLS = LESSONS.parent / "crewviz/course/exercise_cells.json"
PLOTLY = "application/vnd.plotly.v1+json"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
CARD_WIDTH = 916


def exercise_cells() -> str:
    """Return the text of the file from which the checkers know each exercise's cell."""
    cells = {}
    for path in sorted(LESSONS.glob("[0-9][0-9]_*.ipynb")):
        code = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
        for name, spec in _EXERCISES.items():
            if found := cells_to_ship(name, spec.variable, code):
                cells[name] = found
    return json.dumps(cells, indent=1, ensure_ascii=False) + "\n"


def regenerate(path: Path, chromium: str) -> None:
    """Run a notebook and save it in place, with its figures and styled HTML replaced by PNGs."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, store_widget_state=False, record_timing=False, coalesce_streams=True)
    client.execute(cwd=path.parent, env={**os.environ, "CREWVIZ_STATIC": "1"})
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            if PLOTLY in data:
                figure = go.Figure(data[PLOTLY]["data"], data[PLOTLY]["layout"])
                replace_with_picture(output, figure_png(figure), figure.layout.width)
            elif "<style" in data.get("text/html", ""):
                replace_with_picture(output, card_png(data["text/html"], chromium), CARD_WIDTH)
    nbformat.write(notebook, path)


def card_png(html: str, chromium: str) -> bytes:
    """Render HTML in Chromium, and return a screenshot as PNG."""
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": CARD_WIDTH, "height": 10}, device_scale_factor=PIXEL_RATIO)
        page.set_content(f"<!doctype html>{html}")
        return page.screenshot(full_page=True)


def replace_with_picture(output: nbformat.NotebookNode, png: bytes, width: int) -> None:
    """Replace a cell output's data with a PNG, and keep its plain text."""
    output.data = {"image/png": base64.b64encode(png).decode(), "text/plain": output.data.get("text/plain", "<Figure>")}
    output.metadata = {"image/png": {"width": width}}


def main() -> None:
    chromium = next(filter(None, map(shutil.which, BROWSERS)), None)
    if chromium is None:
        sys.exit(f"The lessons' pictures need one of {', '.join(BROWSERS)} on the PATH.")
    EXERCISE_CELLS.write_text(exercise_cells(), encoding="utf-8")
    # The lessons must run on this Python's kernel, not on a personal one of the same name.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    for path in [Path(name).resolve() for name in sys.argv[1:]] or sorted(LESSONS.glob("[0-9][0-9]_*.ipynb")):
        regenerate(path, chromium)
        print(f"{path.name}: {path.stat().st_size // 1000} kB", flush=True)


if __name__ == "__main__":
    main()
