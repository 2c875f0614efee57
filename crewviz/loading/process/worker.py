"""The worker: a confined process of the project's Python, which opens one path after another for its caller."""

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
from crewviz.loading.process.child_channel import ChildChannel
from crewviz.loading.process.watchdog import dump_stacks_on_death, end_process, killing_if_stuck
from crewviz.loading.process.work import SandboxedWork, confine_process
from crewviz.loading.sandbox.scratch import outside_sandbox
from crewviz.loading.sandbox.state import Sandbox
from crewviz.model.errors import EngineError

_IDLE_SECONDS = 600


def serve(folder: str, for_callbacks: bool) -> NoReturn:
    """Confine this process to `folder`, and do the caller's jobs until it is idle for too long or unfit for reuse.

    With `for_callbacks`, the user's callbacks and tools may connect.
    """
    is_confined = confine_process(Path(folder), for_callbacks=for_callbacks)
    channel = ChildChannel()
    dump_stacks_on_death()
    tokens.count_with(channel.count_tokens)
    installed = reuse.package_folder_times()
    with suppress(queue.Empty):
        while True:
            job = channel.inbox.get(timeout=_IDLE_SECONDS)
            sandbox = Sandbox(job.scratch.root, job.scratch, is_confined=is_confined)
            channel.on_hang_up = outside_sandbox()(job.scratch.empty)
            if reuse.package_folder_times() != installed or not _run_job(channel, job, sandbox):
                break
    end_process()


def _run_job(channel: ChildChannel, job: messages.Job, sandbox: Sandbox) -> bool:
    """Do one job and send its result. Return whether this process can take another."""
    work, own_path = SandboxedWork(sandbox, channel.send, in_fork=False), list(sys.path)
    os.chdir(job.path.anchor)  # The folder that it started in may be deleted while it is kept warm.
    with killing_if_stuck(work.send_events, job.patience), sandbox.entered(is_whole_process=True):
        try:
            _set_variables(job)
            with sandbox.in_the_copy():
                _import_crewai()
        except Exception as error:  # a CrewAI that cannot be imported raises nearly anything
            channel.send(messages.Unusable(str(error if isinstance(error, EngineError) else repr(error))))
            return False
        channel.send(messages.Accepted())
        from crewviz.engine.crewai_wording import read_templates

        templates, databases = read_templates(), reuse.count_open_databases()
        _set_variables(job)  # Importing CrewAI reads a .env file of its own choice.
        sys.path[:] = job.import_path or own_path
        with sandbox.in_the_copy(), channel.forwarding_prints():
            done = work.run(partial(_load_and_inspect, job))
        sys.path[:] = own_path
    work.send_events()
    channel.send(done)
    del work
    return not reuse.has_leftovers(databases) and read_templates() == templates


def _set_variables(job: messages.Job) -> None:
    """Replace all of this process's environment variables with the job's."""
    os.environ.clear()
    os.environ.update(job.variables)


def _load_and_inspect(job: messages.Job, work: SandboxedWork) -> messages.WorkResult:
    """Load the job's crew or Flow from the scratch copy, then read its outline or rehearse it."""
    from crewviz.loading.crew_or_flow import inputs_for
    from crewviz.loading.flow_loader import LoadedFlow, load_crew_or_flow

    assert job.scratch is not None
    loaded = load_crew_or_flow(job.scratch.copy_of(job.path), job.name)
    with loaded._entered():
        opened = loaded.flow if isinstance(loaded, LoadedFlow) else checked_crew(loaded.crew)
        earlier = job.rehearsal.replayed if job.rehearsal else None
        return work.look(opened, inputs_for(opened, loaded.inputs, job.inputs, earlier), job.rehearsal)


@cache
def _import_crewai() -> None:
    """Import CrewAI once, and install the audit hook that refuses connections.

    Its hundreds of thousands of objects stay for good, so they are kept from the garbage collector.
    """
    gc.disable()
    require_crewai()
    gc.freeze()
    gc.enable()
    from crewviz.loading.guards.connections import watch_connections

    watch_connections()
