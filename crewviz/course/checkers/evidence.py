"""The checker for the exercise that wires a crew by what a real model's trial showed."""

from __future__ import annotations

from crewviz.api.verbs import rehearse
from crewviz.course.checkers.reading import context_mismatch, context_of, quoted_list, require_tasks
from crewviz.course.verdict import Verdict, correct, not_yet
from crewviz.course.workspace import bike_shop_trial


def cut_by_the_evidence(crew: object) -> Verdict:
    """Check that the message gets every source but those that the shipped trial found it safe to cut."""
    trial, run = bike_shop_trial(), rehearse(crew)
    names = [task.name for task in trial.run.tasks]
    require_tasks(run, names)
    got = context_of(run, "message")
    results = {names[each.source]: each for each in trial.results if isinstance(each.source, int)}
    kept = [source for source, result in results.items() if not result.is_cut]
    for source in kept:
        if source not in got:
            result = results[source]
            return not_yet(
                f"“message” no longer gets “{source}”, and the trial says `{result.verdict}`. {result.message}"
            )
    if idle := [source for source in got if source in results and source not in kept]:
        return not_yet(f"“message” still gets “{idle[0]}”, which the trial cut. {results[idle[0]].message}")
    if miss := context_mismatch(run, "message", kept, ordered=True):
        return not_yet(f"{miss} The trial tested that prompt, and no other.")
    return correct(f"“message” gets {quoted_list(kept)}: the very prompt that the trial tested on the real model.")
