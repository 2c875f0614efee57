from tests.support.lessons import wrong_answers

LINE = "# Add one line here."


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
    ((LINE, "# context=[route, hazards],"), "still gets every earlier output"),
    ((LINE, "async_execution=True,"), "nothing for an async task"),
    ((LINE, "context=[route, hazards],", "agents=", "memory=True, agents="), "through memory"),
    ("crew.tasks.pop(0)", "must still run “research”"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    assert lesson.solve("keep-a-secret").startswith("Correct")


@wrong_answers(
    ((LINE, "context=route,"), "A task's `context` must be a list, even for one task. Put “route” in square"),
    ((LINE, "context=['route', 'hazards'],"), "“route” is text"),
    (("agent=writer", "agent='writer'"), "`agent` takes objects"),
    (('expected_output="A leaflet",', ""), "expected_output"),
)
def test_what_crewai_refuses_in_the_learners_own_cell_is_one_sentence(lesson, edit, words):
    shown = lesson.run(lesson.edited(edit), may_fail=True)
    assert words in shown and len(shown) < 250 and "Traceback" not in shown
    assert lesson.verdict_on("").startswith("Not tried")


def test_a_cell_that_failed_is_not_judged_by_its_older_answer(lesson):
    lesson.run(lesson.edited(""))
    assert "NameError" in lesson.run(lesson.edited((LINE, "context=[rout],")), may_fail=True)
    assert lesson.run(lesson.tagged("check")[0].source).startswith("Not yet. The exercise's cell stopped")


def test_other_validation_errors_keep_their_traceback(lesson):
    shown = lesson.run("import pydantic\npydantic.TypeAdapter(int).validate_python('x')", may_fail=True)
    assert "Traceback" in shown and "valid integer" in shown


def test_a_hint_and_the_solution_show_together_and_once_each(lesson):
    shown = lesson.run("exercise.hint()\nexercise.solution()")
    assert shown.startswith("**Hint.**") and shown.count("**Hint.**") == shown.count("**Solution.**") == 1
    lesson.run("kept = exercise.hint()")
    assert lesson.run("kept").count("**Hint.**") == 1
