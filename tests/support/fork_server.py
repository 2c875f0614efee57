"""A process that imports CrewAI once, and forks to run a script in place of a new Python.

`warm_workers.py` starts it, with a socket as its standard input. Each request is a line of JSON that
comes with three descriptors, the script's standard streams. Each reply is a line with the id of the new process.
"""

import gc
import importlib
import json
import os
import runpy
import socket
import sys

_IMPORTED = ("crewai", "openai.resources", "crewviz.loading.process.worker", "crewviz.loading.flow_loader")


def serve():
    """Answer requests until the socket closes. Return only in a new process, with its request and streams."""
    connection = socket.socket(fileno=os.dup(0))
    while True:
        data, streams, _, _ = socket.recv_fds(connection, 1, 3)
        if not data:
            os._exit(0)
        with connection.makefile("rb") as rest:
            request = json.loads(data + rest.readline())
        reading, writing = os.pipe()
        # The process in the middle ends at once, so that the caller adopts the new one and can wait for it.
        if (middle := os.fork()) == 0:
            if os.fork() != 0:
                os._exit(0)
            os.setsid()
            os.write(writing, b"%d\n" % os.getpid())
            for descriptor in (reading, writing, connection.detach()):
                os.close(descriptor)
            return request, streams
        for descriptor in (writing, *streams):
            os.close(descriptor)
        os.waitpid(middle, 0)
        with os.fdopen(reading, "rb") as pid:
            connection.sendall(pid.read() or b"\n")


def run_script(request, streams):
    """Take on the streams, folder, environment and arguments of the request, and run its script."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["variables"])
    sys.argv[:] = request["arguments"]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    sys.path[:] = filter(None, sys.path)
    gc.disable()
    for name in _IMPORTED:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    run_script(*serve())
