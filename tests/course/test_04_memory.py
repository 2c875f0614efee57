from tests.support.lessons import wrong_answers


def scoped(scope):
    return "storage=folder", f"storage=folder, root_scope={scope}"


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_memory_crosses_an_empty_context_and_makes_hidden_calls(lesson):
    assert "cannot eat walnuts" in lesson.output("course.show_prompt")
    assert "entities:" in lesson.output("course.show_prompt")
    assert lesson.run("sum(part.kind == 'tools' for part in run.calls[0].segments)") == "2"
    assert "booking: ['task', 'memory', 'memory', 'memory', 'memory']" in lesson.output("plain = ")
    assert "with memory:    9 calls" in lesson.output("plain = ")
    assert lesson.run("run.input_tokens > 30 * plain.input_tokens") == "True"


def test_recall_stops_at_five_and_mixes_up_guests(lesson):
    assert [line.split()[2] for line in lesson.output("stays = ").splitlines()] == ["0", "3", "5", "5"]
    assert "vegetarian" in lesson.output("for segment in prompt")


def test_scope_reset_and_the_old_classes(lesson):
    *records, after = lesson.output("reset_memories").splitlines()
    assert len(records) == 5 and all(record.startswith("/inn/") for record in records)
    assert after == "after the reset: []"
    assert lesson.output("import crewai.memory").split()[1::2] == ["gone", "gone", "gone", "here"]


@wrong_answers(
    (scoped("'/guest'"), "Both have the scope “/guest”"),
    (scoped("'/inn/{guest}/stays'"), "Is the `f` missing"),
    (scoped("f'/inn/{guest}'"), "matched as a prefix"),
    (scoped("f'/inn/{guest}/'"), "CrewAI drops the last slash"),
    (scoped("f'inn/{guest}/stays'"), "start the scope with a slash"),
    (scoped("f'/inn//{guest}/stays'"), "drop the extra slash"),
    (("storage=folder", "storage=folder, rootscope=guest"), "Did you mean `root_scope`?"),
    (scoped("7"), "CrewAI refuses the `root_scope`"),
    (("storage=folder", "storage=str(course.new_folder())"), "got another folder"),
    (("storage=folder", "storage=course.new_folder() / guest"), "Wrap it in `str(...)`"),
    (("storage=folder", "storage=folder, read_only=True"), "nothing is saved"),
    (("crewviz.ScriptedLLM()", "'gpt-4o-mini'"), "makes real kickoffs"),
    (("return ", ""), "Is a `return` missing?"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    assert lesson.verdict_on(("storage=folder", "storage=f'{folder}/{guest}'")).startswith("Correct")
    lesson.assert_solved("a-memory-each")
    assert lesson.run("_refused") == "[]"
