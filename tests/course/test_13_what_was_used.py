from tests.support.lessons import wrong_answers


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_recordings_are_of_the_lessons_crew(lesson):
    lesson.run("again = crewviz.rehearse(bike_shop(), outputs=run)")
    assert lesson.run("[call.messages for call in again.calls] == [call.messages for call in run.calls]") == "True"
    assert lesson.run("len(runs)") == "8"


def test_the_history_is_most_of_the_context_and_is_not_repeated(lesson):
    assert lesson.run("[row.used for row in run.reuse()]") == "[1, 0, 1]"
    assert lesson.run("2 * run.reuse()[1].tokens > sum(row.tokens for row in run.reuse())") == "True"


def test_two_messages_repeat_the_history(lesson):
    assert lesson.run("[at for at, each in enumerate(runs) if each.reuse()[1].used]") == "[0, 6]"
    assert lesson.run("runs[0].reuse()[1].details") == "('19',)"
    chance, lecture = lesson.output("for number in").strip().split("\n\n")
    assert "March 19th" in chance and "dandy horses" in lecture and "deliver" not in lecture


def test_the_odd_run_had_a_long_ticket(lesson):
    assert lesson.run("[(each.run, each.cause) for each in runs.outliers()]") == "[(5, 'long-input')]"


@wrong_answers(
    ("message.context = [slot]", "no longer gets “order”, and the trial says `needed`"),
    ("message.context = [order]", "no longer gets “slot”"),
    ("message.context = [order, history, slot]", "still gets “history”"),
    ("history.context = []", "still gets “history”"),
    ("message.context = [slot, order]", "The trial tested that prompt"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("cut-by-the-evidence")


def test_what_the_lesson_says_of_the_trial(lesson):
    assert lesson.run("[each.verdict for each in trial.results]") == "['needed', 'no difference', 'needed']"
    assert [line.count("12345") for line in lesson.output("answers_without").splitlines()] == [1] * 5
    assert lesson.run("['3:00 PM' in each for each in trial.results[1].answers_without].count(True)") == "1"
    assert lesson.run("len(trial.results[1].answers_without)") == "10"
    assert '.context = [task["order"], task["slot"]]' in lesson.run(
        "print(runs.typical.what_if(**trial.change).to_code())"
    )
