"""Pasted Python leaves the user's names alone, adds up with other pastes, and does what was forecast."""

import json

import pytest
from crewai.flow.flow import Flow, start

import crewviz
from crewviz import InputError, ToolCall
from tests.support.building import agent, chain, crew_of, lookup_tool, task
from tests.support.random_changes import PROSE


def paste(crew, *forecasts):
    for forecast in forecasts:
        exec(forecast.to_code(), {"crew": crew})
    return crew


def sources(crew):
    run = crewviz.rehearse(crew)
    return [[source for source, _ in run.graph.in_edges(position)] for position in range(len(run.tasks))]


def test_a_summary_does_not_get_the_tools_of_the_task_before_it():
    crew = crew_of(*(task(name, worker) for worker in [agent(tools=[lookup_tool()])] for name in "abc"))
    options = {"tool_calls": 4, "tool_result_tokens": 450}
    forecast = crewviz.rehearse(crew, **options).what_if(summary_after={"b": 200})
    changed = crewviz.rehearse(paste(crew, forecast), **options)
    assert [call.purpose for call in changed.task("summary_after_b").calls] == ["task"]
    assert forecast.input_tokens == changed.input_tokens


def test_a_manager_delegates_a_summary_as_it_does_every_task():
    crew = chain(2, process="hierarchical", manager_llm="gpt-4o")
    forecast = crewviz.rehearse(crew, tool_calls=2).what_if(summary_after={"a": 100})
    changed = crewviz.rehearse(paste(crew, forecast), tool_calls=2)
    assert len(forecast.tasks[1].calls) == len(changed.tasks[1].calls) == 5
    assert forecast.cost() == pytest.approx(changed.cost(), rel=0.01)
    assert any("The manager gets" in note for note in forecast.notes)


def test_a_lone_agent_does_not_start_to_delegate_to_the_summariser():
    crew = crew_of(*(task(name, worker) for worker in [agent(allow_delegation=True)] for name in "ab"))
    forecast = crewviz.rehearse(crew, tool_calls=2).what_if(summary_after={"a": 100})
    assert crewviz.rehearse(paste(crew, forecast), tool_calls=2).input_tokens == forecast.input_tokens
    assert "Turn off allow_delegation" in forecast.to_code("yaml")


def test_no_variable_is_set():
    worker = agent(tools=[lookup_tool()])
    crew = crew_of(*(task(name, worker) for name in ("inputs", "task", "Task", "own")))
    change = {
        "context": {3: "all_prior", 2: [0]},
        "summary_after": {0: 50},
        "model": {1: "gpt-4o"},
        "max_tool_result": 9,
    }
    names = dict.fromkeys(["inputs", "task", "Task", "own", "agent", "each", "LLM", "re"], "mine") | {"crew": crew}
    after = dict(names)
    exec(crewviz.rehearse(crew).what_if(**change).to_code(), after)
    assert after.keys() - names.keys() == {"__builtins__"} and all(after[name] is names[name] for name in names)


@pytest.mark.parametrize("names", ["abcd", [None] * 4, "aaaa"])
def test_pastes_from_one_run_add_up(names):
    worker = agent()
    crew = crew_of(*(task(name, worker, description=f"Job {at}.") for at, name in enumerate(names)))
    run = crewviz.rehearse(crew)
    paste(crew, run.what_if(summary_after={0: 300}), run.what_if(context={3: [2]}))
    assert sources(crew) == [[], [0], [1], [1, 2], [3]]
    # The same summary at another size takes the first one's place, also where this paste does not rewire.
    paste(crew, run.what_if(summary_after={0: 40}, context={2: [1]}), run.what_if(summary_after={2: 60}))
    assert sources(crew) == [[], [0], [1], [2], [0, 2, 3], [4]]
    assert [each.output_tokens for each in crewviz.rehearse(crew).tasks] == [500, 40, 500, 500, 60, 500]
    assert len(crew.agents) == 3


def test_a_forecast_of_a_crew_that_was_pasted_into_holds():
    crew = chain(4)
    paste(crew, crewviz.rehearse(crew).what_if(summary_after={"a": 100}, model={"b": "gpt-4o"}))
    forecast = crewviz.rehearse(crew).what_if(summary_after={"a": 50}, model={"c": "gpt-4.1"}, context={"d": ["c"]})
    changed = crewviz.rehearse(paste(crew, forecast, forecast))
    assert [each.calls[0].model for each in changed.tasks][-3:] == ["gpt-4o", "gpt-4.1", "gpt-4o-mini"]
    assert forecast.cost() == pytest.approx(changed.cost(), rel=0.005)


def test_a_pasted_size_holds_against_outputs_and_a_replay(wire):
    wire.answer = lambda request: PROSE * 20
    crew = chain(3, wire.llm())
    real = crewviz.record(crew)
    forecast = real.what_if(output_tokens={"a": 50})
    paste(crew, forecast)
    for outputs in (real, dict.fromkeys("abc", PROSE * 20)):
        changed = crewviz.rehearse(crew, outputs=outputs)
        assert changed.input_tokens == pytest.approx(forecast.input_tokens, abs=4)
        assert any("size that pasted code set" in note for note in changed.notes)


def test_in_a_flow_a_name_means_every_kickoff():
    def flow(code=""):
        class Rounds(Flow):
            @start()
            def work(self):
                for crew in (chain(3), chain(3), crew_of(task("other", agent()))):
                    exec(code, {"crew": crew})
                    crew.kickoff()

        return Rounds

    run = crewviz.rehearse(flow())
    forecast = run.what_if(context={"c": ["b"]}, summary_after={"a": 50}, model={"b": "gpt-4o"})
    changed = crewviz.rehearse(flow(forecast.to_code()))
    assert [each.name for each in changed.tasks] == [*["a", "summary_after_a", "b", "c"] * 2, "other"]
    assert forecast.cost() == pytest.approx(changed.cost(), rel=0.005)
    assert forecast.to_code("yaml").count("\nc:") == 1
    assert any("1 other kickoff, left as before" in note for note in run.what_if(context={2: [1]}).notes)


def test_the_change_comes_back_as_plain_data():
    crew = crew_of(task("a", agent(tools=[lookup_tool()])), task("b", agent("Other")))
    run = crewviz.rehearse(crew, outputs={"a": [ToolCall("lookup", {"query": "q"}, 900), 50]})
    given = {"context": {"b": []}, "model": {"a": "gpt-4o"}, "max_tool_result": 600, "summary_after": {0: 20}}
    forecast = run.what_if(**given)
    assert forecast.change == given and run.what_if().change == {}
    forecast.change["model"].clear()
    assert run.what_if(**forecast.change).cost() == forecast.cost()
    assert json.dumps(run.what_if(context={crew.tasks[1]: (crew.tasks[0],)}).change) == '{"context": {"1": [0]}}'


def test_an_unknown_model_has_no_price_until_one_is_given():
    forecast = crewviz.rehearse(chain(2)).what_if(model={"a": "acme/tiny"})
    assert forecast.cost() is None and forecast.cost({"tiny": crewviz.Price(1, 1)}) > 0


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"model": ""}, "model needs a name"),
        ({"model": {"a": 4}}, "model needs a name"),
        ({"max_tool_result": 0}, "1 or more"),
        ({"max_tool_result": {"a": 100}}, "has no tools"),
    ],
)
def test_bad_levers_are_refused(change, complaint):
    with pytest.raises(InputError, match=complaint):
        crewviz.rehearse(chain(2)).what_if(**change)


def test_memory_and_a_judge_follow_the_model_as_on_the_wire(wire, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", wire.llm().base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    wire.answer = lambda request: '{"valid": true, "feedback": null, "memories": []}'
    embedder = {"provider": "openai", "config": {"api_key": "unused", "api_base": wire.llm().base_url}}
    crew = crew_of(task("a", agent(llm=wire.llm()), guardrail="Be polite."), memory=True, embedder=embedder)
    forecast = crewviz.rehearse(crew).what_if(model="gpt-4.1")
    rehearsed, real = crewviz.rehearse(paste(crew, forecast)), crewviz.record(crew)
    assert {"task", "guardrail", "memory"} <= {call.purpose for call in real.calls}
    for calls in (forecast.sizes.calls, rehearsed.calls, real.calls):
        assert {call.model for call in calls} == {"gpt-4.1"}
