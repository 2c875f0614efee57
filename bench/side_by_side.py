"""Compares two pieces of work by running them at the same moment, in two processes that share one core.

A virtual machine's speed swings by tens of percent from one second to the next. Work that takes turns on one core every
few milliseconds meets the same swings, so a difference of one percent shows. Needs Linux.
"""

import gc
import math
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from multiprocessing.synchronize import Barrier
from typing import NamedTuple

import tests.conftest  # noqa: F401 (gives each process a storage folder of its own)

# isort: split
from bench import engine

PAIRS_OF_ROUNDS = {5: 150, 20: 25, 100: 3, 200: 1}
"""By the size of the crew."""
_PATIENCE_SECONDS = 120
_start_line: Barrier


class Work(NamedTuple):
    way: str
    tasks: int
    crews: int = 1


@contextmanager
def comparing() -> Iterator[Callable[[Work, Work], float]]:
    """Gives a function for the ratio of one work's CPU time to another's."""
    spawn = multiprocessing.get_context("spawn")
    settings = max(os.sched_getaffinity(0)), spawn.Barrier(2)
    with ExitStack() as stack:
        yield partial(_ratio, [stack.enter_context(ProcessPoolExecutor(1, spawn, _get_ready, settings)) for _ in "ab"])


def _ratio(processes: list[ProcessPoolExecutor], work: Work, baseline: Work) -> float:
    def one_round(first: ProcessPoolExecutor, second: ProcessPoolExecutor) -> float:
        times = first.submit(_time, work), second.submit(_time, baseline)
        return times[0].result() / times[1].result()

    # One process is always a little quicker than the other, so they swap.
    pairs = range(PAIRS_OF_ROUNDS[work.tasks])
    return statistics.median(math.sqrt(one_round(*processes) * one_round(*reversed(processes))) for _ in pairs)


def _get_ready(core: int, start_line: Barrier) -> None:
    global _start_line
    _start_line = start_line
    os.sched_setaffinity(0, {core})
    for way in engine.WAYS.values():
        way(engine.all_prior_crew(2))
    gc.collect()
    gc.freeze()


def _time(work: Work) -> float:
    crews = [engine.all_prior_crew(work.tasks) for _ in range(work.crews)]
    with engine.openinference() if work.way == "openinference" else nullcontext():
        _start_line.wait(_PATIENCE_SECONDS)
        return sum(engine.cpu_seconds(partial(engine.WAYS[work.way], crew)) for crew in crews)
