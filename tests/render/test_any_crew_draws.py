"""Random crews that mix every feature, through every view."""

import pytest

import crewviz
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.what_if_panel import WhatIf
from tests.support.pictures import arcs, heights, report_page
from tests.support.random_crews import random_crew
from tests.support.sample_traces import varied_trace


def check_every_view(run, folder):
    explorer_page = ExplorerPage(run._trace)
    page = explorer_page.page(
        ["scene/320/full", "scene/900/compact", *explorer_page.panel_paths()], [], follow_links=True
    )
    assert all(len(story) == len(run.tasks) + 1 and all(story[:-1]) for story in page["story"].values())
    figure = run.figure()
    assert sum(heights(figure).values()) == run.input_tokens
    observed = list(run.graph.edges(data="kind"))
    listed = {
        (source, position, "explicit")
        for position, task in enumerate(run._trace.outline.tasks)
        for source in task.context
        if run.tasks[position].first_prompt
    }
    drawn = [kind for *_, kind in (*observed, *listed.difference(observed))]
    for kind in ("explicit", "implicit"):
        assert len(arcs(figure, kind)) == drawn.count(kind)
    what_if = WhatIf(explorer_page)
    what_if.view(len(run.tasks) - 1, {"name": "mode", "value": "all_prior"}, 700, False)
    view = what_if.view(0, {"name": "summary", "value": True}, 700, False)
    forecast = run.what_if(context={len(run.tasks) - 1: "all_prior"}, summary_after={0: 200})
    assert sum(heights(view["scene"]).values()) == forecast.input_tokens
    run.to_html(folder / "report.html", include_text=False)
    assert heights(report_page(folder / "report.html")["answers"]["scene/800/full"]) == heights(figure)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_crew(seed, wire, tmp_path):
    crew = random_crew(seed, wire, tmp_path).crew
    check_every_view(crewviz.explore(crew, {"topic": "tides"}, run_callbacks=seed % 2 == 0).run, tmp_path)


def test_a_trace_with_every_field_in_use(tmp_path):
    check_every_view(crewviz.Run(varied_trace()), tmp_path)
