"""What `Comparison.regressions` and `diff --check` refuse, and what they let through."""

import pytest
from crewai.flow import Flow, listen, start

import crewviz
from tests.support.building import agent, crew_of, task
from tests.support.tool_rounds import rounds_then_answer, search_tool


def wired(names="abc", llm="gpt-4o-mini", texts=(), **contexts):
    """A crew in which each task reads the one before, or the tasks that its keyword spells."""
    worker, tasks = agent(llm=llm), {}
    for name, previous in zip(names, ["", *names], strict=False):
        sources = [tasks[each] for each in contexts.get(name, previous)]
        tasks[name] = task(name, worker, context=sources, description=dict(texts).get(name, f"Do the {name} job."))
    return crew_of(*tasks.values())


def compared(before, after, **options):
    return crewviz.compare(crewviz.rehearse(before), crewviz.rehearse(after, **options))


def codes(comparison, **options):
    return [(found.code, found.task) for found in comparison.regressions(**options)]


def test_a_lost_source_is_refused_even_when_its_task_is_gone():
    assert codes(compared(wired(), wired())) == []
    [lost] = compared(wired(c="ab"), wired()).regressions()
    assert (lost.code, lost.task, lost.related) == ("lost-source", 2, (0,))
    assert lost.message == "“c” no longer gets the output of “a”."
    assert ("lost-source", 1) in codes(compared(wired(), wired("ac")))
    assert codes(compared(wired(c="ab"), wired()), ignore=["lost-source"]) == []


def test_dropping_a_last_task_or_a_duplicate_loses_nothing():
    assert codes(compared(wired(), wired("ab"))) == []
    assert codes(compared(wired(c="bb"), wired())) == []


def test_growth_is_held_to_the_limit_exactly():
    comparison = compared(wired(), wired(texts={"a": "Do the a job. " * 12}))
    growth = 100 * comparison.input_change / comparison.before.input_tokens
    assert 1 < growth < 10 and codes(comparison) == codes(comparison, max_growth=growth + 0.001) == []
    assert codes(comparison, max_growth=growth - 0.001) == [("token-growth", None)]
    assert codes(compared(wired(), wired(), outputs={"c": 1500})) == [("token-growth", None)]


def test_only_a_new_warning_is_refused():
    new, old = wired(c="bb"), wired()
    assert codes(compared(old, new), max_growth=100) == [("duplicate-context", 2)]
    moved = compared(new, wired("xabc", a="", c="bb"))
    assert "duplicate-context" not in [code for code, _ in codes(moved)]
    assert ("duplicate-context", 1) in codes(compared(new, wired(b="aa")), max_growth=100)


def test_another_missing_input_in_the_same_task_is_new_and_one_fewer_is_not():
    one, other, both = (wired(texts={"a": text}) for text in ("Do {x}.", "Do {y}.", "Do {x} and {y}."))
    assert [code for code, _ in codes(compared(one, other))] == ["missing-input"]
    assert codes(compared(both, one)) == []


def test_a_partly_fixed_finding_is_neither_new_nor_gone():
    def unwired():
        worker = agent()
        return crew_of(*(task(name, worker) for name in "abcdef"))

    partly = unwired()
    partly.tasks[5].context = [partly.tasks[4]]
    comparison = compared(unwired(), partly)
    growth = [line for line in str(comparison).splitlines() if "implicit-context-growth" in line]
    assert [line.partition(":")[0] for line in growth] == ["Still"]
    assert codes(comparison, ignore="lost-source") == []


def test_a_flow_that_stops_passing_an_answer_loses_a_source():
    def flow(passes):
        class Post(Flow):
            @start()
            def research(self):
                self.state["notes"] = crew_of(task("research", agent())).kickoff().raw

            @listen(research)
            def write(self):
                writing = task("write", agent(), description="Write from {notes}")
                crew_of(writing).kickoff({"notes": self.state["notes"] if passes else "memory"})

        return Post

    assert codes(compared(flow(True), flow(True))) == []
    assert ("lost-source", 1) in codes(compared(flow(True), flow(False)))


def test_a_callback_that_a_replay_holds_back_is_no_loss(wire):
    def crew():
        worker = agent(llm=wire.llm())
        second = task("b", worker, context=[])

        def brief(output):
            second.description += f" Use: {output.raw}"

        return crew_of(task("a", worker, callback=brief), second)

    real = crewviz.record(crew())
    comparison = crewviz.compare(real, crewviz.rehearse(crew(), outputs=real))
    assert [edge.kind for edge in comparison.edges_removed] == ["callback"] and codes(comparison) == []


def test_a_changed_model_is_reported(wire):
    real = crewviz.record(wired(llm=wire.llm()))
    assert crewviz.compare(real, crewviz.rehearse(wired(llm=wire.llm()), outputs=real)).models_changed == ()
    comparison = crewviz.compare(real, crewviz.rehearse(wired(llm=wire.llm("gpt-4o")), outputs=real))
    [change] = comparison.models_changed
    assert (change.before, change.after, change.tasks) == ("gpt-4o-mini", "gpt-4o", (0, 1, 2))
    assert "Model: The model is now gpt-4o, not gpt-4o-mini" in str(comparison)
    assert "is now gpt-4o" in comparison._repr_html_() and comparison.cost_change > 0


def test_a_failed_or_unrelated_run_is_never_a_pass():
    assert codes(compared(wired(), wired("xyz"))) == [("not-compared", None)]
    with pytest.raises(crewviz.RunFailed) as failure:
        crewviz.rehearse(wired(), outputs={"b": ""})
    assert ("not-compared", None) in codes(crewviz.compare(crewviz.rehearse(wired()), failure.value.run))


@pytest.mark.parametrize(
    "options", [{"max_growth": -1}, {"max_growth": "10"}, {"ignore": ["lost-sauce"]}, {"ignore": 3}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(crewviz.InputError, match=r"max_growth must be|cannot be ignored"):
        compared(wired("a"), wired("a")).regressions(**options)


def test_a_task_on_another_model_is_priced_from_the_same_counts_on_both_sides(wire):
    def crew(model):
        return crew_of(task("a", agent(llm=wire.llm())), task("b", agent(llm=wire.llm(model))))

    real, price = crewviz.record(crew("gpt-4o-mini")), crewviz.Price(1, 2)
    comparison = crewviz.compare(real, crewviz.rehearse(crew("gpt-4o"), outputs=real), price=price)
    assert comparison.cost_change == pytest.approx(0) and "except in “b”" in comparison.notes[0]
    assert comparison.tasks[0].before.cost == real.cost_report(price).tasks[0].cost


def test_unlike_rehearsal_options_are_named():
    assert not any("options" in note or "different" in note for note in compared(wired(), wired()).notes)
    assert "different `output_tokens`," in compared(wired(), wired(), output_tokens=50).notes[0]


def test_a_saving_that_leaves_tool_results_the_largest_cost_is_no_regression(wire):
    def recorded(words):
        wire.answer, wire.reports_usage = rounds_then_answer(1, "kelp " * words), False
        return crewviz.record(crew_of(task("find", agent(llm=wire.llm(), tools=[search_tool(3000)]))))

    before, after = recorded(2000), recorded(5)
    assert [[each.severity for each in crewviz.check(run)] for run in (before, after)] == [[], ["warning"]]
    assert crewviz.compare(before, after).regressions() == []
