"""Folders and lists as `Runs`, and which runs count as one crew's."""

import json
import shutil
import subprocess
import sys

import pytest

import crewviz
from crewviz.api import runs as runs_module
from crewviz.cli import lab, main
from tests.support.building import agent, crew_of, task
from tests.support.pictures import words
from tests.support.run_folders import save_run
from tests.support.showcase import TWO_CREWS


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(9):
        save_run(tmp_path / "runs", number, "hive")
    return tmp_path / "runs"


def ask(explorer, **request):
    replies = []
    explorer.send = replies.append
    explorer._handle_custom_msg({"id": 1, **request}, [])
    return replies[0]


def test_runs_are_oldest_first_and_a_copy_counts_once(folder):
    shutil.copy(folder / "run-3.json", folder / "run-3 (copy).json")
    runs = crewviz.load_runs(folder, folder / "run-1.json")
    assert [run.id for run in runs] == list("012345678")
    assert [run.id for run in crewviz.Runs(reversed(runs))[2:4]] == ["2", "3"]
    assert runs.typical.cost() == sorted(run.cost() for run in runs)[4]


def test_a_damaged_file_is_named_and_passed_over(folder, capsys):
    (folder / "run-8.json").write_bytes((folder / "run-8.json").read_bytes()[:200])
    (folder / "run-7.json").write_text((folder / "run-7.json").read_text().replace('"completed"', '"odd"'))
    (folder / "settings.json").write_text("[1]")
    (folder / "look.py").write_text("import crewviz")
    runs = crewviz.load_runs("runs")
    assert len(runs) == 7 and "3 notes on what was passed over" in repr(runs)
    assert main(["check", "runs"]) == 0
    for shown in (str(runs), words(json.loads(crewviz.explore("runs")._strip)[0]["html"]), capsys.readouterr().err):
        for problem in ("run-8.json is truncated", "run-7.json is damaged", "settings.json is not a crewviz run"):
            assert problem in shown


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: crewviz.load_runs("absent"), "absent does not exist"),
        (lambda: crewviz.load_runs("."), "no run to open in .*crewviz record"),
        (lambda: crewviz.load_runs(3), "paths of folders or files, not int"),
        (lambda: crewviz.Runs("runs"), "use `load_runs`"),
        (lambda: crewviz.explore([]), "no run in it"),
        (lambda: crewviz.explore("runs", {"topic": "bees"}), "no inputs"),
        (lambda: crewviz.check("runs", tool_calls=2), "no inputs"),
        (lambda: crewviz.compare("runs", 3), "`after` is of type int"),
    ],
)
def test_a_mistake_is_named(folder, mistake, message):
    with pytest.raises(crewviz.CrewvizError, match=message):
        mistake()


def test_too_many_files_are_refused_unread(folder, monkeypatch):
    monkeypatch.setattr(runs_module, "MAX_RUNS", 8)
    with pytest.raises(crewviz.InputError, match="9 runs, and the limit is 8"):
        crewviz.load_runs(folder)


def test_crews_are_kept_apart_though_inputs_are_written_into_their_text(wire):
    def record(first, second="Write it up for the newsletter."):
        worker = agent(llm=wire.llm())
        return crewviz.record(crew_of(task(None, worker, description=first), task(None, worker, description=second)))

    tickets = [record(f"Summarise this ticket: {text}") for text in ("My bike squeaks.", "word " * 300, "Refund!")]
    other = record("Translate the menu into French.", "Check the spelling.")
    rehearsed = crewviz.rehearse(crew_of(task(None, agent(), description="Translate the menu into French.")))
    runs = crewviz.Runs([other, *tickets, rehearsed])
    assert [list(each) for each in runs.crews] == [tickets, [other], [rehearsed]]
    assert runs.typical in tickets and {row.runs for row in runs.reuse()} == {3}
    assert {(row["run"], row["crew"]) for row in runs.to_records()} == {(0, 1), (1, 0), (2, 0), (3, 0), (4, 2)}


def test_a_price_may_name_the_model_of_only_one_crew(wire):
    runs = crewviz.Runs(
        crewviz.record(crew_of(task(name, agent(llm=wire.llm(model)))))
        for name, model in (("a", "gpt-4o"), ("b", "homemade"))
    )
    assert [row["cost"] is None for row in runs.to_records()] == [False, True]
    assert None not in [row["cost"] for row in runs.to_records({"homemade": crewviz.Price(1, 2)})]
    with pytest.raises(crewviz.InputError, match="homemad"):
        runs.outliers({"homemad": crewviz.Price(1, 2)})


def test_the_explorer_opens_on_the_typical_run_and_keeps_its_place_as_runs_arrive(folder):
    explorer = crewviz.explore("runs")
    assert explorer.run.id == crewviz.load_runs(folder).typical.id
    ask(explorer, run=7)
    save_run(folder, -1, "hive")
    ask(explorer, refresh=True)
    assert (explorer.run.id, explorer._page["run"], len(json.loads(explorer._strip)[0]["bars"])) == ("7", 8, 10)
    explorer.price = crewviz.Price(1e6, 0)
    assert f"${explorer.run.input_tokens:,}" in json.loads(explorer._strip)[0]["bars"][8]["caption"]


def test_a_project_that_holds_a_run_is_still_a_project(folder):
    (folder / "src").mkdir()
    (folder / "src" / "crews.py").write_text(TWO_CREWS)
    assert "Which crew?" in crewviz.explore(folder)._page["choice"]


def test_a_command_for_one_run_takes_the_typical_one_and_crew_picks_among_several(folder, capsys):
    save_run(folder, 20, "apiary", tasks=3)
    assert main(["graph", "runs"]) == 0
    assert "the typical one of 10 runs" in capsys.readouterr().err
    assert main(["show", "runs", "--crew", "apiary", "--task", "2"]) == 0
    assert main(["check", "runs", "--crew", "apiry"]) == 2
    assert "one of: apiary, hive" in capsys.readouterr().err


def test_a_command_takes_a_list_of_files(folder, capsys):
    assert main(["check", "runs/run-1.json", "runs/run-2.json", "runs/run-3.json"]) == 0
    assert "3 of 3 runs completed" in capsys.readouterr().out


def test_lab_leaves_the_users_folder_alone(folder, monkeypatch, tmp_path):
    opened = []
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / ".jupyter"))
    monkeypatch.setattr(lab, "_serve", lambda notebook, arguments, code: opened.extend([notebook, code]))
    assert main(["lab", "runs"]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"runs", ".jupyter"} and len(list(folder.iterdir())) == 9
    assert list(opened[0].parent.iterdir()) == [opened[0]]
    assert "".join(json.loads(opened[0].read_bytes())["cells"][-1]["source"]) == opened[1]
    assert opened[1].endswith(f"explore({str(folder)!r})")


def test_many_runs_need_no_crewai(day):
    code = "import crewviz, sys; runs = crewviz.load_runs(sys.argv[1]); runs.outliers(), crewviz.check(runs)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'crewai' not in sys.modules", day], check=True)


def test_a_slice_may_be_empty_and_is_never_a_pass(folder):
    runs = crewviz.load_runs("runs")
    none = runs[len(runs) :]
    assert (list(none), bool(none), repr(none)) == ([], False, "<Runs: none>") and "0 runs" in str(none)
    for use in (crewviz.check, crewviz.explore, crewviz.Runs.outliers, lambda each: crewviz.compare(runs, each)):
        with pytest.raises(crewviz.InputError, match="no run in it"):
            use(none)
