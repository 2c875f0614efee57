"""Crews that exercise every part of the picture. The browser tests and the documentation's screenshots share them."""

from crewai import Agent, Crew, Task
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import tool
from pydantic import BaseModel, Field

import crewviz

INPUTS = {"topic": "cargo e-bikes"}
RESEARCH = (
    "City sales of cargo e-bikes doubled in three years, led by delivery firms. "
    "Batteries remain the largest cost, at about a third of the price. "
    "Families are the fastest growing group of buyers of cargo e-bikes."
)
CHECKED = "Seven of nine claims about cargo e-bikes hold. The battery figure comes from Acme Cells and is a year old."
AWKWARD = "<script>window.hacked = 1</script> <b>costs</b> $5 or $6 &amp; {x 1} 🚲 שלום עולם"
TWO_CREWS = """
from crewai import Agent, Crew, Task

clerk = Agent(role="Clerk", goal="Help", backstory="Patient.")

def sales():
    return Crew(name="sales", agents=[clerk], tasks=[Task(description="Sell.", expected_output="A line", agent=clerk)])

def support():
    return Crew(name="support", agents=[clerk], tasks=[Task(description="Fix.", expected_output="A line", agent=clerk)])
"""


class Ranking(BaseModel):
    best_segment: str = Field(description="The buyers to aim at first")
    score: float = Field(description="From 0 to 1")
    reasons: list[str]


def task(name, role="Writer", description=None, kind=Task, **options):
    agent = Agent(role=role, goal="Get the facts right", backstory="You write plain prose.", llm="gpt-4o-mini")
    description = description or f"Do the {name} step."
    return kind(name=name, description=description, expected_output="A short text", agent=agent, **options)


def crew_of(tasks, name="Market report", **options):
    return Crew(name=name, agents=[each.agent for each in tasks], tasks=tasks, **options)


def chain(count):
    """An all-prior crew."""
    agent = task("any").agent
    tasks = [
        Task(name=f"step_{number}", description=f"Do step {number}.", expected_output="A short text", agent=agent)
        for number in range(1, count + 1)
    ]
    return Crew(name=f"Chain of {count}", agents=[agent], tasks=tasks)


def market_report(memory=True):
    """A crew that uses all four patterns, and the rehearsal options to go with it."""

    def remove_sources(output):
        output.raw = output.raw.replace("Acme Cells", "[a supplier]")
        draft.description += " Say that two claims are unproven."

    def has_a_title(output):
        return (True, output.raw) if output.raw.startswith("#") else (False, "Start with a title.")

    research = task("research", "Researcher", "Research the market for {topic}.")
    analyse = task("analyse", "Analyst", "Rank the buyers of {topic}.", output_pydantic=Ranking, context=[research])
    check = task("fact_check", "Fact Checker", "Check each claim.", context=[research], callback=remove_sources)
    draft = task("draft", "Writer", "Write a report on {topic}.", guardrail=has_a_title)
    edit = task("edit", "Editor", "Tighten the report on {topic}.")
    report = "Cargo e-bikes are selling twice as fast as three years ago, and families now lead the growth. "
    reasons = ["Sales to families grow fastest", "One bike replaces a second car"]
    outputs = {
        "research": RESEARCH + " City councils report the same trend in their own counts of riders." * 80,
        "analyse": Ranking(best_segment="families", score=0.82, reasons=reasons * 16),
        "fact_check": CHECKED + " The sales figures match two independent surveys." * 50,
        "draft": [report * 30, "# Cargo e-bikes\n" + report * 30],
    }
    crew = crew_of([research, analyse, check, draft, edit], memory=memory)
    return crew, {"outputs": outputs, "run_callbacks": True}


def market_run(memory=True):
    crew, options = market_report(memory)
    return crewviz.rehearse(crew, INPUTS, **options)


def branching_crew():
    """Parallel tasks, a task from outside, one skipped by its condition, and one whose callback fails."""

    def publish(output):
        raise ConnectionError("the archive is down")

    archive = task("old_survey")
    brief = task("brief", "Planner")
    prices = task("prices", "Scout", async_execution=True, context=[brief])
    rivals = task("rivals", "Scout", async_execution=True)
    merge = task("merge", "Analyst", context=[archive, prices, rivals])
    dig = task("dig_deeper", "Scout", kind=ConditionalTask, condition=lambda output: False)
    return crew_of([brief, prices, rivals, merge, dig, task("write", callback=publish), task("edit")], "Launch plan")


def awkward_crew():
    """Markup, dollar signs, braces, emoji and right-to-left script, in every place that takes the user's text."""
    return crew_of([task(AWKWARD, AWKWARD, AWKWARD), task("$a$ <i>b", "שלום עולם"), task("n" * 500)], AWKWARD)


@tool("search")
def search(query: str) -> str:
    """Search the web."""
    return f"Nothing on {query}."


def tool_crew():
    """Two tasks that can search, and two that cannot."""
    research = task("research", "Researcher", "Research the market for cargo e-bikes.", tools=[search])
    check = task("fact_check", "Fact Checker", "Check each claim.", tools=[search])
    return crew_of([research, task("outline", "Planner"), check, task("write")])
