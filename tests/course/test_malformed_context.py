"""CrewAI does not check a `context` that is assigned after the crew is built."""

import pytest
from crewai.flow.flow import Flow, start

import crewviz
from tests.support.building import agent, crew_of, task

VERBS = ["build_graph", "to_mermaid", "rehearse", "record", "check", "explore", "quiz"]
MISTAKES = {
    "one task": (lambda a, c: a, "must be a list, even for one task. Put “a” in square brackets."),
    "a name": (lambda a, c: "a", "“a” is text"),
    "names": (lambda a, c: ["a"], "“a” is text"),
    "a tuple": (lambda a, c: (a,), "is of type tuple"),
    "an agent": (lambda a, c: [a.agent], "holds a value of type Agent"),
    "a position": (lambda a, c: 1, "is of type int"),
    "a later task": (lambda a, c: [c], "lists “c”, which runs after it"),
}
SCRIPT = """
from crewai import Agent, Crew, Task
guide = Agent(role="Guide", goal="Explain", backstory="Knows the coast.")
a, b = (Task(name=name, description=name, expected_output="Notes", agent=guide) for name in "ab")
crew = Crew(agents=[guide], tasks=[a, b])
b.context = a
crew.kickoff()
"""


def miswired(mistake, llm):
    worker = agent(llm=llm)
    crew = crew_of(*(task(name, worker) for name in "abc"))
    crew.tasks[1].context = MISTAKES[mistake][0](crew.tasks[0], crew.tasks[2])
    return crew


@pytest.mark.parametrize("mistake", MISTAKES)
def test_every_verb_gives_the_same_error_and_sends_nothing(mistake, wire):
    crew, messages = miswired(mistake, wire.llm()), set()
    for verb in VERBS:
        with pytest.raises(crewviz.InputError) as caught:
            getattr(crewviz, verb)(crew)
        messages.add(str(caught.value))
    [message] = messages
    assert message.startswith("The `context` of “b” ") and MISTAKES[mistake][1] in message
    assert wire.requests == []


def test_a_project_on_disk(tmp_path):
    (tmp_path / "main.py").write_text(SCRIPT)
    with pytest.raises(crewviz.CrewvizError, match="The `context` of “b” must be a list, even for one task"):
        crewviz.rehearse(tmp_path)


def test_a_crew_inside_a_flow(wire):
    class Tour(Flow):
        @start()
        def plan(self):
            return miswired("names", wire.llm()).kickoff()

    with pytest.raises(crewviz.CrewvizError, match="The `context` of “b” must be a list of tasks"):
        crewviz.rehearse(Tour)
    assert wire.requests == []


def test_a_kickoff_that_crewai_gets_through_is_still_recorded(wire):
    with crewviz.recording() as runs:
        miswired("a tuple", wire.llm()).kickoff()
    assert [len(run.calls) for run in runs] == [3]
