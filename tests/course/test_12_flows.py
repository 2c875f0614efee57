from tests.support.lessons import wrong_answers

SAVED = ("review = ask", "self.state.review = review = ask")
READ = ("review=review", "review=self.state.review")
PASSED = ('{review}",', '{review}", draft=self.state.draft,')
PLACED = ("Rewrite the note.", "Rewrite {draft}.")


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_only_a_field_with_a_placeholder_reaches_the_prompt(lesson):
    prompt = lesson.output('show_prompt(run.task("draft")')
    assert "lighthouse keeper" in prompt and "Two actors" not in prompt
    assert lesson.run("list(run.graph.edges(data='kind'))") == "[(0, 2, 'state')]"


def test_the_three_traps(lesson):
    joined = lesson.output("class Joined")
    assert "Two actors" in joined and "lighthouse keeper" not in joined
    assert lesson.run("[found.code for found in crewviz.check(joined)]") == "['and-passes-last']"
    assert lesson.output("class Listings").splitlines()[1].endswith("The Keeper's Guest, A Winter in Oslo")
    rewrite = lesson.output("class Reviewed")
    assert "The editor says: revise" in rewrite and "gloomy" not in rewrite and "luggage" not in rewrite


@wrong_answers(
    (('else "revise"', "else review"), "as its label, and no step listens for that"),
    (('@listen("revise")', '@listen("revize")'), "returned “revise” as its label"),
    (SAVED, "`review` holds the router's label"),
    (("review=review", "review=self.state.review"), "`review` is empty when the step reads it"),
    ((*SAVED, *READ), "is not told the draft."),
    ((*SAVED, *READ, *PASSED), "the description has no `{draft}`"),
    ((*SAVED, *READ, *PLACED), "passes no input called `draft`"),
    (("review = ask", "self.state.notes = review = ask"), "The step “judge” raised ValueError"),
    ((*SAVED, *READ, *PASSED, *PLACED, '"done"', '"revise"'), "runs even when the editor says"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("brief-the-rewrite")


def test_a_class_name_in_quotes(lesson):
    assert "“Revision” is text. Write the name with no quotes." in lesson.run("exercise.check('Revision')")
