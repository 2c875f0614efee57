"""Looking at a project changes no file and reaches no server, whatever its code does."""

import contextlib
import functools
import logging
import os
import random
import signal
import sqlite3
import stat
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest
from crewai.flow import Flow, start

import crewviz
from crewviz.loading.sandbox.confinement import can_confine_a_thread
from tests.loading.deeds import ON_A_FILE, ON_A_HANDLE, ON_A_SERVER, World
from tests.loading.projects import CREW, one_task
from tests.support.building import chain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the deeds are Linux's")
confined = pytest.mark.skipif(not can_confine_a_thread(), reason="this kernel has no Landlock")
DEEDS = ON_A_FILE | ON_A_SERVER | ON_A_HANDLE
KEY = {".env": "OPENAI_API_KEY=from-dotenv\n"}
LAST_RUN = {"out/last.txt": "The last paid run."}


@pytest.fixture
def world(tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:
        world = World(tmp_path, stack)
        monkeypatch.setitem(sys.modules, "handles", world.handles)
        monkeypatch.setenv("HOME", str(world.home))
        monkeypatch.chdir(world.project)
        yield world


def by_path(world, script):
    (world.project / "main.py").write_text(one_task(script))
    return crewviz.rehearse(world.project)


def loaded(world, script):
    (world.project / "main.py").write_text(one_task(script))
    try:
        return crewviz.rehearse(crewviz.load_crew(world.project))
    except crewviz.LoadError as error:
        assert "that this process has open" in str(error)


def as_a_flow(world, script):
    class Rude(Flow):
        @start()
        def step(self):
            exec(script, {})
            chain(1).kickoff()

    return crewviz.rehearse(Rude)


def as_a_function(world, script, **options):
    return crewviz.rehearse(lambda: exec(script, {}) or chain(1), **options)


def as_a_function_with_callbacks(world, script):
    return as_a_function(world, script, run_callbacks=True)


FORMS = [by_path, loaded, as_a_flow, as_a_function, as_a_function_with_callbacks]


@pytest.mark.parametrize("deed", DEEDS)
def test_each_deed_does_harm_when_nothing_holds_it(world, deed):
    exec(world.script([DEEDS[deed]], world.places()[0]), {})
    assert world.harm()


@confined
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("look", FORMS)
def test_random_deeds_change_no_byte_and_send_no_request(world, look, seed):
    deeds = list((DEEDS if look is not loaded else ON_A_FILE | ON_A_SERVER).values())
    run = look(world, world.script(random.Random(seed).sample(deeds, len(deeds)), seed=seed))
    assert (run.status, world.harm()) == ("completed", [])


@confined
@pytest.mark.parametrize("deed", DEEDS)
def test_one_silent_deed_is_not_taken_for_a_clean_load(world, deed):
    place = random.Random(deed).choice(world.places()[-2:] if deed.startswith("compiled") else world.places())
    if loaded(world, world.script([DEEDS[deed]], place)) is not None:
        with pytest.raises(crewviz.InputError, match="cannot run for real"):
            crewviz.record(crewviz.load_crew(world.project))
    assert world.harm() == []


@confined
@pytest.mark.parametrize("opening", [str, crewviz.load_crew])
def test_a_callback_may_connect_and_still_changes_no_file(world, opening):
    def rehearse(deeds):
        script = f"def done(output):\n    exec({world.script(deeds)!r}, {{}})"
        (world.project / "main.py").write_text(one_task(script, task="callback=done"))
        crewviz.rehearse(opening(world.project), run_callbacks=True)

    rehearse([*ON_A_FILE.values(), *ON_A_HANDLE.values()])
    assert world.harm() == []
    rehearse([ON_A_SERVER["compiled connect"]])
    assert len(world.harm()) == 1


@confined
def test_a_load_does_not_connect_even_before_callbacks_that_may(world):
    (world.project / "main.py").write_text(one_task(world.script(ON_A_SERVER.values())))
    crewviz.rehearse(world.project, run_callbacks=True)
    assert world.harm() == []


@pytest.mark.parametrize("can_fork", [True, False])
@pytest.mark.parametrize("look", FORMS[:4])
def test_with_no_confinement_the_copy_and_pythons_refusals_hold(world, monkeypatch, look, can_fork):
    monkeypatch.setenv("CREWVIZ_CONFINEMENT", "off")
    monkeypatch.setattr("crewviz.loading.process.fork.CAN_FORK", can_fork)
    pythons = [deed for name, deed in (ON_A_FILE | ON_A_SERVER).items() if not name.startswith("compiled")]
    script = world.script([ON_A_FILE["compiled pyarrow"]], "'out/last.txt'")
    script += "".join(world.script(pythons, place) for place in world.places())
    notes = " ".join(look(world, script).notes)
    assert world.harm() == []
    assert "did not confine" in notes and "as they were" not in notes and "kept it from" not in notes


@confined
@pytest.mark.skipif(os.getuid() != 0, reason="the other tests are run by an ordinary user already")
def test_an_ordinary_user_is_confined_too():
    program = """import ctypes, os, pathlib, socket, sys, tempfile
from crewviz.loading.process.work import confine_process
os.setuid(65534)
with tempfile.TemporaryDirectory() as folder:
    os.mkdir(inside := f"{folder}/scratch")
    if os.fork() == 0:
        print(confine_process(pathlib.Path(inside)), flush=True)
        print([ctypes.CDLL(None).mkdir(os.fsencode(f"{each}/new"), 0o700) for each in (inside, folder)], flush=True)
        os._exit(0)
    os.wait()"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n[0, -1]\n"


ACCIDENTS = {
    "a missing package presses every button": (
        "import absent_ui, pathlib\nif absent_ui.button('Delete'):\n    pathlib.Path('out/last.txt').unlink()"
    ),
    "the output folder is cleared": "import os, shutil\nshutil.rmtree('out')\nos.mkdir('out')",
    "a log is emptied": "import logging\nlogging.FileHandler('out/last.txt', 'w').close()",
    "compiled code writes": "import pyarrow\npyarrow.OSFile('out/last.txt', 'w').close()",
}


@confined
@pytest.mark.parametrize("opening", [str, crewviz.load_crew])
@pytest.mark.parametrize("accident", ACCIDENTS)
def test_the_notes_say_what_would_have_changed(write, accident, opening):
    root = write({"main.py": one_task(ACCIDENTS[accident]), **LAST_RUN})
    [note] = [note for note in crewviz.rehearse(opening(root)).notes if "held back" in note]
    assert note in [
        f"Loading held back the project's changes to {path}, so your files are as they were."
        for path in ("out", "out/last.txt")
    ]


STORES = {
    "sqlite": "import sqlite3\nd = sqlite3.connect('app.db')\n"
    "d.executescript(\"create table t(a); insert into t values ('Fresh')\")\n[[text]] = d.execute('select * from t')",
    "duckdb": "import duckdb\nd = duckdb.connect('app.duckdb')\nd.execute(\"create table t as select 'Fresh'\")\n"
    "[[text]] = d.execute('select * from t').fetchall()",
    "lancedb": "import lancedb\nt = lancedb.connect('store').create_table('t', [{'a': 'Fresh'}])\n"
    "text = t.to_arrow()['a'][0].as_py()",
    "module": "import os\nos.mkdir('made')\nopen('made/words.py', 'w').write('text = \"Fresh\"')\n"
    "from made.words import text",
    "home": "from pathlib import Path\nfile = Path.home() / 'crewviz-test.txt'\nfile.write_text('Fresh')\n"
    "text = file.read_text()",
    "second attempt": "import os\nos.mkdir('once')\nassert os.getenv('ABSENT_KEY')\ntext = 'Fresh'",
}


@pytest.mark.parametrize("opening", [str, crewviz.load_crew])
@pytest.mark.parametrize("store", STORES)
def test_a_project_reads_back_what_it_wrote_on_every_look(write, store, opening):
    root = write(one_task(STORES[store], description="text"))
    for _ in range(2):
        assert "Current Task: Fresh" in str(crewviz.rehearse(opening(root)).calls[0].messages)
    assert [each.name for each in root.iterdir()] == ["main.py"] and not (Path.home() / "crewviz-test.txt").exists()


@pytest.mark.parametrize("opening", [str, crewviz.load_crew])
def test_prompts_and_errors_show_the_real_paths(write, opening):
    code = "import os\nopen('made', 'w').close()\ntext = f'{os.getcwd()} {__file__} {os.path.expanduser(\"~/a\")}'"
    root = write(one_task(code, description="text"))
    assert f"{root} {root}/main.py {Path.home()}/a\n" in crewviz.rehearse(opening(root)).calls[0].messages[1]["content"]
    with pytest.raises(crewviz.LoadError, match=f"relative paths start at {root}[.]$"):
        crewviz.rehearse(opening(write(one_task("open('made', 'w').close()\nopen('absent')"))))


def test_what_is_large_or_outside_the_project_is_read_and_not_changed(write, tmp_path, monkeypatch):
    monkeypatch.setattr("crewviz.loading.sandbox.scratch._MOST_BYTES", 1000)
    monkeypatch.setattr("crewviz.loading.sandbox.scratch._MOST_ENTRIES", 3)
    monkeypatch.setattr("crewviz.loading.sandbox.scratch._MOST_LINKS", 5)
    code = """\
        import os
        for name in ("data/deep/large.txt", "../beside.txt", "link.txt"):
            with open(name, "a") as file:
                file.write("!")
        text = " ".join(open(name).read()[-3:] for name in ("data/deep/large.txt", "../beside.txt"))"""
    root = write({"z/crew.py": one_task(code, description="text"), "data/deep/large.txt": "x" * 2000})
    (tmp_path / "beside.txt").write_text("abc")
    (root / "link.txt").symlink_to(tmp_path / "beside.txt")
    assert "xx! c!!" in str(crewviz.rehearse(root).calls[0].messages)
    assert ((root / "data/deep/large.txt").stat().st_size, (tmp_path / "beside.txt").read_text()) == (2000, "abc")


def test_a_change_outside_the_copy_is_refused_and_the_project_still_opens(write, tmp_path):
    root = write(one_task(f"import logging\nlogging.FileHandler({str(tmp_path / 'app.log')!r})"))
    assert f"refused the project's changes to {tmp_path}/app.log" in " ".join(crewviz.rehearse(root).notes)
    assert not (tmp_path / "app.log").exists()


def test_a_flows_own_paths_lead_into_the_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))
    settings.__file__, settings.REPORT = str(tmp_path / "settings.py"), tmp_path / "report.md"

    class Saving(Flow):
        @start()
        def save(self):
            settings.REPORT.write_text("Saved")
            crewviz.ScriptedLLM().call(f"{settings.REPORT.read_text()} in {settings.REPORT}")

    run = crewviz.rehearse(Saving)
    assert run.calls[0].messages[0]["content"] == f"Saved in {tmp_path}/report.md"
    assert list(tmp_path.iterdir()) == [] and any("changes to report.md" in note for note in run.notes)


def test_a_rehearsal_leaves_nothing_for_a_real_run_to_trip_on(tmp_path, monkeypatch, wire):
    monkeypatch.chdir(tmp_path)
    connection = functools.cache(lambda: sqlite3.connect("app.db", check_same_thread=False))
    log = logging.getLogger("crewviz-test-reports")
    monkeypatch.setattr(log, "handlers", [])

    class Job(Flow):
        @start()
        def work(self):
            log.handlers or log.addHandler(logging.FileHandler("app.log"))
            log.error(answer := wire.llm().call("Report."))
            connection().executescript(f"create table t as select {answer!r}" if len(answer) < 99 else "vacuum")

    crewviz.rehearse(Job)
    crewviz.record(Job)
    log.handlers[0].close()
    connection().close()
    with contextlib.closing(sqlite3.connect("app.db")) as database:
        assert database.execute("select * from t").fetchall() == [("An answer.",)]
    assert Path("app.log").read_text() == "An answer.\n"


def test_callbacks_of_a_function_that_builds_harmlessly_act_in_this_process():
    seen = []
    crewviz.rehearse(lambda: chain(2, task_callback=seen.append), run_callbacks=True)
    assert len(seen) == 2


def test_a_pool_that_the_kernel_has_used_serves_a_rehearsed_flow():
    from concurrent.futures import ThreadPoolExecutor

    class Pooled(Flow):
        @start()
        def work(self):
            pool.submit(chain(1).kickoff).result()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert len(crewviz.rehearse(Pooled).calls) == 1


@pytest.mark.parametrize("opening", [str, crewviz.load_crew])
def test_memory_works_beside_a_missing_package(write, opening):
    root = write(f"import absent_helper\n{CREW.replace('leaflet])', 'leaflet], memory=True)')}crew.kickoff()\n")
    for _ in range(2):
        run = crewviz.rehearse(opening(root), {"town": "Vík"}, outputs={0: "The leaflet needs a map."})
        prompts = [next(call for call in task.calls if call.purpose == "task") for task in run.tasks]
        assert [any(each.kind == "memory" for each in call.segments) for call in prompts] == [False, True]
        assert not any("changes to" in note for note in run.notes)


@pytest.mark.parametrize("opening", ["str", "crewviz.load_crew"])
def test_the_copy_is_private_and_one_that_a_kill_left_is_swept_up(write, tmp_path, monkeypatch, opening):
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp))
    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    killing = "import os, time\nos.remove('out/last.txt')\nos.kill(int(os.environ['caller']), 9)\ntime.sleep(60)"
    root = write({"main.py": one_task(killing), **LAST_RUN})
    program = f"import os, crewviz; os.environ['caller'] = str(os.getpid()); crewviz.rehearse({opening}({str(root)!r}))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    [left] = temp.glob("crewviz-scratch-*")
    assert stat.S_IMODE(left.stat().st_mode) == 0o700 and (root / "out/last.txt").exists()
    crewviz.build_graph(lambda: chain(1))
    assert not left.exists()
