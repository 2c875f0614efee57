"""The quiz's answers must be the run's, for any crew."""

import pytest
from crewai.tasks.conditional_task import ConditionalTask
from plotly.graph_objects import Figure

import crewviz
from crewviz.course.quiz.figure import quiz_figure
from tests.support.building import agent, chain, crew_of, task


def answers(quiz):
    return {each.target: [(arrival.source, arrival.route) for arrival in each.arrivals] for each in quiz._questions}


def explanations(quiz):
    return [str(each.explanation) for each in quiz._questions]


def test_every_spelling_of_context():
    a = task("a", agent())
    b = task("b", agent(), async_execution=True)
    quiz = crewviz.quiz(
        crew_of(a, b, task("c", agent(), context=None), task("d", agent(), context=[b, a, b]), task("e", agent()))
    )
    assert answers(quiz) == {
        1: [],
        2: [],
        3: [(1, "explicit"), (0, "explicit")],
        4: [(n, "implicit") for n in range(4)],
    }
    for words, explanation in zip(
        ("is async", "[] or None", "lists its", "every earlier"), explanations(quiz), strict=True
    ):
        assert words in explanation


def test_memory_counts_as_a_route():
    worker = agent()
    quiz = crewviz.quiz(crew_of(task("a", worker), task("b", worker, context=[]), memory=True), output_tokens=20)
    assert answers(quiz) == {1: [(0, "memory")]}
    assert "Memory brought in text from a" in explanations(quiz)[0]


def test_a_skipped_task_is_not_asked_about_and_sends_nothing():
    worker = agent()
    maybe = task("maybe", worker, ConditionalTask, condition=lambda output: False)
    quiz = crewviz.quiz(crew_of(task("a", worker), maybe, task("c", worker)), run_callbacks=True)
    assert answers(quiz) == {2: [(0, "implicit")]}
    assert quiz._cards[1].traits == ("conditional", "skipped")
    assert "Nothing came from maybe" in explanations(quiz)[0]


def test_a_task_from_outside_the_crew_has_a_card():
    quiz = crewviz.quiz(crew_of(task("a", agent(), context=[task("stray", agent())])))
    assert [card.name for card in quiz._cards] == ["stray", "a"]
    assert answers(quiz) == {1: []}


def test_a_failed_run_is_asked_about_as_far_as_it_got():
    crew = chain(3)
    crew.tasks[1].callback = lambda output: 1 / 0
    quiz = crewviz.quiz(crew, run_callbacks=True)
    assert list(answers(quiz)) == [1]
    assert "ZeroDivisionError" in quiz._sheet["notes"][0]


def test_a_saved_run_gives_the_same_quiz(tmp_path):
    quiz = crewviz.quiz(chain(3))
    quiz.run.save(tmp_path / "run.json")
    assert crewviz.quiz(tmp_path / "run.json")._sheet == quiz._sheet


def test_the_still_picture_has_every_card_and_no_answer():
    figure = Figure(quiz_figure(crewviz.quiz(chain(8))._cards))
    assert len(figure.layout.shapes) == 8 and not figure.data
    assert all(shape.x1 <= figure.layout.width and shape.y1 <= figure.layout.height for shape in figure.layout.shapes)


def test_bad_input():
    with pytest.raises(crewviz.InputError, match="two or more tasks"):
        crewviz.quiz(chain(1))
    with pytest.raises(crewviz.InputError, match="no rehearsal option 'output'"):
        crewviz.quiz(chain(2), output={})


def test_a_card_shows_the_context_as_it_was_typed():
    quiz = crewviz.quiz(crew_of(task("a", agent()), task("b", agent(), context=[]), task("c", agent(), context=None)))
    assert [card.context for card in quiz._cards] == ["context unset", "context=[]", "context=None"]
