"""A trial sends what this CrewAI sends, with and without a source."""

import re

import pytest

import crewviz
from tests.support.building import chain
from tests.support.wire import prompt_of

ANSWERS = {"a": "The order is 88231.", "b": "The shop was built in 1907, by the old mill."}


@pytest.mark.parametrize("limit", [{"max_calls": 100}, {"max_cost": 1}])
def test_an_idle_source_is_cut_by_the_request_that_its_rewiring_sends(wire, limit):
    def answer(request):
        prompt = prompt_of(request)
        name = re.findall(r"Do the (\w) job", prompt)[-1]
        said = ANSWERS.get(name) or " ".join(["Greetings from Lerwick.", *re.findall("88231", prompt)[:1]])
        return f"Thought: I know it.\nFinal Answer: {said}" if "Final Answer:" in prompt else said

    def record(context):
        crew = chain(3, wire.llm("gpt-4o"))
        # Some versions send an agent's earlier conversations again.
        crew.agents.append(crew.agents[0].copy())
        crew.tasks[2].agent, crew.tasks[2].context = crew.agents[1], [crew.tasks[each] for each in context]
        return crewviz.record(crew), wire.requests[-1]["messages"]

    wire.answer, wire.reports_usage = answer, False
    (run, whole), (_, cut) = record([0, 1]), record([0])
    wire.requests = []
    trial = crewviz.trial(run, llm=wire.llm("gpt-4o"), progress=False, **limit)
    assert {each.source: each.verdict for each in trial.results if each.task == 2} == {0: "needed", 1: "no difference"}
    assert trial.change["context"][2] == [0] and trial.calls == len(wire.requests)
    sent = [request["messages"] for request in wire.requests]
    assert whole in sent and cut in sent
    assert all(request.get("max_tokens") == (512 if "max_cost" in limit else None) for request in wire.requests)
