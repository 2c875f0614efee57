"""What the explorer says: its headline, its sentences and its panels."""

import html
import re
from dataclasses import replace
from itertools import combinations

import pytest
from crewai import Crew
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from crewviz.analysis.wording import dollars
from crewviz.render.page.diff import word_diff
from crewviz.render.page.explorer_page import ExplorerPage
from tests.support.building import lookup_tool
from tests.support.pictures import branching_run, chain_run, market_run, panel, story, traces, words
from tests.support.showcase import INPUTS, Ranking, crew_of, market_report, task


def head(run, **options):
    return words(ExplorerPage(run._trace, **options).page([], [])["head"])


def test_the_prompt_panel_holds_every_message_exactly():
    run = market_run(memory=False)
    explorer_page = ExplorerPage(run._trace)

    def whole(markup):
        more = re.compile(r'<button class="cv-link" data-more="([^"]+)">.*?</button>')
        return more.sub(lambda link: whole(explorer_page.answer(link[1])), markup)

    for position, each in enumerate(run.tasks):
        for number, call in enumerate(each.calls):
            shown = whole(explorer_page.answer(f"prompt/{position}/{number}"))
            for index, message in enumerate(call.messages):
                part = shown.split(f'data-message="{index}"')[1].split("<h5>")[0]
                texts = re.findall(r'<div class="cv-text" dir="auto">(.*?)</div>', part, re.DOTALL)
                assert html.unescape(re.sub("<[^>]*>", "", "".join(texts))) == message["content"]


def test_a_prompt_names_where_each_output_came_from():
    text = panel(market_run(), "prompt/3/first")
    assert "from 2 analyse · implicit · Ranking as text" in text
    assert "from 3 fact_check · implicit · edited by callback" in text
    assert "memory · written by 1 research" in text


def test_the_headline_has_cost_per_run_per_month_and_naive():
    run, price = chain_run(5), crewviz.Price(input=3, output=15)
    report = run.cost_report(price, runs_per_day=7)
    text = head(run, price=price, runs_per_day=7)
    assert f"{dollars(report.per_run)} per run, naive {dollars(report.naive.cost)}" in text
    assert dollars(report.per_month) in text and f"{report.input_ratio:.1f}× naive" in text


def test_an_unknown_price_is_never_shown_as_money():
    text = head(crewviz.Run(replace(chain_run(3)._trace, models=())))
    assert "unknown cost per run" in text and "$" not in text


def test_a_failed_runs_cost_is_not_passed_off_as_a_whole_runs():
    text = head(branching_run())
    assert "so far" in text and "per run" not in text and "a month" not in text


def test_each_way_of_getting_context_has_its_sentence():
    run = branching_run()
    told = story(run, "all")
    assert told[0].startswith("brief runs first")
    assert "lists brief in context" in told[1] and "alongside rivals" in told[1]
    assert "async and sets no context" in told[2]
    assert told[4].startswith("dig_deeper is skipped") and "merge" in told[4]
    assert told[5].startswith("write failed") and "the archive is down" in told[5]
    assert told[6].startswith("edit never ran")
    last = chain_run(5).tasks[4].input_tokens
    assert f"all 4 earlier outputs: 200 of its {last:,} tokens" in story(chain_run(5), "all")[4]


@pytest.mark.parametrize(
    ("lens", "switch"),
    [("context", "context=["), ("pydantic", "output_pydantic="), ("memory", "memory=True"), ("callbacks", "callback=")],
)
def test_an_unused_lens_says_how_to_turn_it_on(lens, switch):
    run = chain_run(1)
    assert all(switch in sentence for sentence in story(run, lens))
    assert switch in panel(run, f"lens/{lens}/0")


def test_each_lens_has_its_own_motion():
    moves = ExplorerPage(market_run()._trace).answer("scene/800/full")["moves"]["3"]
    seen = {
        lens: {(move["shape"], re.sub(r"\d", "0", move["text"])) for move in moves if lens in move["lenses"]}
        for lens in ("context", "pydantic", "memory", "callbacks")
    }
    assert seen == {
        "context": {("dot", "")},
        "pydantic": {("tag", '"{ … }"')},
        "memory": {("tag", "0.00"), ("square", "")},
        "callbacks": {("tag", "edited"), ("tag", "retry"), ("diamond", "")},
    }


@pytest.mark.parametrize(("argument", "form"), [("output_pydantic", "object"), ("output_json", "dict")])
def test_the_pydantic_lens_shows_fields_both_costs_and_both_forms(argument, form):
    run = crewviz.rehearse(crew_of([task("rank", **{argument: Ranking}), task("use")]))
    inside, beside = (each.tokens for each in run.tasks[0].first_prompt.segments if each.kind == "schema")
    text = panel(run, "lens/pydantic/0")
    assert f"in the prompt {inside} tokens" in text and f"response_format {beside} tokens" in text
    assert "best_segment" in text and f"{form} · only your Python code" in text
    assert run.tasks[0].output in text and run.tasks[0].typed_output in text
    assert "as an object" in story(run, "pydantic")[1]


def test_memorys_own_schemas_are_not_charged_to_the_output_model():
    run = market_run()
    schema = sum(each.tokens for each in run.tasks[1].first_prompt.segments if each.kind == "schema")
    assert f"costs {schema} tokens of schema" in story(run, "pydantic")[-1]


def test_the_memory_lens_shows_recalls_across_isolation_and_from_earlier_runs():
    crew = crew_of([task("learn"), task("alone", context=[])], memory=True)
    first = crewviz.rehearse(crew, outputs={"learn": "The alone step needs a short text."})
    assert "saved by learn, despite its empty context" in story(first, "memory")[1]
    assert re.search(r"from 1 learn score 0\.\d\d The alone step", panel(first, "lens/memory/1"))
    tools = sum(each.tokens for each in first.tasks[1].first_prompt.segments if each.kind == "tools")
    assert f"tool schemas {tools} tokens" in panel(first, "lens/memory/1")
    assert "from an earlier run" in panel(crewviz.rehearse(crew, memory_from=first), "lens/memory/0")


def test_the_callbacks_lens_shows_diffs_edits_retries_and_source():
    run = market_run(memory=False)
    markup = ExplorerPage(run._trace).answer("lens/callbacks/2")
    assert "<del>Acme Cells</del><ins>[a supplier]</ins>" in markup
    assert "<ins> Say that two claims are unproven.</ins>" in markup
    assert "def remove_sources(output)" in markup and "Python state is invisible" in markup
    lost = sum(each.tokens for each in run.tasks[3].first_prompt.segments if each.kind == "context")
    assert f"lost {lost:,} tokens of context" in panel(run, "lens/callbacks/3")
    assert "Start with a title." in panel(run, "lens/callbacks/3")


def test_ignored_returns_and_unrun_functions_are_marked():
    run = crewviz.rehearse(crew_of([task("a", callback=lambda output: "better"), task("b")]), run_callbacks=True)
    assert "CrewAI ignored its return value: better" in panel(run, "lens/callbacks/0").replace("'", "")
    unrun = crewviz.rehearse(market_report(memory=False)[0], INPUTS)
    assert "not run" in panel(unrun, "lens/callbacks/2") and "run_callbacks=True" in story(unrun, "callbacks")[-1]


def test_calls_split_new_from_resent_text():
    crew = crew_of([task("find", tools=[lookup_tool()])])
    run = crewviz.rehearse(
        crew, outputs={"find": [crewviz.ToolCall("lookup", {"query": "x"}, result="Found."), "Done."]}
    )
    second = run.calls[1]
    resent = sum(each.tokens for each in second.segments if each.resent)
    assert resent and f"{second.input_tokens - resent} new, {resent} re-sent" in panel(run, "calls/0")


def test_calls_set_the_providers_usage_beside_our_count(wire):
    only = task("only")
    only.agent.llm = wire.llm()
    run = crewviz.record(Crew(agents=[only.agent], tasks=[only]))
    assert f"counted: {run.input_tokens} new" in panel(run, "calls/0")
    assert "provider: 1,001 in (101 cached), 1 out" in panel(run, "calls/0")


def test_the_crews_own_calls_have_a_column_and_can_be_read():
    run = crewviz.rehearse(crew_of([task("a"), task("b")], planning=True))
    assert ExplorerPage(run._trace).board.columns[0].tokens == run.calls[0].input_tokens
    assert "the crew's own call · planning" in panel(run, "prompt/0/1")


def test_findings_are_those_of_check():
    run = branching_run()
    codes = re.findall(r"</b> <code>([\w-]+)</code></span>", ExplorerPage(run._trace).answer("findings"))
    assert codes and codes == [finding.code for finding in crewviz.check(run)]


def test_a_run_displays_without_script():
    markup = market_run()._repr_html_()
    assert "<script" not in markup and "<style" not in markup
    assert all(f"{each.input_tokens:,}" in markup and each.name in markup for each in market_run().tasks)


@pytest.mark.parametrize(("before", "after"), [("a b c", "a x c"), ("", "new"), ("a a", "a a a"), ("same", "same")])
def test_a_diff_holds_both_texts(before, after):
    pieces = word_diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after


def test_a_cards_figure_starts_with_that_of_its_slice():
    run = chain_run(1)
    segments = run.tasks[0].first_prompt.segments
    own = sum(segment.tokens for segment in segments if segment.kind == "task")
    wording = sum(segment.tokens for segment in segments if segment.kind == "framing" and segment.message == 1)
    assert f"expected output {own} + {wording} CrewAI" in panel(run, "prompt/0/first")


def test_a_skipped_task_neither_gives_nor_gets_an_output():
    skipped = task("check", kind=ConditionalTask, condition=lambda output: False)
    run = crewviz.rehearse(crew_of([task("research"), skipped, task("write")]), run_callbacks=True)
    assert "the one earlier output (a skipped task has none)" in story(run, "all")[2]
    assert story(run, "context")[-1].startswith("500 tokens travel on 1 implicit edge.")
    assert "1 skipped task" in story(run, "callbacks")[-1]
    assert "goes to 3 write" in panel(run, "lens/context/0")
    assert "No task: it gave none." in panel(run, "lens/context/1")


def test_sentences_tell_tasks_of_one_name_apart():
    told = story(crewviz.rehearse(crew_of([task("draft"), task("draft")])), "all")[-1]
    assert "at 1 draft" in told and "at 2 draft" in told


def test_the_labels_on_arcs_do_not_overlap():
    tasks = [task(name) for name in "abc"]
    tasks += [task("d", context=[tasks[1], tasks[1], tasks[2]]), task("e"), task("f", context=tasks)]
    [plates] = traces(crewviz.rehearse(crew_of(tasks)).figure(lens="context", width=640), "edge plates")
    boxes = list(zip(plates["x"], plates["base"], plates["width"], strict=True))
    assert len(boxes) == 13
    assert all(abs(a[0] - b[0]) >= a[2] or abs(a[1] - b[1]) >= 14 for a, b in combinations(boxes, 2))
