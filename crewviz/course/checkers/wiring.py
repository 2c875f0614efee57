"""Checkers for the exercises that are solved with `context`."""

from __future__ import annotations

from itertools import pairwise

from crewviz.api.checks import check
from crewviz.api.verbs import rehearse
from crewviz.course.checkers.reading import (
    context_mismatch,
    context_of,
    prompt_text,
    quoted_list,
    require_tasks,
    task_outline,
)
from crewviz.course.verdict import Verdict, correct, not_yet

_GATE_CODE = "The code for the farm gate is 4471."
_BUDGET = 12_000
_SECTION_TOKENS = 1_000
_SECTIONS = ("need", "site", "planting", "volunteers", "schools", "budget", "risks", "cover_letter")


def keep_a_secret(crew: object) -> Verdict:
    """Check that the leaflet task gets the route and the hazards, but not the research with the gate code."""
    names = ["research", "route", "hazards", "leaflet"]
    require_tasks(rehearse(crew), names)
    run = rehearse(crew, outputs={"research": _GATE_CODE})
    if miss := context_mismatch(run, "leaflet", ["route", "hazards"]):
        return not_yet(miss)
    if _GATE_CODE in prompt_text(run, "leaflet"):
        route = "memory" if run.task("leaflet").recalls else "the prompt's own text"
        return not_yet(f"The `context` is right, but the gate code still reaches “leaflet” through {route}.")
    return correct("The writer gets the route and the hazards. The research notes, and the gate code, stay behind.")


def make_a_chain(crew: object) -> Verdict:
    """Check that each task gets the output of the task before it, and no other."""
    run, names = rehearse(crew), ["flour", "recipe", "price", "label"]
    require_tasks(run, names)
    for previous, task in pairwise(names):
        if miss := context_mismatch(run, task, [previous]):
            return not_yet(miss)
    return correct("Each task gets the one before it and no more, whatever CrewAI's default may be.")


def fan_out_and_in(crew: object) -> Verdict:
    """Check that the brief reaches both async writers, and that the review gets their drafts, audio first."""
    run, branches = rehearse(crew), ["wall_text", "audio_guide"]
    require_tasks(run, ["brief", *branches, "review"])
    if serial := [name for name in branches if not task_outline(run, name).is_async]:
        return not_yet(f"Keep `async_execution=True` on {quoted_list(serial)}: the two should run side by side.")
    misses = [context_mismatch(run, name, ["brief"]) for name in branches]
    misses.append(context_mismatch(run, "review", branches[::-1], ordered=True))
    if miss := next(filter(None, misses), None):
        return not_yet(miss)
    return correct("The brief fans out to both writers, and their drafts fan in to the review, audio first.")


def meet_the_budget(crew: object) -> Verdict:
    """Check that the crew fits the input budget, while each section keeps the context that it needs."""
    run = rehearse(crew, output_tokens=_SECTION_TOKENS)
    require_tasks(run, _SECTIONS)
    needs = {name: ["need"] for name in _SECTIONS[1:]} | {
        "budget": ["need", "planting"],
        "cover_letter": ["need", "budget", "risks"],
    }
    for task, wanted in needs.items():
        got = context_of(run, task)
        if missing := [name for name in wanted if name not in got]:
            return not_yet(
                f"“{task}” no longer gets {quoted_list(missing)}, which it needs. It gets {quoted_list(got)}."
            )
    if run.input_tokens > _BUDGET:
        spare = {task: len(context_of(run, task)) - len(wanted) for task, wanted in needs.items()}
        worst = max(spare, key=spare.__getitem__)
        where = f"“{worst}” gets {quoted_list(context_of(run, worst))}, but needs only {quoted_list(needs[worst])}."
        why = where if spare[worst] else "The wiring is lean, so look for extra tasks, tools or memory."
        return not_yet(f"The crew takes {run.input_tokens:,} input tokens, and the budget is {_BUDGET:,}. {why}")
    return correct(f"{run.input_tokens:,} input tokens, and every section has what it needs.")


def mend_the_project(project: object) -> Verdict:
    """Check that the project on disk has no misspelt `context` key, the intended wiring and no warning."""
    run = rehearse(project)
    require_tasks(run, ["gather", "shortlist", "blurbs", "newsletter"])
    findings = [finding for finding in check(run) if finding.severity != "note"]
    if misspelt := run._trace.outline.misspelt_context:
        task, key = run.tasks[misspelt[-1].task].name, misspelt[-1].key
        return not_yet(f"The task file has `{key}` under “{task}”, and CrewAI ignores a key that it does not know.")
    if miss := context_mismatch(run, "blurbs", ["shortlist"]) or context_mismatch(run, "newsletter", ["blurbs"]):
        return not_yet(miss)
    if findings:
        return not_yet(f"The wiring is right, but `check` still objects: {findings[0].message}")
    return correct("The project on disk now passes what it was meant to, and `check` has no warning.")
