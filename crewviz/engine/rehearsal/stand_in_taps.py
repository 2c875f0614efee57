"""Stands in for models, tools, inputs and memory stores during a rehearsal."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any

from crewviz.engine.capture.scope import Place, entering
from crewviz.engine.capture.task_taps import missing_inputs
from crewviz.engine.patching.taps import Steps, Stopped, TapList, switchboard
from crewviz.engine.rehearsal.notes import listed
from crewviz.engine.rehearsal.offline_stores import embed
from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM, rough_token_count
from crewviz.engine.rehearsal.scripting.stock_replies import MOST_FACTS
from crewviz.engine.rehearsal.setup import Stage
from crewviz.engine.request import Request, is_crewais_own
from crewviz.engine.user_functions import is_users
from crewviz.model.errors import InputError

tap = TapList("rehearsed")
# Put in place on first use, because LanceDB takes a second to import and most crews have no memory.
_late_tap = TapList("rehearsed")

_MEMORY = "crewai.memory.unified_memory:Memory"
_MEMORY_NOTE = (
    "Memory used a temporary store and an offline embedder, without the records of your own store, and kept up to "
    f"{MOST_FACTS} sentences of each answer as facts. A real model and embedder may save and recall other records."
)
# These tools only move text about inside CrewAI, so they always run.
_HARMLESS_TOOLS = ("crewai.tools.agent_tools.", "crewai.tools.memory_tools", "crewai.skills.")


def _stage(place: Place) -> Stage:
    assert place.stage is not None
    return place.stage


def _scripted_reply(place: Place, request: Request) -> Any:
    stage, llm = _stage(place), request.llm
    place.watch.raise_if_stopping()
    if not (is_crewais_own(llm) or isinstance(llm, ScriptedLLM) or type(llm).__module__.startswith("crewviz.")):
        place.watch.note(
            f"The custom model {type(llm).__name__} was not called, so any change it makes to a prompt is unseen."
        )
    try:
        return stage.script.reply(request)
    except InputError as error:
        # CrewAI would retry this, or swallow it.
        stage.bad_script = stage.bad_script or error
        place.watch.stopping = True
        raise Stopped(str(error)) from error


@tap("crewai.llms.base_llm:BaseLLM", "call", "acall", subclasses=True)
def answer(place: Place, /, *args: Any, **kwargs: Any) -> Any:
    return _scripted_reply(place, Request.of_call(*args, **kwargs))


@tap("crewai.llms.base_llm:BaseLLM", "get_input_tokens_count", subclasses=True, optional=True)
def count_offline(place: Place, llm: Any, messages: Any, *args: Any, **kwargs: Any) -> int:
    """Several providers count by asking their server."""
    return rough_token_count(messages)


@tap("crewai.utilities.internal_instructor:InternalInstructor", "_create_instructor_client")
def no_instructor_client(place: Place, converter: Any) -> None:
    """Building it would ask for a key."""


@tap("crewai.utilities.internal_instructor:InternalInstructor", "to_pydantic")
def convert(place: Place, converter: Any) -> Any:
    return _scripted_reply(place, Request(converter.llm, converter.content, response_model=converter.model))


@tap("crewai.tools.base_tool:BaseTool", "run", "arun", subclasses=True)
@tap("crewai.tools.structured_tool:CrewStructuredTool", "invoke", "ainvoke")
def use_tool(place: Place, tool: Any, /, *args: Any, **kwargs: Any) -> Steps:
    stage = _stage(place)
    place.watch.raise_if_stopping()
    if type(getattr(tool, "_original_tool", None) or tool).__module__.startswith(_HARMLESS_TOOLS):
        yield
    elif stage.run_tools or place.in_users_code:
        with entering(place._replace(in_users_code=True)):
            yield
    else:
        place.watch.note(
            f"The tool {tool.name} was not run, and its result is a stand-in. Pass run_tools=True to run it."
        )
        # As the real run would, so that max_usage_count takes effect.
        for counted in filter(None, (tool, getattr(tool, "_original_tool", None))):
            counted.current_usage_count += 1
        return stage.script.tool_result()
    return None


@tap("crewai.tools.base_tool:BaseTool", "cache_function", attribute=True)
def cache_rule(place: Place, tool: Any, read: Callable[[], Any]) -> Any:
    """The user's rule is their code, and was written for the real tool's results."""
    if _stage(place).run_tools or place.in_users_code or not is_users(read()):
        return read()
    return lambda *args, **kwargs: False


@tap("crewai.crew:Crew", "_interpolate_inputs")
def stand_in_for_inputs(place: Place, crew: Any, inputs: dict[str, Any]) -> Steps:
    if missing := missing_inputs(crew, inputs):
        inputs.update({name: f"‹{name}›" for name in missing})
        place.watch.note(
            f"No input was given for {listed(f'{{{name}}}' for name in missing)}, so the prompts hold a stand-in "
            f"such as ‹{missing[0]}›. Pass inputs={{{missing[0]!r}: ...}}."
        )
    yield


@tap("crewai.agent.core:Agent", "set_knowledge")
def keep_offline_knowledge(place: Place, *args: Any, **kwargs: Any) -> None:
    """It would embed the agent's sources again, into the real store."""


@tap("crewai.task:Task", "_execute_core")
def take_turns(place: Place, task: Any, agent: Any, *args: Any, **kwargs: Any) -> Steps:
    """Instant answers would make two things a race: an agent shared by async tasks, and what each task recalls."""
    stage = _stage(place)
    if not task.async_execution and place.purpose is None:
        stage.save_delayed_memories()
    with stage.agent_turns[id(agent)]:
        yield


@tap(_MEMORY, "remember_many")
def delay_async_saves(place: Place, memory: Any, *args: Any, **kwargs: Any) -> Steps:
    """Real async tasks have all recalled before the first of them has an answer to save."""
    if place.task is None or place.purpose is not None or not place.watch.outline.tasks[place.task].is_async:
        yield
        return None
    with entering(place._replace(purpose="memory")):
        context = contextvars.copy_context()
    _stage(place).delayed_saves.append((place.task, partial(context.run, memory.remember_many, *args, **kwargs)))
    return []


@tap(_MEMORY, "_submit_save")
def save_at_once(place: Place, memory: Any, save: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
    """The memory's own background thread would outlive the rehearsal."""
    future: Future[Any] = Future()
    try:
        future.set_result(save(*args, **kwargs))
    except Exception as error:
        future.set_exception(error)
        if not isinstance(error, Stopped):
            place.watch.note(f"Memory failed to save some records ({type(error).__name__}).")
    return future


@tap(_MEMORY, "_embedder", attribute=True)
def offline_embedder(place: Place, memory: Any, read: Callable[[], Any]) -> Any:
    return embed


@_late_tap("crewai.memory.storage.lancedb_storage", "store_lock")
def no_lock_file(place: Place, *args: Any, **kwargs: Any) -> nullcontext[None]:
    return nullcontext()


@_late_tap("crewai.memory.encoding_flow", "ThreadPoolExecutor", optional=True)
def file_facts_in_order(place: Place, *args: Any, **kwargs: Any) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1)


@tap(_MEMORY, "_storage", attribute=True)
def temporary_store(place: Place, memory: Any, read: Callable[[], Any]) -> Any:
    switchboard.add(_late_tap)
    place.watch.note(_MEMORY_NOTE)
    return _stage(place).memory_stores.in_place_of(read())
