"""What a trial sends, and what it concludes."""

import itertools
import json
import random
import re

import pytest
from crewai.flow.flow import Flow, listen, start
from crewai.hooks import clear_all_llm_call_hooks, register_before_llm_call_hook
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from crewviz.course import bike_shop_runs, bike_shop_trial
from tests.support.building import Ranking, agent, chain, crew_of, lookup_tool, sent, task
from tests.support.planted_needs import measure
from tests.support.wire import prompt_of, tool_call


def verdicts(trial):
    return {(each.task, each.source): each.verdict for each in trial.results}


def job(request):
    return re.search(r"Do the (\w) job", prompt_of(request))[1]


def test_needed_sources_are_quoted_and_idle_ones_become_a_change(run, tried, wire):
    trial = tried(run)
    assert [pair for pair, verdict in verdicts(trial).items() if verdict == "needed"] == [(3, 0), (3, 2)]
    order, history = (each for each in trial.results if each.task == 3 and each.source < 2)
    assert (order.lost[0], order.message) == ("88231", "88231 is in 5 of 5 answers with it, and 0 of 5 without.")
    assert history.tokens == run.graph[1][3][0]["tokens"] and "up to 45% of runs" in history.message
    assert trial.change == {"context": {1: [], 2: [], 3: [0, 2]}}
    assert run.what_if(**trial.change).input_tokens < run.input_tokens
    assert trial.calls == len(wire.requests) == 50 and "record again and `diff`" in str(trial)


def test_each_request_is_the_recorded_one_or_what_a_rehearsal_sends_after_that_cut(tried, wire):
    def build(cut=()):
        worker, other = agent(llm=wire.llm("gpt-4o")), agent("Scout", wire.llm("gpt-4o"))
        a, b = task("a", worker), task("b", worker, ConditionalTask, condition=lambda output: False)
        c, d = task("c", other, async_execution=True, context=[a]), task("d", worker, output_pydantic=Ranking)
        e = task("e", worker, context=[d, a, d])
        crew = crew_of(a, b, c, d, e, task("f", worker))
        for reader, sources in dict(cut).items():
            crew.tasks[reader].context = [crew.tasks[source] for source in sources]
        return crew

    wire.answer = lambda request: json.dumps({"best": f"Pier {ord(job(request))}", "score": 1})
    run = crewviz.record(build())
    recorded, wire.requests = wire.requests, []
    tried(run)
    # OpenAI's client spells out the default when it parses an output model.
    assert all({key: each[key] for key in each if key != "stream"} in wire.requests for each in recorded[1:])
    sources = {
        at: [source for source, reader, kind in run.graph.edges(data="kind") if reader == at] for at in (2, 3, 5)
    }
    for reader, whole in {**sources, 4: [3, 0, 3]}.items():
        for gone in set(whole) - {1}:
            kept = [each for each in whole if each != gone]
            rehearsed = crewviz.rehearse(build({reader: kept}), outputs=run, run_callbacks=True)
            assert rehearsed.tasks[reader].first_prompt.messages in list(map(sent, wire.requests)), (
                reader,
                whole,
                gone,
            )


def test_twins_each_look_idle_and_only_one_is_cut(tried, wire):
    wire.answer = lambda request: (
        {"a": "It is 88231, a long way round the bay.", "b": "88231."}.get(job(request))
        or " ".join(["From Lerwick.", *re.findall("88231", prompt_of(request))[:1]])
    )
    trial = tried(crewviz.record(chain(3, wire.llm("gpt-4o"))))
    assert (verdicts(trial)[2, 0], verdicts(trial)[2, 1]) == ("no difference",) * 2
    assert trial.change["context"][2] == [1] and "with “a” cut. 88231 is in 5 of 5" in trial.results[-1].message


def test_a_source_that_only_supplies_a_tools_argument_is_needed_and_no_tool_or_hook_runs(tried, wire):
    def answer(request):
        if job(request) != "d":
            return {"a": "Ask about 88231.", "b": "The mill is from 1907.", "c": "Then ask about 55120."}[job(request)]
        done = sum(message["role"] == "tool" for message in request["messages"])
        wanted = re.findall(["88231", "55120", "$^"][done], request["messages"][1]["content"])
        return tool_call("lookup", query=wanted[0] if wanted else "anything") if done < 2 else "It is in Lerwick."

    wire.answer, used, hooked, worker = answer, [], [], agent(llm=wire.llm("gpt-4o"))
    run = crewviz.record(crew_of(*(task(name, worker) for name in "abc"), task("d", worker, tools=[lookup_tool(used)])))
    recorded, wire.requests = wire.requests, []
    register_before_llm_call_hook(hooked.append)
    try:
        trial = tried(run)
    finally:
        clear_all_llm_call_hooks()
    assert [verdicts(trial)[3, source] for source in range(3)] == ["needed", "no difference", "needed"]
    assert (used, hooked) == (["88231", "55120"], []) and all(request in wire.requests for request in recorded[3:])


def test_an_output_model_that_stops_validating_shows_a_need(tried, wire):
    counter = itertools.count()

    def answer(request):
        if job(request) == "a":
            return "Rank the piers."
        return json.dumps(
            {"best": f"p{next(counter)}", "score": 1} if "Rank the" in prompt_of(request) else {"best": 1}
        )

    wire.answer, worker = answer, agent(llm=wire.llm("gpt-4o"))
    [result] = tried(crewviz.record(crew_of(task("a", worker), task("b", worker, output_pydantic=Ranking)))).results
    assert result.verdict == "needed" and "5 of 5 answers with it, and 0 of 5" in result.message


def test_answers_that_agree_on_nothing_are_unclear_until_a_score_tells(tried, wire):
    rng = random.Random(0)

    def answer(request):
        words = " ".join(
            rng.choices(["sea", "sky", "sand", "salt", "sun", "mist", "rain", "wind", "wave", "gull"], k=12)
        )
        return {"a": "be loud", "b": "some talk"}.get(job(request)) or words + "!" * ("be loud" in prompt_of(request))

    wire.answer = answer
    run = crewviz.record(chain(3, wire.llm("gpt-4o")))
    plain = tried(run)
    assert (verdicts(plain)[2, 0], verdicts(plain)[2, 1], plain.change) == ("unclear", "unclear", {})
    scored = tried(run, score={"c": lambda text: text.endswith("!")})
    assert (verdicts(scored)[2, 0], scored.change) == ("needed", {"context": {2: [0]}})
    wire.requests.clear()
    with pytest.raises(crewviz.InputError, match="score failed on an answer"):
        tried(run, score=lambda text: text)
    assert not wire.requests


def test_rewording_is_unclear_until_a_score_tells_but_a_sentence_that_goes_is_needed(tried, wire):
    def answer(request):
        prompt = prompt_of(request)
        wording = " ".join(
            random.Random(prompt.count("mill")).choices(["sea", "sky", "sand", "salt", "sun", "mist"], k=20)
        )
        advice = " Do bring a coat and some boots with you." * ("rain" in prompt)
        return {"a": "It will rain.", "b": "A mill."}.get(job(request)) or f"At Lerwick {wording}.{advice}"

    wire.answer = answer
    run = crewviz.record(chain(3, wire.llm("gpt-4o")))
    *_, rain, mill = tried(run).results
    assert (rain.verdict, mill.verdict) == ("needed", "unclear")
    *_, rain, mill = tried(run, score=lambda text: "Lerwick" in text).results
    assert (rain.verdict, mill.verdict) == ("needed", "no difference") and "wording changed" in mill.message


def test_a_source_that_one_run_in_many_needs_is_kept(tried, wire):
    def answer(request):
        prompt = prompt_of(request)
        told = re.findall("1907", prompt) if "about history" in prompt else []
        return {"a": "Built in 1907.", "b": "Fine weather in Tenby."}.get(job(request)) or " ".join(
            ["At Lerwick.", *told]
        )

    wire.answer, wire.reports_usage, worker = answer, False, agent(llm=wire.llm("gpt-4o"))
    crew = crew_of(task("a", worker), task("b", worker), task("c", worker, description="Do the c job about {topic}."))
    runs = [crewviz.record(crew, {"topic": topic}) for topic in ("fog", "fog", "history and more", "fog")]
    assert (tried(runs[0]).change["context"][2], tried(runs).change["context"][2]) == ([], [0])


def test_a_flows_state_is_tried_and_a_cut_holds_for_every_kickoff(tried, wire):
    class Desk(Flow):
        @start()
        def look(self):
            self.state["note"] = crew_of(task("a", agent(llm=wire.llm("gpt-4o")))).kickoff().raw

        @listen(look)
        def write(self):
            for _ in range(2):
                worker = agent(llm=wire.llm("gpt-4o"))
                crew_of(task("b", worker), task("d", worker, description="Do the d job: {note}")).kickoff(self.state)

    answers = {"a": "The order of the day is 88231.", "b": "The mill is from 1907."}
    wire.answer = lambda request: answers.get(job(request)) or f"At Lerwick {re.findall('88231', prompt_of(request))}"
    run = crewviz.record(Desk())
    trial = tried(run)
    assert [(each.source, each.kind, each.verdict) for each in trial.results] == [
        (0, "state", "needed"),
        (1, "context", "no difference"),
    ]
    assert trial.change == {"context": {2: [], 4: []}} and run.what_if(**trial.change).to_code()


def test_a_given_rewiring_is_all_that_is_tried(run, tried, wire):
    held = tried(run, {"context": {"d": ["c", "a"]}})
    assert (verdicts(held), held.change, held.calls) == ({(3, 1): "no difference"}, {"context": {3: [2, 0]}}, 10)
    rehearsed = crewviz.rehearse(crew := chain(4), outputs=run)
    crew.tasks[3].context = [crew.tasks[2], crew.tasks[0]]
    expected = [each.tasks[3].first_prompt.messages for each in (rehearsed, crewviz.rehearse(crew, outputs=run))]
    assert [list(map(sent, wire.requests)).count(each) for each in expected] == [5, 5]
    failed = tried(run, run.what_if(context={"d": ["c"]}))
    assert (verdicts(failed), failed.change) == ({(3, 0): "needed", (3, 1): "unclear"}, {})


@pytest.mark.parametrize(("limit", "verdict"), [(30, "no difference"), (2, "needed")])
def test_shorter_tool_results_are_tried_as_pasted_code_would_cut_them(tried, wire, limit, verdict):
    def answer(request):
        last = request["messages"][-1]
        if last["role"] != "tool":
            return tool_call("lookup", query="the order 88231" + " and so on" * 50)
        return f"At Lerwick {re.findall('88231', last['content'])}"

    wire.answer = answer
    run = crewviz.record(crew_of(task("a", agent(llm=wire.llm("gpt-4o")), tools=[lookup_tool()])))
    trial = tried(run, {"max_tool_result": limit})
    [result] = trial.results
    assert (result.verdict, result.tokens) == (
        verdict,
        run.input_tokens - run.what_if(max_tool_result=limit).input_tokens,
    )
    assert bool(trial.change) == (verdict != "needed")


def test_a_cheaper_model_is_asked_at_the_same_address(run, tried, wire):
    careful = wire.answer
    wire.answer = lambda request: (
        "Hello." if (request["model"], job(request)) == ("gpt-4o-mini", "d") else careful(request)
    )
    trial = tried(run, {"model": "gpt-4o-mini"})
    assert trial.change == {"model": dict.fromkeys(range(3), "gpt-4o-mini")} and "88231" in trial.results[3].lost
    for change, llm, message in [
        ({"model": "anthropic/claude-haiku-4-5"}, wire.llm("gpt-4o"), "only to the llm that you pass"),
        ({"model": "gpt-4o-mini"}, wire.llm("gpt-4o-mini"), "set against itself"),
    ]:
        with pytest.raises(crewviz.InputError, match=message):
            tried(run, change, llm=llm)


def test_no_planted_need_is_lost_to_noise(wire):
    """`make stress` holds 200 crews to the published rates. Replies race each other, so these are looser."""
    counts, _ = measure(wire, range(6))
    assert counts["needs"] > 5 and counts["twins"] and not counts["lost"]
    assert counts["idle_cut"] >= 0.6 * counts["idle"]


def test_a_real_models_shipped_answers_still_give_the_shipped_verdicts(tried, wire):
    shipped = bike_shop_trial()
    again = tried(bike_shop_runs(), llm=wire.llm("SmolLM2-1.7B-Instruct"), resume=shipped, max_calls=0)
    assert (again.results, again.change, again.stopped) == (shipped.results, {"context": {3: [0, 2]}}, None)
