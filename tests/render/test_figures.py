import subprocess
import sys
from dataclasses import replace
from itertools import accumulate

import pytest

import crewviz
from crewviz.render.theme import task_colour
from tests.support.pictures import arcs, branching_run, chain_run, heights, labels, market_run, stacks, traces, words
from tests.support.showcase import chain


def test_each_bar_is_its_tasks_input_with_the_first_prompt_under_a_cap():
    run = market_run()
    figure = run.figure()
    assert heights(figure) == {position: task.input_tokens for position, task in enumerate(run.tasks)}
    for position, stack in stacks(figure).items():
        bases, sizes, _ = zip(*stack, strict=True)
        assert list(bases) == [0, *accumulate(sizes)][:-1]
        assert run.tasks[position].first_prompt.input_tokens in bases


def test_an_output_has_its_writers_colour_on_card_arc_and_slice():
    run = market_run()
    figure = run.figure()
    sent = [
        (each.tokens, task_colour(each.source)) for each in run.tasks[4].first_prompt.segments if each.kind == "context"
    ]
    assert [(size, colour) for _, size, colour in stacks(figure)[4] if colour in map(task_colour, range(5))] == sent
    assert list(traces(figure, "cards")[0]["marker"]["line"]["color"]) == list(map(task_colour, range(5)))
    assert all(arc["line"]["color"] == task_colour(int(arc["x"][0])) for arc in traces(figure, "implicit"))


@pytest.mark.parametrize("kind", ["explicit", "implicit", "callback"])
def test_arcs_are_the_observed_edges(kind):
    run = market_run()
    observed = sorted((source, target) for source, target, each in run.graph.edges(data="kind") if each == kind)
    assert observed and arcs(run.figure("graph"), kind) == observed


def test_explicit_arcs_are_solid_and_width_means_tokens():
    figure = market_run().figure()
    assert {arc["line"]["dash"] for arc in traces(figure, "explicit")} == {"solid"}
    assert "solid" not in {arc["line"]["dash"] for arc in traces(figure, "implicit")}
    width = {int(arc["x"][0]): arc["line"]["width"] for arc in traces(figure, "implicit")}
    assert width[0] > width[3] > width[2] > width[1]


def test_parallel_conditional_skipped_failed_and_outside_tasks_are_marked():
    figure = branching_run().figure()
    assert labels(figure, "names")[:2] == ["old_survey", "not in crew"]
    bands = {(round(shape.x0), round(shape.x1)) for shape in figure.layout.shapes if shape.name == "parallel"}
    assert bands == {(2, 4)}
    assert list(traces(figure, "numbers")[0]["marker"]["symbol"]).index("diamond") == 4
    assert arcs(figure, "condition") == [(4, 5)]
    assert [total.split(" ", 1)[-1] for total in labels(figure, "totals")[-3:]] == ["skipped", "failed", "run"]
    assert any("the archive is down" in words(note.text) for note in figure.layout.annotations)


def test_notes_and_basis_are_in_the_picture():
    run = market_run()
    text = " ".join(words(note.text) for note in run.figure().layout.annotations)
    assert "Rehearsal" in text and run.notes[0][:40] in text


def test_a_lens_dims_the_rest_and_adds_its_own_labels():
    run = market_run()
    [bars] = traces(run.figure(lens="context"), "slices")
    lit = sum(size for size, opacity in zip(bars["y"], bars["marker"]["opacity"], strict=True) if opacity == 1)
    edges = [data["tokens"] for *_, data in run.graph.edges(data=True) if data["kind"] in ("explicit", "implicit")]
    assert lit == sum(edges)
    assert sorted(labels(run.figure(lens="context"), "edge tokens")) == sorted(f"{tokens:,}" for tokens in edges)
    assert labels(run.figure(lens="context"), "captions") == ["receives nothing"]
    assert labels(run.figure(), "edge tokens") == []


def test_the_lane_holds_each_record_under_its_writer_and_shows_scores():
    run = market_run()
    figure = run.figure(lens="memory")
    [records] = traces(figure, "records")
    writers = [record.writer for record in run._trace.memory]
    assert [int(x) for x in records["x"]] == writers
    assert list(records["marker"]["color"]) == list(map(task_colour, writers))
    assert {f"{recall.score:.2f} ■" for recall in run.tasks[1].recalls} <= set(labels(figure, "recalls"))


def test_the_four_patterns_each_have_the_growing_prompts():
    figure = market_run().figure("patterns")
    bars = traces(figure, "slices")
    assert len({each["xaxis"] for each in bars}) == len({tuple(each["marker"]["opacity"]) for each in bars}) == 4
    assert {"Context", "Pydantic", "Memory", "Callbacks"} <= {words(note.text) for note in figure.layout.annotations}


def test_past_twelve_tasks_only_one_tasks_arcs_are_drawn():
    assert len(arcs(chain_run(12).figure(), "implicit")) == 66
    assert arcs(chain_run(14).figure(), "implicit") == [(source, 13) for source in range(13)]


def test_past_twenty_five_tasks_a_matrix_holds_every_edge_and_slices_merge():
    run = chain_run(30)
    figure = run.figure()
    cells = traces(figure, "matrix")[0]["z"]
    filled = {(row, column) for row in range(30) for column in range(30) if cells[row][column] is not None}
    assert filled == set(run.graph.edges())
    assert max(map(len, stacks(figure).values())) == 2
    assert heights(figure)[29] == run.tasks[29].input_tokens


def test_the_context_window_shows_only_when_a_prompt_nears_it():
    run = chain_run(3)
    window = run.tasks[2].input_tokens + 10
    near = crewviz.Run(replace(run._trace, models=(replace(run._trace.models[0], context_window=window),)))
    assert [shape.y0 for shape in near.figure().layout.shapes] == [window]
    assert near.figure().layout.yaxis.range[1] > window
    assert run.figure().layout.shapes == ()


@pytest.mark.parametrize("kind", ["flow", "bars", "graph", "patterns"])
def test_a_single_task_draws_and_no_figure_offers_to_upload_itself(kind):
    figure = crewviz.rehearse(chain(1)).figure(kind, width=480)
    assert "sendChartToCloud" in figure.layout.modebar.remove


@pytest.mark.parametrize(
    ("arguments", "remedy"), [({"kind": "pie"}, "patterns"), ({"lens": "tools"}, "callbacks"), ({"width": 3}, "320")]
)
def test_a_bad_argument_lists_the_choices(arguments, remedy):
    with pytest.raises(crewviz.InputError, match=remedy):
        chain_run(3).figure(**arguments)


def test_a_saved_run_draws_everywhere_without_crewai(tmp_path):
    market_run().save(tmp_path / "run.json")
    code = (
        "import sys, crewviz; run = crewviz.explore('run.json').run; run.figure('patterns'); run._repr_html_();"
        "run.to_html('report.html'); print('crewai' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout.strip() == "False", done.stderr
