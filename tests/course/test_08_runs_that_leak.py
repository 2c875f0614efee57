from tests.support.lessons import wrong_answers

BUILD = "def build_crew():"


def hook(body):
    return "tasks=[repair, bill]", f"tasks=[repair, bill], before_kickoff_callbacks=[lambda inputs: {body}]"


def in_variable(options):
    made = f"parts = ContextVar('parts', {options})"
    return "parts = []", made, "parts.append", "parts.get().append", "join(parts)", "join(parts.get())"


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_each_leak_and_its_cure(lesson):
    second = lesson.output("def one_after_another")
    assert "Amara" in second and "Bruno" not in second
    assert lesson.output("import asyncio") == "<Leaks: 1>"
    assert "Invoice Bruno" in lesson.output("def overlapping")
    for cure in ("def crew_with_placeholders", "def open_a_bill", "find_leaks(overlapping(front_desk))"):
        assert lesson.output(cure) == "<Leaks: none>"
    assert lesson.output("def outcome").count("FAILS on the leaky crew, passes on the cured one") == 3


@wrong_answers(
    ((BUILD, f"{BUILD}\n    parts.clear()"), "when runs overlap"),
    ((BUILD, f"{BUILD}\n    global parts\n    parts = []"), "when runs overlap"),
    (hook("parts.clear() or inputs"), "when runs overlap"),
    (("parts = []", "", BUILD, "def build_crew(parts=[]):"), "share one store"),
    (("parts.append(part)", "pass"), "no longer returns"),
    (in_variable("default=[]"), "one default for all runs"),
    (in_variable(""), "the `ContextVar` “parts”, which has no value"),
    ((*in_variable(""), *hook("parts.set([]) and None")), "A hook must `return inputs`"),
    (("parts.append", "parts.add"), "has no attribute 'add'"),
    (("[fit_part, list_parts]", "[fit_part]"), "must still have the tool “list_parts”"),
    (("return Crew", "Crew"), "must return a new `Crew`"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    for setting in (hook("parts.set([]) and inputs"), (BUILD, f"{BUILD}\n    parts.set([])")):
        assert lesson.verdict_on((*in_variable(""), *setting)).startswith("Correct")
    lesson.assert_solved("separate-the-bills")
