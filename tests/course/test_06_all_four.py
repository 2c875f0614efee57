def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_struck_claim_comes_back_twice_through_memory(lesson):
    assert "elephant" not in lesson.output('print(run.task("fact_check").output)')
    found = lesson.output('if "elephant" in')
    assert sorted(found.splitlines()[::2]) == ["memory, saved by fact_check:", "memory, saved by research:"]
    assert lesson.run("len(run.tasks[2].recalls)") == "5"
    assert found.count("FALSE") == 1


def test_the_exercise(lesson):
    assert "lost its memory" in lesson.attempt("crew = newsroom()")
    assert "through memory" in lesson.attempt("crew = newsroom(crew_memory=True, researcher_memory=True)")
    unfiltered = "crew = newsroom(researcher_memory=True); crew.tasks[1].callback = None"
    assert "through context (output of fact_check)" in lesson.attempt(unfiltered)
    assert lesson.solve("stop-the-myth").startswith("Correct")
    calls = lesson.run("[len(task.calls) for task in crewviz.rehearse(crew).tasks[1:]]")
    assert calls == "[1, 1]"
