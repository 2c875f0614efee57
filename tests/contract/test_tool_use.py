"""Assumed tool rounds, their forecast and a replay, each against a recording of real rounds."""

import itertools

import pytest

import crewviz
from crewviz.engine.rehearsal.scripting.filler import filler
from tests.support.building import agent, crew_of, purposes, task
from tests.support.tool_rounds import rounds_then_answer, search_tool

CALLS, SIZE = 4, 300


def researchers(llm):
    searcher = agent("Searcher", llm, tools=[search_tool(SIZE)])
    return crew_of(task("find", searcher), task("check", searcher), task("write", agent("Writer", llm)))


def managed(llm):
    return crew_of(task("find", agent("Searcher", llm)), process="hierarchical", manager_llm=llm)


def delegation(numbers=itertools.count()):  # noqa: B008
    arguments = {"task": f"Look into matter {next(numbers)} for me.", "context": "The reader is new to the coast."}
    return "delegate_work_to_coworker", {**arguments, "coworker": "Searcher"}


@pytest.mark.parametrize("kind", ["tools", "manager"])
def test_assumed_rounds_their_forecast_and_a_replay_all_match_a_recording(wire, kind):
    if kind == "tools":
        build, wire.answer = researchers, rounds_then_answer(CALLS, filler(SIZE, "", "answer"))
    else:
        build, wire.answer = managed, rounds_then_answer(CALLS, filler(SIZE, "", "answer"), delegation)
    real = crewviz.record(build(wire.llm()))
    assert purposes(real.tasks[0]).count("tool_round") == CALLS
    sent, crew = len(wire.requests), build(wire.llm())

    assumed = crewviz.rehearse(crew, output_tokens=SIZE, tool_calls=CALLS, tool_result_tokens=SIZE)
    assert list(map(purposes, assumed.tasks)) == list(map(purposes, real.tasks))
    assert assumed.input_tokens == pytest.approx(real.input_tokens, rel=0.03)

    floor = crewviz.rehearse(crew, output_tokens=SIZE)
    forecast = floor.what_if(tool_calls=CALLS, tool_result_tokens=SIZE)
    assert forecast.input_tokens == pytest.approx(assumed.input_tokens, rel=0.02)
    assert forecast.output_tokens == pytest.approx(assumed.output_tokens, rel=0.03)
    assert assumed.what_if(tool_calls=0).input_tokens == pytest.approx(floor.input_tokens, rel=0.01)

    replay = crewviz.rehearse(crew, outputs=real)
    assert [call.reply for call in replay.calls] == [call.reply for call in real.calls]
    assert replay.input_tokens == pytest.approx(real.input_tokens, rel=0.002)
    assert replay.cost(crewviz.Price(3, 15, 1)) == pytest.approx(real.cost(crewviz.Price(3, 15, 1)), rel=0.002)
    assert len(wire.requests) == sent


def test_a_coworkers_tools_are_forecast(wire):
    searcher = agent("Searcher", wire.llm(), tools=[search_tool(SIZE)])
    crew = crew_of(task("find", searcher), process="hierarchical", manager_llm=wire.llm())
    forecast = crewviz.rehearse(crew).what_if(tool_calls=CALLS)
    assert forecast.input_tokens == pytest.approx(crewviz.rehearse(crew, tool_calls=CALLS).input_tokens, rel=0.03)
