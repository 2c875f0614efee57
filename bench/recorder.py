"""What `crewviz record` spends on saving a run. Run it alone with `python -m bench.recorder`."""

import io
import statistics
import tempfile
import time
from contextlib import redirect_stdout
from itertools import pairwise
from pathlib import Path

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
from crewai import Agent, Crew, Task
from crewai.flow.flow import Flow, start

import crewviz
from crewviz.analysis import tokens
from crewviz.cli.recorder.saving import RunFileWriter
from crewviz.engine.capture.listening import listening
from crewviz.loading.process.codec import Encoder, decode

FEW_CALLS, MANY_CALLS = 30, 300
REPEATS = 5


def _crew(calls: int) -> None:
    agent = Agent(role="Clerk", goal="Write", backstory="Neat.", llm=crewviz.ScriptedLLM())
    tasks: list[Task] = []
    for number in range(calls):
        tasks.append(Task(description=f"Letter {number}", expected_output="Text", agent=agent, context=tasks[-1:]))
    Crew(agents=[agent], tasks=tasks).kickoff()


def _flow(calls: int) -> None:
    class Letters(Flow):
        @start()
        def write(self) -> None:
            for _ in range(calls):
                _crew(1)

    Letters().kickoff()


def saving_seconds() -> dict[str, dict[int, float]]:
    """CPU time to send, append and attribute a real kickoff's events, in the batches in which they came."""
    return {
        name: {calls: _time_saving(_batches(kick_off, calls)) for calls in (FEW_CALLS, MANY_CALLS)}
        for name, kick_off in (("a crew", _crew), ("a Flow", _flow))
    }


def _batches(kick_off, calls: int) -> list[list]:
    logs, ends = [], [0]
    with listening(logs.append, lambda log: ends.append(len(log.events))), redirect_stdout(io.StringIO()):
        kick_off(calls)
    return [logs[0].events[first:last] for first, last in pairwise(ends)]


def _time_saving(batches: list[list]) -> float:
    def once() -> float:
        tokens._count_chunk.cache_clear()
        with tempfile.TemporaryDirectory() as folder:
            began, run, encoder = time.process_time(), RunFileWriter(Path(folder, "run.json")), Encoder()
            for events in decode(io.BytesIO(b"".join(map(encoder.encode, batches)))):
                run.append(events)
            run.finish()
            return time.process_time() - began

    return statistics.median(once() for _ in range(REPEATS))


if __name__ == "__main__":
    print(saving_seconds())
