def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_the_writer_is_told_the_gate_code(lesson):
    assert "the code for the farm gate is 4471" in lesson.output("course.show_prompt")
    assert "warning" in lesson.output("crewviz.check")


def test_the_exercise(lesson):
    assert "should get “route” and “hazards”. A list gives exactly" in lesson.attempt("leaflet.context = [hazards]")
    assert lesson.attempt("leaflet.context = []").startswith("Not yet. “leaflet” received nothing")
    assert "must still run “research”" in lesson.attempt("crew.tasks.pop(0)")
    assert lesson.solve("keep-a-secret").startswith("Correct")
