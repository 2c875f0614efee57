"""A task graph as a Mermaid flowchart, for a README or a pull request."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from crewviz.model.outline import NodeId

if TYPE_CHECKING:
    from crewviz.analysis.graph import TaskGraph

# Mermaid's default `maxEdges`, which a diagram cannot raise for itself.
_MOST_EDGES = 500
_ARROWS = {
    "explicit": "-->",
    "implicit": "-.->",
    "condition": "--o",
    "memory": "==>",
    "callback": "==>",
    "chain": "==>",
    "state": "==>",
    "route": "-.->",
}
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# Mermaid 11 acts on formulas, icons, line breaks and its own stand-ins even when they are escaped.
# An invisible word joiner breaks them up.
_ACTED_ON_ANYWAY = re.compile(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\\)(?=n)|(?<=ﬂ)(?=°)|(?<=¶)(?=ß)")
_SPECIAL = re.compile(
    r"""
    [!-+./:-@\[-^`{-~]                    # punctuation that Mermaid, Markdown, HTML or KaTeX may act on
    | (?<![^\W_])[-_] | [-_](?![^\W_])    # these two are harmless inside a word
    | \u2060                              # the word joiner, kept visible in the source
    | (?<=direction)[ ]                   # "direction TB" is obeyed even inside quotes
    """,
    re.VERBOSE,
)


def flowchart(graph: TaskGraph) -> str:
    ids = {node: f"t{node}" if isinstance(node, int) else f"x{place}" for place, node in enumerate(graph)}
    lines = [_node(ids[node], node, attributes) for node, attributes in graph.nodes(data=True)]
    if steps := graph.graph.get("steps"):
        lines = list(_under_steps(lines, [graph.nodes[node].get("step") for node in graph], steps))
    too_big = graph.number_of_edges() > _MOST_EDGES
    for target in graph:
        edges = _edges_into(graph, target, merge_implicit=too_big)
        lines += [f"{ids[source]} {_arrow(edge)} {ids[target]}" for source, edge in edges]
    return "flowchart LR\n" + "".join(f"    {line}\n" for line in lines)


def _under_steps(nodes: list[str], owners: list[Any], steps: list[Mapping[str, Any]]) -> Iterator[str]:
    yield from (node for node, owner in zip(nodes, owners, strict=True) if owner is None)
    for number, step in enumerate(steps):
        title = _escape(step["name"]) + (f", visit {step['visit']}" if step["visit"] > 1 else "")
        title += "" if step["route"] is None else f" → {_escape(step['route'])}"
        if own := [f"    {node}" for node, owner in zip(nodes, owners, strict=True) if owner == number]:
            yield from (f'subgraph s{number}["{title}"]', *own, "end")
        elif step["route"] is not None:
            yield f's{number}{{{{"{title}"}}}}'


def _node(node_id: str, node: NodeId, attributes: Mapping[str, Any]) -> str:
    traits = {"async_execution": "async", "conditional": "conditional", "outside": "outside the crew", "start": "start"}
    waits = ["waits for all"] if attributes.get("condition") == "and" else []
    marks = ", ".join([*(word for trait, word in traits.items() if attributes.get(trait)), *waits])
    rows = (_escape(str(attributes.get("name", ""))) or _escape(str(node)), _escape(str(attributes.get("agent") or "")))
    label = "<br>".join(row for row in (*rows, marks and f"({marks})") if row)
    if attributes.get("conditional") or attributes.get("router"):
        return f'{node_id}{{{{"{label}"}}}}'
    return f'{node_id}(["{label}"])' if attributes.get("outside") else f'{node_id}["{label}"]'


def _edges_into(graph: TaskGraph, target: NodeId, merge_implicit: bool) -> Iterator[tuple[NodeId, Mapping[str, Any]]]:
    """A task's edges in prompt order. Merged implicit edges leave from the last of their sources."""
    edges = [(source, edge) for source, _, edge in graph.in_edges(target, data=True)]
    edges.sort(key=lambda pair: pair[1].get("order", math.inf))
    implicit = [(source, edge) for source, edge in edges if edge.get("kind") == "implicit"]
    if merge_implicit and len(implicit) > 1:
        merged: dict[str, Any] = {"kind": "implicit", "merged": len(implicit)}
        if all("tokens" in edge for _, edge in implicit):
            merged["tokens"] = sum(edge["tokens"] for _, edge in implicit)
        yield implicit[-1][0], merged
        edges = [(source, edge) for source, edge in edges if edge.get("kind") != "implicit"]
    yield from edges


def _arrow(edge: Mapping[str, Any]) -> str:
    kind = edge.get("kind", "explicit")
    words = (
        [] if kind in ("explicit", "implicit", "listen") else [_escape(str(edge.get("via", edge.get("label", kind))))]
    )
    if edge.get("inferred"):
        words.append("inferred")
    if "merged" in edge:
        words.append(f"{edge['merged']} earlier outputs")
    if "tokens" in edge and kind != "condition":
        words.append(f"{edge['tokens']:,} token{'' if edge['tokens'] == 1 else 's'}")
    return _ARROWS.get(kind, "-->") + (f'|"{", ".join(words)}"|' if words else "")


def _escape(text: str) -> str:
    one_line = _UNSHOWABLE.sub("\N{REPLACEMENT CHARACTER}", " ".join(text.split()))
    return _SPECIAL.sub(lambda match: f"#{ord(match[0])};", _ACTED_ON_ANYWAY.sub("\N{WORD JOINER}", one_line))
