"""The example project of the guides: five tasks that write a market report."""

from crewai import Agent, Crew, Task
from crewai.tools import tool


@tool("search")
def search(query: str) -> str:
    """Search the web."""
    return f"Nothing was found about {query}."


analyst = Agent(role="Analyst", goal="Get the facts on {topic}", backstory="You check every figure.", llm="gpt-4o")
writer = Agent(role="Writer", goal="Report on {topic}", backstory="You write plain prose.", llm="gpt-4o")

research = Task(name="research", description="Size the market.", expected_output="Notes", agent=analyst, tools=[search])
analyse = Task(name="analyse", description="Rank the buyers.", expected_output="A ranking", agent=analyst)
outline = Task(name="outline", description="Plan the report.", expected_output="A plan", agent=writer)
draft = Task(name="draft", description="Write the report.", expected_output="A report", agent=writer)
edit = Task(name="edit", description="Tighten the report.", expected_output="A report", agent=writer)

crew = Crew(name="Market report", agents=[analyst, writer], tasks=[research, analyse, outline, draft, edit])

if __name__ == "__main__":
    print(crew.kickoff({"topic": "cargo e-bikes"}))
