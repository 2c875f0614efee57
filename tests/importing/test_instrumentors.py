"""Each real instrumentor's spans give the run that crewviz recorded at the same time."""

import pytest

import crewviz
from tests.importing import scenarios, tracers
from tests.importing.comparing import attributed, shape
from tests.importing.differential import imported_like_its_recording, traced_and_recorded
from tests.support.building import purposes

each_tracer = pytest.mark.parametrize("tracer", tracers.ALL, ids=lambda tracer: tracer.__name__)
# Between them: async and skipped tasks, twins, callbacks, judges, templates, tools as text, and a manager.
SEEDS = (5, 7, 10, 19)


@each_tracer
def test_seeded_crews_have_the_recordings_prompts_edges_and_usage(tracer, tmp_path):
    imports = [imported_like_its_recording(scenarios.seeded(seed), tracer, tmp_path)[0] for seed in SEEDS]
    assert attributed(imports) >= 0.95


@each_tracer
@pytest.mark.parametrize("scenario", [scenarios.survey, scenarios.managed, scenarios.guarded])
def test_tasks_agents_tools_and_output_models_come_out_as_recorded(scenario, tracer, tmp_path):
    imported, recorded = imported_like_its_recording(scenario, tracer, tmp_path)
    assert shape(imported) == shape(recorded)
    assert attributed([imported]) == 1


@pytest.mark.parametrize("tracer", [tracers.crewai_own, tracers.openinference])
def test_memory_names_the_task_that_saved_it_and_hidden_calls_have_their_purpose(tracer, tmp_path):
    imported, recorded = imported_like_its_recording(scenarios.remembering, tracer, tmp_path)
    assert purposes(imported.task("pack")) == ["knowledge", "task", "memory", "memory"]
    assert [record.writer for record in imported._trace.memory] == [0, 1]
    sizes = ({s.kind: s.tokens for s in run.task("pack").first_prompt.segments} for run in (imported, recorded))
    assert len({(each["memory"], each["knowledge"]) for each in sizes}) == 1


def test_an_agent_that_plans_has_its_steps_as_its_own_work(tmp_path):
    imported, _ = imported_like_its_recording(scenarios.planning, tracers.crewai_own, tmp_path)
    assert purposes(imported.task("plan")) == ["planning", "task", "task"]
    assert attributed([imported]) > 0.99


def test_a_planners_call_belongs_to_the_crew(tmp_path):
    imported, _ = imported_like_its_recording(scenarios.seeded(22), tracers.openinference, tmp_path)
    assert [call.purpose for call in imported._trace.crew_calls] == ["planning"]
    assert any(segment.part == "crew_plan" for segment in imported.tasks[0].first_prompt.segments)


@each_tracer
def test_a_failed_run_says_where_and_why_and_its_key_is_hidden(tracer, tmp_path):
    imported, _ = imported_like_its_recording(scenarios.failing, tracer, tmp_path)
    assert [task.status for task in imported.tasks][:2] == ["completed", "failed"]
    assert "The model is overloaded" in imported.error
    imported.save(tmp_path / "run.json")
    assert "Plan with the key [hidden]." in imported.tasks[0].first_prompt.messages[1]["content"]
    assert scenarios.KEY[8:20] not in (tmp_path / "run.json").read_text("utf-8")


@pytest.mark.parametrize("tracer", tracers.ALL[:3], ids=lambda tracer: tracer.__name__)
def test_a_flow_has_the_recordings_steps_kickoffs_and_state_edges(tracer, tmp_path):
    imported, recorded = imported_like_its_recording(scenarios.flow, tracer, tmp_path)
    ours, theirs = ([(s.name, s.visit, len(s.tasks), s.trigger) for s in run.steps] for run in (imported, recorded))
    assert ours == theirs
    assert [each.kind for each in imported._trace.kickoffs] == [each.kind for each in recorded._trace.kickoffs]
    carriers = {edge["via"] for *_, edge in imported.graph.edges(data=True) if edge["kind"] == "state"}
    if tracer is tracers.crewai_own:
        assert {"state.outline", "state.chapters", "state.draft", "state.feedback"} == carriers
        assert "routes" in imported._trace.imported.lacks
    else:
        assert [step.route for step in imported.steps] == [step.route for step in recorded.steps]
        assert carriers == {"a variable"}
    assert not crewviz.check(imported)


def test_under_openllmetry_which_has_no_span_for_a_flow_each_crew_is_a_run(tmp_path):
    traced_and_recorded(scenarios.flow, tracers.openllmetry, tmp_path / "spans.json")
    runs = crewviz.load_runs(tmp_path / "spans.json")
    assert len(runs) == 9
    assert runs.notes == ("Left out: 2 calls by agents in no crew or Flow, as in spans.json.",)


@pytest.mark.parametrize(
    ("tracer", "setting"),
    [
        (tracers.openinference, {"OPENINFERENCE_HIDE_INPUTS": "true", "OPENINFERENCE_HIDE_OUTPUTS": "true"}),
        (tracers.openllmetry, {"TRACELOOP_TRACE_CONTENT": "false"}),
    ],
)
def test_a_trace_with_no_messages_names_the_setting(tracer, setting, tmp_path, monkeypatch):
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    traced_and_recorded(scenarios.guarded, tracer, tmp_path / "spans.json")
    with pytest.raises(crewviz.RunFileError, match=f"hold no messages.*{next(iter(setting))}"):
        crewviz.load_runs(tmp_path / "spans.json")


def test_with_no_span_for_a_call_the_prompts_come_from_the_tasks_outputs(tmp_path):
    recorded = traced_and_recorded(scenarios.survey, tracers.openinference_alone, tmp_path / "spans.json")
    [imported] = crewviz.load_runs(tmp_path / "spans.json")
    assert [call.messages for call in imported.calls] == [call.messages for call in recorded.calls]
    assert imported.cost() is None


@pytest.mark.parametrize(
    ("tracer", "limit"),
    [(tracers.crewai_own, "CREWAI_OTEL_MAX_ATTR_BYTES"), (tracers.openllmetry, "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")],
)
def test_text_that_the_tracer_cut_short_is_said_to_be(tracer, limit, tmp_path, monkeypatch):
    monkeypatch.setenv(limit, "1400")
    recorded = traced_and_recorded(scenarios.survey, tracer, tmp_path / "spans.json")
    [imported] = crewviz.load_runs(tmp_path / "spans.json")
    assert "Some of its text was cut short." in imported.notes[0]
    assert imported.input_tokens < recorded.input_tokens
    assert imported.cost() == recorded.cost()
