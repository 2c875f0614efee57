"""Starts the workers that open projects as forks of a process that has imported CrewAI, which saves seconds on each.

A forked worker runs the product's own script, confines itself and is a child of the test's process, as a new Python
would be. The one difference is that CrewAI and crewviz were imported outside the sandbox.
A worker of another Python, or of a caller in another process, starts cold. `--cold-workers` makes them all do so.
"""

import ctypes
import inspect
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

CAN_FORK = sys.platform == "linux"
_PACKAGE = Path(__file__).parents[2] / "crewviz"
_SET_CHILD_SUBREAPER = 36


class ForkServer:
    """The test's end of `fork_server.py`. The process starts with the first request, in the environment given here."""

    def __init__(self, variables):
        self._variables, self._owner = variables, os.getpid()
        self._process = None
        self._lock = threading.Lock()

    def can_run(self, command):
        """Return whether the command starts a worker of this Python, from the process that made the server."""
        if os.getpid() != self._owner or not isinstance(command, list) or len(command) < 3:
            return False
        python, option, script = map(os.fsdecode, command[:3])
        return (python, option) == (sys.executable, "-B") and Path(script).is_relative_to(_PACKAGE)

    def run(self, arguments, folder, variables, streams):
        """Run a script in a new session, and return the id of its process, which is a child of this one."""
        request = {"arguments": list(map(str, arguments)), "folder": str(folder), "variables": variables}
        with self._lock, _adopting_orphans():
            if self._process is None:
                self._start()
            try:
                socket.send_fds(self._connection, [b" "], streams)
                self._connection.sendall(json.dumps(request).encode() + b"\n")
                with self._connection.makefile("rb") as replies:
                    return int(replies.readline())
            except BaseException:
                self.stop()  # Its late reply would be taken for the next one.
                raise

    def _start(self):
        self._connection, servers_end = socket.socketpair()
        file = Path(__file__).with_name("fork_server.py")
        with servers_end:
            self._process = subprocess.Popen(
                # As text, since a worker takes any file on its stack for a project's, and would not be used again.
                [sys.executable, "-B", "-c", file.read_text("utf-8"), file.name],
                stdin=servers_end,
                cwd=tempfile.gettempdir(),
                env=self._variables,
                start_new_session=True,
            )

    def stop(self):
        if self._process is not None:
            self._connection.close()
            self._process.kill()
            self._process.wait()
            self._process = None


@contextmanager
def _adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@contextmanager
def forking_workers():
    """Have `subprocess.Popen` start each worker through a fork server, and any other command as usual."""
    server, execute_child = ForkServer(dict(os.environ)), subprocess.Popen._execute_child
    signature = inspect.signature(execute_child)

    def fork_or_execute(process, command, *arguments):
        if not server.can_run(command):
            return execute_child(process, command, *arguments)
        given = signature.bind(process, command, *arguments).arguments
        streams = [given[name] for name in ("p2cread", "c2pwrite", "errwrite")]
        process.pid = server.run(command[2:], given["cwd"], given["env"], streams)
        process._child_created = True
        ends = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        return process._close_pipe_fds(*(given[name] for name in ends))

    try:
        with mock.patch.object(subprocess.Popen, "_execute_child", fork_or_execute):
            yield
    finally:
        server.stop()
