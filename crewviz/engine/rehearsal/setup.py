"""One rehearsal's settings and offline stores, and the temporary changes that it makes to a crew."""

from __future__ import annotations

import copy
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from crewai import LLM, Agent, Crew

from crewviz.analysis import versions
from crewviz.engine import compat
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.scope import Scope, current_scope, enter_scope, report_fault
from crewviz.engine.crew_outline import has_knowledge, has_memory, memory_scope, memory_shares_model, task_name
from crewviz.engine.crewai_version import crewai_is, require_crewai
from crewviz.engine.crews import agents_of, outside_tasks
from crewviz.engine.features import Feature
from crewviz.engine.flows.state import parts_of
from crewviz.engine.patching.patch_registry import Layer
from crewviz.engine.patching.taps import TapGenerator, Taps
from crewviz.engine.patching.threads import InheritedVar
from crewviz.engine.rehearsal.notes import few_names
from crewviz.engine.rehearsal.offline_memory import MemoryStores
from crewviz.engine.rehearsal.real_stores import stored_knowledge
from crewviz.engine.rehearsal.scripting.script import Script
from crewviz.engine.rehearsal.snapshot import Snapshot
from crewviz.model.errors import InputError
from crewviz.model.trace import MemoryRecord

_KNOWLEDGE_NOTE = "Knowledge was searched offline, by shared words. A real embedder may pick other passages, or none."


class _CurrentSetup:
    """The setup of the rehearsal in progress. It reaches the threads that a Flow's steps start, as their scope does."""

    def __init__(self) -> None:
        self._setup = InheritedVar["RehearsalSetup"]("crewviz_rehearsal", lambda setup: True)
        self.set, self.set_for_block = self._setup.set, self._setup.set_for_block

    def get(self) -> RehearsalSetup:
        setup = self._setup.get()
        assert setup is not None
        return setup


current_setup = _CurrentSetup()


def _rehearsed_scope() -> Scope | None:
    """Return the current scope if it is a rehearsal's, or else None."""
    return scope if (scope := current_scope()) and scope.log.is_rehearsal else None


def rehearsal_taps() -> Taps:
    """Return an empty set of taps that act only inside a rehearsal, and get its `Scope`."""
    return Taps(_rehearsed_scope, report_fault, Layer.REPLACE)


def _as_users_code(scope: Scope, step: object) -> TapGenerator:
    """Run a step callback marked as the user's code, which a rehearsal lets print and connect."""
    scope.log.raise_if_stopping()
    with enter_scope(scope._replace(in_users_code=True)):
        yield


class _NoReplayLog:
    """A replacement for CrewAI's replay database that writes nothing, since each kickoff wipes the real one."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note

    def reset(self) -> None: ...

    def update(self, task_index: int, log: dict[str, Any]) -> None:
        """Store nothing, but add a note if the real database would fail to store this task's output."""
        typed = log["output"].get("pydantic")
        try:
            json.dumps(typed, cls=compat.REPLAY_ENCODER.get(), default=None if compat.REPLAY_ENCODER else str)
        except Exception:  # a RootModel that holds a list, for one
            self._note(
                f"CrewAI cannot store {type(typed).__name__} objects for replay, so a real kickoff fails after "
                f"{task_name(log['task'])}. Give it a BaseModel with plain fields as its output model."
            )


class RehearsalSetup:
    """The script, options and temporary stores of one rehearsal, and the snapshot that undoes its changes."""

    def __init__(self, log: KickoffLog, script: Script, *, run_tools: bool, memory: Sequence[MemoryRecord]) -> None:
        self.script = script
        self.run_callbacks = log.runs_functions
        self.run_tools = run_tools
        self.memory_stores = MemoryStores(memory, partial(log.log_memory_record, earlier_run=True))
        self.bad_script: InputError | None = None
        self.delayed_saves: list[tuple[int, Callable[[], object]]] = []
        self.agent_turns: defaultdict[int, threading.RLock] = defaultdict(threading.RLock)
        self._note, self._add_event = log.note, log.add
        self._snapshot = Snapshot()
        self._adopted: dict[int, Crew] = {}

    def for_kickoff(self, script: Script) -> RehearsalSetup:
        """Return a setup with its own script for one kickoff of a Flow. It shares the stores and the snapshot."""
        setup = copy.copy(self)
        setup.script, setup.delayed_saves = script, []
        return setup

    def adopt_flow(self, flow: Any) -> None:
        """Snapshot a Flow and its state, and switch off its streaming, tracing, checkpoints and persistence."""
        self._snapshot.keep(flow)
        self._snapshot.keep_data(parts_of([compat.FLOW_STATE.of(flow), *vars(flow).values()]))
        self._switch_off([flow], "stream")
        if vars(flow).get("checkpoint"):
            self._switch_off([flow], "checkpoint")
            self._note("No checkpoint was written.")
        vars(flow)["tracing"] = False
        for store in compat.FLOW_STORES:
            store.set(flow, None)

    def adopt(self, crew: Crew) -> None:
        """Snapshot a crew, and switch off whatever in it would reach the outside world, until `undo`."""
        if id(crew) in self._adopted:
            return
        self._adopted[id(crew)] = crew
        agents, tasks = agents_of(crew), [*crew.tasks, *outside_tasks(crew)]
        _refuse_adapters(agents)
        holder: Any
        self._snapshot.keep(crew, *agents, *tasks, *(task.output for task in tasks))
        for tool in (tool for holder in (*agents, *tasks) for tool in holder.tools or ()):
            self._snapshot.keep_attribute(tool, "current_usage_count")

        self._switch_off([crew], "output_log_file", "The crew's output_log_file was not written.")
        self._switch_off([crew, *agents], "checkpoint", "No checkpoint was written.")
        self._switch_off(tasks, "human_input", "Nobody was asked for feedback on {}, so there are no feedback rounds.")
        self._switch_off(agents, "mcps", "MCP servers were not contacted, so their tools are missing for {}.")
        self._switch_off(agents, "apps", "Platform apps were not contacted, so their tools are missing for {}.")
        self._switch_off(
            agents, "a2a", "Remote A2A agents were not contacted, so their part of the prompt is missing for {}."
        )
        for name in ("verbose", "stream", "max_rpm", "max_execution_time"):
            self._switch_off([crew, *agents], name)
        if self.run_callbacks:
            for holder in (crew, *agents):
                if holder.step_callback:
                    vars(holder)["step_callback"] = rehearsal_taps().tapped(holder.step_callback, _as_users_code)
        else:
            self._switch_off([crew, *agents], "step_callback")
            if not isinstance(crew, Crew):  # Only `Agent.kickoff` runs an agent's own guardrail.
                unrun = "The guardrail of {} was not run. Pass run_callbacks=True to run it."
                self._switch_off([each for each in agents if callable(vars(each).get("guardrail"))], "guardrail", unrun)
            self._switch_off(
                tasks, "converter_cls", "The converter_cls of {} was not run. Pass run_callbacks=True to run it."
            )
        vars(crew)["tracing"] = False
        if crew.planning and not crew.planning_llm and crewai_is(versions.PLANNER_HAS_A_FIXED_MODEL):
            # The planner's default model, which some of these versions cannot construct without a key.
            vars(crew)["planning_llm"] = LLM(model="gpt-4o-mini", api_key="unused")
        compat.REPLAY_LOG.set(crew, _NoReplayLog(self._note))
        if compat.CACHE:
            compat.CREW_CACHE.set(crew, compat.CACHE.get()())
        for agent in agents:
            self._reset_agent(agent)
        if any(map(has_knowledge, (crew, *agents))):
            self._use_offline_knowledge(crew, agents)
        if has_memory(crew) or any(vars(agent).get("memory") for agent in agents):
            self._use_offline_memory(crew, agents)

    def _use_offline_knowledge(self, crew: Crew, agents: list[Any]) -> None:
        """Move the crew's and agents' knowledge to offline stores, or switch it off if this CrewAI cannot do that."""
        if not crewai_is(versions.KNOWLEDGE_STORE_IS_REPLACEABLE) or not compat.OFFLINE_KNOWLEDGE:
            self._switch_off([crew, *agents], "knowledge")
            self._switch_off([crew, *agents], "knowledge_sources")
            self._note(_switched_off_note(compat.OFFLINE_KNOWLEDGE))
            return
        from crewviz.engine.rehearsal.offline_knowledge import offline_knowledge

        holder: Any
        for holder in [each for each in (crew, *agents) if has_knowledge(each)]:
            sources = holder.knowledge_sources or holder.knowledge.sources
            vars(holder)["knowledge"] = offline_knowledge(sources, self._note)
        self._note(_KNOWLEDGE_NOTE)
        for event in stored_knowledge("crew", crew.knowledge) if has_knowledge(crew) else ():
            self._add_event(event)
        # A kickoff runs the crew's validators again, and from this field they would open the real store.
        vars(crew)["knowledge_sources"] = None

    def _use_offline_memory(self, crew: Crew, agents: list[Any]) -> None:
        """Keep a kickoff from opening the real memory store, or switch memory off if this CrewAI cannot do that."""
        if not compat.OFFLINE_MEMORY:
            self._switch_off([crew, *agents], "memory")
            for name in (compat.CREW_MEMORY, *compat.OLD_MEMORIES):
                name.set(crew, None)
            self._note(_switched_off_note(compat.OFFLINE_MEMORY))
        elif crew.memory is True and (memory := compat.CREW_MEMORY.of(crew)) is not None:
            # From `True`, the validators would build a memory anew and open the real store.
            memory = memory.model_copy(update={"root_scope": memory_scope(crew)})
            if memory_shares_model(crew) and memory.llm is not crew.agents[0].llm:
                compat.MEMORY_MODEL.set(memory, crew.agents[0].llm)
            vars(crew)["memory"] = memory

    def _switch_off(self, holders: Iterable[Any], name: str, note: str | None = None) -> None:
        """Clear a setting on each holder that has it set. If any has, add `note`, with their names for its `{}`."""
        using = [holder for holder in holders if vars(holder).get(name)]
        for holder in using:
            vars(holder)[name] = False if vars(holder)[name] is True else None
        if using and note:
            self._note(note.format(few_names(map(_name_of, using))))

    def _reset_agent(self, agent: Any) -> None:
        """Drop an agent's executor, rate limit and A2A wrappers, and give it an empty tool cache."""
        state = vars(agent)
        state["agent_executor"] = None
        compat.RATE_LIMIT.set(agent, None)
        if compat.CACHE and compat.TOOLS_HANDLER:
            # The tool cache must not learn scripted results.
            cache = compat.CACHE.get()() if getattr(agent.tools_handler, "cache", None) else None
            state["tools_handler"] = compat.TOOLS_HANDLER.get()(cache=cache)
        # A2A puts its wrappers on the agent itself.
        for name in ("execute_task", "aexecute_task"):
            state.pop(name, None)

    def save_delayed_memories(self) -> None:
        """Run the memory saves that async tasks have put off, in task order."""
        saves, self.delayed_saves = self.delayed_saves, []
        for _, save in sorted(saves, key=lambda entry: entry[0]):
            save()

    def undo(self) -> None:
        """Restore every adopted crew and Flow, and drop the temporary memory stores."""
        self._snapshot.restore()
        self.memory_stores.close()


def _switched_off_note(feature: Feature) -> str:
    """Return the note that says why memory or knowledge was switched off."""
    if feature.is_lacking():
        return feature.complaint()
    return f"CrewAI {require_crewai()} has no offline stand-in for its stores, so {feature.loss}."


def _refuse_adapters(agents: list[Any]) -> None:
    """Raise `InputError` for an agent that is no `crewai.Agent`, since its model calls cannot be scripted."""
    for agent in agents:
        if not isinstance(agent, Agent):
            raise InputError(
                f"The agent {agent.role!r} is a {type(agent).__name__}, which reaches its model without CrewAI, "
                "so it cannot be rehearsed for free. Put a crewai.Agent in its place, or use build_graph."
            )


def _name_of(holder: Any) -> str:
    """Return what a note calls this crew, agent or task."""
    if isinstance(holder, Crew):
        return "the crew"
    return str(holder.role).strip() if hasattr(holder, "role") else task_name(holder)
