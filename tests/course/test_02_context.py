from tests.support.lessons import wrong_answers

BRIEFED = "wall_text.context = audio_guide.context = [brief]; "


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


@wrong_answers(
    ("review.context = [audio_guide, wall_text]", "nothing for an async task"),
    (BRIEFED + "review.context = [wall_text, audio_guide]", "in the order of the `context` list"),
    (BRIEFED, "Its `context` is unset, which means all prior"),
    (('plans."', 'plans.", contexts=[audio_guide]'), "no argument `contexts`"),
    ("wall_text.async_execution = False", "Keep `async_execution=True`"),
    ("wall_text.context = brief", "must be a list, even for one task"),
    ("wall_text.context = (brief,)", "is of type tuple"),
    ("brief.context = [wall_text, audio_guide]", "“wall_text”, which runs after it"),
    ("wall_text.context = [brief]; audio_guide.context = [wall_text]", "asynchronous"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("fan-out-and-in")


def test_a_crew_built_backwards_is_refused_in_a_sentence(lesson):
    shown = lesson.run(lesson.edited("brief.context = [review]\ncrew_of(brief, review)"), may_fail=True)
    assert "future task" in shown and len(shown) < 250
