def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_relay_first_differs_at_the_third_task(lesson):
    assert "In generated crew 1, for “price” (`context unset`), the context differs" in lesson.output("check(relay)")


def test_interpolate(lesson):
    function = "def interpolate(text, inputs):\n    {}"
    assert "your function raised" in lesson.attempt(function.format("return text.format(**inputs)"))
    lenient = "for key in inputs: text = text.replace('{' + key + '}', str(inputs[key]))\n    return text"
    assert "CrewAI raises" in lesson.attempt(function.format(lenient))
    assert lesson.solve("interpolate").startswith("Correct")


def test_the_context_rule(lesson):
    function = "def sources(task, earlier):\n    return {}"
    no_async = "earlier if task.context is NOT_SPECIFIED else task.context or []"
    assert "(async, `context unset`), CrewAI passes nothing" in lesson.attempt(function.format(no_async), 1)
    assert lesson.solve("context-rule", 1).startswith("Correct")


def test_the_loop(lesson):
    lesson.solve("interpolate")
    lesson.solve("context-rule", 1)
    assert lesson.solve("kickoff-loop", 2).startswith("Correct")
    assert "Not yet" in lesson.attempt("kickoff = relay", 2)
