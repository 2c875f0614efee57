"""A rehearsal of Claude, and What if, against a server that caches by Anthropic's rule."""

import json
import re

import pytest

import crewviz
from crewviz.analysis.tokens import count_tokens
from crewviz.model.calls import Usage
from tests.support.building import agent, crew_of, lookup_tool, task
from tests.support.versions import is_before

pytestmark = pytest.mark.parametrize("route", ["anthropic"])
# Each model's tokens for one of OpenAI's, and the fewest that Anthropic caches.
MODELS = {"claude-sonnet-4-5": (1.1, 1024), "claude-sonnet-5": (1.5, 1024), "claude-haiku-4-5": (1.1, 4096)}


def blocks_of(request):
    turns = [{"content": request.get("system", [])}, *request["messages"]]
    parts = ([{"text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"] for turn in turns)
    return [*request.get("tools", ()), *(block for content in parts for block in content)]


def text_of(block):
    if "input_schema" in block:
        return json.dumps(block, separators=(",", ":"))
    return block.get("text") or block.get("content") or json.dumps([block["name"], block["input"]])


def cache_of_anthropic(ratio, minimum):
    """Return a function of a request that gives its input, what it reads and what it writes."""
    written = set()

    def look_up(request):
        blocks = blocks_of(request)
        texts = list(map(text_of, blocks))

        def size(end):
            return round(ratio * sum(map(count_tokens, texts[:end])))

        ends = [end for end, block in enumerate(blocks, 1) if "cache_control" in block and size(end) >= minimum]
        hits = (start for end in ends for start in range(max(1, end - 19), end + 1) if tuple(texts[:start]) in written)
        read = size(max(hits, default=0))
        written.update(tuple(texts[:end]) for end in ends)
        return size(len(texts)), read, size(max(ends, default=0)) - read

    return look_up


def three_tasks(llm):
    researcher = agent(llm=llm, tools=[lookup_tool()])
    return crew_of(*(task(name, researcher, description=f"Study {name}. " * 300) for name in "abc"))


def rehearsed_requests(run):
    """Each call in Anthropic's form, with the breakpoints that its client put in."""
    for call in run.calls:
        tools = [json.loads(each.text) for each in call.segments if each.kind == "tools" and each.message is None]
        blocks = []
        for index, message in enumerate(call.messages):
            blocks += [{"text": message["content"]}] if message["content"] else []
            for asked in message.get("tool_calls", ()):
                blocks.append({"name": asked["function"]["name"], "input": json.loads(asked["function"]["arguments"])})
            if index in call.cache_breakpoints:
                blocks[-1]["cache_control"] = {}
        yield {"tools": tools, "messages": [{"content": blocks}]}


@pytest.mark.parametrize("model", MODELS)
def test_a_rehearsal_reads_and_writes_what_the_provider_would(server, route, model):
    crew = three_tasks(server.llm(route, f"anthropic/{model}"))
    run = crewviz.rehearse(crew, tool_calls=10, tool_result_tokens=1500)
    total = run.cost_report().total
    expected = map(sum, zip(*map(cache_of_anthropic(*MODELS[model]), rehearsed_requests(run)), strict=True))
    assert (total.input_tokens, total.cached_tokens, total.cache_write_tokens) == pytest.approx(
        tuple(expected), rel=0.01
    )
    assert (total.cached_tokens > 0.7 * total.input_tokens) != is_before("1.15.55")
    assert f"scaled ×{MODELS[model][0]}" in run.cost_report().qualifiers


@pytest.mark.parametrize("model", MODELS)
def test_what_if_agrees_with_the_rehearsal_in_dollars(server, route, model):
    def crew():
        return three_tasks(server.llm(route, f"anthropic/{model}"))

    starts = [crewviz.rehearse(crew()), crewviz.rehearse(crew(), tool_calls=3, tool_result_tokens=4000)]
    for use in ({"tool_calls": 10, "tool_result_tokens": 1500}, {"tool_calls": 1, "tool_result_tokens": 100}):
        for start in starts:
            assert start.what_if(**use).cost() == pytest.approx(crewviz.rehearse(crew(), **use).cost(), rel=0.03)
        edited = crew()
        forecast = starts[1].what_if(context="previous", output_tokens={"a": 6000}, **use)
        exec(forecast.to_code(), {"crew": edited})
        assert forecast.cost() == pytest.approx(crewviz.rehearse(edited, **use).cost(), rel=0.03)


def test_a_recordings_own_ratio_replaces_the_usual_one(server, route):
    look_up = cache_of_anthropic(1.8, 1024)

    def usage(request):
        given, read, written = look_up(request)
        return Usage(given, round(1.8 * count_tokens("An answer.")), read, written)

    server.usage = usage
    crew = three_tasks(server.llm(route, "anthropic/claude-sonnet-5"))
    real = crewviz.record(crew)
    rehearsal = crewviz.rehearse(crew, outputs=dict.fromkeys("abc", "An answer."))
    assert rehearsal.cost() == pytest.approx(real.cost() * 1.5 / 1.8, rel=0.02)
    comparison = crewviz.compare(real, rehearsal)
    assert sum(pair.after.cost for pair in comparison.tasks) == pytest.approx(real.cost(), rel=0.02)
    notes = real.what_if(summary_after={"a": 200}).cost_report().notes
    assert re.search(r"are scaled by 1\.[78]\d?, as in its recorded calls", " ".join(notes))
