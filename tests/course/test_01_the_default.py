def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_default_is_all_prior_unlabelled_and_after_the_task(lesson):
    assert "label received ['flour', 'recipe', 'price']" in lesson.output("for name, prompt in")
    prompt = lesson.output("def spy")
    assert prompt.index("shelf label") < prompt.index("stoneground") < prompt.index("----------")
    assert not any(role in prompt for role in ("Buyer", "Baker", "Owner", "Choose a flour"))


def test_agents_make_no_difference(lesson):
    four, one, messages = (line.partition(":")[2].strip() for line in lesson.output("solo = ").splitlines())
    assert four == one
    assert messages == "[2, 2, 2, 2]"


def test_a_plain_kickoff_raises_in_a_notebook(lesson):
    code = "try:\n    bakery(crewviz.ScriptedLLM()).kickoff()\nexcept RuntimeError as error:\n    print(error)"
    assert "event loop" in lesson.run(code)


def test_the_exercise(lesson):
    verdict = lesson.attempt("label.context = [price]")
    assert verdict.startswith("Not yet. “price” received “flour” and “recipe”") and "all prior" in verdict
    assert lesson.solve("make-a-chain").startswith("Correct")
