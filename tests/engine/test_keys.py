"""No key reaches a run, its file or its report, and nothing else is mistaken for one."""

import pytest
from crewai import LLM
from crewai.tools import tool

import crewviz
from tests.support.building import agent, crew_of, segments, sent, task
from tests.support.wire import Refusal, prompt_of, tool_call

KEY = "f3a9c1d27b8e4f60a5d2"


@pytest.fixture
def assert_hidden(tmp_path):
    def assert_hidden(run, key=KEY):
        run.save(tmp_path / "run.json")
        run.to_html(tmp_path / "report.html")
        saved = (tmp_path / "run.json").read_text("utf-8")
        assert key not in saved + (tmp_path / "report.html").read_text("utf-8")
        assert "[hidden]" in saved
        assert [segment.text for call in run.calls for segment in segments(call, "unknown")] == []

    return assert_hidden


def refusing(message):
    def answer(request):
        raise Refusal(401, message)

    return answer


@pytest.mark.parametrize(
    "setting", [{"api_key": KEY}, {"api_key": "unused", "default_headers": {"Authorization": f"Bearer {KEY}"}}]
)
def test_the_models_own_key_echoed_in_a_refusal(wire, assert_hidden, setting):
    wire.answer = refusing(f"Incorrect key provided: {KEY}.")
    llm = LLM(model="gpt-4o-mini", provider="openai", base_url=wire.url, max_retries=0, **setting)
    updates = []
    with pytest.raises(crewviz.RunFailed) as failure:
        crewviz.record(crew_of(task("a", agent(llm=llm))), on_update=updates.append)
    assert "Incorrect key provided: [hidden]." in str(failure.value)
    assert_hidden(failure.value.run)
    assert not any(KEY in str(call.error) for run in updates for call in run.calls)


@pytest.mark.parametrize("verb", [crewviz.record, crewviz.rehearse])
def test_a_key_in_a_callbacks_source(wire, assert_hidden, monkeypatch, verb):
    def post(output):
        headers = {"X-Api-Key": "b7e1d0c94a2f4c38"}
        return print, headers, "known-from-the-environment"

    monkeypatch.setenv("POSTING_SECRET", "known-from-the-environment")
    run = verb(crew_of(task("a", agent(llm=wire.llm()), callback=post)))
    assert_hidden(run, "b7e1d0c94a2f4c38")
    assert_hidden(run, "known-from-the-environment")


@pytest.mark.parametrize(
    "name", ["openai_key", "authToken", "x-api-key", "dbPassword", "SERPER_APIKEY", "client_secret"]
)
def test_an_input_that_is_a_key_even_in_a_prompt(wire, assert_hidden, name):
    first = task("a", agent(llm=wire.llm()), description="Call the service with {settings}.")
    wire.answer = lambda request: f"I used {KEY}."
    run = crewviz.record(crew_of(first, task("b", first.agent)), {name: KEY, "settings": f"?auth={KEY}"})
    assert KEY in prompt_of(wire.requests[0])
    assert run.inputs == {name: "[hidden]", "settings": "?auth=[hidden]"}
    assert [(segment.source, segment.text) for segment in segments(run.calls[1], "context")] == [
        (0, "I used [hidden].")
    ]
    assert "A prompt held a key" in run.notes[0]
    assert_hidden(run)


@pytest.mark.parametrize("set_before", [True, False])
def test_an_environment_variable_in_a_tools_error(wire, assert_hidden, monkeypatch, set_before):
    @tool("search")
    def search() -> str:
        """Search the web."""
        monkeypatch.setenv("SEARCH_KEY", KEY)
        raise ValueError(f"403 for https://example.com/?key={KEY}")

    if set_before:
        monkeypatch.setenv("SEARCH_KEY", KEY)
    wire.answer = lambda request: tool_call("search") if len(wire.requests) == 1 else "No luck."
    run = crewviz.record(crew_of(task("a", agent(llm=wire.llm(), tools=[search]))), on_update=repr)
    assert KEY in prompt_of(wire.requests[1])
    assert "?key=[hidden]" in segments(run.calls[1], "tool_result")[0].text
    assert_hidden(run)


def test_a_password_in_an_address(wire, assert_hidden, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:s3cret-pass@db/orders")
    wire.answer = lambda request: "Could not reach postgres://app:s3cret-pass@db/orders."
    assert_hidden(crewviz.record(crew_of(task("a", agent(llm=wire.llm())))), "s3cret-pass")


def test_ordinary_words_are_not_keys(wire, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false-by-default")
    inputs = {"sort_key": "created_at", "issue_key": "PORT-1234", "monkey": "capuchin-7", "max_tokens": "12345678"}
    text = (
        "In postgres, by {sort_key}: {issue_key} {monkey} {max_tokens} false-by-default hf_hub_download_with_retries."
    )
    run = crewviz.record(crew_of(task("a", agent(llm=wire.llm()), description=text)), inputs)
    assert (run.inputs, run.notes, run.calls[0].messages) == (inputs, (), sent(wire.requests[0]))
