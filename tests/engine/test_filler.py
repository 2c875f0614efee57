"""Filler passes the tests that a step makes of an answer, and keeps its size and its identity."""

import json
import random
from itertools import combinations

import pytest
from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, listen, start
from pydantic import BaseModel

import crewviz
from crewviz.analysis.matching.words import WordSequence
from crewviz.engine.rehearsal.scripting.asked_json import asked_schema
from crewviz.engine.rehearsal.scripting.typed_filler import json_filler
from tests.support.sample_flows import sent


def answer_to(expected, description="Help.", output_model=None, **options):
    clerk = Agent(role="Clerk", goal="Help", backstory="Careful.", llm="gpt-4o-mini")
    task = Task(description=description, expected_output=expected, agent=clerk, output_pydantic=output_model)
    return crewviz.rehearse(Crew(agents=[clerk], tasks=[task]), **options).tasks[0]


def shape_of(value):
    if isinstance(value, dict):
        return {key: shape_of(item) for key, item in value.items()}
    return [shape_of(value[0])] if isinstance(value, list) else type(value)


@pytest.mark.parametrize(
    ("expected", "description", "shape"),
    [
        ('Only JSON: {"town": "..."}', "Parse it.", {"town": str}),
        ('{"ok": true, "why": "a reason"}', "Judge it.", {"ok": bool, "why": str}),
        (
            "A JSON object with the keys summary, score (integer) and notes.",
            "Go.",
            {"summary": str, "score": int, "notes": str},
        ),
        ("A JSON array of ideas.", "Think.", [str]),
        (
            "JSON with these fields:\n- text: the post\n- tags: list of tags\n- safe: boolean",
            "Go.",
            {"text": str, "tags": [str], "safe": bool},
        ),
        (
            "The plan.",
            'Given {"a": 1}, return valid JSON:\n'
            '[{"day": <int>, // from 1\n "stops": [{"note": str}, ...], "mark": 0.5}]',
            [{"day": int, "stops": [{"note": str}], "mark": float}],
        ),
        (
            "A verdict.",
            "Reply in JSON with 'confidence' (integer between 0 and 100) and 'fix' (a list of things).",
            {"confidence": int, "fix": [str]},
        ),
    ],
)
def test_json_that_is_asked_for_in_words_has_that_shape_at_any_size(expected, description, shape):
    assert shape_of(json.loads(answer_to(expected, description).output)) == shape
    for size in (120, 333):
        sized = answer_to(expected, description, outputs={0: size})
        assert sized.output_tokens == size and type(json.loads(sized.output)) is type(shape)


@pytest.mark.parametrize(
    ("expected", "description"),
    [
        ("Plain prose, not JSON.", "Write."),
        ("A summary.", "Give a summary of this JSON: [1, 2]"),
        ("A report about JSON parsers.", "Read data.json, and do not return JSON."),
        ("A post with a title of 8 words.", "Write 3 sections of 200 words each, with 2 characters."),
        ("A post of under 2,000 words.", "Write."),
    ],
)
def test_words_that_ask_nothing_of_the_whole_answer_leave_the_usual_filler(expected, description):
    assert answer_to(expected, description).output == answer_to("Text.").output


def test_a_length_in_words_sets_the_size_unless_one_is_given():
    assert abs(len(answer_to("An essay of about 750 words.").output.split()) - 750) <= 8
    assert 1000 <= len(answer_to("Text.", "Write at least {n} words.", inputs={"n": "1,000"}).output.split()) < 1020
    assert 100 <= len(answer_to("A 100-150 word note.").output.split()) <= 150
    assert 240 < len(answer_to("A post under 280 characters.").output) <= 280
    assert answer_to("About 750 words.", output_tokens=90).output_tokens == 90
    assert answer_to("About 750 words.", outputs={0: 500}).output_tokens == 500


def test_a_field_gets_a_value_that_suits_its_name():
    class Shop(BaseModel):
        name: str
        source_urls: list[str]
        contactEmail: str
        error: str | None
        review: str

    task = answer_to("A shop.", output_model=Shop)
    shop = Shop.model_validate_json(task.output)
    assert len(set(shop.source_urls)) == 2 and all(url.startswith("https://") for url in shop.source_urls)
    assert shop.name.isalpha() and "@" in shop.contactEmail and shop.error is None and task.output_tokens == 500


def test_a_step_can_parse_a_lone_calls_answer_and_pass_it_on():
    class Trip(Flow):
        @start()
        def parse(self):
            asked = [
                {"role": "system", "content": 'Respond with JSON: {"town": "...", "pace": "slow|fast"}'},
                {"role": "user", "content": "A weekend away"},
            ]
            return json.loads(LLM("gpt-4o-mini").call(asked))

        @listen(parse)
        def plan(self, trip):
            return LLM("gpt-4o-mini").call(f"Plan two {trip['pace']} days in {trip['town']}")

    run = crewviz.rehearse(Trip)
    trip = json.loads(run.tasks[0].output)
    assert trip["pace"] in ("slow", "fast") and trip["town"].isalpha() and sent(run.calls[1]).endswith(trip["town"])
    assert list(run.graph.edges())[:1] == [(0, 1)]


def test_a_flows_fillers_have_exact_sizes_and_share_no_five_words():
    sizes = [*range(1, 40), 250, 500, 500, 500, 1800]

    class Many(Flow):
        @start()
        def write(self):
            for _ in sizes:
                LLM("gpt-4o-mini").call("Write.")

    run = crewviz.rehearse(Many, outputs=dict(enumerate(sizes)))
    assert [task.output_tokens for task in run.tasks] == sizes
    words = [WordSequence(task.output).words for task in run.tasks]
    runs = [set(zip(*(each[shift:] for shift in range(5)), strict=False)) for each in words]
    assert not any(one & other for one, other in combinations(runs, 2))
    assert all(each[-2] == "from" for each in words[-5:]), "a long filler ends with a whole sentence"


def test_any_broken_example_gives_valid_json():
    pieces = [
        *"{}[]:,\"'\n",
        "{{",
        "...",
        '"a"',
        "b",
        "<int>",
        "9-1",
        "0.5",
        "x|y",
        "list[str]",
        "// c",
        "(",
        " keys ",
        "or",
    ]
    for seed in range(1500):
        rng = random.Random(seed)
        text = rng.choice(['JSON {"k":', "JSON with keys "]) + "".join(rng.choices(pieces, k=rng.randrange(40)))
        assert isinstance(json.loads(json_filler(asked_schema(text, ""), 30, "t", "s")), dict | list), text
