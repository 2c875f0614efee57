"""The worker: a confined process of the project's Python, which opens paths while it stays as good as a fresh one."""

from __future__ import annotations

import gc
import os
import queue
import sys
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NoReturn

from crewviz.analysis import tokens
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crews import checked_crew
from crewviz.loading.process import messages, reuse
from crewviz.loading.process.line import Line
from crewviz.loading.process.watchdog import end_process, report_any_death, watching
from crewviz.loading.process.work import Work, confine_process
from crewviz.loading.sandbox.state import Sandbox, unwatched
from crewviz.model.errors import EngineError

_IDLE_SECONDS = 600


def serve(folder: str, for_callbacks: bool) -> NoReturn:
    is_confined = confine_process(Path(folder), for_callbacks=for_callbacks)
    line = Line()
    report_any_death()
    tokens.count_with(line.count)
    installed = reuse.installed_state()
    with suppress(queue.Empty):
        while True:
            job = line.inbox.get(timeout=_IDLE_SECONDS)
            sandbox = Sandbox(job.scratch.root, job.scratch, is_confined=is_confined)
            line.on_hang_up = unwatched()(job.scratch.empty)
            if reuse.installed_state() != installed or not _do(line, job, sandbox):
                break
    end_process()


def _do(line: Line, job: messages.Job, sandbox: Sandbox) -> bool:
    """Return whether this process can take another job."""
    work, own_path = Work(sandbox, line.send, in_fork=False), list(sys.path)
    os.chdir(job.path.anchor)  # The folder that it started in may be deleted while it is kept warm.
    with watching(work.send_events, job.patience), sandbox.entered(is_whole_process=True):
        try:
            _set_variables(job)
            with sandbox.in_the_copy():
                _import_crewai()
        except Exception as error:  # a CrewAI that cannot be imported raises nearly anything
            line.send(messages.Unusable(str(error if isinstance(error, EngineError) else repr(error))))
            return False
        line.send(messages.Accepted())
        from crewviz.engine.crewai_wording import read_templates

        templates, databases = read_templates(), reuse.open_databases()
        _set_variables(job)  # Importing CrewAI reads a .env file of its own choice.
        sys.path[:] = job.import_path or own_path
        with sandbox.in_the_copy(), line.forwarding_prints():
            done = work.outcome(partial(_look, job))
        sys.path[:] = own_path
    work.send_events()
    line.send(done)
    del work
    return not reuse.has_left_something(databases) and read_templates() == templates


def _set_variables(job: messages.Job) -> None:
    os.environ.clear()
    os.environ.update(job.variables)


def _look(job: messages.Job, work: Work) -> messages.Done:
    from crewviz.loading.flow_loader import LoadedFlow, load_crew_or_flow

    assert job.scratch is not None
    loaded = load_crew_or_flow(job.scratch.copy_of(job.path), job.name)
    with loaded._entered():
        opened = loaded.flow if isinstance(loaded, LoadedFlow) else checked_crew(loaded.crew)
        return work.look(opened, {**loaded.inputs, **(job.inputs or {})} or None, job.rehearsal)


@cache
def _import_crewai() -> None:
    """Its hundreds of thousands of objects stay for good, so looking for garbage among them only takes time."""
    gc.disable()
    require_crewai()
    gc.freeze()
    gc.enable()
    from crewviz.loading.guards.connections import watch_connections

    watch_connections()
