"""Holds a learner's own engine against the real one, on generated crews."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from crewviz.api.verbs import record
from crewviz.course.judges.difference import difference_figure, setting
from crewviz.course.judges.generated import CREWS, INPUTS, Case, Step, cases, policy, tasks_of
from crewviz.course.judges.reading import listed
from crewviz.course.verdict import Verdict, correct, not_tried, not_yet
from crewviz.model.errors import InputError, RunFailed

_UNKNOWN_PLACEHOLDER = "Plan the trip to {village}."


def interpolate(function: Any) -> Verdict:
    if _call(function, "Plan the trip.", dict(INPUTS)) in (..., None):
        return not_tried("`interpolate` returns nothing yet.")
    pairs = [pair for case in cases() for pair in zip(case.steps, case.told, strict=True)]
    for step, told in pairs:
        text = _call(function, step.description, dict(INPUTS))
        if text != told.description:
            texts = {"CrewAI": told.description, "Your function": str(text)}
            return Verdict("not yet", f"You and CrewAI fill “{step.description}” differently.", texts)
    if _crewai_refuses(_UNKNOWN_PLACEHOLDER):
        try:
            text = function(_UNKNOWN_PLACEHOLDER, dict(INPUTS))
        except Exception:
            pass
        else:
            return not_yet(f"With no such input, CrewAI raises on “{_UNKNOWN_PLACEHOLDER}”. You returned “{text}”.")
    return correct(f"You match CrewAI on {len(pairs)} descriptions, and refuse an unknown placeholder as it does.")


def context_rule(function: Any) -> Verdict:
    for case in cases():
        tasks = tasks_of(case.steps)
        positions = {id(task): position for position, task in enumerate(tasks)}
        for position, (task, told) in enumerate(zip(tasks, case.told, strict=True)):
            answer = _call(function, task, tasks[:position], about=_about(case, position))
            if answer in (..., None) and (case.number, position) == (1, 0):
                return not_tried("`sources` returns nothing yet.")
            if not isinstance(answer, list | tuple) or any(id(source) not in positions for source in answer):
                return not_yet(
                    f"`sources` must return a list of tasks. {_about(case, position)} it gave “{answer!r:.80}”."
                )
            yours = tuple(positions[id(source)] for source in answer)
            if yours != told.sources:
                message = (
                    f"{_about(case, position)} CrewAI passes {_names(case, told.sources)}. "
                    f"Your rule passes {_names(case, yours)}."
                )
                return Verdict("not yet", message, figure=difference_figure(case, position, yours))
    return correct(f"Your rule matches CrewAI on every task of {CREWS} generated crews.")


def kickoff_loop(function: Any) -> Verdict:
    for case in cases():
        asked, result = _kick_off(function, case)
        if case.number == 1 and not asked and result in (..., None):
            return not_tried("`kickoff` does not call the policy yet.")
        answers = [policy(told.description, told.context) for told in case.told]
        for position, (told, (description, context)) in enumerate(zip(case.told, asked, strict=False)):
            about = _about(case, position)
            if description != told.description:
                texts = {"CrewAI": told.description, "Your engine": description}
                return Verdict("not yet", f"{about} the description differs.", texts)
            if context != told.context:
                figure = difference_figure(case, position, _sources_in(context, answers))
                texts = {"CrewAI": told.context, "Your engine": context}
                return Verdict("not yet", f"{about} the context differs.", texts, figure)
        if len(asked) != len(answers):
            return not_yet(
                f"Crew {case.number} has {len(answers)} tasks, but you made {len(asked)} calls to the policy."
            )
        if result != answers[-1]:
            texts = {"CrewAI": answers[-1], "Your engine": str(result)}
            return Verdict("not yet", "Every prompt matches, but a crew's result is its last task's answer.", texts)
    return correct(
        f"On {CREWS} generated crews, your engine gave every task the same description and context as CrewAI."
    )


def _kick_off(function: Any, case: Case) -> tuple[list[tuple[str, str]], object]:
    asked: list[tuple[str, str]] = []

    def watched_policy(description: str, context: str) -> str:
        if not isinstance(description, str) or not isinstance(context, str):
            raise TypeError("the policy takes two strings: the description and the context")
        asked.append((description, context))
        return policy(description, context)

    return asked, _call(function, tasks_of(case.steps), dict(INPUTS), watched_policy, about=f"On crew {case.number},")


def _call(function: Callable[..., object], *arguments: object, about: str = "") -> object:
    if not callable(function):
        raise InputError(f"Pass the function itself, without calling it. This is a {type(function).__name__}.")
    try:
        return function(*arguments)
    except Exception as error:
        about = about or f"Given “{arguments[0]}”,"
        raise InputError(f"{about} your function raised {type(error).__name__}: “{error}”") from error


def _crewai_refuses(description: str) -> bool:
    from crewai import Crew

    from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM

    [task] = tasks_of((Step("plan", description, None, unset=True, is_async=False),), ScriptedLLM())
    try:
        record(Crew(agents=[task.agent] if task.agent else [], tasks=[task]), INPUTS)
    except RunFailed:
        return True
    return False


def _about(case: Case, position: int) -> str:
    step = case.steps[position]
    return f"In generated crew {case.number}, for “{step.name}” ({'async, ' * step.is_async}`{setting(case, step)}`),"


def _names(case: Case, positions: Sequence[int]) -> str:
    return listed([case.steps[position].name for position in positions])


def _sources_in(context: str, answers: Sequence[str]) -> tuple[int, ...]:
    found = (
        (at, source)
        for source, answer in enumerate(answers)
        for at in range(len(context))
        if context.startswith(answer, at)
    )
    return tuple(source for _, source in sorted(found))
