"""`diff`, `--save` and `check --all`."""

import json

import pytest

import crewviz
from crewviz.cli import main
from tests.support.showcase import TWO_CREWS

CREW = """
from crewai import Agent, Crew, Task

agent = Agent(role="Writer", goal="Write", backstory="Terse.", llm="gpt-4o-mini")
names = ["one", "two", "three", "@team | <b>last</b>"]
tasks = [Task(name=name, description=f"Go {n}.", expected_output="Text", agent=agent) for n, name in enumerate(names)]
EDIT
Crew(agents=[agent], tasks=tasks).kickoff()
"""
CURE = "tasks[2].context, tasks[3].context = [tasks[1]], [tasks[2]]"


@pytest.fixture(autouse=True)
def projects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, edit in (("old", ""), ("new", CURE)):
        (tmp_path / f"{name}.py").write_text(CREW.replace("EDIT", edit))


def printed(capsys, *arguments, code=0):
    assert main(arguments) == code
    return capsys.readouterr()


def test_a_saved_rehearsal_against_the_edited_project(capsys):
    printed(capsys, "check", "old.py", "--save", "old.json", "--output-tokens", "300", code=1)
    diff = json.loads(printed(capsys, "diff", "old.json", "new.py", "--output-tokens", "300", "--format", "json").out)
    same = crewviz.compare(crewviz.load_run("old.json"), crewviz.rehearse("new.py", output_tokens=300))
    assert diff["input_change"] == same.input_change < -900 and diff["cost_change"] == same.cost_change
    assert len(diff["edges_removed"]) == 3 and diff["edges_added"] == diff["findings_added"] == []
    assert [each["code"] for each in diff["findings_removed"]] == ["implicit-context-growth"]


def test_markdown_keeps_names_as_text(capsys):
    markdown = printed(capsys, "diff", "new.py", "old.py", "--format", "markdown").out
    assert markdown.startswith("**Input tokens: ") and "- New: warning implicit-context-growth" in markdown
    assert "| @&#8288;team \\| \\<b\\>last\\</b\\> | " in markdown and "<b>" not in markdown
    assert "unchanged" in printed(capsys, "diff", "old.py", "old.py").out.splitlines()[0]


def test_a_recording_is_replayed_so_that_no_edit_is_no_change(capsys, wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "loopback")
    monkeypatch.setenv("OPENAI_BASE_URL", wire.llm().base_url)
    crewviz.record("old.py").save("real.json")
    assert json.loads(printed(capsys, "diff", "real.json", "old.py", "--format", "json").out)["input_change"] == 0


def test_save_replaces_no_other_file_and_a_wrong_path_is_named(capsys, tmp_path):
    assert "is no saved run" in printed(capsys, "graph", "old.py", "--save", "new.py", code=2).err
    assert CURE in (tmp_path / "new.py").read_text()
    assert "gone.py does not exist" in printed(capsys, "diff", "old.py", "gone.py", code=2).err


def test_check_all_checks_each_crew(capsys, tmp_path):
    (tmp_path / "crews.py").write_text(TWO_CREWS)
    result = json.loads(printed(capsys, "check", "crews.py", "--all", "--format", "json").out)
    assert result["passed"] and sorted(each["crew"] for each in result["crews"]) == ["sales", "support"]
    (tmp_path / "crews.py").unlink()
    text = printed(capsys, "check", ".", "--all", code=1).out
    assert text.count("== ") == 2 and text.endswith("1 of 2 crews passed.\n")
