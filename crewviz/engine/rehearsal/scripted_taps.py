"""Scripts a rehearsal's models and tools, fills in its missing inputs, and keeps its memory offline."""

from __future__ import annotations

import base64
import contextvars
import random
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from crewai import Crew
from crewai.tools import BaseTool
from pydantic import BaseModel

from crewviz.analysis.forecast.marks import pasted_limit
from crewviz.engine import compat
from crewviz.engine.capture.flow_log import FlowLog
from crewviz.engine.capture.kickoff_log import Stopped
from crewviz.engine.capture.scope import Scope, enter_scope
from crewviz.engine.crew_outline import missing_inputs
from crewviz.engine.patching.taps import TapGenerator
from crewviz.engine.rehearsal.dry_run import dry_run_call, dry_run_conversion, is_dry_run
from crewviz.engine.rehearsal.embedder import embed
from crewviz.engine.rehearsal.notes import few_names
from crewviz.engine.rehearsal.real_stores import stored_knowledge, stored_memories
from crewviz.engine.rehearsal.setup import current_setup, rehearsal_taps
from crewviz.engine.request import Request, is_crewais_own, rough_token_count
from crewviz.engine.user_functions import is_users
from crewviz.model.errors import InputError
from crewviz.model.limits import MOST_FACTS

tap = rehearsal_taps()

_MEMORY_NOTE = (
    "Memory used a temporary store and an offline embedder, without the records of your own store, and kept up to "
    f"{MOST_FACTS} sentences of each answer as facts. A real model and embedder may save and recall other records."
)


@tap((Crew, "kickoff"), (Crew, "akickoff"))
def adopt_crew(scope: Scope, crew: Crew, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Make every crew that is kicked off during a rehearsal part of it, even one that the user's function starts."""
    current_setup.get().adopt(crew)
    with enter_scope(scope._replace(in_users_code=False)):
        yield


def _scripted_reply(scope: Scope, request: Request) -> Any:
    """Return the script's reply to a request. A mistake in the script stops the kickoff."""
    setup, llm = current_setup.get(), request.llm
    scope.log.raise_if_stopping()
    if not (is_crewais_own(llm) or any(kind.__module__.startswith("crewviz.") for kind in type(llm).__mro__)):
        scope.log.note(
            f"The custom model {type(llm).__name__} was not called, so any change it makes to a prompt is unseen."
        )
    if (conversation := scope.conversation) is not None and conversation.owns_request(request):
        request = replace(request, from_task=conversation.task, from_agent=request.from_agent or conversation.agent)
    try:
        return setup.script.reply(request, scope.activity)
    except InputError as error:
        # CrewAI would retry this, or swallow it.
        setup.bad_script = setup.bad_script or error
        scope.log.stopping = True
        raise Stopped(str(error)) from error


@tap(*compat.CALL_MODEL, subclasses=True)
def script_model_call(scope: Scope, /, *args: Any, **kwargs: Any) -> Any:
    """Answer a model call from the script, after a dry run of the provider's client."""
    request = Request.of_call(*args, **kwargs)
    dry_run_call(scope, request)
    reply = _scripted_reply(scope, request)
    return reply.model_dump_json() if isinstance(reply, BaseModel) and request.gets_json_as_text else reply


@tap(compat.COUNT_INPUT, subclasses=True)
def count_tokens_offline(scope: Scope, /, llm: Any, messages: Any, *args: Any, **kwargs: Any) -> int:
    """Estimate a prompt's tokens locally, since several providers count by asking their server."""
    return rough_token_count(messages)


@tap(compat.INSTRUCTOR_CLIENT)
def skip_instructor_client(scope: Scope, converter: Any) -> TapGenerator:
    """Skip building the instructor library's client, which would ask for a key, except in a dry run."""
    if is_dry_run():
        yield


@tap(compat.INSTRUCTOR_CALL)
def script_conversion(scope: Scope, converter: Any) -> TapGenerator:
    """Answer a conversion through the instructor library from the script, after a dry run of its request."""
    if is_dry_run():
        return (yield)
    dry_run_conversion(scope, converter)
    return _scripted_reply(scope, Request(converter.llm, converter.content, response_model=converter.model))


@tap((BaseTool, "run"), (BaseTool, "arun"), subclasses=True)
@tap(*compat.INVOKE_TOOL)
def script_tool_result(scope: Scope, tool: Any, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Return a scripted result in place of running a tool.

    The tool does run if it is one of CrewAI's harmless ones, if the user's code calls it, or with `run_tools`.
    """
    setup = current_setup.get()
    scope.log.raise_if_stopping()
    origin = setup.script.origin_of_tool_call()
    if _is_harmless(_unwrap_tool(tool)) or _is_a_steps_own_code(scope, tool):
        yield
    elif (setup.run_tools and origin != "assumed") or scope.in_users_code:  # An assumed call's arguments are made up.
        with enter_scope(scope._replace(in_users_code=True)):
            yield
    else:
        if origin == "scripted":
            scope.log.note(
                f"The tool {tool.name} was not run, and its result is a stand-in. Pass run_tools=True to run it."
            )
        # As the real run would, so that max_usage_count takes effect.
        for counted in {id(each): each for each in (tool, _unwrap_tool(tool))}.values():
            if hasattr(counted, "current_usage_count") and compat.WRAPPED_TOOL:
                counted.current_usage_count += 1
        given = kwargs.get("input", args[0] if args else kwargs)
        limit = pasted_limit(tool) or pasted_limit(_unwrap_tool(tool))
        return setup.script.tool_result(tool.name, given if isinstance(given, dict) else kwargs, limit)
    return None


@tap(compat.PREVIEW_ID)
def seed_preview_id(scope: Scope, size: int) -> str:
    """Return a seeded id in place of the random one under which CrewAI files a previewed tool result.

    The prompt holds that id, and must be the same in every rehearsal.
    """
    rng = random.Random(current_setup.get().script.fresh_seed())
    return base64.urlsafe_b64encode(rng.randbytes(size)).decode().rstrip("=")


def _unwrap_tool(tool: Any) -> Any:
    """Return the user's tool from inside the wrapper that CrewAI puts round it before an agent uses it."""
    owner = compat.WRAPPED_TOOL.of(tool) or getattr(getattr(tool, "func", None), "__self__", None)
    return owner if isinstance(owner, BaseTool) else tool


def _is_a_steps_own_code(scope: Scope, tool: Any) -> bool:
    """Return whether a Flow's step calls this tool itself, unless it is of crewai_tools and may need a service."""
    return isinstance(scope.log, FlowLog) and not type(_unwrap_tool(tool)).__module__.startswith("crewai_tools.")


def _is_harmless(tool: object) -> bool:
    """Return whether a tool is one of CrewAI's own, which always run: memory's only if its store can be replaced."""
    module = type(tool).__module__
    if module == compat.MEMORY_TOOLS:
        return bool(compat.OFFLINE_MEMORY)
    return module.startswith((compat.AGENT_TOOLS, compat.SKILL_TOOLS))


@tap.reading((BaseTool, "cache_function"))
def skip_cache_function(scope: Scope, tool: Any, read: Callable[[], Any]) -> Any:
    """Replace the user's `cache_function` with one that caches nothing, unless the real tools run.

    The function is the user's code, and was written for the real tool's results.
    """
    if current_setup.get().run_tools or scope.in_users_code or not is_users(read()):
        return read()
    return lambda *args, **kwargs: False


@tap(compat.FILL_INPUTS)
def fill_missing_inputs(scope: Scope, crew: Any, inputs: dict[str, Any]) -> TapGenerator:
    """Supply a stand-in such as ‹topic› for each input that was not given, and add a note."""
    if missing := missing_inputs(crew, inputs):
        inputs.update({name: f"‹{name}›" for name in missing})
        scope.log.note(
            f"No input was given for {few_names(f'{{{name}}}' for name in missing)}, so the prompts hold a stand-in "
            f"such as ‹{missing[0]}›. Pass inputs={{{missing[0]!r}: ...}}."
        )
    yield


@tap(compat.SET_KNOWLEDGE)
def keep_offline_knowledge(scope: Scope, /, agent: Any, *args: Any, **kwargs: Any) -> None:
    """Skip `Agent.set_knowledge`, which would embed the agent's sources again, into the real store."""
    if agent.knowledge is not None:  # The store goes by the role, which only now has its inputs filled in.
        for event in stored_knowledge(agent.role, agent.knowledge):
            scope.log.add(event)


@tap(compat.RUN_TASK)
def order_tasks(scope: Scope, /, task: Any, agent: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Run one task at a time for each agent, and save the delayed memories before a task that is not async.

    Instant answers would make two things a race: an agent shared by async tasks, and what each task recalls.
    """
    setup = current_setup.get()
    if not task.async_execution and scope.activity is None:
        setup.save_delayed_memories()
    with setup.agent_turns[id(agent)]:
        output = yield
    if not (setup.run_callbacks or setup.run_tools):
        # CrewAI keeps two copies of each prompt, gigabytes for a long crew. Only the user's code could want them.
        task.prompt_context = None
        if hasattr(output, "messages"):
            output.messages = []


@tap(compat.REMEMBER_MANY)
def delay_async_saves(scope: Scope, /, memory: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Put off an async task's memory saves until the next task that is not async, or the kickoff's end.

    Real async tasks have all recalled before the first of them has an answer to save.
    """
    if scope.task is None or scope.activity is not None or not scope.log.outline.tasks[scope.task].is_async:
        yield
        return None
    with enter_scope(scope._replace(activity="memory")):
        context = contextvars.copy_context()
    current_setup.get().delayed_saves.append((scope.task, partial(context.run, memory.remember_many, *args, **kwargs)))
    return []


@tap(compat.SUBMIT_SAVE)
def save_at_once(scope: Scope, /, memory: Any, save: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
    """Run a memory save on this thread, since the memory's own background thread would outlive the rehearsal."""
    future: Future[Any] = Future()
    try:
        future.set_result(save(*args, **kwargs))
    except Exception as error:
        future.set_exception(error)
        if not isinstance(error, Stopped):
            scope.log.note(f"Memory failed to save some records ({type(error).__name__}).")
    return future


@tap.reading(compat.EMBEDDER)
def use_offline_embedder(scope: Scope, memory: Any, read: Callable[[], Any]) -> Any:
    """Give memory the offline embedder in place of its own."""
    return embed


@tap(compat.MEMORY_POOL)
def use_one_memory_thread(scope: Scope, /, *args: Any, **kwargs: Any) -> ThreadPoolExecutor:
    """Give memory a pool of one thread, so that it saves facts in the same order every time."""
    return ThreadPoolExecutor(max_workers=1)


@tap.reading(compat.MEMORY_STORE)
def use_temporary_store(scope: Scope, memory: Any, read: Callable[[], Any]) -> Any:
    """Give memory a temporary store in place of its own, and add a note that says so."""
    scope.log.note(_MEMORY_NOTE)
    for event in stored_memories(real := read()):
        scope.log.add(event)
    return current_setup.get().memory_stores.in_place_of(real)
