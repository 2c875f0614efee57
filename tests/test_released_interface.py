"""What a release's docs show keeps working. `released_interface.yaml` lists it, and anything may be added."""

import argparse
import dataclasses
import inspect
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import crewviz
from crewviz import course
from tests.support.building import agent, crew_of, task
from tests.support.sample_flows import field_guide

RELEASED = yaml.safe_load(Path(__file__).with_name("released_interface.yaml").read_text(encoding="utf-8"))
SCRIPT = """\
from crewai import Agent, Crew, Task
guide = Agent(role="Guide", goal="Plan", backstory="Local.")
crew = Crew(agents=[guide], tasks=[Task(description="Walk.", expected_output="A walk.", agent=guide)])
"""
Parameter = inspect.Parameter
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """One object of each kind that users receive, obtained through the public interface."""
    worker = agent(llm=crewviz.ScriptedLLM(context_window=100))
    crew = crew_of(task("a", worker, description="Greet {name}."), task("b", worker), memory=True)
    run = crewviz.rehearse(crew, {"name": "Alice"}, outputs={"a": "Alice likes the harbour at dawn."})
    crew.tasks[1].context = []
    later = crewviz.rehearse(crew, {"name": "Bob"}, memory_from=run)
    recorded = course.recorded_run()
    forecast, comparison, costs = run.what_if(), crewviz.compare(run, later), run.cost_report()
    findings, leaks = crewviz.check(later), crewviz.find_leaks([run, later])
    with pytest.raises(crewviz.RunFailed) as failure:
        crewviz.rehearse(crew_of(task("a", worker, callback=lambda output: 1 / 0)), run_callbacks=True)
    script = tmp_path_factory.mktemp("project") / "main.py"
    script.write_text(SCRIPT, encoding="utf-8")
    exercise, graph = (
        course.exercise("make-a-chain"),
        crewviz.build_graph(crew_of(task("a", worker), task("b", worker))),
    )
    return {
        "crewviz": crewviz,
        "crewviz.course": course,
        "Run": run,
        "Run.tasks[0]": run.tasks[0],
        "Run.tasks[0].recalls[0]": later.tasks[0].recalls[0],
        "Run.steps[0]": crewviz.rehearse(field_guide()).steps[0],
        "Run.graph node": SimpleNamespace(**run.graph.nodes[0]),
        "Run.graph edge": SimpleNamespace(**recorded.graph.edges[0, 1, 0]),
        "build_graph() node": SimpleNamespace(**graph.nodes[0]),
        "build_graph() edge": SimpleNamespace(**graph.edges[0, 1, 0]),
        "Trail": run.follow("Alice"),
        "Trail.mentions[0]": run.follow("Alice").mentions[0],
        "Call": run.calls[0],
        "Call.usage": recorded.calls[0].usage,
        "Segment": run.calls[0].segments[0],
        "Forecast": forecast,
        "Forecast.tasks[0]": forecast.tasks[0],
        "Comparison": comparison,
        "Comparison.tasks[0]": comparison.tasks[0],
        "Comparison.tasks[0].before": comparison.tasks[0].before,
        "CostReport": costs,
        "CostReport.total": costs.total,
        "check()": findings,
        "Finding": findings[0],
        "Leak": leaks[0],
        "LoadedCrew": crewviz.load_crew(script),
        "RunFailed": failure.value,
        "explore()": crewviz.explore(run),
        "quiz()": crewviz.quiz(run),
        "course.exercise()": exercise,
        "course.exercise().check()": exercise.check(None),
    }


def evaluate(code):
    return eval(code, {})


def parameters(function):
    """Return each public parameter's kind and default. A default is its `repr`, so that 0 differs from False."""
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    return {
        name: (each.kind, None if each.default is Parameter.empty else repr(made.get(name, each.default)))
        for name, each in inspect.signature(function).parameters.items()
        if not name.startswith("_")
    }


def signature_breaks(released, current):
    """Why a call that fitted the function `released` could fail with `current`, or mean something else."""
    old, new = parameters(released), parameters(current)
    old_order, new_order = ([name for name, (kind, _) in each.items() if kind in BY_POSITION] for each in (old, new))
    if new_order[: len(old_order)] != old_order:
        yield f"the positional parameters are now {new_order}"
    for name, (kind, default) in old.items():
        # A parameter that was passed by keyword may also take a position.
        fitting = (kind, Parameter.POSITIONAL_OR_KEYWORD) if kind is Parameter.KEYWORD_ONLY else (kind,)
        if name not in new:
            yield f"{name} is gone"
        elif new[name][0] not in fitting or default not in (None, new[name][1]):
            yield f"{name} has changed: it is {new[name][0].description}, with the default {new[name][1]}"
    for name, (kind, default) in new.items():
        if name not in old and default is None and kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"{name} is new and has no default"


def member_breaks(owner, entry):
    name, form = re.fullmatch(r"(\w+)(.*)", entry).groups()
    if not hasattr(owner, name):
        yield "it is gone"
        return
    member = getattr(owner, name)
    if inspect.ismodule(owner) and not name.startswith("__") and name not in owner.__all__:
        yield "it is not in __all__"
    if form.startswith("("):
        yield from signature_breaks(evaluate(f"lambda {form[1:-1]}: None"), member)
    elif inspect.ismethod(member):
        yield "it is now a method"
    elif form:
        if member != evaluate(form.removeprefix(" = ")):
            yield f"it now starts as {member!r}"
        try:
            setattr(owner, name, member)
        except Exception:
            yield "it can no longer be set"


@pytest.mark.parametrize("owner", RELEASED["members"])
def test_members_and_their_parameters(owner, samples):
    breaks = [f"{entry}: {why}" for entry in RELEASED["members"][owner] for why in member_breaks(samples[owner], entry)]
    assert breaks == []


def test_records_are_of_their_public_classes(samples):
    classes = [name for name in samples if name in crewviz.__all__]
    assert [name for name in classes if not isinstance(samples[name], getattr(crewviz, name))] == []
    assert isinstance(samples["check()"], list)


@pytest.mark.parametrize("name", RELEASED["ancestors"])
def test_ancestors(name):
    assert set(RELEASED["ancestors"][name]) <= {each.__name__ for each in getattr(crewviz, name).__mro__}


def test_exercises():
    assert [course.exercise(name).name for name in RELEASED["exercises"]] == RELEASED["exercises"]


@pytest.fixture
def command_line(monkeypatch):
    """The parser that `python -m crewviz` builds, taken as it starts to read its arguments."""
    parsers = []

    def stop(parser, *args, **kwargs):
        parsers.append(parser)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(argparse.ArgumentParser, "parse_known_args", stop)
        runpy.run_module("crewviz", run_name="__main__")
    return parsers[0]


def arguments_of(parser):
    """Each flag and positional argument, in the form of the released list."""
    arguments = {}
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        unset = any(action.default is each for each in (None, False, argparse.SUPPRESS)) or action.default == []
        facts = {
            "position": positionals.index(action) + 1 if action in positionals else None,
            "values": 1 if action.nargs is None else action.nargs,
            "required": action.required,
            "repeats": isinstance(action, argparse._AppendAction),
            "choices": list(action.choices or ()),
        }
        facts = {key: value for key, value in facts.items() if value} | ({} if unset else {"default": action.default})
        names = sorted(action.option_strings, key=len) or [action.metavar or action.dest]
        arguments[names[-1]] = facts
        arguments.update({name: {"short_for": names[-1]} for name in names[:-1]})
    return arguments


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_command_line(command, command_line):
    commands = next(action.choices for action in command_line._actions if action.nargs == argparse.PARSER)
    current = arguments_of(command_line if command == "crewviz" else commands[command])
    released = RELEASED["commands"][command]
    for name, facts in current.items():
        if "choices" in facts and "choices" in released.get(name, ()):
            facts["choices"] = [choice for choice in released[name]["choices"] if choice in facts["choices"]]
    assert {name: facts for name, facts in current.items() if name in released or "required" in facts} == released
