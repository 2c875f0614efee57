"""Projects on disk, held against what they send when CrewAI alone runs them."""

import gc
import json
import runpy
import subprocess
import sys
from importlib.metadata import distributions
from importlib.util import find_spec

import crewai
import pytest

import crewviz
from tests.contract.reading import LACKS, as_seen, as_sent, gaps, since
from tests.support.building import edges
from tests.support.scaffold import add_crewai_tools, scaffold
from tests.support.versions import is_before

GUIDE = {"role": "Guide", "goal": "Plan a walk", "backstory": "Knows the harbour."}
ROUTE = {"description": "Find a route round {town}.", "expected_output": "A route."}
LEAFLET = {"description": "Write the leaflet.", "expected_output": "A leaflet."}
INPUTS = {"town": "Tórshavn"}

CREW_CLASS = f"""\
from crewai import Agent, Crew, Task
from crewai.project import CrewBase, agent, crew, task

@CrewBase
class Walks:
    @agent
    def guide(self):
        return Agent(config=self.agents_config["guide"])

    @task
    def route(self):
        return Task(config=self.tasks_config["route"])

    @task
    def leaflet(self):
        return Task(config=self.tasks_config["leaflet"])

    @crew
    def crew(self):
        return Crew(agents=self.agents, tasks=self.tasks)

if __name__ == "__main__":
    Walks().crew().kickoff(inputs={INPUTS})
"""


def script(model, tools="[]", imports=""):
    text = f"""\
from crewai import Agent, Crew, Task
{imports}
guide = Agent(**{GUIDE}, llm={model!r}, tools={tools})
route = Task(**{ROUTE}, agent=guide)
leaflet = Task(**{LEAFLET}, agent=guide, context=[route])
Crew(agents=[guide], tasks=[route, leaflet]).kickoff(inputs={INPUTS})
"""
    return {"main.py": text}


def crew_class(model):
    # JSON is also YAML.
    tasks = {"route": {**ROUTE, "agent": "guide"}, "leaflet": {**LEAFLET, "agent": "guide", "context": ["route"]}}
    return {
        "main.py": CREW_CLASS,
        "config/agents.yaml": json.dumps({"guide": {**GUIDE, "llm": model}}),
        "config/tasks.yaml": json.dumps(tasks),
    }


def jsonc(model):
    tasks = [
        {**ROUTE, "name": "route", "agent": "guide"},
        {**LEAFLET, "name": "leaflet", "agent": "guide", "context": ["route"]},
    ]
    return {
        "crew.jsonc": "// A walk, and its leaflet.\n"
        + json.dumps({"agents": ["guide"], "tasks": tasks, "inputs": INPUTS}),
        "agents/guide.jsonc": json.dumps({**GUIDE, "llm": model}),
    }


each_form = pytest.mark.parametrize("form", [crew_class, script, pytest.param(jsonc, marks=since("1.15"))])
each_scaffold = pytest.mark.parametrize(
    ("classic", "words"), [(True, "AI LLMs"), (False, "current AI trends")], ids=["classic", "jsonc"]
)
needs_crewai_tools = pytest.mark.skipif(
    is_before("1.0") or not find_spec("crewai_tools"), reason="crewai_tools is not installed"
)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def run_without_crewviz(project):
    if (project / "crew.jsonc").exists():
        from crewai.project import load_crew_and_kickoff

        load_crew_and_kickoff(project / "crew.jsonc")
    else:
        runpy.run_path(str(project / "main.py"), run_name="__main__")


def assert_rehearses_as_it_runs(project, wire):
    loaded = crewviz.load_crew(project)
    run = crewviz.rehearse(loaded, outputs={0: "Along the black beach."})
    assert (loaded.inputs, list(loaded.notes), wire.requests) == (INPUTS, [], [])
    wire.answer = lambda request: "Along the black beach."
    run_without_crewviz(project)
    assert [as_seen(call) for call in run.calls] == [as_sent(request) for request in wire.requests]
    assert crewviz.rehearse(project, outputs={0: "Along the black beach."}).to_records() == run.to_records()
    assert (edges(crewviz.build_graph(loaded)), gaps(run)) == ([(0, 1, "explicit")], [])


def report_on(project):
    """From a new process, where no earlier import can hide a fault."""
    command = [sys.executable, "-m", "crewviz", "report", project, "--traceback"]
    done = subprocess.run(command, cwd=project.parent, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = (project.parent / "report.html").read_text(encoding="utf-8")
    assert LACKS.findall(done.stderr + report) == []
    return report


@each_form
def test_a_project_rehearses_as_it_runs(form, tmp_path, wire, wire_is_openai):
    assert_rehearses_as_it_runs(write(tmp_path, form("gpt-4o-mini")), wire)


@needs_crewai_tools
def test_a_project_with_crewai_tools_rehearses_as_it_runs(tmp_path, wire, wire_is_openai):
    tools = "[FileReadTool(), ScrapeWebsiteTool(), SerperDevTool()]"
    imports = "from crewai_tools import FileReadTool, ScrapeWebsiteTool, SerperDevTool"
    assert_rehearses_as_it_runs(write(tmp_path, script("gpt-4o-mini", tools, imports)), wire)
    assert len(wire.requests[0]["tools"]) == 3


def test_a_project_with_memory_and_no_key_opens_and_changes_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    main = script("gpt-4o-mini")["main.py"].replace("leaflet]).kick", "leaflet], memory=True).kick")
    project = write(tmp_path, {"main.py": main})
    run = crewviz.rehearse(project)
    assert (run.status, run.crewai_version, gaps(run)) == ("completed", crewai.__version__, [])
    assert list(tmp_path.rglob("*")) == [project / "main.py"]


def test_a_mended_project_keeps_nothing_from_its_failed_load(tmp_path):
    """Some versions cache a crew class's agents under its instance's `id`, which a later instance may be given."""
    broken = {**crew_class("gpt-4o"), "main.py": CREW_CLASS.replace("self.tasks)", "self.tasks, process='wrong')")}
    for _ in range(5):
        with pytest.raises(crewviz.LoadError, match="process"):
            crewviz.load_crew(write(tmp_path, broken))
        gc.collect()
        assert crewviz.load_crew(write(tmp_path, crew_class("gpt-4o-mini"))).crew.agents[0].llm.model == "gpt-4o-mini"


@since("1.0")
@each_form
@pytest.mark.parametrize(
    ("model", "extra", "limit"),
    [("anthropic/claude-haiku-4-5", "anthropic", 200_000), ("azure/gpt-4o", "azure-ai-inference", 128_000)],
    ids=["anthropic", "azure"],
)
def test_a_model_whose_package_is_missing_keeps_its_context_window(form, model, extra, limit, tmp_path, wire):
    if any(distributions(name=extra)):
        pytest.skip(f"{extra} is installed")
    loaded = crewviz.load_crew(write(tmp_path, form(model)))
    assert any(f"crewai[{extra}]" in note for note in loaded.notes)
    # CrewAI uses the same share of every model's limit. That of o3-mini is 200,000 tokens.
    window = limit * wire.llm("o3-mini").get_context_window_size() // 200_000
    run = crewviz.rehearse(loaded, outputs={0: window * 9 // 10})
    assert [(use.task, use.window) for use in run.cost_report().near_window] == [(1, window)]
    assert gaps(run) == []


@since("1.15")
@each_scaffold
def test_a_scaffold_gets_its_report(classic, words, tmp_path):
    project = scaffold(tmp_path, classic)
    assert words in report_on(project)
    run = crewviz.rehearse(project)
    assert (run.status, gaps(run)) == ("completed", [])


@needs_crewai_tools
@since("1.15")
@each_scaffold
def test_a_scaffold_with_crewai_tools_gets_a_report_with_their_real_schemas(classic, words, tmp_path):
    project = scaffold(tmp_path, classic)
    add_crewai_tools(project, "FileReadTool", "SerperDevTool")
    report = report_on(project)
    # A stand-in would not know these two arguments.
    assert [text for text in (words, "file_path", "search_query") if text not in report] == []
    run = crewviz.rehearse(project)
    assert (run.status, gaps(run)) == ("completed", [])


def test_a_project_reads_back_what_it_wrote_to_chroma_and_keeps_no_store(tmp_path):
    pytest.importorskip("chromadb")
    (root := tmp_path / "project").mkdir()
    (root / "main.py").write_text(
        "import chromadb\nfrom crewai import Agent, Crew, Task\n"
        "client = chromadb.PersistentClient('store', chromadb.Settings(anonymized_telemetry=False))\n"
        "notes = client.create_collection('notes', embedding_function=None)\n"
        "notes.add(ids=['a'], documents=['Fresh'], embeddings=[[1.0, 0.0]])\n"
        "guide = Agent(role='Guide', goal='Plan', backstory='Local.', llm='gpt-4o-mini')\n"
        "walk = Task(description=notes.get()['documents'][0], expected_output='A walk', agent=guide)\n"
        "crew = Crew(agents=[guide], tasks=[walk])\n"
    )
    for _ in range(2):
        assert "Current Task: Fresh" in str(crewviz.rehearse(root).calls[0].messages)
    assert [each.name for each in root.iterdir()] == ["main.py"]
