"""Tool rounds on the bars, the headline's setting for them, and what a provider adds to each call."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest

import crewviz
from crewviz.model.calls import Usage
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.what_if_panel import WhatIf
from crewviz.render.theme import TASK_COLOURS
from tests.support import building
from tests.support.pictures import arcs, chain_run, heights, panel, report_page, stacks, story, words
from tests.support.provider_wire import ProviderWire
from tests.support.sample_traces import edited
from tests.support.showcase import chain, tool_crew
from tests.widgets.test_explorer import ask


@pytest.fixture(scope="module")
def run():
    return crewviz.rehearse(tool_crew(), tool_calls=4, tool_result_tokens=450)


def test_each_round_is_a_pale_block_under_a_solid_one(run):
    calls, blocks = run.task("research").calls, stacks(run.figure())[0][-8:]
    pale, solid = blocks[::2], blocks[1::2]
    assert [height for _, height, _ in pale] == [call.input_tokens for call in calls[:-1]]
    assert [low[1] + high[1] for low, high in zip(pale, solid, strict=True)] == [c.input_tokens for c in calls[1:]]
    assert all(colour.startswith("rgba") for *_, colour in pale) and all(c.startswith("#") for *_, c in solid)
    assert sum(heights(run.figure()).values()) == run.input_tokens


def test_play_brings_the_rounds_one_after_another_and_says_why_they_cost(run):
    moves = ExplorerPage(run._trace).answer("scene/800/full")["moves"]["0"]
    assert [move["text"].partition(":")[0] for move in moves] == [f"round {number}" for number in (1, 2, 3, 4)]
    assert all(one["end"] <= other["start"] + 0.002 for one, other in pairwise(moves))
    again = sum(call.input_tokens for call in run.task("research").calls[:-1])
    assert f"send {again:,} again" in story(run, "all")[0] and "square" in story(run, "all")[0]
    assert "round" not in story(run, "all")[1]


def test_what_if_keeps_the_rounds_and_shrinks_what_they_send_again(run):
    scene = WhatIf(ExplorerPage(run._trace)).view(2, {"name": "mode", "value": "none"}, 800, False)["scene"]
    before, after = stacks(run.figure())[2][-8:], stacks(scene)[2][-8:]
    assert [block[1] for block in after[1::2]] == [block[1] for block in before[1::2]]
    assert all(new[1] < old[1] - 900 for new, old in zip(after[::2], before[::2], strict=True))
    assert sum(heights(scene).values()) == run.what_if(context={2: []}).input_tokens


def test_unused_tools_make_every_figure_a_floor(tmp_path):
    run = crewviz.rehearse(tool_crew())
    run.to_html(tmp_path / "report.html", include_text=False)
    head = report_page(tmp_path / "report.html")["head"]
    assert len(re.findall("≥ ", words(head))) >= 3 and "data-assume" not in head
    for shown in (words(head), words(run._repr_html_())):
        assert f"≥ {run.input_tokens:,} input tokens, if no tool is called" in shown
        assert run.notes[-1].replace("`", "")[:60] in shown


def test_the_headline_rehearses_again_and_keeps_its_setting(run):
    explorer = crewviz.explore(tool_crew(), tool_calls={"research": 1, "fact_check": 3})
    assert "1 to 3" in explorer._page["head"]
    ask(explorer, assume={"tool_calls": "4"})
    ask(explorer, assume={"tool_result_tokens": "450"})
    ask(explorer, rehearse={})
    assert explorer.run.input_tokens == run.input_tokens and "≥" not in explorer._page["head"]
    assert "error" in ask(explorer, assume={"tool_calls": "-1"}) and explorer.run.input_tokens == run.input_tokens


def test_the_setting_is_a_control_only_where_there_are_tools_and_a_crew(run):
    assert "tool user" not in crewviz.explore(chain(2))._page["head"]
    head = crewviz.explore(run)._page["head"]
    assert "if each tool user makes 4 calls of 450" in head and "data-assume" not in head


def test_cache_breakpoints_writes_and_reasoning_are_shown():
    trace = chain_run(3)._trace
    call = replace(trace.tasks[0].calls[0], cache_breakpoints=(0,), usage=Usage(3000, 900, 1200, 1100, 640))
    run = crewviz.Run(edited(trace, tasks=(replace(trace.tasks[0], calls=(call,)), *trace.tasks[1:])))
    system = sum(segment.tokens for segment in call.segments if segment.message == 0)
    assert f"cache breakpoint · {system} tokens to here user message" in panel(run, "prompt/0/first")
    assert "3,000 in (1,200 cached, 1,100 written to the cache), 900 out (640 reasoning)" in panel(run, "calls/0")
    assert "cache" not in panel(run, "prompt/1/first") + panel(run, "calls/1")


def test_auto_chain_is_a_flow_between_tasks_that_list_no_context():
    with ProviderWire() as server:
        worker = building.agent(llm=server.llm("responses", auto_chain=True))
        run = crewviz.record(building.crew_of(*(building.task(name, worker, context=[]) for name in "abc")))
    figure = run.figure()
    assert arcs(figure, "chain") == [(0, 1), (0, 2), (1, 2)]
    assert [colour for *_, colour in stacks(figure)[2][-2:]] == list(TASK_COLOURS[:2])
    for lens in ("all", "context"):
        assert "auto_chain brings in the calls of a and b" in story(run, lens)[2]
        assert "gets no earlier output" not in story(run, lens)[2]
    assert "from 1 a · auto_chain" in panel(run, "prompt/2/first")
    assert "inherits through auto_chain 1 a" in panel(run, "lens/context/2")
    assert {each["route"] for each in crewviz.quiz(run)._sheet["questions"][1]["arrivals"]} == {"chain"}
