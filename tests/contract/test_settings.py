"""Settings that CrewAI passes over in silence: each finding stands beside the engine doing so."""

import pytest
from crewai import Agent, Crew, Process, Task

import crewviz
from tests.contract.reading import since
from tests.support.building import lookup_tool
from tests.support.versions import is_before
from tests.support.wire import prompt_of


def pilot(llm, role="Pilot", backstory="You work at the harbour.", **options):
    return Agent(role=role, goal="Bring ships in", backstory=backstory, llm=llm, **options)


def crew_of(agent, description="Count the fares.", **options):
    tasks = [Task(description=description, expected_output="A note", agent=agent)]
    return Crew(**{"agents": [agent], "tasks": tasks, **options})


def found(code, crew, inputs=None, **options):
    return [each for each in crewviz.check(crew, inputs, **options) if each.code == code]


@pytest.fixture(autouse=True)
def answers(wire):
    wire.answer = lambda request: "Thought: done\nFinal Answer: Seven."


def test_an_input_that_reaches_no_prompt(wire):
    crew = crew_of(pilot(wire.llm()), "Survey {place} for the given subject.")
    [unused] = found("unused-input", crew, inputs := {"place": "Skye", "subject": "kelp"})
    assert unused.severity == "note" and "“subject”" in unused.message
    crew.kickoff(inputs)
    assert "kelp" not in prompt_of(wire.requests[0])
    assert found("unused-input", crew_of(pilot(wire.llm()), "Survey kelp."), {"subject": "kelp"}) == []


@pytest.mark.parametrize("holder", ["manager", "unlisted", "listed"])
def test_a_placeholder_that_is_never_filled(wire, holder):
    def build():
        chief, worker = pilot(wire.llm(), "Chief", "You oversee {vessel}."), pilot(wire.llm())
        if holder == "manager":
            return crew_of(worker, "Refit {vessel}.", process=Process.hierarchical, manager_agent=chief)
        return crew_of(chief, "Refit {vessel}.", agents=[worker if holder == "unlisted" else chief])

    findings = found("unfilled-placeholder", build(), {"vessel": "the Petrel"})
    build().kickoff({"vessel": "the Petrel"})
    assert len(findings) == ("{vessel}" in prompt_of(wire.requests[0])) == (holder != "listed")


def logs(value):
    print(value)


def logs_and_returns(value):
    print(value)
    return value or None


@pytest.mark.parametrize(
    "hook", [lambda value: None, lambda value: print(value), print, logs, logs_and_returns, lambda value: value]
)
def test_a_hook_that_returns_nothing(wire, hook):
    after = crew_of(pilot(wire.llm()), after_kickoff_callbacks=[hook])
    assert len(found("hook-returns-none", after)) == (after.kickoff() is None)
    before = crew_of(pilot(wire.llm()), "Count {what}.", before_kickoff_callbacks=[hook])
    warned = found("hook-returns-none", before, {"what": "fares"})
    before.kickoff({"what": "fares"})
    assert len(warned) == ("{what}" in prompt_of(wire.requests[-1]))


@since("0.130")
def test_a_hook_whose_code_does_not_show_it_is_found_when_it_runs(wire):
    crew = crew_of(pilot(wire.llm()), after_kickoff_callbacks=[lambda result: [].append(result)])
    assert len(found("hook-returns-none", crew, run_callbacks=True)) == 1


@pytest.mark.parametrize("setting", ["manager", "no tools", "tools"])
def test_a_step_callback_that_is_never_called(wire, setting):
    steps = []
    managed = {"process": Process.hierarchical, "manager_llm": wire.llm()} if setting == "manager" else {}
    agent = pilot(wire.llm(), tools=[lookup_tool()] * (setting == "tools"))
    crew = crew_of(agent, step_callback=lambda step: steps.append(step), **managed)
    findings = found("step-callback-unused", crew)
    crew.kickoff()
    assert len(findings) == (steps == [])


@pytest.mark.skipif(is_before("1.15.3"), reason="memory is built another way")
def test_a_local_model_whose_memory_goes_to_openai(wire, wire_is_openai, tmp_path):
    from crewai import LLM, Memory

    local = LLM(model="ollama/llama3.1", base_url=wire.llm().base_url)
    hosted = LLM(model="gpt-4o-mini")
    [warning] = found("memory-calls-openai", crew := crew_of(pilot(local), memory=True, name="Stores"))
    assert warning.severity == "warning" and "memory's embedder" in warning.message
    own = Memory(llm=local, embedder=lambda texts: [[1.0] for _ in texts], storage=str(tmp_path))
    for quiet in (crew_of(pilot(local), memory=own), crew_of(pilot(hosted), memory=True), crew_of(pilot(local))):
        assert found("memory-calls-openai", quiet) == []
    [warning] = found("memory-calls-openai", crew_of(pilot(local, memory=Memory(storage=str(tmp_path)).scope("/a"))))
    assert "memory's embedder and memory's model" in warning.message
    crew.kickoff()
    assert "/v1/embeddings" in wire.unserved
