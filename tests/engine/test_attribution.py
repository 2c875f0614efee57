import pytest
from crewai import Process
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from crewviz import Delegate, ScriptedLLM, ToolCall
from crewviz.analysis.tokens import count_tokens
from tests.support.building import (
    DIVIDER,
    Ranking,
    agent,
    chain,
    crew_of,
    edges,
    lookup_tool,
    purposes,
    segments,
    task,
)


def context_of(task_run):
    return [(segment.source, segment.text) for segment in segments(task_run.first_prompt, "context")]


def unknown_in(run):
    return [segment.text for call in run.calls for segment in segments(call, "unknown")]


@pytest.mark.parametrize("answers", [["same"] * 3, [f"x{DIVIDER}y", "y", f"{DIVIDER}x"], ["Notes", "Guide", "a"]])
def test_each_output_is_one_segment_naming_its_writer(answers):
    run = crewviz.rehearse(chain(4), outputs=dict(enumerate(answers)))
    assert context_of(run.tasks[3]) == list(enumerate(answers))


def test_an_output_that_quotes_a_whole_prompt_is_still_context():
    run = crewviz.record(chain(3, ScriptedLLM(lambda task, messages: "\n".join(m["content"] for m in messages))))
    assert context_of(run.tasks[2]) == [(0, run.tasks[0].output), (1, run.tasks[1].output)]
    assert [segment.message for segment in segments(run.calls[2], "agent")] == [0, 0, 0]


def test_a_skipped_task_leaves_an_empty_slot_even_where_the_message_is_trimmed():
    worker = agent(tools=[lookup_tool()])
    skipped = task("b", worker, ConditionalTask, condition=lambda output: False)
    run = crewviz.rehearse(crew_of(task("a", worker), skipped, task("c", worker)), outputs={0: "x"}, run_callbacks=True)
    assert [each.status for each in run.tasks] == ["completed", "skipped", "completed"]
    assert context_of(run.tasks[2]) == [(0, "x"), (1, "")]
    assert (run.tasks[1].invocations[0].before, run.tasks[1].invocations[0].passed) == ("x", False)


def test_a_lone_empty_output_is_one_empty_segment():
    worker = agent()
    crew = crew_of(task("a", worker, callback=lambda output: setattr(output, "raw", "")), task("b", worker))
    assert context_of(crewviz.rehearse(crew, run_callbacks=True).tasks[1]) == [(0, "")]


def test_a_stale_output_says_so():
    worker, verdicts = agent(llm=ScriptedLLM(["one", "old"])), iter([True, False])
    b = task("b", worker, ConditionalTask, condition=lambda output: next(verdicts))
    crew = crew_of(task("a", worker), b, task("c", worker, context=[b]))
    crew.kickoff()
    [stale] = segments(crewviz.rehearse(crew, run_callbacks=True).tasks[2].first_prompt, "context")
    assert (stale.text, stale.label) == ("old", "output of b, left from an earlier kickoff")


def test_one_task_listed_twice_in_the_crew_runs_twice():
    worker = agent()
    again = task("again", worker)
    run = crewviz.rehearse(crew_of(again, task("b", worker), again), outputs={0: "first", 1: "mid", 2: "last"})
    assert [each.output for each in run.tasks] == ["first", "mid", "last"]


def test_totals_are_sums_of_segments_and_edges_carry_their_tokens():
    run = crewviz.rehearse(chain(3), outputs={0: 100, 1: 30})
    assert run.input_tokens == sum(count_tokens(row["text"]) for row in run.to_records())
    assert sorted(run.graph.edges(data="tokens")) == [(0, 1, 100), (0, 2, 100), (1, 2, 30)]


def test_an_output_model_is_sent_twice_and_only_its_json_travels():
    worker = agent()
    crew = crew_of(task("a", worker, output_pydantic=Ranking), task("b", worker))
    run = crewviz.rehearse(crew, outputs={0: Ranking(best="Skye", score=0.5)})
    assert [segment.message for segment in segments(run.calls[0], "schema")] == [1, None]
    assert context_of(run.tasks[1]) == [(0, '{"best":"Skye","score":0.5}')]
    assert run.tasks[0].typed_output == "Ranking(best='Skye', score=0.5)"


@pytest.mark.parametrize("argument", ["output_pydantic", "output_json"])
def test_text_that_misses_the_model_costs_a_conversion_call(argument):
    crew = crew_of(task("a", agent(), guardrail=lambda output: (True, "Skye is best."), **{argument: Ranking}))
    run = crewviz.rehearse(crew, run_callbacks=True)
    assert purposes(run.tasks[0]) == ["task", "conversion"]
    assert unknown_in(run) == []


@pytest.mark.parametrize("native", [True, False])
def test_a_tool_round_resends_the_conversation(native):
    worker = agent(llm=ScriptedLLM(function_calling=native), tools=[lookup_tool()])
    turns = [
        ToolCall("lookup", {"query": "a"}, "First find."),
        ToolCall("lookup", {"query": "b"}, "Second find."),
        "Done",
    ]
    run = crewviz.rehearse(crew_of(task("a", worker), task("b", worker)), outputs={1: turns})
    assert purposes(run.tasks[1]) == ["task", "tool_round", "tool_round"]
    first, second, third = run.tasks[1].calls
    assert [segment.resent for segment in segments(third, "context")] == [True]
    results = [(segment.text.strip(), segment.resent) for segment in segments(third, "tool_result")]
    assert results == [("First find.", True), ("Second find.", False)]
    assert sum(segment.tokens for segment in second.segments if segment.resent) == first.input_tokens
    assert unknown_in(run) == []


def test_a_coworker_gets_only_what_the_manager_writes():
    crew = chain(2, process=Process.hierarchical, manager_llm="gpt-4o")
    run = crewviz.rehearse(crew, outputs={1: [Delegate("Guide", "Check it", "Be quick", answer="Checked."), "Done"]})
    assert purposes(run.tasks[1]) == ["task", "delegation", "tool_round"]
    _, coworker, manager = run.tasks[1].calls
    assert (coworker.agent, coworker.model, manager.model) == ("Guide", "gpt-4o-mini", "gpt-4o")
    assert [segment.text for segment in segments(coworker, "task")] == ["Check it", "Be quick"]
    assert segments(coworker, "context") == []
    assert segments(manager, "tool_result")[0].text == "Checked."


def test_a_guardrail_retry_loses_the_context():
    worker = agent()
    picky = task("b", worker, guardrail=lambda output: (True, "Tidied") if output.raw == "good" else (False, "Too bad"))
    run = crewviz.rehearse(crew_of(task("a", worker), picky), outputs={1: ["bad", "good"]}, run_callbacks=True)
    assert purposes(run.tasks[1]) == ["task", "retry"]
    retry = run.tasks[1].calls[1]
    assert segments(retry, "context") == []
    assert "Too bad" in segments(retry, "feedback")[0].text
    invocations = [
        (invocation.before, invocation.after, invocation.passed, invocation.feedback)
        for invocation in run.tasks[1].invocations
    ]
    assert invocations == [("bad", "bad", False, "Too bad"), ("good", "Tidied", True, None)]


def test_a_written_guardrail_is_a_model_call():
    run = crewviz.rehearse(crew_of(task("a", agent(), guardrail="Must mention the tide")))
    assert purposes(run.tasks[0]) == ["task", "guardrail"]
    assert unknown_in(run) == []


def test_what_callbacks_do_and_fail_to_do_is_logged():
    def shout(output):
        output.raw = output.raw.upper()
        last.description = last.description.replace("job", "job, for sailors,") + " Mention {topic}."

    async def returns_text(output):
        output.pydantic.best = "edited"
        return "ignored"

    worker = agent()
    last = task("c", worker)
    crew = crew_of(
        task("a", worker, callback=shout), task("b", worker, callback=returns_text, output_pydantic=Ranking), last
    )
    run = crewviz.rehearse(crew, outputs={0: "quiet"}, run_callbacks=True)
    [edit], [ignored] = run.tasks[0].invocations, run.tasks[1].invocations
    assert (edit.before, edit.after) == ("quiet", "QUIET")
    assert edit.function.source.startswith("def shout(output):")
    assert (ignored.ignored_return, ignored.object_edited, ignored.after) == ("ignored", True, ignored.before)
    [added] = segments(run.tasks[2].first_prompt, "callback")
    assert (added.source, added.text) == (0, "job, for sailors,. Mention {topic}.")
    assert (0, 2, "callback") in edges(run.graph)


def test_the_crews_task_callback_fires_once_for_each_task():
    seen = []
    worker = agent()
    crew = crew_of(
        task("a", worker), task("b", worker, callback=repr), task_callback=lambda output: seen.append(output.name)
    )
    run = crewviz.rehearse(crew, run_callbacks=True)
    assert seen == ["a", "b"]
    kinds = [[invocation.function.kind for invocation in each.invocations] for each in run.tasks]
    assert kinds == [["task_callback"], ["callback", "task_callback"]]


def test_text_that_a_kickoff_hook_appends_is_credited_to_it():
    def append(inputs):
        crew.tasks[0].description += " For {user} only."
        return {**inputs, "user": "visitor 7"}

    crew = chain(1, before_kickoff_callbacks=[append])
    run = crewviz.rehearse(crew, {"other": 1}, run_callbacks=True)
    [added] = segments(run.calls[0], "callback")
    assert (added.text, added.source, run.notes) == (" For visitor 7 only.", None, ())


def test_text_from_a_model_hook_is_unknown_and_never_dropped():
    from crewai.hooks.dispatch import InterceptionPoint, scoped_hooks

    def stamp(context):
        context.messages[-1]["content"] += "\nSecret house rule number nine."

    with scoped_hooks({InterceptionPoint.PRE_MODEL_CALL: [stamp]}):
        assert "hook stamp was not run" in crewviz.rehearse(chain(1)).notes[0]
        run = crewviz.rehearse(chain(1), run_callbacks=True)
    assert [text.strip() for text in unknown_in(run)] == ["Secret house rule number nine."]


def test_crew_planning_is_a_call_of_the_crew_and_adds_to_each_task():
    run = crewviz.rehearse(chain(2, planning=True))
    assert [(call.task, call.purpose) for call in run.calls] == [(None, "planning"), (0, "task"), (1, "task")]
    assert "crew plan" in [segment.label for segment in run.calls[1].segments]
    assert (unknown_in(run), run._trace.edits) == ([], ())


def test_agent_planning_drops_the_context():
    run = crewviz.rehearse(crew_of(task("a", agent()), task("b", agent(planning=True))))
    assert purposes(run.tasks[1])[:2] == ["planning", "task"]
    assert [segment for call in run.tasks[1].calls for segment in segments(call, "context")] == []


def test_knowledge_costs_a_call_and_its_passage_is_a_segment():
    source = StringKnowledgeSource(content="The moon pulls the tides.")
    run = crewviz.rehearse(crew_of(task("a", agent()), task("b", agent(knowledge_sources=[source]))))
    assert purposes(run.tasks[1]) == ["knowledge", "task"]
    assert "The moon pulls the tides." in segments(run.tasks[1].first_prompt, "knowledge")[0].text
    assert len(segments(run.tasks[1].calls[0], "context")) == 1
    assert (source.chunks, unknown_in(run)) == ([], [])


def test_the_crews_knowledge_is_searched_offline(monkeypatch, wire):
    crew = chain(1)
    crew.knowledge_sources = [StringKnowledgeSource(content="The moon pulls the tides.")]
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    run = crewviz.rehearse(crew)
    assert "The moon pulls the tides." in segments(run.tasks[0].first_prompt, "knowledge")[0].text
    assert len(run.notes) == 1


def test_every_task_of_an_agent_that_plans_has_its_own_prompt_and_answer():
    planner = agent(planning=True, tools=[lookup_tool()])
    crew = crew_of(task("a", planner), task("b", planner))
    run = crewviz.rehearse(crew, outputs={"b": [ToolCall("lookup", {"query": "tides"}), "Noon."]})
    assert purposes(run.tasks[1]) == ["planning", "task", "tool_round", "task"]
    assert run.tasks[1].output == "Noon."
    assert unknown_in(run) == []


def test_an_edit_that_touches_every_word_of_a_long_text_is_credited_without_a_slow_diff():
    words = [f"w{number}" for number in range(70)] * 70
    worker = agent()
    later = task("b", worker, description=f"Start here {' '.join(words)} end here")

    def respace(output):
        later.description = f"Start here {'  '.join(words)} end here"

    run = crewviz.rehearse(crew_of(task("a", worker, callback=respace), later), run_callbacks=True)
    [added] = segments(run.tasks[1].first_prompt, "callback")
    assert added.text == f"  {'  '.join(words[1:-1])}  "
