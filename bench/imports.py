"""How opening a trace grows with its spans. Run it alone with `python -m bench.imports`."""

import gc
import json
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import crewviz

FEW_RUNS, MANY_RUNS = 104, 1040
REPEATS = 3

_EXPORT = Path(__file__).parents[1] / "docs/guides/support-desk.jsonl"
_RUNS_IN_THE_EXPORT = 8


def _copies(runs: int, *, in_one_trace: bool) -> Iterator[str]:
    """Yield the lines of the guide's export from Phoenix again and again, each time with other ids and other words."""
    for copy in range(runs // _RUNS_IN_THE_EXPORT):
        for line in _EXPORT.read_text("utf-8").splitlines():
            span = json.loads(line.replace("7307", f"7307-{copy}"))
            for key in ("context.trace_id", "context.span_id", "parent_id"):
                span[key] = span[key] and f"{copy:04x}{span[key][4:]}"
            if in_one_trace:
                span |= {"context.trace_id": "1" * 32, "parent_id": span["parent_id"] or "f" * 16}
            yield json.dumps(span)


def _seconds_and_peak(file: Path, runs: int) -> tuple[float, int]:
    times = []
    for _ in range(REPEATS):
        gc.collect()
        start = time.process_time()
        assert len(crewviz.load_runs(file)) == runs
        times.append(time.process_time() - start)
    tracemalloc.start()
    crewviz.load_runs(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(times), peak


def opening_figures() -> dict[str, dict[int, tuple[float, int]]]:
    """Return the CPU seconds and the peak bytes of `load_runs`, for each layout and number of runs."""
    crewviz.load_runs(_EXPORT)
    figures: dict[str, dict[int, tuple[float, int]]] = {"a trace each": {}, "all in one trace": {}}
    with tempfile.TemporaryDirectory() as folder:
        for layout, by_size in figures.items():
            for runs in (FEW_RUNS, MANY_RUNS):
                file = Path(folder, "spans.jsonl")
                file.write_text("\n".join(_copies(runs, in_one_trace=layout != "a trace each")), "utf-8")
                by_size[runs] = _seconds_and_peak(file, runs)
    return figures


if __name__ == "__main__":
    for name, sizes in opening_figures().items():
        (few_seconds, few_bytes), (seconds, peak) = sizes[FEW_RUNS], sizes[MANY_RUNS]
        print(f"{name}: {seconds / few_seconds:.1f}× the time ({seconds:.1f} s), ", end="")
        print(f"{peak / few_bytes:.1f}× the memory ({peak / 1e6:.0f} MB)")
