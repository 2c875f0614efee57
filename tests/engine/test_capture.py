"""Capture writes plain data, and a recording says when each thing happened."""

import asyncio
import pickle
import subprocess
import sys
import threading
from datetime import datetime, timezone

import pytest
from crewai import CheckpointConfig, Crew
from crewai.events import TaskFailedEvent, crewai_event_bus
from crewai.tools import tool

import crewviz
from crewviz.engine.capture.recording import Recording
from tests.support.building import (
    Ranking,
    agent,
    chain,
    crew_of,
    edges,
    lookup_tool,
    memory_answer,
    offline_memory,
    segments,
    sent,
    task,
)
from tests.support.wire import Refusal, prompt_of, tool_call

ATTRIBUTE_ELSEWHERE = """
import pickle, sys
from crewviz.analysis.attribution.attribute import attribute
trace = attribute(pickle.load(sys.stdin.buffer))
assert "crewai" not in sys.modules
pickle.dump(trace, sys.stdout.buffer)
"""


def test_a_capture_is_attributed_in_a_process_that_has_never_seen_crewai(wire, tmp_path):
    def answer(request):
        wants_tool = "the a job" in prompt_of(request) and len(wire.requests) == 1
        return memory_answer(request) or (tool_call("lookup", query="x") if wants_tool else '{"best":"x","score":1}')

    wire.answer = answer
    worker = agent(llm=wire.llm(), tools=[lookup_tool()])
    last = task("b", worker, guardrail=lambda output: (True, output.raw))
    first = task(
        "a", worker, output_pydantic=Ranking, callback=lambda _: setattr(last, "description", "Do b. Briefly.")
    )
    recording = Recording(crew_of(first, last, memory=offline_memory(wire.llm(), tmp_path)), None, lambda log: None)
    with crewviz.recording() as runs:
        assert recording.run() is None
    elsewhere = subprocess.run(
        [sys.executable, "-c", ATTRIBUTE_ELSEWHERE], input=pickle.dumps(recording.log.events), capture_output=True
    )
    assert elsewhere.stderr == b""
    assert pickle.loads(elsewhere.stdout) == runs[0]._trace
    assert edges(runs[0].graph) == [(0, 1, "callback"), (0, 1, "implicit"), (0, 1, "memory")]


def test_an_update_is_the_run_as_it_stood_whenever_it_is_read(wire):
    def state(run):
        return run.status, [(each.status, [call.reply for call in each.calls]) for each in run.tasks]

    at_once, kept = [], []
    crewviz.record(chain(2, wire.llm()), on_update=lambda run: at_once.append(state(run)))
    crew = chain(2, wire.llm())
    crewviz.record(crew, on_update=kept.append)
    crew.tasks[0].description = crew.agents[0].role = "Edited afterwards"
    assert [state(run) for run in reversed(kept)] == at_once[::-1]
    assert at_once[0] == ("running", [("running", [""]), ("not_run", [])])
    assert [segment.text for segment in segments(kept[-1].calls[0], "task")] == ["Do the a job.", "Notes"]


def test_a_recording_has_an_id_and_times_and_a_rehearsal_has_none(wire, tmp_path):
    arrivals = []
    wire.answer = lambda request: arrivals.append(datetime.now(timezone.utc)) or "Done."
    before, crew = datetime.now(timezone.utc), chain(2, wire.llm())
    run = crewviz.record(crew)
    first, second = run.calls
    assert before <= run.started <= first.started <= arrivals[0] <= second.started <= arrivals[1]
    assert 0 < first.seconds <= (second.started - first.started).total_seconds()
    assert run.id not in (None, crewviz.record(crew).id)
    run.save(tmp_path / "run.json")
    assert crewviz.load_run(tmp_path / "run.json")._trace == run._trace

    for name in "ab":
        (rehearsed := crewviz.rehearse(crew)).save(tmp_path / f"{name}.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    assert {rehearsed.id, rehearsed.started, rehearsed.calls[0].started, rehearsed.calls[0].seconds} == {None}


@pytest.fixture
def failing_beside_a_slow_sibling(wire):
    """The sibling's reply is held until the other task has failed."""
    asked, failed = threading.Event(), threading.Event()

    def answer(request):
        if "the bad job" in prompt_of(request):
            asked.wait(10)
            raise Refusal(400)
        asked.set()
        failed.wait(10)
        threading.Event().wait(0.3)
        return "Paid for."

    def on_failure(source, event):
        failed.set()

    wire.answer = answer
    crewai_event_bus.on(TaskFailedEvent)(on_failure)
    tasks = (task(name, agent(name, wire.llm()), async_execution=name != "last") for name in ("bad", "slow", "last"))
    yield crew_of(*tasks)
    crewai_event_bus.off(TaskFailedEvent, on_failure)


def assert_the_sibling_is_kept(run):
    assert (run.status, [each.status for each in run.tasks]) == ("failed", ["failed", "completed", "not_run"])
    assert run.task("slow").calls[0].reply == "Paid for."
    assert run.cost(crewviz.Price(1, 1)) > 0


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
class TestAnAsyncTaskFails:
    def test_in_a_block(self, failing_beside_a_slow_sibling):
        with pytest.raises(Exception, match="refused"), crewviz.recording() as runs:
            failing_beside_a_slow_sibling.kickoff()
        assert_the_sibling_is_kept(*runs)

    def test_in_a_block_that_catches_it(self, failing_beside_a_slow_sibling):
        with crewviz.recording() as runs, pytest.raises(Exception, match="refused"):
            failing_beside_a_slow_sibling.kickoff()
        assert_the_sibling_is_kept(*runs)

    def test_in_an_event_loop_that_goes_on_after_the_block(self, failing_beside_a_slow_sibling):
        async def main():
            with pytest.raises(Exception, match="refused"), crewviz.recording() as runs:
                await failing_beside_a_slow_sibling.akickoff()
            await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()}, timeout=10)
            return runs

        assert_the_sibling_is_kept(*asyncio.run(main()))

    def test_the_last_update_is_the_end(self, failing_beside_a_slow_sibling):
        updates = []
        with pytest.raises(crewviz.RunFailed) as failure:
            crewviz.record(failing_beside_a_slow_sibling, on_update=updates.append)
        assert_the_sibling_is_kept(failure.value.run)
        assert updates[-1]._trace == failure.value.run._trace


@pytest.mark.parametrize("how", ["restored first", "restored by the kickoff"])
def test_a_crew_resumed_from_a_checkpoint_keeps_the_edges_from_its_finished_tasks(wire, tmp_path, monkeypatch, how):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    worker = agent(llm=wire.llm())
    a = task("a", worker, description="Study {topic}.")
    monkeypatch.chdir(tmp_path)  # A restored crew writes its checkpoints to the current folder.
    crew = crew_of(a, task("b", worker), task("c", worker), checkpoint=CheckpointConfig(location=str(tmp_path)))
    # Each checkpoint is written by a listener, so give it the time before the next task ends.
    wire.answer = lambda request: (crewai_event_bus.flush(), f"Answer {len(wire.requests)}.")[1]
    crew.kickoff({"topic": "tides"})
    crewai_event_bus.flush()
    after_a = CheckpointConfig(restore_from=min(tmp_path.rglob("*.json"), key=lambda file: file.stat().st_mtime_ns))
    wire.requests.clear()
    try:
        with crewviz.recording() as runs:
            Crew.from_checkpoint(after_a).kickoff() if how == "restored first" else crew.kickoff(
                from_checkpoint=after_a
            )
    finally:
        crewai_event_bus.reset_runtime_state()
    [run] = runs
    assert [call.messages for call in run.calls] == [sent(request) for request in wire.requests]
    assert edges(run.graph) == [(0, 1, "implicit"), (0, 2, "implicit"), (1, 2, "implicit")]
    assert [(each.status, len(each.calls)) for each in run.tasks] == [
        ("completed", 0),
        ("completed", 1),
        ("completed", 1),
    ]
    assert (run.inputs, run.task("a").output) == ({"topic": "tides"}, "Answer 1.")
    assert "the calls of a are not in this run" in run.notes[0]
    assert "stale-context" not in [finding.code for finding in crewviz.check(run)]
    assert run.what_if(context={"b": []}).input_tokens < run.input_tokens
    run.to_html(tmp_path / "report.html")


def unknown_in(run):
    return [segment.text for call in run.calls for segment in segments(call, "unknown")]


def labelled(call, label):
    return [(segment.kind, segment.text.strip()) for segment in call.segments if segment.label == label]


@pytest.mark.parametrize("verb", [crewviz.record, crewviz.rehearse])
def test_advice_from_training_and_a_triggers_payload_are_attributed(wire, tmp_path, monkeypatch, verb):
    monkeypatch.chdir(tmp_path)
    advice = {"Guide": {"suggestions": ["Name the harbour.", "Be brief."]}}
    (tmp_path / "trained_agents_data.pkl").write_bytes(pickle.dumps(advice))
    run = verb(chain(2, wire.llm()), {"crewai_trigger_payload": {"subject": "Re: tides", "from": "the pilot"}})
    assert unknown_in(run) == []
    assert labelled(run.calls[0], "trigger payload") == [("task", "{'subject': 'Re: tides', 'from': 'the pilot'}")]
    assert labelled(run.calls[1], "advice from crewai train") == [("agent", "Name the harbour.\n - Be brief.")]
    assert [segment.text for segment in segments(run.calls[0], "task")][::2] == ["Do the a job.", "Notes"]
    assert edges(run.graph) == [(0, 1, "implicit")]


def test_crewais_summarising_calls_are_attributed(wire):
    def answer(request):
        if "<conversation>" in prompt_of(request):
            return "<summary>Looked the tides up. Do the a job.</summary>"
        if len(wire.requests) == 2:
            raise Refusal(400, "This model's maximum context length is 10 tokens.", "context_length_exceeded")
        return tool_call("lookup", query="tides") if len(wire.requests) == 1 else "Done."

    wire.answer = answer
    run = crewviz.record(crew_of(task("a", agent(llm=wire.llm(), tools=[lookup_tool()]))))
    assert [call.messages for call in run.calls] == [sent(request) for request in wire.requests]
    assert unknown_in(run) == []
    [(kind, conversation)] = labelled(run.calls[2], "the conversation, to be summarised")
    assert (kind, "Found tides in the almanac." in conversation) == ("history", True)
    assert labelled(run.calls[3], "summary of the conversation") == [("history", "Looked the tides up. Do the a job.")]


@pytest.mark.parametrize("name", ["check_server_memory", "search_memory"])
def test_a_tool_is_not_memorys_because_of_its_name(name):
    @tool(name)
    def own_tool() -> str:
        """Say how much is free."""

    def lit(run):
        from crewviz.render.lenses import segment_lens

        return {each.label for call in run.calls for each in call.segments if segment_lens(each) == "memory"}

    assert (
        lit(crewviz.rehearse(crew_of(task("a", agent(tools=[own_tool]))), outputs={0: [crewviz.ToolCall(name), 5]}))
        == set()
    )
    assert {"schema of search_memory", "schema of save_to_memory"} <= lit(crewviz.rehearse(chain(1, memory=True)))


def test_the_accepted_answer_is_the_one_after_the_last_rejection():
    rules = [lambda output: (True, output.raw), lambda output: (len(output.raw) > 100, output.raw)]
    crew = crew_of(task("a", agent(), guardrails=rules), task("b", agent()))
    run = crewviz.rehearse(crew, outputs={"a": [5, 300]}, run_callbacks=True)
    assert run.what_if().tasks[0].answer_tokens == 300
    assert crewviz.rehearse(crew, outputs=run, run_callbacks=True).task("a").output == run.task("a").output
