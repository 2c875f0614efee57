from tests.support.lessons import wrong_answers


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly(writes=["newsletter_report.html"])


def test_the_misspelt_key_is_ignored_and_the_forecast_holds(lesson):
    assert lesson.run("list(run.graph.in_edges(2, data='kind'))") == "[(0, 2, 'implicit'), (1, 2, 'implicit')]"
    assert lesson.run("abs(forecast.input_tokens / after.input_tokens - 1) < 0.01") == "True"
    assert "href='newsletter_report.html'" in str([cell.outputs for cell in lesson.code])
    assert lesson.output("the provider").count("the provider") == 3


@wrong_answers(
    (("contxt", "context"), "“newsletter” received"),
    (("contxt", "Context"), "`Context` under “blurbs”"),
    (("contxt: [shortlist]", "context: shortlist"), "must be a list"),
    (("contxt: [shortlist]", "context: [short_list]"), "shortlist"),
    (("contxt: [shortlist]", "context: [newsletter]"), "later"),
    (("contxt", "context", "One page", "One page\n  context:[blurbs]"), "Write `context: [blurbs]`"),
    (("  contxt", "context"), "tasks.yaml"),
    (("One page", "One page\n  context: [blurbs]"), "`contxt` under “blurbs”"),
    (("contxt", "context", "_ = (", "# ("), "`contxt` under “blurbs”"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.run(lesson.edited(""))
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("mend-the-project")


def test_a_project_that_was_written_again_is_not_taken_for_the_answer(lesson):
    lesson.run(lesson.edited(("contxt", "context")))
    lesson.run_again("CREW = ")
    assert "An earlier cell was run again" in lesson.check()
