"""Measures every target side by side, prints the table in docs/performance.md, and exits with 1 if one is missed."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
from bench import engine, explorer, imports, recorder, runs, scale
from bench.side_by_side import Work, comparing


class Row(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool = True


def at_most(work: str, value: float, limit: float, form: str, detail: str = "") -> Row:
    return Row(work, form.format(value) + (f" ({detail})" if detail else ""), f"≤ {form.format(limit)}", value <= limit)


def engine_rows() -> Iterator[Row]:
    times = {size: engine.kickoff_times(size) for size in engine.ROUNDS}
    for size, cpu in times.items():
        baseline = cpu["kickoff"]
        yield at_most(
            f"`rehearse`, {size} tasks", cpu["rehearse"] / baseline, 0.9, "{:.2f}×", f"baseline {baseline:.2f} s"
        )
    with comparing() as ratio:
        growth = ratio(Work("rehearse", 200), Work("rehearse", 20, crews=10))
        yield at_most("`rehearse` per task, 200 against 20", growth, 1.5, "{:.2f}×")
        for size, cpu in times.items():
            record, other = (ratio(Work(way, size), Work("kickoff", size)) for way in ("record", "openinference"))
            detail = f"OpenInference {other:.3f}×; in turns {cpu['record'] / cpu['kickoff']:.2f}×"
            yield at_most(f"`record`, {size} tasks", record, 1.05, "{:.3f}×", detail)
        yield Row("A kickoff against itself, 5 tasks", f"{ratio(Work('kickoff', 5), Work('kickoff', 5)):.3f}×")
    for size, cpu in times.items():
        share, milliseconds = cpu["attribute"] / cpu["kickoff"], cpu["attribute"] * 1000
        yield Row(f"The first look at that recording, {size} tasks", f"{share:.2f}× ({milliseconds:.0f} ms)")
    flow = engine.flow_times()
    detail = f"baseline {flow['kickoff']:.2f} s"
    yield at_most("`rehearse`, a Flow of 12 crews", flow["rehearse"] / flow["kickoff"], 2, "{:.2f}×", detail)
    follow = engine.follow_seconds(100)
    detail = f"{follow * 1000:.0f} ms"
    yield at_most("`follow`, 100 tasks, against rehearsing", follow / times[100]["rehearse"], 0.01, "{:.2%}", detail)
    what_if = engine.what_if_seconds(100)
    yield at_most("`what_if`, 100 tasks", what_if / times[100]["kickoff"], 0.01, "{:.2%}", f"{what_if * 1000:.0f} ms")


def start_up_rows() -> Iterator[Row]:
    crewai = engine.start_up_seconds("-c", "import crewai")
    for work, arguments in (
        ("import crewviz", ("-c", "import crewviz")),
        ("crewviz --help", ("-m", "crewviz", "--help")),
    ):
        seconds = engine.start_up_seconds(*arguments)
        yield at_most(
            f"`{work}`, against `import crewai`", seconds / crewai, 0.05, "{:.1%}", f"{seconds:.2f} of {crewai:.1f} s"
        )
    with tempfile.TemporaryDirectory() as folder:
        project = engine.write_project(Path(folder))
        cold = engine.start_up_seconds("-m", "crewviz", "check", str(project))
        warm = engine.second_look_seconds(project)
    yield at_most(
        "A cold `crewviz check` of 5 tasks, against `import crewai`", cold / crewai, 1.3, "{:.2f}×", f"{cold:.1f} s"
    )
    yield at_most(
        "A second look after an edit, against `import crewai`", warm / crewai, 0.15, "{:.2f}×", f"{warm:.2f} s"
    )


def size_rows() -> Iterator[Row]:
    small, large = engine.saved_sizes(10), engine.saved_sizes(100)
    for name, work in (("file", "A saved run's file"), ("memory", "A loaded run's memory")):
        detail = f"{large[name] / 1000:.0f} kB; prompts {large['prompts'] / small['prompts']:.0f}×"
        yield at_most(f"{work}, 100 tasks against 10", large[name] / small[name], 20, "{:.1f}×", detail)


def scale_rows() -> Iterator[Row]:
    few, many = scale.FEW_RUNS, scale.MANY_RUNS
    for batch, seconds in scale.leak_seconds().items():
        work = f"`find_leaks`, {many} runs against {few}: {batch}"
        yield at_most(work, seconds[many] / seconds[few], 15, "{:.1f}×", f"{seconds[many]:.2f} s")
    few, many = imports.FEW_RUNS, imports.MANY_RUNS
    for layout, figures in imports.opening_figures().items():
        (few_seconds, few_bytes), (seconds, peak) = figures[few], figures[many]
        work = f"Importing {many:,} runs against {few}, {layout}"
        yield at_most(f"{work}: time", seconds / few_seconds, 12, "{:.1f}×", f"{seconds:.1f} s")
        yield at_most(f"{work}: memory", peak / few_bytes, 12, "{:.1f}×", f"{peak / 1e6:.0f} MB")
    few, many = recorder.FEW_CALLS, recorder.MANY_CALLS
    for kind, seconds in recorder.saving_seconds().items():
        work = f"`crewviz record` saving {kind}, {many} calls against {few}"
        yield at_most(work, seconds[many] / seconds[few], 12, "{:.1f}×", f"{seconds[many]:.2f} s")
    report = scale.report_figures()
    detail = f"{report['seconds']:.0f} s; a file of {report['file_mb']:.0f} MB"
    yield at_most(
        f"Rehearsing and reporting {scale.REPORT_TASKS:,} tasks", report["peak_mb"], 1000, "{:,.0f} MB", detail
    )


def many_runs_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        seen = runs.figures(Path(folder))
    few, many = runs.FEW_RUNS, f"{runs.MANY_RUNS:,}"
    total = f"{seen['load_s'] + seen['overview_s']:.1f} s"
    yield at_most(f"Loading and overview, {many} runs against {few}: time", seen["time_ratio"], 12, "{:.1f}×", total)
    yield at_most("The same: memory", seen["memory_ratio"], 12, "{:.1f}×", f"{seen['memory_mb']:.0f} MB")
    ratio, detail = seen["overview_s"] / seen["load_s"], f"{seen['overview_s']:.1f} s"
    yield at_most(f"The overview of {many} runs, against loading them", ratio, 5, "{:.1f}×", detail)
    measured = f"{seen['frames']:.0f} (a report of {seen['report_mb']:.0f} MB)"
    yield Row(f"The strip of {many} runs: frames a second", measured, "≥ 50", seen["frames"] >= 50)


def explorer_rows() -> Iterator[Row]:
    for size, seen in explorer.measure().items():
        if size in explorer.LARGE:
            yield at_most(f"Explorer, {size} tasks: first picture", seen["first_picture_s"], 3, "{:.1f} s")
            continue
        if size == min(explorer.SMALL):
            detail = f"the chart after {seen['first_picture_s']:.1f} s"
            yield at_most(f"Explorer, {size} tasks: figures and prompt", seen["first_text_s"], 1.4, "{:.1f} s", detail)
        rate = seen["frames_per_second"]
        yield Row(f"Explorer, {size} tasks: frames a second", f"{rate:.0f}", "≥ 50", rate >= 50)
        for action in ("click", "slider"):
            worst = f"worst {seen[f'{action}_worst_ms']} ms"
            yield at_most(f"Explorer, {size} tasks: {action}", seen[f"{action}_ms"], 100, "{:.0f} ms", worst)
    for shape, rate in explorer.measure_flows().items():
        yield Row(f"Explorer, a Flow of 60 kickoffs in {shape}: frames a second", f"{rate:.0f}", "≥ 50", rate >= 50)


print("| Work | Measured | Target |\n|---|---|---|")
missed = 0
for rows in (engine_rows, start_up_rows, size_rows, scale_rows, many_runs_rows, explorer_rows):
    for row in rows():
        missed += not row.met
        print(f"| {row.work} | {row.measured} | {row.target}{'' if row.met else ', missed'} |", flush=True)
sys.exit(bool(missed))
