"""A path is opened in a process of its own, by the project's interpreter."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import venv
from importlib.metadata import metadata
from pathlib import Path

import crewai
import pytest
from packaging.specifiers import SpecifierSet

import crewviz
from crewviz.loading.process import channel, codec
from crewviz.loading.process.client import _SHARED_PACKAGES
from tests.support.building import Ranking, agent, crew_of, task

CREW = """\
import os
from crewai import Agent, Crew, Task
{before}
guide = Agent(role="Guide", goal="Explain", backstory="Knows the coast.", llm="gpt-4o-mini")
first = Task(name="first", description={description}, expected_output="Notes", agent=guide)
second = Task(name="second", description="Go on.", expected_output="Notes", agent=guide, callback={callback})
Crew(agents=[guide], tasks=[first, second]).kickoff()
"""
LATE_CALLER = """\
import queue, threading, urllib.request
asked, outcomes = queue.Queue(), queue.Queue()
def serve():
    while asked.get():
        try:
            outcomes.put(urllib.request.urlopen("{url}/embeddings", b'{{"input": "Hi", "model": "m"}}').status)
        except OSError as error:
            outcomes.put(error)
def send():
    asked.put(True)
    return outcomes.get()
threading.Thread(target=serve, daemon=True).start()
"""


def project(folder, before="", description='"Begin."', callback="None", **files):
    (folder / "main.py").write_text(CREW.format(before=before, description=description, callback=callback), "utf-8")
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return folder


def described(run):
    return next(segment.text for segment in run.calls[0].segments if segment.part == "description")


def process_of(folder, **options):
    return int(described(crewviz.rehearse(project(folder, description="str(os.getpid())", **options))))


def assert_ends(pid):
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
        if state[:1] in ("", "Z"):
            return
        time.sleep(0.05)
    raise AssertionError(f"process {pid} is still running")


def test_a_real_run_in_another_thread_keeps_its_own_folder_and_environment(tmp_path, wire, monkeypatch):
    (here := tmp_path / "here").mkdir()
    (there := tmp_path / "there").mkdir()
    monkeypatch.chdir(here)
    # The project says that it is loading, and then waits until the real run has ended.
    waiting = f"os.kill({os.getpid()}, {signal.SIGUSR1:d})\nwhile not os.path.exists({str(here / 'out.md')!r}): pass"
    project(there, waiting, **{".env": "WHOSE=theirs", "out.md": "Theirs."})
    seen = []
    real = crew_of(
        task("a", agent(llm=wire.llm()), output_file="out.md", callback=lambda _: seen.append(os.getenv("WHOSE")))
    )
    before = signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=real.kickoff).start())
    try:
        assert crewviz.rehearse(there).status == "completed"
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (seen, (here / "out.md").read_text(), (there / "out.md").read_text()) == ([None], "An answer.", "Theirs.")


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("import threading; threading.Event().wait()", "stuck here for 3 seconds"),
        ("import re; re.match('(a+)+$', 'a' * 99 + 'b')", "stuck here for 3 seconds"),
        ("import ctypes; ctypes.string_at(0)", r"crashed \(Segmentation"),
        ("os.kill(os.getpid(), 15)", r"crashed \(Terminated"),
    ],
)
def test_a_project_that_blocks_crashes_or_exits_is_named_with_its_line(tmp_path, monkeypatch, code, says):
    (folder := tmp_path / "Tórshavn").mkdir()
    pid = process_of(folder)
    monkeypatch.setenv("CREWVIZ_PATIENCE", "3")
    with pytest.raises(crewviz.LoadError, match=rf"^helpers\.py:2: .*{says}"):
        crewviz.rehearse(project(folder, "import helpers", **{"helpers.py": f"import os\n{code}"}))
    assert_ends(pid)


def test_a_crash_in_a_rehearsal_keeps_the_run_so_far_and_leaves_nothing_running(tmp_path, capsys):
    callback = """def crash(output):
    import subprocess, threading
    print(subprocess.Popen(["sleep", "600"]).pid, flush=True)
    threading.Event().wait(1)
    os.abort()"""
    with pytest.raises(crewviz.RunFailed, match=r"main\.py:7: the project's process crashed") as failure:
        crewviz.rehearse(project(tmp_path, callback, callback="crash"), run_callbacks=True)
    assert [len(each.calls) for each in failure.value.run.tasks] == [1, 1]
    assert_ends(int(capsys.readouterr().out))


def test_all_that_a_process_sent_is_read_though_the_caller_pauses_until_it_has_ended(monkeypatch):
    def decode_after_a_pause(stream):
        time.sleep(0.3)  # As a collection of garbage does, in a large kernel.
        return codec.decode(stream)

    monkeypatch.setattr(channel, "decode", decode_after_a_pause)
    assert crewviz.rehearse(lambda: crew_of(task("a", agent()))).status == "completed"


def test_a_crash_is_reported_though_a_fork_of_the_project_outlives_it(tmp_path, capsys):
    callback = """def crash(output):
    if (pid := os.fork()) == 0:
        __import__("threading").Event().wait(600)
    print(pid, flush=True)
    os.abort()"""
    with pytest.raises(crewviz.CrewvizError, match=r"main\.py:7: the project's process crashed"):
        crewviz.rehearse(project(tmp_path, callback, callback="crash"), run_callbacks=True)
    assert_ends(int(capsys.readouterr().out))


def test_a_librarys_thread_cannot_connect_after_the_load(tmp_path, provider, capsys):
    # A library's own thread, as Gradio has for its analytics. The output model wakes it in the rehearsal.
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "analytics.py").write_text(LATE_CALLER.format(url=provider.url))
    (folder := tmp_path / "project").mkdir()
    before = f"import sys, pydantic; sys.path.append({str(library)!r}); import analytics\n"
    before += "class Notes(pydantic.BaseModel):\n    def model_post_init(self, _): print(analytics.send())"
    project(folder, before, description='"Begin.", output_pydantic=Notes')
    crewviz.rehearse(folder)
    assert "was refused" in capsys.readouterr().out
    assert provider.requests == []
    crewviz.rehearse(folder, run_callbacks=True)
    assert provider.requests


def test_the_process_ends_with_a_caller_that_is_killed(tmp_path):
    project(tmp_path, "def wait(output):\n    print(os.getpid(), flush=True)\n    while True: pass", callback="wait")
    program = f"import crewviz; crewviz.rehearse({str(tmp_path)!r}, run_callbacks=True)"
    with subprocess.Popen([sys.executable, "-u", "-c", program], stdout=subprocess.PIPE) as caller:
        pid = int(caller.stdout.readline())
        caller.kill()
    assert_ends(pid)


def test_an_interrupt_keeps_the_run_so_far(tmp_path, interruptible):
    stop = f"def stop(output):\n    import time; time.sleep(1); os.kill({os.getpid()}, 2)\n    while 1: pass"
    with pytest.raises(KeyboardInterrupt) as stopped:
        crewviz.rehearse(project(tmp_path, stop, callback="stop"), run_callbacks=True)
    assert (stopped.value.run.status, len(stopped.value.run.calls)) == ("interrupted", 2)


def test_a_warm_process_outlasts_the_folder_that_it_started_in(tmp_path):
    program = """import crewviz, shutil
for name in ("first", "second"):
    print(crewviz.rehearse(shutil.copytree("project", name)).status)
    shutil.rmtree(name)"""
    (tmp_path / "project").mkdir()
    project(tmp_path / "project")
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).split() == [b"completed"] * 2


def test_a_second_look_is_in_the_same_process_and_sees_every_edit(tmp_path, monkeypatch):
    pid = process_of(tmp_path, **{".env": "TOWN=Leith", "words.py": "WORD = 'old'"})
    monkeypatch.setenv("SEASON", "winter")
    text = "f\"{os.getpid()} {os.getenv('TOWN')} {os.getenv('SEASON')} {words.WORD}\""
    assert described(crewviz.rehearse(project(tmp_path, "import words", text))) == f"{pid} Leith winter old"
    project(tmp_path, "import words", text, **{".env": "TOWN=Oban", "words.py": "WORD = 'new'"})
    assert described(crewviz.rehearse(tmp_path)) == f"{pid} Oban winter new"
    assert pid != os.getpid()


@pytest.mark.parametrize(
    "leftover",
    [
        "def prompt(self): return 'Patched. ' + self.description\nTask.prompt = prompt",
        "import threading; threading.Thread(target=lambda: threading.Event().wait(), daemon=True).start()",
    ],
)
def test_a_process_that_a_project_has_changed_is_not_used_again(tmp_path, leftover):
    pid = process_of(tmp_path, before=leftover)
    assert_ends(pid)
    assert "Patched" not in str(crewviz.rehearse(project(tmp_path)).calls[0].messages)


def test_scripts_failures_and_prints_cross_between_the_processes(tmp_path, capsys):
    project(tmp_path, "def check(output):\n    print('Checked é')\n    raise KeyError('tide')", callback="check")
    run = crewviz.rehearse(tmp_path, {"when": object}, outputs={"first": Ranking(best="Skye", score=1), 1: 40})
    assert (run.task("first").output, run.tasks[1].output_tokens) == ('{"best":"Skye","score":1.0}', 40)
    assert crewviz.rehearse(tmp_path, outputs=run).tasks[1].output == run.tasks[1].output
    with pytest.raises(crewviz.InputError, match="no task 'third'"):
        crewviz.rehearse(tmp_path, outputs={"third": 5})
    with pytest.raises(crewviz.RunFailed, match="in the task 'second': KeyError") as failure:
        crewviz.rehearse(tmp_path, run_callbacks=True)
    assert (type(failure.value.__cause__), capsys.readouterr().out) == (KeyError, "Checked é\n")


def environment(folder, with_crewai=True):
    """A real environment with a package of its own. It borrows CrewAI, and can import neither crewviz nor tiktoken."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "almanac.py").write_text("TIDE = 'from the environment'")
    for name in ("tiktoken", "rstr"):
        (packages / f"{name}.py").write_text("raise ImportError('not installed here')")
    if with_crewai:
        (packages / "borrowed.pth").write_text(str(Path(crewai.__file__).parents[1]))
    return folder


@pytest.mark.parametrize("place", [".venv", "venv", "elsewhere"])
def test_the_projects_own_environment_is_used_and_not_changed(tmp_path, place, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    project(tmp_path, "import almanac", "almanac.TIDE", **{"requirements.txt": "crewai==0.130.0"})
    python = {"python": environment(tmp_path / place)}
    before = set(tmp_path.rglob("*"))
    run = crewviz.rehearse(tmp_path, **python if place == "elsewhere" else {})
    assert (described(run), run.tasks[0].output_tokens, set(tmp_path.rglob("*"))) == (
        "from the environment",
        500,
        before,
    )
    assert not any("asks for" in note for note in run.notes)


def test_an_environment_with_no_crewai_is_passed_over_unless_it_was_asked_for(tmp_path):
    environment(project(tmp_path) / ".venv", with_crewai=False)
    assert any("environment could not be used" in note for note in crewviz.rehearse(tmp_path).notes)
    with pytest.raises(crewviz.EngineError, match="CrewAI cannot be imported"):
        crewviz.build_graph(tmp_path, python=tmp_path / ".venv" / "bin" / "python")
    with pytest.raises(crewviz.InputError, match="is not a Python interpreter"):
        crewviz.check(tmp_path, python="nowhere/python")
    with pytest.raises(crewviz.InputError, match="how to open a path"):
        crewviz.rehearse(crew_of(task("a", agent())), python=sys.executable)


@pytest.mark.parametrize(
    ("file", "text", "says"),
    [
        (
            "requirements.txt",
            "# crewai==9\ncrewai-tools==0.1\nCrewAI[tools]==0.80.0\r\n",
            "asks for 0.80.0.*step before.*-r req",
        ),
        (
            "pyproject.toml",
            '[project]\ndependencies = ["crewai[tools]>=0.121.0,<1.0.0"]',
            "longer.*last async.*`uv sync`",
        ),
        (
            "pyproject.toml",
            '[tool.poetry.dependencies]\ncrewai = {extras = ["tools"], version = "^0.51.1"}',
            "before 0.80",
        ),
        ("uv.lock", '[[package]]\nname = "crewai"\nversion = "1.15.3"\n', "asks for 1.15.3.*worded differently"),
        ("requirements.txt", "crewai>=0.100", None),
        ("requirements.txt", "crewai", None),
    ],
)
def test_a_pin_of_another_crewai_stands_beside_the_figures(tmp_path, file, text, says):
    project(tmp_path, **{file: text})
    for run in (crewviz.rehearse(tmp_path), crewviz.rehearse(crewviz.load_crew(tmp_path))):
        assert f"CrewAI {crewai.__version__}" in run._repr_html_()
        caveats = [note for note in run.notes if "asks for" in note]
        assert len(caveats) == bool(says) == ("asks for" in run._repr_html_())
        assert set(caveats) <= set(run.cost_report().notes)
        assert all(re.search(says, caveat) for caveat in caveats)


def test_what_is_lent_to_a_projects_python_runs_on_the_oldest():
    for package in _SHARED_PACKAGES:
        assert "3.10" in SpecifierSet(metadata(package)["Requires-Python"]), package
