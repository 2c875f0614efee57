"""A CrewAI that has renamed one of its private names. Its own code follows the new name, as it would in a release."""

import ast
import inspect
import re
import sys
from pathlib import Path

import pytest
from crewai import BaseLLM, Crew, Memory, Task

import crewviz
from crewviz.engine import compat
from crewviz.engine.features import Name
from tests.support.building import agent, chain, crew_of, edges, offline_memory, segments, sent, task

SOURCE = Path(crewviz.__file__).parent
DOCUMENTED = {
    "crewai",
    "crewai.tools",
    "crewai.project",
    "crewai.flow.flow",
    "crewai.tasks.conditional_task",
    "crewai.tasks.task_output",
}


@pytest.fixture
def rename(monkeypatch):
    def renamed(code, name):
        constants = tuple(renamed(each, name) if hasattr(each, "co_names") else each for each in code.co_consts)
        names = tuple(f"{each}_v2" if each == name else each for each in code.co_names)
        return code.replace(co_names=names, co_consts=constants)

    def rename(name):
        modules = [module for key, module in list(sys.modules.items()) if key.startswith("crewai")]
        classes = {id(each): each for module in modules for each in vars(module).values() if isinstance(each, type)}
        for owner in (*modules, *(cls for cls in classes.values() if cls.__module__.startswith("crewai"))):
            for member in list(vars(owner).values()):
                function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
                function = inspect.unwrap(function) if inspect.isfunction(function) else None
                if inspect.isfunction(function) and "crewai" in function.__code__.co_filename:
                    monkeypatch.setattr(function, "__code__", renamed(function.__code__, name))
            if name in vars(owner):
                monkeypatch.setattr(owner, f"{name}_v2", vars(owner)[name], raising=False)
                monkeypatch.delattr(owner, name)

    return rename


def test_the_installed_crewai_lacks_nothing():
    assert [compat.check(work) for work in ("load", "graph", "rehearse", "record")] == [[]] * 4
    assert compat.JSON_PROJECTS


@pytest.mark.parametrize(
    "name",
    [
        "_apply_stop_words",
        "_format_messages",
        "_convert_tools_for_interference",
        "_invoke_before_llm_call_hooks",
        "_use_trained_data",
        "_get_execution_start_index",
        "_interpolate_inputs",
        "_VARIABLE_PATTERN",
        "build_task_prompt_with_schema",
    ],
)
def test_a_missing_name_costs_only_its_feature_and_is_noted(name, rename, wire):
    crew = chain(2, wire.llm())
    crewviz.rehearse(crew)
    rename(name)
    rehearsed = crewviz.rehearse(crew, outputs={0: "An answer."})
    recorded = crewviz.record(crew)
    [note] = rehearsed.notes
    assert re.fullmatch(rf"CrewAI [\d.]+ lacks crewai\S*\.{name}, so .*\.", note)
    for run in (rehearsed, recorded):
        assert [call.messages for call in run.calls] == [sent(request) for request in wire.requests]
        assert [segment.text for call in run.calls for segment in segments(call, "unknown")] == []
        assert edges(run.graph) == [(0, 1, "implicit")]


def test_usage_does_not_depend_on_crewais_tally(rename, wire):
    crew = chain(1, wire.llm())
    rename("_track_token_usage_internal")
    run = crewviz.record(crew)
    assert (run.calls[0].usage.input_tokens, run.notes) == (wire.usages[0]["prompt_tokens"], ())


def test_without_a_name_that_keeps_memory_free_it_is_switched_off(monkeypatch, wire, tmp_path):
    remembering = chain(2, wire.llm(), memory=offline_memory(wire.llm(), tmp_path))
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.delattr(Memory, "_submit_save")
    assert crewviz.rehearse(chain(1)).notes == ()
    run = crewviz.rehearse(remembering)
    assert re.search(r"lacks crewai\.Memory\._submit_save, so memory was switched off", run.notes[0])
    assert ([call.purpose for call in run.calls], wire.requests) == (["task", "task"], [])
    assert (sorted(tmp_path.rglob("*")), remembering.memory is not None) == (before, True)


def test_a_name_that_keeps_a_rehearsal_free_does_not_stop_a_recording_or_a_graph(rename, wire):
    crew = chain(2, wire.llm())
    rename("_save_file")
    assert not hasattr(Task, "_save_file")
    assert edges(crewviz.record(crew).graph) == edges(crewviz.build_graph(crew)) == [(0, 1, "implicit")]


def test_nothing_is_paid_for_that_could_not_be_followed(rename, wire):
    crew = crew_of(task("a", agent(llm=wire.llm())))
    rename("_get_context")
    with pytest.raises(crewviz.EngineError, match="Nothing was run"):
        crewviz.record(crew)
    with pytest.raises(crewviz.EngineError, match="Nothing was run"), crewviz.recording():
        crew.kickoff()
    assert wire.requests == []


def test_only_one_module_knows_crewais_insides():
    classes = (Crew, Task, BaseLLM, Memory, type(agent()))
    private = {name for cls in classes for name in (*dir(cls), *cls.__private_attributes__) if re.match("_[a-z]", name)}
    private |= {name.attribute for name in vars(compat).values() if isinstance(name, Name)} - {"__call__"}
    strays = []
    for file in set(SOURCE.rglob("*.py")) - {Path(compat.__file__)}:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            match node:
                case ast.ImportFrom(module=str(module)) | ast.alias(name=module) if module.startswith("crewai."):
                    strays += [(file.name, module)] * (module not in DOCUMENTED)
                case ast.Attribute(value=ast.Name(id="self")):
                    pass
                case ast.Attribute(attr=name) | ast.Constant(value=str(name)) if name[:1] == "_" and name in private:
                    strays.append((file.name, name))
    assert strays == []
