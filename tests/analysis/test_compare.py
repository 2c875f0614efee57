import pytest

import crewviz
from crewviz import Price
from tests.support.bench import answer


def ends(edges):
    return [(edge.source_name, edge.target_name) for edge in edges]


def test_rewiring_shows_in_edges_tokens_cost_and_prompts(bench):
    a, b, c = map(bench.task, "abc")
    crew, outputs = bench.crew(a, b, c), {name: answer(name) for name in "abc"}
    before = crewviz.rehearse(crew, outputs=outputs)
    c.context = [b]
    after = crewviz.rehearse(crew, outputs=outputs)
    comparison = crewviz.compare(before, after, price=Price(1e6, 0))

    assert (ends(comparison.edges_removed), comparison.edges_added) == ([("a", "c")], ())
    saved = after.tasks[2].input_tokens - before.tasks[2].input_tokens
    assert saved < 0
    assert [task.input_change for task in comparison.tasks] == [0, 0, saved]
    assert comparison.input_change == saved == pytest.approx(comparison.cost_change)
    assert comparison.tasks[2].after.cost == pytest.approx(after.tasks[2].input_tokens)
    assert comparison.prompt_diff("b") == ""
    assert f"\n-{answer('a')}\n" in comparison.prompt_diff(c)


def test_tasks_are_matched_across_insertion_removal_and_renaming(bench):
    before = crewviz.rehearse(bench.crew(*map(bench.task, ["a", "gone", "b"])))
    renamed = bench.task("bee", description="Do the job <b>.")
    comparison = crewviz.compare(before, crewviz.rehearse(bench.crew(bench.task("new"), bench.task("a"), renamed)))
    places = [
        (task.name, task.before and task.before.position, task.after and task.after.position)
        for task in comparison.tasks
    ]
    assert places == [("new", None, 0), ("a", 0, 1), ("gone", 1, None), ("bee", 2, 2)]
    assert ends(comparison.edges_added) == [("new", "a"), ("new", "bee")]
    assert ends(comparison.edges_removed) == [("a", "gone"), ("gone", "b")]
    assert "Do the job <gone>." in comparison.prompt_diff("gone")


def test_a_rehearsal_seeded_by_a_recording_has_its_prompts(bench):
    crew = bench.crew(*map(bench.task, "abc"))
    recorded = crewviz.record(crew)
    assert crewviz.compare(crewviz.rehearse(crew), recorded).input_change < -1000
    seeded = crewviz.compare(recorded, crewviz.rehearse(crew, outputs=recorded))
    assert [seeded.prompt_diff(name) for name in "abc"] == ["", "", ""]

    crew.tasks[2].context = []
    edited = crewviz.compare(recorded, crewviz.rehearse(crew, outputs=recorded))
    assert edited.after.input_tokens == recorded.what_if(context={"c": []}).input_tokens


def test_only_runs_are_compared(bench):
    with pytest.raises(crewviz.InputError, match="`before` is of type Crew"):
        crewviz.compare(bench.crew(bench.task("a")), None)


def test_the_crews_own_calls_have_a_row(bench):
    plain, planned = (crewviz.rehearse(bench.crew(bench.task("a"), planning=planning)) for planning in (False, True))
    own = planned.input_tokens - planned.tasks[0].input_tokens
    assert f"+{own:,}" in crewviz.compare(plain, planned)._repr_html_().partition("own calls")[2]
    assert "own calls" not in crewviz.compare(plain, plain)._repr_html_()
