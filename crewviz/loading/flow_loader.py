"""Decides whether a path means a Flow or a crew, and opens the Flow. A project of one agent opens as a Flow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import new_class
from typing import Any

from crewai import Flow
from crewai.flow.flow import start
from pydantic import create_model

from crewviz.analysis import versions
from crewviz.analysis.wording import listed
from crewviz.engine import compat
from crewviz.engine.crewai_version import crewai_is, require_crewai
from crewviz.engine.crews import LoadFacts, remember_load, remember_loaded_project
from crewviz.engine.flows.outline import is_users_flow
from crewviz.loading.attempt import Attempt
from crewviz.loading.explanations import explain
from crewviz.loading.find.flows import crewai_settings, declaration_at, flow_classes
from crewviz.loading.find.layout import Layout, find_root
from crewviz.loading.find.plan import Definition, Entry, Plan
from crewviz.loading.find.survey import Survey
from crewviz.loading.loaded import Loaded
from crewviz.loading.loader import attempt_until_found, open_crew
from crewviz.loading.run.building import Found, NoCrew, instantiate, run_to_kickoff
from crewviz.loading.run.environment import Environment
from crewviz.model.errors import LoadError

_PREFIX = "flow:"
_STAND_IN_MESSAGE = "‹message›"


class _StartsACrew(LoadError):
    """The program's first kickoff is a crew's."""


@dataclass(frozen=True, eq=False, repr=False)
class LoadedFlow(Loaded):
    """A Flow from disk, with the inputs that its project gives it and the loader's notes."""

    flow: Any
    inputs: dict[str, Any]
    notes: tuple[str, ...]
    _environment: Environment

    def __post_init__(self) -> None:
        remember_loaded_project(self.flow, self)

    @property
    def _subject(self) -> Any:
        return self.flow


@dataclass(frozen=True)
class FlowPlan:
    """A plan for getting a Flow: run the entry point, or else construct the Flow from its class or declaration."""

    plan: Plan
    declaration: Path | None = None
    is_watched_thread: bool = True
    """Whether there is no other Flow that the entry may have been about to start."""
    is_agent: bool = False
    """Whether `declaration` is the pyproject.toml of a project of one agent."""

    @property
    def start(self) -> Path:
        """The file that is run or read first."""
        return self.declaration or self.plan.start

    def construct(self, attempt: Attempt, layout: Layout) -> Found:
        """Build the Flow without running the entry point, and return it with the inputs written in the source."""
        if self.is_agent:
            return _agent_project_as_flow(attempt, self.start.parent), {}
        if self.declaration is not None:
            return Flow.from_declaration(path=self.declaration), {}
        assert self.plan.definition is not None
        flow = instantiate(attempt, layout, self.plan.definition.file, self.plan.definition.name)
        written = sorted((each.values for each in self.plan.written_inputs), key=len)
        return flow, dict(written[-1]) if written else {}


def plan_flow(opened: Path, name: str | None) -> tuple[Survey | None, FlowPlan | None]:
    """Return the path's survey, and a plan for the Flow that the path and name mean, or None if they mean a crew.

    A declarative Flow and a project of one agent need no survey, and get None for it.
    """
    if name is None and (declaration := declaration_at(opened)):
        require_crewai(versions.CURRENT, "A declarative Flow")
        return None, FlowPlan(Plan(find_root(declaration, opened), None), declaration)
    if name is None and crewai_settings(opened).get("type") == "agent":
        root = opened if opened.is_dir() else opened.parent
        return None, FlowPlan(Plan(root, None), root / "pyproject.toml", is_agent=True)
    survey = Survey(opened)
    flows = flow_classes(survey)
    if name is not None:
        is_a_crews = name in [each.name for each in survey.definitions]
        flows = [each for each in flows if name in (each.name, _PREFIX + each.name) and not is_a_crews]
    if not flows or (name is None and not crewai_is(versions.FLOWS)):
        return survey, None
    plans = [survey.plan_for(each) for each in flows]
    plan = next((each for each in plans if each.entry), plans[0])
    if plan.entry is None and name is None:
        crews_beside = [each for each in survey.definitions if opened.is_dir() or each.file == opened]
        defines_it = opened.is_dir() or plan.start == opened
        if crewai_settings(opened).get("type") != "flow" and (crews_beside or not defines_it):
            return survey, None
        if len(flows) > 1:
            raise LoadError(
                f"{opened} has {len(flows)} Flows, and no program that starts one: "
                f"{listed(each.name for each in flows)}. Choose with `name=`, or `--crew NAME` on the command line."
            )
    return survey, FlowPlan(plan, is_watched_thread=len(flows) == 1)


def load_crew_or_flow(opened: Path, name: str | None) -> Any:
    """Return a `LoadedFlow` if the entry point starts a Flow or `name` names one, and otherwise a `LoadedCrew`."""
    survey, flow_plan = plan_flow(opened, name)
    if flow_plan and (loaded := _load_by_plan(flow_plan, is_named=name is not None)):
        return loaded
    assert survey is not None
    flows = flow_classes(survey) if name is None else []
    return open_crew(opened, survey, name, _flows_not_shown_note(flows) if flows else None)


def _flows_not_shown_note(flows: list[Definition]) -> str:
    """Return a note on why a crew is shown and these Flows are not."""
    names = listed(each.name for each in flows)
    if not crewai_is(versions.FLOWS):
        return f"The Flow {names} is not shown: following a Flow needs CrewAI {versions.FLOWS.since} or later."
    return f"The Flow {names} is not shown: no program starts with it. Ask for it as {_PREFIX}{flows[0].name}."


def _load_by_plan(flow_plan: FlowPlan, *, is_named: bool) -> LoadedFlow | None:
    """Load the Flow through its entry point, or else directly. Return None if the program starts with a crew."""
    plan = flow_plan.plan
    if plan.entry is not None:
        try:
            wanted = plan.definition.name if is_named and plan.definition else None
            return _load(plan, plan.entry.file, partial(_run_entry_to_flow, plan.entry, wanted))
        except _StartsACrew:
            if not is_named:
                return None
        except LoadError as error:
            if not flow_plan.is_watched_thread:
                raise
            plan.notes.append(
                f"{plan.entry.file.name} did not reach its kickoff, so the Flow was built directly. {error}"
            )
    return _load(plan, plan.definition.file if plan.definition else flow_plan.start, flow_plan.construct)


def _load(plan: Plan, start: Path, get: Callable[[Attempt, Layout], Found]) -> LoadedFlow:
    """Run `get` from the file `start`, and return its Flow with the inputs and the loader's notes."""

    def adapted(attempt: Attempt, layout: Layout) -> Found:
        adapt_old_state(attempt)
        return get(attempt, layout)

    attempt, environment, found = attempt_until_found(plan, start, adapted)
    if isinstance(found, BaseException):
        explained = explain(found, attempt)
        raise explained from (explained.__cause__ if explained is found else found)
    flow, inputs = found
    remember_load(flow, LoadFacts(tuple(attempt.notes), tuple(attempt.stand_ins), attempt.is_partial))
    return LoadedFlow(flow, inputs, tuple(attempt.notes), environment)


def _run_entry_to_flow(entry: Entry, wanted: str | None, attempt: Attempt, layout: Layout) -> Found:
    """Run the entry point to its first kickoff, and return that Flow and its inputs. `wanted` is a class name."""
    run_to_kickoff(attempt, layout, entry)
    stop_point = attempt.stop_point
    if stop_point is None:
        raise attempt.swallowed or NoCrew(
            f"{attempt.project.place(entry.file)}: the code ran to its end and started no Flow."
        )
    if (
        stop_point.flow is None
        or not is_users_flow(stop_point.flow)
        or wanted not in (None, type(stop_point.flow).__name__)
    ):
        raise _StartsACrew
    return stop_point.flow, stop_point.inputs


def adapt_old_state(attempt: Attempt) -> None:
    """Patch Flows for this attempt, so that an `initial_state` class with no `id` field is accepted."""
    attempt.intercept(compat.NEW_FLOW_STATE, _create_state_with_id)


def _create_state_with_id(attempt: Attempt, create: Callable[[Any], Any], flow: Any) -> Any:
    """Create a Flow's state, first adding an `id` field to an `initial_state` class that lacks one.

    Several of CrewAI's own examples name such a class, which today's CrewAI refuses.
    """
    model = flow.initial_state
    if isinstance(model, type) and "id" not in getattr(model, "model_fields", ["id"]):
        attempt.stand_in(
            f"the state of {type(flow).__name__}",
            f"CrewAI refuses `initial_state = {model.__name__}`, which has no `id` field, so a real kickoff fails. "
            f"It was given one here. Drop that line and write `Flow[{model.__name__}]`.",
        )
        flow.initial_state = create_model(model.__name__, __base__=model, id=(str, "rehearsal"))
    return create(flow)


def _agent_project_as_flow(attempt: Attempt, root: Path) -> Flow[Any]:
    """Return a one-step Flow that sends the input `message` to the agent of a `crewai create agent` project."""
    if not compat.AGENT_PROJECTS:
        raise LoadError(f"{compat.AGENT_PROJECTS.complaint()} {compat.REMEDY}")
    agent = compat.LOAD_AGENT_PROJECT.get()(root)
    attempt.note("The project is one agent, so its first turn is shown. Its input is `message`.")

    def turn(self: Flow[Any]) -> Any:
        message = str(self.state.get("message", _STAND_IN_MESSAGE))
        return agent.handle_turn(message) if agent.conversational else agent.kickoff(message)

    members = {"__module__": __name__, "turn": start()(turn)}
    flow: Flow[Any] = new_class(root.name, (Flow,), exec_body=lambda namespace: namespace.update(members))()
    return flow
