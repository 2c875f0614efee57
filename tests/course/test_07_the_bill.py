from tests.support.lessons import wrong_answers


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_growth_is_quadratic_and_money_grows_less(lesson):
    assert lesson.run("eight.input_tokens / four.input_tokens > 4") == "True"
    assert lesson.run("0 < eight.input_tokens - (n * b + n * (n - 1) // 2 * a) < 200") == "True"
    assert "6 times the input, 37% more money" in lesson.output("forecast_chain")


def test_verbose_is_the_one_that_adds_nothing(lesson):
    factors = [float(line.split()[-1].rstrip("×")) for line in lesson.output("variants = ").splitlines()]
    assert factors[:2] == [1, 1] and min(factors[2:]) > 2


def test_tool_rounds_and_delegation_send_the_context_again(lesson):
    for name in ("two searches a task", "a manager who delegates"):
        last = f"variants[{name!r}].tasks[3].calls[-1]"
        assert lesson.run(f"sum(part.kind == 'context' and part.resent for part in {last}.segments)") == "3"


@wrong_answers(
    ("for task in crew.tasks: task.context = []", "no longer gets “need”"),
    ("cover_letter.context = [need, budget, risks]", "the budget is 12,000. “risks” gets"),
    ("for task in crew.tasks[1:]: task.context = [need]", "“budget” no longer gets “planting”"),
    ("for a, b in zip(crew.tasks, crew.tasks[1:]): b.context = [a]", "“planting” no longer gets “need”"),
    ("for task in crew.tasks[1:]: task.context = need", "must be a list, even for one task"),
    ("del crew.tasks[1]", "must still run “site”"),
    (("SECTIONS)", "SECTIONS, verbose=True)"), "the budget is 12,000"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("meet-the-budget")
