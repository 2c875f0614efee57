"""The loader's guards and stand-ins, around the steps of a Flow that is being rehearsed."""

from __future__ import annotations

import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.engine.capture.flow_log import FlowLog
from crewviz.engine.crews import LoadFacts, home_of, load_facts, remember_load
from crewviz.loading.attempt import THREAD_GRACE_SECONDS, Attempt
from crewviz.loading.config.crew_classes import check_crew_classes
from crewviz.loading.config.json_config import adapt_json_loader
from crewviz.loading.config.places import context_places
from crewviz.loading.guards.connections import refuse_the_outside
from crewviz.loading.guards.console import unattended
from crewviz.loading.guards.files.holding import current, holding_back
from crewviz.loading.guards.files.overlay import Overlay
from crewviz.loading.guards.stores import defer_stores
from crewviz.loading.held_notes import held_notes
from crewviz.loading.project import LiveProject
from crewviz.loading.run.constructors import adapt_constructors
from crewviz.loading.stand_ins.packages import standing_in_for_packages
from crewviz.loading.stand_ins.variables import watch_variables
from crewviz.model.flow_capture import PartlyHidden


@contextmanager
def guarding_steps(flow: Any, log: FlowLog) -> Iterator[None]:
    """A Flow from disk is inside its project already, which holds back its changes to files."""
    loaded, facts = home_of(flow), load_facts(flow)
    attempt = Attempt(loaded.project if loaded else LiveProject(_file_of(flow)), during="in a rehearsal")
    overlay = None if loaded else Overlay(current(), attempt.project.owns)
    with ExitStack() as stack:
        stack.enter_context(standing_in_for_packages(attempt.project) if overlay is None else holding_back(overlay))
        stack.enter_context(warnings.catch_warnings())
        stack.enter_context(attempt.active())
        attempt.replace((sys, "dont_write_bytecode"), True)
        unattended(attempt)
        refuse_the_outside(attempt, in_steps=True)
        defer_stores(attempt, in_steps=True)
        adapt_constructors(attempt)
        if loaded:
            adapt_json_loader(attempt)
            check_crew_classes(attempt)
            watch_variables(attempt)
            for name in ("kickoff", "akickoff"):
                attempt.intercept((Crew, name), _with_its_places)
        jobs: list[Future[Any]] = []
        attempt.intercept((ThreadPoolExecutor, "submit"), partial(_submit, jobs))
        try:
            yield
        finally:
            for late in wait(jobs, THREAD_GRACE_SECONDS).not_done:
                late.cancel()
            attempt.join_threads()
    if any(thread.is_alive() for thread in attempt.own_threads):
        attempt.note("A thread of the Flow's was still running at the end, so its later calls are not in this run.")
    for note in (
        *facts.notes,
        *attempt.notes,
        *(held_notes(overlay, attempt.project, "The rehearsal") if overlay else ()),
    ):
        log.note(note)
    if facts.lower_bound or attempt.lower_bound:
        log.add(PartlyHidden())


def _file_of(flow: Any) -> Path | None:
    kind = flow if isinstance(flow, type) else type(flow)
    with suppress(TypeError, OSError):
        return None if kind.__module__.startswith("crewai.") else Path(inspect.getfile(kind))
    return None


def _submit(
    jobs: list[Future[Any]],
    attempt: Attempt,
    submit: Callable[..., Any],
    pool: Any,
    job: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A job that outlives the rehearsal stays guarded, as a thread of the project's own does."""
    if (
        type(getattr(getattr(job, "func", job), "__self__", None)).__name__ == "Context"
    ):  # asyncio's, which it waits for
        return submit(pool, job, *args, **kwargs)

    def guarded() -> Any:
        attempt.own_threads.append(thread := threading.current_thread())
        try:
            return job(*args, **kwargs)
        finally:
            attempt.own_threads.remove(thread)

    jobs.append(submit(pool, guarded))
    return jobs[-1]


def _with_its_places(attempt: Attempt, kickoff: Callable[..., Any], crew: Crew, /, *args: Any, **kwargs: Any) -> Any:
    if places := context_places(attempt, crew):
        remember_load(crew, LoadFacts(misspelt_context=attempt.misspelt_in(crew), context_places=places))
    return kickoff(crew, *args, **kwargs)
