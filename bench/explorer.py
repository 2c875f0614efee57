"""The explorer's speed in real JupyterLab and Chromium. Run it alone with `python -m bench.explorer`."""

import json
import os
import statistics
import tempfile
from pathlib import Path

SMALL, LARGE = (5, 12), (50, 200)

_FRAME_RATE = """milliseconds => new Promise(resolve => {
    let frames = 0, start;
    requestAnimationFrame(function count(now) {
        start ??= now;
        if (now - start >= milliseconds) return resolve(1000 * frames / (now - start));
        frames++;
        requestAnimationFrame(count);
    });
})"""
# From now to the first frame that has each part.
_TIME_FIRST_FRAMES = """() => {
    const start = performance.now(), seconds = {};
    const parts = { first_text_s: ".cv-panel[data-path]", first_picture_s: ".cv-plot .barlayer .point" };
    window.shown = new Promise(resolve => requestAnimationFrame(function check() {
        const due = Object.keys(parts).filter(name => !(name in seconds) && document.querySelector(parts[name]));
        const painted = new MessageChannel();
        painted.port1.onmessage = () => {
            for (const name of due) seconds[name] = (performance.now() - start) / 1000;
            if (seconds.first_picture_s) resolve(seconds);
            else requestAnimationFrame(check);
        };
        painted.port2.postMessage(null);
    }));
}"""
# From the input event to just after the frame that shows the panel that was asked for.
_WATCH = """(root, [type, path]) => {
    window.answered = new Promise(resolve => root.addEventListener(type, ({ timeStamp }) => {
        requestAnimationFrame(function check() {
            if (root.querySelector(".cv-panel").dataset.path !== path) return requestAnimationFrame(check);
            setTimeout(() => resolve(performance.now() - timeStamp));
        });
    }, { once: true, capture: true }));
}"""


def measure() -> dict:
    """Time the explorer on all-prior crews, and return the figures by number of tasks.

    Each measurement gets a fresh page and kernel.
    """
    for name in ("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_VERSION_CHECK"):
        os.environ.setdefault(name, "true")
    import crewviz
    from tests.support.lab import chromium, jupyter_lab, open_notebook, write_notebook
    from tests.support.showcase import chain

    results = {}
    with tempfile.TemporaryDirectory() as name, chromium() as browser, jupyter_lab(Path(name)) as lab:
        for count in (*SMALL, *LARGE):
            crewviz.rehearse(chain(count)).save(Path(name, f"{count}.json"))
            visits = []
            for visit in range(1 if count == max(SMALL) else 3):
                file = write_notebook(Path(name, f"chain{count}visit{visit}.ipynb"), "crewviz.explore(run)")
                notebook = open_notebook(browser, lab, file)
                notebook.execute(f"import crewviz; run = crewviz.load_run('{count}.json')")
                visits.append(_measure_page(notebook, count))
                notebook.close()
            results[count] = {figure: statistics.median(each[figure] for each in visits) for figure in visits[0]}
    return results


def measure_flows() -> dict:
    """Return the playback's frames a second in Flows of 60 kickoffs, by the Flow's shape."""
    for name in ("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_VERSION_CHECK"):
        os.environ.setdefault(name, "true")
    import crewviz
    from tests.support.lab import chromium, jupyter_lab, open_notebook, write_notebook
    from tests.support.showcase_flows import LeadScores, Polishing

    runs = {"two fan-outs": crewviz.rehearse(LeadScores), "one loop": crewviz.rehearse(Polishing, max_visits=30)}
    rates = {}
    with tempfile.TemporaryDirectory() as name, chromium() as browser, jupyter_lab(Path(name)) as lab:
        for index, (shape, run) in enumerate(runs.items()):
            run.save(Path(name, f"{index}.json"))
            file = write_notebook(Path(name, f"flow{index}.ipynb"), f"import crewviz; crewviz.explore('{index}.json')")
            notebook = open_notebook(browser, lab, file)
            notebook.run_all()
            explorer = notebook.explorer(0)
            notebook.page.wait_for_timeout(1500)
            explorer.locator(".cv-play").click()
            rates[shape] = round(notebook.page.evaluate(_FRAME_RATE, 6000), 1)
            notebook.close()
    return rates


def _measure_page(notebook, count):
    """Time one explorer of `count` tasks: its first picture, its response to input, and its frame rate."""
    page = notebook.page
    page.evaluate(_TIME_FIRST_FRAMES)
    notebook.command("notebook:run-all-cells")
    shown = page.evaluate("window.shown")
    figures = {name: round(seconds, 2) for name, seconds in shown.items()}
    explorer = notebook.explorer(0)
    page.wait_for_timeout(1500)

    def time_response(event, path, act, *arguments):
        explorer.evaluate(_WATCH, [event, path])
        act(*arguments)
        milliseconds = page.evaluate("window.answered")
        page.wait_for_timeout(200)
        return milliseconds

    box, slider = explorer.locator(".cv-overlay").bounding_box(), explorer.locator(".cv-scrub")
    tasks = [round(index * (count - 1) / 4) for index in range(5)]
    places = {task: (box["x"] + box["width"] * (task + 0.5) / count, box["y"] + 26) for task in tasks}
    lenses = ("context", "pydantic", "memory", "callbacks")
    timings = {
        "click": [
            time_response("pointerdown", f"prompt/{task}/first", page.mouse.click, *places[task]) for task in tasks
        ],
        "slider": [time_response("input", f"prompt/{task}/first", slider.fill, str(task)) for task in tasks],
        "lens": [
            time_response("click", f"lens/{lens}/{count - 1}", explorer.locator(f'[data-lens="{lens}"]').click)
            for lens in lenses
        ],
    }
    for name, values in timings.items():
        figures |= {f"{name}_ms": round(statistics.median(values)), f"{name}_worst_ms": round(max(values))}
    # The last steps are the busiest: they have the most outputs on the move.
    explorer.locator('[data-lens="all"]').click()
    slider.fill(str(count - 3))
    explorer.locator(".cv-play").click()
    return figures | {"frames_per_second": round(page.evaluate(_FRAME_RATE, 6000 if count in SMALL else 1400), 1)}


if __name__ == "__main__":
    print(json.dumps({**measure(), "flows": measure_flows()}, indent=2))
