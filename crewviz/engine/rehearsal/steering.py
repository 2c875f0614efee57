"""Takes a rehearsed Flow along the routes that were asked for, ends its loops, and skips its people and stores."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from crewai import Flow

from crewviz.analysis.flow_routes import STEERED
from crewviz.analysis.wording import did_you_mean, listed
from crewviz.engine import compat
from crewviz.engine.capture.flow_log import FlowKickoff, FlowLog
from crewviz.engine.capture.flow_taps import flow_log, trigger_of
from crewviz.engine.capture.scope import Scope, current_scope
from crewviz.engine.patching.patch_registry import Layer
from crewviz.engine.patching.wrappers import around
from crewviz.engine.rehearsal.setup import rehearsal_taps
from crewviz.model.errors import InputError
from crewviz.model.flow import CutLoop, FlowOutline
from crewviz.model.flow_capture import LoopCut

tap = rehearsal_taps()


class Steering:
    """The routes that the user chose for a rehearsed Flow, and the most visits allowed to a step in a loop."""

    def __init__(self, routes: Mapping[str, Sequence[str]], max_visits: int) -> None:
        self._routes, self._max_visits = routes, max_visits

    def check(self, outlines: Sequence[FlowOutline], *, knows_all: bool) -> None:
        """Raise `InputError` for a chosen label that its router cannot take, and with `knows_all` an unknown router.

        A nested Flow's routers are known only once it has been kicked off.
        """
        routers = {step.name: outline for outline in outlines for step in outline.steps if step.is_router}
        for name, labels in self._routes.items():
            if name not in routers:
                if knows_all:
                    raise InputError(
                        f"routes names {name!r}, which is no router of this Flow. {did_you_mean(name, routers)}"
                        f"Its routers: {listed(routers)}."
                    )
                continue
            outline = routers[name]
            for label in labels:
                if label not in outline.step(name).labels and not outline.listeners(label):
                    raise InputError(
                        f"routes gives {name!r} the label {label!r}, which it does not return and no step listens "
                        f"for. {did_you_mean(label, outline.choices(name))}Its labels: {listed(outline.choices(name))}."
                    )

    def route(self, router: str, visit: int) -> str | None:
        """Return the label chosen for this visit to a router, or None. The last label serves all later visits."""
        labels = self._routes.get(router)
        return labels[min(visit, len(labels)) - 1] if labels else None

    def ends_loop_at(self, flow_kickoff: FlowKickoff, name: str) -> bool:
        """Return whether a step has had its most visits and lies on a loop, so that it must not run again.

        A step that many others trigger is visited often, and is in no loop.
        """
        if flow_kickoff.visits[name] < self._max_visits:
            return False
        reached = [name]
        for step in reached:
            following = {
                each.name
                for event in (step, *flow_kickoff.routes.get(step, ()))
                for each in flow_kickoff.outline.listeners(event)
            }
            if name in following:
                return True
            reached += following.difference(reached)
        return False


def _current_steering() -> tuple[Scope, Steering] | None:
    """Return the current scope and its `Steering` if the running code is a rehearsed Flow's own, or else None."""
    scope = current_scope()
    return (scope, scope.log.steering) if scope and isinstance(scope.log, FlowLog) and scope.log.steering else None


async def _take_route(
    steered: tuple[Scope, Steering], run: Callable[..., Any], flow: Any, name: str, /, *args: Any, **kwargs: Any
) -> Any:
    """Run a step, and if it is a router with a chosen route, return that label in place of its own.

    The router's own code still runs, since it may call a model or change the state.
    """
    scope, steering = steered
    returned, log = await run(flow, name, *args, **kwargs), flow_log(scope)
    step = None if scope.step is None else log.steps[scope.step]
    if step is None or step.flow_kickoff.flow is not flow or not step.flow_kickoff.outline.step(name).is_router:
        return returned
    if (label := steering.route(name, step.visit)) is None:
        return returned
    step.is_steered = True
    log.note(f"routes chose for {name}. {STEERED}")
    return _as_result(flow, label, returned)


async def _end_loop(
    steered: tuple[Scope, Steering], run: Callable[..., Any], flow: Any, name: str, /, *args: Any, **kwargs: Any
) -> Any:
    """Run a step, unless it has reached the limit on visits. Then log that its loop was cut, and skip it."""
    scope, steering = steered
    log = flow_log(scope)
    if (flow_kickoff := log.kickoff_of(flow)) is None or not steering.ends_loop_at(flow_kickoff, name):
        return await run(flow, name, *args, **kwargs)
    log.add(LoopCut(CutLoop(str(name), flow_kickoff.visits[name], trigger_of(log, flow_kickoff, name))))
    return _as_result(flow, None, (None, None))


def _as_result(flow: Any, route: str | None, returned: Any) -> Any:
    """Return a route label in the form in which this version of CrewAI expects a step's result."""
    if compat.steps_return_an_event():
        return route, *returned[1:]
    # Older versions take a router's label from the end of this list, whatever was returned.
    compat.OLD_STEP_RESULTS.of(flow, []).append(route)
    return route


tap.append(around(compat.RUN_STEP, _current_steering, _take_route, Layer.REPLACE, async_body=_take_route))
tap += [
    around(target, _current_steering, _end_loop, Layer.REPLACE, async_body=_end_loop) for target in compat.START_STEP
]


@tap(compat.PERSIST_STATE)
def skip_saving(scope: Scope, /, *args: Any, **kwargs: Any) -> None:
    """Skip the save that `@persist` makes, and add a note that says so."""
    scope.log.note("The state was neither saved to the store of @persist nor read from it.")


@tap(compat.FLOW_TRACE_LISTENER)
def skip_trace_listener(scope: Scope, /, *args: Any, **kwargs: Any) -> SimpleNamespace:
    """Return an inert object in place of the Flow's trace listener."""
    # Older versions also ask who owns the batch of traces, and send it if a Flow does.
    return SimpleNamespace(setup_listeners=lambda bus: None, batch_manager=SimpleNamespace(batch_owner_type=None))


@tap(compat.FEEDBACK_PROVIDER)
def skip_feedback_provider(scope: Scope, /, *args: Any, **kwargs: Any) -> None:
    """Give the Flow no feedback provider, since one may post the question to a service or pause the Flow."""


@tap(compat.ASK_FOR_FEEDBACK)
def give_no_feedback(scope: Scope, /, *args: Any, **kwargs: Any) -> str:
    """Answer a request for human feedback with an empty string, so that the step takes its default outcome."""
    scope.log.note("Nobody was asked for feedback, so each such step took its default outcome. Choose with routes.")
    return ""


@tap((Flow, "ask"))
def answer_question(scope: Scope, flow: Any, message: str, *args: Any, **kwargs: Any) -> str:
    """Answer `Flow.ask` with the stand-in ‹answer›, and add a note that says so."""
    scope.log.note("Nobody was asked the Flow's questions, so each got a stand-in such as ‹answer›.")
    return "‹answer›"
