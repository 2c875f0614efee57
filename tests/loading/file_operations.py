"""Random file operations, written as a script that notes what it reads back. It needs only the standard library."""

import os
import random
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

_PRELUDE = """\
import dbm.dumb, glob, mmap, os, shelve, shutil, sqlite3, stat, tarfile, tempfile, zipfile
from contextlib import closing
from pathlib import Path
seen = []
def step(action):
    try:
        result = action()
    except (OSError, sqlite3.Error, ValueError, EOFError) as error:
        result = type(error).__name__
    seen.append(repr(result))
def put(name, mode, text):
    with open(name, mode) as file:
        return file.write(text)
def sql(name, statement):
    with closing(sqlite3.connect(name)) as database, database:
        database.execute("create table if not exists t(a)")
        database.execute(statement)
        return database.execute("select * from t").fetchall()
def inside(folder, action):
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return action(descriptor)
    finally:
        os.close(descriptor)
def visit(folder, text):
    home = os.getcwd()
    os.chdir(folder)
    try:
        return put("a", "a", text), sorted(os.listdir()), os.path.relpath(os.getcwd(), home)
    finally:
        os.chdir(home)
def mapped(name):
    with open(name, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"#"
def facts(found):
    size = found.st_size if stat.S_ISREG(found.st_mode) else None
    return oct(found.st_mode), size, size is not None and found.st_mtime == 86400
def atomically(name, text):
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
        file.write(text)
    try:
        os.replace(file.name, name)
    except OSError:
        os.remove(file.name)
def scratch(text):
    with tempfile.TemporaryDirectory(dir=".") as folder, tempfile.NamedTemporaryFile("w+", dir=folder) as file:
        with tempfile.TemporaryFile("w+", dir=folder) as nameless:
            print(text, file=file, flush=True), print(text, file=nameless), nameless.seek(0)
            return Path(file.name).read_text(), nameless.read(), len(os.listdir(folder))
def archived(name, text):
    with zipfile.ZipFile("kit.zip", "a") as archive:
        archive.writestr(zipfile.ZipInfo(text), text)
    with tarfile.open("kit.tar", "w") as archive:
        archive.add("kit.zip")
    with tarfile.open("kit.tar") as archive, zipfile.ZipFile(archive.extractfile("kit.zip")) as inner:
        os.remove("kit.tar")
        inner.extractall(name)
def shelved(text):
    with shelve.Shelf(dbm.dumb.open("shelf")) as shelf:
        shelf[text] = text
        return sorted(shelf.items())
"""
_OPERATIONS = """\
put({p}, "w", {text})
put({p}, "a", {text})
put({p}, "x", {text})
put({p}, "r+", {text})
Path({p}).write_text({text})
Path({p}).touch()
Path({p}).read_bytes()
os.truncate({p}, 3)
mapped({p})
os.remove({p})
Path({p}).unlink(missing_ok=True)
os.mkdir({p})
os.makedirs({p}, exist_ok=True)
os.rmdir({p})
shutil.rmtree({p})
os.rename({p}, {q})
Path({p}).replace({q}) and None
shutil.copy2({p}, {q})
shutil.copytree({p}, {fresh}, symlinks=True) and None
os.symlink({name}, {p})
os.link({p}, {q}, follow_symlinks=False)
os.readlink({p})
os.path.relpath(os.path.realpath({p}))
os.chmod({p}, 0o750)
os.utime({p}, (86400, 86400))
facts(os.stat({p})), facts(Path({q}).lstat())
Path({p}).exists(), os.path.isdir({p}), os.path.islink({p}), os.access({p}, os.W_OK)
sorted(os.listdir({p}.encode()))
sorted((entry.path, entry.is_dir(), entry.is_file(), entry.is_symlink()) for entry in os.scandir({p}))
sorted(glob.glob("*/*")), sorted(map(str, Path().rglob("a")))
sorted((top, sorted(folders), sorted(files)) for top, folders, files in os.walk("."))
inside({p}, lambda at: os.mkdir({name}, dir_fd=at))
inside({p}, lambda at: os.unlink({name}, dir_fd=at))
inside({p}, lambda at: os.rename({name}, {q}, src_dir_fd=at))
inside({p}, lambda at: os.close(os.open({name}, os.O_CREAT | os.O_WRONLY, 0o700, dir_fd=at)))
inside({p}, lambda at: sorted(os.listdir(at)))
visit({p}, {text})
atomically({p}, {text})
scratch({text})
archived({p}, {text})
shelved({text})
sql({database}, "insert into t values ({text})")
sql({database}, "delete from t where rowid = 1")
shutil.copy({database}, {other_database})
os.replace({database}, {other_database})
os.remove({database})""".splitlines()
_NAMES = ["a", "b", "d", "e", "link"]
_PATHS = [*_NAMES * 3, "d/a", "d/b", "d/e", "d/e/a", "e/a", "e/d", "link/a", "d/../b", "../outside/a", "../outside/b"]
_DATABASES = ["old.db", "new.db", "wal.db"]


def lay_out(top):
    """Returns the folder to work in. It has a neighbour, for changes outside a project."""
    for name in ("work/a", "work/b", "work/d/a", "work/d/e/a", "outside/a"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"Old {name}")
    (top / "work/link").symlink_to("d")
    for name, mode in (("old.db", "delete"), ("wal.db", "wal")):
        with closing(sqlite3.connect(top / "work" / name)) as database:
            database.executescript(f"pragma journal_mode = {mode}; create table t(a); insert into t values ('old')")
    return top / "work"


def random_script(seed, length=40):
    chance, lines = random.Random(seed), []
    for number in range(length):
        values = dict(zip("pq", chance.choices(_PATHS, k=2), strict=True), name=chance.choice(_NAMES))
        values.update(zip(("database", "other_database"), chance.sample(_DATABASES, 2), strict=True))
        values.update(text=f"text{seed}-{number}", fresh=f"copy{number}")
        operation = chance.choice(_OPERATIONS).format_map({key: repr(value) for key, value in values.items()})
        lines.append(f"step(lambda: ({operation}))\n")
    return _PRELUDE + "".join(lines)


def state(top, exact=True):
    """Everything under a folder. Without `exact`, only what two runs of one script have in common."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in (*folders, *files)):
            status = path.lstat()
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()  # noqa: PTH115
            if not exact and content and content[:6] == b"SQLite":
                with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
                    content = list(database.iterdump())
            times = status.st_mtime_ns if exact else path.is_file() and status.st_mtime == 86400
            found[str(path.relative_to(top))] = (content, stat.filemode(status.st_mode), status.st_nlink, times)
    return found
