"""Seeded random crews and Flows times random changes: each forecast is held to a rehearsal of its pasted code.

`make stress` runs it alone, for a long search.
"""

import logging
import random
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass, field
from functools import cache

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
from crewai import LLM, Crew, Task
from crewai.flow.flow import Flow, listen, start
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import tool

import crewviz
from crewviz.engine.rehearsal.offline_knowledge import offline_knowledge
from tests.support.building import Ranking, agent, lookup_tool, offline_memory
from tests.support.provider_wire import ROUTES

TOLERANCE = 0.03
MODELS = ["gpt-4o", "gpt-4o-mini", "gpt-4.1", *["anthropic/claude-haiku-4-5"] * ROUTES["anthropic"].is_installed]
# Each provider's client words memory's schemas in its own way, which a forecast only warns of.
WITH_MEMORY = MODELS[:3]
PROSE = "The tide at Whitby turns at 06:45, and the harbour office opens soon after. "


@cache
def llm(model):
    return LLM(model=model)


@tool("weigh")
def weigh(thing: str, unit: str) -> str:
    """Weigh a thing in the unit given."""
    return thing


def random_crew(seed, names, folder):
    """The same crew each time that it is called with these arguments."""
    chance = random.Random(seed)
    is_managed, remembers = chance.random() < 0.25, chance.random() < 0.08
    agents, tasks, models = [], [], WITH_MEMORY if remembers else MODELS
    for position, name in enumerate(names):
        is_async = not (is_managed or remembers) and position < len(names) - 1 and chance.random() < 0.25
        if is_async or not agents or chance.random() < 0.5:
            agents.append(
                _random_agent(chance, models, f"{chance.choice(['Guide', 'Senior harbour pilot'])} {position}")
            )
        worker = agents[-1] if is_async else chance.choice(agents)
        # An agent that is asked for help in the midst of its own async task is a race, with no one truth.
        worker.allow_delegation &= not is_async
        options = {"async_execution": is_async, "markdown": chance.random() < 0.1}
        earlier = list(tasks)
        while is_async and earlier and earlier[-1].async_execution:
            earlier.pop()
        if chance.random() < 0.3:
            options["context"] = [each for each in earlier if chance.random() < 0.5]
        if chance.random() < 0.15:
            options["tools"] = [weigh]
        if chance.random() < 0.1:
            options["output_pydantic"] = Ranking
        if chance.random() < 0.08:
            options["guardrail"] = "Must be polite"
        if position and not is_async and chance.random() < 0.15:
            options["condition"] = lambda output, runs=chance.random() < 0.6: runs  # noqa: B008
        tasks.append(
            (ConditionalTask if "condition" in options else Task)(
                name=name,
                description=f"Do the {name} job on {{topic}}." if chance.random() < 0.6 else f"Do the {name} job.",
                expected_output="Notes",
                agent=None if is_managed and "guardrail" not in options and chance.random() < 0.3 else worker,
                **options,
            )
        )
    extras = {"process": "hierarchical", "manager_llm": llm(chance.choice(models))} if is_managed else {}
    if remembers:
        extras["memory"] = chance.random() < 0.5 or offline_memory(llm("gpt-4o-mini"), folder)
    if chance.random() < 0.15:
        extras.update(planning=True, planning_llm=llm("gpt-4o-mini"))
    if chance.random() < 0.05:
        extras["knowledge"] = offline_knowledge([StringKnowledgeSource(content="The moon pulls the tides.")], print)
    return Crew(agents=agents, tasks=tasks, **extras)


def _random_agent(chance, models, role):
    options = {"allow_delegation": chance.random() < 0.25, "use_system_prompt": chance.random() < 0.9}
    if chance.random() < 0.4:
        options["tools"] = [lookup_tool()]
    if chance.random() < 0.1:
        options["max_iter"] = 8
    return agent(role, llm(chance.choice(models)), backstory="Knows the coast. " * chance.randint(1, 20), **options)


@dataclass
class Case:
    """A crew, or a Flow that kicks one crew off several times and then another, each on the answer before."""

    seed: int
    folder: str
    crews: list = field(default_factory=list)
    kickoffs: int = 0

    def crew(self, number, code=""):
        crew = random_crew(f"{self.seed} {number}", self.crews[number], self.folder)
        for _ in range(1 + self.seed % 2):
            exec(code, {"crew": crew})
        return crew

    def subject(self, code=""):
        if not self.kickoffs:
            return self.crew(0, code)
        case = self

        class Rounds(Flow):
            @start()
            def revise(self):
                self.state["text"] = "tides"
                for _ in range(case.kickoffs):
                    self.state["text"] = case.crew(0, code).kickoff({"topic": self.state["text"]}).raw

            @listen(revise)
            def finish(self):
                case.crew(1, code).kickoff({"topic": self.state["text"]})

        return Rounds


def _random_options(chance, crews):
    """How the crew is rehearsed, before the change and after it."""
    options = {"output_tokens": chance.randint(100, 700), "run_callbacks": True, "outputs": {}}
    if chance.random() < 0.6:
        options.update(tool_calls=chance.randint(1, 4), tool_result_tokens=chance.randint(100, 1500))
    for crew in crews:
        for task in (each for each in crew.tasks if chance.random() < 0.25 and not each.output_pydantic):
            turns = [chance.choice([chance.randint(100, 900), f"On {task.name}. " + PROSE * chance.randint(5, 30)])]
            # Memory merges like facts, and a forecast cannot tell whether a resized answer still has them.
            if crew.memory and any(isinstance(each[-1], str) for each in options["outputs"].values()):
                turns = [300]
            if task.tools and chance.random() < 0.6:
                result = chance.choice([chance.randint(50, 1200), PROSE * 40])
                arguments = dict.fromkeys(task.tools[0].args_schema.model_fields, "tides")
                turns.insert(0, crewviz.ToolCall(task.tools[0].name, arguments, result))
            options["outputs"][task.name] = turns
    return options


def _random_change(chance, crews, is_scripted):
    models = WITH_MEMORY if any(crew.memory for crew in crews) else MODELS
    tasks = [(crew, task) for crew in crews for task in crew.tasks]

    def some(value, fits=lambda crew, task: True):
        return {task.name: value(crew, task) for crew, task in tasks if chance.random() < 0.35 and fits(crew, task)}

    def wiring(crew, task):
        earlier = crew.tasks[: [each is task for each in crew.tasks].index(True)]
        while task.async_execution and earlier and earlier[-1].async_execution:
            earlier.pop()
        return chance.choice(["all_prior", "previous", [each.name for each in earlier if chance.random() < 0.5]])

    levers = {
        "context": ["previous", some(wiring), some(wiring)],
        "output_tokens": [some(lambda *_: chance.randint(40, 1500), lambda _, task: not task.output_pydantic)],
        "summary_after": [some(lambda *_: chance.randint(40, 300))],
        "model": [chance.choice(models), *[some(lambda *_: chance.choice(models), lambda _, task: task.agent)] * 2],
        "max_tool_result": [
            chance.randint(50, 600),
            some(lambda *_: chance.randint(50, 600), lambda _, task: task.tools),
        ],
        # A script's own tool calls are not assumptions.
        "tool_calls": [None if is_scripted else chance.randint(0, 5)],
    }
    shares = {"summary_after": 0.6, "tool_calls": 0.15}
    return {name: chance.choice(values) for name, values in levers.items() if chance.random() < shares.get(name, 0.45)}


def forecast_and_rehearsal(seed):
    chance = random.Random(f"change {seed}")
    with tempfile.TemporaryDirectory() as folder:
        case = Case(seed, folder, [["inputs", "draft", "task", "edit", "crew"][: chance.randint(2, 5)]])
        if chance.random() < 0.25:
            case.kickoffs, case.crews = chance.randint(1, 3), [case.crews[0][:3], ["check", "post"]]
        crews = [case.crew(number) for number in range(len(case.crews))]
        options = _random_options(chance, crews)
        change = _random_change(chance, crews, any(len(turns) > 1 for turns in options["outputs"].values()))
        inputs = None if case.kickoffs else {"topic": "tides"}
        run = crewviz.rehearse(case.subject(), inputs, **options)
        forecast = run.what_if(**change)
        assert run.what_if(**forecast.change).to_code() == forecast.to_code()
        if change.get("tool_calls") is not None:
            options["tool_calls"] = change["tool_calls"]
        return forecast, crewviz.rehearse(case.subject(forecast.to_code()), inputs, **options)


def miss(seed):
    """The forecast's largest error in input tokens, output tokens or dollars, as a share of the rehearsal's."""
    forecast, rehearsal = forecast_and_rehearsal(seed)
    assert rehearsal.status == "completed"
    assert [task.name for task in forecast.tasks] == [task.name for task in rehearsal.tasks]
    figures = [(each.input_tokens, each.output_tokens, each.cost()) for each in (forecast, rehearsal)]
    return max(abs(ours / theirs - 1) for ours, theirs in zip(*figures, strict=True))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    misses = {}
    for number in range(*map(int, sys.argv[1:])):
        try:
            misses[number] = miss(number)
        except Exception:
            traceback.print_exc(limit=-1, chain=False)
            misses[number] = 1
        if misses[number] > TOLERANCE:
            print(f"seed {number} misses by {misses[number]:.1%}", flush=True)
    held, worst = sum(each <= TOLERANCE for each in misses.values()), max(misses, key=misses.get)
    print(f"{held} of {len(misses)} random forecasts are within {TOLERANCE:.0%} of their pasted code.")
    print(f"The worst is seed {worst}, at {misses[worst]:.1%}.")
    sys.exit(held < len(misses))
