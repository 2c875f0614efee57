"""`crewviz graph`: the task graph as a table, JSON or Mermaid."""

from __future__ import annotations

import json
import shutil
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from crewviz.analysis.graph import declared_graph
from crewviz.analysis.wording import quote
from crewviz.cli.arguments import rehearsal_options
from crewviz.cli.source import is_saved_run, open_run, read_outline
from crewviz.cli.terminal import ExitCode, printable, say, with_flags
from crewviz.model.outline import NodeId
from crewviz.render.mermaid import flowchart

if TYPE_CHECKING:
    from crewviz.analysis.graph import TaskGraph

_MOST_SOURCES_NAMED = 5
_PIPED_WIDTH = 160


def run_command(arguments: Namespace) -> ExitCode:
    """Print the task graph. The crew is rehearsed only if an option calls for that."""
    if is_saved_run(arguments) or arguments.rehearse or arguments.save or rehearsal_options(arguments):
        run = open_run(arguments)
        graph, notes = run.graph, run.notes
    else:
        outline, notes = read_outline(arguments)
        graph = declared_graph(outline)
    if arguments.format == "json":
        print(json.dumps({**_as_data(graph), "notes": notes}, indent=2))
        return ExitCode.OK
    if arguments.format == "mermaid":
        print(flowchart(graph), end="")
    elif graph.graph["process"] == "flow" and "steps" not in graph.graph:
        _print_steps(graph)
    else:
        _print_table(graph)
    sys.stdout.flush()
    for note in notes:
        say(f"Note: {with_flags(note)}")
    return ExitCode.OK


def _as_data(graph: TaskGraph) -> dict[str, Any]:
    """Return the graph as JSON data, in the layout that `networkx.node_link_graph` reads."""
    return {
        "directed": True,
        "multigraph": True,
        "graph": graph.graph,
        "nodes": [{"id": node, **attributes} for node, attributes in graph.nodes(data=True)],
        "edges": [{"source": source, "target": target, **edge} for source, target, edge in graph.edges(data=True)],
    }


def _print_steps(graph: TaskGraph) -> None:
    """Print a line for each step of a Flow that has not run, saying what starts the step."""
    width = max((len(str(node)) for node in graph), default=0)
    for node, step in graph.nodes(data=True):
        triggers = [
            f"{source} → {quote(edge['label'])}" if edge["kind"] == "route" else str(source)
            for source, _, edge in graph.in_edges(node, data=True)
        ]
        after = (" and " if step["condition"] == "and" else " or ").join(triggers)
        when = filter(None, [step["start"] and "start", after and f"after {after}"])
        print(
            printable(
                f"{node:<{width}}  {', and '.join(when) or 'never started'}{' (router)' if step['router'] else ''}"
            )
        )


def _print_table(graph: TaskGraph) -> None:
    """Print a row for each task: its agent, what it receives and uses, and its tokens if it ran."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    measured = "steps" in graph.graph or "input_tokens" in graph.nodes[0]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("#", justify="right")
    steps = graph.graph.get("steps")
    for heading in (*(["Step"] if steps else []), "Task", "Agent", "Receives", "Uses"):
        table.add_column(heading, overflow="fold")
    for heading in ("Tokens in", "Tokens out") if measured else ():
        table.add_column(heading, justify="right", no_wrap=True)
    for node, task in graph.nodes(data=True):
        if not task["outside"]:
            receives = "\n".join(_source_lines(graph, node)) or "nothing"
            cells = [
                str(int(node) + 1),
                _name(graph, node),
                " ".join(task["agent"].split()),
                receives,
                "\n".join(_feature_labels(task)),
            ]
            if steps:
                cells.insert(1, "" if task["step"] is None else _step_title(steps[task["step"]]))
            cells += [f"{task['input_tokens']:,}", f"{task['output_tokens']:,}"] if measured else []
            table.add_row(*(Text(printable(cell)) for cell in cells))
    if measured:
        totals = (
            sum(task.get(key, 0) for _, task in graph.nodes(data=True)) for key in ("input_tokens", "output_tokens")
        )
        table.add_row(
            "", *([""] if steps else []), "All tasks", "", "", "", *(f"{total:,}" for total in totals), style="bold"
        )
    Console(width=shutil.get_terminal_size((_PIPED_WIDTH, 24)).columns).print(table)


def _source_lines(graph: TaskGraph, node: NodeId) -> Iterator[str]:
    """Yield a line for each route by which other tasks' text reaches this task, naming those tasks."""
    edges = sorted(graph.in_edges(node, data=True), key=lambda edge: edge[2].get("order", 0))
    for kind in ("explicit", "implicit", "condition", "memory", "callback", "chain"):
        sources = [_name(graph, source) for source, _, edge in edges if edge["kind"] == kind]
        label = kind + ", inferred" * any(edge.get("inferred") for *_, edge in edges if edge["kind"] == kind)
        if kind == "implicit" and len(sources) > _MOST_SOURCES_NAMED:
            yield f"{label}: {len(sources)} earlier outputs"
        elif sources:
            yield f"{label}: {', '.join(sources)}"
    for via in dict.fromkeys(edge["via"] for _, _, edge in edges if edge["kind"] == "state"):
        yield f"{via}: {_tally(_name(graph, source) for source, _, edge in edges if edge.get('via') == via)}"


def _tally(names: Iterable[str]) -> str:
    """Join the distinct names with commas, and add a count to each name that repeats."""
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in Counter(names).items())


def _step_title(step: dict[str, Any]) -> str:
    """Return a step's name, with its visit number and its route where it has them."""
    visit = f", visit {step['visit']}" if step["visit"] > 1 else ""
    return f"{step['name']}{visit}" + ("" if step["route"] is None else f" → {quote(step['route'])}")


def _name(graph: TaskGraph, node: NodeId) -> str:
    """Return a task's name on one line, marked if the task is outside the crew."""
    task = graph.nodes[node]
    return " ".join(task["name"].split()) + (" (outside the crew)" if task["outside"] else "")


def _feature_labels(task: dict[str, Any]) -> Iterator[str]:
    """Yield a label for each feature that a task uses, such as memory or a guardrail, and for an unusual status."""
    flags = {"async_execution": "async", "conditional": "condition", "memory": "memory"}
    yield from (word for flag, word in flags.items() if task[flag])
    if task["output_model"]:
        yield f"model {task['output_model']}"
    yield from (f"guardrail {name}" for name in task["guardrails"])
    yield from (f"callback {name}" for name in task["callbacks"])
    if task.get("status", "completed") != "completed":
        yield f"({task['status'].replace('_', ' ')})"
