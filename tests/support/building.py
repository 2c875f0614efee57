"""Short ways to build real crews, and to hold a run against the loopback server's log."""

import json

from crewai import Agent, Crew, Task
from crewai.tools import tool
from pydantic import BaseModel

from crewviz.engine.rehearsal.embedder import embed
from tests.support.wire import prompt_of

DIVIDER = "\n\n----------\n\n"


class Ranking(BaseModel):
    best: str
    score: float


def agent(role="Guide", llm="gpt-4o-mini", **options):
    return Agent(role=role, llm=llm, **{"goal": "Be of use", "backstory": "Knows the coast.", **options})


def task(name, worker, cls=Task, **options):
    return cls(name=name, agent=worker, **{"description": f"Do the {name} job.", "expected_output": "Notes", **options})


def crew_of(*tasks, **options):
    agents = {id(each.agent): each.agent for each in tasks if each.agent}
    return Crew(tasks=list(tasks), **{"agents": list(agents.values()), **options})


def chain(length=3, llm="gpt-4o-mini", **options):
    worker = agent(llm=llm)
    return crew_of(*(task(name, worker) for name in "abcdefghij"[:length]), **options)


def lookup_tool(used=None):
    @tool("lookup")
    def lookup(query: str) -> str:
        """Look a fact up."""
        if used is not None:
            used.append(query)
        return f"Found {query} in the almanac."

    return lookup


def offline_memory(llm, folder, **options):
    from crewai.memory.unified_memory import Memory

    return Memory(llm=llm, embedder=embed, storage=str(folder), **options)


def schema_name(request):
    return request.get("response_format", {}).get("json_schema", {}).get("name")


def memory_answer(request):
    """What the server says to memory's hidden calls, or None for any other request."""
    facts = prompt_of(request).rpartition("Result: ")[2].partition("\n\n")[0]
    answers = {
        "ExtractedMemories": {"memories": [facts]},
        "MemoryAnalysis": {"suggested_scope": "/", "categories": [], "importance": 0.5},
        "QueryAnalysis": {"complexity": "simple", "recall_queries": ["coast"]},
        "ConsolidationPlan": {"actions": [], "insert_new": True},
    }
    return json.dumps(answers[schema_name(request)]) if schema_name(request) in answers else None


def sent(request):
    """A logged request's messages, with "" for the null content of a message that holds only tool calls."""
    return [{**message, "content": message["content"] or ""} for message in request["messages"]]


def segments(call, kind):
    return [segment for segment in call.segments if segment.kind == kind]


def edges(graph):
    return sorted(((a, b, kind) for a, b, kind in graph.edges(data="kind")), key=str)


def purposes(task_run):
    return [call.purpose for call in task_run.calls]
