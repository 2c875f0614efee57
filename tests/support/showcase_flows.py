"""Flows that exercise every part of a Flow's picture, for the tests, the screenshots and the benchmark."""

import asyncio

from crewai import LLM
from crewai.flow.flow import Flow, and_, listen, or_, router, start
from pydantic import BaseModel

from tests.support.showcase import AWKWARD, crew_of, search, task

MODEL = "gpt-4o-mini"


def run_crew(name, role, description, **inputs):
    return crew_of([task(name, role, description)], None).kickoff(inputs).raw


class Book(BaseModel):
    id: str = "book"
    outline: str = ""
    chapters: list[str] = []
    draft: str = ""
    feedback: str = ""
    reviews: int = 0


class FieldGuide(Flow[Book]):
    """A crew, a fan-out of six, and a loop that goes round twice."""

    @start()
    def plan(self):
        tasks = [task("research", "Researcher", "Research the coast."), task("outline", "Planner")]
        self.state.outline = crew_of(tasks, "OutlineCrew").kickoff().raw

    @listen(plan)
    def write_all(self):
        for number in range(1, 7):
            brief = "Write chapter {number} of: {outline}"
            self.state.chapters.append(run_crew("chapter", "Author", brief, number=number, outline=self.state.outline))

    @listen(or_(write_all, "revise"))
    def assemble(self):
        chapters, feedback = "\n".join(self.state.chapters), self.state.feedback
        self.state.draft = run_crew(
            "draft", "Writer", "Join {chapters} {feedback}", chapters=chapters, feedback=feedback
        )

    @router(assemble)
    def judge(self):
        critic = task("any", "Critic").agent
        self.state.feedback = critic.kickoff(f"Review this: {self.state.draft}").raw
        self.state.reviews += 1
        if self.state.reviews > 9:
            return "abandon"
        return "revise" if self.state.reviews < 2 else "publish"

    @listen("publish")
    def send(self):
        return "sent"

    @listen("abandon")
    def apologise(self):
        return LLM(MODEL).call("Say that there will be no guide.")


class Leads(BaseModel):
    id: str = "leads"
    scores: list[str] = []
    emails: list[str] = []


class LeadScores(Flow[Leads]):
    """60 kickoffs, in two fan-outs."""

    @start()
    def score_all(self):
        self.state.scores = [run_crew("score", "Recruiter", "Score lead {number}.", number=each) for each in range(30)]

    @listen(score_all)
    def write_all(self):
        self.state.emails = [run_crew("email", "Writer", "Reply: {score}", score=each) for each in self.state.scores]


class Polishing(Flow[Book]):
    """A loop that never ends: two kickoffs a visit, and no fan-out to stack."""

    @start("again")
    def write(self):
        self.state.draft = run_crew("draft", "Writer", "Write. {feedback}", feedback=self.state.feedback)

    @listen(write)
    def review(self):
        self.state.feedback = LLM(MODEL).call(f"Review: {self.state.draft}")

    @router(review)
    def judge(self):
        return "again"


class Aside(Flow):
    @start()
    def sum_up(self):
        return LLM(MODEL).call(f"Sum up: {self.state['text']}")


class Tangle(Flow):
    """Parallel steps, a fan-out of a crew with two tasks and a tool, memory, a nested Flow and a step that fails."""

    @start()
    def load(self):
        self.state[AWKWARD] = "none"

    @listen(load)
    async def scout(self):
        crews = [crew_of([task("find", tools=[search]), task("note")], "Scouts") for _ in range(3)]
        found = await asyncio.gather(*(crew.kickoff_async() for crew in crews))
        self.state[AWKWARD] = [each.raw for each in found]

    @listen(load)
    def recall(self):
        return crew_of([task("recall"), task("retell")], memory=True).kickoff().raw

    @listen(and_(scout, recall))
    def merge(self):
        return Aside().kickoff({"text": " ".join(self.state[AWKWARD])})

    @listen(merge)
    def publish(self, summary):
        run_crew("post", "Editor", "Post {summary}", summary=summary)
        raise ConnectionError("the archive is down")
