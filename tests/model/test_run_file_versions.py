"""Files from every format version must keep opening. Those in data/ are never rewritten."""

import json
from datetime import datetime, timezone
from pathlib import Path

import pytest

import crewviz
from crewviz.model.run_file import FORMAT_VERSION
from crewviz.model.run_file.codec import encode

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_no_text_of_an_older_file_is_lost(version):
    path = DATA / f"run_v{version}.json"
    stored = json.loads(path.read_bytes())
    assert stored["version"] == version
    assert set(stored["texts"]) <= set(encode(crewviz.load_run(path)._trace)["texts"])


def test_version_1_opens_whole():
    run = crewviz.load_run(DATA / "run_v1.json")
    count, inspect, sell, advertise = run.tasks
    assert (run.status, run.inputs) == ("completed", {"place": "Tromsø"})
    assert (run.input_tokens, run.output_tokens, run.cost()) == (7693, 208, pytest.approx(0.00127875))
    assert "offline embedder" in run.notes[0]

    assert (count.output, count.typed_output) == ('{"hives":12}', "Tally(hives=12)")
    assert run._trace.outline.tasks[0].output_model.fields[0].description == "How many hives are alive"

    *_, request, result = (m for m in inspect.calls[1].messages if m["role"] in ("assistant", "tool"))
    assert request["tool_calls"][0]["function"]["name"] == "weigh"
    assert result["content"] == "Hive north weighs 41 kg."
    assert "Weigh the north hive 🐝." in inspect.first_prompt.messages[1]["content"]

    (callback,) = inspect.invocations
    assert (callback.after, callback.ignored_return) == ("The north hive weighs 41 kg. Checked.", "dropped")
    assert callback.function.source.startswith("def pass_the_weight_on(output):")
    assert [(edit.source, edit.task) for edit in run._trace.edits] == [(1, 2)]
    assert [invocation.function.name for invocation in run._trace.hook_invocations] == ["add_season"]

    assert [call.purpose for call in sell.calls] == ["task", "memory", "memory", "retry", "memory", "memory"]
    assert [(invocation.passed, invocation.feedback) for invocation in sell.invocations] == [
        (False, "Name a price."),
        (True, None),
    ]
    assert (run._trace.memory[sell.recalls[0].record].writer, sell.recalls[0].score) == (1, 0.6526)
    assert advertise.status == "skipped"
    assert [(source, target, edge["kind"], edge["tokens"]) for source, target, edge in run.graph.edges(data=True)] == [
        (0, 1, "implicit", 6),
        (0, 1, "memory", 26),
        (0, 2, "memory", 26),
        (1, 2, "explicit", 10),
        (1, 2, "memory", 28),
        (1, 2, "callback", 4),
        (2, 3, "condition", 0),
    ]


def parts_of(call):
    return [segment.part for segment in call.segments if segment.part]


def test_version_1_gains_the_parts_that_it_knew_only_by_their_labels():
    run = crewviz.load_run(DATA / "run_v1.json")
    assert parts_of(run.tasks[1].first_prompt) == [
        *("description", "expected_output", "context_header"),
        *("memory_tool", "memory_tool"),
    ]
    assert (run.id, run.started, run.calls[0].started, run.calls[0].seconds) == (None, None, None, None)


def test_version_2_opens_whole():
    run = crewviz.load_run(DATA / "run_v2.json")
    assert run.id == "366955b6-c16d-4b69-a8a7-80acdd7bb7b1"
    assert run.started == datetime(2026, 12, 25, 20, 34, 8, 755535, timezone.utc)
    assert (run.calls[1].started, run.calls[1].seconds) == (run.started.replace(second=9, microsecond=352608), 0.008672)
    assert (run.inputs, run.input_tokens, run.cost()) == ({"place": "Tromsø"}, 3847, pytest.approx(0.0010164))
    assert parts_of(run.task("sell").first_prompt)[:3] == ["description", "expected_output", "context_header"]
    assert [edge for *_, edge in run.graph.edges(data="kind")] == ["implicit", "memory"]


def test_a_flow_in_version_2_opens_whole():
    run = crewviz.load_run(DATA / "flow_v2.json")
    assert [(step.name, step.visit, step.route) for step in run.steps if step.route] == [
        ("judge", 1, "revise"),
        ("judge", 2, "publish"),
    ]
    assert {via for *_, via in run.graph.edges(data="via") if via} == {
        f"state.{field}" for field in ("outline", "chapters", "draft", "feedback")
    }
    assert len(run.tasks) == 12 and run.tasks[-1].step == 5


@pytest.mark.parametrize("time", ['"yesterday"', '"2026-12-25T20:34:08"', "7"])
def test_a_time_that_is_not_one_is_damage(tmp_path, time):
    text = (DATA / "run_v2.json").read_text("utf-8").replace('"2026-12-25T20:34:08.755535+00:00"', time)
    (tmp_path / "run.json").write_text(text, "utf-8")
    with pytest.raises(crewviz.RunFileError, match=r"run\.started should be a time with its zone"):
        crewviz.load_run(tmp_path / "run.json")


def test_a_rehearsal_made_today_opens_equal_and_holds_no_key(tmp_path):
    from crewai import LLM, Agent, Crew, Task

    llm = LLM(model="gpt-4o-mini", api_key="sk-never-saved")
    agent = Agent(role="Keeper", goal="Keep {what}", backstory="Patient", llm=llm)
    outside = Task(description="Last year", expected_output="A list", agent=agent)
    first = Task(description="Count", expected_output="A list", agent=agent, context=[outside])
    second = Task(description="Sell", expected_output="A list", agent=agent)
    inputs = {"what": "bees", "odd": [float("nan"), float("inf"), 10**30, {"a": None}]}
    run = crewviz.rehearse(Crew(agents=[agent], tasks=[first, second]), inputs, outputs={0: "a\0b\ud800c"})
    run.save(tmp_path / "run.json")
    loaded = crewviz.load_run(tmp_path / "run.json")
    assert loaded._trace == run._trace
    assert "a\0b\ud800c" in loaded.tasks[1].first_prompt.messages[1]["content"]
    assert b"sk-never-saved" not in (tmp_path / "run.json").read_bytes()


def test_version_3_opens_whole():
    """Recorded on CrewAI 1.15.56, where Claude's cache breakpoint moves with each round."""
    run = crewviz.load_run(DATA / "run_v3.json")
    report = run.cost_report()
    assert [call.cache_breakpoints[-1] for call in run.calls if call.purpose != "knowledge"] == [1, 3, 5]
    assert (report.client_retries, report.embeddings.models) == (1, ("text-embedding-3-small",))
    assert report.per_run == pytest.approx(0.01688176)
    assert "Prices are from genai-prices 0.4.2, whose latest change is of 2026-12-17." in report.notes


def test_version_3s_trials_and_imports_open_whole():
    trial, imported = crewviz.load_trial(DATA / "trial_v3.json"), crewviz.load_run(DATA / "import_v3.json")
    assert [each.verdict for each in trial.results] == ["needed", "no difference", "needed"]
    assert (trial.change, trial.calls, len(trial.results[1].answers_without)) == ({"context": {3: [0, 2]}}, 40, 10)
    assert repr(imported) == "<Run 'Support desk': import, completed, 3 tasks, 535 input tokens>"
    assert imported.cost() == pytest.approx(0.002455)


def test_a_saved_price_is_kept_and_a_missing_one_is_todays(tmp_path):
    stored = json.loads((DATA / "run_v2.json").read_bytes())
    stored["run"]["models"][0]["price"].update(input=100, output=0, cached=None, tiers=[])
    (tmp_path / "dear.json").write_text(json.dumps(stored))
    dear = crewviz.load_run(tmp_path / "dear.json").cost_report()
    assert dear.per_run == pytest.approx(dear.total.input_tokens * 100e-6)
    assert dear.notes[-1] == "Prices are those that the run was saved with."

    stored["run"]["models"][0]["price"] = None
    (tmp_path / "none.json").write_text(json.dumps(stored))
    run = crewviz.load_run(tmp_path / "none.json")
    assert run.cost() == pytest.approx(0.0010164)
    assert "saved with no price for “gpt-4o-mini”, so it was given the price of 20" in run.notes[-1]


def test_the_journal_of_a_killed_recorder_opens_whole(tmp_path):
    """A journal names the classes and fields of capture's events, so renaming one needs a migration."""
    run = crewviz.load_run(DATA / "journal_v1.json")
    (tmp_path / "edited.json").write_bytes((DATA / "journal_v1.json").read_bytes().replace(b"\n", b"\r\n") + b" \n\n")
    assert crewviz.load_run(tmp_path / "edited.json").calls == run.calls
    assert (run.status, [step.name for step in run.steps]) == ("running", ["count", "report"])
    assert [call.usage.input_tokens for call in run.calls] == [1001, 1002]
    assert [(source, target, via) for source, target, via in run.graph.edges(data="via")] == [(0, 1, "state.tally")]
