"""A loaded project rehearses with no key, and records for real only when nothing was stood in for."""

import pytest

import crewviz
from tests.loading.projects import FORMS, TASKS_YAML, crew_class, one_task
from tests.support.scaffold import scaffold


def first_prompt(task):
    call = next(call for call in task.calls if call.purpose == "task")
    return "\n".join(message["content"] for message in call.messages)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_rehearses_with_no_key(write, provider, capfd, form):
    root = write(FORMS[form])
    files = set(root.rglob("*"))
    run = crewviz.rehearse(root, {"town": "Vík"}, outputs={0: "Along the black beach."})
    assert "Find a route round Vík." in first_prompt(run.tasks[0])
    assert "Along the black beach." in first_prompt(run.tasks[1])
    assert (provider.requests, set(root.rglob("*")), capfd.readouterr()) == ([], files, ("", ""))


@pytest.mark.parametrize(("classic", "words"), [(True, "AI LLMs"), (False, "current AI trends")])
def test_both_scaffolds_rehearse_untouched(tmp_path, provider, monkeypatch, classic, words):
    root = scaffold(tmp_path, classic)
    (tmp_path / "stores").mkdir()  # Importing CrewAI makes this folder.
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "stores"))
    files = set(tmp_path.rglob("*"))
    assert words in first_prompt(crewviz.rehearse(root).tasks[0])
    assert (provider.requests, set(tmp_path.rglob("*"))) == ([], files)


def test_stand_ins_are_listed_in_the_run_and_forbid_a_recording(write, provider):
    agent = "llm='anthropic/claude-sonnet-4-5', tools=[SerperDevTool()]"
    loaded = crewviz.load_crew(
        write(one_task("from crewai_tools import SerperDevTool", agent=agent, crew="memory=True"))
    )
    run = crewviz.rehearse(loaded)
    assert set(loaded.notes) <= set(run.notes)
    assert "claude-sonnet-4-5" in run.calls[0].model
    with pytest.raises(crewviz.CrewvizError, match="SerperDevTool"):
        crewviz.record(loaded)
    assert provider.requests == []


def test_knowledge_rehearses_offline(write, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "stores"))
    source = "from crewai.knowledge.source.text_file_knowledge_source import TextFileKnowledgeSource as Text"
    script = one_task(source, crew="knowledge_sources=[Text(file_paths=['walks.txt'])]")
    run = crewviz.rehearse(write({"main.py": script, "knowledge/walks.txt": "The best walk is at low tide."}))
    assert "The best walk is at low tide." in first_prompt(run.tasks[0])
    assert (provider.requests, list((tmp_path / "stores").rglob("*"))) == ([], [])


def test_rehearsing_an_agents_memory_leaves_its_store_closed(write, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "stores"))
    run = crewviz.rehearse(write(one_task(agent="memory=True")))
    assert "memory" in {call.purpose for call in run.calls}
    assert (provider.requests, list((tmp_path / "stores").rglob("*"))) == ([], [])


def test_a_project_with_its_key_is_recorded_after_a_rehearsal(write, provider):
    loaded = crewviz.load_crew(write({**FORMS["class in src"], ".env": "OPENAI_API_KEY=from-dotenv"}))
    rehearsed = crewviz.rehearse(loaded)
    recorded = crewviz.record(loaded)
    assert [key for _, key in provider.requests] == ["Bearer from-dotenv"] * 2
    assert first_prompt(recorded.tasks[0]) == first_prompt(rehearsed.tasks[0])
    assert "Tórshavn" in first_prompt(recorded.tasks[0])


def test_a_misspelt_context_key_is_a_finding(write):
    findings = crewviz.check(write(crew_class(tasks=TASKS_YAML.replace("context:", "contxt:"))), {"town": "Vík"})
    assert [each.task for each in findings if "contxt" in each.message and "tasks.yaml:9" in each.message] == [1]


def test_the_bare_crew_of_a_load_still_knows_its_stand_ins(write, provider):
    crew = crewviz.load_crew(write(one_task("from absent_kit import Search", agent="tools=[Search()]"))).crew
    assert any("absent_kit" in note for note in crewviz.rehearse(crew).notes)
    with pytest.raises(crewviz.InputError, match="stand-ins"):
        crewviz.record(crew)
    assert provider.requests == []


@pytest.mark.parametrize(
    ("inputs", "codes"),
    [
        ("{'town': pick()}", []),
        ("dict(town=pick())", []),
        ("{'days': 2, **state()}", ["unused-input"]),
        ("state().model_dump()", []),
        ("{'twon': pick()}", ["missing-input"]),
        ("None", ["missing-input"]),
    ],
)
def test_an_input_that_the_project_computes_is_not_missing(write, inputs, codes):
    main = f"from crew import Walks\ndef serve():\n    Walks().crew().kickoff(inputs={inputs})\n"
    run = crewviz.rehearse(write({**crew_class(), "main.py": main}))
    assert [found.code for found in crewviz.check(run)] == codes
    assert "‹town›" in first_prompt(run.tasks[0])


@pytest.mark.parametrize(("ending", "severity"), [("", "warning"), (".tasks_output[0]", "note")])
def test_an_unread_output_is_only_a_note_where_the_project_may_take_it(tmp_path, ending, severity):
    (tmp_path / "main.py").write_text(
        "from crewai import Agent, Crew, Task\n"
        "who = Agent(role='A', goal='B', backstory='C', llm='gpt-4o-mini')\n"
        "tasks = [Task(description=text, expected_output='Text', agent=who, context=[]) for text in 'ab']\n"
        f"print(Crew(agents=[who], tasks=tasks).kickoff(){ending})\n"
    )
    assert [(found.code, found.severity) for found in crewviz.check(tmp_path)] == [("unused-output", severity)]
