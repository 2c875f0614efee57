"""Small crews on the loopback server, whose tasks are recognised by a `<name>` in their descriptions."""

import itertools
import json
import re
import threading
from contextlib import contextmanager

from crewai import Agent, Crew, Memory, Task
from crewai.events import TaskFailedEvent, crewai_event_bus
from crewai.rag.embeddings.providers.custom.embedding_callable import CustomEmbeddingFunction
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from tests.support.wire import prompt_of


def answer(job):
    return f"This is the answer to job {job}, in full."


def traps(crew_or_run, inputs=None, **options):
    """Every finding but the note on cost, which any crew with memory gets."""
    return [found for found in crewviz.check(crew_or_run, inputs, **options) if found.code != "biggest-lever"]


def only(crew_or_run, code, severity, inputs=None, **options):
    """The one finding that `check` must give."""
    findings = traps(crew_or_run, inputs, **options)
    assert [(found.code, found.severity) for found in findings] == [(code, severity)], list(findings)
    return findings[0]


def _embed(texts):
    return [[1.0, 0.0, 0.0, 0.0] for _ in texts]


class _Embedder(CustomEmbeddingFunction):
    def __call__(self, input):
        return _embed(input)


def _job(request):
    found = re.search(r"job <(\w+)>", prompt_of(request))
    return found and found[1]


def _memory_reply(request):
    """Remember each answer whole. None for a request that does not come from memory."""
    shape = request.get("response_format", {}).get("json_schema", {}).get("name")
    if shape == "ExtractedMemories":
        return json.dumps({"memories": [prompt_of(request).rpartition("Result: ")[2].splitlines()[0]]})
    if shape == "MemoryAnalysis":
        return json.dumps({"suggested_scope": "/", "categories": [], "importance": 0.5})
    if shape == "ConsolidationPlan":
        return json.dumps({"actions": [], "insert_new": True})
    return None


class Bench:
    """`replies` maps a job to its answer, or to a function of the request; the default is `answer(job)`."""

    def __init__(self, wire):
        self.requests = wire.requests
        self.llm = wire.llm
        self.replies = {}
        self._numbers = itertools.count(1)
        wire.answer = self._reply

    def _reply(self, request):
        reply = _memory_reply(request) or self.replies.get(_job(request), answer(_job(request)))
        return reply(request) if callable(reply) else reply

    def agent(self, role=None, **options):
        role = role or f"Worker {next(self._numbers)}"
        return Agent(role=role, goal="Work well", backstory="Careful.", **{"llm": self.llm(), **options})

    def task(self, name, agent=None, **options):
        kind = ConditionalTask if "condition" in options else Task
        options = {"description": f"Do the job <{name}>.", "expected_output": "A line.", **options}
        return kind(name=name, agent=agent or self.agent(), **options)

    def crew(self, *tasks, **options):
        agents = {id(task.agent): task.agent for task in tasks}
        return Crew(agents=list(agents.values()), tasks=list(tasks), **{"name": "bench", **options})

    def memory(self, folder):
        return Memory(llm=self.llm(), embedder=_embed, storage=str(folder))

    def crew_with_default_memory(self, *tasks, **options):
        embedder = {"provider": "custom", "config": {"embedding_callable": _Embedder}}
        return self.crew(*tasks, memory=True, embedder=embedder, **options)

    def prompts(self, job):
        """Every prompt that the server got for a job, leaving out memory's own calls."""
        return [prompt_of(request) for request in self.requests if _job(request) == job and not _memory_reply(request)]

    def prompt(self, job):
        return self.prompts(job)[-1]

    @contextmanager
    def overlapping(self, *jobs):
        """Hold these jobs' answers until a task has failed, so that they are sure to overlap."""
        failed = threading.Event()

        def on_failure(source, event):
            failed.set()

        crewai_event_bus.on(TaskFailedEvent)(on_failure)
        self.replies.update(dict.fromkeys(jobs, lambda request: f"Held until a failure: {failed.wait(20)}"))
        try:
            yield
        finally:
            crewai_event_bus.off(TaskFailedEvent, on_failure)
            for job in jobs:
                del self.replies[job]
