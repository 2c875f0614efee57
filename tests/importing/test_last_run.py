"""CrewAI's database of its last kickoff, as an ordinary kickoff leaves it."""

import sqlite3
from contextlib import closing

import pytest

import crewviz
from crewviz.cli import main
from tests.importing import scenarios
from tests.importing.comparing import attributed, edges
from tests.support.building import purposes, sent


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder to kick off in, where CrewAI chooses the database's place by itself."""
    (folder := tmp_path / "tide_tables").mkdir()
    monkeypatch.delenv("CREWAI_STORAGE_DIR")
    for name in ("XDG_DATA_HOME", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(folder)
    return folder


def database_under(folder):
    [database] = folder.rglob("latest_kickoff_task_outputs.db")
    return database


def test_one_line_opens_the_last_kickoff_with_the_prompts_that_were_sent(project, wire, tmp_path, monkeypatch, capsys):
    crew, inputs = scenarios.survey(wire)
    recorded = crewviz.record(crew, inputs)
    monkeypatch.chdir(tmp_path)
    run = crewviz.load_last_run(project)
    assert sorted(repr(call.messages) for call in run.calls) == sorted(repr(call.messages) for call in recorded.calls)
    assert run.tasks[0].calls[1].messages == sent(wire.requests[1])
    assert purposes(run.tasks[0]) == ["task", "tool_round"]
    assert edges(run) == edges(recorded)
    assert attributed([run]) == 1
    assert (run.inputs, run.tasks[0].name) == (inputs, "Do research on {topic}.")
    assert main(["show", str(project), "--last-run", "--task", "4"]) == 0
    assert "Do the write job." in capsys.readouterr().out


def test_its_cost_is_unknown_and_with_a_price_is_a_floor(project, wire):
    crew, inputs = scenarios.survey(wire)
    crew.kickoff(inputs)
    run = crewviz.load_last_run()
    assert run.cost() is None
    assert "lacks model names, the provider's token counts, tool schemas" in run.notes[0]
    report = run.cost_report(crewviz.Price(input=1, output=1))
    assert report.is_floor and report.total.cost == pytest.approx((run.input_tokens + run.output_tokens) / 1e6)
    assert not any("stand-in" in note for note in (*report.notes, *run.what_if(context="previous").caveats))


def test_reading_changes_nothing_and_sees_what_is_still_in_the_log(project, wire, tmp_path):
    crew, inputs = scenarios.survey(wire)
    crew.kickoff(inputs)
    database = database_under(tmp_path)

    def files():
        return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in database.parent.iterdir()}

    before = files()
    assert len(crewviz.load_runs(database)[0].tasks) == 5
    assert files() == before
    with closing(sqlite3.connect(database)) as app:
        app.execute("DELETE FROM latest_kickoff_task_outputs WHERE task_index = 4")
        app.commit()
        assert len(crewviz.load_last_run().tasks) == 4


def test_the_projects_env_file_may_name_the_store(project, wire, tmp_path, monkeypatch):
    with monkeypatch.context() as app:
        app.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "elsewhere"))
        crew, inputs = scenarios.managed(wire)
        crew.kickoff(inputs)
    (project / ".env").write_text(f"CREWAI_STORAGE_DIR={tmp_path / 'elsewhere'}\n")
    assert crewviz.load_last_run()._trace.outline.process == "hierarchical"


def test_no_database_an_empty_one_and_a_damaged_one_each_say_so(project, wire, tmp_path):
    with pytest.raises(
        crewviz.RunFileError, match=r"no last run of .*tide_tables.*folder that the crew was started in"
    ):
        crewviz.load_last_run()
    scenarios.survey(wire)  # Making a crew makes the database.
    with pytest.raises(crewviz.RunFileError, match="holds no task"):
        crewviz.load_last_run()
    database = database_under(tmp_path)
    database.write_bytes(database.read_bytes()[:200])
    with pytest.raises(crewviz.RunFileError, match="damaged"):
        crewviz.load_last_run()
