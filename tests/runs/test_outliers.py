"""Planted causes are found, and ordinary runs are left alone."""

import random

import pytest
from crewai.flow.flow import Flow, listen, router, start

import crewviz
from tests.support.building import agent, crew_of, task
from tests.support.pictures import words
from tests.support.support_desk import Desk
from tests.support.wire import Wire


def test_each_planted_cause_is_found_with_its_task_and_its_thing(runs, planted):
    found = {each.cause: each for each in runs.outliers()}
    assert {each.run: cause for cause, each in found.items()} == planted
    page = next(each for each in runs[3].calls[2].segments if each.kind == "tool_result")
    for cause, position, said in [
        (
            "tool-result",
            0,
            f"“read_page” returned {page.tokens:,} tokens for “" + '{"url": "orders/103/a"}”, sent twice',
        ),
        ("loop", 0, "“research” called “read_page” 14 times"),
        ("retries", 3, "“reply” was retried 3 times, as the guardrail “is_polite”"),
        ("long-input", 0, "“message” puts"),
        ("long-answer", 1, "“history” was billed for"),
        ("failure", 2, "It failed in “pricing”: “InternalServerError"),
        ("unsourced-detail", 3, "“reply” said “36”, which no prompt held. It reached the result."),
    ]:
        assert found[cause].task == position and said in found[cause].message
    assert found["loop"].message.startswith(f"{runs[6].cost() / runs.typical.cost():.1f} times the usual cost.")


def test_one_runs_opening_sentence_blames_the_page_and_not_the_rounds(runs):
    heavy, loop = (words(crewviz.explore(runs[at])._page["story"]["all"][-1]) for at in (3, 6))
    assert "One result of read_page in research is" in heavy and "square" not in heavy
    assert "14 tool rounds" in loop


@pytest.fixture(scope="module")
def ordinary():
    wire = Wire()
    desk = Desk(wire, seed=1)
    yield [desk.record(ticket) for ticket in range(100)]
    wire.close()


def test_no_ordinary_run_stands_out_in_a_hundred_or_in_any_handful(ordinary):
    assert crewviz.Runs(ordinary).outliers() == []
    rng = random.Random(0)
    for size in [3, 4, 5, 8, 12, 24] * 10:
        assert crewviz.Runs(rng.sample(ordinary, size)).outliers() == []


def test_planted_runs_are_found_among_few_or_many(ordinary, runs, planted):
    odd = [runs[at] for at, cause in planted.items() if cause != "unsourced-detail"]
    for others in (ordinary[:9], ordinary):
        together = crewviz.Runs([*odd, *others])
        assert {together[each.run] for each in together.outliers()} == set(odd)


def test_identical_runs_have_no_outlier(wire):
    wire.reports_usage = False
    assert crewviz.Runs(crewviz.record(crew_of(task("a", agent(llm=wire.llm())))) for _ in range(4)).outliers() == []


def test_a_longer_route_stands_out_unless_it_is_one_of_the_flows_usual_ways(wire):
    wire.reports_usage, wire.answer = False, lambda request: "Gate 4471. " + "word " * 50

    class Desk(Flow):
        @start()
        def sort(self):
            for _ in range(self.state["width"]):
                self.state["note"] = crew_of(task("sort", agent(llm=wire.llm()))).kickoff().raw

        @router(sort)
        def choose(self):
            return self.state["way"]

        @listen("hard")
        def escalate(self):
            for _ in range(5):
                crew_of(task("appeal", agent(llm=wire.llm()), description=f"Appeal: {self.state['note']}")).kickoff()

    def record(way="easy", width=1):
        return crewviz.record(Desk(), {"way": way, "width": width})

    easy, hard = [record() for _ in range(8)], [record("hard") for _ in range(5)]
    runs = crewviz.Runs([*easy, hard[0], record(width=4)])
    long, wide = runs.outliers()
    assert (long.run, long.task, long.cause) == (8, None, "route")
    assert "“appeal” (task 2), in the step “escalate”, ran 5 times; it usually does not run" in long.message
    assert (wide.run, wide.task) == (9, 0) and "ran 4 times; once is usual" in wide.message
    assert crewviz.Runs([*easy, *hard]).outliers() == []
    [row] = crewviz.Runs(hard).reuse()
    assert (row.task, row.source, row.kind, row.used, row.runs) == (1, 0, "state", 5, 5)


def test_a_dearer_model_is_the_cause_though_its_answer_is_a_little_longer(wire):
    def record(model="gpt-4o", words=80):
        wire.reports_usage, wire.answer = False, lambda request: "word " * words
        return crewviz.record(crew_of(task("a", agent(llm=wire.llm(model)))))

    usual = [record() for _ in range(8)]
    assert [each.cause for each in crewviz.Runs([*usual, record("gpt-4", 110)]).outliers()] == ["model"]
    far_dearer = crewviz.Runs([*usual, *(record(words=2000) for _ in range(4))]).outliers()
    assert [(each.run, each.cause) for each in far_dearer] == [(at, "long-answer") for at in range(8, 12)]


def test_unnamed_tasks_are_one_crews_wherever_an_input_is_written_into_them(wire):
    def record(description):
        return crewviz.record(crew_of(task(None, agent(llm=wire.llm()), description=description)))

    runs = [record(f"{topic}: research this") for topic in ("Cats", "The economy of Peru in detail", "Solar panels")]
    assert list(map(len, crewviz.Runs([*runs, record("Write a poem")]).crews)) == [3, 1]
