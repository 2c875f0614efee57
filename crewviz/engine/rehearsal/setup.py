"""`Stage`: one rehearsal's settings and stand-ins, and the changes that it makes to a crew for the time being."""

from __future__ import annotations

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from crewai import Agent, Crew
from crewai.agents.cache.cache_handler import CacheHandler
from crewai.agents.tools_handler import ToolsHandler
from crewai.utilities.crew_json_encoder import CrewJSONEncoder

from crewviz.engine.capture.kickoff_log import Watch
from crewviz.engine.capture.scope import Place, entering
from crewviz.engine.crew_outline import memory_scope, task_name
from crewviz.engine.crews import agents_of, outside_tasks
from crewviz.engine.patching.taps import Steps, Tap, wrap
from crewviz.engine.rehearsal.notes import listed
from crewviz.engine.rehearsal.offline_stores import MemoryStores, offline_knowledge
from crewviz.engine.rehearsal.scripting.script import Script
from crewviz.engine.rehearsal.snapshot import Snapshot
from crewviz.engine.version import missing_internal
from crewviz.model.errors import InputError
from crewviz.model.trace import MemoryRecord

_KNOWLEDGE_NOTE = "Knowledge was searched offline, by shared words. A real embedder may pick other passages, or none."


def _as_users_code(place: Place, step: object) -> Steps:
    place.watch.raise_if_stopping()
    with entering(place._replace(in_users_code=True)):
        yield


_AS_USERS_CODE = Tap("", "step_callback", _as_users_code)


class _NoReplayLog:
    """Every kickoff wipes and rewrites the user's replay database."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note

    def reset(self) -> None: ...

    def update(self, task_index: int, log: dict[str, Any]) -> None:
        typed = log["output"].get("pydantic")
        try:
            json.dumps(typed, cls=CrewJSONEncoder)
        except Exception:  # a RootModel that holds a list, for one
            self._note(
                f"CrewAI cannot store {type(typed).__name__} objects for replay, so a real kickoff fails after "
                f"{task_name(log['task'])}. Give it a BaseModel with plain fields as its output model."
            )


class Stage:
    def __init__(
        self, watch: Watch, script: Script, *, run_callbacks: bool, run_tools: bool, memory: Sequence[MemoryRecord]
    ) -> None:
        self.script = script
        self.run_callbacks = run_callbacks
        self.run_tools = run_tools
        self.memory_stores = MemoryStores(memory, watch.memory.met)
        self.bad_script: InputError | None = None
        self.delayed_saves: list[tuple[int, Callable[[], object]]] = []
        self.agent_turns: defaultdict[int, threading.RLock] = defaultdict(threading.RLock)
        self._note = watch.note
        self._snapshot = Snapshot()
        self._adopted: dict[int, Crew] = {}

    def adopt(self, crew: Crew) -> None:
        """Switch off whatever in this crew would reach the outside world, until `strike`."""
        if id(crew) in self._adopted:
            return
        self._adopted[id(crew)] = crew
        agents, tasks = agents_of(crew), [*crew.tasks, *outside_tasks(crew)]
        self._refuse_what_cannot_be_staged(crew, agents)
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
                    vars(holder)["step_callback"] = wrap(_AS_USERS_CODE, holder.step_callback)
        else:
            self._switch_off([crew, *agents], "step_callback")
            self._switch_off(
                tasks, "converter_cls", "The converter_cls of {} was not run. Pass run_callbacks=True to run it."
            )
        vars(crew)["tracing"] = False
        crew._task_output_handler = _NoReplayLog(self._note)  # type: ignore[assignment]
        crew._cache_handler = CacheHandler()
        for agent in agents:
            self._reset_agent(agent)
        for holder in (crew, *agents):
            if holder.knowledge or holder.knowledge_sources:
                sources = holder.knowledge_sources or holder.knowledge.sources
                vars(holder)["knowledge"] = offline_knowledge(sources, self._note)
                self._note(_KNOWLEDGE_NOTE)
        # A kickoff runs the crew's validators again, and from these two fields they would open the real stores.
        vars(crew)["knowledge_sources"] = None
        if crew.memory is True and crew._memory is not None:
            vars(crew)["memory"] = crew._memory.model_copy(update={"root_scope": memory_scope(crew)})

    def _refuse_what_cannot_be_staged(self, crew: Crew, agents: list[Any]) -> None:
        if "_task_output_handler" not in (crew.__pydantic_private__ or {}):
            raise missing_internal("Crew._task_output_handler")
        for agent in agents:
            if not isinstance(agent, Agent):
                raise InputError(
                    f"The agent {agent.role!r} is a {type(agent).__name__}, which reaches its model without CrewAI, "
                    "so it cannot be rehearsed for free. Put a crewai.Agent in its place, or use build_graph."
                )

    def _switch_off(self, holders: Iterable[Any], name: str, note: str | None = None) -> None:
        using = [holder for holder in holders if vars(holder).get(name)]
        for holder in using:
            vars(holder)[name] = False if vars(holder)[name] is True else None
        if using and note:
            self._note(note.format(listed(map(_name_of, using))))

    def _reset_agent(self, agent: Any) -> None:
        state = vars(agent)
        state["agent_executor"] = None
        agent._rpm_controller = None
        # The tool cache must not learn stand-in results.
        cache = CacheHandler() if getattr(agent.tools_handler, "cache", None) else None
        state["tools_handler"] = ToolsHandler(cache=cache)
        # A2A puts its wrappers on the agent itself.
        for name in ("execute_task", "aexecute_task"):
            state.pop(name, None)

    def save_delayed_memories(self) -> None:
        saves, self.delayed_saves = self.delayed_saves, []
        for _, save in sorted(saves, key=lambda entry: entry[0]):
            save()

    def strike(self) -> None:
        self._snapshot.restore()
        self.memory_stores.close()


def _name_of(holder: Any) -> str:
    if isinstance(holder, Crew):
        return "the crew"
    return str(holder.role).strip() if hasattr(holder, "role") else task_name(holder)
