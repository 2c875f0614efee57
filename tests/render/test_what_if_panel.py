import pytest

import crewviz
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.what_if_panel import WhatIf
from tests.support.pictures import arcs, branching_run, chain_run, heights, market_run, traces, words
from tests.support.showcase import crew_of, task


def after(run, *edits):
    what_if = WhatIf(ExplorerPage(run._trace))
    return [what_if.view(position, edit, 800, False) for position, edit in edits][-1]


@pytest.mark.parametrize(
    ("position", "edit", "change"),
    [
        (4, {"name": "edge", "source": 0, "value": False}, {"context": {4: [1, 2, 3]}}),
        (2, {"name": "edge", "source": 1, "value": True}, {"context": {2: [0, 1]}}),
        (3, {"name": "mode", "value": "none"}, {"context": {3: []}}),
        (2, {"name": "mode", "value": "all_prior"}, {"context": {2: "all_prior"}}),
        (0, {"name": "size", "value": 100}, {"output_tokens": {0: 100}}),
        (2, {"name": "summary", "value": True}, {"summary_after": {2: 200}}),
    ],
)
def test_the_bars_and_snippets_are_the_forecasts_against_a_ghost(position, edit, change):
    run = market_run()
    view, forecast = after(run, (position, edit)), run.what_if(**change)
    assert list(heights(view["scene"]).values()) == [each.input_tokens for each in forecast.tasks]
    assert traces(view["scene"], "ghost")[0]["y"] == [each.input_tokens for each in run.tasks]
    assert all(" ".join(forecast.to_code(name).split()) in words(view["panel"]) for name in ("python", "yaml", "jsonc"))
    assert "not the quality" in view["sentence"]


def test_edits_add_up_and_reset_undoes_them():
    run = chain_run(3)
    edits = [(2, {"name": "edge", "source": 0, "value": False}), (1, {"name": "mode", "value": "none"})]
    scene = after(run, *edits)["scene"]
    assert (arcs(scene, "explicit"), arcs(scene, "implicit")) == ([(1, 2)], [])
    assert heights(after(run, *edits, (1, {"name": "reset"}))["scene"]) == heights(run.figure())


def test_wiring_that_crewai_rejects_is_refused_and_changes_nothing():
    run = branching_run()
    view = after(run, (2, {"name": "edge", "source": 1, "value": True}))
    assert "both are async" in words(view["panel"])
    assert heights(view["scene"]) == heights(run.figure())


def test_a_failed_run_with_outside_tasks_and_crew_calls_can_be_changed():
    for run in (branching_run(), crewviz.rehearse(crew_of([task("a"), task("b")], planning=True))):
        view = after(run, (0, {"name": "summary", "value": True}))
        assert sum(heights(view["scene"]).values()) == run.what_if(summary_after={0: 200}).input_tokens


def test_a_failed_run_gets_no_monthly_cost():
    text = words(after(branching_run(), (3, None))["panel"])
    assert "so far" in text and "a month" not in text


def test_the_controls_say_where_the_picture_differs_from_them():
    view = after(chain_run(4), (1, {"name": "summary", "value": True}), (3, None))
    assert "It gets a summary in place of 1 step_1 and 2 step_2." in words(view["panel"])
    run = crewviz.rehearse(crew_of([task("a"), task("b", async_execution=True), task("c")]))
    assert "It is async" in words(after(run, (1, None))["panel"])
    assert "It is async" not in words(after(run, (1, {"name": "mode", "value": "explicit"}))["panel"])
