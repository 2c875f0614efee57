import re

import pytest

import crewviz
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.what_if_panel import WhatIf
from tests.support.pictures import arcs, branching_run, chain_run, heights, market_run, traces, words
from tests.support.showcase import crew_of, search, task
from tests.widgets.test_explorer import ask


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
        (2, {"name": "model", "value": "gpt-4.1"}, {"model": {2: "gpt-4.1"}}),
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


def edit(explorer, position, name=None, **more):
    change = {"name": name, **more} if name else None
    return ask(explorer, what_if={"task": position, "edit": change, "width": 800, "compact": False})["answer"]


def try_it(explorer, code):
    return edit(explorer, 0, "cure", value=[each.code for each in crewviz.check(explorer.run)].index(code))


def test_a_cure_adds_to_the_edits_and_says_whether_it_still_holds():
    explorer = crewviz.explore(chain_run(5))
    edit(explorer, 0, "size", value=90)
    edit(explorer, 4, "edge", source=3, value=False)
    view = try_it(explorer, "implicit-context-growth")
    both = explorer.run.what_if(context={2: [1], 3: [2], 4: []}, output_tokens={0: 90})
    assert sum(heights(view["scene"]).values()) == both.input_tokens
    assert "implicit-context-growth in 5 step_5 ✓ Cured" in words(view["panel"])
    for number in re.findall(r'value="(-?\d+)" aria-label="Undo: step_[45]', view["panel"]):
        view = edit(explorer, 4, "undo", value=number)
    assert "Still found" in words(view["panel"]) and "2 edits" in words(view["panel"])


def test_the_cure_for_tool_results_is_drawn_round_by_round():
    crew = crew_of([task("find", tools=[search]), task("write")])
    explorer = crewviz.explore(crew, tool_calls=3, tool_result_tokens=4000)
    [found] = (each for each in crewviz.check(explorer.run) if each.code == "biggest-lever")
    assert 'data-cure="0" value="0"' in ask(explorer, path="findings")["answer"]
    view, forecast = try_it(explorer, "biggest-lever"), explorer.run.what_if(**found.change)
    assert list(heights(view["scene"]).values()) == [each.input_tokens for each in forecast.tasks]
    exec(forecast.to_code(), {"crew": crew})
    left = [each.code for each in crewviz.check(crewviz.rehearse(crew, tool_calls=3, tool_result_tokens=4000))]
    assert ("Still found" if "biggest-lever" in left else "Cured") in words(view["panel"])


def test_edits_outlast_a_rehearsal_and_wait_for_a_task_that_is_gone():
    crew = crew_of([task("a"), task("b"), task("c")])
    explorer, tasks = crewviz.explore(crew), list(crew.tasks)
    edit(explorer, 2, "edge", source=0, value=False)
    edit(explorer, 2, "size", value=70)
    crew.tasks = [tasks[0], tasks[2]]
    ask(explorer, rehearse={})
    assert "c reads b (does not fit this run) undo c answers in 70 tokens undo" in words(edit(explorer, 1)["panel"])
    crew.tasks = [task("new"), *tasks]
    ask(explorer, rehearse={})
    forecast = explorer.run.what_if(context={"c": ["b"]}, output_tokens={"c": 70})
    assert sum(heights(edit(explorer, 3)["scene"]).values()) == forecast.input_tokens


def test_in_a_flow_an_edit_applies_to_every_kickoff():
    from crewai.flow.flow import Flow, start

    class Twice(Flow):
        @start()
        def work(self):
            for _ in range(2):
                crew_of([task("a"), task("b"), task("c")]).kickoff()

    run = crewviz.rehearse(Twice)
    panel = words(after(run, (5, {"name": "edge", "source": 3, "value": False}))["panel"])
    assert panel.startswith(f"{run.what_if(context={'c': ['b']}).input_tokens:,}") and "all 2 kickoffs" in panel


def lookup_crew(**options):
    tasks = [task("research"), task("plan"), task("find", tools=[search]), task("write")]
    tasks.append(task("check", description="Check it against the research.", context=[tasks[-1]]))
    return crew_of(tasks, **options)


@pytest.mark.parametrize("summarised", [0, 1, 3])
@pytest.mark.parametrize("is_undone", [False, True])
@pytest.mark.parametrize("code", ["implicit-context-growth", "missing-context", "biggest-lever"])
def test_with_a_summary_the_verdict_is_what_the_pasted_code_gives(code, is_undone, summarised):
    crew, sizes = lookup_crew(), {"tool_calls": 2, "tool_result_tokens": 4000}
    explorer = crewviz.explore(crew, **sizes)
    [found] = (each for each in crewviz.check(explorer.run) if each.code == code)
    view = try_it(explorer, code)
    for number in re.findall(r'value="(-?\d+)" aria-label="Undo', view["panel"]) if is_undone else ():
        edit(explorer, 0, "undo", value=number)
    view = edit(explorer, summarised, "summary", value=True)
    forecast = explorer.run.what_if(**({} if is_undone else found.change), summary_after={summarised: 200})
    exec(forecast.to_code(), {"crew": crew})
    left = [each.code for each in crewviz.check(crewviz.rehearse(crew, **sizes))]
    assert ("Still found" if code in left else "Cured") in words(view["panel"])


def test_with_memory_a_finding_that_stays_counts_a_resized_answer():
    explorer = crewviz.explore(lookup_crew(memory=True))
    view = try_it(explorer, "implicit-context-growth")
    for number in re.findall(r'value="(-?\d+)" aria-label="Undo', view["panel"]):
        edit(explorer, 0, "undo", value=number)
    total = explorer.run.what_if(output_tokens={0: 20}).input_tokens
    assert f"of the run's {total:,} input tokens" in words(edit(explorer, 0, "size", value=20)["panel"])
