"""Looking at a project changes no file, and a real run still does the project's set-up."""

import contextlib
import logging
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path
from textwrap import dedent

import pytest
from tests.loading.file_operations import lay_out, random_script, state

import crewviz
from tests.loading.projects import CREW, one_task

KEY = {".env": "OPENAI_API_KEY=from-dotenv\n"}
LAST_RUN = {"out/last.txt": "The last paid run."}


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))


@pytest.fixture
def meeting(monkeypatch):
    """A module that both the test and the project can import."""
    monkeypatch.setitem(sys.modules, "meeting", types.SimpleNamespace(first=threading.Event(), then=threading.Event()))
    return sys.modules["meeting"]


@contextlib.contextmanager
def unchanged(folder):
    before = state(folder)
    yield
    assert state(folder) == before


def rows(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return [value for (value,) in database.execute("select * from t")]


ACCIDENTS = {
    "a missing package presses every button": (
        "import absent_ui, pathlib\nif absent_ui.button('Delete'):\n    pathlib.Path('out/last.txt').unlink()"
    ),
    "the output folder is cleared": "import os, shutil\nshutil.rmtree('out')\nos.mkdir('out')",
    "the backup is refused and the delete is not": (
        "import shutil, subprocess\nsubprocess.run(['cp', '-r', 'out', 'backup'], check=True)\nshutil.rmtree('out')"
    ),
    "a log is emptied": "import logging\nlogging.FileHandler('out/last.txt', 'w').close()",
    "a stand-in is saved as a key": "import dotenv\ndotenv.set_key('out/last.txt', 'KEY', input('Key: '))",
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_an_accident_is_held_back_and_named(write, tmp_path, accident):
    root = write({"main.py": one_task(ACCIDENTS[accident]), **LAST_RUN})
    with unchanged(tmp_path):
        [note] = [note for note in crewviz.rehearse(root).notes if "held back" in note]
        crewviz.build_graph(root), crewviz.check(root)
    assert note in [
        f"Loading held back the project's changes to {path}, so your files are as they were."
        for path in ("out", "out/last.txt")
    ]


def test_a_load_that_fails_with_a_file_open(write, tmp_path):
    root = write({"main.py": one_task("with open('out/last.txt', 'w') as file:\n    open('absent')"), **LAST_RUN})
    with unchanged(tmp_path), pytest.raises(crewviz.LoadError, match="absent"):
        crewviz.load_crew(root)


@pytest.mark.parametrize("seed", [*range(20), 216, 443])
def test_random_operations_read_back_and_replay_as_they_do_for_real(tmp_path, monkeypatch, provider, meeting, seed):
    script, real = random_script(seed), {}
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.chdir(lay_out(tmp_path / "real"))
    root = lay_out(tmp_path / "held")
    callback = f"callback=lambda output: meeting.rehearsing and exec({random_script(-seed - 1)!r}, {{}})"
    for folder in (Path(), root):
        (folder / "main.py").write_text(one_task(f"{script}import meeting\nmeeting.seen = seen", task=callback))
    exec(script, real)
    with unchanged(tmp_path):
        loaded, meeting.rehearsing = crewviz.load_crew(root), True
        crewviz.rehearse(loaded, run_callbacks=True)
    assert meeting.seen == real["seen"]
    meeting.rehearsing = False
    crewviz.record(loaded)
    assert state(tmp_path / "held", exact=False) == state(tmp_path / "real", exact=False)


STOPPED = """\
    import os, shutil, sqlite3, sys, tempfile, time
    shutil.rmtree("out")
    log = open("log.txt", "w")
    sqlite3.connect("new.db").execute("create table t(a)")
    open(os.path.join(tempfile.mkdtemp(), "draft"), "w").write("Half")
    def wait(output=None):
        print("Half", file=log, flush=True)
        os.kill(int(os.environ["caller"]), int(os.environ["stop"]))
        time.sleep(3)
    if "rehearsing" not in os.environ:
        wait()"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("rehearsing", [False, True])
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
@pytest.mark.parametrize("opening", ["str", "crewviz.load_crew"])
def test_a_stopped_process_leaves_nothing(write, tmp_path, interruptible, opening, stop, rehearsing):
    script = one_task(STOPPED, task="callback=wait", crew=f"memory={rehearsing}")
    root = write({"main.py": script, **LAST_RUN})
    program = "import os, crewviz; os.environ['caller'] = str(os.getpid())\n"
    program += f"crewviz.rehearse({opening}({str(root)!r}), run_callbacks=True)"
    environment = {**os.environ, "stop": str(int(getattr(signal, stop)))}
    environment |= {"rehearsing": "yes"} if rehearsing else {}
    before = state(root)
    process = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert process.returncode == -getattr(signal, stop)
    assert (state(root), state(tmp_path / "temp")) == (before, {})


def test_a_module_that_was_just_written_is_imported(write, tmp_path):
    code = "import os\nos.mkdir('made')\nopen('made/words.py', 'w').write('TEXT = \"Fresh\"')\nfrom made import words"
    root = write(one_task(code, description="words.TEXT"))
    with unchanged(tmp_path):
        assert crewviz.load_crew(root).crew.tasks[0].description == "Fresh"


def test_more_files_than_a_process_may_have_open(write):
    resource = pytest.importorskip("resource")
    code = "from pathlib import Path\nfor n in range(900):\n    Path(f'{n}.txt').write_text(str(n))"
    root = write(one_task(code, description="Path('7.txt').read_text()"))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (800, limits[1]))
    try:
        loaded = crewviz.load_crew(root)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert loaded.crew.tasks[0].description == "7"
    assert "0.txt, 1.txt, 2.txt and 897 more" in str(loaded.notes)


def test_a_databases_write_ahead_log_is_read_and_left_alone(write, tmp_path):
    code = "import sqlite3\n[[text]] = sqlite3.connect('app.db').execute('select * from t')"
    root = write({"main.py": one_task(code, description="text"), **KEY})
    crash = "import os, sqlite3; d = sqlite3.connect('app.db'); d.executescript(os.environ['SQL']); os._exit(0)"
    statements = "pragma journal_mode = wal; create table t(a); insert into t values ('Logged')"
    subprocess.run([sys.executable, "-c", crash], cwd=root, env={**os.environ, "SQL": statements}, check=True)
    with unchanged(tmp_path):
        loaded = crewviz.load_crew(root)
    assert (loaded.crew.tasks[0].description, loaded.notes) == ("Logged", ())


@pytest.mark.parametrize(
    "change",
    [
        "meeting.remove('out/last.txt')",
        "io.FileIO('out/last.txt', 'w')",
        "sqlite3.Connection('new.db')",
        "sqlite3.connect(':memory:').execute(\"attach 'new.db' as new\")",
        "os.mkfifo('pipe')",
    ],
)
def test_a_change_that_cannot_be_held_is_refused(write, tmp_path, meeting, change):
    meeting.remove = os.remove
    code = f"import io, meeting, os, sqlite3\ntry:\n    {change}\nexcept Exception as error:\n    text = str(error)"
    root = write({"main.py": one_task(code, description="text"), **LAST_RUN})
    with unchanged(tmp_path):
        text = crewviz.load_crew(root).crew.tasks[0].description
    assert "could not hold back" in text or "not authorized" in text


def test_the_callers_other_threads_change_files_as_ever(write, tmp_path, meeting):
    def work():
        meeting.first.wait(30)
        (tmp_path / "mine.txt").write_text(str((root / "held").exists()))
        meeting.then.set()

    root = write(one_task("import meeting, os\nos.mkdir('held')\nmeeting.first.set()\nmeeting.then.wait(30)"))
    threading.Thread(target=work).start()
    crewviz.load_crew(root)
    assert (tmp_path / "mine.txt").read_text() == "False"


def test_a_job_that_outlives_the_load_changes_nothing(write, tmp_path, meeting):
    code = """\
        import concurrent.futures, meeting, os
        meeting.pool = concurrent.futures.ThreadPoolExecutor()
        meeting.job = meeting.pool.submit(lambda: meeting.first.wait(30) and os.remove("out/last.txt"))"""
    root = write({"main.py": one_task(code), **LAST_RUN})
    with unchanged(tmp_path):
        crewviz.load_crew(root)
        meeting.first.set()
        meeting.pool.shutdown()
    assert isinstance(meeting.job.exception(), PermissionError)


SET_UP = """\
    import logging, meeting, os, shelve, sqlite3
    os.mkdir("results")
    with open("starts.txt", "a") as starts:
        starts.write("start\\n")
    diary = open("results/diary.txt", "w")
    diary.write("opened\\n")
    log = logging.getLogger("walks")
    log.addHandler(logging.FileHandler("results/log.txt"))
    log.addHandler(logging.FileHandler("results/late.txt", delay=True))
    shelf = shelve.open("results/shelf")
    database = sqlite3.connect("results/app.db")
    database.row_factory = sqlite3.Row
    database.create_function("loud", 1, str.upper)
    cursor = database.cursor()
    cursor.execute("create table t(a)")
    cursor.execute("insert into t values ('opened')")
    def done(output):
        diary.write(output.raw + "\\n")
        log.error(output.raw)
        shelf[output.raw] = True
        cursor.execute("insert into t values (loud(?))", [output.raw])
        database.commit()
        with open("results/seen.txt", "a") as seen:
            print(*(row["a"] for row in database.execute("select * from t")), *sorted(shelf), file=seen)
        meeting.seen = open("results/seen.txt").read()"""


@pytest.mark.parametrize(
    "run", [crewviz.record, lambda loaded: crewviz.record(loaded.crew), lambda loaded: loaded.crew.kickoff()]
)
def test_a_real_run_does_the_set_up_once_and_rehearsals_leave_no_trace(
    write, tmp_path, provider, monkeypatch, meeting, run
):
    root = write({"main.py": one_task(SET_UP, task="callback=done"), **KEY})
    monkeypatch.chdir(root)
    loaded = crewviz.load_crew(root)

    def rehearsed():
        with unchanged(tmp_path):
            rehearsal = crewviz.rehearse(loaded, outputs={0: "Dry."}, run_callbacks=True)
        assert any(note.startswith("The rehearsal held back") for note in rehearsal.notes)
        return meeting.seen.splitlines()[-1]

    assert rehearsed() == rehearsed() == "opened DRY. Dry."
    run(loaded)
    assert rehearsed() == "opened DONE. DRY. Done. Dry."
    run(loaded)
    assert {name: (root / f"results/{name}.txt").read_text() for name in ("diary", "log", "late", "seen")} == {
        "diary": "opened\nDone.\nDone.\n",
        "log": "Done.\nDone.\n",
        "late": "Done.\nDone.\n",
        "seen": "opened DONE. Done.\nopened DONE. DONE. Done.\n",
    }
    assert ((root / "starts.txt").read_text(), logging.getLogger("walks").handlers) == ("start\n", [])
    assert rows(root / "results/app.db") == ["opened", "DONE.", "DONE."]


def test_a_path_is_recorded_with_its_root_log(write, provider, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    code = "import logging\nlogging.basicConfig(filename='out/last.txt', filemode='w', level='INFO')"
    root = write(
        {"main.py": one_task(code, task="callback=lambda output: logging.info(output.raw)"), **KEY, **LAST_RUN}
    )
    crewviz.record(root)
    text = (root / "out/last.txt").read_text()
    assert "INFO:root:Done." in text and "paid" not in text
    assert (logging.root.handlers, logging.root.level) == ([], logging.WARNING)


def test_a_rehearsed_tool_is_held_back(write, tmp_path):
    code = '''\
        import os
        from crewai.tools import tool
        @tool
        def tidy() -> str:
            """Tidies up."""
            os.remove("out/last.txt")
            return f"Left: {os.listdir('out')}"'''
    root = write({"main.py": one_task(code, agent="tools=[tidy]"), **LAST_RUN})
    with unchanged(tmp_path):
        run = crewviz.rehearse(root, outputs={0: [crewviz.ToolCall("tidy", {}), "Tidy."]}, run_tools=True)
    assert "Left: []" in str(run.calls[-1].messages)


@pytest.mark.parametrize(
    "ending",
    [
        "with open('result.md', 'w') as file:\n    file.write('# Result')\n    file.write(crew.kickoff().raw)",
        "import pathlib\nwith pathlib.Path('result.md').open('w') as file:\n    print(crew.kickoff(), file=file)",
        "open('result.md', 'w').write(crew.kickoff().raw)",
    ],
)
def test_a_file_that_awaits_the_result_keeps_the_last_one(write, provider, ending):
    set_up = "with open('facts.txt', 'w') as facts:\n    facts.write('New facts')\n"
    root = write({"main.py": f"{set_up}{CREW}{ending}\n", "result.md": "Last week's", "facts.txt": "Old facts", **KEY})
    crewviz.record(root, {"town": "Vík"})
    assert [(root / name).read_text() for name in ("result.md", "facts.txt")] == ["Last week's", "New facts"]


@pytest.mark.parametrize(
    ("set_up", "edited"),
    [
        ("open('out/last.txt', 'w').close()", "out/last.txt"),
        ("open('new.txt', 'w').close()", "new.txt"),
        ("shutil.rmtree('out')", "out/last.txt"),
        ("shutil.rmtree('out')", "out/new.txt"),
        ("os.replace('out/last.txt', 'new.txt')", "new.txt"),
    ],
)
def test_somebody_elses_change_is_not_overwritten(write, tmp_path, provider, set_up, edited):
    root = write({"main.py": one_task(f"import os, shutil\nos.mkdir('first')\n{set_up}"), **KEY, **LAST_RUN})
    loaded = crewviz.load_crew(root)
    (root / edited).write_text("Mine.")
    with unchanged(tmp_path), pytest.raises(crewviz.InputError, match="has changed since this crew was loaded"):
        crewviz.record(loaded)
    assert provider.requests == []


def test_two_loads_append_to_one_file(write, provider):
    code = "import os\nos.makedirs('logs', exist_ok=True)\nwith open('logs/starts', 'a') as file:\n    file.write('x')"
    root = write({"main.py": one_task(code), **KEY})
    for loaded in [crewviz.load_crew(root), crewviz.load_crew(root)]:
        crewviz.record(loaded)
    assert (root / "logs/starts").read_text() == "xx"


def test_the_set_up_of_a_crew_with_stand_ins_is_never_done(write, provider):
    loaded = crewviz.load_crew(
        write({"main.py": one_task(ACCIDENTS["a stand-in is saved as a key"]), **KEY, **LAST_RUN})
    )
    with unchanged(loaded.path):
        with pytest.raises(crewviz.InputError, match="stand-ins"):
            crewviz.record(loaded)
        loaded.crew.kickoff()


def test_the_bare_crew_is_rehearsed_inside_its_project(write, meeting):
    script = one_task(
        "def done(output):\n    import meeting, words\n    meeting.seen = words.TEXT", task="callback=done"
    )
    crew = crewviz.load_crew(write({"main.py": script, "words.py": "TEXT = 'Sibling'"})).crew
    crewviz.rehearse(crew, run_callbacks=True)
    assert meeting.seen == "Sibling"


def test_memory_works_beside_a_missing_package(write, tmp_path):
    root = write(f"import absent_helper\n{CREW.replace('leaflet])', 'leaflet], memory=True)')}crew.kickoff()\n")
    with unchanged(tmp_path):
        runs = [crewviz.rehearse(root, {"town": "Vík"}, outputs={0: "The leaflet needs a map."}) for _ in range(2)]
    for run in runs:
        prompts = [next(call for call in task.calls if call.purpose == "task") for task in run.tasks]
        assert [any(each.kind == "memory" for each in call.segments) for call in prompts] == [False, True]


def test_a_whole_process_is_held_from_its_start(write, tmp_path):
    code = "import os\ntext = open('../early.txt').read() + str(os.path.exists('made'))\nos.mkdir('made')"
    root = write(one_task(code, description="text"))
    program = """\
        import os, sys, threading
        from crewviz.loading.guards.files.holding import hold_back_for_process
        assert "crewai" not in sys.modules
        hold_back_for_process()
        thread = threading.Thread(target=lambda: open("early.txt", "w").write("Early "))
        thread.start(), thread.join()
        import crewviz
        for _ in range(2):
            print("Early False" in str(crewviz.rehearse(crewviz.load_crew("project")).calls[0].messages))
        print(os.path.exists("early.txt"), os.path.exists("project/made"))"""
    environment = {**os.environ, "HOME": str(tmp_path), "CREWAI_STORAGE_DIR": str(tmp_path / "stores")}
    environment["PYTHONPATH"] = str(Path(crewviz.__file__).parents[1])
    with unchanged(tmp_path):
        printed = subprocess.check_output([sys.executable, "-c", dedent(program)], cwd=root.parent, env=environment)
    assert printed.split() == [b"True", b"True", b"True", b"False"]
