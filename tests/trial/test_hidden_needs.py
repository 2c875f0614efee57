"""Needs that no lost name or figure in one recorded request shows. None of them may end in a cut."""

import json
import re

import pytest
from crewai import Crew

import crewviz
from tests.support.building import agent, chain, crew_of, lookup_tool, task
from tests.support.wire import prompt_of, tool_call


def job(request):
    return re.findall(r"Do the (\w) job", prompt_of(request))[-1]


@pytest.mark.parametrize(
    ("with_it", "without", "verdict"),
    [
        ("The refund is approved, and will be paid", "The refund is declined, and will not be paid", "unclear"),
        ("It comes in 3 days", "It comes in 7 days", "unclear"),
        ("You have -450", "You have 450", "unclear"),
        ("It is ready", "It is ready, and cost us 1,450", "unclear"),
        ("Write to help@bikes.example", "Write to help@company.example", "needed"),
        ('Here:\n```json\n[{"priority": "high"}]\n```', 'Here:\n```json\n[{"priority": "low"}]\n```', "needed"),
    ],
)
def test_an_answer_that_changes_every_time_is_never_cut(tried, wire, with_it, without, verdict):
    wire.answer = lambda request: (
        "the policy"
        if job(request) == "a"
        else f"Order 88231. {with_it if 'policy' in prompt_of(request) else without}"
    )
    trial = tried(crewviz.record(chain(2, wire.llm("gpt-4o"))))
    assert (trial.results[0].verdict, trial.change) == (verdict, {})


@pytest.mark.parametrize(
    ("echoes", "follows", "kept"), [("once", False, [0, 1]), ("always", False, [1]), ("once", True, [1])]
)
def test_a_fact_is_not_left_to_a_task_that_only_sometimes_repeats_it(tried, wire, echoes, follows, kept):
    """A task that `follows` says whatever the task before it said, and so has no use for the fact's origin."""
    seen = []

    def answer(request):
        prompt = prompt_of(request)
        if job(request) == "a":
            return "The order is 88231."
        if job(request) == "b":
            seen.append(request)
            return "It is with Zentrix." + " (88231)" * ("88231" in prompt and (echoes == "always" or len(seen) == 1))
        return " ".join(
            ["At Lerwick.", *sorted(set(re.findall(r"88231\)|Zentrix" if follows else "88231|Zentrix", prompt)))]
        )

    wire.answer = answer
    run = crewviz.record(chain(3, wire.llm("gpt-4o")))
    assert tried(run).change["context"].get(2, [0, 1]) == kept
    assert (2 in tried(run, {"context": {"b": [], "c": ["b"]}}).change.get("context", {})) == (kept == [1])


def test_an_everyday_word_in_a_middle_tool_call_is_a_need(tried, wire):
    def answer(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        if job(request) == "a" or done == 2:
            return "She wants a tandem." if job(request) == "a" else "It is in Lerwick."
        return tool_call("lookup", query="tandem" if done and "wants a tandem" in prompt_of(request) else "hours")

    wire.answer, worker = answer, agent(llm=wire.llm("gpt-4o"))
    [result] = tried(crewviz.record(crew_of(task("a", worker), task("b", worker, tools=[lookup_tool()])))).results
    assert result.verdict == "needed" and "query: tandem" in result.message


def test_the_run_with_the_least_usual_answer_is_tried_too(tried, wire):
    def answer(request):
        if job(request) == "a":
            return "It looks stolen." if "ticket 3" in prompt_of(request) else "It looks fine."
        return json.dumps({"action": "block" if "stolen" in prompt_of(request) else "ship"})

    wire.answer, wire.reports_usage, worker = answer, False, agent(llm=wire.llm("gpt-4o"))
    crew = crew_of(task("a", worker, description="Do the a job for ticket {n}."), task("b", worker))
    [result] = tried([crewviz.record(crew, {"n": n}) for n in range(5)]).results
    assert result.verdict == "needed" and "action: block" in result.message


def test_a_cheaper_model_is_tried_on_the_coworkers_that_would_get_it(tried, wire):
    def answer(request):
        last = request["messages"][-1]
        if "tools" not in request:
            return "No idea." if "mini" in request["model"] else "The order is 88231."
        if last["role"] == "tool":
            return last["content"]
        return tool_call("delegate_work_to_coworker", task="Find it.", context="", coworker="Guide")

    wire.answer, llm = answer, wire.llm("gpt-4o")
    crew = Crew(agents=[agent("Guide", llm)], tasks=[task("a", None)], process="hierarchical", manager_llm=llm)
    trial = tried(crewviz.record(crew), {"model": "gpt-4o-mini"}, llm=crew)
    assert (trial.results[0].lost[0], trial.change) == ("88231", {})
