"""The task graph as Mermaid text."""

from __future__ import annotations

import os

from crewviz.api.run import Run
from crewviz.api.run_files import load_run
from crewviz.api.verbs import build_graph
from crewviz.model.run_file import is_run_file
from crewviz.render.mermaid import flowchart


def to_mermaid(crew_or_run_or_graph: object) -> str:
    """Return a Mermaid flowchart of a crew's wiring, of the edges and tokens seen in a run, or of either one's graph.

    Nothing is kicked off. Explicit edges are solid and implicit ones dotted.

    >>> print(crewviz.to_mermaid(crew), end="")
    flowchart LR
        t0["research<br>Guide"]
        t1["draft<br>Guide"]
        t2["edit<br>Guide"]
        t0 -.-> t1
        t0 -.-> t2
        t1 -.-> t2
    """
    import networkx as nx

    source = crew_or_run_or_graph
    if isinstance(source, nx.DiGraph):
        return flowchart(nx.MultiDiGraph(source))
    if isinstance(source, str | os.PathLike) and is_run_file(source):
        source = load_run(source)
    return flowchart(source.graph if isinstance(source, Run) else build_graph(source))
