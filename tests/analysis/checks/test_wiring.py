"""Each test shows the real engine misbehaving, the finding, and the fix curing both."""

import threading

import pytest
from crewai import BaseLLM, Process

import crewviz
from tests.support.bench import answer, only


def test_async_gets_no_context(bench):
    def build(fixed):
        first = bench.task("first", output_file="first.md")
        return bench.crew(first, bench.task("later", async_execution=True, **({"context": [first]} if fixed else {})))

    assert only(build(False), "async-gets-no-context", "warning").task == 1
    build(False).kickoff()
    assert answer("first") not in bench.prompt("later")

    assert crewviz.check(build(True)) == []
    build(True).kickoff()
    assert answer("first") in bench.prompt("later")


def test_async_shares_agent(bench):
    def build(one, other):
        left, right = bench.task("left", one, async_execution=True), bench.task("right", other, async_execution=True)
        return bench.crew(left, right, bench.task("join"))

    shared = bench.agent()
    found = only(build(shared, shared), "async-shares-agent", "error")
    assert (found.task, found.related) == (1, (0,))
    with bench.overlapping("left", "right"), pytest.raises(RuntimeError, match="already running"):
        build(shared, shared).kickoff()

    assert crewviz.check(build(bench.agent(), bench.agent())) == []
    both = threading.Barrier(2, timeout=20)
    bench.replies["left"] = bench.replies["right"] = lambda request: f"Met at gate {both.wait()}."
    assert build(bench.agent(), bench.agent()).kickoff().raw == answer("join")


def test_async_tasks_of_a_hierarchical_crew_share_the_manager(bench):
    def build(is_async):
        first = bench.task("first")
        tasks = [bench.task(name, async_execution=is_async, context=[first]) for name in ("left", "right")]
        return bench.crew(
            first, *tasks, bench.task("join", context=tasks), process=Process.hierarchical, manager_llm=bench.llm()
        )

    assert "manager" in only(build(True), "async-shares-agent", "error").fix
    with bench.overlapping("left", "right"), pytest.raises(RuntimeError, match="already running"):
        build(True).kickoff()
    assert crewviz.check(build(False)) == []
    assert build(False).kickoff().raw == answer("join")


def test_condition_tests_previous_task(bench):
    def build(fixed):
        a = bench.task("a")

        def tests_argument(output):
            return answer("a") in output.raw

        def tests_a(_):
            return answer("a") in a.output.raw

        b = bench.task("b", condition=lambda output: False)
        return bench.crew(a, b, bench.task("c", condition=tests_a if fixed else tests_argument, context=[a]))

    found = only(build(False), "condition-tests-previous-task", "warning")
    assert (found.task, found.related) == (2, (1,))
    build(False).kickoff()
    assert not bench.prompts("c")

    assert crewviz.check(build(True)) == []
    build(True).kickoff()
    assert bench.prompts("c")


def test_stale_context(bench):
    def last_prompt_of_a_rerun(listed):
        verdicts = iter([True, False])
        first, maybe = bench.task("first"), bench.task("maybe", condition=lambda output: next(verdicts))
        crew = bench.crew(first, maybe, bench.task("last", **({"context": [first, maybe]} if listed else {})))
        findings = crewviz.check(crew)
        crew.kickoff()
        crew.kickoff()
        return findings, bench.prompt("last")

    findings, prompt = last_prompt_of_a_rerun(listed=True)
    assert [(found.code, found.severity, found.task) for found in findings] == [("stale-context", "warning", 2)]
    assert answer("maybe") in prompt

    findings, prompt = last_prompt_of_a_rerun(listed=False)
    assert findings == []
    assert answer("maybe") not in prompt


def test_context_outside_crew(bench):
    source = bench.task("source")
    reader = bench.task("reader", context=[source])
    assert only(bench.crew(reader), "context-outside-crew", "warning").task == 0
    bench.crew(reader).kickoff()
    assert answer("source") not in bench.prompt("reader")

    assert crewviz.check(bench.crew(source, reader)) == []
    bench.crew(source, reader).kickoff()
    assert answer("source") in bench.prompt("reader")


@pytest.mark.parametrize("times", [1, 2])
def test_duplicate_context(bench, times):
    source = bench.task("source")
    crew = bench.crew(source, bench.task("reader", context=[source] * times))
    assert [(found.code, found.task) for found in crewviz.check(crew)] == [("duplicate-context", 1)] * (times - 1)
    crew.kickoff()
    assert bench.prompt("reader").count(answer("source")) == times


@pytest.mark.parametrize("key", ["contxt", "context"])
def test_misspelt_context(bench, tmp_path, key):
    (tmp_path / "agents.yaml").write_text("worker:\n  role: Worker\n  goal: Work\n  backstory: Works.\n")
    task = "{0}:\n  description: Do the job <{0}>.\n  expected_output: A line.\n  agent: worker\n"
    (tmp_path / "tasks.yaml").write_text("".join(map(task.format, ["a", "b", "c"])) + f"  {key}: [b]\n")
    findings = crewviz.check(tmp_path)
    assert [(found.code, found.task) for found in findings] == [("misspelt-context", 2)] * (key != "context")
    prompt = crewviz.rehearse(tmp_path, outputs={"a": answer("a")}).task("c").first_prompt
    assert (answer("a") in prompt.messages[-1]["content"]) == (key != "context")


def test_twin_tasks(bench):
    def build(second_text):
        first = bench.task("first", bench.agent("Optimist"), description="Do the job <twin>.")
        second = bench.task("second", bench.agent("Pessimist"), description=second_text)
        return bench.crew(first, second, bench.task("reader", context=[first]), bench.task("end", context=[second]))

    bench.replies["twin"] = lambda request: "All is well." if "Optimist" in str(request) else "All is lost."
    twins = [found for found in crewviz.check(build("Do the job <twin>.")) if found.code == "twin-tasks"]
    assert [(found.task, found.severity, found.related) for found in twins] == [(1, "note", (0,))]
    assert "“reader” would be wired to “second”" in twins[0].message
    build("Do the job <twin>.").kickoff_for_each([{}])
    assert "All is lost." in bench.prompt("reader")

    assert "twin-tasks" not in [found.code for found in crewviz.check(build("Do the job <twin> again."))]
    build("Do the job <twin> again.").kickoff_for_each([{}])
    assert "All is well." in bench.prompt("reader")


def test_unused_output(bench):
    def build(used):
        spare = bench.task("spare")
        return bench.crew(spare, bench.task("last", context=[spare] if used else []))

    assert only(build(False), "unused-output", "warning").task == 0
    assert answer("spare") not in build(False).kickoff().raw + bench.prompt("last")
    assert bench.prompts("spare")

    assert crewviz.check(build(True)) == []
    build(True).kickoff()
    assert answer("spare") in bench.prompt("last")


@pytest.mark.parametrize("taker", [{"output_file": "spare.md"}, {"callback": print}])
def test_an_output_that_a_file_or_callback_takes_is_used(bench, taker):
    assert crewviz.check(bench.crew(bench.task("spare", **taker), bench.task("last", context=[]))) == []


def test_usage_overcounted(bench):
    def build(one, other):
        return bench.crew(bench.task("a", bench.agent(llm=one)), bench.task("b", bench.agent(llm=other)))

    shared = bench.llm()
    assert only(build(shared, shared), "usage-overcounted", "note").task is None
    assert build(shared, shared).kickoff().token_usage.successful_requests == 4
    assert len(bench.prompts("a") + bench.prompts("b")) == 2

    assert crewviz.check(build(bench.llm(), bench.llm())) == []
    assert build(bench.llm(), bench.llm()).kickoff().token_usage.successful_requests == 2


def test_a_model_class_that_reports_no_usage_is_not_overcounted(bench):
    class Silent(BaseLLM):
        def call(self, messages, *args, **kwargs):
            return "Fine."

    shared = Silent(model="own")
    crew = bench.crew(bench.task("a", bench.agent(llm=shared)), bench.task("b", bench.agent(llm=shared)))
    assert crewviz.check(crew) == [] and crewviz.check(crewviz.record(crew)) == []
    assert crew.kickoff().token_usage.total_tokens == 0
