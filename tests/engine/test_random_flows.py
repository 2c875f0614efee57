"""Random Flows with branches, loops and fan-outs: the prompts are the wire's, and the state edges the true ones."""

import os
from functools import partial

import pytest

import crewviz
from tests.support.random_flows import answer_for, flows_found, random_flow
from tests.support.sample_flows import sent
from tests.support.wire import prompt_of

SEEDS = range(int(os.environ.get("RANDOM_FLOWS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_flow_agrees_with_the_wire(seed, wire, tmp_path):
    module = random_flow(seed, tmp_path, wire.llm())
    wire.answer = partial(answer_for, quotes=seed % 2 == 1)
    recorded = crewviz.record(module.Random)
    on_the_wire, truth = sorted(map(prompt_of, wire.requests)), set(module.TRUTH)
    assert sorted(map(sent, recorded.calls)) == on_the_wire
    assert flows_found(recorded) == truth
    assert [found for found in crewviz.check(recorded) if found.severity != "note"] == []

    module.WRITERS.clear()
    rehearsed = crewviz.rehearse(module.Random, output_tokens=150)
    assert flows_found(rehearsed) == truth == module.TRUTH
    assert sorted((s.name, s.visit, len(s.tasks), s.route) for s in rehearsed.steps) == sorted(
        (s.name, s.visit, len(s.tasks), s.route) for s in recorded.steps
    )
    assert len(wire.requests) == len(on_the_wire)

    replayed = crewviz.rehearse(module.Random, outputs=recorded)
    assert sorted(map(sent, replayed.calls)) == on_the_wire
