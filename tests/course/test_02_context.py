def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_four_spellings(lesson):
    received = lesson.run("[sorted(run.graph.predecessors(task)) for task in range(5)]")
    assert received == "[[], [], [], [0, 1], [0, 1, 2, 3]]"
    poster = lesson.output("[objects, brief, objects]")
    assert poster.count("sextant") == 2 and poster.index("sextant") < poster.index("satellites")


def test_the_three_traps(lesson):
    lesson.run(lesson.tagged("exercise")[0].source)
    assert lesson.run("list(crewviz.rehearse(crew).graph.edges())") == "[(0, 3), (1, 3), (2, 3)]"
    assert "async-gets-no-context" in lesson.run("[found.code for found in crewviz.check(crew)]")
    condition = lesson.output("def has_a_loan")
    assert "was given: Adults 9" in condition and "insure was skipped" in condition
    assert "'brief' not found in inputs" in lesson.output("Turn {brief}")


def test_the_exercise(lesson):
    assert "nothing for an async task" in lesson.attempt("review.context = [audio_guide, wall_text]")
    wired = "wall_text.context = audio_guide.context = [brief]; review.context = [wall_text, audio_guide]"
    assert "in the order of the `context` list" in lesson.attempt(wired)
    assert "Keep `async_execution=True`" in lesson.attempt("wall_text.async_execution = False")
    assert lesson.solve("fan-out-and-in").startswith("Correct")
