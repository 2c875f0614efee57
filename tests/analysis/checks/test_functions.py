"""Each test shows the real engine misbehaving, the finding, and the fix curing it."""

from pathlib import Path

import pytest
from pydantic import BaseModel

import crewviz
from tests.support.bench import answer, only


class Verdict(BaseModel):
    word: str


def chain(bench, **first_options):
    return bench.crew(bench.task("first", **first_options), bench.task("second"))


@pytest.mark.parametrize("fixed", [False, True])
def test_guardrail_retry_drops_context(bench, fixed):
    source = bench.task("source")
    verdicts = iter([False, True])

    def guardrail(output):
        return (True, output.raw) if next(verdicts) else (False, f"Try again. {source.output.raw if fixed else ''}")

    crew = bench.crew(source, bench.task("guarded", guardrail=guardrail))
    assert only(crew, "guardrail-retry-drops-context", "note").task == 1
    crew.kickoff()
    assert [answer("source") in prompt for prompt in bench.prompts("guarded")] == [True, fixed]


def test_a_guardrail_with_no_context_to_lose_is_fine(bench):
    assert crewviz.check(chain(bench, guardrail=lambda output: (True, output.raw))) == []


def test_callback_return_ignored(bench):
    def returns(output):
        return output.raw.upper()

    def assigns(output):
        output.raw = output.raw.upper()

    assert only(chain(bench, callback=returns), "callback-return-ignored", "warning", run_callbacks=True).task == 0
    chain(bench, callback=returns).kickoff()
    assert answer("first").upper() not in bench.prompt("second")

    findings = crewviz.check(chain(bench, callback=assigns), run_callbacks=True)
    assert (findings, findings.not_checked) == ([], ())
    chain(bench, callback=assigns).kickoff()
    assert answer("first").upper() in bench.prompt("second")


def test_a_callback_that_expects_text(bench):
    def annotated(text: str):
        print(text.upper())

    assert "`str`" in only(chain(bench, callback=annotated), "callback-return-ignored", "warning").message
    with pytest.raises(AttributeError, match="TaskOutput"):
        chain(bench, callback=annotated).kickoff()
    crew = chain(bench, callback=lambda text: text.upper())
    assert "`.upper`" in only(crew, "callback-return-ignored", "warning", run_callbacks=True).message


@pytest.mark.parametrize("callback", [lambda text: "Re: " + text, lambda text: text[:80], lambda text: len(text)])
def test_a_callback_that_uses_its_argument_as_text(bench, callback):
    found = only(chain(bench, callback=callback), "callback-return-ignored", "warning", run_callbacks=True)
    assert "as text" in found.message


def test_a_callback_that_edits_only_the_object(bench):
    def edits(output):
        output.pydantic.word = "edited"

    bench.replies["first"] = '{"word": "original"}'
    crew = chain(bench, callback=edits, output_pydantic=Verdict)
    assert "`.raw`" in only(crew, "callback-return-ignored", "warning", run_callbacks=True).message
    crew.kickoff()
    assert "original" in bench.prompt("second")


@pytest.mark.parametrize(
    "callback",
    [
        lambda o: o,
        lambda o: o.raw,
        lambda o: len(o.raw),
        lambda o: True,
        lambda o: "ok",
        lambda o: "Saved.",
        lambda o: Path("out.md"),
    ],
)
def test_a_harmless_return_value_is_no_finding(bench, callback):
    assert crewviz.check(chain(bench, callback=callback), run_callbacks=True) == []


def test_checks_that_need_unrun_functions_are_listed(bench):
    findings = crewviz.check(chain(bench, callback=lambda output: output.raw.upper()))
    assert findings == []
    assert [entry.code for entry in findings.not_checked] == ["callback-return-ignored", "task-text-edited"]
    assert all("run_callbacks=True" in entry.reason for entry in findings.not_checked)


def test_task_text_edited_by_a_hook(bench):
    def build(fixed):
        task = bench.task("greet", description="Do the job <greet>." + " For {name}." * fixed)

        def hook(inputs):
            if not fixed:
                task.description += f" For {inputs['name']}."
            return inputs

        return bench.crew(task, before_kickoff_callbacks=[hook])

    assert only(build(False), "task-text-edited", "warning", {"name": "Alice"}, run_callbacks=True).task == 0
    assert crewviz.check(build(True), {"name": "Alice"}, run_callbacks=True) == []
    for fixed, greeted in [(False, "For Alice."), (True, "For Bob.")]:
        crew = build(fixed)
        crew.kickoff({"name": "Alice"})
        crew.kickoff({"name": "Bob"})
        assert f"<greet>. {greeted}\n" in bench.prompt("greet")


@pytest.mark.parametrize("fixed", [False, True])
def test_task_text_edited_by_a_callback(bench, fixed):
    second = bench.task("second")

    def callback(output):
        if fixed:
            output.raw += " Be brief."
        else:
            second.description += " Be brief."

    crew = bench.crew(bench.task("first", callback=callback), second)
    findings = crewviz.check(crew, run_callbacks=True)
    assert [(found.code, found.task, found.related) for found in findings] == [("task-text-edited", 1, (0,))] * (
        not fixed
    )
    crew.kickoff()
    crew.kickoff()
    assert bench.prompt("second").count("Be brief.") == (1 if fixed else 2)
