"""Works out a run with some of its tasks given to another model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from crewviz.analysis import versions
from crewviz.analysis.prices import with_price
from crewviz.analysis.tokens import is_exact_for
from crewviz.model.calls import Call
from crewviz.model.outline import CrewOutline
from crewviz.model.price import ModelFacts
from crewviz.model.trace import Kickoff, Trace

_PROVIDER_ALIASES = {"claude": "anthropic", "google": "gemini", "aws": "bedrock", "azure_openai": "azure"}
# The calls that go to the model of the agent at work.
_ON_THE_AGENTS_MODEL = ("task", "tool_round", "retry", "conversion", "guardrail", "knowledge", "planning")


def facts_of(trace: Trace, model: str) -> ModelFacts:
    """Return what is known of the model that CrewAI would make from this name: by the run, or else by the name."""
    prefix, slash, name = model.partition("/")
    if not slash:
        name, prefix = model, next((each for each in ("claude", "gemini") if model.startswith(each)), "openai")
    provider = _PROVIDER_ALIASES.get(prefix, prefix)
    known = (each for each in trace.models if each.name in (model, name) and each.provider in (provider, ""))
    return next(known, None) or with_price(ModelFacts(name, counts_exactly=is_exact_for(name), provider=provider))


def is_asked_to_cache(trace: Trace, provider: str) -> bool:
    """Return whether this run's CrewAI marks cache breakpoints in an agent's requests to this provider."""
    return provider == "anthropic" and trace.crewai_version in versions.CACHE_BREAKPOINTS


def worker_of(crew: CrewOutline, index: int) -> int | None:
    """Return the agent that a crew's task names: the one who does it, or the one whom the manager may give it to."""
    task = crew.tasks[index]
    if crew.process != "hierarchical":
        return task.agent
    return next((number for number, agent in enumerate(crew.agents) if agent.role == task.assignee), None)


class ModelSwitch:
    """What pasted code does to the agents of one kickoff, to give its tasks their new models.

    Attributes:
        tasks: The new model of each task that has one, by its index in the crew.
        for_all: The model that every task is given, if there is one. Then every agent takes it, a manager too.
        agents: The new model of each agent that has no task left on its old one.
        copies: For each copy that is made of an agent, since its tasks are on several models, that agent.
    """

    def __init__(self, kickoff: Kickoff, models: Mapping[int, str]) -> None:
        crew = kickoff.outline
        self.tasks = {index: models[position] for index, position in enumerate(kickoff.positions) if position in models}
        distinct = list(dict.fromkeys(self.tasks.values()))
        self.for_all = distinct[0] if len(distinct) == 1 and len(self.tasks) == len(crew.tasks) else None
        self.agents = dict.fromkeys(range(len(crew.agents)), self.for_all) if self.for_all else {}
        self.copies: list[int] = []
        wanted: dict[int, set[str | None]] = {}
        for index in range(len(crew.tasks)) if self.tasks else ():
            if (worker := worker_of(crew, index)) is not None:
                wanted.setdefault(worker, set()).add(self.tasks.get(index))
        for worker, own in wanted.items():
            self.copies += [worker] * (len(own) - 1)
            if None not in own:
                self.agents[worker] = next(model for model in reversed(distinct) if model in own)


def with_models(trace: Trace, models: Mapping[int, str]) -> Trace:
    """Return the run with the calls of these tasks, by position, made to their new models."""
    facts = {model: facts_of(trace, model) for model in models.values()}
    kickoffs = tuple(_switched(trace, each, ModelSwitch(each, models), facts) for each in trace.kickoffs)
    return replace(trace, kickoffs=kickoffs, models=tuple(dict.fromkeys((*trace.models, *facts.values()))))


def _switched(trace: Trace, kickoff: Kickoff, switch: ModelSwitch, facts: Mapping[str, ModelFacts]) -> Kickoff:
    """Return one kickoff with its agents and calls on their new models."""
    crew = kickoff.outline
    if not switch.tasks:
        return kickoff
    # By role as a call has it, with the inputs filled in. CrewAI delegates to the first agent of a role.
    by_role: dict[str, int] = {}
    for number, agent in enumerate(crew.agents):
        role = agent.role
        for name in agent.placeholders:
            role = role.replace(f"{{{name}}}", str(kickoff.inputs.get(name, f"‹{name}›")))
        by_role.setdefault(role, number)

    def new_model(index: int, call: Call) -> str | None:
        task = crew.tasks[index]
        if call.purpose == "memory":
            follows = crew.memory_shares_model and call.model == crew.agents[0].model
            return switch.agents.get(0) if follows else None
        if call.purpose == "guardrail" and (switch.for_all or task.assignee):
            # Setting the manager up for the first task gives that task's judge the manager's model.
            return switch.for_all or (switch.tasks.get(index) if index else None)
        is_coworkers = call.purpose == "knowledge" and by_role.get(call.agent.strip(), task.agent) != task.agent
        if call.purpose == "delegation" or is_coworkers:
            if task.assignee:
                return switch.tasks.get(index)
            return switch.for_all or switch.agents.get(by_role.get(call.agent.strip(), -1))
        is_on_own = task.agent is None or call.is_own_work or call.model == crew.agents[task.agent].model
        if call.purpose in _ON_THE_AGENTS_MODEL and is_on_own:
            return switch.for_all if crew.process == "hierarchical" else switch.tasks.get(index)
        return None

    def moved(index: int, call: Call) -> Call:
        return _on_model(trace, call, facts[model]) if (model := new_model(index, call)) else call

    agents = (
        replace(agent, model=facts[switch.agents[number]].name) if number in switch.agents else agent
        for number, agent in enumerate(crew.agents)
    )
    tasks = (
        replace(run, calls=tuple(moved(index, call) for call in run.calls)) for index, run in enumerate(kickoff.tasks)
    )
    return replace(kickoff, outline=replace(crew, agents=tuple(agents)), tasks=tuple(tasks))


def _on_model(trace: Trace, call: Call, model: ModelFacts) -> Call:
    """Return the call as made to another model. The old provider's count says nothing of the new one's."""
    if (call.model, call.provider) == (model.name, model.provider):
        return call
    breakpoints = call.cache_breakpoints if call.provider == model.provider else ()
    by_agent = call.is_own_work or call.purpose in ("delegation", "guardrail")
    if by_agent and not breakpoints and is_asked_to_cache(trace, model.provider):
        stated = next((each.message for each in call.segments if each.kind == "task"), None) or 0
        last = len(call.envelopes) - 1 if trace.crewai_version in versions.CACHE_BREAKPOINT_MOVES else stated
        breakpoints = tuple(sorted({0, stated, last}))
    return replace(
        call,
        model=model.name,
        provider=model.provider,
        cache_breakpoints=breakpoints,
        usage=None,
        reply_usages=(),
        client_retries=0,
        service_tier=None,
    )
