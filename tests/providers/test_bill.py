"""A recording's dollars equal the bill of the server that answered it, whatever went wrong on the way."""

import json
import random
from contextlib import suppress

import genai_prices
import pytest
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from pydantic import BaseModel, field_validator

import crewviz
from crewviz.model.calls import Usage
from tests.support.building import agent, chain, crew_of, task
from tests.support.provider_replies import CutOff
from tests.support.provider_wire import ROUTES
from tests.support.versions import is_before
from tests.support.wire import Refusal


class Count(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def is_positive(cls, number):
        assert number > 0
        return number


def servers_bill(model, usages, when):
    """By the price library's own calculator, which crewviz does not use."""
    provider, _, name = model.partition("/")
    counts = (
        genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        for usage in usages
    )
    prices = (
        genai_prices.calc_price(each, name, provider_id=provider, genai_request_timestamp=when) for each in counts
    )
    return float(sum(each.total_price for each in prices))


def random_usage(chance, protocol):
    given, made = chance.choice([3_000, 40_000, 150_000, 300_000]), chance.randrange(200, 9_000)
    if protocol.startswith("ollama"):
        return Usage(given, made)
    written = 0 if protocol == "gemini" else chance.choice([0, given // 4])
    thought = 0 if protocol in ("anthropic", "bedrock") else chance.choice([0, made - 100])
    return Usage(given, made, chance.choice([0, given // 2]), written, thought)


def recorded(crew):
    with crewviz.recording() as runs, suppress(Exception):
        crew.kickoff()
    [run] = runs
    return run


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("route", ROUTES)
def test_a_run_with_failures_cut_off_replies_caching_and_reasoning_costs_what_was_billed(server, route, seed):
    if route == "responses" and is_before("1.9"):
        pytest.skip("CrewAI has no client for it")
    chance, model = random.Random(f"{route}/{seed}"), ROUTES[route].model
    model = "openai/gpt-5.6" if route in ("chat", "responses") else model
    troubles = [
        "fine",
        *chance.sample(["cut off", "invalid"], 2),
        *chance.sample(["refused", "fine"], 2),
        *["fine"] * 99,
    ]

    def answer(request):
        trouble = troubles.pop(0)
        if trouble == "refused":
            raise Refusal(400)
        return (
            CutOff('{"number":') if trouble == "cut off" else json.dumps({"number": -1 if trouble == "invalid" else 7})
        )

    server.answer, server.reasons_beside = answer, seed >= 2
    server.usage = lambda request: random_usage(chance, server.protocols[-1])
    clerk = agent(llm=server.llm(route, model, stream=bool(seed % 2)))
    run = recorded(crew_of(task("a", clerk), *(task(name, clerk, output_pydantic=Count) for name in "bcd")))

    total = run.cost_report().total
    assert len(server.usages) >= 2
    for name in ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens"):
        assert getattr(total, name) == sum(getattr(usage, name) for usage in server.usages), name
    assert sum(1 + call.client_retries for call in run.calls) == len(server.usages) + server.refusals
    if model.startswith(("ollama", "together_ai")):
        assert run.cost() == (0 if model.startswith("ollama") else None)
    else:
        assert run.cost() == pytest.approx(servers_bill(model, server.usages, run.started), rel=0.005)


@pytest.mark.parametrize("route", ["chat", "anthropic", "bedrock"])
def test_retries_inside_a_client_are_counted_and_not_charged(server, route):
    def answer(request):
        if server.refusals < 2:
            raise Refusal(500)
        return "An answer."

    server.answer = answer
    run = recorded(chain(1, server.llm(route)))
    assert [call.client_retries for call in run.calls] == [2]
    assert run.cost_report().client_retries == 2
    assert run.cost() == pytest.approx(servers_bill(ROUTES[route].model, server.usages, run.started))


def test_embeddings_are_priced_with_those_made_while_the_crew_was_built(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))
    embedder = {"provider": "openai", "config": {"model_name": "text-embedding-3-large", "api_key": "test-key"}}
    with crewviz.recording() as runs:
        sources = [StringKnowledgeSource(content="High tide is at six.")]
        crew = crew_of(task("a", agent(llm=server.llm("chat"))), knowledge_sources=sources, embedder=embedder)
        while_built = len(server.embedded)
        crew.kickoff()
    [run] = runs
    report, tokens = run.cost_report(), sum(tokens for _, tokens in server.embedded)
    assert len(server.embedded) > while_built > 0
    assert (report.embeddings.input_tokens, report.embeddings.cost) == (tokens, pytest.approx(tokens * 0.13e-6))
    assert report.total.input_tokens == sum(usage.input_tokens for usage in server.usages)
    chat = servers_bill("openai/gpt-4o-mini", server.usages, run.started)
    assert run.cost() == pytest.approx(chat + tokens * 0.13e-6)
    assert any(f"{len(server.embedded)} embedding requests" in note for note in report.notes)
    # One price for every model is a chat model's price.
    assert run.cost(crewviz.Price(0, 0)) == pytest.approx(tokens * 0.13e-6)
    assert run.cost({"text-embedding-3-large": crewviz.Price(0, 0)}) == pytest.approx(chat)
    run.save(tmp_path / "run.json")
    assert crewviz.load_run(tmp_path / "run.json").cost() == run.cost()
