import json
import re
from dataclasses import replace

import pytest
from crewai import Agent, Crew, Task
from pydantic import BaseModel, Field

import crewviz
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.what_if_panel import WhatIf
from tests.support.building import lookup_tool
from tests.support.pictures import chain_run, heights, labels, market_run, report_page, words
from tests.support.sample_traces import edited
from tests.support.showcase import AWKWARD, awkward_crew, crew_of, task


def everything_in(page):
    return json.dumps(page, ensure_ascii=False)


def test_every_link_in_a_report_leads_somewhere(tmp_path):
    market_run().to_html(tmp_path / "report.html")
    page = report_page(tmp_path / "report.html")
    links = set(re.findall(r'data-(?:open|more)="([^"]+)"', "".join(page["blocks"])))
    assert any(link.startswith("text/") for link in links) and links <= page["answers"].keys()


def test_an_output_is_stored_once_however_many_prompts_hold_it(tmp_path):
    run = chain_run(14)
    run.to_html(tmp_path / "report.html")
    copies = [block for block in report_page(tmp_path / "report.html")["blocks"] if run.tasks[0].output in block]
    assert len(copies) == 2  # As the first task's reply, and as context.


def test_a_prompt_is_stored_once_with_one_reference_to_each_card(tmp_path):
    chain_run(14).to_html(tmp_path / "report.html")
    page = report_page(tmp_path / "report.html")
    [prompt] = [answer for path, answer in page["answers"].items() if path.startswith("prompt/13/")]
    assert all("cv-card" in page["blocks"][index] or "<h5>" in page["blocks"][index] for index in prompt)


def test_without_text_nothing_that_was_said_remains(tmp_path):
    class Answer(BaseModel):
        secret_field: str = Field(description="SECRET description")

    def edit(output):
        output.raw += " SECRET edit"
        last.description += " SECRET addition"
        return "SECRET return"

    def judge(output):
        return (True, output.raw) if "second" in output.raw else (False, "SECRET complaint")

    def fail(output):
        raise ValueError("SECRET failure")

    agent = Agent(role="SECRET {topic}", goal="SECRET goal", backstory="SECRET past", llm="gpt-4o-mini")

    def secret_task(description, **options):
        return Task(description=f"SECRET {description}", expected_output="SECRET form", agent=agent, **options)

    last = secret_task("{secret_missing}", callback=fail)
    tasks = [
        secret_task("one", callback=edit, tools=[lookup_tool()], context=[secret_task("outside")]),
        secret_task("two", guardrail=judge),
        secret_task("three", output_pydantic=Answer),
        secret_task("four", guardrail="SECRET rule"),
        last,
    ]
    outputs = {
        0: [crewviz.ToolCall("lookup", {"query": "SECRET query"}, result="SECRET result"), "SECRET fact to keep."],
        1: ["SECRET first try.", "SECRET second try."],
        2: Answer(secret_field="SECRET value"),
    }
    crew = Crew(agents=[agent], tasks=tasks, memory=True)
    run = crewviz.explore(crew, {"topic": "SECRET input"}, outputs=outputs, run_callbacks=True).run
    assert run.status == "failed" and run.tasks[3].status == "completed"
    run.to_html(tmp_path / "full.html")
    run.to_html(tmp_path / "bare.html", include_text=False)
    full, bare = report_page(tmp_path / "full.html"), report_page(tmp_path / "bare.html")
    assert all(f"SECRET {word}" in everything_in(full) for word in ("edit", "result", "complaint", "failure", "input"))
    text = (tmp_path / "bare.html").read_text("utf-8")
    assert not re.findall(r"(?i).{0,40}(?:secret|output\.raw).{0,40}", re.sub(r"[\w+/]{5000,}", "", text))
    assert heights(bare["answers"]["scene/800/full"]) == heights(full["answers"]["scene/800/full"])
    assert re.findall(r"\$[\d.,]+", bare["head"]) == re.findall(r"\$[\d.,]+", full["head"])
    assert all(finding.code in everything_in(bare) for finding in crewviz.check(run))


def test_markup_and_dollars_stay_as_typed():
    run = crewviz.rehearse(awkward_crew(), outputs={0: AWKWARD})
    assert AWKWARD in words(ExplorerPage(run._trace).answer("prompt/1/first"))
    assert "$a$ <i>b" in labels(run.figure(), "names")
    drawn = run.figure("patterns").to_json() + run.figure("bars").to_json()
    assert "$" not in drawn and "<i>" not in json.dumps(json.loads(run.figure().to_json()))
    assert "<script" not in run._repr_html_() + everything_in(crewviz.explore(run)._page)


@pytest.mark.parametrize(
    "answer",
    [
        "word " * 1_000_000,
        "a" + " " * 1_000_000 + "z",
        "lone \ud83d and \udc00",
        "nul \x00 \x1b[0m",
        "</script><!--<!---->",
    ],
    ids=["5 MB", "spaces", "surrogates", "controls", "comment"],
)
def test_awkward_text_passes_through_every_view(answer, tmp_path):
    def extend(output):
        output.raw += " more"

    name = "n" * 500 if len(answer) > 500 else answer
    crew = crew_of([task("first", callback=extend), task("second")])
    trace = crewviz.rehearse(crew, outputs={0: answer}, run_callbacks=True)._trace
    tasks = tuple(replace(each, name=name) for each in trace.outline.tasks)
    run = crewviz.Run(edited(trace, outline=replace(trace.outline, name=name, tasks=tasks), notes=(name,)))
    explorer_page = ExplorerPage(run._trace)
    views = [
        crewviz.explore(run)._page,
        WhatIf(explorer_page).view(1, {"name": "mode", "value": "none"}, 800, False),
        run._repr_html_(),
        *(run.figure(kind).to_dict() for kind in ("flow", "bars", "patterns")),
    ]
    for view in views:
        sent = everything_in(view).encode("utf-8")
        assert len(sent) < 300_000 and not re.search(rb"(?<!\\)\\u0000", sent)
    for include_text in (False, True):
        run.to_html(tmp_path / "report.html", include_text=include_text)
        assert report_page(tmp_path / "report.html")["steps"] == 2
    assert (tmp_path / "report.html").stat().st_size > len(answer)


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    with pytest.raises(crewviz.InputError, match=r"No such file.*writable folder"):
        chain_run(1).to_html(tmp_path / "missing" / "report.html")
    with pytest.raises(crewviz.InputError, match="True or False"):
        chain_run(1).to_html(tmp_path / "report.html", include_text="no")
    assert list(tmp_path.iterdir()) == []
