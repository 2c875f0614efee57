"""Holds an import to crewviz's own recording of the same run."""

import json
from collections import Counter


def ran(run):
    """The positions of the tasks that were put to an agent, in an order that no race changes."""
    positions = [position for position, task in enumerate(run.tasks) if task.calls]
    return sorted(
        positions, key=lambda position: repr([each[:2] for each in prompts(run.tasks[position].calls, ("task",))])
    )


def prompts(calls, only=None):
    """Each call's purpose, messages, model and usage."""
    kept = [call for call in calls if only is None or call.purpose in only]
    # Memory saves in threads of its own, in any order.
    kept.sort(key=lambda call: repr(call.messages) if call.purpose == "memory" else "")
    return [(call.purpose, [_plain(message) for message in call.messages], call.model, call.usage) for call in kept]


def _plain(message):
    """Some tracers write a tool's arguments anew, which changes their spacing."""
    calls = (each["function"] for each in message.get("tool_calls", ()))
    asked = [(call["name"], json.loads(call["arguments"])) for call in calls]
    if message["role"] == "user" and message["content"].startswith("System: "):
        # CrewAI's events come before its client turns the system message into this, for a model that takes none.
        message = {"role": "system", "content": message["content"].removeprefix("System: ")}
    return message["role"], message["content"], message.get("tool_call_id"), asked


def edges(run, kinds=("explicit", "implicit", "state", "memory")):
    """The edges that carried text, between the tasks' places in `ran`. An import cannot name a task from outside."""
    place = {position: number for number, position in enumerate(ran(run))}
    found = Counter(
        (place[source], place[target], "context" if "order" in edge else edge["kind"])
        for source, target, edge in run.graph.edges(data=True)
        if edge["kind"] in kinds and edge["tokens"] and source in place
    )
    return sorted(key for key in found for _ in range(found[key] if key[2] == "context" else 1))


def attributed(runs):
    """The share of the runs' tokens whose origin is known."""
    segments = [segment for run in runs for call in run.calls for segment in call.segments]
    unknown = (
        each.tokens for each in segments if each.kind == "unknown" or (each.kind, each.source) == ("context", None)
    )
    return 1 - sum(unknown) / sum(segment.tokens for segment in segments)


def assert_same_run(imported, recorded):
    """Prompts, purposes, edges, outputs and usage are the recording's, but for what the import says that it lacks."""
    lacks = imported._trace.imported.lacks
    only = ("task", "tool_round", "retry", "delegation") if "hidden calls" in lacks else None
    assert imported.status == recorded.status
    assert len(ran(imported)) == len(ran(recorded))
    pairs = [
        (imported.tasks[ours], recorded.tasks[theirs])
        for ours, theirs in zip(ran(imported), ran(recorded), strict=True)
    ]
    for ours, theirs in pairs:
        assert prompts(ours.calls, only) == prompts(theirs.calls, only)
        assert ours.status == theirs.status
    kinds = ("explicit", "implicit", "state", *(["memory"] if only is None else []))
    assert edges(imported, kinds) == edges(recorded, kinds)
    if only is None:
        assert prompts(imported._trace.crew_calls) == prompts(recorded._trace.crew_calls)
        assert imported.cost() == recorded.cost()


def shape(run):
    """What a run shows of its crew, apart from the prompts."""
    outline = run._trace.outline
    tasks = [
        (task.name, task.description, outline.role_of(at), task.is_async, task.tools, task.output_model, done.output)
        for at, (task, done) in enumerate(zip(outline.tasks, run.tasks, strict=True))
    ]
    kinds = sorted((source, target, kind) for source, target, kind in run.graph.edges(data="kind"))
    return outline.name, outline.process, tasks, kinds
