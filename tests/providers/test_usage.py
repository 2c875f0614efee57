"""Input includes the cache's reads and writes, and output includes reasoning, however the provider spells them."""

import pytest

import crewviz
from crewviz.model.calls import Usage
from tests.support.building import Ranking, agent, chain, crew_of, task
from tests.support.provider_wire import ROUTES

_CACHING, _THINKING = Usage(9000, 700, 5000, 3000), Usage(9000, 700, 5000, reasoning_tokens=600)
REPORTED = {"chat": _THINKING, "responses": _THINKING, "gemini": _THINKING, "anthropic": _CACHING, "bedrock": _CACHING}


def reported_on(route):
    return REPORTED.get(ROUTES[route].protocol, Usage(9000, 700))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_recording_has_every_figure_that_the_server_sent(server, route, stream):
    server.usage = lambda request: reported_on(route)
    [call] = crewviz.record(chain(1, server.llm(route, stream=stream))).calls
    assert call.usage == reported_on(route)
    assert call.service_tier is None


@pytest.mark.parametrize("route", ["chat", "anthropic", "bedrock", "litellm-claude", "litellm-groq"])
def test_an_answer_in_an_output_model_has_them_too(server, route):
    server.usage, server.answer = lambda request: reported_on(route), lambda request: '{"best":"dawn","score":1}'
    [call] = crewviz.record(crew_of(task("rank", agent(llm=server.llm(route)), output_pydantic=Ranking))).calls
    assert call.usage == reported_on(route)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat", "responses"])
def test_the_service_tier_that_a_request_names(server, route, stream):
    crew = chain(1, server.llm(route, service_tier="flex", stream=stream))
    assert [run.calls[0].service_tier for run in (crewviz.rehearse(crew), crewviz.record(crew))] == ["flex", "flex"]
    assert server.requests[0]["service_tier"] == "flex"


@pytest.mark.parametrize(
    ("asked", "served", "shown"), [("priority", "default", None), ("auto", "priority", "priority")]
)
def test_the_tier_that_served_a_call_counts_over_the_one_asked_for(server, asked, served, shown):
    server.service_tier = served
    [call] = crewviz.record(chain(1, server.llm("chat", service_tier=asked))).calls
    assert call.service_tier == shown
