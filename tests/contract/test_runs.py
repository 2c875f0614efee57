"""Graph, rehearsal and recording, held against the requests that CrewAI sends."""

import json
import re
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from crewai import Process
from pydantic import field_validator

import crewviz
from tests.contract.reading import as_seen, as_sent, gaps, since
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
    segments,
    task,
)
from tests.support.versions import is_before
from tests.support.wire import prompt_of, tool_call

HAS_GUARDRAILS = not is_before("0.95")
PURPOSES = [["task", "tool_round"], ["task"], ["task", "retry"][: 1 + HAS_GUARDRAILS], ["task"]]
INPUTS = {"topic": "tides"}
SCRIPT = {
    "research": [crewviz.ToolCall("lookup", {"query": "tides"}), "High tide is at noon."],
    "rank": ['{"best":"Skye","score":0.8}'],
    "draft": ["Short.", "A draft that is long enough."][not HAS_GUARDRAILS :],
    "edit": ["The final text."],
}


def task_name(request):
    return re.findall(r"Current Task: Do the (\w+) job", prompt_of(request))[-1]


def answering(script):
    """The server's side of a script: each request of a task gets that task's next turn."""
    turns = {name: iter(each) for name, each in script.items()}

    def answer(request):
        turn = memory_answer(request) or next(turns[task_name(request)])
        return turn if isinstance(turn, str) else tool_call(turn.name, **turn.arguments)

    return answer


def mark_checked(output):
    output.raw += " Checked."


def long_enough(output):
    return (True, output.raw) if len(output.raw) > 10 else (False, "Too short.")


def busy_crew(llm):
    writer = agent("Writer", llm, goal="Explain {topic}")
    return crew_of(
        task("research", agent("Scout", llm, tools=[lookup_tool()]), callback=mark_checked),
        task("rank", writer, output_pydantic=Ranking),
        task("draft", writer, guardrail=long_enough),
        task("edit", writer),
    )


def remembering_crew(llm, folder):
    worker = agent(llm=llm)
    return crew_of(task("research", worker), task("edit", worker, context=[]), memory=offline_memory(llm, folder))


def assert_equals_the_log(run, wire):
    assert [as_seen(call) for call in run.calls] == [as_sent(request) for request in wire.requests]
    assert [(call.usage.input_tokens, call.usage.output_tokens) for call in run.calls] == [
        (usage["prompt_tokens"], usage["completion_tokens"]) for usage in wire.usages
    ]
    if is_before("1.0") or not is_before("1.14"):  # In between, CrewAI's own client drops the figure.
        cached = [usage["prompt_tokens_details"]["cached_tokens"] for usage in wire.usages]
        assert [call.usage.cached_tokens for call in run.calls] == cached
    assert gaps(run) == []


def test_a_rehearsal_sends_nothing_and_has_the_prompts_of_a_real_kickoff(wire):
    crew = busy_crew(wire.llm())
    run = crewviz.rehearse(crew, INPUTS, outputs=SCRIPT, run_callbacks=True, run_tools=True)
    assert wire.requests == []
    wire.answer = answering(SCRIPT)
    crew.kickoff(INPUTS)

    first_requests = [next(each for each in wire.requests if task_name(each) == name) for name in SCRIPT]
    assert [as_seen(each.first_prompt) for each in run.tasks] == [as_sent(request) for request in first_requests]
    assert [call.messages[-1]["content"] for call in run.calls] == [
        request["messages"][-1]["content"] for request in wire.requests
    ]
    assert [purposes(each) for each in run.tasks] == PURPOSES
    assert run.task("research").output == "High tide is at noon. Checked."
    assert gaps(run) == []


def test_by_default_a_rehearsal_calls_none_of_the_users_functions(wire):
    called = []
    worker = agent(llm=wire.llm(), tools=[lookup_tool(called)])
    crew = crew_of(task("research", worker, callback=called.append, guardrail=lambda output: called.append(output)))
    run = crewviz.rehearse(crew, outputs={"research": SCRIPT["research"]})
    assert purposes(run.tasks[0]) == ["task", "tool_round"]
    assert (called, wire.requests, crew.tasks[0].output, gaps(run)) == ([], [], None, [])


@since("1.14.5")
def test_a_rehearsal_recalls_what_a_real_kickoff_recalls(wire, tmp_path):
    script = {"research": ["High tide is at noon."], "edit": ["The final text."]}
    crew = remembering_crew(wire.llm(), tmp_path)
    run = crewviz.rehearse(crew, outputs=script)
    assert wire.requests == []
    wire.answer = answering(script)
    crew.kickoff()

    first_requests = [request for request in wire.requests if memory_answer(request) is None]
    assert [as_seen(each.first_prompt) for each in run.tasks] == [as_sent(request) for request in first_requests]
    assert len(run.calls) == len(wire.requests)
    assert [segment.source for segment in segments(run.task("edit").first_prompt, "memory")] == [0]
    assert (edges(run.graph), gaps(run)) == ([(0, 1, "memory")], [])


def test_a_recording_equals_the_log(wire):
    wire.answer = answering(SCRIPT)
    run = crewviz.record(busy_crew(wire.llm()), INPUTS)
    assert_equals_the_log(run, wire)
    assert [purposes(each) for each in run.tasks] == PURPOSES
    assert json.loads(run.task("rank").output) == {"best": "Skye", "score": 0.8}
    assert run.result.raw == "The final text."


@since("1.14.5")
def test_a_recording_holds_the_hidden_calls_of_memory(wire, tmp_path):
    wire.answer = answering({"research": ["High tide is at noon."], "edit": ["The final text."]})
    run = crewviz.record(remembering_crew(wire.llm(), tmp_path))
    assert_equals_the_log(run, wire)
    assert [set(purposes(each)) for each in run.tasks] == [{"task", "memory"}] * 2
    assert edges(run.graph) == [(0, 1, "memory")]


@pytest.mark.parametrize("stream", [False, pytest.param(True, marks=since("1.14.5"))])
def test_a_recording_follows_a_managers_delegation(wire, stream):
    delegation = tool_call(
        "Delegate work to coworker" if is_before("1.9") else "delegate_work_to_coworker",
        coworker="Guide",
        task="Look",
        context="Now",
    )
    turns = iter([delegation, "Seen.", "Done."])
    wire.answer = lambda request: next(turns)
    run = crewviz.record(chain(1, wire.llm(), process=Process.hierarchical, manager_llm=wire.llm(), stream=stream))
    assert_equals_the_log(run, wire)
    assert purposes(run.tasks[0]) == ["task", "delegation", "tool_round"]


@pytest.mark.parametrize("verb", [crewviz.record, crewviz.rehearse])
def test_the_list_of_input_files_is_attributed(wire, verb):
    files = pytest.importorskip("crewai_files")
    first = task("a", agent(llm=wire.llm()), input_files={"log": files.TextFile(source=b"High tide at noon.")})
    run = verb(crew_of(first), {"crewai_trigger_payload": "Re: tides"})
    [payload, listing] = [each.text for each in segments(run.calls[0], "task") if each.part is None]
    assert (payload, '"log"' in listing, gaps(run)) == ("Re: tides", True, [])


def test_a_rehearsal_follows_a_scripted_delegation(wire):
    crew = chain(1, wire.llm(), process=Process.hierarchical, manager_llm=wire.llm())
    run = crewviz.rehearse(crew, outputs={0: [crewviz.Delegate("Guide", "Look", "Now", "Seen."), "Done."]})
    assert (purposes(run.tasks[0]), run.tasks[0].output) == (["task", "delegation", "tool_round"], "Done.")
    assert segments(run.calls[2], "tool_result")[0].text.strip().startswith("Seen.")
    assert (wire.requests, gaps(run)) == ([], [])


def test_hidden_calls_are_scripted_too(wire):
    options = {} if is_before("0.130") else {"guardrail": "Must be polite"}
    worker = agent(llm=wire.llm(), **({} if is_before("0.130") else {"reasoning": True}))
    crew = crew_of(
        task("a", worker, **options), task("b", agent(llm=wire.llm())), planning=True, planning_llm=wire.llm()
    )
    run = crewviz.rehearse(crew, outputs={"a": "Noon."})
    assert (run.status, run.task("a").output, run.calls[0].purpose, wire.requests) == (
        "completed",
        "Noon.",
        "planning",
        [],
    )
    assert {"guardrail", "planning"} <= set(purposes(run.tasks[0])) or not options
    assert [each.text for run in run.tasks for each in segments(run.first_prompt, "unknown")] == []
    assert "task-text-edited" not in [finding.code for finding in crewviz.check(run)]


def test_planning_needs_no_key(wire, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    crew = chain(1, wire.llm(), planning=True)
    assert (crewviz.rehearse(crew).calls[0].purpose, crew.planning_llm) == ("planning", None)


def test_memory_is_stood_in_for_or_switched_off_with_a_note(wire, wire_is_openai):
    crew = chain(2, wire.llm(), memory=True)
    run = crewviz.rehearse(crew)
    switched_off = any("memory was switched off" in note for note in run.notes)
    assert switched_off != bool(run.tasks[1].recalls)
    assert (run.status, wire.requests, bool(crew.memory)) == ("completed", [], True)


def test_a_rehearsal_opens_no_connection_whatever_asks_for_one(wire):
    class Checked(Ranking):
        @field_validator("best")
        @classmethod
        def ask_the_server(cls, value):
            with suppress(OSError), socket.socket() as connection:
                connection.connect(("127.0.0.1", urlsplit(wire.url).port))
                connected.append(value)
            return value

    connected = []
    run = crewviz.rehearse(crew_of(task("a", agent(llm=wire.llm()), output_pydantic=Checked)))
    assert (connected, any("was refused" in note for note in run.notes)) == ([], True)
