"""A recording has every request to a model, however it was made."""

import asyncio

import openai
import pytest
import requests
from crewai.flow import Flow, start

import crewviz
from tests.support.building import agent, crew_of, task
from tests.support.wire import Refusal, prompt_of, tool_call

HELLO = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Outline it"}]}


def sdk(wire, kind=openai.OpenAI):
    return kind(base_url=wire.url, api_key="test-key", max_retries=0).chat.completions


async def streamed_async(wire):
    return [chunk async for chunk in await sdk(wire, openai.AsyncOpenAI).create(**HELLO, stream=True)]


WAYS = {
    "a model": lambda wire: wire.llm().call("Classify it"),
    "a model, async": lambda wire: asyncio.run(wire.llm().acall("Classify it")),
    "an agent": lambda wire: agent(llm=wire.llm()).kickoff("Greet"),
    "a task": lambda wire: task("alone", agent(llm=wire.llm())).execute_sync(),
    "an SDK": lambda wire: sdk(wire).create(**HELLO),
    "an SDK's stream": lambda wire: list(sdk(wire).create(**HELLO, stream=True)),
    "an SDK's stream, async": lambda wire: asyncio.run(streamed_async(wire)),
    "plain HTTP": lambda wire: requests.post(f"{wire.url}/chat/completions", json=HELLO),
}


def in_a_step(ask):
    class Job(Flow):
        @start()
        def work(self):
            ask()

    Job().kickoff()


@pytest.mark.parametrize("place", ["alone", "in a step", "in a callback"])
@pytest.mark.parametrize("way", WAYS)
def test_each_request_is_saved_once(wire, tmp_path, way, place):
    def ask(output=None):
        WAYS[way](wire)

    with crewviz.recording() as runs:
        if place == "in a callback":
            crew_of(task("a", agent(llm=wire.llm()), callback=ask)).kickoff()
        else:
            in_a_step(ask) if place == "in a step" else ask()
    [run] = runs
    run.save(tmp_path / "run.json")
    run.to_html(tmp_path / "run.html")
    calls = crewviz.load_run(tmp_path / "run.json").calls
    assert [prompt_of({"messages": call.messages}) for call in calls] == list(map(prompt_of, wire.requests))
    assert [(call.reply, call.usage.input_tokens) for call in calls] == [
        ("An answer.", usage["prompt_tokens"]) for usage in wire.usages
    ]
    assert run.status == "completed" and run.cost() > 0 and not any("failed to follow" in each for each in run.notes)


def test_each_conversational_turn_is_a_run(wire):
    helper = agent(llm=wire.llm(), conversational=True)
    with crewviz.recording() as runs:
        helper.handle_turn("Hello")
        helper.handle_turn("And the tides?")
    asked = [[prompt_of({"messages": call.messages}) for call in run.calls] for run in runs]
    assert asked == [[prompt_of(request)] for request in wire.requests] and len(asked) == 2


def test_a_direct_call_that_fails_or_calls_a_tool(wire):
    def answer(request):
        if len(wire.requests) == 1:
            raise Refusal(429)
        return tool_call("search", query="tides")

    wire.answer = answer
    with crewviz.recording() as runs:
        with pytest.raises(openai.RateLimitError):
            sdk(wire).create(**HELLO)
        sdk(wire).create(**HELLO)
    assert [(run.status, run.calls[0].error) for run in runs] == [("failed", "HTTP 429"), ("completed", None)]
    assert "search" in runs[1].calls[0].reply and "tides" in runs[1].calls[0].reply


def test_another_services_messages_are_no_model_call(wire):
    with crewviz.recording() as runs:
        requests.post(f"{wire.url}/messages", json={"messages": [{"content": "For the channel"}]})
    assert (runs, wire.unserved) == ([], ["/v1/messages"])


def test_a_recording_of_over_a_thousand_calls_is_saved(tmp_path):
    llm = crewviz.ScriptedLLM(output_tokens=3)
    with crewviz.recording() as runs:
        in_a_step(lambda: [llm.call(f"Letter {number}") for number in range(1005)])
    runs[0].save(tmp_path / "run.json")
    assert len(crewviz.load_run(tmp_path / "run.json").calls) == 1005


def test_a_recording_past_a_limit_is_still_written(wire, tmp_path, monkeypatch):
    run = crewviz.record(crew_of(task("a", agent(llm=wire.llm()))))
    with monkeypatch.context() as patch:
        patch.setattr("crewviz.model.limits.MAX_FILE_BYTES", 10)
        run.save(tmp_path / "run.json")
    assert crewviz.load_run(tmp_path / "run.json").calls == run.calls
