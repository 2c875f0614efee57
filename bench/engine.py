"""Times rehearsing, recording and what-if against a plain kickoff of the same crew, and sizes saved runs."""

import gc
import io
import logging
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from itertools import count
from operator import truediv
from pathlib import Path
from typing import Any

from crewai import Agent, Crew, Task
from crewai.events import crewai_event_bus
from crewai.flow.flow import Flow, listen, start
from crewai.llms.base_llm import BaseLLM
from openinference.instrumentation.crewai import CrewAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import crewviz
from crewviz.analysis import tokens
from crewviz.engine.rehearsal.scripting.filler import filler

REPEATS = 7
ROUNDS = {5: 301, 20: 75, 100: 15, 200: 3}
"""How many times each size of crew is run in each way."""
FLOW_ROUNDS = 101
ANSWERS = [filler(500, f"answer {number}", str(number)) for number in range(200)]
WAYS: dict[str, Callable[[Crew], object]] = {
    "kickoff": lambda crew: crew.kickoff(),
    "rehearse": lambda crew: crewviz.rehearse(crew).input_tokens,
    "record": crewviz.record,
    "openinference": lambda crew: crew.kickoff(),
}
_calls = count()
_PROJECT = """
from crewai import Agent, Crew, Task

agent = Agent(role="Analyst", goal="Be exact", backstory="Careful.", llm="gpt-4o-mini")
tasks = []
for number in range(5):
    tasks.append(Task(description=f"{number}: edit EDIT", expected_output="Notes", agent=agent, context=tasks[-1:]))
Crew(agents=[agent], tasks=tasks).kickoff()
"""

# CrewAI warns of its rough token count on every call. Printing that would flatter crewviz.
logging.getLogger("crewai").setLevel(logging.ERROR)


class InstantModel(BaseLLM):
    def call(self, messages: Any, *args: Any, **kwargs: Any) -> str:
        return ANSWERS[next(_calls) % len(ANSWERS)]

    def get_context_window_size(self) -> int:
        return 1_000_000


def all_prior_crew(size: int) -> Crew:
    agent = Agent(role="Analyst", goal="Be exact", backstory="Careful.", llm=InstantModel(model="instant"))
    tasks = [Task(name=f"t{n}", description=f"Do step {n}.", expected_output="Notes", agent=agent) for n in range(size)]
    return Crew(agents=[agent], tasks=tasks)


@contextmanager
def openinference() -> Iterator[None]:
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(InMemorySpanExporter()))
    instrumentor = CrewAIInstrumentor()
    instrumentor.instrument(tracer_provider=provider, skip_dep_check=True)
    try:
        yield
    finally:
        instrumentor.uninstrument()


def cpu_seconds(work: Callable[[], object]) -> float:
    """CPU time of the process and its forks, with CrewAI's event handlers finished and no token count remembered."""
    tokens._count_chunk.cache_clear()
    gc.collect()
    start = _cpu_so_far()
    work()
    crewai_event_bus.flush()
    return _cpu_so_far() - start


def _cpu_so_far() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def kickoff_times(size: int) -> dict[str, float]:
    """Each way is set against the kickoff of its own round, which met the same machine.

    The order is shuffled, since a way pays for the caches that the one before it left cold.
    """
    gc.collect()
    gc.freeze()  # The collection before each timing is then short, so a round's ways stay close in time.
    order = random.Random(size)
    ways = ("kickoff", "rehearse", "record")
    results: dict[str, Any] = {}
    times: dict[str, list[float]] = {name: [] for name in (*ways, "attribute")}
    for _ in range(ROUNDS[size]):
        for name in order.sample(ways, len(ways)):
            crew = all_prior_crew(size)
            times[name].append(cpu_seconds(lambda name=name, crew=crew: results.update({name: WAYS[name](crew)})))
            if name == "record":
                times["attribute"].append(cpu_seconds(lambda: results.pop("record").input_tokens))
    gc.unfreeze()
    return _paired(times)


def _paired(times: dict[str, list[float]]) -> dict[str, float]:
    """The median kickoff, and for each other way that times its median ratio."""
    kickoffs = times["kickoff"]
    baseline = statistics.median(kickoffs)
    return {name: baseline * statistics.median(map(truediv, samples, kickoffs)) for name, samples in times.items()}


def flow_times() -> dict[str, float]:
    """For a Flow of 12 crews whose answers travel through its state."""

    class Chapters(Flow):
        @start()
        def plan(self) -> None:
            self.state["outline"] = all_prior_crew(2).kickoff().raw

        @listen(plan)
        def write(self) -> None:
            self.state["chapters"] = [_told(self.state["outline"]) for _ in range(10)]

        @listen(write)
        def join(self) -> str:
            return _told("\n".join(self.state["chapters"]))

    def kick_off() -> None:
        with redirect_stdout(io.StringIO()):
            Chapters().kickoff()
            crewai_event_bus.flush()

    ways = {"kickoff": kick_off, "rehearse": lambda: crewviz.rehearse(Chapters).input_tokens}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # A Flow's rehearsal copies the working folder.
        rounds = [{name: cpu_seconds(way) for name, way in ways.items()} for _ in range(FLOW_ROUNDS)]
    return _paired({name: [each[name] for each in rounds] for name in ways})


def _told(text: str) -> str:
    crew = all_prior_crew(1)
    crew.tasks[0].description = "Work from this: {text}"
    return crew.kickoff({"text": text}).raw


def what_if_seconds(size: int) -> float:
    """The first what-if of a run, which also measures the run."""
    runs = [crewviz.rehearse(all_prior_crew(size)) for _ in range(REPEATS)]
    assert all(run.input_tokens for run in runs)  # Attribution has a row of its own.
    change = {"context": {size - 1: [0]}, "output_tokens": {0: 900}, "summary_after": {size // 2: 300}}
    return statistics.median(cpu_seconds(lambda run=run: run.what_if(**change).input_tokens) for run in runs)


def follow_seconds(size: int) -> float:
    """A run's first search, for words that every later prompt holds."""
    runs = [crewviz.rehearse(all_prior_crew(size), outputs={0: f"{ANSWERS[0]} Code 4471."}) for _ in range(REPEATS)]
    assert all(run.input_tokens for run in runs)
    return statistics.median(cpu_seconds(lambda run=run: run.follow("code 4471").told) for run in runs)


def start_up_seconds(*arguments: str) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(5))


def write_project(folder: Path, edit: int = 0) -> Path:
    (folder / "main.py").write_text(_PROJECT.replace("EDIT", str(edit)), encoding="utf-8")
    return folder


def second_look_seconds(folder: Path) -> float:
    """Wall time, from a process that has looked once already."""

    def look(edit: int) -> float:
        write_project(folder, edit)
        start = time.perf_counter()
        assert f"edit {edit}" in crewviz.rehearse(folder).tasks[0].first_prompt.messages[-1]["content"]
        return time.perf_counter() - start

    return statistics.median([look(edit) for edit in range(REPEATS + 1)][1:])


def saved_sizes(size: int) -> dict[str, int]:
    run = crewviz.rehearse(all_prior_crew(size))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        run.save(path)
        crewviz.load_run(path)
        tracemalloc.start()
        loaded = crewviz.load_run(path)
        gc.collect()
        memory = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return {"file": path.stat().st_size, "memory": memory, "prompts": loaded.input_tokens}
