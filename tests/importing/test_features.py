"""Everything that works on a recording works on an import, and says that it is one."""

import json
import shutil
from pathlib import Path

import pytest

import crewviz
from crewviz.cli import main
from tests.importing import scenarios, tracers
from tests.importing.differential import imported_like_its_recording
from tests.importing.test_platforms import DATA
from tests.support.wire import prompt_of

DESK = Path(__file__).parents[2] / "docs/guides/support-desk.jsonl"


@pytest.fixture(scope="module")
def survey():
    return crewviz.load_run(DATA / "phoenix/spans.json"), crewviz.load_run(DATA / "phoenix/recording.json")


@pytest.fixture(scope="module")
def undeclared(tmp_path_factory):
    """The same crew from CrewAI's own spans, which do not say what any task's `context` is."""
    return imported_like_its_recording(scenarios.survey, tracers.crewai_own, tmp_path_factory.mktemp("own"))[0]


@pytest.mark.parametrize(
    "change",
    [
        {"context": {"write": ["rank"]}},
        {"output_tokens": {"research": 900}},
        {"summary_after": {"rank": 40}},
        {"model": "gpt-4o"},
        {"max_tool_result": 3},
        {"tool_calls": 4, "tool_result_tokens": 300},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_forecast_is_the_recordings(change, survey):
    ours, theirs = (run.what_if(**change) for run in survey)
    assert (ours.input_tokens, ours.cost()) == (theirs.input_tokens, theirs.cost())
    assert ours.input_tokens != survey[0].input_tokens or "model" in change


def test_follow_and_reuse_are_the_recordings(survey):
    ours, theirs = (run.follow(survey[1].tasks[0].output[:20]) for run in survey)
    assert (ours.origins, ours.told) == (theirs.origins, theirs.told) == ((0,), (2, 4))
    assert list(survey[0].reuse()) == list(survey[1].reuse()) != []


def test_findings_rest_only_on_what_the_trace_shows(tmp_path):
    imported, recorded = imported_like_its_recording(scenarios.guarded, tracers.openinference, tmp_path)
    ours, theirs = crewviz.check(imported), crewviz.check(recorded)
    assert [found.message for found in ours] == [found.message for found in theirs if found.code != "usage-overcounted"]
    assert "guardrail-retry-drops-context" in [found.code for found in ours]
    assert "project-code" in [gap.code for gap in ours.not_checked]


def test_an_edge_is_inferred_only_where_the_trace_does_not_declare_it(survey, undeclared):
    assert {inferred for *_, inferred in survey[0].graph.edges(data="inferred")} == {None}
    assert {inferred for *_, inferred in undeclared.graph.edges(data="inferred")} == {True}
    assert "inferred" in crewviz.to_mermaid(undeclared)
    legend = {mark.name for mark in undeclared.figure().data if mark.showlegend}
    assert {"implicit, inferred", "context=[…], inferred"} <= legend


@pytest.mark.parametrize("include_text", [True, False])
def test_the_picture_says_that_it_is_an_import_and_what_the_source_lacks(include_text, undeclared, tmp_path):
    undeclared.to_html(tmp_path / "report.html", include_text=include_text)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Imported from CrewAI" in page and "Recording of a real run" not in page
    assert "The source lacks" in page and undeclared.notes[0] == "The source lacks `response_format` schemas."
    assert "The trace does not say what its" in page and "It lists its sources in" not in page
    assert "import" in repr(undeclared) and undeclared.cost_report().basis == "import"


def test_it_saves_as_a_run_file_and_is_then_the_same_run(undeclared, survey, tmp_path):
    undeclared.save(tmp_path / "run.json")
    assert crewviz.load_run(tmp_path / "run.json")._trace == undeclared._trace
    survey[0].save(tmp_path / "run.json")
    shutil.copy(DATA / "phoenix/dataframe.csv", tmp_path)
    assert len(crewviz.load_runs(tmp_path)) == 1


def test_it_scripts_a_rehearsal_of_the_edited_crew(survey, wire):
    crew, _ = scenarios.survey(wire)
    crew.tasks[4].context = [crew.tasks[3]]
    edited = crewviz.rehearse(crew, outputs=survey[0])
    assert edited.input_tokens == survey[0].what_if(context={"write": ["rank"]}).input_tokens
    assert len(crewviz.compare(survey[0], edited).edges_removed) == 3


def test_many_runs_have_their_odd_one_and_its_cause():
    runs = crewviz.load_runs(DESK)
    [odd] = runs.outliers()
    assert (len(runs), runs[odd.run].inputs["account"], odd.task, odd.cause) == (8, "trade-17", 0, "tool-result")
    assert crewviz.explore(DESK).run.id in [run.id for run in runs]
    with pytest.raises(crewviz.RunFileError, match=r"holds 8 runs\. Open them with crewviz\.load_runs"):
        crewviz.load_run(DESK)


def test_a_trial_sends_the_imported_requests_and_finds_what_is_needed(wire):
    def answer(request):
        said = prompt_of(request).partition("working with:")[2]
        return "Order 7307." + " Offer a replacement pole from Bristol." * ("Offer a" in said)

    wire.answer, run = answer, crewviz.load_runs(DESK)[0]
    tried = crewviz.trial(run, llm=wire.llm("gpt-4o"), max_calls=100, progress=False)
    assert run.tasks[2].first_prompt.messages in [request["messages"] for request in wire.requests]
    assert {each.source: each.verdict for each in tried.results if each.task == 2} == {0: "no difference", 1: "needed"}


def test_the_trial_command_takes_a_trace_file(wire, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wire.answer = lambda request: "Order 7307." + " A pole from Bristol." * ("Offer a" in prompt_of(request))
    assert main(["trial", str(DESK), "--model", "gpt-4o", "--base-url", wire.url, "--max-calls", "200"]) == 0
    assert "“Bristol” is in 5 of 5 answers with it, and 0 of 5 without." in capsys.readouterr().out
    assert crewviz.load_trial("trial.json").calls == len(wire.requests)


def test_every_command_opens_a_trace_file(tmp_path, capsys):
    one, report = DATA / "phoenix/otlpv1.json", tmp_path / "report.html"
    for path in map(str, (one, DESK)):
        assert main(["report", path, "-o", str(report)]) == 0
        assert "Imported from OpenInference spans" in report.read_text("utf-8")
        assert main(["show", path, "--task", "1"]) == 0
        assert main(["diff", path, path, "--check"]) == 0
        capsys.readouterr()
        assert main(["graph", path, "--format", "json"]) == 0
        assert json.loads(capsys.readouterr().out)["edges"]
    assert main(["check", str(one), "--save", str(tmp_path / "run.json")]) == 1
    assert "implicit-context-growth" in capsys.readouterr().out
    assert main(["diff", str(tmp_path / "run.json"), str(one), "--check"]) == 0
    assert main(["check", str(DESK), "--max-cost", "0.005"]) == 1
    assert "In 1 of 8 runs, such as support-desk.jsonl" in capsys.readouterr().out
