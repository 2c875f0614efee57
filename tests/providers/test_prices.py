"""Dollars, against sums worked by hand."""

from dataclasses import replace

import pytest
from crewai import LLM

import crewviz
from crewviz.model.calls import Usage
from tests.support.building import agent, chain, crew_of, lookup_tool, task
from tests.support.versions import is_before

SONNET_ON_BEDROCK = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("route", "model", "tier", "usages", "dollars"),
    [
        ("anthropic", "anthropic/claude-sonnet-4-5", None, [Usage(20_600, 500, 0, 20_600)] * 3, 0.254),
        ("anthropic", "anthropic/claude-sonnet-4-5", None, [Usage(20_000, 500, 15_000, 2_000)], 0.0285),
        ("chat", "openai/gpt-6-luna", None, [Usage(100_000, 500, 0, 100_000)], 0.01275),
        ("chat", "openai/gpt-5.4", None, [Usage(300_000, 500)], 1.512),
        ("chat", "openai/gpt-5.4", "priority", [Usage(30_000, 500)], 0.165),
        ("responses", "openai/gpt-5.4", "flex", [Usage(30_000, 500)], 0.04125),
        ("bedrock", SONNET_ON_BEDROCK, None, [Usage(1_000, 2_100)] * 2, 0.0759),
        ("chat", "openai/o3", None, [Usage(1_000, 2_500, 0, 0, 2_200)] * 3, 0.066),
        ("litellm-claude", "anthropic/claude-sonnet-4-5", None, [Usage(20_000, 500, 15_000, 2_000)], 0.0285),
    ],
)
def test_a_recording_and_its_replay_cost_what_the_price_list_says(server, route, model, tier, usages, dollars, stream):
    server.usage = lambda request: usages[len(server.requests) - 1]
    crew = chain(len(usages), server.llm(route, model, stream=stream, **({"service_tier": tier} if tier else {})))
    real = crewviz.record(crew)
    assert real.cost() == pytest.approx(dollars, rel=0.005)
    assert crewviz.compare(real, crewviz.rehearse(crew, outputs=real)).cost_change == pytest.approx(0, abs=1e-9)


def price_of(model):
    return crewviz.rehearse(chain(1, LLM(model=model, api_key="unused")))._trace.models[0].price


def test_prices_go_by_provider_and_a_local_model_is_free(server):
    assert {price_of(model) for model in ("ollama/deepseek-r1", "ollama/homemade", "hosted_vllm/gpt-4o")} == {
        crewviz.Price(0, 0)
    }
    assert price_of("ft:gpt-4o-mini-2024-07-18:acme::x1").input == 2 * price_of("gpt-4o-mini").input
    assert price_of("cerebras/gpt-4o") is None

    local, paid = (agent(name, LLM(model=f"{name}/deepseek-r1", api_key="unused")) for name in ("ollama", "deepseek"))
    run = crewviz.rehearse(crew_of(task("a", local), task("b", paid)))
    assert [each.cost > 0 for each in run.cost_report().tasks] == [False, True]
    assert [each.cost for each in run.cost_report({"deepseek/deepseek-r1": crewviz.Price(0, 2)}).tasks] == [0, 0.001]
    assert run.cost({"ollama/deepseek-r1": crewviz.Price(0, 2)}) == pytest.approx(run.cost() + 0.001)


@pytest.mark.parametrize("route", ["anthropic"])
def test_the_report_says_what_writes_that_are_never_read_add(server, route):
    run = crewviz.rehearse(chain(3, server.llm(route)), output_tokens=10_000)
    first, *others = (round(1.1 * each.input_tokens) for each in run.tasks)
    assert run.cost() == pytest.approx((first * 3 + sum(others) * 3.75 + 33_000 * 15) / 1e6)
    never_read = f"{sum(others):,} tokens are written to the cache and never read"
    assert any(never_read in each for each in run.cost_report().notes)

    crew = crew_of(task("a", agent(llm=server.llm(route), tools=[lookup_tool()]), description="Study it. " * 700))
    notes = crewviz.rehearse(crew, tool_calls=3).cost_report().notes
    assert any("never read" in note for note in notes) != is_before("1.15.55")


def test_a_rehearsal_says_what_implicit_caching_could_save():
    run = crewviz.rehearse(
        crew_of(task("a", agent(llm="gpt-4o", tools=[lookup_tool()]))), tool_calls=3, tool_result_tokens=4000
    )
    resent = sum(call.input_tokens for call in run.calls[1:3])
    assert any(f"could save up to ${resent * 1.25e-6:.3f}" in note for note in run.cost_report().notes)
    assert run.cost() == pytest.approx((run.input_tokens * 2.5 + run.output_tokens * 10) / 1e6)


def test_tiers_are_saved_with_the_run(tmp_path):
    run = crewviz.rehearse(chain(2, "gpt-5.4"), outputs={0: 280_000})
    run.save(tmp_path / "run.json")
    flat = replace(run._trace.models[0].price, tiers=())
    assert crewviz.load_run(tmp_path / "run.json").cost() == run.cost() > run.cost(flat) + 0.7
