"""What the lessons say in passing, with no cell to show it, held against the requests that CrewAI sends."""

import pytest
from crewai import Crew

import crewviz
from tests.support.building import Ranking, agent, crew_of, lookup_tool, segments, task
from tests.support.wire import prompt_of

SPACED = '{ "best":   "cove", "score": 1.0 }'


def second_prompt(wire, first, **options):
    wire.answer = lambda request: SPACED
    crew_of(first, task("b", agent("Second", wire.llm())), **options).kickoff()
    return prompt_of(wire.requests[-1])


@pytest.mark.parametrize("tools", [False, True])
def test_a_typed_answer_travels_as_written_only_with_tools(wire, tools):
    worker = agent(llm=wire.llm(), tools=[lookup_tool()] * tools)
    prompt = second_prompt(wire, task("a", worker, output_pydantic=Ranking))
    assert (SPACED if tools else '{"best":"cove","score":1.0}') in prompt


def edit_the_object(output):
    output.pydantic.best = "harbour"


def test_an_edit_to_the_object_does_not_travel(wire):
    prompt = second_prompt(wire, task("a", agent(llm=wire.llm()), output_pydantic=Ranking, callback=edit_the_object))
    assert "cove" in prompt and "harbour" not in prompt


def test_an_edit_to_a_later_description_does(wire):
    worker = agent(llm=wire.llm())
    first, second = task("a", worker), task("b", worker)
    first.callback = lambda output: setattr(second, "description", "Do the b job. Mind the tide.")
    crew_of(first, second).kickoff()
    assert "Mind the tide." in prompt_of(wire.requests[-1])


def test_verbose_sends_nothing_more(wire):
    for verbose in (True, False):
        crew_of(task("a", agent(llm=wire.llm(), verbose=verbose)), verbose=verbose).kickoff()
    assert wire.requests[0] == wire.requests[1]


@pytest.mark.parametrize(("names", "shared"), [((), True), (("Inn", "Shop"), False)])
def test_only_unnamed_crews_read_each_others_records(names, shared):
    def build(number):
        worker = agent()
        return Crew(
            agents=[worker], tasks=[task("a", worker)], memory=True, **({"name": names[number]} if names else {})
        )

    first = crewviz.rehearse(build(0), outputs={0: "The a job is done."})
    second = crewviz.rehearse(build(1), memory_from=first)
    assert bool(segments(second.tasks[0].first_prompt, "memory")) == shared


@pytest.mark.parametrize("subject", ["walnuts", "bicycles"])
def test_memory_is_searched_with_the_description(subject):
    worker = agent()
    crew = crew_of(task("a", worker), task("b", worker, description=subject, context=[]), memory=True)
    run = crewviz.rehearse(crew, outputs={0: "Count walnuts. Count bicycles."})
    assert subject in segments(run.tasks[1].first_prompt, "memory")[0].text
