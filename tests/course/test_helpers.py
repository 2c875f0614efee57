import html
import os
import re
from unittest.mock import patch

import pytest

import crewviz
from crewviz import course
from crewviz.course.exercises import _EXERCISES
from tests.support.building import chain

AWKWARD = "<img src=x onerror=alert(1)> $5 & $6 {x} שלום"


@pytest.mark.parametrize("name", _EXERCISES)
def test_each_exercise_has_a_hint_that_is_not_the_solution_and_survives_nonsense(name):
    exercise = course.exercise(name)
    assert len(exercise.hint().markdown) > 40 and "```" not in exercise.hint().markdown
    assert "```python" in exercise.solution().markdown
    with patch.dict(os.environ):
        verdict = exercise.check(42)
    assert not verdict and verdict.status == "not yet"


def test_an_unknown_exercise_lists_the_choices():
    with pytest.raises(crewviz.InputError, match="make-a-chain"):
        course.exercise("chain")


def test_a_prompt_is_shown_whole_and_as_text():
    call = crewviz.rehearse(chain(2), outputs={0: AWKWARD}).tasks[1].first_prompt
    page = course.show_prompt(call)._repr_html_()
    assert "<img" not in page
    shown = html.unescape(re.sub(r"<[^>]+>", "", page))
    assert all(message["content"].strip() in shown for message in call.messages)


def test_a_long_output_is_cut_and_says_so():
    call = crewviz.rehearse(chain(2), outputs={0: "x" * 5000}).tasks[1].first_prompt
    assert "4,300 more characters" in course.show_prompt(call)._repr_html_()


@pytest.mark.parametrize(("call", "words"), [(None, "sent no prompt"), ("leaflet", "needs a call")])
def test_only_a_call_can_be_shown(call, words):
    with pytest.raises(crewviz.InputError, match=words):
        course.show_prompt(call)


def test_a_verdict_shows_the_learners_words_as_text():
    crew = chain(1)
    crew.tasks[0].name = AWKWARD
    page = course.exercise("make-a-chain").check(crew)._repr_html_()
    assert "&lt;img" in page and "<img" not in page


def test_outside_a_notebook_a_check_needs_its_answer():
    with pytest.raises(crewviz.InputError, match=r"check\(crew\)"):
        course.exercise("make-a-chain").check()
