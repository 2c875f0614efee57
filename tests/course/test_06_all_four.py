from tests.support.lessons import wrong_answers

OWN = "crew = newsroom(researcher_memory=True); "


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_struck_claim_comes_back_twice_through_memory(lesson):
    assert "elephant" not in lesson.output('print(run.task("fact_check").output)')
    found = lesson.output('if "elephant" in')
    assert sorted(found.splitlines()[::2]) == ["memory, saved by fact_check:", "memory, saved by research:"]
    assert lesson.run("len(run.tasks[2].recalls)") == "5"
    assert found.count("FALSE") == 1


@wrong_answers(
    (("crew_memory=True", ""), "lost its memory"),
    (("True", "True, researcher_memory=True"), "through memory"),
    ("crew.agents[2].memory = False", "With `memory=False`, “Writer” has none of its own"),
    ("crew.tasks[2].context = []", "through memory"),
    (OWN + "crew.tasks[1].callback = None", "through context (output of fact_check)"),
    (OWN + "crew.tasks[2].context = []", "so are the true claims"),
    (OWN + "crew.tasks[1].context = []", "nothing to check"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("stop-the-myth")
    assert lesson.run("[len(task.calls) for task in crewviz.rehearse(crew).tasks[1:]]") == "[1, 1]"


def test_the_quiz_asks_about_the_writer_before_any_answer_shows_memory(lesson):
    asked = "[question['target'] for question in course.quiz_last_first(run).get_state()['_sheet']['questions']]"
    assert lesson.run(asked) == "[2, 1]"
    assert lesson.output("course.quiz_last_first(run)").startswith("<Quiz")
