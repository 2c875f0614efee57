from tests.support.lessons import wrong_answers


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


@wrong_answers(
    ("label.context = [price]", "“price” received “flour” and “recipe”, but should get “recipe”"),
    ("price.context = recipe", "The `context` of “price” must be a list, even for one task"),
    ("price.context = ['recipe']", "“recipe” is text"),
    ("price.context = (recipe,)", "is of type tuple"),
    ("flour.context, recipe.context, price.context = [recipe], [price], [label]", "“recipe”, which runs after it"),
    ("price.context = [price]", "lists the task itself"),
    ("price.context = [bakery('gpt-4o-mini').tasks[1]]", "not in this crew"),
    ("context = [recipe]", "Its `context` is unset"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("make-a-chain")


def test_the_saved_runs_are_of_this_crew_and_disagree(lesson):
    old, new = lesson.output("runs_by_version").splitlines()[:2]
    assert old.startswith("CrewAI 0.80.") and old.endswith("['price']")
    assert new.endswith("['flour', 'recipe', 'price']")
    same_as_today = "[call.messages for call in new.calls] == [call.messages for call in run.calls]"
    assert lesson.run(same_as_today) == "True", "run scripts/version_runs.py"
    assert lesson.run("{task.name: task.output for task in old.tasks} == answers") == "True"
