import crewai
import pytest
from crewai import Crew, Process, Task
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from tests.support.building import Ranking, agent, chain, crew_of, edges, task


def test_unset_context_means_every_earlier_task():
    graph = crewviz.build_graph(chain(3))
    assert edges(graph) == [(0, 1, "implicit"), (0, 2, "implicit"), (1, 2, "implicit")]
    assert [data["order"] for *_, data in graph.in_edges(2, data=True)] == [0, 1]


@pytest.mark.parametrize("nothing", [None, []])
def test_an_isolated_task_gets_nothing_but_still_passes_its_output_on(nothing):
    worker = agent()
    graph = crewviz.build_graph(crew_of(task("a", worker), task("b", worker, context=nothing), task("c", worker)))
    assert edges(graph) == [(0, 2, "implicit"), (1, 2, "implicit")]
    assert graph.nodes[1]["context_mode"] == "none"


def test_a_list_keeps_its_order_and_its_duplicates():
    worker = agent()
    a, b = task("a", worker), task("b", worker, context=[])
    graph = crewviz.build_graph(crew_of(a, b, task("c", worker, context=[b, a, b])))
    assert sorted((data["order"], source) for source, _, data in graph.in_edges(2, data=True)) == [
        (0, 1),
        (1, 0),
        (2, 1),
    ]


def test_an_async_task_with_unset_context_gets_nothing():
    crew = crew_of(task("a", agent()), task("b", agent(), async_execution=True), task("c", agent()))
    assert edges(crewviz.build_graph(crew)) == [(0, 2, "implicit"), (1, 2, "implicit")]


def test_a_condition_tests_the_preceding_task_whatever_context_says():
    worker = agent()
    a = task("a", worker)
    c = task("c", worker, ConditionalTask, condition=bool, context=[a])
    graph = crewviz.build_graph(crew_of(a, task("b", worker, context=[]), c))
    assert edges(graph) == [(0, 2, "explicit"), (1, 2, "condition")]


def test_tasks_with_equal_names_and_text_stay_apart():
    worker = agent()
    first, second = task("same", worker), task("same", worker, context=[])
    graph = crewviz.build_graph(crew_of(first, second, task("c", worker, context=[first])))
    assert edges(graph) == [(0, 2, "explicit")]


def test_a_task_from_outside_has_a_string_id():
    graph = crewviz.build_graph(crew_of(task("a", agent(), context=[task("elsewhere", None)])))
    assert edges(graph) == [("outside-1", 0, "explicit")]
    assert graph.nodes["outside-1"]["name"] == "elsewhere"


def test_an_unnamed_task_is_called_by_its_first_words():
    crew = crew_of(task(None, agent(), description="Find the three best\nharbours on the north coast."))
    assert crewviz.build_graph(crew).nodes[0]["name"] == "Find the three best…"


def test_in_a_hierarchical_crew_the_manager_gets_every_prompt():
    graph = crewviz.build_graph(chain(2, process=Process.hierarchical, manager_llm="gpt-4o"))
    assert [role for _, role in graph.nodes(data="agent")] == ["Crew Manager"] * 2
    assert edges(graph) == [(0, 1, "implicit")]


def test_nodes_say_what_a_task_uses():
    def approve(output):
        return True, output

    crew = crew_of(task("a", agent(), output_pydantic=Ranking, callback=print, guardrail=approve, async_execution=True))
    assert crewviz.build_graph(crew).nodes[0] == {
        "name": "a",
        "agent": "Guide",
        "context_mode": "all_prior",
        "async_execution": True,
        "conditional": False,
        "output_model": "Ranking",
        "memory": False,
        "callbacks": ["print"],
        "guardrails": ["approve"],
        "outside": False,
    }


def test_a_function_that_builds_a_crew_is_accepted():
    assert len(crewviz.build_graph(chain)) == 3


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (42, "type int is not a crew"),
        (None, "type NoneType is not a crew"),
        (Task, "The class Task is not a crew"),
        (lambda: "text", "returned str, not a Crew"),
        (lambda topic: None, "failed with TypeError"),
        (lambda: Crew(agents=[agent()], tasks=[]), "has no tasks"),
    ],
)
@pytest.mark.parametrize("verb", ["build_graph", "rehearse", "record"])
def test_what_is_not_a_crew_gets_a_clear_error(verb, bad, message):
    with pytest.raises(crewviz.InputError, match=message):
        getattr(crewviz, verb)(bad)


def test_an_old_crewai_gets_a_clear_error(monkeypatch):
    crew = chain()
    monkeypatch.setattr(crewai, "__version__", "0.79.4")
    with pytest.raises(crewviz.EngineError, match=r"0\.80 or later, and 0\.79\.4 is installed.*upgrade"):
        crewviz.rehearse(crew)
