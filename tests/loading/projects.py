"""Small projects, one for each way that crews are kept on disk. Each is a dict of file names and texts."""

import json
from textwrap import dedent, indent

IMPORTS = "from crewai import Agent, Crew, Task\n"

PARTS = """\
guide = Agent(role="Guide", goal="Plan a walk", backstory="Knows the café by the harbour.")
route = Task(description="Find a route round {town}.", expected_output="A route.", agent=guide)
leaflet = Task(description="Write the leaflet.", expected_output="A leaflet.", agent=guide, context=[route])
"""
NEW_CREW = "Crew(agents=[guide], tasks=[route, leaflet])"
CREW = f"{IMPORTS}{PARTS}crew = {NEW_CREW}\n"
KICKOFF = 'kickoff(inputs={"town": "Tórshavn"})'


def factory(name="make_crew", parameters=""):
    return f"def {name}({parameters}):\n{indent(PARTS, '    ')}    return {NEW_CREW}\n"


def one_task(before="", agent="", task="", crew="", description='"Walk."'):
    """A script with one agent and one task. `agent`, `task` and `crew` are extra keyword arguments."""
    return (
        f"{IMPORTS}{dedent(before)}\n"
        f'guide = Agent(role="Guide", goal="Plan", backstory="Local.", {agent})\n'
        f'walk = Task(description={description}, expected_output="A walk.", agent=guide, {task})\n'
        f"crew = Crew(agents=[guide], tasks=[walk], {crew})\n"
        "crew.kickoff()\n"
    )


def notebook(*cells):
    code = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": cell.splitlines(True)} for cell in cells]
    title = {"cell_type": "markdown", "metadata": {}, "source": ["# A walk"]}
    return json.dumps({"cells": [title, *code], "metadata": {}, "nbformat": 4}, indent=1, ensure_ascii=False)


AGENTS_YAML = """\
guide:
  role: Guide
  goal: Plan a walk
  backstory: Knows the café by the harbour.
"""

TASKS_YAML = """\
route:
  description: Find a route round {town}.
  expected_output: A route.
  agent: guide
leaflet:
  description: Write the leaflet.
  expected_output: A leaflet.
  agent: guide
  context: [route]
"""

CREW_CLASS = """\
from crewai import Agent, Crew, Task
from crewai.project import CrewBase, agent, crew, task

@CrewBase
class Walks:
    @agent
    def guide(self):
        return Agent(config=self.agents_config["guide"])

    @task
    def route(self):
        return Task(config=self.tasks_config["route"])

    @task
    def leaflet(self):
        return Task(config=self.tasks_config["leaflet"])

    @crew
    def crew(self):
        return Crew(agents=self.agents, tasks=self.tasks)
"""

CREW_JSONC = """\
{
  // A walk, and its leaflet.
  "agents": ["guide"],
  "tasks": [
    {"name": "route", "description": "Find a route round {town}.", "expected_output": "A route.", "agent": "guide"},
    {
      "name": "leaflet",
      "description": "Write the leaflet.",
      "expected_output": "A leaflet.",
      "agent": "guide",
      "context": ["route"],
    },
  ],
  "inputs": {"town": "Tórshavn"}
}
"""
GUIDE_JSONC = '{"role": "Guide", "goal": "Plan a walk", "backstory": "Knows the café by the harbour."}\n'


def crew_class(folder="", tasks=TASKS_YAML, name="Walks"):
    return {
        f"{folder}crew.py": CREW_CLASS.replace("Walks", name),
        f"{folder}config/agents.yaml": AGENTS_YAML,
        f"{folder}config/tasks.yaml": tasks,
    }


FLOW = """\
from crewai.flow import Flow, start
from pydantic import BaseModel
from tour.crews.walks.crew import Walks

class TourState(BaseModel):
    town: str = "Tórshavn"

class Tour(Flow[TourState]):
    @start()
    def plan(self):
        open("beyond", "w").close()
        Walks().crew().kickoff(inputs={"town": self.state.town})

if __name__ == "__main__":
    Tour().kickoff()
"""

# Any code that runs past the kickoff writes this file, which the notes then name.
BEYOND = 'open("beyond", "w").close()\n'

FORMS = {
    "class in src": {
        "pyproject.toml": "",
        "src/walks/__init__.py": "",
        **crew_class("src/walks/"),
        "src/walks/main.py": f"from walks.crew import Walks\ndef run():\n    Walks().crew().{KICKOFF}\n    {BEYOND}",
    },
    "class with relative imports": {
        "src/walks/__init__.py": "",
        **crew_class("src/walks/"),
        "src/walks/main.py": f"from .crew import Walks\nif __name__ == '__main__':\n    Walks().crew().{KICKOFF}\n",
    },
    "flat class": {**crew_class(), "main.py": f"from crew import Walks\nWalks().crew().{KICKOFF}\n{BEYOND}"},
    "jsonc": {"crew.jsonc": CREW_JSONC, "agents/guide.jsonc": GUIDE_JSONC},
    "yaml alone": {"config/agents.yaml": AGENTS_YAML, "config/tasks.yaml": TASKS_YAML},
    "module": {"walks.py": CREW},
    "factory": {"walks.py": f"{IMPORTS}{factory()}def tidy():\n    {BEYOND}if __name__ == '__main__':\n    tidy()\n"},
    "script": {"walks.py": f"{CREW}print(crew.{KICKOFF})\n{BEYOND}"},
    "main guard": {"walks.py": f"{IMPORTS}{factory()}if __name__ == '__main__':\n    make_crew().{KICKOFF}\n{BEYOND}"},
    "helper class": {
        "parts.py": f"{IMPORTS}{PARTS}",
        "main.py": dedent(f"""\
            from crewai import Crew
            from parts import *
            class Planner:
                def __init__(self, town):
                    self.town = town
                def run(self):
                    return {NEW_CREW}.kickoff({{"town": self.town}})
            if __name__ == "__main__":
                Planner("Tórshavn").run()
            """),
    },
    "async script": {
        "walks.py": f"{CREW}import asyncio\nasync def main():\n    await crew.a{KICKOFF}\nasyncio.run(main())\n{BEYOND}"
    },
    "notebook": {
        "walks.ipynb": notebook(
            "%pip install crewai\n!touch beyond",
            "pip install crewai",
            "  files = !ls \\\n  -l\n  if files:\n      !echo it's here",
            "%%bash\ntouch beyond",
            f"%%time\n{CREW}display(crew)\ncrew?",
            f"result = await crew.a{KICKOFF}",
            BEYOND,
            "this cell is not Python",
        )
    },
    "flow": {"pyproject.toml": "", "src/tour/main.py": FLOW, **crew_class("src/tour/crews/walks/")},
}
WITHOUT_INPUTS = ("yaml alone", "module", "factory")
