"""Runs as little of a surveyed project as yields its crew, and decides which inputs the crew gets."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.analysis.wording import listed
from crewviz.engine import compat
from crewviz.engine.crew_outline import crew_placeholders
from crewviz.engine.crews import remember_load
from crewviz.loading.attempt import Attempt, Stop
from crewviz.loading.explanations import explain
from crewviz.loading.find.dependencies import pyproject_notes
from crewviz.loading.find.layout import Layout
from crewviz.loading.find.plan import Plan
from crewviz.loading.find.survey import Survey
from crewviz.loading.find.written_inputs import WrittenInputs
from crewviz.loading.loaded import LoadedCrew
from crewviz.loading.project import Project
from crewviz.loading.run.building import Found, KickoffInTheWay, NoCrew, build_crew, run_entry
from crewviz.loading.run.environment import Environment
from crewviz.loading.run.guarded import run_guarded
from crewviz.loading.run.written_facts import written_facts
from crewviz.loading.sandbox.state import current_sandbox
from crewviz.loading.stand_ins.variables import variables_to_supply
from crewviz.model.errors import LoadError

_MOST_ATTEMPTS = 6


def open_crew(opened: Path, survey: Survey, name: str | None, aside: str | None = None) -> LoadedCrew:
    """Load the named crew, or the only one, with guards and stand-ins. Call this inside a sandbox.

    `aside` is a sentence on what else the path has. It is added to the notes, or to the error.
    """
    try:
        plan = survey.plan(name)
    except LoadError as error:
        error.args = (f"{error} {aside}",) if aside else error.args
        raise
    plan.notes += [aside] if aside else []
    try:
        return _load_by_plan(opened, survey, plan)
    except KickoffInTheWay:
        if name is None:
            raise
    return _load_by_plan(opened, survey, replace(survey.plan(name), skips_other_kickoffs=True))


def open_crew_for_real(opened: Path, survey: Survey, name: str | None) -> LoadedCrew:
    """Load the crew with nothing refused or stood in for, in one attempt so that no set-up is done twice."""
    plan = replace(survey.plan(name), for_real=True)
    return _load(opened, plan, plan.start, partial(_run_entry_or_build, survey, plan))


def _run_entry_or_build(survey: Survey, plan: Plan, attempt: Attempt, layout: Layout) -> Found:
    """Get the crew by running the plan's entry point or, if that yields none, from the crew's definition."""
    if plan.entry is not None:
        try:
            return run_entry(attempt, layout, plan.entry, None if plan.entry_decides else plan.definition)
        except NoCrew:
            if not survey.definitions:
                raise
    return build_crew(attempt, layout, plan.definition or survey.choose(None))


def _load_by_plan(opened: Path, survey: Survey, plan: Plan) -> LoadedCrew:
    """Load the crew through the plan's entry point or, if that fails, from its definition in a new attempt."""
    entry_failure = ""
    if plan.entry is not None:
        entry, wanted = plan.entry, None if plan.entry_decides else plan.definition
        try:
            return _load(opened, plan, entry.file, partial(run_entry, entry=entry, wanted=wanted))
        except NoCrew:
            if plan.definition is None and not survey.definitions:
                raise
            plan = plan if plan.definition else survey.plan_for(survey.choose(None))
            if not _can_be_built_directly(plan):
                raise
        except LoadError as error:
            if not _can_be_built_directly(plan):
                raise
            entry_failure = str(error)
            plan.notes.append(f"{entry.file.name} did not reach its kickoff, so the crew was built directly. {error}")
    assert plan.definition is not None
    try:
        return _load(opened, plan, plan.definition.file, partial(build_crew, definition=plan.definition))
    except LoadError as error:
        if entry_failure and entry_failure != str(error):
            error.args = (f"{error}\nThe crew was being built directly, as the program had failed: {entry_failure}",)
        raise


def _can_be_built_directly(plan: Plan) -> bool:
    """Return whether building the crew from its definition would do more than run the entry's file again."""
    definition = plan.definition
    if definition is None:
        return False
    location = definition.location
    same_file = plan.entry is not None and plan.entry.file == definition.file
    can_be_called = location is None or bool(location.function or location.inner_lines)
    return not same_file or can_be_called or definition.is_saved_by_notebook


def attempt_until_found(
    plan: Plan, start: Path, get: Callable[[Attempt, Layout], Found]
) -> tuple[Attempt, Environment, Found | BaseException]:
    """Run `get` under the loader's guards, and retry with stand-ins for unset environment variables if it fails.

    Return the last attempt, its environment, and either the result of `get` or the error that ended it. Code often
    reveals one missing variable at a time, so there may be several retries.
    """
    layout = plan.layout(start)
    variables: frozenset[str] = frozenset()
    attempts_left = 1 if plan.for_real else _MOST_ATTEMPTS
    while True:
        attempts_left -= 1
        attempt = Attempt(Project(layout, start, for_real=plan.for_real), variables)
        attempt.notes += [*compat.check("load"), *pyproject_notes(plan.root), *plan.notes]
        attempt.wanted = plan.definition.location if plan.definition else None
        attempt.skips_other_kickoffs = plan.skips_other_kickoffs
        environment = Environment(attempt.project)
        if (sandbox := current_sandbox()) and not plan.for_real:
            sandbox.reset_copy()
        try:
            # CrewAI's constructors set context variables, which must not outlast the load.
            found = contextvars.copy_context().run(run_guarded, attempt, environment, partial(get, attempt, layout))
            return attempt, environment, found
        except (Exception, SystemExit, Stop) as error:
            more = variables_to_supply(attempt, error)
            if not (attempts_left and more):
                return attempt, environment, error
            variables |= more


def _load(opened: Path, plan: Plan, start: Path, get: Callable[[Attempt, Layout], Found]) -> LoadedCrew:
    """Run `get` from the file `start`, and return its crew with the inputs and the loader's notes."""
    attempt, environment, found = attempt_until_found(plan, start, get)
    crew, inputs = (_crew_built_before(found, attempt, plan), {}) if isinstance(found, BaseException) else found
    inputs, unseen = resolve_inputs(attempt, crew, inputs, plan.written_inputs)
    _note_other_crews(crew, plan, attempt)
    notes = tuple(attempt.notes)
    facts = replace(written_facts(attempt, crew), notes=notes, computed_inputs=unseen)
    remember_load(crew, replace(facts, stand_ins=tuple(attempt.stand_ins), is_partial=attempt.is_partial))
    return LoadedCrew(crew, inputs, notes, opened, environment)


def _note_other_crews(crew: Crew, plan: Plan, attempt: Attempt) -> None:
    """Add a note that names the project's other crews, and says how to choose one."""
    others = [
        label
        for label, each in plan.choices.items()
        if each is not plan.definition
        and not (each.location and any(built is crew for built in attempt.built_at(each.location)))
    ]
    if others and len(plan.choices) > 1:
        attempt.note(
            f"This is the crew of the first kickoff. Not shown: {listed(others)}. Choose one, as in "
            f"`load_crew(path, name={others[0]!r})`, or with `--crew NAME` on the command line."
        )


def _crew_built_before(error: BaseException, attempt: Attempt, plan: Plan) -> Crew:
    """Return the wanted crew if the code built it before failing. Otherwise raise the error, explained."""
    explained = explain(error, attempt)
    location = plan.definition and plan.definition.location
    crews = attempt.built_at(location) if location else []
    if not crews or plan.for_real:
        raise explained from (explained.__cause__ if explained is error else error)
    attempt.note(f"The code failed before its kickoff, so the crew is as it stood then. {explained}")
    return crews[-1]


def resolve_inputs(
    attempt: Attempt, crew: Crew, given: dict[str, Any], written: list[WrittenInputs]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the crew's known inputs, and the unfilled placeholders that the project may fill at run time.

    `given` are the inputs that came with the crew. If no kickoff was reached, those `written` in the source are used.
    """
    placeholders = crew_placeholders(crew)
    kickoff = attempt.stop_point if attempt.stop_point and attempt.stop_point.crew is crew else None
    if kickoff and not attempt.inputs_are_uncertain and attempt.swallowed is None:
        if lacking := [name for name in placeholders if name not in given]:
            attempt.note(f"The kickoff at {kickoff.where} passes no value for: {listed(lacking)}.")
        return given, ()
    if not (given or kickoff):
        # Of several kickoffs, the one that suits the crew best: the others are often left over from a template.
        given = dict(max(written, key=partial(_placeholder_coverage, placeholders), default=WrittenInputs()).values)
    unfilled = (name for name in placeholders if name not in given)
    unseen = tuple(name for name in unfilled if not written or any(each.may_hold(name) for each in written))
    if unseen:
        attempt.note(f"No value was found in the project for these inputs: {listed(unseen)}.")
    return given, unseen


def _placeholder_coverage(placeholders: tuple[str, ...], kickoff: WrittenInputs) -> tuple[int, int]:
    """Return how many of the placeholders the kickoff's inputs name, and how many they may fill."""
    return len(kickoff.names.intersection(placeholders)), sum(map(kickoff.may_hold, placeholders))
