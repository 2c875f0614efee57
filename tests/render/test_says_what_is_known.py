import crewviz
from tests.support.building import agent, chain, crew_of, task
from tests.support.pictures import arcs, words


def test_a_listed_task_that_gave_nothing_still_has_its_arc():
    run = crewviz.rehearse(crew_of(task("a", agent(), context=[task("elsewhere", None)])))
    assert list(run.graph.edges) == []
    assert arcs(run.figure(), "explicit") == [(0, 1)]


def test_counts_are_called_estimates_only_for_a_model_with_another_vocabulary():
    exact, other = (words(crewviz.rehearse(chain(1, llm))._repr_html_()) for llm in ("gpt-4o", "gpt-3.5-turbo"))
    assert "token counts are estimates" not in exact
    assert "gpt-3.5-turbo (token counts are estimates)" in other
