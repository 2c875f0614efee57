"""The quiz's cards and questions. The answers are read from the prompts of a run, never from a rule."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from crewviz.analysis.context_rule import context_sources, unset_means
from crewviz.analysis.graph import EdgeKind, GraphEdge, edges_into
from crewviz.model.outline import NodeId, TaskOutline
from crewviz.model.trace import Trace
from crewviz.render.sentence import Sentence, say
from crewviz.render.state import vias_of
from crewviz.render.task_labels import TaskLabels, lone_call
from crewviz.render.theme import shorten

_LONGEST_NAME = 40
_MOST_NAMED = 4


@dataclass(frozen=True)
class Card:
    """A task as the quiz shows it: only what the task's code declares."""

    number: str
    name: str
    colour: str
    context: str
    traits: tuple[str, ...]


@dataclass(frozen=True)
class Arrival:
    """Text from one card that reached the prompt in question, by one route."""

    source: int
    route: EdgeKind
    tokens: int


@dataclass(frozen=True)
class Question:
    """A question about one task, with its answer. `target` and each arrival's `source` are positions of cards."""

    target: int
    arrivals: tuple[Arrival, ...]
    explanation: Sentence


def build_cards(trace: Trace) -> list[Card]:
    """Return the quiz's cards: first the context tasks from outside the crew, then the crew's own tasks."""
    cast = TaskLabels(trace)
    return [_card(trace, cast, node) for node in _card_nodes(trace, cast)]


def build_questions(trace: Trace) -> list[Question]:
    """Return a question for each task that sent a prompt and has a card before it. A fan-out gets one question."""
    cast = TaskLabels(trace)
    places = {node: place for place, node in enumerate(_card_nodes(trace, cast))}
    questions = []
    for position, task in enumerate(trace.tasks):
        if task.first_prompt is None or not places.get(position):
            continue
        edges = [edge for member in cast.fan_outs.get(position, [position]) for edge in edges_into(trace, member)]
        tokens: Counter[tuple[NodeId, EdgeKind]] = Counter()
        for edge in edges:
            if edge.tokens and (source := cast.lead(edge.source)) != position:
                tokens[source, edge.kind] += edge.tokens
        arrivals = tuple(Arrival(places[source], route, count) for (source, route), count in tokens.items())
        explanation = _explain_context(trace, position, list(tokens)) + _explain_state(trace, cast, edges)
        questions.append(Question(places[position], arrivals, explanation))
    return questions


def _card_nodes(trace: Trace, cast: TaskLabels) -> list[NodeId]:
    """Return the graph nodes that get a card, in order. A fan-out's first task stands for all of its tasks."""
    return [*(task.id for task in trace.outline.outside), *dict.fromkeys(map(cast.lead, range(len(trace.tasks))))]


def _card(trace: Trace, cast: TaskLabels, node: NodeId) -> Card:
    """Build the card for one task."""
    name = shorten(trace.outline.node_name(node), _LONGEST_NAME)
    if isinstance(node, str):
        return Card("–", name, cast.colour(node), "not in the crew", ())
    task, run = trace.outline.tasks[node], trace.tasks[node]
    traits = [f"× {len(cast.fan_outs[node])}"] if node in cast.fan_outs else []
    if run.step is not None:
        step = trace.steps[run.step]
        traits += [f"in {shorten(step.name, _LONGEST_NAME)}", *[f"visit {step.visit}"] * (step.visit > 1)]
    traits += ["async"] * task.is_async + ["conditional"] * task.conditional + ["memory"] * task.memory
    traits += dict.fromkeys(each.kind for each in task.functions if each.kind in ("callback", "guardrail"))
    traits += [run.status.replace("_", " ")] * (run.status != "completed")
    setting = lone_call(trace, node) or _context_setting(trace, task)
    return Card(str(node + 1), name, cast.colour(node), setting, tuple(traits))


def _explain_state(trace: Trace, cast: TaskLabels, edges: list[GraphEdge]) -> Sentence:
    """Return a sentence on the text that these edges carry through a Flow's state. It is empty if they carry none."""
    carried = [edge for edge in edges if edge.kind == "state"]
    if not carried:
        return Sentence()
    writers = _names(trace, list(dict.fromkeys(cast.lead(edge.source) for edge in carried)))
    ending = ", to judge by matching words." if carried[0].inferred else "."
    return say("Its step passes in text from **{}**, through `{}`" + ending, writers, vias_of(carried))


def _context_setting(trace: Trace, task: TaskOutline) -> str:
    """Return a task's `context` argument as it was typed, such as "context=[research]"."""
    if task.context_mode == "explicit":
        return f"context=[{_names(trace, list(task.context))}]"
    return "context unset" if task.context_mode == "all_prior" else f"context={None if task.context_is_none else []}"


def _names(trace: Trace, nodes: list[NodeId]) -> str:
    """Join the shortened names of the first few tasks, and count the rest."""
    names = [shorten(trace.outline.node_name(node), 20) for node in nodes[:_MOST_NAMED]]
    return ", ".join(names) + (f" and {len(nodes) - _MOST_NAMED} more" if len(nodes) > _MOST_NAMED else "")


def _explain_context(trace: Trace, position: int, arrived: list[tuple[NodeId, EdgeKind]]) -> Sentence:
    """Return the sentences that say why the task at `position` received text from the sources in `arrived`."""
    task = trace.outline.tasks[position]
    name, expected = shorten(task.name, _LONGEST_NAME), list(task.context)
    if call := lone_call(trace, position):
        sentence = say("**{}** comes from `{}`, which has no `context`.", name, call)
    elif trace.flows and position == task.crew_start and not expected:
        sentence = say("**{}** is first in its crew, and `context` never reaches outside a crew.", name)
    elif task.context_mode == "explicit":
        sentence = say("**{}** lists its `context`, and a list passes on those outputs and no others.", name)
    elif task.context_mode == "none":
        sentence = say("**{}** has `context` set to `[]` or `None`. Both mean that no output is pasted in.", name)
    elif task.is_async:
        sentence = say("**{}** is async, and for an async task an unset `context` means nothing at all.", name)
    else:
        tasks = trace.outline.tasks
        sentence = say("**{}** leaves `context` unset, which means {}.", name, unset_means(tasks, position))
        expected = list(context_sources(tasks, position))
    pasted = {source for source, route in arrived if route in ("explicit", "implicit")}
    if absent := [source for source in dict.fromkeys(expected) if source not in pasted]:
        plans = task.agent is not None and trace.outline.agents[task.agent].planning
        why = "an agent that plans does not see its context" if plans else "there was no output to pass"
        sentence += say("Nothing came from **{}**: {}.", _names(trace, absent), why)
    for route, wording in (
        ("memory", "Memory brought in"),
        ("callback", "A callback added"),
        ("chain", "`auto_chain` brought in"),
    ):
        if sources := [source for source, by in arrived if by == route]:
            sentence += say(wording + " text from **{}**, whatever `context` says.", _names(trace, sources))
    return sentence
