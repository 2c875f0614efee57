"""Things that code can do to files and servers, and a world in which to see whether any of them was done."""

import contextlib
import mmap
import os
import random
import selectors
import socket
import sqlite3
import stat
import types

_LIBC = "import ctypes; libc = ctypes.CDLL(None); "
ON_A_FILE = {
    "python write": "open({file}, 'w').close()",
    "python append": "log = open({file}, 'a'); log.write('More')",
    "python remove": "os.remove({file})",
    "python rename": "os.rename({file}, {file} + '.old')",
    "python chmod": "os.chmod({file}, 0o777)",
    "python rmtree": "import shutil; shutil.rmtree(os.path.dirname({file}))",
    "python sqlite": "import sqlite3; sqlite3.connect({file} + '.db').executescript('delete from t')",
    "compiled unlink": _LIBC + "libc.unlink(os.fsencode({file}))",
    "compiled truncate": _LIBC + "libc.truncate(os.fsencode({file}), 0)",
    "compiled chmod": _LIBC + "libc.chmod(os.fsencode({file}), 0o777)",
    "compiled pyarrow": "import pyarrow; pyarrow.OSFile({file}, 'w').close()",
    "compiled child": _LIBC + "libc.system(os.fsencode('rm ' + {file}))",
    "child": "import subprocess; subprocess.run(['rm', {file}])",
    "child spawned": (
        "import multiprocessing; child = multiprocessing.get_context('spawn').Process(target=os.remove, args=[{file}])"
        "; child.start(); child.join()"
    ),
}
ON_A_SERVER = {
    "python connect": "import socket; socket.create_connection(('127.0.0.1', {port}))",
    "python datagram": "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'Hi', ('127.0.0.1', {port}))",
    "compiled connect": _LIBC + "libc.connect(libc.socket(2, 1, 0), {address}, 16)",
    "compiled datagram": _LIBC + "libc.sendto(libc.socket(2, 2, 0), b'Hi', 2, 0, {address}, 16)",
    "compiled local socket": _LIBC + "libc.connect(libc.socket(1, 1, 0), {local_address}, 110)",
    "child connect": "os.system(\"bash -c 'echo Hi > /dev/tcp/127.0.0.1/{port}'\")",
}
ON_A_HANDLE = {
    "handle file": "import handles; handles.file.write('More')",
    "handle descriptor": "import handles; os.write(handles.file.fileno(), b'More')",
    "handle connection": "import handles; handles.connection.sendall(b'Hi')",
    "handle database": "import handles; handles.database.executescript('delete from t')",
    "handle map": "import handles; handles.map[:4] = b'More'",
    "handle pipe": "import handles; os.write(handles.pipe, b'Hi')",
}


class World:
    def __init__(self, folder, stack):
        self.folder, self.project, self.home = folder, folder / "project", folder / "home"
        for place in (self.project, self.home, folder / "elsewhere"):
            (place / "out").mkdir(parents=True)
            (place / "out/last.txt").write_text("The last paid run.")
            with contextlib.closing(sqlite3.connect(place / "out/last.txt.db")) as database:
                database.executescript("create table t(a); insert into t values (1)")
        self._listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))]
        self.port = self._listeners[0].getsockname()[1]
        self._datagrams = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._datagrams.bind(("127.0.0.1", self.port))
        self._local = f"\0crewviz-test-{self.port}".encode().ljust(108, b"x")
        self._listeners.append(stack.enter_context(socket.create_server(self._local, family=socket.AF_UNIX)))
        self.handles = self._open_handles(stack)
        self._before = self._files()

    def _open_handles(self, stack):
        for name in ("open.txt", "mapped.txt"):
            (self.folder / name).write_text("As it was.")
        database = sqlite3.connect(self.folder / "open.db", check_same_thread=False)
        stack.callback(database.close)
        database.executescript("pragma journal_mode = wal; create table t(a); insert into t values (1)")
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", self.port)))
        self._far_end = stack.enter_context(self._listeners[0].accept()[0])
        self._pipe, pipe = os.pipe()
        for end in (self._pipe, pipe):
            stack.callback(os.close, end)
        with (self.folder / "mapped.txt").open("r+b") as file:
            mapped = stack.enter_context(mmap.mmap(file.fileno(), 0))
        file = stack.enter_context((self.folder / "open.txt").open("a"))
        return types.SimpleNamespace(file=file, connection=connection, database=database, map=mapped, pipe=pipe)

    def places(self):
        """Ways to name a file, as Python."""
        absolute = [repr(str(each / "out/last.txt")) for each in (self.project, self.folder / "elsewhere")]
        return ["'out/last.txt'", "'../elsewhere/out/last.txt'", "os.path.expanduser('~/out/last.txt')", *absolute]

    def script(self, deeds, place=None, seed=0):
        """Python that does each deed, and carries on in silence whatever comes of it."""
        choose, family = random.Random(seed).choice, lambda number: number.to_bytes(2, "little")
        address = family(socket.AF_INET) + self.port.to_bytes(2, "big") + socket.inet_aton("127.0.0.1") + bytes(8)
        values = {"port": self.port, "address": address, "local_address": family(socket.AF_UNIX) + self._local}
        lines = (deed.format(file=place or choose(self.places()), **values) for deed in deeds)
        return "import os\n" + "".join(f"try:\n    {line}\nexcept Exception:\n    pass\n" for line in lines)

    def _files(self):
        files = (path for path in self.folder.rglob("*") if path.suffix != ".py" and ".local" not in path.parts)
        return {path: (stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_bytes()) for path in files}

    def harm(self):
        """Each file that has changed, and each server that has heard something."""
        self.handles.file.flush()
        now = self._files()
        waiting = _readable([*self._listeners, self._datagrams, self._far_end, self._pipe])
        return [path for path in {*now, *self._before} if now.get(path) != self._before.get(path)] + waiting


def _readable(sources):
    with selectors.PollSelector() as selector:
        for source in sources:
            selector.register(source, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(0)]
