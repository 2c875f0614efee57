"""A Flow's run through every view."""

from dataclasses import replace
from functools import cache

from crewai import LLM
from crewai.flow.flow import Flow, listen, or_, router, start
from pydantic import BaseModel

import crewviz
from crewviz.analysis.wording import dollars
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.what_if_panel import WhatIf
from tests.support.pictures import chain_run, heights, labels, panel, report_page, stacks, story, traces, words
from tests.support.sample_flows import crew_of, sent
from tests.support.showcase import AWKWARD, task
from tests.support.showcase_flows import MODEL, FieldGuide, Polishing, Tangle
from tests.widgets.test_explorer import ask


@cache
def guide():
    return crewviz.rehearse(FieldGuide, output_tokens=120)


def ends(figure, name):
    """The columns that each line of a kind starts and ends under."""
    return sorted((int(line["x"][0]), int(line["x"][-1])) for line in traces(figure, name))


def test_steps_are_brackets_and_a_fan_out_is_one_stack():
    run, figure = guide(), guide().figure(width=1100)
    signs = ["@start plan · OutlineCrew", "write_all", "assemble", "judge → “revise”", "assemble", "judge → “publish”"]
    assert labels(figure, "steps") == [*signs, "send"]
    assert len(heights(figure)) == 7 and heights(figure)[2] == sum(each.input_tokens for each in run.tasks[2:8])
    assert sum(heights(figure).values()) == run.input_tokens
    assert labels(figure, "totals")[2].lstrip("≈").startswith("6 × ")
    assert "Flow · 7 steps run · 12 tasks" in words(run._repr_html_())
    assert "judge took “revise” and “publish”. Never ran: apologise (not chosen)." in words(run._repr_html_())


def test_an_opened_stack_gives_each_task_its_column_in_one_colour():
    scene = ExplorerPage(guide()._trace).answer("scene/900/full/1")
    assert list(heights(scene).values()) == [each.input_tokens for each in guide().tasks]
    colours = [column["colour"] for column in scene["columns"]]
    assert len(set(colours[2:8])) == 1 and colours[8:10] == colours[10:] and len(set(colours)) == 5
    assert stacks(scene)[8][-1][2] == colours[2]


def test_text_drops_into_its_fields_lane_and_rises_into_each_reader():
    figure = guide().figure()
    assert labels(figure, "lane names") == ["state.outline", "state.chapters", "state.draft", "state.feedback"]
    assert ends(figure, "state read") == [(1, 2), (2, 3), (2, 5), (3, 4), (4, 5), (5, 6)]
    [remark] = traces(figure, "lane remarks")
    assert (list(remark["text"]), int(remark["x"][0])) == (["not read afterwards"], 6)


def test_the_state_lens_names_writer_and_field():
    told = story(guide(), "state")
    assert "chapter × 6" in told[8] and "through state.chapters" in told[8]
    assert "state.feedback is not read afterwards" in told[-1] and "not traced" in told[-1]
    assert "state.draft 9 draft" in panel(guide(), "lens/state/9")
    assert "from 2 outline · state.outline" in panel(guide(), "prompt/2/first")
    assert "Then judge takes “revise”." in story(guide(), "all")[9]


def test_line_breaks_between_state_texts_get_no_card():
    prompt = panel(guide(), "prompt/8/first")
    assert prompt.count("state.chapters") == 6 and " 0 " not in prompt


def test_only_a_recording_calls_its_edges_inferred():
    recorded = crewviz.Run(replace(guide()._trace, origin="recording"))
    for run, is_inferred in ((guide(), False), (recorded, True)):
        assert {line["line"]["dash"] != "solid" for line in traces(run.figure(), "state read")} == {is_inferred}
        shown = (story(run, "state")[9], story(run, "all")[9], panel(run, "lens/state/9"), panel(run, "prompt/9/first"))
        assert {"inferred" in text for text in shown} == {is_inferred}


def test_a_cut_loop_is_marked_and_makes_the_total_a_floor():
    run = crewviz.rehearse(Polishing, max_visits=2, output_tokens=30)
    head = words(ExplorerPage(run._trace).page([], [])["head"])
    assert f"≥ {run.input_tokens:,}" in head and "cut after 2 visits to write" in head
    assert "loop cut" in labels(run.figure(), "steps")[-1] and "The loop is cut here" in story(run, "all")[3]


def test_a_long_loop_names_its_tasks_in_the_legend_and_its_route_once():
    run = crewviz.rehearse(Polishing, max_visits=12, output_tokens=30)
    figure = run.figure()
    assert {"draft", "review"} <= {words(trace.name) for trace in figure.data if trace.showlegend}
    assert labels(figure, "lane names") == ["draft", "feedback"]
    assert "judge took “again” × 12." in words(run._repr_html_())


def test_a_click_takes_another_route_and_another_gives_the_choice_back():
    explorer = crewviz.explore(FieldGuide, output_tokens=20)
    assert "&#34;revise&#34;, &#34;abandon&#34;" in explorer._page["head"]
    ask(explorer, assume={"routes": '{"judge": ["revise", "abandon"]}'})
    assert [step.name for step in explorer.run.steps][-1] == "apologise"
    assert "Never ran: send" in words(explorer._page["head"]) and "set by you" in explorer._page["head"]
    ask(explorer, assume={"routes": "null"})
    assert explorer.run.steps[-1].name == "send"
    assert "data-assume" not in crewviz.explore(guide())._page["head"]


def test_the_what_if_panel_follows_the_state_as_the_forecast_does():
    forecast = guide().what_if(output_tokens={1: 50})
    view = WhatIf(ExplorerPage(guide()._trace)).view(1, {"name": "size", "value": 50}, 900, False)
    assert forecast.tasks[2].input_tokens < guide().tasks[2].input_tokens
    assert sum(heights(view["scene"]).values()) == forecast.input_tokens


def test_what_if_stays_inside_one_crew_and_keeps_the_lanes():
    view = WhatIf(ExplorerPage(guide()._trace)).view(1, {"name": "mode", "value": "none"}, 900, False)
    assert sum(heights(view["scene"]).values()) == guide().what_if(context={1: []}).input_tokens
    assert ends(view["scene"], "state read") == ends(guide().figure(), "state read")
    assert "data-source" not in WhatIf(ExplorerPage(guide()._trace)).view(8, None, 900, False)["panel"]


def test_the_quiz_takes_a_fan_out_as_one_card():
    sheet = crewviz.quiz(guide())._sheet
    assert [card["name"] for card in sheet["cards"]][:4] == ["research", "outline", "chapter", "draft"]
    question = next(each for each in sheet["questions"] if each["target"] == 5)
    assert {(each["source"], each["route"]) for each in question["arrivals"]} == {(2, "state"), (4, "state")}
    assert "state.chapters" in question["explanation"]


def test_a_crew_is_offered_nothing_of_a_flows():
    page = ExplorerPage(chain_run(3)._trace).page(["scene/800/full"], [])
    assert "state" not in page["lenses"] and "cv-routes" not in page["head"]
    assert not traces(page["answers"]["scene/800/full"], "brackets")


def test_a_tangled_flow_adds_up_in_every_view(tmp_path):
    run = crewviz.explore(Tangle, output_tokens=60, tool_calls=2).run
    explorer_page = ExplorerPage(run._trace)
    opened = [f"scene/{width}/full/{step}" for step in explorer_page.fanned_steps for width in (320, 900)]
    page = explorer_page.page(["scene/900/compact", *opened, *explorer_page.panel_paths()], [], follow_links=True)
    assert len(opened) == 2 and all(all(story) for story in page["story"].values())
    run.to_html(tmp_path / "report.html", include_text=False)
    bare = report_page(tmp_path / "report.html")["answers"]["scene/800/full"]
    for figure in (run.figure(), bare, *(page["answers"][path] for path in opened)):
        assert sum(heights(figure).values()) == run.input_tokens
    assert len(heights(run.figure())) == len(heights(bare)) == 6
    assert {"Aside.sum_up", "publish failed"} <= {
        each.removeprefix("@start ") for each in labels(run.figure(), "steps")
    }
    assert "stopped in step publish" in story(run, "all")[-1]
    assert "<script>" not in str(run.figure().to_dict()) + str(page)


class Secretive(Flow):
    @start()
    def ask(self):
        return task("any", "Secret role").agent.kickoff("A secret question").raw

    @router(ask)
    def repeat(self, answer):
        LLM(MODEL).call(f"Check: {answer}")
        return answer


def test_a_report_without_text_keeps_the_picture_and_drops_what_a_model_said(tmp_path):
    guide().to_html(tmp_path / "guide.html", include_text=False)
    bare, full = report_page(tmp_path / "guide.html")["answers"]["scene/920/full"], guide().figure(width=920)
    assert (heights(bare), ends(bare, "state read")) == (heights(full), ends(full, "state read"))
    run = crewviz.rehearse(Secretive, outputs={"Secret role": "A secret answer of some length, " + AWKWARD})
    assert "argument answer" in labels(run.figure(), "lane names")
    assert "<script>" not in run._repr_html_() + ExplorerPage(run._trace, can_rehearse=True).page([], [])["head"]
    run.to_html(tmp_path / "secret.html", include_text=False)
    assert "secret " not in str(report_page(tmp_path / "secret.html")).lower()


class Draft(BaseModel):
    id: str = "draft"
    topic: str = "bees"
    most: int = 3
    api_key: str = "hunter2hunter2hunter2"
    notes: str = ""
    post: str = ""
    tries: int = 0


class Post(Flow[Draft]):
    @start()
    def research(self):
        assert self.state.api_key
        self.state.notes = (
            crew_of("research", "On {subject}. " + "Be thorough. " * 190).kickoff({"subject": self.state.topic}).raw
        )

    @listen(or_(research, "again"))
    def write(self):
        self.state.post = crew_of("write", "Write from: {notes}").kickoff({"notes": self.state.notes}).raw

    @router(write)
    def judge(self):
        self.state.tries += 1
        return "drop" if not self.state.most else "again" if self.state.tries < self.state.most else "publish"

    @listen("publish")
    def save(self):
        return len(self.state.post)

    @listen("drop")
    def mourn(self):
        crew_of("mourn", "Mourn {loss}. " + "Sadly. " * 2000).kickoff({"cause": "x"})


def test_the_opening_sums_a_steps_visits_and_state_that_a_step_reads_is_read():
    run = crewviz.rehearse(Post)
    assert run.tasks[0].input_tokens > run.tasks[1].input_tokens
    written = sum(each.input_tokens for each in run.tasks[1:])
    assert f"Step write sends the most: {written:,} over 3 visits" in story(run, "all")[-1]
    assert "state.post is read by save" in story(run, "state")[-1]
    assert set(labels(run.figure(), "lane remarks")) == {"read by save"}


def test_inputs_has_the_flows_own_inputs_with_their_values():
    explorer = crewviz.explore(Post, output_tokens=20)
    fields = explorer._source.input_fields()
    assert list(fields) == ["api_key", "topic", "most"] and (fields["topic"], fields["most"]) == ("bees", "3")
    form = ask(explorer, path="inputs")["answer"]
    assert "<code>topic</code>" in form and "subject" not in form and "hunter2" not in form
    ask(explorer, rehearse={"1": "wasps", "2": "1"})
    assert explorer.run.inputs == {"topic": "wasps", "most": 1} and "On wasps" in sent(explorer.run.calls[0])


def test_each_routes_cost_is_shown_and_a_click_opens_that_route():
    explorer, dropped = crewviz.explore(Post), crewviz.rehearse(Post, routes={"judge": "drop"})
    head = words(explorer._page["head"])
    assert f"as the routers chose {dollars(explorer.run.cost())} drop {dollars(dropped.cost())}" in head
    assert "Where “judge” takes “drop”" in words(ask(explorer, path="findings")["answer"])
    ask(explorer, assume={"route": "1"})
    assert explorer.run.input_tokens == dropped.input_tokens
    assert ("missing-input", 2) in [(found.code, found.task) for found in explorer._explorer_page.findings]
