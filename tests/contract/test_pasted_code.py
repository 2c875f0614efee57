"""Pasted code does, in a real kickoff, what its forecast said."""

import pytest
from crewai.tools import BaseTool, tool

import crewviz
from crewviz.analysis.tokens import count_tokens
from tests.support.building import agent, crew_of, task
from tests.support.tool_rounds import rounds_then_answer
from tests.support.wire import prompt_of

PAGE = "The tide at Whitby turns at 06:45, and the harbour office opens soon after. " * 60


class Almanac(BaseTool):
    name: str = "almanac"
    description: str = "Read the almanac."

    def _run(self, query: str) -> str:
        return PAGE


def decorated():
    @tool("almanac")
    def almanac(query: str) -> str:
        """Read the almanac."""
        return PAGE

    return almanac


def answer(request):
    call = "almanac", {"query": "find" if "find job" in prompt_of(request) else "check"}
    return rounds_then_answer(1, "High at noon.", lambda: call)(request)


@pytest.fixture
def paste(wire, wire_is_openai):
    wire.answer = answer
    return lambda crew, forecast: exec(forecast.to_code() * 2, {"crew": crew})


@pytest.mark.parametrize("make_tool", [Almanac, decorated])
def test_one_tasks_tool_results_are_cut(wire, paste, make_tool):
    def build():
        shared = make_tool()
        return crew_of(*(task(name, agent(name, wire.llm(), tools=[shared])) for name in ("find", "check")))

    real = crewviz.record(build())
    forecast = real.what_if(max_tool_result={"find": 200})
    paste(crew := build(), forecast)
    replayed, assumed = (
        crewviz.rehearse(crew, outputs=real),
        crewviz.rehearse(crew, tool_calls=1, tool_result_tokens=900),
    )
    changed = crewviz.record(crew)
    for run, whole in ((changed, count_tokens(PAGE)), (replayed, count_tokens(PAGE)), (assumed, 900)):
        results = [
            sum(each.tokens for each in done.calls[-1].segments if each.kind == "tool_result") for done in run.tasks
        ]
        assert results == pytest.approx([200, whole], rel=0.08)
        if run is not assumed:
            assert forecast.input_tokens == pytest.approx(run.input_tokens, rel=0.005)


def test_one_task_of_a_shared_agent_gets_its_model_also_in_a_copy_of_the_crew(wire, paste):
    crew = crew_of(*(task(name, worker) for worker in [agent(llm=wire.llm())] for name in "abc"))
    paste(crew, crewviz.rehearse(crew).what_if(model={"b": "gpt-4o"}, summary_after={"b": 50}))
    for each in (crew.copy(), crew):
        wire.requests.clear()
        each.kickoff()
        assert [request["model"] for request in wire.requests] == ["gpt-4o-mini", "gpt-4o", "gpt-4o", "gpt-4o-mini"]


@pytest.mark.parametrize("is_managed", [False, True])
def test_a_summary_is_the_size_that_was_forecast(wire, paste, is_managed):
    options = {"process": "hierarchical", "manager_llm": wire.llm()} if is_managed else {}
    crew = crew_of(*(task(name, agent(name, wire.llm(), tools=[Almanac()])) for name in "ab"), **options)
    forecast = crewviz.rehearse(crew).what_if(summary_after={"a": 100})
    paste(crew, forecast)
    ours, theirs = forecast.tasks[1], crewviz.rehearse(crew).tasks[1]
    assert (ours.input_tokens, ours.output_tokens) == pytest.approx(
        (theirs.input_tokens, theirs.output_tokens), rel=0.02
    )
