"""The installed CrewAI's own rule for context, held against the wire on seeded random wirings."""

import random
import re

import pytest
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from tests.contract.reading import as_seen, as_sent, gaps
from tests.support.building import agent, crew_of, task
from tests.support.versions import is_before
from tests.support.wire import prompt_of


def random_crew(seed, wire):
    chance, tasks = random.Random(seed), []
    shared = agent("Shared", wire.llm())
    for position in range(count := chance.randint(3, 7)):
        is_async = position < count - 1 and chance.random() < 0.3
        done = list(tasks)
        while is_async and done and done[-1].async_execution:
            done.pop()
        listed = [{"context": chance.choices(done, k=chance.randint(1, 3))}] if done else []
        options = chance.choice([{}, {}, {}, {"context": None}, {"context": []}, *listed])
        # Before 0.102 a condition further down a crew raises.
        may_test = position == 1 or (position and not is_before("0.102"))
        if may_test and not is_async and not tasks[0].async_execution and chance.random() < 0.25:
            options = {**options, "cls": ConditionalTask, "condition": lambda output: True}
        worker = agent(f"Agent {position}", wire.llm()) if is_async or chance.random() < 0.5 else shared
        tasks.append(task(f"t{position}", worker, async_execution=is_async, **options))
    return crew_of(*tasks)


def position_of(request):
    return int(re.findall(r"Current Task: Do the t(\d) job", prompt_of(request))[-1])


def context_sources(graph, position):
    edges = [(data["order"], source) for source, _, data in graph.in_edges(position, data=True) if "order" in data]
    return [source for _, source in sorted(edges)]


@pytest.mark.parametrize("seed", range(20))
def test_edges_and_first_prompts_are_those_of_a_real_kickoff(seed, wire):
    crew = random_crew(seed, wire)
    graph = crewviz.build_graph(crew)
    run = crewviz.rehearse(crew, outputs={at: f"<<{at}>>" for at in range(len(crew.tasks))}, run_callbacks=True)
    assert wire.requests == []
    wire.answer = lambda request: f"<<{position_of(request)}>>"
    recorded = crewviz.record(crew)

    requests = sorted(wire.requests, key=position_of)
    received = [[int(at) for at in re.findall(r"<<(\d)>>", request["messages"][-1]["content"])] for request in requests]
    for each in (graph, run.graph, recorded.graph):
        assert [context_sources(each, position) for position in range(len(crew.tasks))] == received
    for each in (run, recorded):
        assert [as_seen(own.first_prompt) for own in each.tasks] == [as_sent(request) for request in requests]
        assert gaps(each) == []


@pytest.mark.parametrize("seed", range(8))
def test_a_forecast_follows_the_same_rule(seed, wire):
    crew = random_crew(seed, wire)
    for each in crew.tasks:  # Some versions send a reused agent's whole conversation again, which is not forecast.
        each.agent = agent(each.name, wire.llm())
    crew.agents = [each.agent for each in crew.tasks]
    last = len(crew.tasks) - 1
    forecast = crewviz.rehearse(crew).what_if(context={last: "all_prior"}, output_tokens={0: 900, 1: 50})
    exec(forecast.to_code(), {"crew": crew})
    changed = crewviz.rehearse(crew, outputs={0: 900, 1: 50})
    assert [each.input_tokens for each in forecast.tasks] == pytest.approx(
        [each.input_tokens for each in changed.tasks], abs=3
    )


def test_the_checks_follow_the_same_rule(wire):
    worker = agent(llm=wire.llm())
    long_chain = crew_of(*(task(name, worker) for name in "abcdef"))
    at_once = crew_of(*(task(name, worker, async_execution=name != "c") for name in "abc"))
    assert ("implicit-context-growth" in [each.code for each in crewviz.check(long_chain)]) != is_before("0.102")
    assert ("async-shares-agent" in [each.code for each in crewviz.check(at_once)]) != is_before("1.14.5")
