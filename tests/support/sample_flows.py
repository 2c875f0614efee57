"""Flows for the tests and the pictures."""

import asyncio
import random

from crewai import Agent, Crew, Task
from crewai.flow.flow import Flow, listen, or_, router, start
from pydantic import BaseModel, Field


def agent(role, llm="gpt-4o-mini"):
    return Agent(role=role, goal="Make a good field guide", backstory="You know the coast well.", llm=llm)


def crew_of(name, description, llm="gpt-4o-mini", role="Writer", **options):
    worker = agent(role, llm)
    task = Task(name=name, description=description, expected_output="Plain prose.", agent=worker, **options)
    return Crew(name=f"{role} crew", agents=[worker], tasks=[task])


class Outline(BaseModel):
    chapters: list[str] = Field(min_length=6)


class Guide(BaseModel):
    id: str = "guide"
    topic: str = "rock pools"
    outline: list[str] = []
    chapters: list[str] = []
    draft: str = ""
    feedback: str = ""
    rounds: int = 0


def field_guide(llm="gpt-4o-mini"):
    """A crew of two tasks, a fan-out of six, and a loop of a crew and a bare agent that goes round twice."""

    class FieldGuide(Flow[Guide]):
        @start()
        def plan(self):
            researcher, planner = agent("Researcher", llm), agent("Planner", llm)
            tasks = [
                Task(
                    name="research", description="Gather facts on {topic}.", expected_output="Notes.", agent=researcher
                ),
                Task(
                    name="outline",
                    description="Plan the chapters.",
                    expected_output="Six briefs.",
                    agent=planner,
                    output_pydantic=Outline,
                ),
            ]
            crew = Crew(name="OutlineCrew", agents=[researcher, planner], tasks=tasks)
            self.state.outline = crew.kickoff({"topic": self.state.topic}).pydantic.chapters

        @listen(plan)
        async def write_all(self):
            crews = [
                (crew_of("write chapter", "Write this chapter: {brief}", llm), brief) for brief in self.state.outline
            ]
            written = await asyncio.gather(*(crew.kickoff_async({"brief": brief}) for crew, brief in crews))
            self.state.chapters = [chapter.raw for chapter in written]

        @listen(or_(write_all, "revise"))
        def assemble(self):
            crew = crew_of("draft", "Join these chapters:\n{chapters}\nHeed this feedback: {feedback}", llm, "Editor")
            inputs = {"chapters": "\n\n".join(self.state.chapters), "feedback": self.state.feedback}
            self.state.draft = crew.kickoff(inputs).raw

        @router(assemble)
        def judge(self):
            self.state.feedback = agent("Reviewer", llm).kickoff(f"Review this draft:\n{self.state.draft}").raw
            self.state.rounds += 1
            return "publish" if self.state.rounds > 1 else "revise"

        @listen("publish")
        def finish(self):
            return self.state.draft

    return FieldGuide


def wordy(seed, words=30):
    """An answer that shares no run of words with any other."""
    chance = random.Random(str(seed))
    return " ".join("".join(chance.choices("abcdefghilmnoprstu", k=6)) for _ in range(words)).capitalize() + "."


def sent(call):
    return "\n".join(message["content"] for message in call.messages)


def state_edges(run):
    return {
        (source, target, edge["via"]) for source, target, edge in run.graph.edges(data=True) if edge["kind"] == "state"
    }
