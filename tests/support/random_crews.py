"""Seeded random crews that mix CrewAI's features, and the comparison of graph and rehearsal with the wire.

`make stress` runs it alone, for a long search, with every provider's client.
"""

import json
import logging
import random
import re
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass, field

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
from crewai import Crew, Process, Task
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tasks.task_output import TaskOutput

import crewviz
from crewviz.engine.rehearsal.offline_knowledge import offline_knowledge
from tests.support.building import DIVIDER, Ranking, agent, lookup_tool, offline_memory, sent
from tests.support.provider_wire import ROUTES, ProviderWire
from tests.support.request_truth import assert_shows, text_of
from tests.support.wire import tool_call

AWKWARD = [
    "",
    " <b>$5</b> {x}",
    f"{DIVIDER}after a divider",
    " {tools} {tool_names}",
    " שלום 🌊 潮",
    "  \n",
    ' {"a": 1}',
]
# Through this route, tool calls are written into the text with ids that no two runs share.
STEADY_ROUTES = [name for name, route in ROUTES.items() if route.is_installed and name != "litellm-ollama"]
_AGENTS_OWN = ("task", "tool_round")
INPUTS = {"topic": "tides & <storms>"}


@dataclass
class Sample:
    crew: Crew = None
    answers: dict = field(default_factory=dict)
    tool_calls: dict = field(default_factory=dict)
    skipped: set = field(default_factory=set)
    emptied: set = field(default_factory=set)


class Providers:
    """Most of a crew's models share one route, and now and then one has another."""

    def __init__(self, seed, server):
        self._chance, self._server = random.Random(f"providers {seed}"), server
        self._route = self._chance.choice(STEADY_ROUTES)

    def llm(self, model="gpt-4o-mini"):
        route = self._route if self._chance.random() < 0.8 else self._chance.choice(STEADY_ROUTES)
        return self._server.llm(route, f"openai/{model}" if route == "chat" else None)


def random_crew(seed, wire, folder):
    """Each answer opens with a marker, so that the wire alone shows which outputs a prompt holds."""
    chance, rounds, sample = random.Random(seed), random.Random(f"rounds {seed}"), Sample()
    hierarchical = chance.random() < 0.15
    # What an async task recalls is a race in a real kickoff, so there is no one truth to compare with.
    remembers = chance.random() < 0.1
    count = chance.randint(1, 7)
    outside = Task(description="An outside job.", expected_output="Notes")
    if chance.random() < 0.7:
        outside.output = TaskOutput(description="An outside job.", agent="someone", raw="<<outside-1>> Old news.")
    tasks, agents = [], []
    for position in range(count):
        is_async = not hierarchical and not remembers and position < count - 1 and chance.random() < 0.3
        is_twin = not hierarchical and chance.random() < 0.2
        if is_async or is_twin or not agents or chance.random() < 0.5:
            agents.append(_random_agent(chance, wire, position))
            worker = agents[-1]
        else:
            worker = chance.choice(agents)
        options = {
            "name": chance.choice([None, "same", f"task{position}"]),
            "description": "The twin job on {topic}." if is_twin else f"Job {position} on {{topic}}.",
            "expected_output": chance.choice(["Notes", "A list about {topic}"]),
            "agent": worker,
            "async_execution": is_async,
            "markdown": chance.random() < 0.15,
            **_random_context(chance, tasks, outside, is_async),
        }
        sample.answers[position] = f"<<{position}>> An answer.{chance.choice(AWKWARD)}"
        if chance.random() < 0.25:
            options[chance.choice(["output_pydantic", "output_json"])] = Ranking
            sample.answers[position] = json.dumps({"best": f"<<{position}>>", "score": 0.5}, indent=1)
        if worker.tools and not hierarchical and chance.random() < 0.5:
            sample.tool_calls[position] = [("lookup", {"query": f"tide {n}"}) for n in range(rounds.randint(1, 4))]
        if hierarchical and chance.random() < 0.5:
            jobs = (f"Help with part {position}.{n}." for n in range(rounds.randint(1, 2)))
            sample.tool_calls[position] = [
                ("delegate_work_to_coworker", {"task": job, "context": "Quickly.", "coworker": worker.role})
                for job in jobs
            ]
        options.update(_random_functions(chance, sample, position, tasks, is_async, is_last=position == count - 1))
        cls = ConditionalTask if "condition" in options else Task
        tasks.append(cls(**options))
    managed = {"process": Process.hierarchical, "manager_llm": wire.llm("gpt-4o")} if hierarchical else {}
    extras = {"memory": offline_memory(wire.llm(), folder)} if remembers else {}
    if chance.random() < 0.1:
        extras.update(planning=True, planning_llm=wire.llm())
    if chance.random() < 0.1:
        extras["knowledge"] = offline_knowledge([StringKnowledgeSource(content="The moon pulls the tides.")], print)
    sample.crew = Crew(agents=agents, tasks=tasks, **managed, **extras)
    return sample


def _random_agent(chance, wire, position):
    options = {}
    if chance.random() < 0.3:
        options["tools"] = [lookup_tool()]
    if chance.random() < 0.15:
        options["use_system_prompt"] = False
    if chance.random() < 0.1:
        options["system_template"] = "<|system|>{{ .System }}<|end|>"
        options["prompt_template"] = "<|user|>{{ .Prompt }}<|end|>"
        options["response_template"] = "<|assistant|>{{ .Response }}<|end|>"
    # o1 has neither native tool calling nor a system role.
    llm = wire.llm(chance.choice(["gpt-4o-mini", "gpt-4o-mini", "gpt-4o-mini", "o1-mini"]))
    return agent(f"Agent {position}", llm, goal="Study {topic}", allow_delegation=chance.random() < 0.15, **options)


def _random_context(chance, earlier, outside, is_async):
    choices = list(earlier)
    while is_async and choices and choices[-1].async_execution:
        choices.pop()  # CrewAI refuses an async task that lists one of its own batch
    listed = chance.choices([*choices, outside], k=chance.randint(1, 3))
    return chance.choice([{}, {}, {}, {"context": None}, {"context": []}, {"context": listed}, {"context": listed}])


def _random_functions(chance, sample, position, tasks, is_async, is_last):
    options = {}
    if position and not is_async and chance.random() < 0.25:
        runs = chance.random() < 0.5
        options["condition"] = lambda output: runs
        if not runs:
            sample.skipped.add(position)
    roll = chance.random()
    if roll < 0.1:
        options["callback"] = lambda output: setattr(output, "raw", output.raw + " Checked.")
    elif roll < 0.2 and position:
        options["callback"] = lambda output: setattr(output, "raw", "")
        sample.emptied.add(position)
    elif roll < 0.3 and not is_async and not is_last:
        options["callback"] = lambda output: setattr(tasks[-1], "description", tasks[-1].description + " Be brief.")
    elif roll < 0.4:
        options["guardrail"] = lambda output: (True, output.raw)
    elif roll < 0.45:
        options["guardrail"] = "Must be polite"
    return options


def position_of(request):
    text = text_of(request)
    return int((re.search(r"Current Task: Job (\d+)", text) or re.search(r"You are Agent (\d+)", text))[1])


def _same(ours, theirs):
    """Memory's consolidation call quotes record ids and times, which no two runs share."""
    volatile = r"id=[\w-]{36}|created=[\d:.T-]+"
    return re.sub(volatile, "", json.dumps(ours)) == re.sub(volatile, "", json.dumps(theirs))


def _text_of(call):
    return "".join(message["content"] for message in call.messages)


def compare_with_wire(seed):
    with tempfile.TemporaryDirectory() as folder, ProviderWire() as server:
        _compare(random_crew(seed, Providers(seed, server), folder), server)


def rehearse_and_serve(sample, wire):
    """Rehearse the crew, and make the server answer alike. Return the rehearsal, and each task's requests to come."""
    asked = {}

    def answer(request):
        # CrewAI's own calls get the rehearsal's replies, but only if they ask the very same thing.
        for call in run.calls:
            if call.purpose not in _AGENTS_OWN and _same(_text_of(call), text_of(request)):
                return call.reply
        position = position_of(request)
        asked.setdefault(position, []).append(request)
        if to_come := sample.tool_calls.get(position, [])[len(asked[position]) - 1 :]:
            name, arguments = to_come[0]
            if "Action Input:" not in text_of(request):
                return tool_call(name, **arguments)
            return f"Thought: I need a tool.\nAction: {name}\nAction Input: {json.dumps(arguments)}"
        return sample.answers[position]

    wire.answer = answer
    script = {
        position: [*(crewviz.ToolCall(*call) for call in sample.tool_calls.get(position, ())), text]
        for position, text in sample.answers.items()
    }
    run = crewviz.rehearse(sample.crew, INPUTS, outputs=script, run_callbacks=True, run_tools=True)
    return run, asked


def _compare(sample, wire):
    graph = crewviz.build_graph(sample.crew)
    run, asked = rehearse_and_serve(sample, wire)
    assert wire.requests == []
    recorded = crewviz.record(sample.crew, INPUTS)

    assert {position for position, task in enumerate(run.tasks) if task.status == "skipped"} == sample.skipped
    assert len(run.calls) == len(recorded.calls) == len(wire.requests)
    assert sorted(map(_text_of, recorded.calls)) == sorted(map(text_of, wire.requests))
    for position, requests in asked.items():
        for each in (run, recorded):
            calls = [call for call in each.tasks[position].calls if call.purpose in _AGENTS_OWN]
            for call, request in zip(calls, requests, strict=True):
                assert_shows(call, request)
        prompt, request = run.tasks[position].first_prompt, requests[0]
        if wire.protocols[wire.requests.index(request)] == "chat":
            assert prompt.messages == sent(request)

        without_memories = re.sub(r"# Memories from.*?IMPORTANT: The memories", "", text_of(request), flags=re.DOTALL)
        on_the_wire = re.findall(r"<<([\w-]+)>>", without_memories)
        silent = (
            sample.skipped | sample.emptied | {node.id for node in run._trace.outline.outside if not node.has_output}
        )
        # With custom templates, older versions of CrewAI send the task twice.
        for flows, copies in ((graph, text_of(request).count("Current Task:")), (run.graph, 1)):
            context = sorted(
                (data["order"], a) for a, _, data in flows.in_edges(position, data=True) if "order" in data
            )
            assert [str(source) for _, source in context if source not in silent] * copies == on_the_wire
        for segment in prompt.segments:
            if segment.kind == "context":
                assert re.findall(r"<<([\w-]+)>>", segment.text) == (
                    [] if segment.source in silent else [str(segment.source)]
                )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    total, differing = int(sys.argv[1]), []
    print(f"Routes: {', '.join(STEADY_ROUTES)}", flush=True)
    for number in range(total):
        try:
            compare_with_wire(number)
        except Exception:
            traceback.print_exc(limit=-1, chain=False)
            differing.append(number)
            print(f"seed {number} differs", flush=True)
    print(f"{total - len(differing)} of {total} random crews agree with the wire in edges, prompts and tool rounds")
    sys.exit(bool(differing))
