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


def test_the_exercise(lesson):
    function = "def memory_for(guest):\n    return Memory(llm={}, embedder=course.offline_embedder, {})"
    scripted = "crewviz.ScriptedLLM()"
    assert "Both have the scope “/guest”" in lesson.attempt(
        function.format(scripted, "storage=folder, root_scope='/guest'")
    )
    by_name = "storage=folder, root_scope=f'/guests/{guest}'"
    assert "matched as a prefix" in lesson.attempt(function.format(scripted, by_name))
    assert "was forgotten" in lesson.attempt(function.format(scripted, "storage=str(course.new_folder())"))
    assert "makes real kickoffs" in lesson.attempt(function.format("'gpt-4o-mini'", "storage=folder"))
    assert lesson.attempt(function.format(scripted, "storage=f'{folder}/{guest}'")).startswith("Correct")
    assert lesson.solve("a-memory-each").startswith("Correct")
    assert lesson.run("_refused") == "[]"
