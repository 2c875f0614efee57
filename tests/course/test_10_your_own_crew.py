def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_misspelt_key_is_ignored_and_the_forecast_holds(lesson):
    assert lesson.run("list(run.graph.in_edges(2, data='kind'))") == "[(0, 2, 'implicit'), (1, 2, 'implicit')]"
    assert lesson.run("abs(forecast.input_tokens / after.input_tokens - 1) < 0.01") == "True"
    assert lesson.run("(project / 'report.html').is_file()") == "True"
    assert lesson.output("the provider").count("the provider") == 3


def test_the_exercise(lesson):
    write = "(project / 'config/tasks.yaml').write_text({})"
    assert "“newsletter” received" in lesson.attempt(write.format("TASKS.replace('contxt', 'context')"))
    assert "must be a list" in lesson.attempt(
        write.format("TASKS.replace('contxt: [shortlist]', 'context: shortlist')")
    )
    assert lesson.solve("mend-the-project").startswith("Correct")
