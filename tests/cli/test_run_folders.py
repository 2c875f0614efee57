"""A folder of runs, in the explorer and in the commands."""

import json
import re

import pytest

import crewviz
from crewviz.cli import lab, main
from tests.support.pictures import words
from tests.support.run_folders import save_run
from tests.support.showcase import TWO_CREWS


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(30):
        save_run(tmp_path / "runs", number)
    return tmp_path / "runs"


def press(explorer, label):
    """Send what the page would for the button with these words, and return the kernel's reply."""
    html = explorer._page.get("choice") or explorer._page["head"]
    buttons = re.findall(r'<button[^>]*data-choose="(-?\d+)"[^>]*>(.*?)</button>', html, re.S)
    index = next(index for index, text in buttons if re.search(label, words(text).strip()))
    replies = []
    explorer.send = replies.append
    explorer._handle_custom_msg({"id": 1, "choose": int(index)}, [])
    return replies[0]


def listed(explorer):
    return [int(number) for number in re.findall(r"hive (\d+)", explorer._page["choice"])]


def test_runs_are_listed_newest_first_and_the_way_back_leads_to_the_same_page(runs):
    explorer = crewviz.explore("runs")
    newest = crewviz.load_run(runs / "run-29.json")
    row = f"{newest.started.astimezone():%Y-%m-%d %H:%M:%S} hive 29 completed {newest.input_tokens} in"
    assert row in words(explorer._page["choice"])
    assert listed(explorer) == list(range(29, 17, -1))
    with pytest.raises(crewviz.InputError, match="Click a run"):
        _ = explorer.run
    press(explorer, "^3$")
    press(explorer, "hive 4 ")
    assert explorer.run.id == "4" and "choice" not in explorer._page
    save_run(runs, 30)
    press(explorer, "All runs")
    assert listed(explorer) == list(range(6, -1, -1))
    press(explorer, "hive 6 ")
    assert explorer.run.id == "6"


def test_files_that_do_not_open_are_named_and_the_rest_still_do(runs):
    (runs / "run-29.json").write_bytes((runs / "run-29.json").read_bytes()[:200])
    (runs / "run-28.json").write_text((runs / "run-28.json").read_text().replace('"completed"', '"odd"'))
    (runs / "settings.json").write_text("[1]")
    (runs / "look.py").write_text("import crewviz")
    explorer = crewviz.explore(runs)
    shown = words(explorer._page["choice"])
    for problem in ("run-29.json is truncated", "run-28.json is damaged", "settings.json is not a crewviz run"):
        assert problem in shown
    assert listed(explorer) == list(range(27, 15, -1))
    (runs / "run-27.json").unlink()
    assert "Cannot read" in press(explorer, "hive 27 ")["error"]


def test_a_project_that_holds_a_run_is_still_a_project(runs):
    (runs / "src").mkdir()
    (runs / "src" / "crews.py").write_text(TWO_CREWS)
    assert "Which crew?" in crewviz.explore(runs)._page["choice"]


@pytest.mark.parametrize("command", ["check", "report", "graph"])
def test_a_command_for_one_run_lists_a_few(runs, capsys, command):
    assert main([command, "runs"]) == 2
    errors = capsys.readouterr().err
    assert re.findall(r"runs/run-(\d+)\.json", errors) == ["29", "28", "27"]
    assert "and 27 older runs" in errors and "crewviz lab runs" in errors


def test_a_verb_for_one_run_lists_a_few_and_options_are_refused(runs):
    for verb in (crewviz.check, crewviz.quiz):
        with pytest.raises(crewviz.InputError, match=r"runs/run-29\.json"):
            verb("runs")
    with pytest.raises(crewviz.InputError, match="no inputs"):
        crewviz.explore("runs", {"topic": "bees"})
    assert main(["lab", "runs", "--crew", "hive"]) == 2


def test_lab_explores_the_folder(runs, monkeypatch):
    opened = []
    monkeypatch.setattr(lab, "_serve", lambda notebook, arguments: opened.append(notebook))
    assert main(["lab", "runs", "--dir", "lessons"]) == 0
    assert "".join(json.loads(opened[0].read_bytes())["cells"][-1]["source"]).endswith(f"explore({str(runs)!r})")
