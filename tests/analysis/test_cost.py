from dataclasses import replace

import pytest

from crewviz import InputError, Price, Run, forecast_chain
from crewviz.model.calls import Usage
from crewviz.model.price import ModelFacts
from tests.support.sample_traces import MODEL, all_prior_trace, edited


def two_calls(models=(), **second_call):
    """10 tokens in and 100 out, then 112 in and 50 out; the first model costs $1 in and $4 out."""
    trace = all_prior_trace(["x" * 400, "y" * 200])
    first, second = trace.tasks
    second = replace(second, calls=(replace(second.calls[0], **second_call),))
    return Run(edited(trace, tasks=(first, second), models=(*trace.models, *models)))


@pytest.mark.parametrize(
    ("base", "outputs", "per_task", "total", "input_ratio"),
    [
        (800, [500] * 5, [800, 1300, 1800, 2300, 2800], 9_000, 2.25),
        (800, [2000] * 5, [800, 2800, 4800, 6800, 8800], 24_000, 6),
        (1100, [1800, 1200, 2000], [1100, 2900, 4100], 8_100, 8100 / 3300),
    ],
)
def test_published_token_figures(base, outputs, per_task, total, input_ratio):
    forecast = forecast_chain(base_tokens=base, output_tokens=outputs)
    assert [task.input_tokens for task in forecast.tasks] == per_task
    assert (forecast.input_tokens, forecast.output_tokens) == (total, sum(outputs))
    assert forecast.cost_report().input_ratio == input_ratio


def test_published_ratio_with_outputs():
    assert forecast_chain(1100, [1800, 1200, 2000]).cost_report().token_ratio == 13_100 / 8_300


def test_published_dollar_figures():
    report = forecast_chain(800, [2000] * 5).cost_report(Price(input=3, output=15), runs_per_day=50)
    assert (report.per_run, report.naive.cost) == pytest.approx((0.222, 0.162))
    assert (report.per_month, report.naive_per_month) == pytest.approx((333, 243))


@pytest.mark.parametrize(
    ("options", "per_task"),
    [
        ({"context": "previous"}, [10, 110, 210, 310]),
        ({"context": "none"}, [10] * 4),
        ({"context": {3: [0, 0]}}, [10, 110, 310, 210]),
        ({"summary_after": {1: 5}}, [10, 110, 310, 15, 315]),
        ({"summary_after": {0: 5, 2: 7}}, [10, 110, 15, 215, 515, 17]),
    ],
)
def test_other_wirings_of_a_chain(options, per_task):
    assert [task.input_tokens for task in forecast_chain(10, [100, 200, 300, 400], **options).tasks] == per_task


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"output_tokens": 500}, "one size for each task"),
        ({"output_tokens": []}, "between 1 and"),
        ({"output_tokens": [1.5]}, "whole number"),
        ({"base_tokens": -1}, "0 or more"),
        ({"base_tokens": [1, 2, 3]}, "3 sizes"),
        ({"context": "last"}, "previous"),
        ({"context": {0: [1]}}, "future task"),
        ({"summary_after": {7: 10}}, "no task at position 7"),
    ],
)
def test_bad_chains_are_refused(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        forecast_chain(**{"base_tokens": 10, "output_tokens": [5, 5], **arguments})


def test_each_call_is_priced_by_its_own_model():
    run = two_calls([ModelFacts("large", Price(10, 40))], model="large")
    assert [task.cost * 1e6 for task in run.cost_report().tasks] == pytest.approx([410, 3120])
    assert run.cost() * 1e6 == pytest.approx(3530)
    assert run.cost(Price(1, 0)) * 1e6 == pytest.approx(122)
    assert run.cost({"provider/large": Price(0, 0)}) * 1e6 == pytest.approx(410)


def test_an_unknown_price_is_none_never_zero():
    run = two_calls(model="homemade")
    report = run.cost_report(runs_per_day=5)
    assert (run.cost(), report.per_month, report.tasks[1].cost, report.unpriced) == (None, None, None, ("homemade",))
    assert report.tasks[0].cost > 0
    assert forecast_chain(1, [1]).cost() is None


def test_reported_and_cached_tokens_are_used():
    run = two_calls(usage=Usage(1000, 70, cached_tokens=600))
    assert run.cost(Price(2, 10, cached=1)) * 1e6 == pytest.approx(1020 + 400 * 2 + 600 + 700)
    assert run.cost(Price(2, 10)) * 1e6 == pytest.approx(1020 + 2000 + 700)
    assert run.what_if().cost() == run.cost()
    assert "1 of 2 calls" in Run(replace(run._trace, origin="recording")).cost_report().notes[0]


def test_a_failed_call_is_not_charged():
    assert two_calls(error="refused").cost() * 1e6 == pytest.approx(410)


@pytest.mark.parametrize(("window", "listed"), [(200, []), (130, [(1, 112)]), (100, [(1, 112)]), (None, [])])
def test_a_prompt_near_the_window_is_listed(window, listed):
    report = two_calls([ModelFacts("small", context_window=window)], model="small").cost_report()
    assert [(use.task, use.tokens) for use in report.near_window] == listed


@pytest.mark.parametrize(
    "arguments",
    [
        {"price": 3},
        {"price": {MODEL: 3}},
        {"price": {"typo": Price(1, 1)}},
        {"runs_per_day": -1},
        {"runs_per_day": "5"},
    ],
)
def test_bad_pricing_is_refused(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        two_calls().cost_report(**arguments)
