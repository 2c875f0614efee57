"""With `auto_chain`, a task inherits the model's earlier conversations from the provider."""

import pytest
from crewai.flow.flow import Flow, listen, start

import crewviz
from crewviz.cli import main
from tests.render.test_any_crew_draws import check_every_view
from tests.support.building import agent, crew_of, edges, lookup_tool, task

ANSWER = "The code is 4471."


@pytest.fixture
def crew(server):
    server.answer = lambda request: ANSWER
    llm = server.llm("responses", auto_chain=True)
    chained, apart = agent(llm=llm, tools=[lookup_tool()]), agent("Clerk", server.llm("responses"))
    workers = {"a": chained, "b": apart, "c": chained, "d": agent("Editor", llm)}
    return crew_of(*(task(name, worker, context=[]) for name, worker in workers.items()))


def inherited(call):
    return [segment for segment in call.segments if segment.part == "chain"]


def test_isolated_tasks_are_chained_in_a_rehearsal_as_on_the_wire(server, crew):
    rehearsed = crewviz.rehearse(crew, outputs=dict.fromkeys("abcd", ANSWER))
    recorded = crewviz.record(crew)
    assert [request.get("previous_response_id") for request in server.requests] == [None, None, "resp_1", "resp_3"]
    assert [call.segments for call in rehearsed.calls] == [call.segments for call in recorded.calls]
    for run in (rehearsed, recorded):
        assert edges(run.graph) == [(0, 2, "chain"), (0, 3, "chain"), (2, 3, "chain")]
        [kept] = inherited(run.task("c").first_prompt)
        assert kept.text == f"{server.requests[0]['input'][0]['content']}\n{ANSWER}"
        assert run.graph[0][2][0]["tokens"] == kept.tokens > 30
        assert any("auto_chain" in note for note in run.notes)


def test_a_tool_round_inherits_its_own_task_without_an_edge(crew):
    run = crewviz.rehearse(crew, tool_calls={"a": 2})
    assert [len(inherited(call)) for call in run.task("a").calls] == [0, 1, 2]
    assert [segment.resent for segment in inherited(run.task("a").calls[2])] == [True, False]
    assert edges(run.graph) == [(0, 2, "chain"), (0, 3, "chain"), (2, 3, "chain")]


def test_a_conversation_from_before_the_run_is_noted(crew):
    def is_noted():
        return any("from before this run" in note for note in crewviz.rehearse(crew).notes)

    assert not is_noted()
    assert not is_noted()
    crew.kickoff()
    assert is_noted()


def test_every_view_shows_a_chain(crew, tmp_path, capsys):
    run = crewviz.rehearse(crew)
    check_every_view(run, tmp_path)
    assert 't0 ==>|"chain, ' in crewviz.to_mermaid(run)
    assert crewviz.quiz(run) is not None
    assert crewviz.compare(run, run)._repr_html_()
    run.save(tmp_path / "run.json")
    assert edges(crewviz.load_run(tmp_path / "run.json").graph) == edges(run.graph)
    main(["graph", str(tmp_path / "run.json")])
    assert "chain: a, c" in capsys.readouterr().out


def test_a_chain_runs_through_the_steps_of_a_flow(server):
    llm = server.llm("responses", auto_chain=True)

    class Steps(Flow):
        @start()
        def ask(self):
            llm.call("When is high tide?")

        @listen(ask)
        def work(self):
            crew_of(*(task(name, agent(llm=llm), context=[]) for name in "ab")).kickoff()

    for run in (crewviz.rehearse(Steps()), crewviz.record(Steps())):
        assert edges(run.graph) == [(0, 1, "chain"), (0, 2, "chain"), (1, 2, "chain")]
        assert inherited(run.calls[2])[0].text.startswith("When is high tide?")
        assert not any("from before this run" in note for note in run.notes)
