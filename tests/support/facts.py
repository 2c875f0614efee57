"""A crew and a Flow in which a fact travels, for the tests and the pictures of Follow."""

import json

from crewai import LLM
from crewai.flow.flow import Flow, listen, start

import crewviz
from tests.support.showcase import crew_of, search, task

FACT = "gate code 4471"
INPUTS = {"coast": "Wadden"}
ANSWERS = {
    "research": [
        crewviz.ToolCall(
            "search", {"query": "access"}, result=f"Take the track past the farm ({FACT}) and along the dyke."
        ),
        f"The hide is reached by the farm track. Not for print: {FACT}. " + "The mudflats fill twice a day. " * 30,
    ],
    "project_understanding_task": 300,
    "draft": "We counted 17 herons at the café 🦆. " + "Bring boots, and a tide table. " * 40,
    "edit": f"Park at the farm ({FACT}), and walk the dyke. " + "Bring boots. " * 30,
}


def gate_crew():
    tasks = [
        task("research", "Researcher", "Research the {coast} coast.", tools=[search]),
        task("project_understanding_task", "Planner", "Plan the guide."),
        task("draft", "Writer", "Write the guide."),
        task("edit", "Editor", "Tighten the guide."),
    ]
    return crew_of(tasks, "Field guide")


def gate_run():
    return crewviz.rehearse(gate_crew(), INPUTS, outputs=ANSWERS)


class GateFlow(Flow):
    @start()
    def find(self):
        self.state["notes"] = LLM("gpt-4o-mini").call("Find the code.")

    @listen(find)
    def use(self):
        LLM("gpt-4o-mini").call(f"Notes: {json.dumps(self.state['notes'])}")
