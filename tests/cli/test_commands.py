import dataclasses
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import networkx as nx
import pytest

import crewviz
from crewviz.api.run import Run
from crewviz.cli import check, main
from crewviz.model.calls import Usage
from tests.support.sample_traces import all_prior_trace, edited, varied_trace
from tests.support.scaffold import scaffold

CREWS = """
from crewai import Agent, Crew, Task

print("chatter")


def task(name, **options):
    agent = Agent(role=f"{name} agent", goal="Keep bees", backstory="Patient")
    return Task(name=name, description=name + " {topic}", expected_output="A list", agent=agent, **options)


def refuse(output):
    raise RuntimeError("the hive is shut")


def tidy():
    first = task("count", callback=refuse)
    tasks = [first, task("sell", context=[first])]
    return Crew(agents=[task.agent for task in tasks], tasks=tasks)


def careless():
    tasks = [task("count"), task("weigh", async_execution=True), task("sell")]
    return Crew(agents=[task.agent for task in tasks], tasks=tasks)
"""
TIDY = ("crews.py", "--crew", "tidy", "--input", "topic=bees")
CARELESS = ("crews.py", "--crew", "careless", "--input", "topic=bees")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds crews.py and run.json. Gives the exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")
    Path("crews.py").write_text(CREWS)
    Run(all_prior_trace(["word" * 100] * 2)).save("run.json")

    def run(*arguments):
        try:
            code = main(arguments)
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "crewviz", *arguments], capture_output=True, text=True, check=True
    )
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(("option", "answer"), [("--help", "usage: crewviz"), ("--version", version("crewviz"))])
def test_help_and_version_import_nothing_heavy(option, answer):
    output, modules = imported_by(option)
    assert answer in output
    assert not modules & {"crewai", "networkx", "plotly", "pydantic", "rich", "jupyterlab", "tiktoken", "crewviz.api"}


@pytest.mark.parametrize("command", ["graph", "check", "report"])
def test_a_saved_run_needs_no_crewai(cli, command):
    _, modules = imported_by(command, "run.json")
    assert "crewviz.model.run_file" in modules
    assert "crewai" not in modules


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "COMMAND"),
        (("graph", "absent"), "absent does not exist"),
        (("graph", "run.json", "--input", "topic"), "as in topic=bees"),
        (("graph", "run.json", "--input", "a=b"), "is a saved run"),
        (("graph", "crews.py"), "--crew NAME"),
        (("graph", "crews.py", "--crew", "tidey"), "tidy"),
        (("graph", "broken.py"), "broken.py"),
        (("graph", "cut.json"), "cut.json is truncated"),
        (("check", *TIDY, "--answer", "sel=x"), "sell"),
        (("check", "run.json", "--max-input-tokens", "20k"), "is not a count"),
        (("check", "run.json", "--max-cost", "nan"), "not an amount"),
        (("check", "run.json", "--price", "3"), "not two prices"),
        (("check", "run.json", "--ignore", "unused-outptu"), "Did you mean `unused-output`?"),
        (("report", "run.json", "-o", "."), "is a folder"),
        (("report", "run.json", "-o", "absent/report.html"), "absent does not exist"),
        (("report", "run.json", "-o", "./run.json"), "would replace run.json"),
        (("lab", "--port", "70000"), "not a port"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, tuple) else "",
)
def test_a_mistake_exits_2_with_no_traceback(cli, arguments, message):
    Path("broken.py").write_text("from crewai import Crew\ncrew = Crew(")
    Path("cut.json").write_bytes(Path("run.json").read_bytes()[:200])
    code, output, errors = cli(*arguments)
    assert (code, output) == (2, "")
    assert message in errors
    assert "Traceback" not in errors


def test_the_traceback_is_there_when_asked_for(cli):
    assert "Traceback" in cli("graph", "absent", "--traceback")[2]


@pytest.mark.parametrize(
    ("error", "code", "message"), [(KeyboardInterrupt, 130, "interrupted"), (KeyError, 2, "fault")]
)
def test_an_interrupt_or_our_own_fault_is_not_taken_for_a_finding(cli, monkeypatch, error, code, message):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(check, "check_routes", fail)
    result = cli("check", "run.json")
    assert result[0] == code
    assert message in result[2]


def test_telemetry_is_off_unless_the_user_chose(cli, monkeypatch):
    monkeypatch.delenv("CREWAI_DISABLE_TELEMETRY")
    monkeypatch.setenv("CREWAI_TRACING_ENABLED", "0")
    cli("graph", "run.json")
    assert (os.environ["CREWAI_DISABLE_TELEMETRY"], os.environ["CREWAI_TRACING_ENABLED"]) == ("true", "0")


def test_the_table_has_a_row_for_each_task(cli):
    code, output, errors = cli("graph", "crews.py", "--crew", "careless")
    assert code == 0
    assert [" ".join(line.split()) for line in output.splitlines()[2:]] == [
        "1 count count agent nothing",
        "2 weigh weigh agent nothing async",
        "3 sell sell agent implicit: count, weigh",
    ]
    assert "Loading crews.py" in errors
    assert "Loading" not in cli("graph", "crews.py", "--crew", "careless", "--quiet")[2]


def test_the_table_of_a_run_has_tokens_and_other_routes(cli):
    Run(varied_trace()).save("run.json")
    code, output, errors = cli("graph", "run.json")
    rows = " ".join(output.split())
    assert code == 0
    assert "explicit: count, last year (outside the crew) guardrail is_short 32 1 memory: count (failed)" in rows
    assert rows.endswith("All tasks 41 2")
    assert "did not complete" in errors


def test_names_stay_text_in_the_terminal(cli):
    Run(all_prior_trace(["a"] * 3, ["[red]x[/] :bee:", "\x1b[2J\0", "\ud800 é"])).save("run.json")
    output = cli("graph", "run.json")[1]
    assert all(name in output for name in ("[red]x[/] :bee:", r"\x1b[2J\x00", r"\ud800 é"))
    plain = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert rb"\xe9" in subprocess.check_output([sys.executable, "-m", "crewviz", "graph", "run.json"], env=plain)


def test_a_reader_that_leaves_causes_no_traceback(cli):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "crewviz", "graph", "run.json", "--format", "json"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (2, b"")


def test_json_is_the_graph_and_the_rehearsal_options_reach_it(cli):
    def tokens(*options):
        graph = nx.node_link_graph(json.loads(cli("graph", *CARELESS, "--format", "json", *options)[1]), edges="edges")
        return [graph.edges[source, 2, 0]["tokens"] for source in (0, 1)]

    assert tokens("--output-tokens", "40", "--answer", "count=forty two hives")[1] == pytest.approx(40, abs=2)
    assert tokens("--answer-tokens", "1=90", "--answer", "0=one two three") == [3, pytest.approx(90, abs=2)]


def test_mermaid_is_what_the_library_gives(cli):
    assert cli("graph", "run.json", "--format", "mermaid")[:2] == (0, crewviz.to_mermaid("run.json"))


def test_an_input_that_fills_nothing_is_pointed_out(cli):
    assert "placeholder {topik}. This crew has {topic}." in cli("graph", *TIDY, "--input", "topik=x")[2]


def test_a_clean_crew_exits_0(cli):
    code, output, _ = cli("check", *TIDY)
    assert code == 0
    assert output.splitlines()[-1].startswith("No findings.")


def test_a_warning_exits_1_until_it_is_ignored(cli):
    code, output, _ = cli("check", *CARELESS)
    assert code == 1
    assert "[async-gets-no-context] in task 2 (weigh)" in output
    code, output, _ = cli("check", *CARELESS, "--ignore", "async-gets-no-context,unused-output", "--format", "json")
    assert (code, json.loads(output)["passed"]) == (0, True)


def test_a_kickoff_that_fails_never_passes(cli):
    code, _, errors = cli("check", *TIDY, "--run-callbacks")
    assert code == 2
    assert "the hive is shut" in errors


@pytest.mark.parametrize(
    ("options", "broken"),
    [
        (("--max-input-tokens", "122", "--max-cost", "0.000922"), []),
        (("--max-input-tokens", "121"), ["max-input-tokens"]),
        (("--max-cost", "$0.0009"), ["max-cost"]),
        (("--max-cost", "0", "--max-input-tokens", "0"), ["max-input-tokens", "max-cost"]),
        (("--max-cost", "0", "--price", "0,0"), []),
    ],
)
def test_budgets(cli, options, broken):
    code, output, _ = cli("check", "run.json", "--format", "json", *options)
    result = json.loads(output)
    assert (result["input_tokens"], result["output_tokens"]) == (122, 200)
    assert [finding["code"] for finding in result["findings"] if finding["severity"] != "note"] == broken
    assert code == (1 if broken else 0)


def test_an_unknown_price_is_not_taken_for_free(cli):
    Run(dataclasses.replace(all_prior_trace(["a"]), models=())).save("run.json")
    assert "price unknown" in cli("check", "run.json")[1]
    code, _, errors = cli("check", "run.json", "--max-cost", "5")
    assert code == 2
    assert "--price" in errors


def test_report_has_the_prompts_unless_told_not_to(cli):
    for options, has_text in (((), True), (("--no-text",), False)):
        assert cli("report", *TIDY, "--answer", "count=quokkas", "-o", "my réport.html", *options)[0] == 0
        page = Path("my réport.html").read_text(encoding="utf-8")
        assert ("quokkas" in page) is has_text


@pytest.mark.parametrize("classic", [True, False])
def test_a_new_crewai_project_is_checked_with_no_key(cli, tmp_path, classic):
    code, output, _ = cli("check", str(scaffold(tmp_path / "new", classic)), "--format", "json")
    result = json.loads(output)
    assert (result["status"], code) == ("completed", 0 if result["passed"] else 1)
    assert result["input_tokens"] > 0


def test_check_names_its_own_flags_and_owns_up_to_a_failed_run(cli):
    _, output, _ = cli("check", *TIDY)
    assert "Pass `--run-callbacks`" in output
    assert "run_callbacks" not in output
    code, output, _ = cli("check", *TIDY, "--run-callbacks")
    assert code == 2
    assert output.splitlines()[-1].startswith("No findings, but the run did not complete.")


def test_prices_by_model_with_a_cached_rate_reach_the_cost_and_the_findings(cli):
    trace = all_prior_trace(["word " * 400] * 5)
    first, *others = trace.tasks
    cached = dataclasses.replace(first.calls[0], model="small", usage=Usage(1_000_000, 0, 400_000))
    Run(edited(trace, tasks=(dataclasses.replace(first, calls=(cached,)), *others))).save("run.json")

    def checked(*prices):
        return json.loads(cli("check", "run.json", "--format=json", *(f"--price={each}" for each in prices))[1])

    assert checked()["cost"] is None
    assert checked("small=10,0,1", "0,0")["cost"] == pytest.approx(6.4)
    assert "of $6.40." in checked("0.001,0", "small=10,0,1")["findings"][0]["message"]
    code, _, errors = cli("check", "run.json", "--price", "smal=1,2", "--price", "1,2")
    assert code == 2 and "price names “smal”, but this run calls “small”" in errors
