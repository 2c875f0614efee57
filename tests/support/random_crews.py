"""Seeded random crews that mix CrewAI's features, and the comparison of graph and rehearsal with the wire.

Run it alone for a long search: python -m tests.support.random_crews 1000
"""

import json
import random
import re
import sys
from dataclasses import dataclass, field

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
from crewai import Crew, Process, Task
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tasks.task_output import TaskOutput

import crewviz
from tests.support.building import DIVIDER, Ranking, agent, lookup_tool, sent
from tests.support.wire import Wire, prompt_of, tool_call

AWKWARD = [
    "",
    " <b>$5</b> {x}",
    f"{DIVIDER}after a divider",
    " {tools} {tool_names}",
    " שלום 🌊 潮",
    "  \n",
    ' {"a": 1}',
]
INPUTS = {"topic": "tides & <storms>"}


@dataclass
class Sample:
    crew: Crew = None
    answers: dict = field(default_factory=dict)
    tool_users: set = field(default_factory=set)
    skipped: set = field(default_factory=set)
    emptied: set = field(default_factory=set)


def random_crew(seed, wire):
    """Each answer opens with a marker, so that the wire alone shows which outputs a prompt holds."""
    chance, sample = random.Random(seed), Sample()
    hierarchical = chance.random() < 0.15
    count = chance.randint(1, 7)
    outside = Task(description="An outside job.", expected_output="Notes")
    if chance.random() < 0.7:
        outside.output = TaskOutput(description="An outside job.", agent="someone", raw="<<outside-1>> Old news.")
    tasks, agents = [], []
    for position in range(count):
        is_async = not hierarchical and position < count - 1 and chance.random() < 0.3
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
            sample.tool_users.add(position)
        options.update(_random_functions(chance, sample, position, tasks, is_async, is_last=position == count - 1))
        cls = ConditionalTask if "condition" in options else Task
        tasks.append(cls(**options))
    managed = {"process": Process.hierarchical, "manager_llm": wire.llm("gpt-4o")} if hierarchical else {}
    sample.crew = Crew(agents=agents, tasks=tasks, **managed)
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
    return options


def position_of(request):
    text = prompt_of(request)
    return int((re.search(r"Current Task: Job (\d+)", text) or re.search(r"You are Agent (\d+)", text))[1])


def compare_with_wire(seed, wire):
    sample = random_crew(seed, wire)
    first = {}

    def answer(request):
        position = position_of(request)
        if first.setdefault(position, request) is request and position in sample.tool_users:
            if "tools" in request:
                return tool_call("lookup", query="tides")
            return 'Thought: I need a tool.\nAction: lookup\nAction Input: {"query": "tides"}'
        return sample.answers[position]

    wire.answer = answer
    wire.requests.clear()
    script = {
        position: [crewviz.ToolCall("lookup", {"query": "tides"}), text] if position in sample.tool_users else text
        for position, text in sample.answers.items()
    }
    graph = crewviz.build_graph(sample.crew)
    run = crewviz.rehearse(sample.crew, INPUTS, outputs=script, run_callbacks=True, run_tools=True)
    assert wire.requests == []
    sample.crew.kickoff(inputs=INPUTS)

    assert {position for position, task in enumerate(run.tasks) if task.status == "skipped"} == sample.skipped
    assert len(run.calls) == len(wire.requests)
    for position, request in first.items():
        prompt = run.tasks[position].first_prompt
        assert prompt.messages == sent(request)
        beside = [json.loads(segment.text) for segment in prompt.segments if segment.message is None]
        assert beside == [*request.get("tools", ()), *filter(None, [request.get("response_format")])]
        assert [segment.text for segment in prompt.segments if segment.kind == "unknown"] == []

        on_the_wire = re.findall(r"<<([\w-]+)>>", prompt_of(request))
        silent = (
            sample.skipped | sample.emptied | {node.id for node in run._trace.outline.outside if not node.has_output}
        )
        for flows in (graph, run.graph):
            context = sorted(
                (data["order"], a) for a, _, data in flows.in_edges(position, data=True) if "order" in data
            )
            assert [str(source) for _, source in context if source not in silent] == on_the_wire
        for segment in prompt.segments:
            if segment.kind == "context":
                assert re.findall(r"<<([\w-]+)>>", segment.text) == (
                    [] if segment.source in silent else [str(segment.source)]
                )


if __name__ == "__main__":
    server = Wire()
    total = int(sys.argv[1])
    for number in range(total):
        try:
            compare_with_wire(number, server)
        except Exception as difference:
            raise SystemExit(f"seed {number} differs: run compare_with_wire({number}, Wire())") from difference
    print(f"{total} random crews: no difference in edges or first prompts")
