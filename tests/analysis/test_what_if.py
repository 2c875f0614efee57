"""A forecast is held against a rehearsal of the very code that it gives to paste."""

import json
import re

import pytest
import yaml
from crewai import Agent, Crew, PlanningConfig, Process, Task
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import tool
from pydantic import BaseModel

import crewviz
from crewviz import InputError, Price, ToolCall
from tests.support.building import chain as short_chain
from tests.support.random_changes import TOLERANCE, miss


@tool("look_up")
def look_up(query: str) -> str:
    """Look a thing up."""
    return query


@tool("weigh")
def weigh(thing: str, unit: str) -> str:
    """Weigh a thing in the unit given."""
    return thing


class Note(BaseModel):
    title: str
    body: str


def make_task(name, condition=None, agent_tools=(), **options):
    agent = Agent(
        role=f"Maker of {name}", goal="Do well", backstory="Careful.", llm="gpt-4o-mini", tools=[*agent_tools]
    )
    options = {"name": name, "description": f"Work on {name}.", "expected_output": "Notes.", "agent": agent, **options}
    return ConditionalTask(condition=condition, **options) if condition else Task(**options)


def make_crew(*tasks, **options):
    return Crew(agents=[task.agent for task in tasks], tasks=list(tasks), **options)


def changed(crew, forecast):
    """Apply the pasted code, and have CrewAI validate the result."""
    exec(forecast.to_code("python"), {"crew": crew})
    Crew(agents=crew.agents, tasks=crew.tasks)
    return crew


def assert_matches(forecast, run):
    assert [task.name for task in forecast.tasks] == [task.name for task in run.tasks]
    for figure in ("input_tokens", "output_tokens"):
        expected = [getattr(task, figure) for task in run.tasks]
        assert [getattr(task, figure) for task in forecast.tasks] == pytest.approx(expected, rel=0.01)
    assert forecast.cost() == pytest.approx(run.cost(), rel=0.01)


# Seeds 17 and 18 are Flows with memory in each kickoff, which are slow. `make stress` runs them.
@pytest.mark.parametrize("seed", [*range(17), *range(19, 26), 93, 264, 274, 286, 403])
def test_a_random_forecast_is_what_its_pasted_code_gives(seed):
    assert miss(seed) <= TOLERANCE


def rejects_once():
    verdicts = iter([False, True] * 2)
    return lambda output: (True, output.raw) if next(verdicts) else (False, "Again.")


def append_footer(output):
    output.raw += "\n\nChecked by the desk, with no remarks."


@pytest.mark.parametrize("had_context", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"guardrail": rejects_once()},
        lambda: {"guardrail": "It must be polite."},
        lambda: {"callback": append_footer},
        lambda: {"output_pydantic": Note},
        lambda: {"markdown": True},
        lambda: {"tools": [weigh], "agent_tools": [look_up]},
    ],
    ids=["retry", "judge", "callback", "schema", "markdown", "own tools"],
)
def test_forecasts_hold_around_a_special_task(options, had_context):
    special = make_task("special", **options(), **({} if had_context else {"context": []}))
    crew = make_crew(make_task("a"), make_task("b"), special, make_task("end"))
    forecast = crewviz.rehearse(crew, run_callbacks=True).what_if(
        context={special: ["b"]}, output_tokens={special: 900}, summary_after={special: 50}
    )
    outputs = {"special": 900, "summary_after_special": 50}
    assert_matches(forecast, crewviz.rehearse(changed(crew, forecast), outputs=outputs, run_callbacks=True))


@pytest.mark.parametrize("had_context", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"planning": True},
        lambda: {"knowledge_sources": [StringKnowledgeSource(content="Bikes are fast.")]},
        lambda: {"llm": "o1-mini", "tools": [look_up]},
    ],
    ids=["planning", "knowledge", "text tools"],
)
def test_forecasts_hold_around_a_special_agent(options, had_context):
    agent = Agent(role="Special", goal="Do well", backstory="Careful.", **{"llm": "gpt-4o-mini", **options()})
    special = make_task("special", agent=agent, **({} if had_context else {"context": []}))
    crew = make_crew(make_task("a"), make_task("b"), special, make_task("end"))
    forecast = crewviz.rehearse(crew).what_if(context={special: ["b"]}, summary_after={special: 50})
    rehearsed = crewviz.rehearse(changed(crew, forecast), outputs={"summary_after_special": 50})
    assert forecast.input_tokens == pytest.approx(rehearsed.input_tokens, rel=0.01)


def test_forecasts_count_the_calls_that_memory_makes():
    crew = make_crew(*map(make_task, "abc"), memory=True)
    forecast = crewviz.rehearse(crew).what_if(output_tokens={"b": 1500}, summary_after={"a": 100})
    rehearsed = crewviz.rehearse(changed(crew, forecast), outputs={"b": 1500, "summary_after_a": 100})
    assert forecast.input_tokens == pytest.approx(rehearsed.input_tokens, rel=0.01)


@pytest.mark.parametrize("anchors", ["a", "b", "c", "ac"])
def test_a_summary_lengthens_the_crews_planning_call(anchors):
    crew = make_crew(
        make_task("a", agent_tools=[look_up]), make_task("b", tools=[weigh]), make_task("c"), planning=True
    )
    forecast = crewviz.rehearse(crew).what_if(summary_after=dict.fromkeys(anchors, 50))
    rehearsed = crewviz.rehearse(changed(crew, forecast), outputs={f"summary_after_{name}": 50 for name in anchors})
    assert_matches(forecast, rehearsed)
    assert forecast.input_tokens == pytest.approx(rehearsed.input_tokens, rel=0.01)
    assert forecast.output_tokens == pytest.approx(rehearsed.output_tokens, rel=0.01)


def test_forecasts_hold_for_a_manager_who_delegates():
    crew = make_crew(*map(make_task, "abc"), process=Process.hierarchical, manager_llm="gpt-4o")
    outputs = {"c": [crewviz.Delegate("Maker of c", "Check it."), 300]}
    forecast = crewviz.rehearse(crew, outputs=outputs).what_if(context={"c": ["a"]}, summary_after={"a": 40})
    assert_matches(forecast, crewviz.rehearse(changed(crew, forecast), outputs={**outputs, "summary_after_a": 40}))


def test_the_naive_estimate_is_a_rehearsal_with_no_context():
    def run(**options):
        crew = make_crew(*(make_task(name, tools=[look_up], **options) for name in "abc"))
        return crewviz.rehearse(crew, outputs={"c": [ToolCall("look_up", {"query": "x"}, result="Found."), 100]})

    assert run().cost_report().naive.input_tokens == pytest.approx(run(context=[]).input_tokens, rel=0.01)


def test_a_listed_task_that_was_skipped_or_never_ran_adds_nothing():
    outside, skipped = make_task("outside"), make_task("skipped", condition=lambda output: False)
    crew = make_crew(make_task("a"), skipped, make_task("end", context=[outside]))
    forecast = crewviz.rehearse(crew, run_callbacks=True).what_if(context={"end": ["outside-1", "skipped", "a"]})
    assert [piece.source for piece in forecast.tasks[2].context] == [0]
    assert_matches(forecast, crewviz.rehearse(changed(crew, forecast), run_callbacks=True))
    assert crew.tasks[2].context[0] is outside


@pytest.fixture(scope="module")
def parallel_run():
    tasks = [make_task("a"), make_task("b", async_execution=True), make_task("c", async_execution=True), make_task("d")]
    return crewviz.rehearse(make_crew(*tasks))


@pytest.mark.parametrize(("reader", "source", "reason"), [(0, 3, "future task"), (2, 1, "async")])
def test_wiring_is_refused_where_crewai_refuses_it(parallel_run, reader, source, reason):
    with pytest.raises(InputError, match=reason):
        parallel_run.what_if(context={reader: [source]})
    tasks = [make_task(name, async_execution=name in "bc") for name in "abcd"]
    tasks[reader].context = [tasks[source]]
    with pytest.raises(ValueError, match=reason):
        make_crew(*tasks)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"context": {"d": ["d"]}}, "its own context"),
        ({"context": {"d": "a"}}, "list of tasks"),
        ({"context": {"d": ["z"]}}, "no task 'z'"),
        ({"context": ["d"]}, "must be a dict"),
        ({"context": {"d": [], 3: []}}, "twice"),
        ({"output_tokens": {"a": -5}}, "0 or more"),
        ({"output_tokens": {"a": True}}, "whole number"),
        ({"summary_after": {"a": 0}}, "1 or more"),
    ],
)
def test_bad_changes_are_refused(parallel_run, change, complaint):
    with pytest.raises(InputError, match=complaint):
        parallel_run.what_if(**change)


def test_no_change_forecasts_the_run_itself(parallel_run):
    forecast = parallel_run.what_if()
    assert (forecast.input_tokens, forecast.cost(Price(3, 15))) == (
        parallel_run.input_tokens,
        parallel_run.cost(Price(3, 15)),
    )
    assert "not the quality" in forecast.notes[0]


def test_a_saved_run_gives_the_same_forecast(parallel_run, tmp_path):
    parallel_run.save(tmp_path / "run.json")
    change = {"context": {"b": ["a"]}, "summary_after": {"c": 80}}
    assert crewviz.load_run(tmp_path / "run.json").what_if(**change).tasks == parallel_run.what_if(**change).tasks


@pytest.mark.parametrize("name", ["plain", "no", "class", "crew", 'two\nlines: "x" # \u2028', "研究 🚲"])
def test_every_language_states_the_same_change(name):
    crew = make_crew(make_task(name), make_task("middle"), make_task("end"))
    forecast = crewviz.rehearse(crew).what_if(context={"end": [0]}, summary_after={0: 40}, output_tokens={0: 10})
    summary = forecast.tasks[1].name
    expected = {summary: [name], "middle": [summary], "end": [summary]}

    assert {key: task["context"] for key, task in yaml.safe_load(forecast.to_code("yaml")).items()} == expected
    entries = re.sub(r"(?m)^//.*$", "", forecast.to_code("jsonc")).strip().rstrip(",")
    assert {task["name"]: task["context"] for task in json.loads(f"[{entries}]")} == expected
    assert {task.name: [other.name for other in task.context] for task in changed(crew, forecast).tasks[1:]} == expected


def two_workers(crew=(), task=(), **options):
    agents = [Agent(role=role, goal="Do well", backstory="Careful.", llm="gpt-4o-mini", **options) for role in "AB"]
    tasks = [make_task(name, agent=agent, **dict(task)) for name, agent in zip("ab", agents, strict=True)]
    return make_crew(*tasks, **dict(crew))


@pytest.mark.parametrize(
    "build",
    [
        lambda: two_workers(planning_config=PlanningConfig()),
        lambda: two_workers({"process": Process.hierarchical, "manager_llm": "gpt-4o"}, tools=[look_up]),
        lambda: two_workers(task={"tools": [look_up]}, allow_delegation=True),
    ],
    ids=["agents that plan", "a manager, and agents with tools", "own tools and delegation"],
)
def test_forecasts_hold_where_crewai_adds_calls_or_tools(build):
    crew = build()
    forecast = crewviz.rehearse(crew).what_if(output_tokens={"a": 2000}, summary_after={"a": 100})
    assert_matches(forecast, crewviz.rehearse(changed(crew, forecast), outputs={"a": 2000, "summary_after_a": 100}))


def test_a_forecast_says_when_crewai_may_summarise_a_conversation():
    reader = Agent(role="Reader", goal="Read", backstory="Careful.", llm="gpt-4", tools=[look_up])
    crew, turns = make_crew(make_task("a"), make_task("b", agent=reader)), [ToolCall("look_up", {"query": "q"}), 9]
    run = crewviz.rehearse(crew, outputs={"b": turns})
    assert len(run.what_if(output_tokens={"a": 900}).notes) == 1
    assert "summarises" in run.what_if(output_tokens={"a": 7000}).notes[1]


def test_a_summary_in_a_flow_is_forecast_as_in_the_crew_alone():
    from crewai.flow.flow import Flow, start

    def planned():
        return short_chain(3, planning=True, planning_llm="gpt-4o-mini", name="planned")

    class Twice(Flow):
        @start()
        def work(self):
            short_chain(2).kickoff()
            planned().kickoff()

    def growth(run, position):
        return run.what_if(summary_after={position: 200}).input_tokens - run.input_tokens

    assert growth(crewviz.rehearse(Twice), 3) == pytest.approx(growth(crewviz.rehearse(planned()), 1), abs=10)


def test_a_manager_in_a_flow_is_forecast_to_delegate():
    from crewai.flow.flow import Flow, start

    class Managed(Flow):
        @start()
        def work(self):
            short_chain(2, process="hierarchical", manager_llm="gpt-4o-mini").kickoff()

    forecast = crewviz.rehearse(Managed).what_if(tool_calls=2)
    assert forecast.input_tokens == pytest.approx(crewviz.rehearse(Managed, tool_calls=2).input_tokens, rel=0.03)
