"""The caller's end of the channel to a sandboxed process, and the message for a process that dies."""

from __future__ import annotations

import math
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Protocol

from crewviz.analysis.secrets import with_texts
from crewviz.analysis.tokens import count_tokens
from crewviz.engine.stacks import in_library
from crewviz.loading.process import messages
from crewviz.loading.process.codec import Encoder, decode
from crewviz.loading.sandbox.scratch import Scratch
from crewviz.model.capture import Event
from crewviz.model.errors import InputError, LoadError

_PATIENCE = 20
_SECONDS_TO_EXIT = 5
_FRAME = re.compile(r'^  File "(.+)", line (\d+) in ', re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")
_STACKS = re.compile(r"^(Timeout \(|Fatal Python error|Current thread|Thread 0x)", re.MULTILINE)
_BUILD_IT_YOURSELF = "or build the crew yourself and pass the Crew object"


class ProcessDied(LoadError):
    """The project's process was stuck, crashed or exited."""


class NotAccepted(Exception):
    """The process gave a reason, or ended, before it accepted the work."""

    def __init__(self, reason: str | None, last_error_line: str = "") -> None:
        self.reason, self.last_error_line = reason, last_error_line


class Process(Protocol):
    """The part of `subprocess.Popen` that a channel uses."""

    pid: int
    returncode: int | Any

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...

    def kill(self) -> None: ...


def stuck_timeout() -> float:
    """Return how many seconds without progress mean that a project is stuck: `CREWVIZ_PATIENCE`, or the default."""
    given = os.environ.get("CREWVIZ_PATIENCE") or _PATIENCE
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise InputError(f"CREWVIZ_PATIENCE is {given!r}. Give a number of seconds, such as 120.")


class Channel:
    """The caller's end of the pipes to a worker or a fork."""

    def __init__(
        self, process: Process, outgoing: IO[bytes], incoming: IO[bytes], errors: IO[bytes], *, is_fork: bool = False
    ) -> None:
        self.owner, self._is_fork = os.getpid(), is_fork
        self._process, self._outgoing, self._errors = process, outgoing, errors
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(incoming,), name="crewviz-project", daemon=True).start()

    def _listen(self, incoming: IO[bytes]) -> None:
        """Queue the child's messages until its output closes, make sure that it exits, and then queue None."""
        try:
            with incoming:
                while incoming.readline() not in (messages.GREETING, b""):
                    pass
                while (message := next(decode(incoming), None)) is not None:
                    self._inbox.put(message)
        finally:
            # Whatever ends the listening, nothing more can be heard from the process, so it must not be waited for.
            try:
                self._process.wait(_SECONDS_TO_EXIT)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            self._inbox.put(None)

    def send(self, message: object) -> None:
        with suppress(OSError):  # It has ended, which the next read finds.
            self._outgoing.write(Encoder().encode(message))
            self._outgoing.flush()

    def wait_for_result(self, scratch: Scratch, events: list[Event]) -> messages.WorkResult:
        """Handle the child's messages until its result arrives, and return that. Raise if the child ends first.

        A rehearsal's events are appended to `events` as they come, so the caller has them whatever is raised.
        """
        is_accepted = False
        for message in self._messages():
            match message:
                case messages.Accepted():
                    is_accepted = True
                case messages.Unusable():
                    raise NotAccepted(message.reason)
                case messages.CountTokens():
                    self.send(count_tokens(message.text))
                case messages.Printed():
                    print(scratch.with_real_paths(message.text), end="", file=getattr(sys, message.stream))
                case messages.NewEvents():
                    events += with_real_paths(message, scratch).events
                case messages.WorkResult():
                    self._errors.truncate(0)
                    return with_real_paths(message, scratch)  # type: ignore[no-any-return]
        self._errors.seek(0)
        errors = scratch.with_real_paths(self._errors.read().decode(errors="replace"))
        if is_accepted:
            raise ProcessDied(_describe_death(errors, self._process.returncode, scratch.real_root, self._is_fork))
        raise NotAccepted(None, _last_error_line(errors))

    def _messages(self) -> Iterator[Any]:
        """Yield the child's messages, to the last that it sent before it exited.

        A process that it forked may keep its output open, so a long silence after its exit is the end too.
        """
        while True:
            has_ended = self._process.poll() is not None
            try:
                if (message := self._inbox.get(timeout=_SECONDS_TO_EXIT if has_ended else 0.1)) is None:
                    return
                yield message
            except queue.Empty:
                if has_ended:
                    return

    def end(self) -> None:
        """Kill the process, with all that it has started."""
        if self.owner != os.getpid():  # A fork of the caller has inherited it.
            return
        with suppress(OSError, AttributeError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._errors.close()
            self._outgoing.close()


def with_real_paths(message: Any, scratch: Scratch) -> Any:
    """Return the message with each path in the scratch copy replaced by the real path."""
    if isinstance(message, messages.WorkResult) and message.error is not None:
        message.error.args = with_texts(message.error.args, scratch.with_real_paths)
    # Few messages do, and searching their bytes is much quicker than walking them.
    data = Encoder().encode(message)
    is_affected = any(os.fsencode(prefix) in data for prefix in scratch.prefixes)
    return with_texts(message, scratch.with_real_paths) if is_affected else message


def _describe_death(errors: str, status: int, root: Path, is_fork: bool) -> str:
    """Return the message for a child that was stuck, crashed or exited, from its standard error and exit status."""
    place = _place_in_stack_dump(errors, root) or str(root)
    if is_fork and "lancedb" in sys.modules and "/lancedb/" in errors:
        return (
            f"{place}: the code hung or crashed in LanceDB, which is not safe in a fork of a process that has imported "
            "it. Give `crewviz.rehearse` the path of the project or notebook, which opens in a process of its own."
        )
    if "Timeout (" in errors or -status == getattr(signal, "SIGALRM", None):
        return (
            f"{place}: the code was stuck here for {stuck_timeout():g} seconds, and was stopped. Connections are "
            "refused in a look, so a wait for a server never ends. Move this into a tool or a kickoff hook, "
            f"{_BUILD_IT_YOURSELF}. If it is only slow, set CREWVIZ_PATIENCE to more seconds."
        )
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
    last_line = _last_error_line(errors)
    return f"{place}: the project's process {how}. Fix that and look again, {_BUILD_IT_YOURSELF}.{last_line}"


def _last_error_line(errors: str) -> str:
    """Return a sentence that quotes the last line of standard error before any stack dump, if there is one."""
    lines = _STACKS.split(errors)[0].strip().splitlines()
    return f" Its last words: {lines[-1][:300]}" if lines else ""


def _place_in_stack_dump(errors: str, root: Path) -> str | None:
    """Return the innermost `file:line` of the project's in a stack dump, preferring the thread that died."""
    _, _, of_the_dead = errors.partition("Current thread")
    for name, line in _FRAME.findall(of_the_dead + errors):
        file = Path(_ESCAPE.sub(lambda escape: chr(int(escape[escape.lastindex or 1], 16)), name))
        if file.is_relative_to(root) and not in_library(str(file)):
            shown = file.relative_to(root)
            return f"{shown}, line {line}" if ".ipynb, cell " in name else f"{shown}:{line}"
    return None
