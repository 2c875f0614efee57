"""How finding leaks and writing a report bear large inputs. Run it alone with `python -m bench.scale`."""

import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
from crewai import Agent, Crew, Task

import crewviz
from crewviz.engine.rehearsal.scripting.filler import filler

FEW_RUNS, MANY_RUNS = 50, 500
REPORT_TASKS = 1_000
ANSWER_TOKENS = 500
REPEATS = 5

_STEPS = ("research", "draft", "review")
_CITIES = ("Paris", "Oslo", "Lima", "Cairo", "Perth")
_RUNS_PER_LEAK = 25
# Linux hands a parent's `ru_maxrss` down to its child, so the peak is read from the child's own status.
_WRITE_REPORT = """
import json, pathlib, re, sys, time
import crewviz
from tests.support.showcase import chain

tasks, report = sys.argv[1:]
start = time.process_time()
crewviz.rehearse(chain(int(tasks))).to_html(report)
seconds = time.process_time() - start
peak_kb = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
file_bytes = pathlib.Path(report).stat().st_size
print(json.dumps({"peak_mb": peak_kb * 1024 / 1e6, "file_mb": file_bytes / 1e6, "seconds": seconds}))
"""


def _same_answers(number: int) -> dict[str, str]:
    return {step: filler(ANSWER_TOKENS, step, step) for step in _STEPS}


def _similar_answers(number: int) -> dict[str, str]:
    """Each is different, but its sentences turn up in other runs too."""
    return {step: filler(ANSWER_TOKENS, f"{step} {number}", f"{step} {number}") for step in _STEPS}


def _distinct_answers(number: int) -> dict[str, str]:
    return {step: answer.replace(".", f" ({number}).") for step, answer in _similar_answers(number).items()}


def _customer_runs(answers: Callable[[int], dict[str, str]], leaky: bool = False) -> list[crewviz.Run]:
    """If `leaky`, a description now and then keeps the name of the customer before."""
    agent = Agent(role="Adviser", goal="Be exact", backstory="Careful.", llm="gpt-4o-mini")
    runs = []
    for number in range(MANY_RUNS):
        kept = f" For Customer {number - 1}." if leaky and number % _RUNS_PER_LEAK == 1 else ""
        tasks = [
            Task(name=step, description=f"Help {{name}} in {{city}}.{kept}", expected_output=step, agent=agent)
            for step in _STEPS
        ]
        inputs = {"name": f"Customer {number}", "city": _CITIES[number % len(_CITIES)]}
        runs.append(crewviz.rehearse(Crew(agents=[agent], tasks=tasks), inputs, outputs=answers(number)))
    return runs


def leak_seconds() -> dict[str, dict[int, float]]:
    """The median CPU time of `find_leaks`, by the kind of batch and then by its number of runs."""
    return {
        "same answers": _time_leaks(_customer_runs(_same_answers)),
        "distinct answers": _time_leaks(_customer_runs(_distinct_answers)),
        "a few leaks": _time_leaks(_customer_runs(_similar_answers, leaky=True)),
    }


def _time_leaks(runs: list[crewviz.Run]) -> dict[int, float]:
    """The sizes take turns, so that a busy spell of the machine hits them alike."""
    times: dict[int, list[float]] = {FEW_RUNS: [], MANY_RUNS: []}
    for _ in range(REPEATS):
        for count, samples in times.items():
            gc.collect()
            start = time.process_time()
            crewviz.find_leaks(runs[:count])
            samples.append(time.process_time() - start)
    return {count: statistics.median(samples) for count, samples in times.items()}


def report_figures() -> dict[str, float]:
    """`peak_mb`, `file_mb` and CPU `seconds` of a process that rehearses and reports an all-prior crew. Needs Linux."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _WRITE_REPORT, str(REPORT_TASKS), Path(folder, "report.html")]
        return json.loads(subprocess.check_output(command))


if __name__ == "__main__":
    print(json.dumps({"find_leaks": leak_seconds(), "report": report_figures()}, indent=2))
