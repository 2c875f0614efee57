"""Exercises about what passes from one kickoff to another."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import uuid4

from crewviz.api.checks import find_leaks
from crewviz.api.run import Run
from crewviz.api.verbs import record, rehearse
from crewviz.course.judges.reading import prompt_text, require_tasks
from crewviz.course.verdict import Verdict, correct, not_tried, not_yet
from crewviz.course.workspace import start
from crewviz.model.errors import InputError


def a_memory_each(memory_for: object) -> Verdict:
    start()
    # Fresh names, so that records left by an earlier check cannot pass for this one's.
    second = f"{uuid4().hex[:6]}-ann"
    first = f"{second}a"
    fact = f"The guest {first} cannot eat walnuts."
    memories, stays = [], []
    for guest, answer in ((first, fact), (second, "No wishes."), (first, "No wishes.")):
        memories.append(_built(memory_for, guest))
        stays.append(_stay(memories[-1], answer))
    _, stranger, returning = stays
    if fact in prompt_text(stranger, "welcome"):
        if all(memory.root_scope is None for memory in memories):
            return not_tried("Every guest still shares one store and one scope, so each is told about the others.")
        owner, reader = (memory.root_scope for memory in memories[:2])
        why = f"Both have the scope “{owner}”."
        if owner != reader:
            why = f"A scope is matched as a prefix, and “{owner}” starts with “{reader}”."
        return not_yet(f"A second guest was told the first one's allergy. {why}")
    if fact not in prompt_text(returning, "welcome"):
        return not_yet(
            "Guests are kept apart, but one who came back was forgotten. "
            "The same guest must get the same folder and the same scope each time."
        )
    return correct("Three real kickoffs: the second guest heard nothing of the first, who was remembered on returning.")


def _stay(memory: Any, answer: str) -> Run:
    from crewai import Agent, Crew, Memory, Task

    from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM

    if not isinstance(memory, Memory):
        raise InputError(f"`memory_for` must return a `Memory`, not {type(memory).__name__}.")
    if not isinstance(memory.llm, ScriptedLLM) or not callable(memory.embedder):
        raise InputError("Keep `llm=crewviz.ScriptedLLM()` and the offline embedder: this check makes real kickoffs.")
    host = Agent(role="Host", goal="Look after guests", backstory="Runs an inn.", llm=ScriptedLLM([answer]))
    welcome = Task(name="welcome", description="Note what the guest cannot eat.", expected_output="A note", agent=host)
    return record(Crew(agents=[host], tasks=[welcome], memory=memory))


def separate_the_bills(build_crew: object) -> Verdict:
    """A second customer is served from start to finish while the first is half way."""
    first, second = (f"{part} no. {uuid4().hex[:6]}" for part in ("saddle", "chain"))
    spare, crew = _built(build_crew), _built(build_crew)
    if crew is spare or not getattr(crew, "tasks", None):
        return not_yet("`build_crew` must return a new `Crew`, with its two tasks, each time that it is called.")
    overtaking: list[Run] = []

    def serve_another(_: object) -> None:
        with ThreadPoolExecutor(1) as pool:
            overtaking.append(pool.submit(_repair, _built(build_crew), second).result())

    crew.tasks[0].callback = serve_another
    runs = [_repair(crew, first), *overtaking]
    bills = [
        "".join(part.text for call in run.task("bill").calls for part in call.segments if part.kind == "tool_result")
        for run in runs
    ]
    leaks = find_leaks(runs)
    if all(part in bill for part in (first, second) for bill in bills) and not crew.before_kickoff_callbacks:
        return not_tried("Two customers at once are still billed for each other's parts.")
    if leaks:
        return not_yet(
            f"With two customers at once, “{leaks[0].text}” turned up in the other one's prompt. "
            "Emptying a shared list is not enough when runs overlap: each run needs its own."
        )
    if first not in bills[0] or second not in bills[1]:
        return not_yet("Nothing leaks, but `list_parts` no longer returns the part that the same run fitted.")
    return correct("Two overlapping runs, and each bill holds its own part and no other.")


def _repair(crew: object, part: str) -> Run:
    from crewviz.engine.rehearsal.scripting.turns import ToolCall

    outputs = {"repair": [ToolCall("fit_part", {"part": part}), "Fitted."], "bill": [ToolCall("list_parts"), "Sent."]}
    run = rehearse(crew, {"part": part}, outputs=outputs, run_callbacks=True, run_tools=True)
    require_tasks(run, outputs)
    return run


def _built(factory: Callable[..., Any] | object, *arguments: object) -> Any:
    if not callable(factory):
        raise InputError(f"Pass the function itself, without calling it. This is a {type(factory).__name__}.")
    try:
        return factory(*arguments)
    except Exception as error:
        raise InputError(f"Your function raised {type(error).__name__}: “{error}”") from error
