from tests.support.lessons import wrong_answers

LINE = "# Add one line here."
RIGHT = (LINE, "context=[route, hazards],")


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_writer_is_told_the_gate_code(lesson):
    assert "the code for the farm gate is 4471" in lesson.output("course.show_prompt")
    assert "implicit-context-growth" in lesson.output("crewviz.check")


def test_it_follows_the_gate_code(lesson):
    assert lesson.run("run.follow(explorer.follow)") == "<Trail of “4471”: told to 3 tasks, said by 1>"
    assert lesson.output("run.follow").endswith("told to 1 task, said by 1>")


@wrong_answers(
    ((LINE, "context=[hazards],"), "should get “route” and “hazards”. A list gives exactly"),
    ((LINE, "context=[],"), "“leaflet” received nothing"),
    ((LINE, "context=[research, route, hazards],"), "received “research”, “route” and “hazards”"),
    ((LINE, "# context=[route, hazards],"), "Its `context` is unset"),
    (
        (LINE, "contxt=[route, hazards],"),
        "`Task` has no argument `contxt`, and CrewAI ignores one that it does not know. Did you mean `context`?",
    ),
    ((LINE, "async_execution=True,"), "nothing for an async task"),
    ((LINE, "context=[route, hazards],", "agents=", "memory=True, agents="), "through memory"),
    ("crew.tasks.pop(0)", "must still run “research”"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("keep-a-secret")


@wrong_answers(
    ((LINE, "context=route,"), "A task's `context` must be a list, even for one task. Put “route” in square"),
    ((LINE, "context=['route', 'hazards'],"), "“route” is text"),
    (("agent=writer", "agent='writer'"), "`agent` takes objects"),
    ("leaflet.contxt = [route]", "`Task` has no setting `contxt`. Did you mean `context`?"),
    (('expected_output="A leaflet",', ""), "expected_output"),
)
def test_what_crewai_refuses_in_the_learners_own_cell_is_one_sentence(lesson, edit, words):
    shown = lesson.run(lesson.edited(edit), may_fail=True)
    assert words in shown and len(shown) < 250 and "Traceback" not in shown
    assert lesson.verdict_on("").startswith("Not tried")


def test_a_cell_that_failed_is_not_judged_by_its_older_answer(lesson):
    assert lesson.verdict_on(RIGHT).startswith("Correct")
    failing = lesson.edited((LINE, "context=[rout],"))
    assert "NameError" in lesson.run(failing, may_fail=True)
    assert lesson.check().startswith("Not yet. The exercise's cell stopped with an error. It raised NameError")
    assert lesson.verdict_on(RIGHT).startswith("Correct")
    lesson.run(failing.partition("\n")[2], may_fail=True)
    assert lesson.check().startswith("Not yet. Your cell stopped")


def test_a_mistake_in_an_unrelated_cell_changes_no_verdict(lesson):
    lesson.run(lesson.edited(RIGHT))
    lesson.run("print(crwe)", may_fail=True)
    assert lesson.check().startswith("Correct")


def test_an_earlier_cell_that_was_run_again_is_not_taken_for_the_answer(lesson):
    lesson.run(lesson.edited(RIGHT))
    lesson.run_again("ranger = Agent")
    assert "An earlier cell was run again, and replaced your `crew`. Run the exercise's cell" in lesson.check()
    assert lesson.verdict_on(RIGHT).startswith("Correct")


def test_a_second_check_of_the_same_run_says_to_run_the_cell(lesson):
    assert "has not run" not in lesson.verdict_on((LINE, "context=[hazards],"))
    assert lesson.check().startswith("Not yet. Your answer's cell has not run since the last check.")


def test_a_lesson_copied_from_an_earlier_release_is_still_checked(lesson):
    for edit, verdict in (
        ("", "Not tried"),
        ((LINE, "context=[],"), "Not yet. “leaflet” received"),
        (RIGHT, "Correct"),
    ):
        lesson.run(lesson.edited(edit).partition("\n")[2])
        assert lesson.run("exercise.check(crew)").startswith(verdict)


def test_other_validation_errors_keep_their_traceback(lesson):
    shown = lesson.run("import pydantic\npydantic.TypeAdapter(int).validate_python('x')", may_fail=True)
    assert "Traceback" in shown and "valid integer" in shown


def test_a_hint_and_the_solution_show_together_and_once_each(lesson):
    shown = lesson.run("exercise.hint()\nexercise.solution()")
    assert shown.startswith("**Hint.**") and shown.count("**Hint.**") == shown.count("**Solution.**") == 1
    lesson.run("kept = exercise.hint()")
    assert lesson.run("kept").count("**Hint.**") == 1
