"""Runs work on objects that are in memory, in a confined fork of the caller. What it changes ends with the fork."""

from __future__ import annotations

import gc
import importlib
import io
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, Any, NoReturn

from crewviz.analysis.tokens import count_tokens
from crewviz.engine import compat
from crewviz.engine.stacks import in_library
from crewviz.loading.guards.connections import watch_connections
from crewviz.loading.process.channel import Channel, NotAccepted, ProcessDied, stuck_timeout, with_real_paths
from crewviz.loading.process.child_channel import ChildChannel
from crewviz.loading.process.messages import Accepted, NewEvents, WorkResult
from crewviz.loading.process.watchdog import dump_stacks_on_death, end_process, killing_if_stuck
from crewviz.loading.process.work import SandboxedWork, confine_process
from crewviz.loading.sandbox import confinement
from crewviz.loading.sandbox.scratch import Scratch, ScratchFolder
from crewviz.loading.sandbox.state import Sandbox
from crewviz.model.capture import Event

if TYPE_CHECKING:
    from crewviz.loading.sandbox.observer import Observer

CAN_FORK = sys.platform == "linux"
"""Whether to fork here. A fork with threads is not safe on macOS, and Windows has none."""
# Each fork would otherwise import these for itself, which takes longer than its work.
_WARMED = ("openai.resources", "crewviz.engine.rehearsal.flow_run", "crewviz.loading.run.guarded_steps")


def run_in_sandbox(
    work: Callable[[SandboxedWork], WorkResult],
    root: Path,
    sources: Sequence[Path] = (),
    events: list[Event] | None = None,
    *,
    is_trial: bool = False,
    for_callbacks: bool = False,
) -> WorkResult:
    """Run `work` in a confined fork, inside a scratch copy of `root`, and return its result.

    Where there is no fork, it runs in this process. With `is_trial`, the result also lists what compiled code was
    refused. A rehearsal's events are appended to `events` as they come, so the caller has them whatever is raised.
    """
    folder, events = ScratchFolder(), [] if events is None else events
    try:
        scratch = Scratch(folder.path, root, sources)
        watch_connections()
        if not CAN_FORK:
            return _run_in_this_process(work, scratch, events)
        return _run_in_fork(partial(_run_child, work, scratch, for_callbacks), scratch, events, is_trial)
    finally:
        folder.remove()


def _run_in_this_process(
    work: Callable[[SandboxedWork], WorkResult], scratch: Scratch, events: list[Event]
) -> WorkResult:
    """Run `work` in the scratch copy with only Python's own refusals, on a platform that cannot fork."""

    def keep(happened: NewEvents) -> None:
        events.extend(with_real_paths(happened, scratch).events)

    sandbox = Sandbox(scratch.root, scratch)
    sandboxed_work = SandboxedWork(sandbox, keep, in_fork=True)
    with sandbox.entered(), sandbox.in_the_copy():
        done: WorkResult = with_real_paths(sandboxed_work.run(work), scratch)
    sandboxed_work.send_events()
    return done


def _run_in_fork(
    run_child: Callable[..., NoReturn], scratch: Scratch, events: list[Event], is_trial: bool
) -> WorkResult:
    """Fork, call `run_child` in the child, and return its result. A trial also observes the child's system calls."""
    from crewviz.loading.sandbox.observer import Observer

    _warm_up()
    seconds, errors = stuck_timeout(), tempfile.TemporaryFile("a+b")  # noqa: SIM115 (the channel closes it)
    observer = Observer(scratch.folder) if is_trial else None
    # Listed here, since a fork that walks its parent's objects has to copy every page of them.
    files = _open_files() if is_trial else []
    (childs_input, outgoing), (incoming, childs_output) = os.pipe(), os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python and LanceDB warn of any fork in a process that has threads.
        if (pid := os.fork()) == 0:
            run_child((childs_input, childs_output, errors.fileno()), observer, seconds, files)
    os.close(childs_input)
    os.close(childs_output)
    channel = Channel(_ForkedProcess(pid), os.fdopen(outgoing, "wb"), os.fdopen(incoming, "rb"), errors, is_fork=True)
    try:
        if observer is not None:
            observer.start()
        done = channel.wait_for_result(scratch, events)
    except NotAccepted as refusal:
        raise ProcessDied(f"The sandbox could not be set up, so nothing was run.{refusal.last_error_line}") from None
    finally:
        channel.end()
    if observer is None:
        return done
    refused = tuple(scratch.with_real_paths(f"was refused {each}") for each in observer.refused)
    is_blind = not observer.is_listening and confinement.can_confine_a_thread()
    return done._replace(effects=(*done.effects, *refused), needs_confinement=bool(refused) or is_blind)


def _warm_up() -> None:
    """Load the tokeniser and the slow imports before forking, so that each fork need not."""
    count_tokens(" ")
    for name in _WARMED:
        importlib.import_module(name)


def _run_child(
    work: Callable[[SandboxedWork], WorkResult],
    scratch: Scratch,
    for_callbacks: bool,
    streams: Sequence[int],
    observer: Observer | None,
    seconds: float,
    parents_files: list[IO[Any]],
) -> NoReturn:
    """Set up the sandbox in a new fork, run `work`, send the result to the parent, and exit."""
    from crewviz.loading.sandbox.handles import Handles

    try:
        gc.freeze()  # The parent's garbage is the parent's to finalise.
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        handles = Handles(scratch, own=[observer.childs_end.fileno()] if observer else [])
        _reset_inherited_state()
        # A trial has to meet what the same code will meet in the kernel.
        _redirect_path_globals(scratch) if observer is None else _flush_files(parents_files)
        handles.forget_writes()
        scratch.take_changes()
        is_observed = observer is not None and observer.install_filter()
        is_confined = confine_process(scratch.folder, is_observed=is_observed, for_callbacks=for_callbacks)
        sandbox = Sandbox(scratch.root, scratch, is_confined=is_confined)
        caller_channel, parents_streams = ChildChannel(), (sys.stdout, sys.stderr)
        caller_channel.on_hang_up = scratch.empty
        dump_stacks_on_death()
        caller_channel.send(Accepted())
        sandboxed_work = SandboxedWork(sandbox, caller_channel.send, in_fork=True)
        with (
            killing_if_stuck(sandboxed_work.send_events, seconds),
            sandbox.entered(is_whole_process=True),
            sandbox.in_the_copy(),
            caller_channel.forwarding_prints(),
        ):
            for old, new in zip(parents_streams, (sys.stdout, sys.stderr), strict=True):
                with suppress(TypeError):  # Log handlers hold the parent's streams, which lead to its front end.
                    vars(old).update(write=new.write, flush=new.flush)
            done = sandboxed_work.run(work)
            if observer is not None:
                _flush_files([*parents_files, *_open_files()])
        sandboxed_work.send_events()
        caller_channel.send(done._replace(used_open_handle=handles.were_written_to()))
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        end_process()


def _reset_inherited_state() -> None:
    """Make a fork forget its parent's pending CrewAI events and event threads, and write no bytecode."""
    sys.dont_write_bytecode = True
    compat.PENDING_EVENTS.set(compat.EVENT_BUS.get(), set())
    compat.EVENT_THREADS_STARTED.set(compat.EVENT_BUS.get(), False)


def _redirect_path_globals(scratch: Scratch) -> None:
    """Point each global of the user's modules that holds a path in the project at the scratch copy.

    Paths that were worked out on import, as from `__file__`, would lead to the real folder.
    """
    for module in list(sys.modules.values()):
        names = vars(module) if type(module) is type(sys) else {}
        if names.get("__name__") == "__main__" or not in_library(str(names.get("__file__") or "<frozen>")):
            for name, value in list(names.items()):
                if type(value) is str:
                    names[name] = scratch.redirect(value)
                elif PurePath in type(value).__mro__ and value.is_absolute():
                    names[name] = scratch.copy_of(value)


def _open_files() -> list[IO[Any]]:
    """Return the file objects that buffer their writes. In a fork, the parent's are frozen and so left out."""
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    return [each for each in gc.get_objects() if type(each) in kinds]


def _flush_files(files: list[IO[Any]]) -> None:
    """Flush each of these files that is open and seekable.

    A write to one of the parent's files then shows, and is told from what the parent had left unwritten.
    """
    for file in files:
        with suppress(OSError, ValueError):
            if file.seekable():  # Another thread may have been waiting on a pipe, with its lock held.
                file.flush()


class _ForkedProcess:
    """A forked child, with the part of the interface of `subprocess.Popen` that a channel uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self._lock = threading.Lock()

    def poll(self) -> int | None:
        with self._lock:
            try:
                if self.returncode is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                    self.returncode = os.waitstatus_to_exitcode(ended[1])
            except ChildProcessError:  # The caller reaps its children by itself.
                self.returncode = 0
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        began = time.monotonic()
        while (status := self.poll()) is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired("fork", timeout)
            time.sleep(0.002)
        return status

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
