"""The checker for the exercise on keeping one guest's memories from another."""

from __future__ import annotations

from typing import Any
from uuid import uuid4

from crewviz.api.run import Run
from crewviz.api.verbs import record
from crewviz.course.checkers.calling import call_answer
from crewviz.course.checkers.reading import prompt_text
from crewviz.course.verdict import Verdict, correct, not_yet
from crewviz.course.workspace import start
from crewviz.model.errors import InputError

_ALLERGY = "cannot eat walnuts"


def a_memory_each(memory_for: object) -> Verdict:
    """Check that `memory_for(guest)` remembers a returning guest, and tells a second guest nothing of the first."""
    start()
    # Fresh names, so that records left by an earlier check cannot pass for this one's.
    second = f"{uuid4().hex[:6]}-ann"
    first = f"{second}a"
    memories, told = [], []
    for guest, answer in ((first, f"The guest {first} {_ALLERGY}."), (second, "No wishes."), (first, "No wishes.")):
        memories.append(_require_offline_memory(call_answer(memory_for, guest)))
        told.append(prompt_text(_record_stay(memories[-1], answer), "welcome"))
    owner, stranger, returning = memories
    if _ALLERGY in told[1]:
        if all(memory.root_scope is None for memory in memories):
            return not_yet("Every guest still shares one store and one scope, so each is told about the others.")
        return not_yet(f"A second guest was told the first one's allergy. {_why_shared(owner, stranger)}")
    if _ALLERGY not in told[2]:
        return not_yet(f"A guest who came back was forgotten. {_why_forgotten(owner, returning)}".strip())
    return correct("Three real kickoffs: the second guest heard nothing of the first, who was remembered on returning.")


def _why_shared(owner: Any, stranger: Any) -> str:
    """Return a sentence that says why the stranger's memory found the owner's records."""
    saved, searched = owner.root_scope or "/", stranger.root_scope or "/"
    if saved == searched:
        return f"Both have the scope “{saved}”." + " Is the `f` missing before the quotes?" * ("{" in saved)
    if searched.endswith("/") and (prefix := searched.rstrip("/")):
        return f"CrewAI drops the last slash of “{searched}”, and “{saved}” starts with “{prefix}”."
    return f"A scope is matched as a prefix, and “{saved}” starts with “{searched}”."


def _why_forgotten(before: Any, after: Any) -> str:
    """Return a sentence that says why a guest's second memory missed the first one's records, or "" if unknown."""
    if before.read_only:
        return "With `read_only=True`, nothing is saved."
    if before.storage != after.storage:
        return "The second stay got another folder. The same guest must get the same one each time."
    if before.root_scope != after.root_scope:
        return f"The first stay had the scope “{before.root_scope}”, and the second “{after.root_scope}”."
    if (scope := after.root_scope) and not scope.startswith("/"):
        return f"CrewAI saves under “/{scope}” but searches under “{scope}”, so start the scope with a slash."
    if scope and "//" in scope:
        return f"CrewAI saves with single slashes but searches for “{scope}” as written, so drop the extra slash."
    return ""


def _require_offline_memory(memory: Any) -> Any:
    """Return `memory` if it is a `Memory` that works offline. Otherwise raise `InputError`."""
    from crewai import Memory

    from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM

    if not isinstance(memory, Memory):
        given = "nothing. Is a `return` missing?" if memory is None else f"a {type(memory).__name__}."
        raise InputError(f"`memory_for` must return a `Memory`, and it returned {given}")
    if not isinstance(memory.llm, ScriptedLLM) or not callable(memory.embedder):
        raise InputError("Keep `llm=crewviz.ScriptedLLM()` and the offline embedder: this check makes real kickoffs.")
    if not isinstance(memory.storage, str) and not hasattr(memory.storage, "save"):
        raise InputError(
            f"`storage` takes a folder's name as text, and CrewAI cannot save to a {type(memory.storage).__name__}. "
            "Wrap it in `str(...)`."
        )
    return memory


def _record_stay(memory: Any, answer: str) -> Run:
    """Kick off a one-task crew with this memory and a scripted answer, and return the run."""
    from crewai import Agent, Crew, Task

    from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM

    host = Agent(role="Host", goal="Look after guests", backstory="Runs an inn.", llm=ScriptedLLM([answer]))
    welcome = Task(name="welcome", description="Note what the guest cannot eat.", expected_output="A note", agent=host)
    return record(Crew(agents=[host], tasks=[welcome], memory=memory))
