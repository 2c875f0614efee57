"""Small ways in which a picture could say what is not so."""

import json
import re
from dataclasses import replace

import crewviz
from crewviz.render.narration import Narrator
from tests.support.facts import gate_run
from tests.support.sample_traces import edited
from tests.support.showcase import chain, crew_of, task


def labels(run, **options):
    return [text for trace in run.figure(**options).data for text in getattr(trace, "text", None) or ()]


def test_an_interrupted_task_is_not_called_running():
    trace = crewviz.rehearse(chain(2))._trace
    tasks = (trace.tasks[0], replace(trace.tasks[1], status="running", output=None))
    for status, word in (("running", "running"), ("interrupted", "stopped")):
        shown = " ".join(labels(crewviz.Run(edited(trace, tasks=tasks, status=status))))
        assert set(re.findall("running|stopped", shown)) == {word}


def test_a_long_name_is_wrapped_and_not_cut():
    names = [
        "project_understanding_task",
        "marketingStrategyTask",
        "copy-creation-and-review",
        "campaign idea task",
        "e",
    ]
    shown = re.sub("</?b>| ", "", "".join(labels(crewviz.rehearse(crew_of(list(map(task, names)))), width=880)))
    assert all(name.replace(" ", "") in shown for name in names)


def test_memory_is_counted_in_the_prompt_that_has_it():
    def second(output):
        return "second" in output.raw, "Mention the harbour wall."

    tasks = [task("one", description="List facts."), task("two", description="Write on tides.", guardrail=second)]
    facts = " ".join(f"Fact {number} is about tides and the harbour wall." for number in range(3))
    run = crewviz.rehearse(
        crew_of(tasks, memory=True), outputs={0: facts, 1: ["A first try on tides.", "A second."]}, run_callbacks=True
    )
    in_prompt = sum(segment.kind == "memory" for segment in run.tasks[1].first_prompt.segments)
    assert len(run.tasks[1].recalls) > in_prompt
    assert f"Memory adds {in_prompt} records. A later call recalls 1 more" in str(Narrator(run._trace).story("all")[1])


def test_the_report_takes_a_price(tmp_path):
    def head(file):
        return json.loads(re.search(r'id="page">(.*?)</script>', file.read_text(), re.DOTALL)[1])["head"]

    run, price = gate_run(), crewviz.Price(input=1000, output=1000)
    explorer = crewviz.explore(run)
    explorer.price = price
    explorer.to_html(tmp_path / "explorer.html")
    run.to_html(tmp_path / "run.html", price=price, include_text=False)
    assert all(f"${run.cost(price):.2f}" in head(tmp_path / name) for name in ("explorer.html", "run.html"))
