import copy
import datetime
import enum
import pickle
import uuid
from decimal import Decimal
from typing import Literal

import pytest
from crewai import Process
from pydantic import BaseModel, Field, HttpUrl, RootModel, field_validator

import crewviz
from crewviz import Delegate, ScriptedLLM, ToolCall
from crewviz.analysis.tokens import count_tokens
from crewviz.engine.rehearsal.scripting.filler import filler
from tests.support.building import Ranking, agent, chain, crew_of, lookup_tool, purposes, segments, sent, task


def test_a_task_is_named_by_position_name_or_itself():
    crew = chain(3)
    run = crewviz.rehearse(crew, outputs={0: "first", "b": "second", crew.tasks[2]: 37})
    assert [each.output for each in run.tasks[:2]] == ["first", "second"]
    assert run.task(crew.tasks[2]).output_tokens == 37


def test_unknown_and_ambiguous_names_list_the_choices():
    worker = agent()
    crew = crew_of(task("a", worker), task("twin", worker), task("twin", worker))
    with pytest.raises(crewviz.InputError, match=r"no task 'z'.*'1 a', '2 twin', '3 twin'"):
        crewviz.rehearse(crew, outputs={"z": "x"})
    with pytest.raises(crewviz.InputError, match=r"several tasks.*'2 twin', '3 twin'"):
        crewviz.rehearse(crew, outputs={"twin": "x"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": {0: -1}}, "whole number of tokens"),
        ({"outputs": {0: 1.5}}, "of type float"),
        ({"outputs": {0: []}}, "empty list"),
        ({"outputs": {0: "x", "a": "y"}}, "twice"),
        ({"outputs": "text"}, "must be a dict"),
        ({"output_tokens": 10**9}, "from 1 to"),
        ({"inputs": ["topic"]}, "inputs must be a dict"),
        ({"outputs": {0: [ToolCall("nope")]}}, "calls the tool 'nope'.*none"),
        ({"outputs": {0: [Delegate("Guide", "Help")]}}, "allow_delegation"),
    ],
)
def test_a_bad_script_gets_a_clear_error(options, message):
    with pytest.raises(crewviz.InputError, match=message):
        crewviz.rehearse(chain(1), **options)


@pytest.mark.parametrize("answer", ["just prose", '{"best": "x"}', {"best": "x", "score": "high"}])
def test_an_answer_that_does_not_fit_the_output_model_names_the_task_and_the_fields(answer):
    with pytest.raises(crewviz.InputError, match=r"'rank' does not fit its output model Ranking.*best, score"):
        crewviz.rehearse(crew_of(task("rank", agent(), output_pydantic=Ranking)), outputs={0: answer})


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 17, 500, 20_000])
def test_filler_has_exactly_the_size_asked_for(size):
    assert count_tokens(filler(size, "12 Überblick_über 潮", "seed")) == size


def test_filler_differs_between_tasks_and_not_between_runs():
    worker = agent()
    crew = crew_of(*(task("same", worker) for _ in range(3)))
    first, second = ([each.output for each in crewviz.rehearse(crew, output_tokens=40).tasks] for _ in range(2))
    assert first == second
    assert len(set(first)) == 3


class Colour(enum.Enum):
    RED = "red"


class Node(BaseModel):
    label: str
    children: list["Node"]
    parent: "Node | None"


class Demanding(BaseModel):
    summary: str = Field(alias="Summary")
    code: str = Field(pattern=r"^[A-Z]{3}-\d{2}$")
    short: str = Field(min_length=3, max_length=5)
    stars: int = Field(ge=1, le=5)
    debt: int = Field(lt=-500, multiple_of=7)
    share: float = Field(gt=0, lt=0.001)
    price: Decimal
    colour: Colour
    verdict: Literal["yes", "no"]
    day: datetime.date
    link: HttpUrl
    key: uuid.UUID
    pair: tuple[int, str]
    tags: set[str] = Field(min_length=3)
    counts: dict[int, float]
    tree: Node


@pytest.mark.parametrize("tools", [[], [lookup_tool()]])
def test_filler_is_valid_for_a_demanding_model(tools):
    crew = crew_of(task("a", agent(tools=tools), output_pydantic=Demanding))
    run = crewviz.rehearse(crew, output_tokens=900)
    assert Demanding.model_validate_json(run.tasks[0].output, by_name=True).stars in range(1, 6)
    assert abs(run.tasks[0].output_tokens - 900) <= 9
    assert purposes(run.tasks[0]) == ["task"]
    # CrewAI 1.15.3 cannot store such fields, and a note says so.
    assert [note for note in run.notes if "for replay" not in note and "a floor" not in note] == []


def test_a_validator_that_refuses_filler_is_noted_and_does_not_stop_the_picture():
    class Picky(BaseModel):
        word: str

        @field_validator("word")
        @classmethod
        def only_one(cls, value):
            assert value == "tide"
            return value

    run = crewviz.rehearse(crew_of(task("a", agent(), output_pydantic=Picky)))
    assert run.status == "completed"
    assert "validators of Picky" in run.notes[0]


def test_the_last_answer_repeats_when_the_engine_asks_again():
    verdicts = iter([False, False, True])
    crew = crew_of(task("a", agent(), guardrail=lambda output: (next(verdicts), output.raw)))
    run = crewviz.rehearse(crew, outputs={0: ["draft", "final"]}, run_callbacks=True)
    assert [call.reply for call in run.calls] == ["draft", "final", "final"]


def test_a_script_that_ends_on_a_tool_call_is_finished_with_filler():
    crew = crew_of(task("a", agent(tools=[lookup_tool()])))
    run = crewviz.rehearse(crew, outputs={0: ToolCall("lookup", {"query": "x"}, result=77)}, output_tokens=30)
    assert purposes(run.tasks[0]) == ["task", "tool_round"]
    assert [segment.tokens for segment in segments(run.calls[1], "tool_result")] == [77]
    assert run.calls[1].output_tokens == 30


def test_a_delegation_to_nobody_lists_the_coworkers():
    crew = chain(1, process=Process.hierarchical, manager_llm="gpt-4o")
    with pytest.raises(crewviz.InputError, match=r"delegates to 'Pilot'.*Guide"):
        crewviz.rehearse(crew, outputs={0: [Delegate("Pilot", "Help")]})


def test_a_placeholder_with_no_input_gets_a_visible_stand_in_and_a_note():
    crew = crew_of(task("a", agent(goal="Know {place}"), description='Study {topic}, as {"json": 1}.'))
    run = crewviz.rehearse(crew, {"place": "Skye"})
    assert segments(run.calls[0], "task")[0].text == 'Study ‹topic›, as {"json": 1}.'
    assert "{topic}" in run.notes[0]
    assert run.inputs == {"place": "Skye"}
    assert "‹place›" in crewviz.rehearse(crew).calls[0].messages[0]["content"]


def test_a_recorded_run_seeds_a_rehearsal_of_the_edited_crew(wire):
    answers = iter(["A long first answer about the coast.", "A second."])
    wire.answer = lambda request: next(answers)
    recorded = crewviz.record(chain(2, wire.llm()))
    worker = agent()
    edited = crew_of(task("new", worker), task("b", worker), task("a", worker))
    run = crewviz.rehearse(edited, outputs=recorded)
    assert [each.output for each in run.tasks[1:]] == ["A second.", "A long first answer about the coast."]
    assert "no answer for new" in run.notes[0]


def test_a_seeded_answer_is_not_edited_twice():
    crew = crew_of(task("a", agent(), callback=lambda output: setattr(output, "raw", output.raw + "!")))
    first = crewviz.rehearse(crew, outputs={0: "Hello"}, run_callbacks=True)
    for run_callbacks in (True, False):
        assert crewviz.rehearse(crew, outputs=first, run_callbacks=run_callbacks).tasks[0].output == "Hello!"


def test_scripted_llm_gets_the_prompts_that_a_real_model_gets(wire):
    def build(llm):
        return crew_of(task("a", agent(llm=llm, tools=[lookup_tool()])), task("b", agent(llm=llm)))

    build(wire.llm()).kickoff()
    run = crewviz.record(build(ScriptedLLM(["An answer."])))
    assert [call.messages for call in run.calls] == [sent(request) for request in wire.requests]


def test_scripted_llm_starts_its_turns_afresh_in_each_plain_kickoff():
    used = []
    llm = ScriptedLLM({"a": [ToolCall("lookup", {"query": "x"}), Ranking(best="x", score=1)]})
    crew = crew_of(task("a", agent(llm=llm, tools=[lookup_tool(used)]), output_pydantic=Ranking))
    assert [crew.kickoff().pydantic.best for _ in range(2)] == ["x", "x"]
    assert used == ["x", "x"]


def test_scripted_llm_can_answer_from_a_function():
    llm = ScriptedLLM(lambda task, messages: f"{task.name} saw {len(messages)} messages")
    assert chain(2, llm).kickoff().raw == "b saw 2 messages"


def test_a_rehearsal_keeps_a_crews_own_script_unless_told_otherwise():
    run = crewviz.rehearse(chain(3, ScriptedLLM(["one", "two"], output_tokens=9)), outputs={"b": "other"})
    assert [run.tasks[0].output, run.tasks[1].output, run.tasks[2].output_tokens] == ["one", "other", 9]


def test_a_question_to_a_coworker_is_answered_with_the_calls_result():
    crew = crew_of(task("a", agent(allow_delegation=True)), task("b", agent("Pilot")))
    question = ToolCall("ask_question_to_coworker", {"question": "When?", "context": "", "coworker": "Pilot"}, "Noon.")
    run = crewviz.rehearse(crew, outputs={"a": [question, "Done."]})
    assert [(call.purpose, call.reply) for call in run.tasks[0].calls[1:]] == [
        ("delegation", "Noon."),
        ("tool_round", "Done."),
    ]


def test_a_root_model_gets_filler_and_a_warning_that_crewai_cannot_store_it():
    class Names(RootModel[list[str]]):
        @field_validator("root")
        @classmethod
        def known(cls, names):
            if names != ["Skye"]:
                raise ValueError("unknown name")
            return names

    crew = crew_of(task("a", agent(llm=ScriptedLLM([Names(["Skye"])])), output_pydantic=Names))
    with pytest.raises(AttributeError):
        crew.kickoff()
    assert "a real kickoff fails after a" in crewviz.rehearse(crew).notes[-1]
    assert crewviz.rehearse(crew, outputs={"a": 20}).tasks[0].output.startswith('["')


def test_an_earlier_run_seeds_unnamed_tasks_that_start_alike():
    def crew(*verbs):
        worker = agent()
        return crew_of(*(task(None, worker, description=f"From all the findings above, {verb} it") for verb in verbs))

    earlier = crewviz.rehearse(crew("outline", "draft", "edit"), outputs={0: "Outline", 1: "Draft", 2: "Edit"})
    assert [each.output for each in crewviz.rehearse(crew("draft", "edit"), outputs=earlier).tasks] == ["Draft", "Edit"]


def test_seeding_replays_retries():
    crew = crew_of(task("a", agent(), guardrail=lambda output: (output.raw == "final", output.raw)))
    earlier = crewviz.rehearse(crew, outputs={0: ["draft", "final"]}, run_callbacks=True)
    replay = crewviz.rehearse(crew, outputs=earlier, run_callbacks=True)
    assert (replay.calls, replay.notes) == (earlier.calls, ())


def test_a_size_that_the_output_model_cannot_hold_is_noted():
    class Score(BaseModel):
        points: int

    crew = crew_of(task("a", agent(), output_pydantic=Score), task("b", agent(), output_pydantic=Ranking))
    [note] = crewviz.rehearse(crew, outputs={"a": 1500, "b": 1500}).notes
    assert "Score do not allow filler of 1,500 tokens" in note
    assert crewviz.rehearse(crew).notes == ()


def test_a_run_can_be_copied_and_sent_to_another_process():
    run = crewviz.rehearse(chain(2))
    assert pickle.loads(pickle.dumps(run)).to_records() == copy.deepcopy(run).to_records() == run.to_records()
