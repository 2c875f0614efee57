import _thread
import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import Crew, Process, Task
from crewai.events import crewai_event_bus
from crewai.flow.flow import Flow, listen, start
from crewai.llms.base_llm import BaseLLM
from crewai.tools import tool

import crewviz
from crewviz import ScriptedLLM
from crewviz.analysis.attribution.origins import Origins
from crewviz.engine.capture.kickoff_log import KickoffLog
from tests.support.building import (
    Ranking,
    agent,
    chain,
    crew_of,
    edges,
    lookup_tool,
    memory_answer,
    offline_memory,
    purposes,
    schema_name,
    segments,
    sent,
    task,
)
from tests.support.wire import DroppedStream, Refusal, prompt_of, tool_call


def assert_equals_the_log(calls, wire):
    """The server numbers its usage figures, so they pair each call with its request."""
    in_order = sorted(calls, key=lambda call: call.usage.input_tokens)
    assert [call.messages for call in in_order] == [sent(request) for request in wire.requests]
    assert [(call.usage.input_tokens, call.usage.output_tokens, call.usage.cached_tokens) for call in in_order] == [
        (usage["prompt_tokens"], usage["completion_tokens"], usage["prompt_tokens_details"]["cached_tokens"])
        for usage in wire.usages
    ]
    assert [segment.text for call in calls for segment in segments(call, "unknown")] == []


def acting_once(action):
    return lambda request: action if request["messages"][-1]["role"] == "user" and "tools" in request else "Done."


def topical(llm):
    worker = agent(llm=llm)
    return crew_of(task("a", worker, description="Study {topic}."), task("b", worker))


def test_async_crew(wire):
    both_in_flight = threading.Barrier(2, timeout=10)
    wire.answer = lambda request: "Done." if "the c job" in prompt_of(request) else str(both_in_flight.wait())
    llm = wire.llm()
    run = crewviz.record(crew_of(*(task(name, agent(name, llm), async_execution=name != "c") for name in "abc")))
    assert_equals_the_log(run.calls, wire)
    assert [segments(call, "task")[0].text for call in run.calls] == [f"Do the {name} job." for name in "abc"]
    assert run.result.raw == "Done."


def test_hierarchical_crew(wire):
    wire.answer = acting_once(tool_call("delegate_work_to_coworker", coworker="Guide", task="Look", context="Now"))
    run = crewviz.record(chain(2, wire.llm(), process=Process.hierarchical, manager_llm=wire.llm("gpt-4o")))
    assert_equals_the_log(run.calls, wire)
    assert [purposes(each) for each in run.tasks] == [["task", "delegation", "tool_round"]] * 2


@pytest.mark.parametrize("stream", [False, True])
def test_tool_crew(wire, stream):
    wire.answer = acting_once(tool_call("lookup", query="tides"))
    run = crewviz.record(crew_of(task("a", agent(llm=wire.llm(), tools=[lookup_tool()])), stream=stream))
    assert_equals_the_log(run.calls, wire)
    assert [call.reply for call in run.calls] == ['lookup({"query": "tides"})', "Done."]
    assert run.result.raw == "Done."


def test_guardrail_crew(wire):
    verdicts = iter([{"valid": False, "feedback": "Too short"}, {"valid": True, "feedback": None}])
    wire.answer = lambda request: json.dumps(next(verdicts)) if schema_name(request) else "Done."
    run = crewviz.record(crew_of(task("a", agent(llm=wire.llm()), guardrail="Must be long")))
    assert_equals_the_log(run.calls, wire)
    assert purposes(run.tasks[0]) == ["task", "guardrail", "retry", "guardrail"]


def test_memory_crew(wire, tmp_path):
    wire.answer = lambda request: memory_answer(request) or f"Fact number {len(wire.requests)}."
    worker = agent(llm=wire.llm())
    crew = crew_of(task("a", worker), task("b", worker, context=[]), memory=offline_memory(wire.llm(), tmp_path))
    run = crewviz.record(crew)
    assert_equals_the_log(run.calls, wire)
    assert [purposes(each) for each in run.tasks] == [["task", "memory", "memory"]] * 2
    assert edges(run.graph) == [(0, 1, "memory")]
    again = crewviz.record(crew)
    assert [segment.label for segment in segments(again.tasks[0].first_prompt, "memory")] == ["an earlier run"] * 2


def test_a_conversion_that_goes_round_the_llm_object_is_caught(wire):
    wire.answer = lambda request: (
        tool_call("Ranking", best="x", score=1) if "tools" in request else '{"best":"y","score":0}'
    )
    crew = crew_of(task("a", agent(llm=wire.llm()), output_json=Ranking, guardrail=lambda output: (True, "x wins")))
    run = crewviz.record(crew)
    assert purposes(run.tasks[0]) == ["task", "conversion"]
    assert_equals_the_log(run.calls, wire)


def test_recording_changes_no_request_no_result_and_leaves_nothing_behind(wire):
    def build():
        crew = topical(wire.llm())
        crew.task_callback = crew.tasks[0].callback = repr
        return crew

    plain = build().kickoff(inputs={"topic": "tides"})
    requests, wire.requests = wire.requests, []
    crew = build()
    handlers, kickoff = dict(crewai_event_bus._sync_handlers), Crew.kickoff
    run = crewviz.record(crew, {"topic": "tides"})
    assert (wire.requests, run.result.raw) == (requests, plain.raw)
    assert (crewai_event_bus._sync_handlers, Crew.kickoff) == (handlers, kickoff)
    assert all(each.callback is repr for each in crew.tasks)


def test_it_works_in_a_notebook_cell_and_reports_progress(wire):
    seen = []

    async def cell():
        return crewviz.record(chain(2, wire.llm()), on_update=lambda run: seen.append((run.status, len(run.calls))))

    assert asyncio.run(cell()).status == "completed"
    assert sorted(set(seen)) == [("completed", 2), ("running", 1), ("running", 2)]
    assert seen[-1] == ("completed", 2)


def test_kickoff_for_each_gives_one_run_each(wire):
    with crewviz.recording() as runs:
        topical(wire.llm()).kickoff_for_each([{"topic": "tides"}, {"topic": "storms"}])
        crewviz.rehearse(chain(1))
    topical(ScriptedLLM()).kickoff()
    assert [run.inputs for run in runs] == [{"topic": "tides"}, {"topic": "storms"}]
    assert_equals_the_log([call for run in runs for call in run.calls], wire)


def echo_together(wire):
    together = threading.Barrier(2, timeout=10)

    def answer(request):
        together.wait()
        return "About tides." if "tides" in prompt_of(request) else "About storms."

    wire.answer = answer


def assert_nothing_shared(runs, wire):
    assert_equals_the_log([call for run in runs for call in run.calls], wire)
    for run in runs:
        other = {"tides": "storms", "storms": "tides"}[run.inputs["topic"]]
        assert len(run.calls) == 2
        assert other not in json.dumps(run.to_records())


def test_concurrent_akickoffs_share_nothing(wire):
    echo_together(wire)
    llm = wire.llm()

    async def both():
        await asyncio.gather(*(topical(llm).akickoff({"topic": topic}) for topic in ("tides", "storms")))

    with crewviz.recording() as runs:
        asyncio.run(both())
    assert_nothing_shared(runs, wire)


def test_two_crews_recorded_at_once_share_nothing(wire):
    echo_together(wire)
    llm = wire.llm()
    with crewviz.recording() as runs, ThreadPoolExecutor(2) as pool:
        own = list(pool.map(lambda topic: crewviz.record(topical(llm), {"topic": topic}), ["tides", "storms"]))
    assert_nothing_shared(own, wire)
    assert_nothing_shared(runs, wire)


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def in_a_pool(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def in_a_loops_executor(work):
    async def hand_over():
        await asyncio.get_running_loop().run_in_executor(None, work)

    in_a_thread(lambda: asyncio.run(hand_over()))


@pytest.mark.parametrize("elsewhere", [in_a_thread, in_a_pool, in_a_loops_executor])
def test_calls_from_the_threads_of_a_tool_or_callback_are_kept_under_their_task(wire, elsewhere):
    llm = wire.llm()

    @tool("ask")
    def ask() -> str:
        """Ask a second model."""
        elsewhere(lambda: llm.call("From the tool."))
        return "Asked."

    wire.answer = lambda request: tool_call("ask") if len(wire.requests) == 1 else "An answer."
    first = task("a", agent(llm=llm, tools=[ask]))
    second = task("b", agent("Editor", llm), callback=lambda _: elsewhere(lambda: llm.call("From the callback.")))
    run = crewviz.record(crew_of(first, second))
    assert [purposes(each) for each in run.tasks] == [["task", "other", "tool_round"], ["task", "other"]]
    assert [call.messages for call in run.calls] == [sent(request) for request in wire.requests]


def test_a_shared_pool_files_each_job_under_whoever_gave_it(wire):
    llm = wire.llm()

    def asking(topic):
        return crew_of(task("a", agent(llm=llm), callback=lambda _: pool.submit(llm.call, topic).result()))

    with ThreadPoolExecutor(1) as pool:
        with crewviz.recording() as runs:
            asking("tides").kickoff()
            pool.submit(llm.call, "No part of any kickoff.").result()
            pool.submit(chain(1, llm).kickoff).result()
        with crewviz.recording() as later:
            asking("storms").kickoff()
            pool.submit(chain(1, llm).kickoff).result()
    asked = [[call.messages[0]["content"] for call in run.calls if call.purpose == "other"] for run in (*runs, *later)]
    assert asked == [["tides"], [], [], ["storms"], []]
    assert runs[1].calls[0].messages[0]["content"] == "No part of any kickoff."


def test_a_thread_that_outlives_its_kickoff_adds_nothing_to_the_run(wire):
    llm, ended = wire.llm(), threading.Event()
    straggler = threading.Thread(target=lambda: ended.wait(10) and llm.call("Too late."))

    def let_it_speak(_):
        ended.set()
        straggler.join()

    seen = []
    crewviz.record(crew_of(task("a", agent(llm=llm), callback=lambda _: straggler.start())), on_update=seen.append)
    updates = len(seen)
    second = crewviz.record(crew_of(task("b", agent(llm=llm), callback=let_it_speak)))
    assert (len(wire.requests), len(second.calls), len(seen)) == (3, 1, updates)


def test_crews_inside_a_flow(wire):
    class Trip(Flow):
        @start()
        def first(self):
            return topical(wire.llm()).kickoff(inputs={"topic": "tides"}).raw

        @listen(first)
        async def second(self, answer):
            return await topical(wire.llm()).kickoff_async(inputs={"topic": answer})

    with crewviz.recording() as runs:
        Trip().kickoff()
    assert [[step.name for step in run.steps] for run in runs] == [["first", "second"]]
    assert_equals_the_log([call for run in runs for call in run.calls], wire)


def test_a_custom_model_is_captured_even_when_born_in_the_block():
    with crewviz.recording() as runs:

        class Local(BaseLLM):
            def call(self, messages, **options):
                return "From my own model."

        chain(2, Local(model="local")).kickoff()
    assert [(call.model, call.reply, call.usage) for call in runs[0].calls] == [
        ("local", "From my own model.", None)
    ] * 2


def test_a_model_that_gets_its_call_late_in_a_block_is_still_rehearsed_for_free():
    real_calls = []
    with crewviz.recording():

        class Local(ScriptedLLM):
            pass

        Local.call = lambda self, messages, **options: real_calls.append(messages) or "Paid for."
        run = crewviz.rehearse(chain(2, Local()), outputs={0: "Free.", 1: "Also free."})
    assert ([call.reply for call in run.calls], real_calls) == (["Free.", "Also free."], [])


def test_a_model_that_wraps_another_counts_once_with_what_was_really_sent(wire):
    inner = wire.llm()

    class Polite(BaseLLM):
        def call(self, messages, **options):
            return inner.call([*messages, {"role": "user", "content": "Please and thank you."}])

    [call] = crewviz.record(chain(1, Polite(model="polite"))).calls
    assert (call.purpose, call.messages) == ("task", sent(wire.requests[0]))
    assert not any(segment.resent for segment in call.segments)


def test_multimodal_parts_keep_their_text_and_are_noted(wire):
    picture = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    llm = wire.llm()
    run = crewviz.record(
        crew_of(task("a", agent(llm=llm), callback=lambda _: llm.call([{"role": "user", "content": picture}])))
    )
    assert run.calls[1].messages == [{"role": "user", "content": "What is this?"}]
    assert run.calls[1].segments[-1].label == "image_url part, not counted"
    assert "Images" in run.notes[0]


@pytest.mark.parametrize("trouble", [Refusal(500), Refusal(429, code="ServiceQuotaExceededException"), DroppedStream()])
def test_a_provider_error_keeps_every_call(wire, trouble):
    def answer(request):
        if len(wire.requests) > 1:
            raise trouble
        return "Fine."

    wire.answer = answer
    with pytest.raises(crewviz.RunFailed, match="in the task 'b'") as failure:
        crewviz.record(chain(3, wire.llm(stream=isinstance(trouble, DroppedStream))))
    run = failure.value.run
    assert [call.messages for call in run.calls] == [sent(request) for request in wire.requests]
    assert [call.error is None for call in run.calls] == [True, False, False, False]
    assert purposes(run.tasks[1]) == ["task", "retry", "retry"]


def test_a_provider_that_reports_no_usage(wire):
    wire.reports_usage = False
    [call] = crewviz.record(chain(1, wire.llm())).calls
    assert call.usage is None
    assert call.input_tokens > 0


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_an_interrupt_keeps_the_calls_and_sends_no_more(wire, in_a_loop, interruptible):
    def answer(request):
        if len(wire.requests) == 2:
            _thread.interrupt_main()
            threading.Event().wait(0.5)
        return "Fine."

    async def cell():
        crewviz.record(crew)

    wire.answer = answer
    crew = chain(4, wire.llm())
    loop = asyncio.new_event_loop()
    with pytest.raises(KeyboardInterrupt) as stopped:
        loop.run_until_complete(cell()) if in_a_loop else crewviz.record(crew)
    loop.close()
    for thread in threading.enumerate():
        if thread.name == "crewviz-kickoff":
            thread.join(10)
    assert (stopped.value.run.status, len(stopped.value.run.calls), len(wire.requests)) == ("interrupted", 2, 2)


def test_a_failure_in_a_block_is_the_crews_own_and_the_run_is_kept():
    with pytest.raises(ZeroDivisionError), crewviz.recording() as runs:
        crew_of(task("a", agent(llm=ScriptedLLM()), callback=lambda output: 1 / 0)).kickoff()
    assert [(run.status, len(run.calls)) for run in runs] == [("failed", 1)]


@pytest.mark.parametrize(
    ("ours", "name"), [(Origins, "of_message"), (KickoffLog, "task_changed"), (KickoffLog, "log_model")]
)
def test_a_fault_of_ours_never_breaks_a_paid_run(wire, monkeypatch, ours, name):
    monkeypatch.setattr(ours, name, lambda *args: 1 / 0)
    run = crewviz.record(chain(2, wire.llm()), on_update=lambda run: 1 / 0)
    assert (run.result.raw, len(wire.requests)) == ("An answer.", 2)
    assert any("failed to follow" in note for note in run.notes)


def test_a_kickoff_that_cannot_be_recorded_runs_and_is_reported(wire, monkeypatch, caplog):
    monkeypatch.setattr(KickoffLog, "__init__", lambda *args, **kwargs: 1 / 0)
    with crewviz.recording() as runs:
        assert chain(2, wire.llm()).kickoff().raw == "An answer."
    assert runs == []
    assert "could not record a kickoff (ZeroDivisionError" in caplog.text


def test_keys_stay_out_of_inputs_and_errors(wire, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "opaque-value-123")

    def answer(request):
        raise Refusal(401, "Incorrect key opaque-value-123 or sk-abcdefghijklmnopqrstuvwx")

    wire.answer = answer
    with pytest.raises(crewviz.RunFailed) as failure:
        crewviz.record(topical(wire.llm()), {"topic": "tides", "api_key": "hunter2"})
    run = failure.value.run
    assert run.inputs == {"topic": "tides", "api_key": "[hidden]"}
    assert "Incorrect key [hidden] or [hidden]" in run.error


def test_a_library_that_wraps_kickoff_during_a_block_keeps_its_wrapper_and_doubles_nothing(monkeypatch):
    monkeypatch.setattr(Crew, "kickoff", Crew.kickoff)
    with crewviz.recording():
        inner = Crew.kickoff
        theirs = Crew.kickoff = lambda crew, **options: inner(crew, **options)
    with crewviz.recording() as runs:
        chain(1, ScriptedLLM()).kickoff()
    assert Crew.kickoff is theirs
    assert [len(run.calls) for run in runs] == [1]


def test_a_task_class_defined_during_a_block_works_then_and_afterwards():
    with crewviz.recording() as runs:

        class Mine(Task):
            pass

        crew_of(task("a", agent(llm=ScriptedLLM()), Mine, callback=repr)).kickoff()
    assert [invocation.function.name for invocation in runs[0].tasks[0].invocations] == ["repr"]
    assert task("b", None, Mine).callback is None


def test_a_crew_that_a_callback_kicks_off_is_paid_for_under_that_task(wire):
    inner = chain(2, wire.llm())
    crew = crew_of(task("outer", agent(llm=wire.llm()), callback=lambda output: inner.kickoff()))
    run = crewviz.record(crew)
    assert purposes(run.tasks[0]) == ["task", "other", "other"]
    assert [call.messages for call in run.calls] == [sent(request) for request in wire.requests]
    assert [segment for call in run.calls for segment in segments(call, "unknown")] == []
    with crewviz.recording() as runs:
        crew.kickoff()
    assert [len(each.calls) for each in runs] == [1, 2]
