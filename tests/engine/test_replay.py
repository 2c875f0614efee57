"""`rehearse(outputs=recording)` does again all that the recording did."""

import json

import pytest
from crewai import Crew
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from tests.support.building import Ranking, agent, crew_of, memory_answer, offline_memory, purposes, schema_name, task
from tests.support.tool_rounds import rounds_then_answer, search_tool
from tests.support.wire import Refusal, prompt_of, tool_call


def assert_no_change(real, crew, **options):
    replay = crewviz.rehearse(crew, outputs=real, **options)
    assert [sorted(purposes(each)) for each in replay.tasks] == [sorted(purposes(each)) for each in real.tasks]
    assert [(each.status, each.output) for each in replay.tasks] == [(each.status, each.output) for each in real.tasks]
    comparison = crewviz.compare(real, replay)
    assert abs(comparison.input_change) < 0.01 * real.input_tokens
    assert abs(comparison.cost_change) < 0.01 * real.cost()
    assert replay.cost() == pytest.approx(real.cost(), rel=0.01)
    assert not comparison.regressions(max_growth=1) and comparison.tools_changed == comparison.models_changed == ()
    assert not [line for line in str(comparison).splitlines() if line.startswith(("New:", "Still:", "Gone:"))]
    return replay


def in_turn(*answers):
    left = list(answers)

    def answer(request):
        if isinstance(reply := left.pop(0), Exception):
            raise reply
        return reply

    return answer


def together(*calls):
    return {"content": None, "tool_calls": [{**each["tool_calls"][0], "id": f"c{n}"} for n, each in enumerate(calls)]}


def test_calls_made_side_by_side_and_repeated_get_their_own_results(wire):
    used = []

    def crew():
        tools = [search_tool(50, used=used), search_tool(400, "read", used)]
        return crew_of(task("a", agent(llm=wire.llm(), tools=tools), description="Study {topic}"))

    tides, winds = tool_call("search", query="tides"), tool_call("search", query="winds")
    wire.answer = in_turn(together(tides, tool_call("read", query="tides"), winds), tides, "Done.")
    real = crewviz.record(crew(), {"topic": "the coast"})
    used.clear()
    replay = assert_no_change(real, crew())
    assert [each["content"] for each in replay.calls[-1].messages] == [
        each["content"] for each in real.calls[-1].messages
    ]
    assert (used, replay.notes) == ([], ())


@pytest.mark.parametrize("run_callbacks", [False, True])
def test_refusals_edits_and_conditions_are_replayed(wire, run_callbacks):
    ran = []

    def priced(output):
        ran.append(output)
        return ("$" in output.raw, output.raw.upper() if "$" in output.raw else "Name a price.")

    def shorten(output):
        output.raw = output.raw[:20]

    def crew():
        guide = agent(llm=wire.llm())
        last = task("c", guide, ConditionalTask, condition=lambda output: False)
        return crew_of(task("a", guide, guardrail=priced), task("b", guide, callback=shorten), last)

    wire.answer = in_turn("Cheap. " * 50, "It is $5.", "Long. " * 300)
    real = crewviz.record(crew())
    ran.clear()
    assert_no_change(real, crew(), run_callbacks=run_callbacks)
    assert len(ran) == (2 if run_callbacks else 0)

    edited = crew()
    edited.tasks[0] = task("a", edited.agents[0])
    assert [call.reply for call in crewviz.rehearse(edited, outputs=real).tasks[0].calls] == ["It is $5."]


def test_a_failed_request_and_a_judges_refusal_are_replayed(wire):
    def crew():
        return crew_of(task("a", agent(llm=wire.llm()), guardrail="It names a price."))

    verdicts = [json.dumps({"valid": valid, "feedback": "No price."}) for valid in (False, True)]
    wire.answer = in_turn(Refusal(500), "Cheap.", verdicts[0], "It is $5.", verdicts[1])
    real = crewviz.record(crew())
    assert purposes(real.tasks[0]) == ["task", "retry", "guardrail", "retry", "guardrail"]
    assert_no_change(real, crew())


def test_memory_planning_and_conversion_are_replayed(wire, tmp_path):
    def crew(folder):
        guide = agent(llm=wire.llm())
        tasks = [task("a", guide, output_pydantic=Ranking), task("b", guide)]
        memory = offline_memory(wire.llm(), tmp_path / folder)
        return Crew(agents=[guide], tasks=tasks, memory=memory, planning=True, planning_llm=wire.llm())

    def answer(request):
        if schema_name(request) == "PlannerTaskPydanticOutput":
            plans = [{"task_number": n, "task": "t", "plan": " Step by step." * 40} for n in (1, 2)]
            return json.dumps({"list_of_plans_per_task": plans})
        return memory_answer(request) or ('{"best":"north","score":1.0}' if schema_name(request) else "Go north.")

    wire.answer = answer
    assert_no_change(crewviz.record(crew("first")), crew("second"))


def test_a_previewed_result_is_replayed_with_its_reader(wire):
    def crew():
        return crew_of(task("a", agent(llm=wire.llm(), tools=[search_tool(40_000)])))

    wire.answer = rounds_then_answer(1, "Done.")
    real = crewviz.record(crew())
    assert "temporary artifact" in prompt_of(wire.requests[-1])
    replay = crewviz.rehearse(crew(), outputs=real)
    assert replay.input_tokens == pytest.approx(real.input_tokens, rel=0.01)
    assert real.notes == replay.notes != ()


def test_an_edit_shows_and_the_comparison_keeps_the_caveats(wire):
    def crew(tools):
        guide = agent(llm=wire.llm(), tools=tools)
        return crew_of(task("a", guide), task("b", guide))

    wire.answer = rounds_then_answer(2, "Done.")
    real = crewviz.record(crew([search_tool(300)]))
    bare = crewviz.rehearse(crew([]), outputs=real)
    assert [each.output for each in bare.tasks] == ["Done."] * 2
    assert (
        "After: The earlier run's calls to search were left out: it is not offered."
        in crewviz.compare(real, bare).notes
    )

    fewer = crewviz.rehearse(crew([search_tool(300)]), outputs=real, tool_calls={"a": 1})
    assert [len(each.calls) for each in fewer.tasks] == [2, 3]

    plain = crewviz.compare(real, crewviz.rehearse(crew([search_tool(300)])))
    assert "both are priced from crewviz's counts" in plain.notes[0]
    assert plain.tasks[0].before.cost == pytest.approx(
        (real.tasks[0].input_tokens * 0.15 + real.tasks[0].output_tokens * 0.6) / 1e6
    )
    assert "These figures are a floor" in plain._repr_html_()
