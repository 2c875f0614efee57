"""The loader's guards and stand-ins, around a Flow's steps or a function that builds a crew."""

from __future__ import annotations

import inspect
import json
import ssl
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from crewai import Crew
from pydantic import BaseModel

from crewviz.engine.capture.flow_log import FlowLog
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crews import LoadFacts, load_facts, loaded_project_of, remember_load
from crewviz.engine.flows.outline import is_flow
from crewviz.loading.attempt import THREAD_GRACE_SECONDS, Attempt
from crewviz.loading.config.crew_classes import check_crew_classes
from crewviz.loading.config.json_config import adapt_json_loader
from crewviz.loading.find.pins import version_caveat
from crewviz.loading.guards.connections import refuse_connections
from crewviz.loading.guards.console import as_a_fresh_program, detach_terminal
from crewviz.loading.guards.stores import defer_stores
from crewviz.loading.project import LiveProject
from crewviz.loading.run.constructors import adapt_constructors
from crewviz.loading.run.sdk_calls import answer_sdk_calls
from crewviz.loading.run.written_facts import written_facts
from crewviz.loading.sandbox.state import current_sandbox, whole_process_is_sandboxed
from crewviz.loading.stand_ins.packages import standing_in_for_packages
from crewviz.loading.stand_ins.variables import watch_variables
from crewviz.model.flow_capture import PartlyHidden

_RAN_STEPS = "The steps' own Python was run in a scratch copy, with no model and no sleeping."
_CONFINED = "The operating system kept it from changing your files and from connecting."
_UNCONFINED = (
    "Python's own connections, subprocesses and changes elsewhere were refused. The operating system did not confine "
    "it, so compiled code could get round that."
)
_tls_contexts: dict[str, ssl.SSLContext] = {}


@contextmanager
def guarding_user_code(source: Any, during: str) -> Iterator[Attempt]:
    """Apply the loader's guards and stand-ins for the block, in which a Flow's steps or a crew's builder run.

    `source` is the Flow, class or function. If it came from disk, its project must be entered already. `during` ends
    the notes on refusals, as in "in a rehearsal".
    """
    loaded, sandbox = loaded_project_of(source), current_sandbox()
    assert sandbox is not None
    attempt = Attempt(loaded._project if loaded else LiveProject(sandbox.root, _file_of(source)), during=during)
    packages = standing_in_for_packages(attempt.project) if loaded else nullcontext()
    with packages, warnings.catch_warnings(), attempt.active():
        attempt.cleanup.enter_context(as_a_fresh_program())
        attempt.replace((sys, "dont_write_bytecode"), True)
        detach_terminal(attempt)
        refuse_connections(attempt, in_steps=True)
        defer_stores(attempt, in_steps=is_flow(source))
        adapt_constructors(attempt)
        if loaded:
            adapt_json_loader(attempt)
            check_crew_classes(attempt)
            watch_variables(attempt)
            for name in ("kickoff", "akickoff"):
                attempt.intercept((Crew, name), _kick_off_with_written_facts)
        if whole_process_is_sandboxed():
            attempt.intercept((ssl, "create_default_context"), _shared_tls_context)
        jobs: list[Future[Any]] = []
        attempt.intercept((ThreadPoolExecutor, "submit"), partial(_submit_guarded, jobs))
        try:
            yield attempt
        finally:
            for late in wait(jobs, THREAD_GRACE_SECONDS).not_done:
                late.cancel()
            attempt.join_threads()


@contextmanager
def guarding_steps(flow: Any, log: FlowLog) -> Iterator[None]:
    """Apply the loader's guards while a Flow is rehearsed, and add the resulting notes to its log."""
    sandbox, facts = current_sandbox(), load_facts(flow)
    log.note(f"{_RAN_STEPS} {_CONFINED if sandbox and sandbox.is_confined else _UNCONFINED}")
    with guarding_user_code(flow, "in a rehearsal") as attempt:
        answer_sdk_calls(attempt)
        if loaded_project_of(flow) and version_caveat([attempt.project.root], require_crewai(), False):
            attempt.intercept((json, "loads"), _loads_of_a_typed_reply)
        yield
    if any(thread.is_alive() for thread in attempt.own_threads):
        attempt.note("A thread of the Flow's was still running at the end, so its later calls are not in this run.")
    for note in (*facts.notes, *attempt.notes):
        log.note(note)
    if facts.is_partial or attempt.is_partial:
        log.add(PartlyHidden())


def _loads_of_a_typed_reply(attempt: Attempt, loads: Callable[..., Any], /, s: Any, *args: Any, **kwargs: Any) -> Any:
    """Let a project that was written for an older CrewAI parse a reply which this one has parsed already."""
    if isinstance(s, BaseModel) and not type(s).__module__.startswith("crewai.") and attempt.is_called_by_project():
        attempt.note(
            f"`json.loads` at {attempt.where()} was given a {type(s).__name__}, so on this CrewAI a real kickoff fails "
            "there: with a `response_format`, older versions returned text. It was given the text here."
        )
        s = s.model_dump_json(by_alias=True)
    return loads(s, *args, **kwargs)


def _file_of(source: Any) -> Path | None:
    """Return the file that defines a class, a function or an object's class. None for CrewAI's own."""
    kind = source if isinstance(source, type) or inspect.isfunction(source) else type(source)
    with suppress(TypeError, OSError):
        return None if kind.__module__.startswith("crewai.") else Path(inspect.getfile(kind))
    return None


def _shared_tls_context(attempt: Attempt, create: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Replace `ssl.create_default_context` with a version that reuses one context for the same arguments.

    Each agent's client makes two, which takes longer and more memory than rehearsing its task.
    """
    if (settings := repr((args, kwargs))) not in _tls_contexts:
        _tls_contexts[settings] = create(*args, **kwargs)
    return _tls_contexts[settings]


def _submit_guarded(
    jobs: list[Future[Any]],
    attempt: Attempt,
    submit: Callable[..., Any],
    pool: Any,
    job: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Submit a job to a thread pool and add it to `jobs`. The job stays guarded if it outlives the rehearsal."""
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


def _kick_off_with_written_facts(
    attempt: Attempt, kickoff: Callable[..., Any], crew: Crew, /, *args: Any, **kwargs: Any
) -> Any:
    """Record on the crew what was seen of its construction, then kick the crew off."""
    if (facts := written_facts(attempt, crew)) != LoadFacts():
        remember_load(crew, facts)
    return kickoff(crew, *args, **kwargs)
