from tests.support.lessons import wrong_answers

EACH_KEY = "for key in inputs: text = text.replace('{' + key + '}', str(inputs[key]))"


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_relay_first_differs_at_the_third_task(lesson):
    assert "In generated crew 1, for “price” (`context unset`), the context differs" in lesson.output("check(relay)")


@wrong_answers(
    ("return text.format(**inputs)", "your function raised"),
    ("return text", "matched no placeholder"),
    (f"{EACH_KEY}\n    return text", "CrewAI raises"),
    (EACH_KEY, "`interpolate` returns `None`"),
    (f"{EACH_KEY.replace('str(', '(')}\n    return text", "raised TypeError"),
    ("return text.split()", "must return text"),
)
def test_a_wrong_interpolate(lesson, edit, words):
    lesson.assert_explains(("return ...", edit), words)


@wrong_answers(
    ("return earlier if task.context is NOT_SPECIFIED else task.context or []", "(async, `context unset`)"),
    ("return earlier[-1:]", "Your rule passes “map”"),
    ("return task.context", "must return a list of tasks"),
    ("return [each.name for each in earlier]", "must return a list of tasks"),
    ("return earlier[-1]", "raised IndexError"),
    ("earlier.copy()", "it gave “None”"),
)
def test_a_wrong_context_rule(lesson, edit, words):
    lesson.assert_explains(("return ...", edit), words, 1)


@wrong_answers(
    ("return relay(tasks, inputs, policy)", "the context differs"),
    ("return [policy(task.description, '') for task in tasks]", "differs"),
    ("return policy(tasks[0].description, [])", "got str and list"),
    ("return policy(tasks[0], '')", "got Task and str"),
    ("return tasks[-1].output.raw", "raised AttributeError"),
    ("pass", "you made 0 calls"),
)
def test_a_wrong_loop(lesson, edit, words):
    lesson.assert_explains(("return ...", edit), words, 2)


def test_the_right_answers(lesson):
    for step, name in enumerate(("interpolate", "context-rule", "kickoff-loop")):
        lesson.assert_solved(name, step)
