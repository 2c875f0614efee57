"""Each test shows the real engine misbehaving, the finding, and the fix curing it."""

import json

import pytest
from crewai import BaseLLM
from pydantic import BaseModel

import crewviz
from crewviz.analysis.checks.prompts import NO_FINAL_OUTPUT
from tests.support.bench import answer, only, traps
from tests.support.scaffold import scaffold
from tests.support.wire import Refusal, tool_call


class Brief(BaseModel):
    detail: str


def test_implicit_context_growth(bench):
    def build(fixed):
        tasks = [bench.task(name) for name in "abcde"]
        for earlier, later in zip(tasks, tasks[1:] if fixed else [], strict=False):
            later.context = [earlier]
        return bench.crew(*tasks)

    found = only(build(False), "implicit-context-growth", "note")
    at_stake = crewviz.rehearse(build(False)).input_tokens - crewviz.rehearse(build(True)).input_tokens
    assert found.task == 4
    assert f"save {at_stake:,} " in found.message
    build(False).kickoff()
    assert [name for name in "abcd" if answer(name) in bench.prompt("e")] == list("abcd")

    assert crewviz.check(build(True)) == []
    build(True).kickoff()
    assert [name for name in "abcd" if answer(name) in bench.prompt("e")] == ["d"]


def test_a_short_chain_and_a_fan_in_are_sound(bench):
    assert crewviz.check(bench.crew(*map(bench.task, "abc"))) == []
    branches = [bench.task(name, async_execution=True) for name in "abcde"]
    assert crewviz.check(bench.crew(*branches, bench.task("join"))) == []
    in_turn = [bench.task(name, context=[]) for name in "abcde"]
    assert crewviz.check(bench.crew(*in_turn, bench.task("join"))) == []


@pytest.mark.parametrize("classic", [True, False])
def test_the_crews_that_crewai_scaffolds_get_no_warning(tmp_path, classic):
    findings = crewviz.check(scaffold(tmp_path, classic))
    assert [found for found in findings if found.severity != "note"] == []
    assert findings.run_error is None


def test_missing_input_that_is_an_upstream_field(bench):
    def build(text):
        return bench.crew(bench.task("brief", output_pydantic=Brief), bench.task("write", description=text))

    bench.replies["brief"] = '{"detail": "cargo bikes"}'
    broken, cured = "Do the job <write> on {detail}.", "Do the job <write> on the detail."
    found = only(build(broken), "missing-input", "error", {"topic": "bikes"})
    assert (found.task, found.related) == (1, (0,))
    assert "field of “Brief”" in found.message
    with pytest.raises(ValueError, match="detail"):
        build(broken).kickoff({"topic": "bikes"})

    assert crewviz.check(build(cured)) == []
    build(cured).kickoff({"topic": "bikes"})
    assert "cargo bikes" in bench.prompt("write")


def test_missing_input_with_no_inputs_at_all(bench):
    crew = bench.crew(bench.task("write", bench.agent("{topic} writer")))
    assert "braces go to the model" in only(crew, "missing-input", "error").message
    crew.kickoff()
    assert "{topic} writer" in bench.prompt("write")
    assert crewviz.check(crew, {"topic": "Bike"}) == []


def test_missing_input_is_a_note_until_the_hook_has_run(bench):
    def build(supplied):
        task = bench.task("write", description="Do the job <write> for {year}.")
        return bench.crew(task, before_kickoff_callbacks=[lambda inputs: {**inputs, supplied: 2030}])

    only(build("year"), "missing-input", "note", {"topic": "bikes"})
    assert crewviz.check(build("year"), {"topic": "bikes"}, run_callbacks=True) == []
    only(build("month"), "missing-input", "error", {"topic": "bikes"}, run_callbacks=True)


@pytest.mark.parametrize("planning", [True, False])
def test_planning_drops_context(bench, planning):
    def reply(request):
        if "create_reasoning_plan" in json.dumps(request.get("tools", [])):
            step = {"step_number": 1, "description": "Write it.", "tool_to_use": None, "depends_on": []}
            return tool_call("create_reasoning_plan", plan="One step.", steps=[step], ready=True)
        return "Written."

    bench.replies["write"] = reply
    crew = bench.crew(bench.task("source"), bench.task("write", bench.agent(planning=planning)))
    assert [(found.code, found.task) for found in crewviz.check(crew)] == [("planning-drops-context", 1)] * planning
    crew.kickoff()
    assert bench.prompts("write")
    assert (answer("source") in json.dumps(bench.requests)) != planning


def test_memory_crosses_an_empty_context(bench, tmp_path):
    def build(fixed):
        memory = bench.memory(tmp_path / str(fixed))
        secret = bench.task(
            "secret", bench.agent(memory=memory if fixed else None), callback=lambda _: memory.drain_writes()
        )
        return bench.crew(secret, bench.task("blind", context=[]), memory=False if fixed else memory)

    found = only(build(False), "memory-crosses-isolation", "note")
    assert (found.task, found.related) == (1, (0,))
    build(False).kickoff()
    assert answer("secret") in bench.prompt("blind")

    assert traps(build(True)) == []
    build(True).kickoff()
    assert answer("secret") not in bench.prompt("blind")


@pytest.mark.parametrize("shared", [False, True])
def test_agents_memories_cross_only_where_they_share_a_store(bench, tmp_path, shared):
    first = bench.memory(tmp_path / "first")
    second = first if shared else bench.memory(tmp_path / "second")
    secret = bench.task("secret", bench.agent(memory=first), callback=lambda _: first.drain_writes())
    crew = bench.crew(secret, bench.task("blind", bench.agent(memory=second), context=[]))
    assert [found.code for found in traps(crew)] == ["memory-crosses-isolation"] * shared
    crew.kickoff()
    assert (answer("secret") in bench.prompt("blind")) == shared


@pytest.mark.parametrize("named", [False, True])
def test_memory_crosses_unnamed_crews(bench, tmp_path, monkeypatch, named):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))
    crews = [bench.crew_with_default_memory(bench.task(job), name=job if named else None) for job in ("one", "other")]
    expected = [] if named else [("memory-crosses-isolation", None)]
    assert [(found.code, found.task) for found in traps(crews[0])] == expected
    for crew in crews:
        crew.kickoff()
    assert (answer("one") in bench.prompt("other")) != named


def refuse_a_long_prompt(request):
    if len(json.dumps(request)) > 40_000:
        raise Refusal(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded")
    return answer("squeezed")


def test_context_window(bench):
    def build(fixed):
        big, small = bench.task("big", output_file="big.md"), bench.task("small", context=[])
        squeezed = bench.task(
            "squeezed", bench.agent(llm=bench.llm("gpt-4")), context=[small] if fixed else [big, small]
        )
        return bench.crew(big, small, squeezed, bench.task("end", context=[squeezed]))

    bench.replies["big"] = "word " * 9000
    bench.replies["squeezed"] = refuse_a_long_prompt
    found = only(build(False), "context-window", "error", outputs={"big": 9000})
    assert (found.task, "“gpt-4”" in found.message) == (2, True)
    recorded = crewviz.record(build(False))
    assert NO_FINAL_OUTPUT in bench.prompt("end")
    assert NO_FINAL_OUTPUT in only(recorded, "context-window", "error").message

    assert crewviz.check(build(True), outputs={"big": 9000}) == []
    build(True).kickoff()
    assert answer("squeezed") in bench.prompt("end")


def test_outline_checks_survive_a_failed_rehearsal(bench):
    def explode(output):
        raise OSError("disk full")

    first = bench.task("a", callback=explode)
    crew = bench.crew(first, bench.task("b", context=[first, first]), *map(bench.task, "cde"))
    findings = crewviz.check(crew, run_callbacks=True)
    assert [found.code for found in findings] == ["duplicate-context", "implicit-context-growth"]
    assert "disk full" in findings.run_error
    assert "context-window" in [entry.code for entry in findings.not_checked]


class _OwnModel(BaseLLM):
    def call(self, messages, **options):
        return "From my own model."


@pytest.mark.parametrize("llm", [lambda bench: bench.llm("a-model-of-next-year"), lambda bench: _OwnModel(model="own")])
def test_a_window_that_crewai_only_assumes_is_not_checked(bench, llm):
    crew = bench.crew(bench.task("big"), bench.task("reader", bench.agent(llm=llm(bench))))
    findings = crewviz.check(crew, outputs={"big": 9000})
    assert (findings, [entry.code for entry in findings.not_checked]) == ([], ["context-window"])
