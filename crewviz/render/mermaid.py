"""A task graph as a Mermaid flowchart, for a README or a pull request."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from crewviz.model.outline import NodeId
from crewviz.render.theme import shorten

if TYPE_CHECKING:
    from crewviz.analysis.graph import TaskGraph

# Mermaid's default `maxEdges` and `maxTextSize`, which a diagram cannot raise for itself.
_MOST_EDGES, _MOST_CHARACTERS = 500, 50_000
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
_EVERY_KIND = (*_ARROWS, "listen")
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# Mermaid 11 acts on formulas, icons, line breaks and its own escape codes even when they are escaped.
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
    """Return a graph as Mermaid text, in as much detail as Mermaid's size limits allow.

    To make it fit, edges are merged first, then names are cut, and last the later tasks are left out.
    """
    for merged, longest_name in (((), None), (("implicit",), None), (_EVERY_KIND, None), (_EVERY_KIND, 24)):
        if text := _flowchart_if_it_fits(graph, merged, longest_name):
            return text
    kept, nodes = min(len(graph), _MOST_EDGES), list(graph)
    while not (text := _flowchart_if_it_fits(graph.subgraph(nodes[:kept]), _EVERY_KIND, 24, len(graph) - kept)):
        kept = kept * 9 // 10
    return text


def _flowchart_if_it_fits(
    graph: TaskGraph, merged: Container[str], longest_name: int | None, left_out: int = 0
) -> str | None:
    """Return the flowchart with the `merged` kinds of edge merged, or None if it exceeds Mermaid's limits."""
    ids = {node: f"t{node}" if isinstance(node, int) else f"x{place}" for place, node in enumerate(graph)}
    edges = list(
        islice(((*each, target) for target in graph for each in _edges_into(graph, target, merged)), _MOST_EDGES + 1)
    )
    if len(edges) > _MOST_EDGES:
        return None
    lines = [_node_line(ids[node], node, attributes, longest_name) for node, attributes in graph.nodes(data=True)]
    if steps := graph.graph.get("steps"):
        owners = [graph.nodes[node].get("step") for node in graph]
        shown = steps[: max(filter(None, owners), default=0) + 1] if left_out or longest_name else steps
        lines = list(_group_by_step(lines, owners, shown))
    lines += [f"{ids[source]} {_arrow(edge)} {ids[target]}" for source, edge, target in edges]
    lines += [f'rest["and {left_out:,} more, too many for Mermaid"]'] * bool(left_out)
    text = "flowchart LR\n" + "".join(f"    {line}\n" for line in lines)
    # Mermaid counts as JavaScript does.
    return text if len(text.encode("utf-16-le")) // 2 <= _MOST_CHARACTERS else None


def _group_by_step(nodes: list[str], owners: list[Any], steps: list[Mapping[str, Any]]) -> Iterator[str]:
    """Yield the nodes' lines, with each wrapped in a subgraph for the Flow step that owns it."""
    yield from (node for node, owner in zip(nodes, owners, strict=True) if owner is None)
    for number, step in enumerate(steps):
        title = _escape(step["name"]) + (f", visit {step['visit']}" if step["visit"] > 1 else "")
        title += "" if step["route"] is None else f" → {_escape(step['route'])}"
        if own := [f"    {node}" for node, owner in zip(nodes, owners, strict=True) if owner == number]:
            yield from (f'subgraph s{number}["{title}"]', *own, "end")
        elif step["route"] is not None:
            yield f's{number}{{{{"{title}"}}}}'


def _node_line(node_id: str, node: NodeId, attributes: Mapping[str, Any], longest: int | None) -> str:
    """Return the Mermaid line that declares a node. `longest` limits its name, and drops its agent."""
    traits = {"async_execution": "async", "conditional": "conditional", "outside": "outside the crew", "start": "start"}
    waits = ["waits for all"] if attributes.get("condition") == "and" else []
    marks = ", ".join([*(word for trait, word in traits.items() if attributes.get(trait)), *waits])
    name, agent = (str(attributes.get(key) or "") for key in ("name", "agent"))
    rows = (
        [_escape(name) or _escape(str(node)), _escape(agent)]
        if longest is None
        else [_escape(shorten(name or str(node), longest))]
    )
    label = "<br>".join(row for row in (*rows, marks and f"({marks})") if row)
    if attributes.get("conditional") or attributes.get("router"):
        return f'{node_id}{{{{"{label}"}}}}'
    return f'{node_id}(["{label}"])' if attributes.get("outside") else f'{node_id}["{label}"]'


def _edges_into(graph: TaskGraph, target: NodeId, merged: Container[str]) -> Iterator[tuple[NodeId, Mapping[str, Any]]]:
    """Yield the source and attributes of each edge into a task, in prompt order.

    Edges of a kind that is in `merged` become one, which leaves from the last of their sources.
    """
    edges = [(source, edge) for source, _, edge in graph.in_edges(target, data=True)]
    edges.sort(key=lambda pair: pair[1].get("order", math.inf))
    groups: dict[object, list[tuple[NodeId, Mapping[str, Any]]]] = {}
    for at, (source, edge) in enumerate(edges):
        kind = edge.get("kind", "explicit")
        groups.setdefault(kind if kind in merged else at, []).append((source, edge))
    for kind, group in groups.items():
        if len(group) == 1:
            yield group[0]
        else:
            has_tokens = all("tokens" in each for _, each in group)
            tokens = {"tokens": sum(each["tokens"] for _, each in group)} if has_tokens else {}
            yield group[-1][0], {"kind": kind, "merged": len(group), **tokens}


def _arrow(edge: Mapping[str, Any]) -> str:
    """Return the Mermaid arrow for an edge, with its label."""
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
    """Return text as one line that Mermaid shows as typed."""
    one_line = _UNSHOWABLE.sub("\N{REPLACEMENT CHARACTER}", " ".join(text.split()))
    return _SPECIAL.sub(lambda match: f"#{ord(match[0])};", _ACTED_ON_ANYWAY.sub("\N{WORD JOINER}", one_line))
