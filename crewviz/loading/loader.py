"""Runs as little of a surveyed project as yields its crew."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from crewai import Crew

from crewviz.analysis.wording import listed
from crewviz.engine import compat
from crewviz.engine.crews import LoadFacts, remember_load
from crewviz.loading.attempt import Attempt, Stop
from crewviz.loading.config.places import context_places
from crewviz.loading.explanations import explain
from crewviz.loading.find.dependencies import pyproject_notes
from crewviz.loading.find.layout import Layout
from crewviz.loading.find.survey import Plan, Survey
from crewviz.loading.inputs import settle_inputs
from crewviz.loading.loaded import LoadedCrew
from crewviz.loading.project import Project
from crewviz.loading.run.building import Found, KickoffInTheWay, NoCrew, build, run_entry
from crewviz.loading.run.environment import Environment
from crewviz.loading.run.guarded import run_guarded
from crewviz.loading.sandbox.state import current_sandbox
from crewviz.loading.stand_ins.variables import worth_supplying
from crewviz.model.errors import LoadError

_MOST_ATTEMPTS = 6


def open_crew(opened: Path, survey: Survey, name: str | None, aside: str | None = None) -> LoadedCrew:
    """From inside a sandbox. `aside` is a sentence on what else the path has."""
    try:
        plan = survey.plan(name)
    except LoadError as error:
        error.args = (f"{error} {aside}",) if aside else error.args
        raise
    plan.notes += [aside] if aside else []
    try:
        return _follow(opened, survey, plan)
    except KickoffInTheWay:
        if name is None:
            raise
    return _follow(opened, survey, replace(survey.plan(name), passes_other_kickoffs=True))


def open_crew_for_real(opened: Path, survey: Survey, name: str | None) -> LoadedCrew:
    """In one attempt, so that no set-up is done twice."""
    plan = replace(survey.plan(name), for_real=True)
    return _load(opened, plan, plan.start, partial(by_entry_or_directly, survey, plan))


def by_entry_or_directly(survey: Survey, plan: Plan, attempt: Attempt, layout: Layout) -> Found:
    if plan.entry is not None:
        try:
            return run_entry(attempt, layout, plan.entry, None if plan.entry_decides else plan.definition)
        except NoCrew:
            if not survey.definitions:
                raise
    return build(attempt, layout, plan.definition or survey.choose(None))


def _follow(opened: Path, survey: Survey, plan: Plan) -> LoadedCrew:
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
        return _load(opened, plan, plan.definition.file, partial(build, definition=plan.definition))
    except LoadError as error:
        if entry_failure and entry_failure != str(error):
            error.args = (f"{error}\nThe crew was being built directly, as the program had failed: {entry_failure}",)
        raise


def _can_be_built_directly(plan: Plan) -> bool:
    """Whether there is anything to try beyond running the same file again."""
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
    """Try with the environment as it is. Only if that fails do the variables and arguments it wanted get stand-ins."""
    layout = plan.layout(start)
    variables: frozenset[str] = frozenset()
    attempts_left = 1 if plan.for_real else _MOST_ATTEMPTS
    while True:
        attempts_left -= 1
        attempt = Attempt(Project(layout, start, for_real=plan.for_real), variables)
        attempt.notes += [*compat.check("load"), *pyproject_notes(plan.root), *plan.notes]
        attempt.wanted = plan.definition.location if plan.definition else None
        attempt.passes_other_kickoffs = plan.passes_other_kickoffs
        environment = Environment(attempt.project)
        if (sandbox := current_sandbox()) and not plan.for_real:
            sandbox.start_afresh()
        try:
            # CrewAI's constructors set context variables, which must not outlast the load.
            found = contextvars.copy_context().run(run_guarded, attempt, environment, partial(get, attempt, layout))
            return attempt, environment, found
        except (Exception, SystemExit, Stop) as error:
            more = worth_supplying(attempt, error)
            if not (attempts_left and more):
                return attempt, environment, error
            variables |= more


def _load(opened: Path, plan: Plan, start: Path, get: Callable[[Attempt, Layout], Found]) -> LoadedCrew:
    attempt, environment, found = attempt_until_found(plan, start, get)
    crew, inputs = (_built_before(found, attempt, plan), {}) if isinstance(found, BaseException) else found
    inputs, unseen = settle_inputs(attempt, crew, inputs, plan.written_inputs)
    _offer_the_others(crew, plan, attempt)
    notes = tuple(attempt.notes)
    misspelt, places = attempt.misspelt_in(crew), context_places(attempt, crew)
    remember_load(crew, LoadFacts(notes, tuple(attempt.stand_ins), attempt.is_partial, misspelt, unseen, places))
    return LoadedCrew(crew, inputs, notes, opened, environment)


def _offer_the_others(crew: Crew, plan: Plan, attempt: Attempt) -> None:
    others = [
        label
        for label, each in plan.on_offer.items()
        if each is not plan.definition
        and not (each.location and any(built is crew for built in attempt.built_at(each.location)))
    ]
    if others and len(plan.on_offer) > 1:
        attempt.note(
            f"This is the crew of the first kickoff. Not shown: {listed(others)}. Choose one, as in "
            f"`load_crew(path, name={others[0]!r})`, or with `--crew NAME` on the command line."
        )


def _built_before(error: BaseException, attempt: Attempt, plan: Plan) -> Crew:
    """The crew, if the code failed only on its way from there to the kickoff. Otherwise, raises the failure."""
    explained = explain(error, attempt)
    location = plan.definition and plan.definition.location
    crews = attempt.built_at(location) if location else []
    if not crews or plan.for_real:
        raise explained from (explained.__cause__ if explained is error else error)
    attempt.note(f"The code failed before its kickoff, so the crew is as it stood then. {explained}")
    return crews[-1]
