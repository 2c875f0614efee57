from tests.support.lessons import wrong_answers

BODY = "pass  # Write this."
HIDDEN = r"re.sub(r'\d{4}( \d{4}){3}', '[card]', output.raw)"
MISSED = r"re.sub(r'\d{16}', '[card]', output.raw)"
AS_GUARDRAIL = ("callback=", "guardrail=")


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_only_raw_travels(lesson):
    assert "07700 900123" in lesson.run("print(explorer.run.calls[1].messages)")
    assert "[phone]" in lesson.output("def hide_phone_in_place")
    kept, told = lesson.output("def look_up_order").splitlines()
    assert "guarantee" in kept and "guarantee" not in told
    assert "From our records: under guarantee" in lesson.output("def add_guarantee")


def test_a_callback_aborts_and_a_guardrail_retries_without_the_context(lesson):
    assert "tries: 1" in lesson.output("def insist_on_order")
    final, _, retry = lesson.output("def quotes_an_order").partition("\n")
    assert final.endswith("if we can do more.")
    assert "must quote the order number" in retry and "2209" not in retry


@wrong_answers(
    ((BODY, f"return {HIDDEN}"), "CrewAI dropped it"),
    ((BODY, f"output = {HIDDEN}"), "left `output.raw` as it was"),
    ((BODY, r"output.raw = re.sub(r'\d{4}', '', output.raw)"), "so is “7731”"),
    ((BODY, r"output.raw = re.sub(r'(\d{4} ){3}', '', output.raw)"), "Part of the card number"),
    ((BODY, "output.raw = output.oops"), "Your callback `hide_card` raised AttributeError"),
    ((BODY, "output.raw = print(end='')"), "`output.raw` must be text"),
    ((BODY, f"output.raw = {HIDDEN}", '"transcribe"', '"reply"'), "Your callback is on “reply”"),
    ((BODY, f"output.raw = {HIDDEN}", ", callback=hide_card", ""), "has no callback or guardrail"),
    ((BODY, f"return {HIDDEN}", *AS_GUARDRAIL), "must return a pair"),
    ((BODY, f"output.raw = {MISSED}"), "your pattern matched nothing"),
    ((BODY, f"output.raw = {MISSED}; return output"), "your pattern matched nothing"),
    ((BODY, f"return {MISSED}"), "your pattern matched nothing"),
    ((BODY, f"return True, {MISSED}", *AS_GUARDRAIL), "matched nothing"),
    ((BODY, f"output.raw = {HIDDEN}", "callback=", "callbacks="), "no argument `callbacks`, and CrewAI ignores"),
    (("callback=hide_card", "guardrail='hide_card'"), "with no quotes"),
    (AS_GUARDRAIL, "must return a pair"),
    ((BODY, f"return False, {HIDDEN}", *AS_GUARDRAIL), "refused every answer"),
    ((BODY, "first, second = output.raw.split()", *AS_GUARDRAIL), "`hide_card` raised ValueError"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    assert lesson.verdict_on((BODY, f"return True, {HIDDEN}", *AS_GUARDRAIL)).startswith("Correct")
    lesson.assert_solved("hide-the-card")


def test_a_right_function_in_a_new_cell_counts_and_keeps_the_learners_own_wiring(lesson):
    assert lesson.attempt(f"def hide_card(output):\n    output.raw = {HIDDEN}").startswith("Correct")
    lesson.run(lesson.edited(AS_GUARDRAIL))
    lesson.run(f"def hide_card(output):\n    return True, {HIDDEN}")
    assert lesson.check().startswith("Correct")


def test_a_function_name_in_quotes(lesson):
    lesson.run(lesson.edited(("=hide_card", "='hide_card'")), may_fail=True)
    assert "“hide_card” is text" in lesson.check()
