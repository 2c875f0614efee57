"""Lesson 9's checker must catch each way of getting the rule wrong, and draw where."""

import os
import re
from unittest.mock import patch

import pytest
from crewai import Crew
from crewai.utilities.constants import NOT_SPECIFIED

from crewviz import course
from crewviz.course.checkers.generated import INPUTS, build_tasks, generated_crews, policy
from tests.support.wire import prompt_of


@pytest.fixture(autouse=True)
def environment_put_back():
    with patch.dict(os.environ):
        yield


def right(task, earlier):
    if task.context is NOT_SPECIFIED:
        return [] if task.async_execution else earlier
    return task.context or []


MISTAKES = {
    "previous only": lambda task, earlier: right(task, earlier[-1:]),
    "None as unset": lambda task, earlier: earlier if task.context is None else right(task, earlier),
    "[] as unset": lambda task, earlier: earlier if task.context == [] else right(task, earlier),
    "async as sync": lambda task, earlier: earlier if task.context is NOT_SPECIFIED else right(task, earlier),
    "async never gets any": lambda task, earlier: [] if task.async_execution else right(task, earlier),
    "async outputs lost": lambda task, earlier: right(task, [each for each in earlier if not each.async_execution]),
    "duplicates dropped": lambda task, earlier: list({id(each): each for each in right(task, earlier)}.values()),
    "run order": lambda task, earlier: sorted(right(task, earlier), key=earlier.index),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_mistake_is_caught_and_drawn(mistake):
    verdict = course.exercise("context-rule").check(MISTAKES[mistake])
    assert verdict.status == "not yet" and verdict.figure is not None


def test_the_picture_marks_the_missing_arc():
    figure = course.exercise("context-rule").check(MISTAKES["previous only"]).figure
    arcs = [(arc.x[0], round(arc.x[-1]), arc.y[1] > 0, arc.line.width > 2) for arc in figure.data]
    assert arcs == [(1, 2, True, False), (0, 2, True, True), (1, 2, False, False)]
    assert "you miss this" in [label.text for label in figure.layout.annotations]


def test_only_the_words_that_differ_are_marked():
    page = course.exercise("interpolate").check(lambda text, inputs: text.replace("{town}", "Hull"))._repr_html_()
    assert re.findall(r'0\.4\)">([^<]*)', page) == ["3", "Whitby", "{days}", "Hull"]


def test_what_the_checker_takes_for_the_truth_is_what_goes_on_the_wire(wire):
    for crew in list(generated_crews())[::4]:
        told = {each.description: each for each in crew.prompts}

        def answer(request, told=told):
            [each] = [each for description, each in told.items() if f"Task: {description}\n" in prompt_of(request)]
            context = (
                prompt_of(request).partition("working with:\n")[2].removesuffix("\n\nProvide your complete response:")
            )
            return policy(each.description, context) if context == each.context else "differs"

        wire.answer = answer
        tasks = build_tasks(crew.specs, wire.llm())
        result = Crew(agents=[task.agent for task in tasks], tasks=tasks).kickoff(INPUTS)
        assert [out.raw for out in result.tasks_output] == [
            policy(each.description, each.context) for each in crew.prompts
        ]


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("context-rule", lambda task, earlier: [each.name for each in earlier], "must return a list of tasks"),
        ("context-rule", lambda task, earlier: 1 / 0, "raised ZeroDivisionError"),
        ("kickoff-loop", lambda tasks, inputs, policy: policy(tasks[0].description, []), "two strings"),
        ("kickoff-loop", lambda tasks, inputs, policy: "done", "you made 0 calls"),
        ("interpolate", lambda text, inputs: text, "differently"),
        ("interpolate", "text", "Pass the function itself"),
    ],
)
def test_a_broken_answer_is_explained_and_never_raises(name, answer, words):
    verdict = course.exercise(name).check(answer)
    assert verdict.status == "not yet" and words in verdict.message
