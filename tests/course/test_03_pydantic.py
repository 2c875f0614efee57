from tests.support.lessons import wrong_answers

MODEL = "class Mine(BaseModel):\n    {}\ncrew = bike_shop(Mine)"


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_writer_pays_for_the_schema_twice(lesson):
    assert lesson.run("run.tasks[0].input_tokens > run.tasks[1].input_tokens") == "True"
    schemas = "[part.text for part in run.calls[0].segments if part.kind == 'schema']"
    assert lesson.run(f"['whole euros' in text and 'stock records' in text for text in {schemas}]") == "[True, True]"


def test_text_for_the_agent_and_an_object_for_the_code(lesson):
    prompt = lesson.output("course.show_prompt")
    assert '{"price":240,' in prompt and "euros" not in prompt and "Appraisal" not in prompt
    assert lesson.output("real = ").split()[4::4][:2] == ["str", "Appraisal"]
    assert "1 error" in lesson.output("The price is {price}")


def test_the_schema_pays_once_there_are_enough_readers(lesson):
    sums = lesson.output("prose = ")
    assert [line.split()[-1][0] for line in sums.splitlines()[1::3]] == ["+", "-"]


@wrong_answers(
    ((" in whole euros, after allowing for repairs", ""), "the budget is 350"),
    ((", for the shop's stock records", ""), "the model has 6 fields"),
    (MODEL.format("price: str; faults: list[str]"), "has it as `str`"),
    (MODEL.format("price: int"), "`faults: list[str]`, and your model does not have it"),
    (MODEL.format("price: int = Field(description='the price ' * 60); faults: list[str]"), "has 2 fields"),
    ("crew = bike_shop(None)", "has no `output_pydantic`"),
    ("crew = bike_shop(Appraisal)", "The crew has `Appraisal`"),
    ("crew = ShortAppraisal", "is not a crew"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("slim-the-schema")


def test_a_right_class_in_a_new_cell_counts(lesson):
    assert lesson.attempt("class ShortAppraisal(BaseModel):\n    price: int\n    faults: list[str]").startswith(
        "Correct"
    )


def test_an_earlier_cell_that_was_run_again_is_not_taken_for_the_answer(lesson):
    lesson.solve("slim-the-schema")
    lesson.run_again("The price is {price}")
    assert "An earlier cell was run again" in lesson.check()


def test_a_class_name_in_quotes(lesson):
    lesson.run(lesson.edited(("(ShortAppraisal)", "('ShortAppraisal')")), may_fail=True)
    assert "“ShortAppraisal” is text. Write the name with no quotes." in lesson.check()
