"""Crews and Flows to trace. Each takes the loopback server, scripts it, and returns what to kick off, with inputs."""

import json
import tempfile

from crewai import Process
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tools import tool

import crewviz
from crewviz.engine.rehearsal.offline_knowledge import offline_knowledge
from tests.support import random_crews
from tests.support.building import (
    Ranking,
    agent,
    crew_of,
    lookup_tool,
    memory_answer,
    offline_memory,
    schema_name,
    task,
)
from tests.support.sample_flows import field_guide, wordy
from tests.support.wire import Refusal, prompt_of, tool_call

KEY = "sk-proj-" + "Zq7" * 14


def _job(request):
    return prompt_of(request).partition("Current Task: ")[2].partition("\n")[0]


def _has_used_a_tool(request):
    return any(message["role"] == "assistant" for message in request["messages"])


def survey(wire):
    """A tool, two async tasks, an output model, a listed context, and a task that gets everything."""

    def answer(request):
        job = _job(request)
        if "research" in job and not _has_used_a_tool(request):
            return tool_call("lookup", query="spring tides")
        return json.dumps({"best": wordy(job, 6), "score": 0.5}) if "rank" in job else wordy(job)

    wire.answer, llm = answer, wire.llm()
    research = task("research", agent("Researcher", llm, tools=[lookup_tool()]), description="Do research on {topic}.")
    north, south = (task(name, agent(name.title(), llm), async_execution=True) for name in ("north", "south"))
    south.context = [research]
    writer = agent("Writer", wire.llm("gpt-4o"), goal="Write about {topic}")
    rank = task("rank", writer, output_pydantic=Ranking, context=[north, south])
    return crew_of(research, north, south, rank, task("write", writer), name="Survey"), {"topic": "tides"}


def managed(wire):
    def answer(request):
        if "You are Crew Manager" in prompt_of(request) and not _has_used_a_tool(request):
            asked = f"Help with this: {_job(request)}"
            return tool_call("delegate_work_to_coworker", task=asked, context="Be quick about it.", coworker="Guide")
        return wordy(prompt_of(request))

    wire.answer, guide = answer, agent("Guide", wire.llm())
    options = {"process": Process.hierarchical, "manager_llm": wire.llm("gpt-4o")}
    return crew_of(task("plan", guide), task("pack", guide), **options), {}


def guarded(wire):
    """A guardrail that refuses once, and one that a model judges."""

    def answer(request):
        return '{"valid": true, "feedback": null}' if schema_name(request) else wordy(prompt_of(request))

    verdicts = iter([False])
    wire.answer, guide = answer, agent("Guide", wire.llm())
    check = task("check", guide, guardrail=lambda output: (True, output.raw) if next(verdicts, True) else (False, "No"))
    return crew_of(task("plan", guide), check, task("judged", guide, guardrail="Must be polite")), {}


def remembering(wire):
    """Memory and knowledge, with their hidden calls."""
    wire.answer = lambda request: memory_answer(request) or f"The coast has tides. {wordy(_job(request), 8)}"
    guide = agent("Guide", wire.llm())
    knowledge = offline_knowledge([StringKnowledgeSource(content="The coast has tides.")], print)
    memory = offline_memory(wire.llm(), tempfile.mkdtemp())
    return crew_of(task("plan", guide), task("pack", guide), memory=memory, knowledge=knowledge), {}


def planning(wire):
    """An agent that plans its own work, and so is never put the task in the usual way."""
    planner, other = agent("Guide", wire.llm(), planning=True), agent("Scout", wire.llm())
    crew = crew_of(task("look", other), task("plan", planner), task("go", other))
    replies = iter([call.reply for call in crewviz.rehearse(crew, output_tokens=30).calls])

    def answer(request):
        name, _, arguments = (reply := next(replies)).partition("(")
        return tool_call(name, **json.loads(arguments[:-1])) if name == "create_reasoning_plan" else reply

    wire.answer = answer
    return crew, {}


def failing(wire):
    def answer(request):
        if "pack" in _job(request):
            raise Refusal(400, "The model is overloaded")
        return wordy("plan")

    wire.answer, guide = answer, agent("Guide", wire.llm(), max_retry_limit=0)
    plan = task("plan", guide, description="Plan with the key {token}.")
    return crew_of(plan, task("pack", guide), task("go", guide)), {"token": KEY}


def flow(wire):
    """A crew, a fan-out of six, and a loop of a crew and a lone agent."""

    def answer(request):
        if schema_name(request):
            return json.dumps({"chapters": [wordy(number, 10) for number in range(6)]})
        return wordy(prompt_of(request))

    wire.answer = answer
    return field_guide(wire.llm())(), {}


def seeded(seed):
    def scenario(wire):
        sample = random_crews.random_crew(seed, wire, tempfile.mkdtemp())
        random_crews.rehearse_and_serve(sample, wire)
        return sample.crew, random_crews.INPUTS

    return scenario


_TICKETS = [
    ("Tent pole snapped on first use", "40211", "a replacement pole"),
    ("Stove arrived without its bag", "40388", "the missing bag"),
    ("Boots are a size too small", "40412", "the next size up"),
    ("Charged twice for one lantern", "40457", "a refund of one charge"),
    ("Wrong colour of jacket sent", "40503", "the jacket in green"),
    ("Where is my latest delivery?", "trade-17", "a new delivery date"),
    ("Sleeping bag zip is stuck", "40561", "a free repair"),
    ("Map case leaks in the rain", "40590", "a new case"),
]


def support_desk(wire):
    """The crew of the guide to Phoenix, and eight tickets for it. One account has a very long history."""

    @tool("order_history")
    def order_history(account: str) -> str:
        """List an account's orders."""
        orders = range(160 if account.startswith("trade") else 2)
        return "\n".join(f"Order {7300 + 7 * n}: {n % 5 + 1} items, £{19 + 13 * n % 180}, delivered" for n in orders)

    def answer(request):
        ticket, account, remedy = next(each for each in _TICKETS if each[0] in prompt_of(request))
        if "Find" in _job(request) and not _has_used_a_tool(request):
            return tool_call("order_history", account=account)
        return {
            "Find": f"The ticket “{ticket}” is about order 7307 of account {account}, which is marked as delivered.",
            "Choose": f"Offer {remedy}. Order 7307 is inside the 30 days that our policy allows.",
            "Write": f"We are sorry about order 7307. We have arranged {remedy}, at no cost to you.",
        }[_job(request).split()[0]]

    wire.answer = answer
    clerk = agent("Clerk", wire.llm("gpt-4o"), goal="Settle tickets fairly", backstory="You know the shop's policy.")
    find = "Find the order behind this ticket from account {account}: {ticket}"
    crew = crew_of(
        task("look up", clerk, description=find, tools=[order_history]),
        task("decide", clerk, description="Choose a remedy.", expected_output="A remedy"),
        task("reply", clerk, description="Write to the customer.", expected_output="Two sentences"),
        name="Support desk",
    )
    return crew, [{"ticket": ticket, "account": account} for ticket, account, _ in _TICKETS]
