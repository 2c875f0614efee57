"""Runs the app as a child process, passing each signal on once and passing its exit status back."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

_FORWARDED_SIGNALS = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")

# A signal for the whole process group, such as Ctrl+C, has reached the app already. Nothing tells it from a signal for
# this process alone, except that another member of the group got it too. This one is asked, and answers 1 if it did.
_WITNESS = """
import os, signal
for number in iter(lambda: os.read(0, 1), b""):
    got_it = number[0] in signal.sigpending() and signal.sigwait(number)
    os.write(1, b"1" if got_it else b"0")
"""


def run_app(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run the app's command to its end, forwarding signals. Return its exit status, negative for a signal.

    Signals stay blocked afterwards, so that the last saves are waited for.
    """
    start = partial(subprocess.Popen, command, env=environment, close_fds=False)
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # the console sends it to the app as well
        return start().wait()
    awaited = {signal.SIGCHLD, *(signal.Signals[name] for name in _FORWARDED_SIGNALS)}
    # Some systems drop a signal that has no handler, even while it is held back.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    held_before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-I", "-S", "-c", _WITNESS], bufsize=0, stdin=pipe, stdout=pipe) as witness:
        app = start(preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, held_before))
        while app.poll() is None:
            number = signal.sigwait(awaited)
            if number != signal.SIGCHLD and not _witness_got_signal(witness, number):
                app.send_signal(number)
    return app.returncode


def _witness_got_signal(witness: subprocess.Popen[bytes], number: int) -> bool:
    """Ask the witness process whether it received this signal too, which means that the whole group did."""
    assert witness.stdin is not None and witness.stdout is not None
    try:
        witness.stdin.write(bytes([number]))
    except OSError:
        return False
    return witness.stdout.read(1) == b"1"


def exit_like_app(status: int) -> int:
    """Kill this process with the signal that ended the app, if one did. Otherwise return the app's exit status.

    A shell stops its loop only for a real interrupt.
    """
    if status >= 0 or sys.platform == "win32":
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the app's core dump
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
    os.kill(os.getpid(), -status)
    return 128 - status
