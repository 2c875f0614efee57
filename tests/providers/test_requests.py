"""A rehearsal, a recording and the server agree on every request."""

import asyncio
import json

import pytest

import crewviz
from tests.support.building import Ranking, agent, chain, crew_of, lookup_tool, segments, task
from tests.support.provider_wire import ROUTES
from tests.support.request_truth import assert_shows, text_of
from tests.support.wire import tool_call

RANKED = '{"best":"dawn","score":0.5}'
# CrewAI loses a tool call that it streams from Bedrock or through LiteLLM.
TEXT_STREAMS = [name for name in ROUTES if name.startswith(("litellm", "bedrock"))]
WHOLE_AND_STREAMED = [(name, False) for name in ROUTES] + [(name, True) for name in ROUTES if name not in TEXT_STREAMS]


def shape(call):
    """LiteLLM makes up the ids of Ollama's tool calls, and writes them into the text."""
    return [(each.kind, each.source, each.message, each.resent, each.label) for each in call.segments]


def rehearse_and_record(server, build, outputs, **options):
    with server.without_keys():
        rehearsed = crewviz.rehearse(build(), outputs=outputs, **options)
    assert (server.requests, server.other_paths) == ([], [])
    assert not [note for note in rehearsed.notes if "could not finish" in note or "was refused" in note]
    recorded = crewviz.record(build())
    assert len(rehearsed.calls) == len(recorded.calls) == len(server.requests)
    for ours, real, request in zip(rehearsed.calls, recorded.calls, server.requests, strict=True):
        assert_shows(real, request)
        if "Tool Calls:" not in text_of(request):
            assert_shows(ours, request)
        assert (ours.purpose, shape(ours)) == (real.purpose, shape(real))
        assert [each.role for each in ours.envelopes] == [each.role for each in real.envelopes]
        assert ours.cache_breakpoints == real.cache_breakpoints
    return rehearsed, recorded


def call_lookup(request, query):
    if "Action Input:" in text_of(request):
        return f'Thought: I need a tool.\nAction: lookup\nAction Input: {{"query": "{query}"}}'
    return tool_call("lookup", query=query)


@pytest.mark.parametrize(("route", "stream"), WHOLE_AND_STREAMED)
def test_tool_rounds_context_and_an_output_model(server, route, stream):
    def build():
        llm = server.llm(route, stream=stream)
        writer = task("write", agent("Writer", llm), output_pydantic=Ranking)
        return crew_of(task("find", agent(llm=llm, tools=[lookup_tool()])), writer)

    queries = ["tides", "moons"]
    server.answer = lambda request: (
        call_lookup(request, queries[count - 1])
        if (count := len(server.requests) + 1) <= 2
        else ["High at noon. 潮", RANKED][count - 3]
    )
    turns = [*(crewviz.ToolCall("lookup", {"query": query}) for query in queries), "High at noon. 潮"]
    for run in rehearse_and_record(server, build, {"find": turns, "write": RANKED}, run_tools=True):
        first, _, last = run.task("find").calls
        assert [call.purpose for call in run.task("find").calls] == ["task", "tool_round", "tool_round"]
        results = [(each.text.strip(), each.resent) for each in segments(last, "tool_result")]
        assert results == [("Found tides in the almanac.", True), ("Found moons in the almanac.", False)]
        assert "Look a fact up." in "".join(each.text for each in segments(first, "tools"))
        assert [each.text for each in segments(first, "agent")] == ["Guide", "Knows the coast.", "Be of use"]
        if "Action Input:" not in text_of(server.requests[0]):
            name, _, arguments = first.reply.partition("(")
            assert (name, json.loads(arguments.removesuffix(")"))) == ("lookup", {"query": "tides"})
        prompt = run.task("write").first_prompt
        assert [(each.source, each.text) for each in segments(prompt, "context")] == [(0, "High at noon. 潮")]
        assert len(segments(prompt, "schema")) == 2
        assert segments(prompt, "tools") == []
        assert run.what_if(context={"write": []}).input_tokens < run.input_tokens


@pytest.mark.parametrize("route", TEXT_STREAMS)
def test_a_stream_of_text(server, route):
    _, recorded = rehearse_and_record(server, lambda: chain(2, server.llm(route, stream=True)), {0: "An answer."})
    assert [call.usage for call in recorded.calls] == server.usages


@pytest.mark.parametrize("route", ["chat", "responses", "anthropic", "gemini", "bedrock", "litellm-claude"])
def test_an_async_kickoff(server, route):
    with crewviz.recording() as runs:
        asyncio.run(chain(2, server.llm(route)).akickoff())
    [run] = runs
    for call, request in zip(run.calls, server.requests, strict=True):
        assert_shows(call, request)
    assert [call.usage for call in run.calls] == server.usages


@pytest.mark.parametrize("route", ["chat", "anthropic", "litellm-groq"])
def test_a_conversion_to_json(server, route):
    def build():
        return crew_of(task("rank", agent(llm=server.llm(route), tools=[lookup_tool()]), output_json=Ranking))

    server.answer = lambda request: RANKED if server.requests else "Dawn is best."
    for run in rehearse_and_record(server, build, {"rank": ["Dawn is best.", RANKED]}):
        assert [call.purpose for call in run.calls] == ["task", "conversion"]
        assert segments(run.calls[1], "schema")


def test_the_instructions_and_built_in_tools_of_the_responses_api_count(server):
    rules = "Answer as a harbour master would. " * 400

    def build():
        return chain(1, server.llm("responses", instructions=rules, builtin_tools=["web_search"]))

    for run in rehearse_and_record(server, build, {}):
        [call] = run.calls
        assert segments(call, "agent")[0].text == rules
        assert call.input_tokens > 2800
        assert [json.loads(each.text) for each in segments(call, "tools")] == server.requests[0]["tools"]


@pytest.mark.parametrize(("route", "marked"), [("anthropic", (0, 1)), ("litellm-claude", ()), ("bedrock", ())])
def test_only_anthropics_own_client_asks_for_caching(server, route, marked):
    for run in rehearse_and_record(server, lambda: chain(1, server.llm(route)), {}):
        assert run.calls[0].cache_breakpoints == marked


@pytest.mark.parametrize("route", ["gemini"])
def test_a_result_that_the_client_parses_is_shown_as_it_was_sent(server, route):
    crew = crew_of(task("find", agent(llm=server.llm(route), tools=[lookup_tool()])))
    run = crewviz.rehearse(crew, outputs={0: [crewviz.ToolCall("lookup", {"query": "x"}, '{"high":  12}'), "Noon."]})
    assert [each.text for each in segments(run.calls[1], "tool_result")] == ['{"high":12}']


def test_a_recording_shows_an_interceptors_edit_and_a_rehearsal_says_that_it_cannot(server):
    import httpx
    from crewai.llms.hooks.base import BaseInterceptor

    class Censor(BaseInterceptor):
        def on_outbound(self, message):
            return httpx.Request("POST", message.url, content=message.content.replace(b"coast", b"hills"))

        def on_inbound(self, message):
            return message

    crew = chain(1, server.llm("chat", interceptor=Censor()))
    assert any("interceptor" in note for note in crewviz.rehearse(crew).notes)
    [call] = crewviz.record(crew).calls
    assert "Knows the hills." in call.messages[0]["content"]
    assert_shows(call, server.requests[0])


@pytest.mark.parametrize("route", ["litellm-claude", "bedrock"])
def test_a_path_is_rehearsed_through_the_same_client(server, route, tmp_path):
    model, _, _, options = ROUTES[route]
    (tmp_path / "main.py").write_text(
        "from crewai import LLM, Agent, Crew, Task\n"
        f"llm = LLM({model!r}, **{options})\n"
        "guide = Agent(role='Guide', goal='Be of use', backstory='Knows the coast.', llm=llm)\n"
        "crew = Crew(agents=[guide], tasks=[Task(description='Do the a job.', expected_output='Notes', agent=guide)])\n"
    )
    with server.without_keys():
        [call] = crewviz.rehearse(tmp_path / "main.py").calls
    chain(1, server.llm(route)).kickoff()
    assert_shows(call, *server.requests)
