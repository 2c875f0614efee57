"""A mutated run file either gets our own error, or opens as a run that every view can use."""

import contextlib
import json
import os
import random

import pytest

import crewviz
from crewviz.model.run_file import write_trace
from tests.support.sample_traces import varied_trace

ROUNDS = int(os.environ.get("CREWVIZ_FUZZ_ROUNDS", "600"))
DRAW_EVERY = int(os.environ.get("CREWVIZ_FUZZ_DRAW_EVERY", "8"))
ODD_VALUES = [
    *(None, True, False, -1, 0, 1, 2, 3, 40, 10**15, 10**30, 0.5, -0.0, 1e300, float("nan"), float("inf")),
    *("", "task", "context", "memory", "failed", "skipped", "explicit", "\ud800", '{"role": 1}', "[1]"),
    *([], [0], [[]], [None], {}, {"text": 0}, {"text": []}, {"object": [[0]]}, {"object": 0}),
]


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def mutate_values(content, rng):
    document = json.loads(content)
    for _ in range(rng.choice([1, 1, 2, 3])):
        places = list(slots(document))
        (parent, key), (donor, donor_key) = rng.choices(places, k=2)
        move = rng.random()
        if move < 0.2:
            del parent[key]
        elif move < 0.3 and isinstance(parent, list):
            parent.append(parent[key])
        elif move < 0.6 and isinstance(parent[key], int):
            parent[key] = not parent[key] if isinstance(parent[key], bool) else parent[key] + rng.choice([-1, 1])
        else:
            parent[key] = json.loads(json.dumps(rng.choice(ODD_VALUES) if move < 0.85 else donor[donor_key]))
    return json.dumps(document).encode()


def mutate_bytes(content, rng):
    start = rng.choice([0, *rng.choices(range(len(content)), k=20)])
    filler = rng.choice([b"", rng.randbytes(2), bytes(rng.choices(b'0123456789{}[]",:\\-e', k=1)), b"9" * 5000])
    return content[:start] + filler + content[start + rng.choice([0, 1, 1, 30]) :]


def draw(run, folder, turn):
    """Drawing is slow, so the pictures take turns."""
    assert run.figure(("flow", "bars", "graph", "patterns")[turn % 4]).to_json()
    run.to_html(folder / "report.html", include_text=turn % 3 > 0)
    assert (folder / "report.html").stat().st_size


def use_every_view(run, folder, number):
    assert all(isinstance(message["content"], str) for call in run.calls for message in call.messages)
    assert sum(record["tokens"] for record in run.to_records()) == run.input_tokens
    assert all("name" in attributes for _, attributes in run.graph.nodes(data=True))
    assert crewviz.to_mermaid(run).startswith("flowchart")
    assert all(finding.task is None or run.tasks[finding.task] for finding in crewviz.check(run))
    assert (run.cost() or 0) >= 0
    assert run.cost_report()._repr_html_()
    assert crewviz.compare(run, run)._repr_html_()
    with contextlib.suppress(crewviz.InputError):
        assert run.what_if(output_tokens={0: 9}).input_tokens >= 0
    if number % DRAW_EVERY == 0:
        draw(run, folder, number // DRAW_EVERY)
    run.save(folder / "again.json")
    assert crewviz.load_run(folder / "again.json")._trace == run._trace


@pytest.mark.parametrize("mutate", [mutate_values, mutate_bytes])
def test_only_our_errors_come_out(tmp_path, mutate):
    path = tmp_path / "run.json"
    write_trace(varied_trace(), path)
    content = path.read_bytes()
    opened = 0
    for seed in range(ROUNDS):
        path.write_bytes(mutate(content, random.Random(seed)))
        try:
            run = crewviz.load_run(path)
        except crewviz.RunFileError as error:
            assert str(path) in str(error), seed
            assert len(str(error)) < len(str(path)) + 400, seed
        else:
            opened += 1
            use_every_view(run, tmp_path, opened)
    assert 0 < opened < ROUNDS / 2
