"""The way that a run took through a Flow: each router's choices, the steps left out and the loops cut short."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from crewviz.analysis.wording import counted, listing
from crewviz.model.trace import Trace
from crewviz.render.sentence import Sentence, say
from crewviz.render.theme import shorten

_MOST_ALIKE = 3


@dataclass(frozen=True, slots=True)
class Turn:
    """One visit to a router."""

    taken: str
    is_steered: bool
    choices: dict[str, str]
    """For each label, the `routes` that take it at this visit, as JSON."""
    times: int = 1
    """More for a long stretch of visits that all took this label."""


@dataclass(frozen=True, slots=True)
class Routes:
    routers: dict[str, list[Turn]]
    never_ran: tuple[str, ...]
    cuts: tuple[Sentence, ...]

    @property
    def is_steered(self) -> bool:
        return any(turn.is_steered for turns in self.routers.values() for turn in turns)

    def sentence(self) -> Sentence:
        """For a picture with no controls."""
        told = Sentence()
        for name, turns in self.routers.items():
            told += say(
                "**{}** took {}.",
                name,
                listing((quoted(turn.taken) + f" × {turn.times}" * (turn.times > 1) for turn in turns), most=6),
            )
        if self.never_ran:
            told += say("Never ran: **{}**.", listing(self.never_ran, most=6))
        return sum(self.cuts, told)


def routes_of(trace: Trace) -> Routes | None:
    """None for a crew, and for a Flow that ran straight through."""
    routers: dict[str, list[Turn]] = {}
    for step in trace.steps:
        if step.route is not None:
            turns = routers.setdefault(step_name(trace, step.flow, step.name), [])
            before = [turn.taken for turn in turns[max(len(turns) - step.visit + 1, 0) :]]
            labels = dict.fromkeys([*trace.flows[step.flow].choices(step.name), step.route])
            choices = {label: json.dumps({step.name: [*before, label]}) for label in labels}
            turns.append(Turn(step.route, step.is_steered, choices))
    routers = {name: list(_condensed(turns)) for name, turns in routers.items()}
    ran = {step_name(trace, step.flow, step.name) for step in trace.steps}
    declared = (step_name(trace, index, step.name) for index, flow in enumerate(trace.flows) for step in flow.steps)
    never_ran = tuple(name for name in dict.fromkeys(declared) if name not in ran and trace.status != "running")
    cuts = tuple(
        say("The loop was cut after {} to **{}**, so the total is a floor.", counted(cut.visits, "visit"), cut.name)
        for cut in {cut.name: cut for cut in trace.cut_loops}.values()
    )
    return Routes(routers, never_ran, cuts) if routers or never_ran or cuts else None


def _condensed(turns: list[Turn]) -> Iterator[Turn]:
    for _, group in groupby(turns, key=lambda turn: turn.taken):
        alike = list(group)
        yield from alike if len(alike) <= _MOST_ALIKE else [replace(alike[0], times=len(alike))]


def step_name(trace: Trace, flow: int, name: str) -> str:
    """A nested Flow's steps carry its name."""
    return shorten(f"{trace.flows[flow].name}.{name}" if flow else name, 60)


def quoted(label: str) -> str:
    return f"“{shorten(label, 30)}”"
