"""Each setting that `check` calls ignored is held against what this CrewAI really sends or runs."""

import importlib
import warnings
from contextlib import suppress

import pytest
from crewai import Crew

import crewviz
from tests.support.building import agent, crew_of, lookup_tool, task
from tests.support.versions import is_before
from tests.support.wire import prompt_of

PROJECT = """\
import yaml
from crewai import Agent, Crew, Task
config = yaml.safe_load(open("agents.yaml"))["clerk"]
clerk = Agent(config=config, llm="gpt-4o-mini")
greeting = config["greeting"]
ask = Task(description="When do we open?", expected_output="A time", agent=clerk, {argument})
Crew(agents=[clerk], tasks=[ask]).kickoff()
"""


def found(code, subject, **options):
    return [each for each in crewviz.check(subject, **options) if each.code == code]


def test_dropped_arguments_of_python_and_yaml(tmp_path):
    (tmp_path / "agents.yaml").write_text(
        "clerk:\n  role: Clerk\n  goal: Help\n  backstory: Neat.\n  greeting: Hi\n  max_itr: 3\n"
    )
    (tmp_path / "main.py").write_text(PROJECT.format(argument='backstory="At 0645.", verbose=True, unset=None'))
    run = crewviz.rehearse(tmp_path)
    assert "0645" not in str(run.calls[0].messages)
    misspelt, misplaced, harmless = found("ignored-setting", run)
    assert "“max_itr”" in misspelt.message and "agents.yaml:6" in misspelt.message and "`max_iter`" in misspelt.fix
    assert (misplaced.task, misplaced.severity, misplaced.fix) == (0, "warning", "Give it to `Agent`, or remove it.")
    assert "main.py:6" in misplaced.message and harmless.severity == "note"
    run.save(tmp_path / "run.json")
    assert crewviz.check(crewviz.load_run(tmp_path / "run.json")) == crewviz.check(run)


@pytest.mark.parametrize("names", [["system"], ["prompt"], ["system", "prompt"]])
def test_a_template_is_sent_only_with_its_partner(wire, names):
    if is_before("0.130"):
        pytest.skip("CrewAI raises")
    templates = {f"{name}_template": f"In Welsh. {{{{ .{name.title()} }}}}" for name in names}
    crew = crew_of(task("greet", agent(llm=wire.llm(), **templates)))
    findings = found("ignored-setting", crew)
    crew.kickoff()
    assert len(findings) == ("Welsh" not in prompt_of(wire.requests[0])) == (len(names) == 1)


@pytest.mark.parametrize("where", ["after_kickoff_callbacks", "task_callback"])
def test_an_async_function_is_reported_where_it_never_runs(wire, where):
    if where not in Crew.model_fields:
        pytest.skip("CrewAI has no such hooks")
    ran = []

    async def file_it(output):
        ran.append(output)

    crew = crew_of(task("greet", agent(llm=wire.llm())), **{where: [file_it] if where.endswith("s") else file_it})
    findings = crewviz.check(crew)
    with warnings.catch_warnings(), suppress(AttributeError):
        warnings.simplefilter("ignore")
        crew.kickoff()
    assert [each.code for each in findings] == ["ignored-setting"] * (not ran)


@pytest.mark.parametrize(
    ("text", "is_assigned", "is_reported"),
    [
        ("Inspect the tap, then have the Plumber fix it.", True, True),
        ("Delegate any repair to the plumber.", True, True),
        ("Inspect the tap, then have the Plumber fix it.", False, False),
        ("Get the Plumber's bill ready. Leave notes for the Plumber.", True, False),
    ],
)
def test_a_coworker_that_the_manager_is_not_offered(wire, text, is_assigned, is_reported):
    surveyor, plumber = agent("Surveyor", wire.llm()), agent("Plumber", wire.llm())
    inspect = task("inspect", surveyor if is_assigned else None, description=text)
    crew = crew_of(inspect, agents=[surveyor, plumber], process="hierarchical", manager_llm=wire.llm())
    assert len(found("unreachable-agent", crew)) == is_reported
    crew.kickoff()
    offered = str(wire.requests[0]).replace(text, "")
    assert ("Plumber" in offered) != is_assigned


def test_advice_on_tool_results_names_the_tool(wire):
    crew = crew_of(task("find", agent(llm=wire.llm(), tools=[lookup_tool()])))
    run = crewviz.rehearse(crew, tool_calls=2, tool_result_tokens=1500, outputs={0: 20})
    [lever] = found("biggest-lever", run)
    assert (
        lever.severity == "note" and lever.fix.startswith("Have “lookup” return less") and "max_iter" not in lever.fix
    )
    assert run.what_if(**lever.change).input_tokens < run.input_tokens - 2000
    [lever] = found("biggest-lever", crew, tool_calls=6, tool_result_tokens=300, outputs={0: 20})
    assert lever.change is None and "calls it 6 times" in lever.fix


def test_a_placeholder_with_an_accent(wire):
    crew = crew_of(task("plan", agent(llm=wire.llm()), description="Plan {tópico}."))
    findings = crewviz.check(crew, {"tópico": "tides"})
    crew.kickoff({"tópico": "tides"})
    is_unfilled = "{tópico}" in prompt_of(wire.requests[0])
    assert ["plain ASCII" in each.message for each in findings if each.severity != "note"] == [True] * is_unfilled


@pytest.mark.skipif(is_before("1.14.5"), reason="a rehearsal switches knowledge off")
@pytest.mark.parametrize("owner", ["agent", "crew"])
def test_an_edited_knowledge_source_leaves_its_old_text_in_the_store(wire, owner):
    from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
    from crewai.rag.embeddings.providers.custom.embedding_callable import CustomEmbeddingFunction

    bases = [CustomEmbeddingFunction]
    with suppress(ImportError):  # Where Chroma is the store, it wants a base of its own too.
        bases.append(importlib.import_module("chromadb").EmbeddingFunction)

    class Embedder(*bases):
        def __call__(self, input):
            return [[1.0, 0.0] for _ in input]

    def build(text):
        embedder = {"provider": "custom", "config": {"embedding_callable": Embedder}}
        knowledge = {"knowledge_sources": [StringKnowledgeSource(content=text)], "embedder": embedder}
        clerk = agent("Front desk\n", wire.llm(), **knowledge if owner == "agent" else {})
        return crew_of(task("ask", clerk), **knowledge if owner == "crew" else {})

    if owner == "crew":  # Every crew of the suite shares this collection.
        build("Anything.").reset_memories("knowledge")
    assert crewviz.check(crewviz.record(first := build("We open at 0645."))) == [] and crewviz.check(first) == []
    edited = build("We open at 0900.")
    [ahead], [after] = crewviz.check(edited), crewviz.check(crewviz.record(edited))
    assert (ahead.code, after.code, after.severity) == ("stored-text", "stale-knowledge", "warning")
    assert all("“We open at 0645.”" in each.message for each in (ahead, after))
    assert "0645" in prompt_of(wire.requests[-1])
    edited.reset_memories("knowledge")
    cured = build("We open at 0900.")
    assert crewviz.check(crewviz.record(cured)) == []
    cured.reset_memories("knowledge")
