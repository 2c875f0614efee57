"""How opening many runs, and their overview, scale. Run it alone with `python -m bench.runs`."""

import gc
import json
import random
import tempfile
import time
import tracemalloc
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
import crewviz
from crewviz.engine.rehearsal.scripting.filler import filler
from tests.support.building import chain
from tests.support.lab import chromium, watched_page

FEW_RUNS, MANY_RUNS = 100, 1_000
REPEATS = 3
_DISTINCT_RUNS, _RUNS_PER_OUTLIER = 200, 125
_SWEEP = """async () => {
    const plot = document.querySelector(".cv-bars"), { left, width } = plot.getBoundingClientRect();
    const start = performance.now();
    for (let frame = 0; frame < 120; frame++) {
        plot.dispatchEvent(new PointerEvent("pointermove", { clientX: left + (width * frame) / 120 }));
        if (frame % 20 === 0) document.querySelector('[data-order][aria-pressed="false"]').click();
        await new Promise(requestAnimationFrame);
    }
    return 120_000 / (performance.now() - start);
}"""


def write_runs(folder: Path) -> list[Path]:
    """Save recordings of five all-prior tasks, whose answers of about 500 tokens repeat a figure and a name."""
    rng, crew, traces = random.Random(0), chain(5), []
    for number in range(_DISTINCT_RUNS):
        facts = f"Order {rng.randrange(10_000, 99_999)} is for the Kestrel. "
        sizes = {name: rng.randrange(400, 600) for name in "abcde"}
        sizes["b"] *= 12 if number % _RUNS_PER_OUTLIER == 7 else 1
        outputs = {name: facts * (name in "ace") + _prose(size, f"{name}{number}") for name, size in sizes.items()}
        traces.append(crewviz.rehearse(crew, outputs=outputs)._trace)
    first, files = datetime(2026, 1, 1, tzinfo=timezone.utc), []
    for number in range(MANY_RUNS):
        facts = {"origin": "recording", "id": str(number), "started": first + timedelta(minutes=number), "notes": ()}
        files.append(folder / f"run-{number:04}.json")
        crewviz.Run(replace(traces[number % _DISTINCT_RUNS], **facts)).save(files[-1])
    return files


def _prose(tokens: int, seed: str) -> str:
    """Filler without the title by which it is known for filler."""
    return filler(tokens, seed, seed).partition(". ")[2]


def overview(runs: crewviz.Runs) -> None:
    runs.outliers(), runs.reuse(), runs._page(None).strip()


def seconds(files: list[Path]) -> tuple[float, float]:
    """Return the CPU time of loading the files, and then of their overview."""
    gc.collect()
    start = time.process_time()
    runs = crewviz.load_runs(files)
    loaded = time.process_time()
    overview(runs)
    return loaded - start, time.process_time() - loaded


def peak_bytes(files: list[Path]) -> int:
    gc.collect()
    tracemalloc.start()
    overview(crewviz.load_runs(files))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def frames_a_second(files: list[Path], report: Path) -> float:
    """Return the frame rate of a report's strip, while the pointer crosses it and it is sorted back and forth."""
    crewviz.load_runs(files).to_html(report)
    with chromium() as browser:
        page = watched_page(browser, viewport={"width": 1400, "height": 1100})[0]
        page.goto(report.as_uri())
        page.locator(".cv-plot .point").first.wait_for(state="attached")
        return page.evaluate(_SWEEP)


def figures(folder: Path) -> dict[str, float]:
    files = write_runs(folder)
    seconds(files[:FEW_RUNS])  # The first use loads the vocabulary.
    rounds = [(seconds(files[:FEW_RUNS]), seconds(files)) for _ in range(REPEATS)]
    few, many = (min(each, key=sum) for each in zip(*rounds, strict=True))
    small, large = peak_bytes(files[:FEW_RUNS]), peak_bytes(files)
    return {
        "time_ratio": sum(many) / sum(few),
        "load_s": many[0],
        "overview_s": many[1],
        "memory_ratio": large / small,
        "memory_mb": large / 1e6,
        "frames": frames_a_second(files, folder / "report.html"),
        "report_mb": (folder / "report.html").stat().st_size / 1e6,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print(json.dumps(figures(Path(name)), indent=2))
