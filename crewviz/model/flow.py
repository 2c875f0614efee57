"""What a Flow declares, and what a run of one adds to its tasks: its steps, and the text that state holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

StepStatus = Literal["running", "completed", "failed", "cancelled"]
KickoffKind = Literal["crew", "agent", "call"]
VARIABLE = "a variable"
"""The `via` of text that neither a field of the state nor an argument carried."""


@dataclass(frozen=True, slots=True)
class StepOutline:
    """A method of a Flow, as its decorators and its code show it."""

    name: str
    is_start: bool = False
    triggers: tuple[str, ...] = ()
    """The steps and labels that it listens for."""
    needs_all: bool = False
    """Whether its condition has an `and_`. Otherwise any one trigger starts it."""
    is_router: bool = False
    labels: tuple[str, ...] = ()
    """Those that a router declares, or visibly returns."""
    has_other_labels: bool = False
    """Whether it also returns something that cannot be read from its code."""
    asks_a_person: bool = False
    argument: str | None = None
    """The name of the parameter that takes its trigger's result."""
    uses_argument: bool = False
    """Whether it does more with that than compare or print it."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    """With `reads`, the fields of the state that its code names."""
    reads_any: bool = False
    """Whether it hands the whole state on, or its code could not be read."""
    may_fan_out: bool = False
    """Whether its code has a kickoff inside a loop or an inner function."""
    trigger_groups: tuple[tuple[str, ...], ...] = ()
    """With `needs_all`, the groups of triggers of which any one, once whole, starts it."""
    model_calls: int = 0
    """How many places in its code can be seen to call a model, apart from those that handle an error."""
    calls_steps: tuple[str, ...] = ()
    """The other steps that its code uses as plain methods."""

    def conditions(self) -> tuple[tuple[str, ...], ...]:
        """Return the groups of triggers of which any one, once whole, starts it."""
        return self.trigger_groups or tuple((trigger,) for trigger in self.triggers)


@dataclass(frozen=True, slots=True)
class FlowOutline:
    """What a Flow declares: its name and its steps."""

    name: str
    steps: tuple[StepOutline, ...]

    def step(self, name: str) -> StepOutline:
        """Return the step of this name. An unknown name gets a blank step that may read the whole state."""
        return next((step for step in self.steps if step.name == name), StepOutline(name, reads_any=True))

    def listeners(self, trigger: str) -> tuple[StepOutline, ...]:
        """Return the steps that listen for this step or label."""
        return tuple(step for step in self.steps if trigger in step.triggers)

    def choices(self, router: str) -> tuple[str, ...]:
        """Return the labels that this router could be made to take."""
        step, given = self.step(router), {label for each in self.steps for label in (each.name, *each.labels)}
        unexplained = (trigger for each in self.steps for trigger in each.triggers if trigger not in given)
        return tuple(dict.fromkeys([*step.labels, *(unexplained if step.has_other_labels else ())]))


@dataclass(frozen=True, slots=True, repr=False)
class Step:
    """One visit to a step of a Flow."""

    name: str
    visit: int = 1
    """From 1, counted within one kickoff of its Flow."""
    tasks: tuple[int, ...] = ()
    """The positions of the tasks that it ran itself. Those of a nested Flow are under that Flow's steps."""
    route: str | None = None
    """The label that a router returned."""
    is_steered: bool = False
    """Whether a rehearsal's `routes` chose that label."""
    status: StepStatus = "completed"
    error: str | None = None
    """With its file and line."""
    flow: int = 0
    """Its Flow's index in `Trace.flows`."""
    parent: int | None = None
    """In a nested Flow, the step that kicked that Flow off."""
    trigger: int | None = None
    """The step whose result or label started it. For an `and_`, the last to finish."""
    only_returns: bool = False
    """Whether it returned text that the state does not hold."""

    def __repr__(self) -> str:
        route = "" if self.route is None else f", route {self.route!r}"
        return f"<Step {self.name!r} visit {self.visit}: {len(self.tasks)} tasks{route}>"


@dataclass(frozen=True, slots=True)
class StateWrite:
    """Text from one task's answer, saved in a field of the state."""

    task: int
    via: str
    """The field, as `state.draft`."""
    step: int | None
    """The step that saved it."""
    tokens: int
    reached_a_prompt: bool


@dataclass(frozen=True, slots=True)
class LeftOver:
    """Text that an earlier kickoff of the same Flow object left in its state."""

    via: str
    text: str


@dataclass(frozen=True, slots=True)
class CutLoop:
    """A step that a rehearsal did not start again, because it had had `max_visits`."""

    name: str
    visits: int
    after: int | None = None
    """The step that would have started it."""
