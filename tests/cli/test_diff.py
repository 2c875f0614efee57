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
TOOL = """
from crewai.tools import tool

@tool("look")
def look(query: str) -> str:
    "Look."

tasks[0].tools, tasks[0].description = [look], "Study {topic}"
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
    printed(capsys, "check", "old.py", "--save", "old.json", "--output-tokens", "300")
    diff = json.loads(printed(capsys, "diff", "old.json", "new.py", "--output-tokens", "300", "--format", "json").out)
    same = crewviz.compare(crewviz.load_run("old.json"), crewviz.rehearse("new.py", output_tokens=300))
    assert diff["input_change"] == same.input_change < -900 and diff["cost_change"] == same.cost_change
    assert len(diff["edges_removed"]) == 3 and diff["edges_added"] == diff["findings_added"] == []
    assert [each["code"] for each in diff["findings_removed"]] == ["implicit-context-growth"]


def test_markdown_keeps_names_as_text(capsys):
    markdown = printed(capsys, "diff", "new.py", "old.py", "--format", "markdown").out
    assert markdown.startswith("**Input tokens: ") and "- New: note implicit-context-growth" in markdown
    assert "| 4 @&#8288;team \\| \\<b\\>last\\</b\\> | " in markdown and "<b>" not in markdown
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
    text = printed(capsys, "check", ".", "--all", "--max-input-tokens", "2000", code=1).out
    assert text.count("== ") == 2 and text.endswith("1 of 2 crews passed.\n")


def test_check_exits_1_on_a_regression_and_0_without(capsys):
    assert printed(capsys, "diff", "old.py", "old.py", "--check").out.endswith("Passed: no regression.\n")
    lost = printed(capsys, "diff", "old.py", "new.py", "--check", code=1).out
    assert "error [lost-source] “three” no longer gets the output of “one”." in lost
    printed(capsys, "diff", "old.py", "new.py", "--check", "--ignore", "lost-source")
    grown = json.loads(printed(capsys, "diff", "new.py", "old.py", "--check", "--format", "json", code=1).out)
    assert not grown["passed"] and grown["regressions"][0]["code"] == "token-growth"
    assert "--max-growth" in grown["regressions"][0]["fix"]
    lenient = ("--check", "--max-growth", "200%", "--format", "markdown")
    assert printed(capsys, "diff", "new.py", "old.py", *lenient).out.startswith("**Passed")
    assert "Add --check" in printed(capsys, "diff", "new.py", "old.py", "--max-growth", "5", code=2).err


@pytest.mark.parametrize("answers", [("--answer-tokens", "1=900"), ("--answer", "two=Short.")])
def test_a_project_is_rehearsed_as_its_baseline_was(capsys, tmp_path, answers):
    (tmp_path / "old.py").write_text(CREW.replace("EDIT", TOOL))
    options = ("--input", f"topic={'bees ' * 99}", "--output-tokens", "80", "--tool-calls", "one=3", *answers)
    printed(capsys, "graph", "old.py", "--save", "base.json", *options)
    assert "unchanged. Cost" in printed(capsys, "diff", "base.json", "old.py", "--check").out
    more = printed(capsys, "diff", "base.json", "old.py", "--check", "--tool-calls", "6", code=1).out
    assert "token-growth" in more


def test_notes_name_flags_and_not_python_options(capsys, tmp_path):
    (tmp_path / "old.py").write_text(CREW.replace("EDIT", f"{TOOL}tasks[0].callback = print"))
    text = printed(capsys, "diff", "old.py", "old.py").out
    assert all(flag in text for flag in ("--tool-calls", "--run-callbacks", "--input topic="))
    assert not any(name in text for name in ("tool_calls", "run_callbacks", "inputs="))


ROUTED = """
from crewai import Agent, Crew, Task
from crewai.flow import Flow, listen, router, start

def work(wiring):
    agent = Agent(role="Writer", goal="Write", backstory="Terse.", llm="gpt-4o-mini")
    first = Task(name="one", description="Go.", expected_output="Text", agent=agent)
    second = Task(name="two", description="Go on.", expected_output="Text", agent=agent, context=[first] * wiring)
    Crew(agents=[agent], tasks=[first, second]).kickoff()

class Desk(Flow):
    @start()
    def begin(self):
        return "go"

    @router(begin)
    def choose(self, word):
        return "usual" if word == "go" else "rare"

    @listen("usual")
    def answer(self):
        work(1)

    @listen("rare")
    def escalate(self):
        work(EDIT)

Desk().kickoff()
"""


def test_check_covers_every_route_of_two_flows_and_says_when_it_cannot(capsys, tmp_path):
    for name, edit in (("old", "1"), ("cut", "0"), ("twice", "2")):
        (tmp_path / f"{name}.py").write_text(ROUTED.replace("EDIT", edit))

    def regressions(before, after, code):
        diff = json.loads(printed(capsys, "diff", before, after, "--check", "--format", "json", code=code).out)
        assert diff["input_change"] == 0 and all("takes “rare”" in each["message"] for each in diff["regressions"])
        return [each["code"] for each in diff["regressions"]]

    assert regressions("twice.py", "twice.py", 0) == []
    assert "lost-source" in regressions("old.py", "cut.py", 1)
    assert regressions("old.py", "twice.py", 1) == ["token-growth", "duplicate-context"]
    printed(capsys, "graph", "old.py", "--save", "usual.json")
    assert "does not take “rare”" in printed(capsys, "diff", "usual.json", "cut.py", "--check").out.splitlines()[-1]
    printed(capsys, "graph", "old.py", "--route", "choose=rare", "--save", "rare.json")
    assert "[lost-source]" in printed(capsys, "diff", "rare.json", "cut.py", "--check", code=1).out
