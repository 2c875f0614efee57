import crewviz
from crewviz import ScriptedLLM, ToolCall
from tests.support.building import (
    agent,
    chain,
    crew_of,
    edges,
    memory_answer,
    offline_memory,
    purposes,
    segments,
    sent,
    task,
)

FACTS = {0: "High tide is at noon. The harbour has two piers.", 1: "Boats leave early."}


def remembering_crew(llm="gpt-4o-mini", memory=True):
    worker = agent(llm=llm)
    return crew_of(task("a", worker), task("b", worker, context=[]), memory=memory)


def test_memory_crosses_isolation_and_each_record_names_its_writer():
    run = crewviz.rehearse(remembering_crew(), outputs=FACTS)
    recalled = segments(run.tasks[1].first_prompt, "memory")
    assert [segment.source for segment in recalled] == [0, 0]
    assert edges(run.graph) == [(0, 1, "memory")]
    records = run._trace.memory
    assert {records[recall.record].text for recall in run.tasks[1].recalls} == {
        "High tide is at noon.",
        "The harbour has two piers.",
    }
    assert purposes(run.tasks[0]) == ["task", "memory", "memory", "memory"]
    assert [segment.label for segment in segments(run.calls[0], "tools")] == [
        "schema of search_memory",
        "schema of save_to_memory",
    ]
    assert [segment for call in run.calls for segment in segments(call, "unknown")] == []
    assert "may save and recall other records" in run.notes[0]


def test_with_the_same_embedder_a_rehearsal_equals_the_wire(wire, tmp_path):
    crew = remembering_crew(wire.llm(), offline_memory(wire.llm(), tmp_path))
    run = crewviz.rehearse(crew, outputs={0: "High tide is at noon.", 1: "High tide is at noon."})
    wire.answer = lambda request: memory_answer(request) or "High tide is at noon."
    crew.kickoff()
    assert len(run.calls) == len(wire.requests)
    assert run.tasks[1].first_prompt.messages == sent([request for request in wire.requests if "tools" in request][1])


def test_an_agents_own_memory_just_works():
    worker = agent(memory=True)
    run = crewviz.rehearse(
        crew_of(task("a", worker), task("b", agent("Other"), context=[]), task("c", worker, context=[]))
    )
    assert edges(run.graph) == [(0, 2, "memory")]


def test_a_rehearsal_can_continue_from_an_earlier_one():
    crew = remembering_crew()
    first = crewviz.rehearse(crew, outputs=FACTS)
    assert segments(first.calls[0], "memory") == []
    second = crewviz.rehearse(crew, outputs={0: "Fog comes at dusk.", 1: "Nets need mending."}, memory_from=first)
    recalled = segments(second.tasks[0].first_prompt, "memory")
    assert [(segment.source, segment.label) for segment in recalled] == [(None, "an earlier run")] * 3
    assert [record.earlier_run for record in second._trace.memory] == [True] * 3 + [False] * 2


def test_the_users_store_is_neither_read_nor_written_even_by_their_callback(tmp_path):
    memory = offline_memory(ScriptedLLM(), tmp_path)
    memory.remember("The a job is private.")
    worker = agent()
    crew = crew_of(task("a", worker, callback=lambda output: memory.remember("A note.")), memory=memory.scope("/"))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    run = crewviz.rehearse(crew, outputs={0: "A fact."}, run_callbacks=True)
    assert [record.text for record in run._trace.memory] == ["A fact.", "A note."]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
    assert [record.content for record in memory.list_records()] == ["The a job is private."]


def test_async_tasks_do_not_recall_from_each_other():
    first, second = (task(name, agent(name), async_execution=True) for name in "ab")
    run = crewviz.rehearse(crew_of(first, second, task("c", agent(), context=[]), memory=True), outputs=FACTS)
    assert edges(run.graph) == [(0, 2, "memory"), (1, 2, "memory")]


def test_records_that_the_search_tool_returns_name_their_writer():
    script = {**FACTS, 1: [ToolCall("Search memory", {"queries": ["tide"]}), "Done."]}
    run = crewviz.rehearse(chain(2, memory=True), outputs=script)
    searched = next(call for call in run.tasks[1].calls if call.purpose == "tool_round")
    assert [segment.source for segment in segments(searched, "memory") if not segment.resent] == [0, 0]


def test_two_rehearsals_are_equal_down_to_the_record_ids_in_hidden_prompts():
    crew = chain(3, memory=True)
    script = {0: FACTS[0], 1: FACTS[0], 2: "Fog comes."}
    first, second = (crewviz.rehearse(crew, outputs=script) for _ in range(2))
    assert any("- id=" in call.messages[-1]["content"] for call in first.calls)
    assert first._trace == second._trace
    # Of two equal records, the newer is recalled first.
    assert [segment.source for segment in segments(first.tasks[2].first_prompt, "memory")] == [1, 0, 1, 0]
