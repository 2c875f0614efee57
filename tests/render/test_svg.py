"""The saved picture, held against the figure that it is drawn from."""

import base64
import re
from xml.etree import ElementTree

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import crewviz
from crewviz.api.run import Run
from tests.support.sample_traces import all_prior_trace, varied_trace
from tests.support.showcase_flows import Tangle

SVG = "{http://www.w3.org/2000/svg}"


def saved_picture(widget):
    InteractiveShell.instance()
    try:
        with capture_output() as shown:
            widget._ipython_display_()
    finally:
        InteractiveShell.clear_instance()
    live, resting = (output.data for output in shown.outputs)
    assert "application/vnd.jupyter.widget-view+json" in live and len(resting["text/html"]) < 300_000
    return ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]+)', resting["text/html"])[1]))


def words(picture):
    return ["".join(text.itertext()) for text in picture.iter(f"{SVG}text")]


def test_slices_are_to_scale_and_names_stay_text():
    name = "<b>&$1</i>"
    run = Run(all_prior_trace(["word" * 100, "word" * 300, "end"], [name, "second", "third"]))
    picture = saved_picture(crewviz.explore(run))
    assert {name, *(f"{task.input_tokens:,}" for task in run.tasks)} <= set(words(picture))
    slices = [rect for rect in picture.iter(f"{SVG}rect") if rect.get("stroke") == "#FFFFFF"]
    last = max(float(rect.get("x")) for rect in slices)
    heights = {rect.get("fill"): float(rect.get("height")) for rect in slices if float(rect.get("x")) == last}
    assert heights["#E69F00"] / heights["#0072B2"] == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Run(varied_trace()),
        lambda: Run(all_prior_trace(["word"] * 40)),
        lambda: Tangle,
    ],
    ids=["varied", "large", "flow"],
)
def test_it_has_every_label_of_the_figure_under_each_lens(make):
    explorer = crewviz.explore(make())
    for lens in ("all", "context", "pydantic", "memory", "callbacks", "state"):
        explorer.lens = lens
        traces = explorer.run.figure(lens=lens).to_dict()["data"]
        labels = [text for trace in traces for text in trace.get("text", ()) if text]
        expected = {"".join(ElementTree.fromstring(f"<a>{re.sub('<br>', '', text)}</a>").itertext()) for text in labels}
        assert expected and expected <= set(words(saved_picture(explorer)))


def test_the_quiz_keeps_its_answers_back_and_the_chain_its_bills():
    quiz = words(saved_picture(crewviz.quiz(Run(all_prior_trace(["word"] * 2, ["first", "second"])))))
    assert "2 second" in quiz and not [text for text in quiz if "tokens" in text]
    chain = words(saved_picture(crewviz.explore_chain(tasks=5, output_tokens=2000)))
    assert "All prior (the default): $333 a month" in chain
