"""What a rehearsal of a given crew leaves out or assumes, as far as its outline tells."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from crewviz.analysis.context_rule import parallel_batches
from crewviz.analysis.versions import BUSY_AGENT_RAISES
from crewviz.analysis.wording import listing
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.rehearsal.scripting.turns import Delegate, Turn
from crewviz.model.outline import CrewOutline

_NAMES_LISTED = 6


def notes_for(
    outline: CrewOutline,
    turns: Mapping[int, Sequence[Turn]],
    *,
    run_callbacks: bool,
    replayed: Collection[int] = (),
    delegating: bool = False,
) -> Iterator[str]:
    """Yield the notes that tell the user what a rehearsal of this crew leaves out or assumes."""
    tasks = outline.tasks
    if not run_callbacks:
        functions = [*outline.functions, *(function for task in tasks for function in task.functions)]
        if names := [f"{f.name} ({f.kind.replace('_', ' ')})" for f in functions if not f.judged_by_model]:
            yield f"Not run: {few_names(names)}. Pass run_callbacks=True to run your functions."
            if any(tasks[position].functions for position in replayed):
                yield "Their verdicts, and their changes to answers, are those of the earlier run."
        if names := [task.name for place, task in enumerate(tasks) if task.conditional and place not in replayed]:
            yield f"Conditional tasks were assumed to run: {few_names(names)}."
    if files := [task.output_file for task in tasks if task.output_file]:
        yield f"No output_file was written: {few_names(files)}."
    delegates = delegating or any(isinstance(turn, Delegate) for script in turns.values() for turn in script)
    if outline.process == "hierarchical" and not delegates:
        yield "The manager answered each task itself. Set tool_calls to see what a coworker is told."
    for batch in parallel_batches(tasks) if crewai_is(BUSY_AGENT_RAISES) else ():
        load = Counter(tasks[position].agent for position in batch)
        if names := [tasks[position].name for position in batch if load[tasks[position].agent] > 1]:
            yield (
                "Async tasks that share an agent took turns here, but a real kickoff fails on them: "
                f"{few_names(names)}."
            )


def few_names(names: Iterable[str]) -> str:
    """Join the first few distinct names into a phrase for a note."""
    return listing(dict.fromkeys(names), _NAMES_LISTED)
