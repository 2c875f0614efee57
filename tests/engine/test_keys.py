"""No key reaches a run, its file or its report, and nothing else is mistaken for one."""

import os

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


def test_keys_in_the_ways_that_code_writes_them(assert_hidden):
    def notify(output):
        api_key: str = "Zz11Yy22Xx33Ww44"
        search = os.getenv("TAVILY_API_KEY", "Ab12Cd34Ef56Gh78")
        token = os.environ.get("SERVICE", "Qq99Rr88Ss77Tt66")
        secret = os.getenv("CLIENT_SECRET") or "Mm55Nn44Oo33Pp22"
        return api_key, search, token, secret, LLM(smtp_password="wxyz abcd efgh ijkl", model="gpt-4o-mini")

    run = crewviz.rehearse(crew_of(task("a", agent(), callback=notify)))
    for key in ("Zz11Yy22", "Ab12Cd34", "Qq99Rr88", "Mm55Nn44", "wxyz abcd"):
        assert_hidden(run, key)
    assert run.calls[0].model == "gpt-4o-mini"


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("PGPASSWORD", "Tr0ub4dor-and-3"),
        ("DB_PASS", "Qw3rTy99Zx81"),
        ("MYSQL_PWD", "correct-horse-battery"),
        ("AWS_SECRET_ACCESS_KEY", "/Jalr7XUtnFEMI/K7MDENG/madeUpKey"),
        ("GMAIL_APP_PASSWORD", "abcd efgh ijkl mnop"),
        ("SMTP_PASS", "abcd efgh ijkl mnop"),
        ("ALERTS_WEBHOOK", "https://chat.example.com/in/b1c9"),
        ("SENTRY_DSN", "https://0f3a9c1d27b8@errors.example.com/1"),
    ],
)
def test_a_variable_that_an_answer_repeats(assert_hidden, monkeypatch, name, key):
    monkeypatch.setenv(name, key)
    assert_hidden(crewviz.rehearse(crew_of(task("a", agent())), outputs={0: f"It is {key}, I think."}), key)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("403 for /now?city=Leith&api_key={}&units=si", "c0ffee1234abcd5678"),
        ("403 for /maps?key={}", "c0ffee1234abcd5678"),
        ("Cloning with {}.", "ghp_" + "a1B2c3D4e5F6" * 3),
        ("Cloning with {}.", "github_pat_11ABCDEFG0_" + "zY9xW8vU7tS6" * 4),
        ("Posted to https://hooks.slack.com/services/T0001/B0001/{}", "q8Zr2LmX0aVt7NcB4kYd9WsE"),
        ("Posted to https://discord.com/api/webhooks/1234/{}", "q8Zr2LmX0aVt7-NcB4kYd9WsE"),
        ("Cannot reach postgres://app:{}@db/orders", "hunter2"),
        ("Cannot reach mongodb+srv://app:{}@db/orders", "p@ss-w0rd-77"),
        ("Server=db;Uid=app;Pwd={};Database=orders", "Xk29fj-22a"),
        ("AccountName=files;AccountKey={};", "bWFkZSB1cCBrZXk+Zm9y/dGVzdHM=="),
        ("Sent Authorization: Bearer {}", "9f8e7d6c5b4a39281706"),
        ("It holds {}.", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJtYWRlIHVwIn0.c2lnbmVk"),
        ("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", "bWFkZSB1cCBrZXkgZm9yIHRlc3Rz" * 2),
    ],
)
def test_a_key_that_only_its_shape_gives_away(assert_hidden, text, key):
    assert_hidden(crewviz.rehearse(crew_of(task("a", agent())), outputs={0: text.format(key)}), key)


PROSE = """The secret: patience. Password: required, and the key: consistency. Token: approximately four characters.
First pass: 2024-06-01. Boarding pass: confirmed. Use postgres://user:password@host/db, or postgres://app:${PASS}@db.
See https://docs.example.com/webhooks/about-webhooks-and-events and https://example.com/?page_token=Cg8xMjM0NTY3OA.
Order cus_NffrFeUfNV2Hib, file report_d41d8cd98f00b204e9800998ecf8427e.pdf, id 123e4567-e89b-12d3-a456-426614174000.
Call get_TheCustomersMostRecentOrderHistoryReport with api_key=YOUR_API_KEY or token=settings.token in /home/me/keys."""


def test_prose_stays_as_written(monkeypatch):
    monkeypatch.setenv("SSH_PRIVATE_KEY", "/home/me/keys")
    inputs = {"first_pass": "A rough draft of the plan", "auth": "required"}
    run = crewviz.rehearse(crew_of(task("a", agent())), inputs, outputs={0: PROSE})
    assert (run.tasks[0].output, run.inputs) == (PROSE, inputs)


def test_a_run_file_is_its_owners_alone_and_no_report_replaces_it(tmp_path):
    run, file = crewviz.rehearse(crew_of(task("a", agent()))), tmp_path / "paid.json"
    file.touch(0o644)
    run.save(file)
    with pytest.raises(crewviz.InputError, match="is a saved run"):
        run.to_html(file)
    assert (file.stat().st_mode & 0o777, crewviz.load_run(file).calls) == (0o600, run.calls)
