"""A real run is the whole program, and a crew whose set-up was only looked at is not run."""

import logging
import sys
import types

import pytest

import crewviz
from tests.loading.projects import CREW, FORMS, one_task

KEY = {".env": "OPENAI_API_KEY=from-dotenv\n"}
NEWS = """\
import atexit, logging, os, subprocess
from crewai import Agent, Crew, Task
subprocess.run("echo fresh > news.txt", shell=True, check=True)
editor = Agent(role="Editor", goal="Report", backstory="Brisk.")
task = Task(description=f"Report on {{town}}: {open('news.txt').read()}", expected_output="A report", agent=editor)
os.remove("report.md")
open("job.lock", "x").close()
atexit.register(os.remove, "job.lock")
report = open("report.md", "w")
report.write(Crew(agents=[editor], tasks=[task]).kickoff({"town": "Leith", "day": "Monday"}).raw)
"""
TWO = f"{CREW}crew.kickoff({{'town': 'Leith'}})\nsecond = crew.copy()\n"
TWO += "later = Crew(agents=second.agents, tasks=second.tasks)\nlater.kickoff({'town': 'Oban'})\n"


@pytest.fixture
def news(write):
    return write({"main.py": NEWS, "news.txt": "stale", "report.md": "The last report.", **KEY})


def test_a_path_is_run_from_its_start_to_its_end(news, provider):
    updates = []
    run = crewviz.record(news, {"town": "Vík"}, on_update=updates.append)
    assert "Report on Vík: fresh" in str(provider.bodies[0]) and run.inputs == {"town": "Vík", "day": "Monday"}
    assert ((news / "report.md").read_text(), (news / "job.lock").exists()) == ("Done.", False)
    assert (run.result.raw, updates[-1].status, len(provider.bodies)) == ("Done.", "completed", 1)


@pytest.mark.parametrize("form", [form for form in FORMS if form != "notebook"])  # That one fails after its kickoff.
def test_each_form_is_recorded_as_it_is_rehearsed(write, provider, form):
    root = write({**FORMS[form], **KEY})
    rehearsed, recorded = (verb(root, {"town": "Vík"}) for verb in (crewviz.rehearse, crewviz.record))
    assert (recorded.calls[0].messages, len(provider.bodies)) == (rehearsed.calls[0].messages, 2)


def test_the_chosen_kickoff_is_returned_and_the_others_are_named(write, provider):
    root = write({"main.py": TWO, **KEY})
    with crewviz.recording() as runs:
        later = crewviz.record(root, {"town": "Vík"}, name="later")
    assert [run.inputs["town"] for run in (later, *runs)] == ["Vík", "Leith", "Vík"]
    assert any("1 other kickoff" in note for note in later.notes)
    assert crewviz.record(root).inputs == {"town": "Leith"}


@pytest.mark.parametrize(
    "kickoff",
    [
        "crew.kickoff_for_each([{'town': 'Leith'}, {'town': 'Oban'}])",
        "import asyncio; asyncio.run(crew.kickoff_async(inputs={'town': 'Leith'}))",
        "import threading; threading.Thread(target=lambda: crew.kickoff({'town': 'Leith'})).start()",
        "import os; crew.kickoff({'town': 'Leith'}); os._exit(0)",
    ],
)
def test_any_way_to_kick_off_gets_the_inputs(write, provider, kickoff):
    run = crewviz.record(write({"main.py": CREW + kickoff, **KEY}), {"town": "Vík"})
    assert (run.status, run.inputs, len(run.calls)) == ("completed", {"town": "Vík"}, 2)


def test_a_failure_before_the_kickoff_costs_nothing_and_one_after_it_keeps_the_run(write, provider):
    with pytest.raises(crewviz.LoadError, match=r"main\.py:2: ModuleNotFoundError"):
        crewviz.record(write({"main.py": one_task("import absent_package"), **KEY}))
    with pytest.raises(crewviz.LoadError, match=r"^main.py:3: a real run takes no stand-ins.*claude"):
        crewviz.record(write({"main.py": one_task(agent="llm='anthropic/claude-sonnet-4-5'"), **KEY}))
    assert provider.requests == []
    with pytest.raises(crewviz.RunFailed, match=r"failed after this kickoff. main\.py:7: Zero") as failure:
        crewviz.record(write({"main.py": one_task() + "1 / 0", **KEY}))
    assert (failure.value.run.status, len(failure.value.run.calls)) == ("completed", 1)


@pytest.mark.parametrize("run", [crewviz.record, lambda loaded: loaded.crew.kickoff()])
@pytest.mark.parametrize(
    ("set_up", "says"),
    [("open('log.txt', 'a')", "changed log.txt"), ("import os; os.system('true')", "was refused a subprocess")],
)
def test_a_crew_whose_set_up_was_held_back_does_not_run(write, provider, run, set_up, says):
    loaded = crewviz.load_crew(write({"main.py": one_task(set_up), "log.txt": "", **KEY}))
    assert crewviz.rehearse(loaded, run_callbacks=True).status == "completed"
    with pytest.raises(crewviz.InputError, match=rf"{says}.*record\(path\).*for_real=True"):
        run(loaded)
    assert provider.requests == []


def test_loading_for_real_does_the_set_up_and_stops_at_the_kickoff(news, provider):
    loaded = crewviz.load_crew(news, for_real=True)
    assert ((news / "news.txt").read_text(), provider.requests) == ("fresh\n", [])
    assert "Report on Leith: fresh" in str(crewviz.record(loaded).calls[0].messages)


def test_a_log_serves_the_real_load_that_follows_a_look(write, provider):
    code = (
        "import logging\nlog = logging.getLogger('walks')\nlog.handlers or log.addHandler(logging.FileHandler('log'))"
    )
    root = write({"main.py": one_task(code, task="callback=lambda output: log.error(output.raw)"), **KEY})
    crewviz.load_crew(root)
    loaded = crewviz.load_crew(root, for_real=True)
    crewviz.rehearse(loaded, run_callbacks=True)
    crewviz.record(loaded)
    assert ((root / "log").read_text(), logging.getLogger("walks").handlers) == ("Done.\n", [])


def test_a_clean_load_keeps_its_threads_and_database_for_a_real_run(write, provider, monkeypatch):
    code = """\
        import concurrent.futures, pathlib, sqlite3
        pool, database = concurrent.futures.ThreadPoolExecutor(1), sqlite3.connect("app.db")
        pool.submit(int).result(), database.execute("select 1")
        def done(output):
            pool.submit((pathlib.Path(__file__).parent / "said.txt").write_text, output.raw).result()
            database.executescript("create table t(a)")"""
    root = write({"main.py": one_task(code, task="callback=done"), "app.db": "", **KEY})
    crewviz.record(crewviz.load_crew(root))
    assert (root / "said.txt").read_text() == "Done." and (root / "app.db").stat().st_size


def test_a_job_that_outlives_the_load_changes_nothing(write, monkeypatch):
    import threading

    monkeypatch.setitem(sys.modules, "meeting", meeting := types.SimpleNamespace(go=threading.Event()))
    code = """\
        import concurrent.futures, meeting, pathlib
        meeting.pool = concurrent.futures.ThreadPoolExecutor()
        meeting.job = meeting.pool.submit(lambda: meeting.go.wait(30) and pathlib.Path(__file__).unlink())"""
    root = write(one_task(code))
    crewviz.load_crew(root)
    meeting.go.set()
    meeting.pool.shutdown()
    assert isinstance(meeting.job.exception(), PermissionError) and (root / "main.py").exists()
