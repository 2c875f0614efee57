"""Following a fact through a run, in Python and in the page's script."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from crewai import Agent, Crew, Task

import crewviz
from crewviz.render.page.explorer_page import ExplorerPage
from tests.support import building
from tests.support.facts import FACT, GateFlow, gate_run
from tests.support.showcase import AWKWARD, crew_of, task
from tests.support.wire import tool_call

SCRIPT = Path(crewviz.__file__).parent / "frontend" / "trail.js"


def positions(trail):
    return trail.told, trail.said, trail.origins


@pytest.fixture(scope="module")
def run():
    return gate_run()


def test_a_fact_goes_from_a_tool_result_to_a_later_prompt(run):
    trail = run.follow(FACT)
    assert positions(trail) == ((0, 1, 2, 3), (0, 3), ())
    assert [(each.task, each.kind, each.source) for each in trail.mentions[:3]] == [
        (0, "tool_result", None),
        (0, "answer", None),
        (1, "context", 0),
    ]
    assert all(FACT in each.excerpt for each in trail.mentions)
    assert positions(run.follow("  GATE\n code  4471 ")) == positions(trail)


def test_a_made_up_figure_has_an_origin_and_reworded_text_is_not_found(run):
    assert positions(run.follow("17 herons")) == ((3,), (2,), (2,))
    missing = run.follow("seventeen herons")
    assert missing.mentions == () and "Reworded text is not found" in missing._repr_html_()


def test_an_input_is_found_with_crewais_wording_round_it(run):
    assert [(each.task, each.kind) for each in run.follow("Wadden").mentions] == [(None, "input"), (0, "task")]
    assert run.follow("Current Task: Research the Wadden").told == (0,)


def test_memory_carries_it_past_an_empty_context_and_tells_its_writer_nothing():
    crew = crew_of(
        [task("find", description="Find the gate code."), task("use", description="Use the gate code.", context=[])],
        memory=True,
    )
    trail = crewviz.rehearse(crew, outputs={0: "The gate code is 4471 today."}).follow("4471")
    assert positions(trail) == ((1,), (0,), (0,))
    assert [(each.kind, each.source) for each in trail.mentions] == [("record", 0), ("answer", None), ("memory", 0)]


def test_a_retry_that_shows_a_task_its_own_answer_does_not_tell_it():
    crew = crew_of([task("count", guardrail=lambda output: ("wrong" not in output.raw, "Again."))])
    run = crewviz.rehearse(crew, outputs={0: ["A wrong 4471.", "4471, surely."]}, run_callbacks=True)
    assert [each.kind for each in run.follow("a wrong").mentions] == ["reply"]
    assert run.follow("4471").told == ()


@pytest.mark.parametrize(
    ("other", "is_found"),
    [*((text, False) for text in ("44719", "14471", "4471.5", "0.4471", "4471,000")), ("[12,4471,4472]", True)],
)
def test_a_figure_matches_whole(other, is_found):
    run = crewviz.rehearse(crew_of([task("a"), task("b")]), outputs={0: "Order 4471.", 1: f"Order {other}"})
    assert run.follow("4471").said == (0, 1)[: 1 + is_found]


def test_a_tool_result_that_echoes_the_tasks_own_call_is_listed(wire):
    replies = iter([tool_call("lookup", query="order 4471"), "It is 4471."])
    wire.answer = lambda request: next(replies)
    worker = building.agent(llm=wire.llm(), tools=[building.lookup_tool()])
    trail = crewviz.record(building.crew_of(building.task("find", worker))).follow("4471")
    assert [each.kind for each in trail.mentions] == ["reply", "tool_result", "answer"]
    assert positions(trail) == ((0,), (0,), (0,))


def test_state_carries_it_even_where_a_step_adds_words_of_its_own():
    run = crewviz.rehearse(GateFlow, outputs={"find": 'It is "4471",\nsays the keeper of the gate.'})
    assert positions(run.follow("says the keeper")) == ((1,), (0,), (0,))
    [told] = run.follow('Notes: "It is').mentions
    assert (told.task, told.kind, told.source, told.label) == (1, "state", 0, "state.notes")


@pytest.mark.parametrize("text", ["", " \n", None, 4471])
def test_it_needs_words(run, text):
    with pytest.raises(crewviz.InputError, match="some words to look for"):
        run.follow(text)


def test_the_display_keeps_text_as_text():
    worker = Agent(role="A", goal="B", backstory="C", llm="gpt-4o-mini")
    crew = Crew(agents=[worker], tasks=[Task(name=AWKWARD, description="Go.", expected_output="Text", agent=worker)])
    trail = crewviz.rehearse(crew, outputs={0: AWKWARD}).follow(AWKWARD)
    assert trail.origins == (0,) and AWKWARD not in trail._repr_html_() and "<mark>" in trail._repr_html_()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_pages_script_finds_the_same(run):
    chance, texts = (
        random.Random(1),
        [FACT.upper(), "17 herons", "447", "471", "Wadden", "(", "\\", "[a-", "é 🦆", "nowhere at all"],
    )
    for _ in range(150):
        prompt = chance.choice(chance.choice(run.calls).messages)["content"]
        start = chance.randrange(len(prompt) + 1)
        texts += filter(str.strip, [prompt[start : start + chance.randint(2, 40)]])
    program = f"""
        import {{ Trail }} from {json.dumps(SCRIPT.as_uri())};
        import {{ readFileSync }} from "node:fs";
        const [corpus, texts] = JSON.parse(readFileSync(0, "utf8"));
        const trails = texts.map((text) => new Trail(corpus, text));
        const kinds = (trail) => [...trail.outside, ...trail.byTask.flat()].map(({{ kind }}) => kind);
        console.log(JSON.stringify(trails.map((trail) => [trail.told, trail.said, trail.origins, kinds(trail)])));
    """
    given = json.dumps([ExplorerPage(run._trace).answer("corpus"), texts])
    found = subprocess.run(
        ["node", "--input-type=module", "-e", program], input=given, capture_output=True, text=True, check=True
    )
    for text, theirs in zip(texts, json.loads(found.stdout), strict=True):
        trail = run.follow(text)
        assert theirs == [*map(list, positions(trail)), [each.kind for each in trail.mentions]], text
