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


def test_the_exercise(lesson):
    starter = lesson.tagged("exercise")[0].source
    emptied = starter.replace("def build_crew():", "def build_crew():\n    parts.clear()")
    assert lesson.attempt(emptied).startswith("Not yet")
    hook = "tasks=[repair, bill], before_kickoff_callbacks=[lambda inputs: parts.clear() or inputs]"
    assert "when runs overlap" in lesson.attempt(starter.replace("tasks=[repair, bill]", hook))
    assert "no longer returns" in lesson.attempt(starter.replace("parts.append(part)", "pass"))
    assert lesson.solve("separate-the-bills").startswith("Correct")
