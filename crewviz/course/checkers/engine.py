"""Checkers that compare a learner's own engine with CrewAI, on generated crews."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from crewviz.api.verbs import record
from crewviz.course.checkers.calling import call_answer
from crewviz.course.checkers.difference import context_setting, difference_figure
from crewviz.course.checkers.generated import (
    CREWS,
    INPUTS,
    GeneratedCrew,
    TaskSpec,
    build_tasks,
    generated_crews,
    policy,
)
from crewviz.course.checkers.reading import quoted_list
from crewviz.course.verdict import Verdict, correct, not_yet
from crewviz.model.errors import RunFailed

_UNKNOWN_PLACEHOLDER = "Plan the trip to {village}."


def interpolate(function: Any) -> Verdict:
    """Check that the learner's function fills placeholders as CrewAI does, and refuses an unknown one."""
    if (text := call_answer(function, "Plan the trip.", dict(INPUTS))) in (..., None):
        return _no_result_verdict("interpolate", text)
    pairs = [pair for crew in generated_crews() for pair in zip(crew.specs, crew.prompts, strict=True)]
    for spec, told in pairs:
        text = call_answer(function, spec.description, dict(INPUTS))
        if not isinstance(text, str):
            return not_yet(f"`interpolate` must return text. Given “{spec.description}”, it gave “{text!r:.80}”.")
        if text != told.description:
            texts = {"CrewAI": told.description, "Your function": text}
            why = " Your function changed nothing, so it matched no placeholder." * (text == spec.description)
            return Verdict("not yet", f"You and CrewAI fill “{spec.description}” differently.{why}", texts)
    if _crewai_refuses(_UNKNOWN_PLACEHOLDER):
        try:
            text = function(_UNKNOWN_PLACEHOLDER, dict(INPUTS))
        except Exception:
            pass
        else:
            return not_yet(f"With no such input, CrewAI raises on “{_UNKNOWN_PLACEHOLDER}”. You returned “{text}”.")
    return correct(f"You match CrewAI on {len(pairs)} descriptions, and refuse an unknown placeholder as it does.")


def context_rule(function: Any) -> Verdict:
    """Check that the learner's function picks the same context tasks as CrewAI, for every generated task."""
    for crew in generated_crews():
        tasks = build_tasks(crew.specs)
        positions = {id(task): position for position, task in enumerate(tasks)}
        for position, (task, told) in enumerate(zip(tasks, crew.prompts, strict=True)):
            answer = call_answer(function, task, tasks[:position], about=_describe_task(crew, position))
            if answer is ...:
                return _no_result_verdict("sources", answer)
            if not isinstance(answer, list | tuple) or any(id(source) not in positions for source in answer):
                return not_yet(
                    f"`sources` must return a list of tasks. {_describe_task(crew, position)} it gave “{answer!r:.80}”."
                )
            yours = tuple(positions[id(source)] for source in answer)
            if yours != told.sources:
                message = (
                    f"{_describe_task(crew, position)} CrewAI passes {_names(crew, told.sources)}. "
                    f"Your rule passes {_names(crew, yours)}."
                )
                return Verdict("not yet", message, figure=difference_figure(crew, position, yours))
    return correct(f"Your rule matches CrewAI on every task of {CREWS} generated crews.")


def kickoff_loop(function: Any) -> Verdict:
    """Check that the learner's kickoff gives each task the same description and context as CrewAI."""
    for crew in generated_crews():
        asked, result = _run_learner_kickoff(function, crew)
        if result is ... and not asked:
            return not_yet("`kickoff` does not call the policy yet.")
        answers = [policy(told.description, told.context) for told in crew.prompts]
        for position, (told, (description, context)) in enumerate(zip(crew.prompts, asked, strict=False)):
            about = _describe_task(crew, position)
            if description != told.description:
                texts = {"CrewAI": told.description, "Your engine": description}
                return Verdict("not yet", f"{about} the description differs.", texts)
            if context != told.context:
                figure = difference_figure(crew, position, _sources_in(context, answers))
                texts = {"CrewAI": told.context, "Your engine": context}
                return Verdict("not yet", f"{about} the context differs.", texts, figure)
        if len(asked) != len(answers):
            return not_yet(
                f"Crew {crew.number} has {len(answers)} tasks, but you made {len(asked)} calls to the policy."
            )
        if result != answers[-1]:
            texts = {"CrewAI": answers[-1], "Your engine": str(result)}
            return Verdict("not yet", "Every prompt matches, but a crew's result is its last task's answer.", texts)
    return correct(
        f"On {CREWS} generated crews, your engine gave every task the same description and context as CrewAI."
    )


def _no_result_verdict(name: str, result: object) -> Verdict:
    """Return the verdict for a learner's function that returned `...` or None."""
    return not_yet(f"`{name}` returns `{'...' if result is ... else None}`. End it by returning its result.")


def _run_learner_kickoff(function: Any, crew: GeneratedCrew) -> tuple[list[tuple[str, str]], object]:
    """Run the learner's kickoff on a crew. Return the arguments of its calls to the model, and its result."""
    asked: list[tuple[str, str]] = []

    def watched_policy(description: str, context: str) -> str:
        if not isinstance(description, str) or not isinstance(context, str):
            given = f"{type(description).__name__} and {type(context).__name__}"
            raise TypeError(f"the policy takes two strings, the description and the context, and got {given}")
        asked.append((description, context))
        return policy(description, context)

    return asked, call_answer(
        function, build_tasks(crew.specs), dict(INPUTS), watched_policy, about=f"On crew {crew.number},"
    )


def _crewai_refuses(description: str) -> bool:
    """Return whether a real kickoff fails for a task with this description."""
    from crewai import Crew

    from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM

    [task] = build_tasks((TaskSpec("plan", description, None, unset=True, is_async=False),), ScriptedLLM())
    try:
        record(Crew(agents=[task.agent] if task.agent else [], tasks=[task]), INPUTS)
    except RunFailed:
        return True
    return False


def _describe_task(crew: GeneratedCrew, position: int) -> str:
    """Return the opening of a sentence that names a generated task and its `context` setting."""
    spec = crew.specs[position]
    settings = f"{'async, ' * spec.is_async}`{context_setting(crew, spec)}`"
    return f"In generated crew {crew.number}, for “{spec.name}” ({settings}),"


def _names(crew: GeneratedCrew, positions: Sequence[int]) -> str:
    """Return the quoted names of the tasks at these positions, as a phrase."""
    return quoted_list([crew.specs[position].name for position in positions])


def _sources_in(context: str, answers: Sequence[str]) -> tuple[int, ...]:
    """Return the positions of the answers that occur in `context`, in the order in which they occur."""
    found = (
        (at, source)
        for source, answer in enumerate(answers)
        for at in range(len(context))
        if context.startswith(answer, at)
    )
    return tuple(source for _, source in sorted(found))
