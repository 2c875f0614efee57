"""A trial spends only what it is allowed, keeps what it paid for, and shows it."""

import json
import os
import re
import signal
import threading
import time

import pytest
from crewai import LLM, BaseLLM

import crewviz
from crewviz.analysis.tokens import count_tokens
from crewviz.cli import main
from tests.support.building import agent, chain, crew_of, task
from tests.support.pictures import words
from tests.support.wire import Refusal, Wire, prompt_of


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_calls": None}, r"about 50 calls to gpt-4o.* for about \$0\.0\d+.*max_cost=0\.\d\d"),
        ({"max_calls": None, "max_cost": 1, "llm": "openai/homemade"}, "unknown price.*max_calls=100"),
        ({"max_cost": float("inf")}, "amount of dollars"),
        ({"max_calls": 1.5}, "whole number"),
        ({"samples": 1}, "from 2 to 100"),
        ({"llm": None}, "no model"),
        ({"llm": crew_of(task("z", agent()))}, "no task like “[bcd]”"),
        ({"change": {"summary_after": {"b": 50}}}, "cannot try `summary_after`"),
        ({"change": {"contxt": {}}}, "what_if's arguments"),
        ({"score": 3}, "function of an answer"),
    ],
)
def test_with_no_limit_or_a_mistake_nothing_is_sent(run, tried, wire, options, message):
    with pytest.raises(crewviz.InputError, match=message):
        tried(run, **options)
    assert wire.requests == []


def test_a_rehearsal_is_refused(tried):
    with pytest.raises(crewviz.InputError, match="needs a recording"):
        tried(crewviz.rehearse(chain()))


@pytest.mark.parametrize("limit", [0.001, 0.02, 0.06])
def test_the_limit_holds_though_every_reply_is_as_long_as_it_may_be(run, tried, wire, limit):
    def verbose(request):
        time.sleep(0.02)
        return " sea" * request["max_tokens"]

    wire.answer = verbose
    trial = tried(run, max_cost=limit, max_calls=None)
    billed = sum(2.5 * count_tokens(prompt_of(each)) + 10 * each["max_tokens"] for each in wire.requests) / 1e6
    assert trial.cost == pytest.approx(billed, rel=0.02) and limit - 0.011 < trial.cost <= limit
    assert "limit" in trial.stopped and not any(each.is_cut for each in trial.results if each.verdict == "unclear")


def test_the_cost_is_the_providers_count_and_progress_shows_it(run, tried, wire, capsys):
    wire.reports_usage, wire.usages = True, []
    trial = tried(run, max_calls=12, progress=True)
    cached = [each["prompt_tokens_details"]["cached_tokens"] for each in wire.usages]
    billed = sum(2.5 * each["prompt_tokens"] + 10 * each["completion_tokens"] for each in wire.usages) - 1.25 * sum(
        cached
    )
    assert (len(wire.requests), trial.cost) == (12, pytest.approx(billed / 1e6))
    assert f"12 answers, of about 50 planned; ${trial.cost:.3f} spent" in capsys.readouterr().err
    # The dearest edge that no answer repeats comes first.
    assert [(each.task, each.source) for each in trial.results if each.is_cut] == [(2, 1)]


@pytest.mark.parametrize("trouble", ["rate limit", "Ctrl-C"])
def test_what_was_paid_for_is_kept_and_not_paid_for_again(run, tried, wire, tmp_path, interruptible, trouble):
    answer, once, refused = wire.answer, threading.Lock(), []

    def troubled(request):
        if len(wire.requests) > 22 and trouble == "rate limit":
            refused.append(request)
            raise Refusal(429, "Slow down, test-key")
        if len(wire.requests) > 22 and once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        return answer(request)

    wire.answer = troubled
    partial = tried(run)
    assert ("Slow down" if refused else "interrupted") in partial.stopped and "test-key" not in partial.stopped
    assert partial.change and "unclear" in {each.verdict for each in partial.results}
    partial.save(tmp_path / "trial.json")
    wire.answer = answer
    whole = tried(run, resume=crewviz.load_trial(tmp_path / "trial.json"))
    assert (whole.stopped, len(wire.requests) - len(refused), whole.calls) == (None, 50, len(wire.requests))


def test_a_failed_call_is_tried_again_and_every_attempt_counts(run, tried, wire):
    answer = wire.answer

    def flaky(request):
        if len(wire.requests) == 2:
            raise Refusal(500, "Busy")
        return answer(request)

    wire.answer = flaky
    trial = tried(run, llm=LLM(model="gpt-4o", base_url=wire.url, api_key="test-key"), max_calls=8)
    assert (len(wire.requests), "limit of 8 calls" in trial.stopped) == (8, True)


def test_the_limit_holds_on_a_dearer_service_tier(run, tried, wire):
    wire.answer = lambda request: " sea" * request["max_tokens"]
    price = crewviz.Price(1, 1, tiers=[crewviz.PriceTier(input=10, output=10, service="priority")])
    tried(run, llm=wire.llm("gpt-4o", service_tier="priority"), price=price, max_cost=0.02)
    assert 0 < sum(count_tokens(prompt_of(each)) + each["max_tokens"] for each in wire.requests) * 10 / 1e6 <= 0.02


def test_a_change_that_changes_nothing_costs_nothing(run, tried, wire):
    assert {each.verdict for each in tried(run, {"model": "gpt-4o"}).results} == {"unclear"}
    with pytest.raises(crewviz.InputError, match="nothing to try"):
        tried(run, {"max_tool_result": 100})
    assert wire.requests == []


def test_a_trial_that_asked_nothing_leaves_the_findings_as_they_were(run, tried):
    assert crewviz.check(tried(run, max_calls=0).run) == crewviz.check(run) != []


def test_a_model_that_never_answers_is_an_error(run, tried, wire):
    def refuse(request):
        raise Refusal(401, "Wrong key")

    wire.answer = refuse
    with pytest.raises(crewviz.RunFailed, match=r"no answer.*Wrong key"):
        tried(run)
    assert len(wire.requests) == 1


def test_with_a_crew_each_task_goes_to_its_own_model_and_that_is_left_as_it_was(tried, wire):
    other = Wire()
    first, second = agent(llm=wire.llm("gpt-4o")), agent("Scout", other.llm(temperature=0.3))
    crew = crew_of(task("a", first), task("b", first), task("c", second))
    tried(crewviz.record(crew), llm=crew, max_cost=1)
    other.close()
    assert {"Do the c job" in prompt_of(each) for each in wire.requests} == {False}
    assert {(each["temperature"], "Do the c job" in prompt_of(each)) for each in other.requests} == {(0.3, True)}
    assert second.llm.max_tokens is None


def test_a_model_of_the_users_own_class_is_asked(run, tried, wire):
    class Own(BaseLLM):
        def call(self, messages, tools=None, **others):
            return wire.answer({"messages": messages})

    trial = tried(run, llm=Own(model="own"))
    assert (trial.cost, trial.change["context"][3], wire.requests) == (None, [0, 2], [])
    assert "recorded on gpt-4o" in str(trial)


def test_a_saved_trial_opens_whole_and_puts_its_verdicts_on_the_picture(run, tried, wire, tmp_path):
    trial = tried(run)
    trial.save(tmp_path / "trial.json")
    run.save(tmp_path / "z.json")
    opened, sent = crewviz.load_trial(tmp_path / "trial.json"), len(wire.requests)
    assert (opened.results, opened.change, opened.cost) == (trial.results, trial.change, trial.cost)
    for source in (trial, tmp_path / "trial.json", tmp_path):
        explorer = crewviz.explore(source)
        labels = next(
            each for each in explorer._explorer_page.answer("scene/800/full")["data"] if each["name"] == "edge tokens"
        )
        assert (explorer.lens, labels["text"].count("needed"), labels["text"].count("no difference")) == ("used", 2, 4)
        assert "with it without Greetings from Lerwick. 88231 14:30 Greetings from Lerwick. 14:30" in words(
            explorer._explorer_page.answer("answer/3")
        )
    assert len(wire.requests) == sent
    opened.run.to_html(tmp_path / "bare.html", include_text=False)
    bare = (tmp_path / "bare.html").read_text()
    assert "no difference" in bare and "Lerwick" not in bare and "88231 is in" not in bare
    with pytest.raises(crewviz.RunFileError, match="no trial"):
        crewviz.load_trial(tmp_path / "z.json")


def test_the_command_quotes_its_plan_then_saves_and_prints_the_trial(run, wire, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run.save("run.json")
    command = ["trial", "run.json", "--model", "gpt-4o", "--base-url", wire.url]
    assert main(command) == 2 and "Give --max-cost 0.0" in capsys.readouterr().err and not wire.requests
    assert main([*command, "--max-calls", "20"]) == 2 and "--resume goes on" in capsys.readouterr().out
    assert main([*command, "--max-cost", "1", "--resume", "trial.json", "--format", "markdown"]) == 0
    shown = capsys.readouterr().out
    assert (
        "| 4 d | 1 a | needed | 88231 is in 5 of 5" in shown and 'task["d"].context = [task["a"], task["c"]]' in shown
    )
    assert main([*command, "--max-cost", "1", "--context", "d=c", "--format", "json"]) == 1
    assert json.loads(capsys.readouterr().out)["change"] == {} and crewviz.load_trial("trial-2.json").calls == 10
    assert main([*command, "--max-cost", "1", "--save", "trial.json"]) == 2 and len(wire.requests) == 60


@pytest.mark.parametrize(("model", "longest"), [("gpt-4o", 16_384), ("gpt-4-turbo", 4096), ("gpt-4.1-mini", 32_768)])
def test_no_reply_is_allowed_more_than_its_model_can_give(tried, wire, model, longest):
    """OpenAI refuses a request whose `max_tokens` is over that."""
    wire.answer = lambda request: "Order 88231." + " sea" * (longest // 2) * ("Do the b job" in prompt_of(request))
    wire.reports_usage = False
    run = crewviz.record(chain(2, wire.llm(model)))
    wire.requests = []
    tried(run, llm=wire.llm(model), max_cost=5, max_calls=1)
    assert [request["max_tokens"] for request in wire.requests] == [longest]


def test_a_dear_run_is_not_tried_where_a_cheap_one_is_as_unusual(tried, wire):
    def answer(request):
        ticket = int(re.search(r"ticket (\d)", prompt_of(request))[1])
        return " ".join(str(10_000 * (ticket + 1) + line) for line in range(400 if ticket == 3 else 40)) + " is all"

    wire.answer, wire.reports_usage, worker = answer, False, agent(llm=wire.llm("gpt-4o"))
    crew = crew_of(*(task(name, worker, description=f"Do the {name} job for ticket {{n}}.") for name in "ab"))
    runs = [crewviz.record(crew, {"n": n}) for n in range(5)]
    wire.requests = []
    tried(runs)
    tickets = {re.search(r"ticket (\d)", prompt_of(request))[1] for request in wire.requests}
    assert len(tickets) == 2 and "3" not in tickets
