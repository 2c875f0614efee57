"""`tool_calls` and `tool_result_tokens`, and the floor that stands without them."""

import json

import pytest
from crewai import LLM
from crewai.tools import tool

import crewviz
from crewviz.cli import main
from tests.support.building import Ranking, agent, chain, crew_of, lookup_tool, purposes, segments, task
from tests.support.tool_rounds import rounds_then_answer, search_tool


def searching(llm="gpt-4o-mini", tools=None, **options):
    searcher = agent("Searcher", llm, tools=tools or [lookup_tool()], **options)
    return crew_of(task("a", searcher), task("b", searcher), task("c", agent("Writer", llm)))


def result_sizes(task_run):
    return [segment.tokens for segment in segments(task_run.calls[-1], "tool_result")]


def test_each_task_may_have_its_own_setting_and_no_real_tool_runs():
    used = []
    crew = searching(tools=[lookup_tool(used), search_tool(5, used=used)])
    run = crewviz.rehearse(crew, tool_calls={"a": 3, crew.tasks[1]: 1}, tool_result_tokens={0: 70}, run_tools=True)
    assert list(map(result_sizes, run.tasks)) == [[70] * 3, [200], []]
    assert [call.reply.partition("(")[0] for call in run.tasks[0].calls[:3]] == ["lookup", "search", "lookup"]
    assert used == []
    assert not any("floor" in note for note in run.notes)


def test_a_script_with_tool_calls_wins_and_a_scripted_answer_comes_after_the_rounds():
    outputs = {"a": [crewviz.ToolCall("lookup", {"query": "x"}, 9), "Found."], "b": "Checked."}
    run = crewviz.rehearse(searching(), outputs=outputs, tool_calls=2)
    assert [(result_sizes(each), each.output) for each in run.tasks[:2]] == [([9], "Found."), ([200, 200], "Checked.")]


def test_a_tool_with_no_arguments_is_not_stopped_as_a_repeat():
    @tool("clock")
    def clock() -> str:
        """Tell the time."""

    run = crewviz.rehearse(searching(tools=[clock]), tool_calls=6, tool_result_tokens={"a": 30, "b": 50})
    assert list(map(result_sizes, run.tasks[:2])) == [[30] * 6, [50] * 6]


def test_max_iter_limits_the_rounds():
    crew = searching(max_iter=3)
    run = crewviz.rehearse(crew, tool_calls=9, tool_result_tokens=900)
    assert result_sizes(run.tasks[0]) == [900] * 3
    assert "a made 3 tool calls, since its agent's max_iter allows no more." in run.notes
    forecast = crewviz.rehearse(crew).what_if(tool_calls=9, tool_result_tokens=900)
    assert forecast.input_tokens == pytest.approx(run.input_tokens, rel=0.03)


def text_tools():
    return searching(crewviz.ScriptedLLM(function_calling=False))


def typed():
    return crew_of(task("a", agent(tools=[lookup_tool()]), output_pydantic=Ranking))


def managed_tool_users():
    tasks = task("a", agent("Searcher", tools=[lookup_tool()])), task("b", agent("Writer", backstory="Writes. " * 60))
    return crew_of(*tasks, process="hierarchical", manager_llm="gpt-4o")


def peers():
    return crew_of(task("a", agent("Lead", allow_delegation=True)), task("b", agent("Aide", tools=[lookup_tool()])))


@pytest.mark.parametrize("build", [searching, text_tools, typed, managed_tool_users, peers])
def test_a_forecast_matches_the_rehearsal_from_any_start(build):
    settings = [{"tool_calls": calls, "tool_result_tokens": size} for calls, size in ((0, 200), (2, 40), (7, 600))]
    runs = [crewviz.rehearse(build(), **setting) for setting in settings]
    for start in runs:
        for setting, run in zip(settings, runs, strict=True):
            forecast = start.what_if(**setting)
            assert forecast.input_tokens == pytest.approx(run.input_tokens, rel=0.015)
            assert forecast.cost(crewviz.Price(1, 4)) == pytest.approx(run.cost(crewviz.Price(1, 4)), rel=0.015)


def test_context_is_forecast_in_each_new_round():
    crew = searching()
    forecast = crewviz.rehearse(crew).what_if(tool_calls=3, output_tokens={"a": 2000})
    assert forecast.input_tokens == pytest.approx(
        crewviz.rehearse(crew, outputs={"a": 2000}, tool_calls=3).input_tokens, rel=0.01
    )


def test_with_no_calls_the_figures_are_a_floor(tmp_path, capsys):
    run = crewviz.rehearse(searching())
    example = run.what_if(tool_calls=3, tool_result_tokens=1000)
    assert f"With 3 calls of 1,000 tokens each, the run would send {example.input_tokens:,} input" in run.notes[0]
    assert run.notes[0] in run.cost_report().notes
    assert "≥ $" in run.cost_report()._repr_html_()
    assert run.what_if(context={"c": []}).cost_report().is_floor
    assert not example.cost_report().is_floor
    assert example.cost_report().notes[0] == "Tool use is assumed: 3 calls of 1,000 tokens in “a” and “b”."

    run.save(tmp_path / "run.json")
    assert main(["check", str(tmp_path / "run.json"), "--max-input-tokens", "5000", "--format", "json"]) == 2
    result = json.loads(capsys.readouterr().out)
    [gap] = result["not_checked"]
    assert (result["lower_bound"], gap["code"]) == (True, "max-input-tokens")
    assert f"{example.input_tokens:,} input tokens, over the budget" in gap["reason"]


def test_a_recording_and_a_crew_with_no_tools_are_no_floor(wire):
    real = crewviz.record(searching(wire.llm()))
    for run in (real, crewviz.rehearse(searching(), outputs=real), crewviz.rehearse(chain())):
        assert not run.cost_report().is_floor
        assert not any("floor" in note for note in run.notes)


def test_the_command_line_takes_the_setting(tmp_path, capsys):
    (tmp_path / "main.py").write_text(
        "from crewai import Agent, Crew, Task\nfrom crewai.tools import tool\n"
        "@tool\ndef search(query: str) -> str:\n    'Search.'\n"
        "guide = Agent(role='Guide', goal='Help', backstory='Local', tools=[search], llm='gpt-4o-mini')\n"
        "Crew(agents=[guide], tasks=[Task(name='a', description='Do', expected_output='It', agent=guide)]).kickoff()\n"
    )
    check = ["check", str(tmp_path), "--max-input-tokens", "5000", "-q"]
    assert main(check) == 2
    assert "Set `--tool-calls` and `--tool-result-tokens`" in capsys.readouterr().out
    assert main([*check, "--tool-calls", "a=4", "--tool-result-tokens", "2000"]) == 1
    assert main([*check, "--tool-calls", "a=4", "--tool-calls", "2"]) == 2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tool_calls": -1}, "whole number from 0"),
        ({"tool_calls": True}, "whole number"),
        ({"tool_calls": "4"}, "whole number"),
        ({"tool_calls": [1, 2]}, "dict of them by task"),
        ({"tool_result_tokens": 0}, "whole number from 1"),
        ({"tool_calls": {"c": 2}}, "“c”, which has no tools"),
        ({"tool_calls": {"d": 2}}, "no task 'd'"),
        ({"tool_calls": {"a": 2, 0: 1}}, "twice"),
    ],
)
def test_a_bad_setting_is_refused(options, complaint):
    crew = searching()
    with pytest.raises(crewviz.InputError, match=complaint):
        crewviz.rehearse(crew, **options)
    with pytest.raises(crewviz.InputError, match=complaint):
        crewviz.rehearse(crew).what_if(**options)


def test_a_result_that_crewai_swaps_for_a_preview_is_noted_and_repeatable():
    first, second = (crewviz.rehearse(searching(), tool_calls={"a": 2}, tool_result_tokens=40_000) for _ in range(2))
    assert max(result_sizes(first.tasks[0])) < 1000
    assert any("A tool result in a was over a quarter" in note for note in first.notes)
    assert first.calls == second.calls
    forecast = crewviz.rehearse(searching()).what_if(tool_calls=2, tool_result_tokens=40_000)
    assert any("preview" in note for note in forecast.notes)


@pytest.mark.parametrize("setting", ["max_tokens", "max_completion_tokens"])
def test_max_tokens_caps_filler_but_not_given_text(setting):
    run = crewviz.rehearse(chain(2, LLM(model="gpt-4o-mini", **{setting: 60})), outputs={"b": "word " * 100})
    assert [each.output_tokens for each in run.tasks] == [60, 101]
    assert run.notes == ("Filler was cut to 60 tokens, the max_tokens of gpt-4o-mini.",)


def lever(run):
    return next((found.message for found in crewviz.check(run) if found.code == "biggest-lever"), None)


def test_the_biggest_lever_is_named_in_dollars(wire):
    run = crewviz.rehearse(searching(), tool_calls=4, tool_result_tokens=2000)
    assert lever(run).startswith(f"The biggest lever is tool results: $0.0060 of the run's ${run.cost():.4f} (")
    assert "is context" in lever(
        crewviz.rehearse(searching(), tool_calls=4, tool_result_tokens=2000, outputs={0: 10_000})
    )
    assert "is memory" in lever(crewviz.rehearse(chain(2, memory=True, name="tides")))
    assert lever(crewviz.rehearse(chain())) is None

    wire.answer, wire.reports_usage = rounds_then_answer(1, "Done."), False
    tools = [search_tool(5, name) for name in ("search", *(f"spare_{number}" for number in range(9)))]
    real = crewviz.record(searching(wire.llm(), tools))
    assert purposes(real.tasks[0]) == ["task", "tool_round"]
    spare = sum(each.tokens for call in real.calls for each in segments(call, "tools") if "spare" in each.text)
    assert f"is tools that were never used: ${spare * 0.15e-6:.5f} of" in lever(real)
    assert lever(crewviz.rehearse(searching(tools=tools))) is None
