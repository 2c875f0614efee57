"""Two sets of runs side by side, and many runs on the command line."""

import base64
import gzip
import json
import re
from statistics import fmean

import pytest

import crewviz
from crewviz.analysis.runs.chance import chance_of_fall, margin
from crewviz.cli import main
from tests.support.building import agent, crew_of, lookup_tool, task
from tests.support.support_desk import BIKES, NAMES, Desk, facts
from tests.support.wire import Refusal, Wire, tool_call

LEAN, STARVED = {"reply": ["research", "pricing"], "pricing": ["research"]}, {"reply": ["history"]}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    wire, folder = Wire(), tmp_path_factory.mktemp("sets")
    desk = Desk(wire, seed=2)
    plans = {"before": (0, {}), "again": (0, {}), "lean": (0, LEAN), "starved": (0, STARVED), "others": (50, STARVED)}
    for name, (first, contexts) in plans.items():
        (folder / name).mkdir()
        for ticket in range(first, first + 6):
            desk.record(ticket, **contexts).save(folder / name / f"{ticket}.json")
    desk.record(9, "failure", **STARVED).save(folder / "starved" / "9.json")
    wire.close()
    return folder


def test_the_statistics_are_the_textbooks():
    assert chance_of_fall(5, 5, 0, 5) == pytest.approx(1 / 252)
    assert chance_of_fall(3, 4, 1, 4) == pytest.approx(17 / 70)
    assert margin(range(10)) == pytest.approx(2.166, abs=0.01)


def test_a_safe_cut_saves_and_loses_nothing(sets):
    before, after = (crewviz.load_runs(sets / name) for name in ("before", "lean"))
    comparison = crewviz.compare(list(before), after)
    assert comparison.cost_change == pytest.approx(
        fmean(b.cost() - a.cost() for a, b in zip(before, after, strict=True))
    )
    assert comparison.cost_change < 0 < comparison.cost_margin
    assert (comparison.pairs, comparison.lost, comparison.failures, comparison.notes) == (6, (), (0, 0), ())


def test_an_unedited_crew_passes(sets, capsys):
    assert main(["diff", str(sets / "before"), str(sets / "again"), "--check"]) == 0
    assert "may be chance" in capsys.readouterr().out


@pytest.mark.parametrize(("after", "pairs"), [("starved", 6), ("others", 0)])
def test_lost_names_and_figures_are_quoted_with_their_origin(sets, after, pairs):
    comparison = crewviz.compare(sets / "before", sets / after)
    [lost] = comparison.lost
    assert (comparison.pairs, lost.origin, lost.is_clear) == (pairs, "results of read_page in “research”", True)
    assert {f"{facts(ticket)[2]:,}" for ticket in range(6)} <= set(lost.details)
    assert any("different inputs" in note for note in comparison.notes) == (not pairs)


def test_the_markdown_is_short_and_the_check_fails(sets, capsys):
    arguments = ["diff", str(sets / "before"), str(sets / "starved"), "--check", "--ignore", "lost-source"]
    assert main([*arguments, "--format", "markdown"]) == 1
    shown = capsys.readouterr().out
    assert "Failures: 0 of 6 before, and 1 of 7 after" in shown and shown.count("lost names or figures") == 1
    assert "±" in shown and len(shown.splitlines()) < 25
    main([*arguments, "--format", "json"])
    assert {"lost-detail", "more-failures"} <= {
        each["code"] for each in json.loads(capsys.readouterr().out)["regressions"]
    }


def test_check_holds_a_budget_against_each_run(day, runs, capsys):
    limit = sorted(run.cost() for run in runs)[-3]
    assert main(["check", str(day), "--max-cost", str(limit), "--format", "json"]) == 1
    data = json.loads(capsys.readouterr().out)
    assert (data["findings"][0]["code"], data["findings"][0]["runs"], data["completed"]) == ("max-cost", 2, 23)
    assert {each["file"] for each in data["outliers"] if each["cause"] == "loop"} == {"run-17.json"}


def test_a_report_without_text_has_none_in_any_run(day, tmp_path):
    def everything(*options):
        assert main(["report", str(day), "-o", str(tmp_path / "r.html"), *options]) == 0
        page = re.search(r'id="page">(.*?)</script>', (tmp_path / "r.html").read_text(), re.S)[1]
        packed = json.loads(page)["packedRuns"]
        assert len(packed) == 24
        held = (gzip.decompress(base64.b64decode(each)).decode() for each in packed.values())
        return " ".join([json.dumps({**json.loads(page), "packedRuns": None}), *held])

    private = (*NAMES, *BIKES, "orders/", "Hello", "server had", "run-03", "read_page", "Be warmer")
    whole, bare = everything(), everything("--no-text")
    assert [word for word in private if word in bare] == []
    assert all(word in whole for word in private[-6:]) and "called one tool 14 times" in bare and "0 of 23" in bare


def test_a_made_up_figure_does_not_make_up_for_a_tools_and_failed_runs_are_no_saving(wire):
    def side(final):
        def answer(request):
            told = request["messages"][-1]
            if told["role"] != "tool":
                return tool_call("lookup", query=f"order {88000 + len(runs)}")
            return final(re.search(r"\d{5}", told["content"])[0])

        wire.answer, runs = answer, []
        for ticket in range(4):
            worker = agent(llm=wire.llm(), max_retry_limit=0)
            try:
                runs.append(crewviz.record(crew_of(task("reply", worker, tools=[lookup_tool()])), {"ticket": ticket}))
            except crewviz.RunFailed as failure:
                runs.append(failure.run)
        return runs

    def refuse(order):
        raise Refusal(400)

    before = side(lambda order: f"It is {order}.")
    [lost] = crewviz.compare(before, side(lambda order: "It is 12345.")).lost
    assert (lost.origin, lost.details[0], lost.is_clear) == ("results of lookup in “reply”", "88000", True)
    failed = crewviz.compare(before, side(refuse))
    assert failed.cost_change is None and str(failed).startswith("Not compared") and "inputs" not in str(failed)
    assert {each.code for each in failed.regressions()} == {"not-compared", "more-failures"}
