"""A Flow's step goes on with what `LLM.call` returns, so a rehearsal must return what the provider's client would."""

import pytest
from crewai.flow.flow import Flow, start

import crewviz
from tests.support.building import Ranking
from tests.support.provider_wire import ROUTES
from tests.support.request_truth import assert_shows

RANKED = '{"best":"dawn","score":0.5}'


@pytest.mark.parametrize("asked_with", ["response_format", "response_model"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_structured_reply_has_the_clients_own_type(server, route, asked_with):
    if asked_with == "response_format" and route.startswith(("litellm-ollama", "litellm-unlisted")):
        pytest.skip("CrewAI refuses it")
    server.answer = lambda request: RANKED

    class Asking(Flow):
        @start()
        def ask(self):
            if asked_with == "response_format":
                returned = server.llm(route, response_format=Ranking).call("Rank the tides.")
            else:
                returned = server.llm(route).call("Rank the tides.", response_model=Ranking)
            server.llm("chat").call(type(returned).__name__)

    rehearsed = crewviz.rehearse(Asking, outputs={"ask": RANKED})
    assert crewviz.record(Asking).calls[1].messages == rehearsed.calls[1].messages
    assert_shows(rehearsed.calls[0], server.requests[0])
