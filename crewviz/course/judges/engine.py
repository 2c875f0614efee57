"""Holds a learner's own engine against the real one, on generated crews."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from crewviz.api.verbs import record
from crewviz.course.judges.calling import call, is_blank
from crewviz.course.judges.difference import difference_figure, setting
from crewviz.course.judges.generated import CREWS, INPUTS, Case, Step, cases, policy, tasks_of
from crewviz.course.judges.reading import listed
from crewviz.course.verdict import Verdict, correct, not_tried, not_yet
from crewviz.model.errors import RunFailed

_UNKNOWN_PLACEHOLDER = "Plan the trip to {village}."


def interpolate(function: Any) -> Verdict:
    if (text := call(function, "Plan the trip.", dict(INPUTS))) in (..., None):
        return _returns_nothing(function, "interpolate", text)
    pairs = [pair for case in cases() for pair in zip(case.steps, case.told, strict=True)]
    for step, told in pairs:
        text = call(function, step.description, dict(INPUTS))
        if not isinstance(text, str):
            return not_yet(f"`interpolate` must return text. Given “{step.description}”, it gave “{text!r:.80}”.")
        if text != told.description:
            texts = {"CrewAI": told.description, "Your function": text}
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
            answer = call(function, task, tasks[:position], about=_about(case, position))
            if answer is ... and is_blank(function):
                return _returns_nothing(function, "sources", answer)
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
        if result is ... and is_blank(function):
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


def _returns_nothing(function: object, name: str, result: object) -> Verdict:
    if result is ... and is_blank(function):
        return not_tried(f"`{name}` returns nothing yet.")
    return not_yet(f"`{name}` returns `{'...' if result is ... else None}`. End it by returning its result.")


def _kick_off(function: Any, case: Case) -> tuple[list[tuple[str, str]], object]:
    asked: list[tuple[str, str]] = []

    def watched_policy(description: str, context: str) -> str:
        if not isinstance(description, str) or not isinstance(context, str):
            given = f"{type(description).__name__} and {type(context).__name__}"
            raise TypeError(f"the policy takes two strings, the description and the context, and got {given}")
        asked.append((description, context))
        return policy(description, context)

    return asked, call(function, tasks_of(case.steps), dict(INPUTS), watched_policy, about=f"On crew {case.number},")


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
