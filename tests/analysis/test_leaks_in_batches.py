"""Leaks planted at random in a batch of look-alike runs are all found, and nothing else is."""

import json
import random
from itertools import permutations

import pytest

import crewviz
from crewviz.model.calls import Call, Envelope, Segment
from crewviz.model.outline import CrewOutline, TaskOutline
from crewviz.model.trace import Kickoff, TaskRun, Trace

NAMES = ["Ann", "Anna", "Annabel", "Order 1", "Order 12", "Zoë", "王小明", "王小龙", '"Q" Ltd', "+44 20"]
ROUTES = ["task", "context", "tool_result", "memory", "knowledge"]
STOCK = "Thank you for your patience with us."
TEMPLATE = "Help {name} at {shop}."


def sentence_of(number):
    return f"The card on file ends in {4240 + number}."


def run_of(number, name, template, planted):
    told = [("task", f"Help {name} at Velo."), ("knowledge", "Ann wrote the Annual report."), *planted]
    segments = tuple(Segment(kind, None, "", text, 1, 0) for kind, text in told)
    answer = f"{STOCK} {sentence_of(number)}"
    call = Call(0, "task", "model", (Envelope("user"),), segments, answer)
    outline = CrewOutline("shop", (TaskOutline("help", description=template),))
    tasks = (TaskRun("help", "completed", answer, (call,)),)
    return crewviz.Run(Trace((Kickoff(outline, tasks),), inputs={"name": name, "shop": "Velo"}))


@pytest.mark.parametrize("seed", range(40))
def test_planted_leaks_are_found_in_order(seed):
    chance = random.Random(seed)
    names = chance.sample(NAMES, len(NAMES))
    templates, planted, expected = [TEMPLATE] * len(names), [[] for _ in names], []
    pairs = sorted(chance.sample(list(permutations(range(len(names)), 2)), 8))
    for source, target in pairs:
        text = chance.choice([names[source], json.dumps(names[source])[1:-1], sentence_of(source)])
        route = chance.choice(ROUTES)
        planted[target].append((route, chance.choice(["{}", "见{}了", "Seen by {1}: {0}, twice"]).format(text, target)))
        # Text frozen into a template is traced only to a run whose own template was still clean.
        if route == "task" and target not in dict(pairs):
            templates[target] += f" {text}"
        expected.append((source, target, text, route))
    leaks = crewviz.find_leaks(map(run_of, range(len(names)), names, templates, planted))
    assert [(leak.source_run, leak.target_run, leak.text, leak.route) for leak in leaks] == expected
