"""What answers repeat of their sources, and what is made of that."""

import json
import re

import pytest

import crewviz
from tests.support.building import agent, chain, crew_of, lookup_tool, task
from tests.support.pictures import words
from tests.support.support_desk import facts
from tests.support.wire import prompt_of, tool_call


def rehearsed(source, answer, description="Do it."):
    worker = agent()
    crew = crew_of(task("a", worker), task("b", worker, description=description))
    return crewviz.rehearse(crew, outputs={"a": source, "b": answer})


@pytest.mark.parametrize(
    ("source", "answer", "details"),
    [
        ("The total is 2140.", "Pay £2,140.00 now", ["2,140.00"]),
        ("Summe: 1.234,50 €", "That is 1234.5 euros", ["1234.5"]),
        ("Prix : 12 500 €", "It costs 12,500", ["12,500"]),
        ("Ten lakh: 10,00,000", "Exactly 1000000", ["1000000"]),
        ("الرقم ٨٨٢٣١", "Order 88231", ["88231"]),
        ("The slot is 09:30.", "See you at 9:30", ["9:30"]),
        ("Code 44719", "Key in 4471", []),
        ("It is 4,471", "It is 471, or 4471.5", []),
        ("11. Wash\n12. Dry", "11. Eat\n12. Sleep", []),
        ('{"who": "Ren\\u00e9e Okonjo", "ids": [310,420]}', "Dear Renée Okonjo, take 420", ["Renée Okonjo", "420"]),
        ("She lives in London.", "London is far", ["London"]),
        ("However, it rains.\n## Key Findings", "However, we go.\n## Key Findings", []),
        ("Use part zx81b.", "Order ZX81B today", ["ZX81B"]),
        ("the tide turns an hour before dawn", "Note that the tide turns an hour early", ["the tide turns an hour"]),
        ("Заказ для Петровой готов", "Письмо Петровой отправлено", ["Петровой"]),
        ("订单号是88231，客户要求加急配送。", "您的订单88231将加急配送。", ["88231", "加急配送"]),
        ("ご注文はカーゴバイクです", "カーゴバイクを発送しました", ["カーゴバイク"]),
        ("سيصل الطرد صباح يوم الخميس", "نتوقع وصوله صباح يوم الخميس", ["صباح يوم الخميس"]),
        ("今天天气很好", "我们明天出发", []),
        ("यह बहुत अच्छी किताब है", "मुझे अच्छी किताब दो", []),
        ("المبلغ ٢٬١٤٠", "Pay 2140", ["2140"]),
        ("Total EUR2140", "Pay 2140 euros", ["2140"]),
        ("sku,qty,price\nab,12,450", "The price is 450", ["450"]),
        ("Ms Okonjo, okonjo@mail.example", "Dear Ms Okonjo", ["Okonjo"]),
        ("Write to help@bikes.example.", "Try help@bikes.example", ["help@bikes.example"]),
        ("Dr. Smith will come.", "Dear Mr. Smith", ["Smith"]),
        ("Zoë Müller called", "Dear Mu\u0308ller", ["Mu\u0308ller"]),
    ],
)
def test_names_figures_and_passages_are_recognised_in_any_language(source, answer, details):
    [row] = rehearsed(source, answer).reuse()
    assert (list(row.details), row.used) == (details, bool(details))


def test_what_the_tasks_own_text_supplies_is_no_reuse():
    [row] = rehearsed("Okonjo has order 88231.", "Okonjo, order 88,231.", "Write to Okonjo about 88231.").reuse()
    assert not row.used


def test_filler_shows_nothing_and_a_replay_keeps_what_was_real(wire):
    assert crewviz.rehearse(chain()).reuse() == []
    assert "used" not in crewviz.explore(chain())._page["lenses"]
    partly = crewviz.rehearse(chain(), outputs={"a": "Gate 4471.", "b": 300, "c": "Use 4471."})
    assert [(row.task, row.source, row.used) for row in partly.reuse()] == [(2, 0, 1)]
    assert crewviz.rehearse(chain(), outputs=partly).reuse() == partly.reuse()
    wire.answer = lambda request: "Gate 4471."
    real = crewviz.record(chain(llm=wire.llm()))
    assert [row.task for row in crewviz.rehearse(chain(4), outputs=real).reuse()] == [1, 2, 2]


def test_a_tools_argument_counts_and_twins_are_both_credited(wire):
    def answer(request):
        if "Do the c job" not in prompt_of(request):
            return "The parcel is 88231."
        return (
            "Done, says the Almanac."
            if request["messages"][-1]["role"] == "tool"
            else tool_call("lookup", query="88231")
        )

    wire.answer, worker = answer, agent(llm=wire.llm())
    run = crewviz.record(crew_of(task("a", worker), task("b", worker), task("c", worker, tools=[lookup_tool()])))
    rows = [(row.source, row.kind, row.details) for row in run.reuse() if row.task == 2]
    assert rows == [(0, "context", ("88231",)), (1, "context", ("88231",)), (None, "tool_result", ())]


def test_planted_dependencies_are_all_found_and_no_others(runs):
    rows = {(row.task, row.source): row for row in runs.reuse()}
    # A retry loses its context, and the first answer still counts. One run fails in pricing.
    assert {key: (row.used, row.runs) for key, row in rows.items()} == {
        (0, None): (24, 24),
        (1, 0): (0, 24),
        **dict.fromkeys([(2, 0), (3, 0), (3, 2)], (23, 23)),
        **dict.fromkeys([(2, 1), (3, 1)], (0, 23)),
    }
    assert f"{facts(100)[2]:,}" in rows[3, 0].details and "hint, and not proof" in str(runs.reuse())


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        (
            ["A bike.", "It is order 55120.", "Order 55,120 is ready."],
            "“b” states “55120”, which none of its prompts held. It reached the result.",
        ),
        (["A bike.", "It is order 55120.", "It is ready."], "It did not reach the result."),
        (["It weighs 31 kg.", "Fine.", "Fine."], None),
        (["A bike.", "10. Wash it\n11. Dry it, 3 times", "Fine."], None),
        (["Due 2026-03-14T16:45, ref INV5512.", "Invoice 5512 is due on 14 March 2026 at 16:45.", "Fine."], None),
    ],
)
def test_a_figure_that_no_prompt_held_is_a_note(outputs, said):
    found = [
        each for each in crewviz.check(chain(), outputs=dict(enumerate(outputs))) if each.code == "unsourced-detail"
    ]
    assert [(each.severity, each.task, said in each.message) for each in found] == [("note", 1, True)] * bool(said)


def test_check_gives_each_finding_once_with_its_runs(runs):
    found = {each.code: each for each in crewviz.check(runs)}
    assert len(found) == len(crewviz.check(runs))
    assert (found["usage-overcounted"].runs, found["unsourced-detail"].runs) == (24, 1)
    assert found["unsourced-detail"].message.startswith("In 1 of 24 runs, ")
    assert found["implicit-context-growth"].change == {"context": {3: [0, 2]}}


def test_the_cure_keeps_an_edge_that_only_one_run_used(wire):
    def record(answer):
        wire.reports_usage = False
        wire.answer = lambda request: {"a": "Gate 4471. ", "d": answer}.get(
            re.search(r"Do the (\w) job", prompt_of(request))[1], "word " * 2000
        )
        return crewviz.record(chain(4, wire.llm()))

    def cure(source):
        return next(each for each in crewviz.check(source) if each.code == "implicit-context-growth").change["context"]

    idle = [record("Done.") for _ in range(3)]
    assert (cure(idle)[3], cure([*idle, record("Use 4471.")])[3]) == ([2], [0, 2])


def test_the_answer_panel_points_at_the_place_and_the_lens_counts_runs(runs):
    page = crewviz.explore(runs)._explorer_page
    name, bike, order, _ = facts(runs.typical.inputs["ticket"])
    marks = re.findall(r'<mark[^>]*data-find="([^"]*)"[^>]*>([^<]*)', page.answer("answer/3"))
    places = {text: json.loads(place.replace("&#34;", '"')) for place, text in marks}
    assert places[f"{order:,}"] == {"call": "first", "anchor": "context-0", "text": str(order)}
    assert {name, bike} <= places.keys()
    traces = {trace["name"]: trace for trace in page.answer("scene/800/full")["data"]}
    assert [text for text in traces["edge tokens"]["text"] if " of " in text].count("0 of 23") == 2
    assert traces["idle slices"]["x"] == [1.5, 2.5, 3.5]
    story = words(crewviz.explore(runs)._page["story"]["used"][-1])
    assert story.startswith("No answer in 24 runs repeats anything from history") and "not proof" in story


def test_follow_finds_a_figure_with_or_without_its_separators():
    run = rehearsed("The total is 2140.", "Pay 2,140, and not 12,140 or 21405.")
    for typed in ("2140", "2,140"):
        assert (run.follow(typed).said, len(run.follow(typed).mentions)) == ((0, 1), 3)


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("notes", "Step 10: wash\n(11) dry\n1.2 Aims"),
        ("notes", "Save it as UTF-16"),
        ("Total [2,140]", "Pay 2140"),
        ("It is 1.250 kg", "It is 1.25 kg"),
    ],
)
def test_numbering_codes_and_other_spellings_are_not_unsourced(source, answer):
    assert "unsourced-detail" not in [each.code for each in crewviz.check(rehearsed(source, answer))]
    assert "unsourced-detail" in [each.code for each in crewviz.check(rehearsed(source, f"{answer}, or 7781"))]
