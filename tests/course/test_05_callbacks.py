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


def test_the_exercise(lesson):
    callback = "def hide(output):\n    {}\ncrew = help_desk('transcribe', callback=hide)"
    assert "CrewAI dropped it" in lesson.attempt(callback.format(r"return re.sub(r'\d{4} ', '', output.raw)"))
    assert "so is “7731”" in lesson.attempt(callback.format(r"output.raw = re.sub(r'\d{4}', '', output.raw)"))
    assert "Not yet. The kickoff failed" in lesson.attempt(callback.format("output.raw = output.oops"))
    assert "Not yet. This customer's card" in lesson.attempt(callback.format("output.raw.replace('4111', '')"))
    guardrail = (
        r"crew = help_desk('transcribe', guardrail=lambda output: (True, re.sub(r'(\d{4} ){4}', '', output.raw)))"
    )
    assert lesson.attempt(guardrail).startswith("Correct")
    assert lesson.solve("hide-the-card").startswith("Correct")
