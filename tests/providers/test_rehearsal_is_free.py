"""A rehearsal runs the provider's own client, which must leave no mark."""

import pytest

import crewviz
from tests.support.building import agent, chain, crew_of, lookup_tool, task
from tests.support.provider_wire import ROUTES
from tests.support.request_truth import assert_shows


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize("route", [name for name in ROUTES if not name.startswith("litellm-") or "claude" in name])
def test_the_model_is_left_as_it_was(server, route, has_key):
    if has_key:
        llm = server.llm(route)
    else:
        with server.without_keys():
            llm = server.llm(route)
    crew = chain(2, llm)
    before = llm.api_key, dict(llm.__pydantic_private__), llm.get_token_usage_summary()
    crewviz.rehearse(crew)
    assert (llm.api_key, llm.__pydantic_private__, llm.get_token_usage_summary()) == before
    assert (server.requests, server.other_paths) == ([], [])


@pytest.mark.parametrize("route", ["litellm-claude"])
def test_litellms_callbacks_hear_nothing(server, route, monkeypatch):
    import litellm

    heard = []
    crew = chain(1, server.llm(route))
    for name in ("input_callback", "success_callback", "failure_callback"):
        monkeypatch.setattr(litellm, name, [lambda *args, **kwargs: heard.append(args)])
    assert crewviz.rehearse(crew).calls[0].messages[0]["role"] == "user"
    assert heard == []


@pytest.mark.parametrize("route", ["litellm-gemini"])
def test_vertex_needs_no_sign_in(server, route):
    run = crewviz.rehearse(chain(1, server.llm(route, "vertex_ai/gemini-2.5-pro", api_base=server.url)))
    assert (run.notes, server.requests) == ((), [])


@pytest.mark.parametrize("route", ["litellm-ollama-chat"])
def test_ollama_is_not_asked_about_a_model_until_a_real_run(server, route):
    def build():
        return crew_of(task("find", agent(llm=server.llm(route, "ollama_chat/homemade"), tools=[lookup_tool()])))

    crew = build()
    server.other_paths.clear()
    notes = crewviz.rehearse(crew).notes
    assert server.other_paths == []
    assert any("127.0.0.1" in note for note in notes)
    [call] = crewviz.record(build()).calls
    assert "/api/show" in server.other_paths
    assert_shows(call, server.requests[0])


@pytest.mark.parametrize("route", ["litellm-groq"])
def test_a_client_that_cannot_finish_a_request_is_named(server, route):
    run = crewviz.rehearse(chain(1, server.llm(route, "no-such-provider/model")))
    assert any("no-such-provider/model could not finish a request" in note for note in run.notes)
    assert [message["role"] for message in run.calls[0].messages] == ["system", "user"]
