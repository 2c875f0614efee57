"""Execute the lessons and save them so that they can be read with no kernel.

    python scripts/run_notebooks.py [NOTEBOOK ...]

Widgets become PNG pictures, which takes kaleido and a Chromium. A lesson that fails is left as it was.
"""

from __future__ import annotations

import base64
import os
import sys
from pathlib import Path

import nbformat
import plotly.graph_objects as go
from nbclient import NotebookClient

from crewviz.render.png import figure_png

LESSONS = Path(__file__).resolve().parents[1] / "notebooks"
PLOTLY = "application/vnd.plotly.v1+json"


def regenerate(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, store_widget_state=False, record_timing=False, coalesce_streams=True)
    client.execute(cwd=path.parent, env={**os.environ, "CREWVIZ_STATIC": "1", "JUPYTER_PREFER_ENV_PATH": "1"})
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if PLOTLY in output.get("data", ()):
                _replace_with_picture(output)
    nbformat.write(notebook, path)


def _replace_with_picture(output: nbformat.NotebookNode) -> None:
    drawn = output.data[PLOTLY]
    figure = go.Figure(drawn["data"], drawn["layout"])
    output.data = {"image/png": base64.b64encode(figure_png(figure)).decode(), "text/plain": "<Figure>"}
    output.metadata = {"image/png": {"width": figure.layout.width}}


def main() -> None:
    for path in [Path(name).resolve() for name in sys.argv[1:]] or sorted(LESSONS.glob("[0-9][0-9]_*.ipynb")):
        regenerate(path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB", flush=True)


if __name__ == "__main__":
    main()
