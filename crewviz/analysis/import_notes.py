"""Says what an imported run came from, and what that source lacks."""

from __future__ import annotations

from crewviz.analysis.wording import listing
from crewviz.model.trace import Gap, Imported, Trace

_NOT_HELD: dict[Gap, str] = {
    "model names": "model names",
    "usage": "the provider's token counts",
    "answers": "the models' replies",
    "tool schemas": "tool schemas",
    "output schemas": "`response_format` schemas",
    "hidden calls": "some of CrewAI's hidden calls",
    "other calls": "any hidden calls or retries",
    "inputs": "the inputs",
    "routes": "the routers' labels",
    "state": "the Flow's state",
}
_OTHERS: dict[Gap, str] = {
    "steps": "It does not name the Flow's steps, so each kickoff is drawn as one.",
    "whole texts": "Some of its text was cut short.",
    "some calls": "Some calls are left out, since their spans hold no messages.",
    "some tasks": "Some of the crew's tasks are not in it: they were skipped, or their spans are missing.",
    "ending": "It holds only the tasks that ended, so a failure would not show.",
}


def import_caveat(imported: Imported) -> str:
    """Return sentences on what the source lacks, or "" if it lacks nothing that a run's figures depend on."""
    absent = listing((words for gap, words in _NOT_HELD.items() if gap in imported.lacks), most=len(_NOT_HELD))
    others = (sentence for gap, sentence in _OTHERS.items() if gap in imported.lacks)
    return " ".join([f"The source lacks {absent}." if absent else "", *others]).strip()


def import_note(imported: Imported) -> str:
    """Return the note that every imported run has."""
    return f"Imported from {imported.source}. Edges are found from the prompts' text, and callbacks are not seen."


def floor_reason(trace: Trace) -> str:
    """Return the sentence for a run of which part is missing."""
    why = "The source lacks part of the run" if trace.imported else "Some tools are stand-ins, or a Flow's loop was cut"
    return f"{why}, so every figure is a lower bound."


def hides_memory(trace: Trace) -> bool:
    """Return whether this is an import whose prompts may hold memories, with no sign of who saved them."""
    return trace.imported is not None and not trace.memory and not any(call.purpose == "memory" for call in trace.calls)
