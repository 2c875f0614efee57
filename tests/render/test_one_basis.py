"""Wherever tokens stand beside dollars, the two are of one kind, and the cost says what it assumes."""

from dataclasses import replace

import pytest

import crewviz
from crewviz.analysis.model_families import family_of
from crewviz.model.calls import Usage
from crewviz.model.price import ModelFacts
from crewviz.render.headline import headline
from tests.support.building import chain
from tests.support.sample_traces import all_prior_trace, edited


def head_of(run):
    return headline(run._trace, run._sizes, run.cost_report())


def test_a_recording_shows_what_was_billed_and_leaves_out_a_refused_call(tmp_path):
    trace = all_prior_trace(["word " * 100] * 2)
    first, second = trace.tasks
    refused = replace(second.calls[0], error="HTTP 429", reply="", output_tokens=0)
    first = replace(first, calls=(replace(first.calls[0], usage=Usage(3000, 25_000, reasoning_tokens=24_000)),))
    second = replace(second, calls=(refused, replace(second.calls[0], usage=Usage(9000, 571))))
    run = crewviz.Run(edited(trace, origin="recording", tasks=(first, second)))
    tokens = head_of(run).stats[0]
    assert (tokens.value, tokens.label.partition(",")[0]) == ("12,000", "input tokens billed")
    assert "billed 12,000 input and 25,571 output tokens" in tokens.detail
    assert 3000 < run.cost_report().naive.input_tokens < 12_000
    assert f"With no context passed: {run.cost_report().naive.input_tokens:,} input" in tokens.detail
    run.save(tmp_path / "run.json")
    assert sum(row["cost"] for row in crewviz.load_runs(tmp_path).to_records()) == pytest.approx(run.cost())
    assert "billed for 3,000 tokens in and 25,000 out" in run.figure().to_json()


@pytest.mark.parametrize(
    ("model", "options", "beside"),
    [
        ("gpt-4o", {}, None),
        ("o3", {}, "(without hidden reasoning)"),
        ("gpt-5.4", {"reasoning_effort": "none"}, None),
        ("openrouter/anthropic/claude-sonnet-5", {}, "(scaled ×1.5)"),
    ],
)
def test_a_rehearsals_cost_says_what_it_assumes(model, options, beside):
    from crewai import LLM

    run = crewviz.rehearse(chain(2, LLM(model=model, api_key="unused", **options)))
    tokens, *_, cost = head_of(run).stats
    assert tokens.value == f"{run.input_tokens:,}"
    assert cost.label.endswith(beside) if beside else "(" not in cost.label
    for shown in (run.cost_report(), run.what_if(context="none")):
        assert not beside or beside in shown._repr_html_()


def test_a_window_warning_counts_in_the_models_own_tokens():
    trace = all_prior_trace(["word " * 2000] * 2)
    size = trace.tasks[1].input_tokens

    def warned(model):
        tasks = tuple(replace(task, calls=(replace(task.calls[0], model=model),)) for task in trace.tasks)
        run = crewviz.Run(edited(trace, tasks=tasks, models=(ModelFacts(model, context_window=size * 13 // 10),)))
        return "context-window" in [found.code for found in crewviz.check(run)]

    assert (warned("claude-sonnet-4-5"), warned("claude-sonnet-5")) == (False, True)


@pytest.mark.parametrize(
    ("model", "ratio", "minimum"),
    [
        ("claude-3-5-haiku-20241022", 1.1, 2048),
        ("claude-sonnet-4-20250514", 1.1, 1024),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 1.1, 1024),
        ("anthropic/claude-opus-4.6", 1.1, 4096),
        ("claude-opus-4-7-20260416", 1.5, 2048),
        ("claude-sonnet-5-20260630", 1.5, 1024),
        ("claude-sonnet-5-5", 1.5, 512),
        ("gpt-4o", 1, 1024),
    ],
)
def test_a_family_is_known_by_any_spelling(model, ratio, minimum):
    assert family_of(model)[:2] == (ratio, minimum)
