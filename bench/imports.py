"""How opening a trace grows with its spans. Run it alone with `python -m bench.imports`."""

import gc
import json
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import crewviz

FEW_RUNS, MANY_RUNS = 104, 1040
REPEATS = 5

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


def _write_files(folder: str, lines: list[str], runs: int) -> list[Path]:
    """Write all the lines, as files of so many runs each."""
    size = len(lines) * runs // MANY_RUNS
    files = {Path(folder, f"{runs}-{start}.jsonl"): lines[start : start + size] for start in range(0, len(lines), size)}
    for file, part in files.items():
        file.write_text("\n".join(part), "utf-8")
    return list(files)


def _seconds_for_each(files: list[Path], runs: int) -> float:
    gc.collect()
    start = time.process_time()
    assert all(len(crewviz.load_runs(file)) == runs for file in files)
    return (time.process_time() - start) / len(files)


def _peak(file: Path) -> int:
    tracemalloc.start()
    crewviz.load_runs(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def opening_figures() -> dict[str, dict[int, tuple[float, int]]]:
    """Return the CPU seconds and the peak bytes of `load_runs`, for each layout and number of runs.

    Both sizes read the same spans, in turns. One small file, read again, would find all its token counts cached.
    """
    crewviz.load_runs(_EXPORT)
    figures: dict[str, dict[int, tuple[float, int]]] = {"a trace each": {}, "all in one trace": {}}
    with tempfile.TemporaryDirectory() as folder:
        for layout, by_size in figures.items():
            lines = list(_copies(MANY_RUNS, in_one_trace=layout != "a trace each"))
            files = {runs: _write_files(folder, lines, runs) for runs in (FEW_RUNS, MANY_RUNS)}
            rounds = [{runs: _seconds_for_each(each, runs) for runs, each in files.items()} for _ in range(REPEATS)]
            for runs, each in files.items():
                by_size[runs] = min(seconds[runs] for seconds in rounds), _peak(each[0])
    return figures


if __name__ == "__main__":
    for name, sizes in opening_figures().items():
        (few_seconds, few_bytes), (seconds, peak) = sizes[FEW_RUNS], sizes[MANY_RUNS]
        print(f"{name}: {seconds / few_seconds:.1f}× the time ({seconds:.1f} s), ", end="")
        print(f"{peak / few_bytes:.1f}× the memory ({peak / 1e6:.0f} MB)")
