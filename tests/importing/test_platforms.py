"""Phoenix's and MLflow's own exports, which scripts/trace_fixtures.py made, give the run recorded with them."""

import csv
import gzip
import json
import re
from pathlib import Path

import pytest

import crewviz
from tests.importing.comparing import assert_same_run, attributed, shape

DATA = Path(__file__).parent / "data"
PHOENIX = ("spans.json", "otlpv1.json", "dataframe.json", "dataframe.csv", "dataframe.parquet")


def unpacked(name, folder):
    (folder / "export").write_bytes(gzip.decompress((DATA / f"mlflow/{name}.gz").read_bytes()))
    return folder / "export"


@pytest.mark.parametrize("name", PHOENIX)
def test_each_of_phoenixs_exports_is_the_recorded_run(name):
    [imported], recorded = crewviz.load_runs(DATA / "phoenix" / name), crewviz.load_run(DATA / "phoenix/recording.json")
    assert_same_run(imported, recorded)
    assert shape(imported) == shape(recorded)
    assert imported.to_records() == recorded.to_records()
    assert imported.inputs == recorded.inputs
    assert abs(imported.started - recorded.started).total_seconds() < 1


def test_a_dataframe_that_a_spreadsheet_saved_with_semicolons_and_decimal_commas_has_the_same_bill(tmp_path):
    with (DATA / "phoenix/dataframe.csv").open(newline="", encoding="utf-8") as file:
        rows = [[re.sub(r"^(\d+)\.0$", r"\1,0", cell) for cell in row] for row in csv.reader(file)]
    with (tmp_path / "saved.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert crewviz.load_run(tmp_path / "saved.csv").cost() == crewviz.load_run(DATA / "phoenix/recording.json").cost()


def test_one_run_in_five_exports_is_one_run():
    assert len(crewviz.load_runs([DATA / "phoenix" / name for name in PHOENIX])) == 1


def test_a_crew_from_mlflows_command(tmp_path):
    [imported] = crewviz.load_runs(unpacked("survey.json", tmp_path))
    recorded = crewviz.load_run(DATA / "mlflow/survey-recording.json")
    assert_same_run(imported, recorded)
    assert shape(imported) == shape(recorded)
    assert attributed([imported]) == 1
    # MLflow says which tasks set no `context`, so nothing here is a guess.
    assert not any(inferred for *_, inferred in imported.graph.edges(data="inferred"))
    assert "async-gets-no-context" in [finding.code for finding in crewviz.check(imported)]


def test_async_tasks_with_no_span_for_a_call_say_what_to_turn_on(tmp_path):
    trace = json.loads(unpacked("survey.json", tmp_path).read_text("utf-8"))
    trace["data"]["spans"] = [span for span in trace["data"]["spans"] if span["name"] != "Completions"]
    (tmp_path / "export").write_text(json.dumps(trace))
    with pytest.raises(crewviz.RunFileError, match=r"task 2 are missing.*mlflow\.openai\.autolog"):
        crewviz.load_run(tmp_path / "export")


def test_a_flow_from_mlflow_has_its_kickoffs_and_says_that_it_lacks_the_steps(tmp_path):
    [imported] = crewviz.load_runs(unpacked("flow.jsonl", tmp_path))
    assert_same_run(imported, crewviz.load_run(DATA / "mlflow/flow-recording.json"))
    assert [step.name for step in imported.steps] == ["OutlineCrew", "Writer crew", *["Editor crew", "Reviewer"] * 2]
    assert "the Flow's steps" in imported.notes[0]
    imported.to_html(tmp_path / "report.html")
    assert "Imported from MLflow traces" in (tmp_path / "report.html").read_text("utf-8")
