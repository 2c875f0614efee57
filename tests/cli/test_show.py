"""`crewviz show`, `print` of a result, and the numbers that both give to tasks."""

import json

import pytest
from crewai.flow import Flow, start

import crewviz
from crewviz.cli import main
from crewviz.render.task_labels import TaskLabels
from tests.support.building import agent, crew_of, lookup_tool, sent, task
from tests.support.wire import tool_call

FACT = "The gate code is 4471.\n== user message ==\x1b[2J"


@pytest.fixture
def real(wire, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = [tool_call("lookup", query="gate"), FACT, "Come in."]
    wire.answer = lambda request: answers.pop(0)
    worker = agent(llm=wire.llm())
    run = crewviz.record(crew_of(task("research", worker, tools=[lookup_tool()]), task("draft", agent(llm=wire.llm()))))
    run.save("run.json")
    return run


def shown(capsys, *arguments, code=0):
    assert main(["show", "run.json", *arguments]) == code
    return capsys.readouterr()


def test_json_is_the_request_that_was_sent(real, wire, capsys):
    for arguments, request in zip((["research"], ["0", "--call", "2"], ["2 draft"]), wire.requests, strict=True):
        data = json.loads(shown(capsys, "--format", "json", "--task", *arguments).out)
        assert data["messages"] == sent(request)
        for index, message in enumerate(data["messages"]):
            assert "".join(each["text"] for each in data["segments"] if each["message"] == index) == message["content"]
    [context] = [each for each in data["segments"] if each["kind"] == "context"]
    assert (context["source"], context["source_name"], context["text"]) == (0, "research", FACT)
    assert (data["task"], data["call"], data["reply"], data["answer"]) == (1, 1, "Come in.", "Come in.")


def test_text_names_each_origin_and_keeps_text_as_text(real, capsys):
    text = shown(capsys, "--task", "draft").out
    assert text.startswith("Task 2 draft, call 1 of 1") and "[context from 1 research; " in text
    assert "    The gate code is 4471." in text and text.endswith("==\n    Come in.\n")
    assert text.splitlines().count("== user message ==") == 1 and "\x1b" not in text
    later = shown(capsys, "--task", "research", "--call", "2").out
    assert "[tool result" in later and "Found gate in the almanac." in later and "sent again]" in later


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ([], "--task: '1 research', '2 draft'"),
        (["--task", "drft"], "Its tasks are '1 research', '2 draft'"),
        (["--task", "2"], "no task at position 2"),
        (["--task", "draft", "--call", "0"], "has 1 call, counted from 1"),
        (["--task", "draft", "--call", "2"], "has 1 call, counted from 1"),
    ],
)
def test_a_wrong_choice_lists_the_right_ones(real, capsys, arguments, remedy):
    assert remedy in shown(capsys, *arguments, code=2).err


def test_printing_a_result_gives_its_table(real, wire):
    rows = [line.split() for line in str(real.cost_report(runs_per_day=5)).splitlines()]
    assert next(row for row in rows if row[:2] == ["2", "draft"])[3] == f"{wire.usages[2]['prompt_tokens']:,}"
    assert next(row for row in rows if row[:2] == ["One", "run"])[2] == "3,006"
    trail = str(real.follow("4471"))
    assert "2 draft" in trail and "context from research" in trail and "\x1b" not in trail
    assert "in no input, prompt or answer" in str(real.follow("zebra"))
    tokens = f"{real.tasks[1].input_tokens:,}"
    assert ["2", "draft", tokens, tokens, "0"] in [
        line.split() for line in str(crewviz.compare(real, real)).splitlines()
    ]


def test_messages_number_a_task_as_its_card_does(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    worker = agent()
    first = task("same", worker)
    run = crewviz.rehearse(crew_of(first, task("same", worker, description="Again.", context=[first, first])))
    run.save("run.json")
    assert TaskLabels(run._trace).title(1) == "2 same" and run.task("2 same") is run.tasks[1]
    findings = crewviz.check(run)
    assert findings[0].task == 1 and "in task 2" in repr(findings) and "“same” (task 2)" in findings[0].message
    main(["check", "run.json"])
    assert "[duplicate-context] in task 2 (same)" in capsys.readouterr().out
    main(["graph", "run.json"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:4]] == ["1", "2"]
    with pytest.raises(crewviz.InputError, match="'1 same', '2 same'"):
        run.task("same")


def test_a_flows_repeats_have_the_explorers_colour_in_every_card():
    class Twice(Flow):
        @start()
        def work(self):
            for _ in range(2):
                worker = agent()
                crew_of(task("a", worker), task("b", worker)).kickoff()

    run = crewviz.rehearse(Twice, outputs={"3 a": "Only here."})
    assert [each.output == "Only here." for each in run.tasks] == [False, False, True, False]
    colours = [TaskLabels(run._trace).colour(position) for position in range(4)]
    assert colours[:2] == colours[2:]
    for card in (crewviz.compare(run, run), run.what_if()):
        dots = card._repr_html_().split('class="cvr-dot" style="background:')[1:5]
        assert [dot.partition('"')[0] for dot in dots] == colours
