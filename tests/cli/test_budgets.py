"""`crewviz check` holds a budget against the dearest route, and never passes what it could not test."""

import json

import pytest

from crewviz.cli import main

FLOW = """
from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, listen, or_, router, start


class Desk(Flow):
    @start()
    def receive(self): ...

    @router(or_(receive, "retry"))
    def sort(self):
        return self.state.get("label", "easy")

    @listen("again")
    def retry(self): ...

    @listen("easy")
    def thank(self):
        LLM("gpt-4o-mini").call("Say thanks.")

    @listen("hard")
    def investigate(self):
        LLM("gpt-4o-mini").call("Look. " * 1000)


if __name__ == "__main__":
    Desk().kickoff()
"""
CREW = """
from crewai import Agent, Crew, Task
from crewai.tools import tool


@tool
def lookup(query: str) -> str:
    "Looks it up."
    return query


guide = Agent(role="Guide", goal="Help", backstory="Kind.", llm="gpt-4o-mini", tools=[lookup])
crew = Crew(agents=[guide], tasks=[Task(description="Find it.", expected_output="Text", agent=guide)])
"""
IDLE = """
from crewai.flow.flow import Flow, start


class Idle(Flow):
    @start()
    def rest(self): ...
"""


@pytest.fixture
def check(tmp_path, capsys):
    def run(source, *options):
        (tmp_path / "main.py").write_text(source)
        code = main(["check", str(tmp_path), "--quiet", *options])
        return code, capsys.readouterr().out

    return run


def test_a_budget_is_held_against_the_dearest_route(check):
    code, output = check(FLOW, "--max-input-tokens", "1000", "--format", "json")
    result = json.loads(output)
    assert code == 1 and result["input_tokens"] == 2001
    assert [route["routes"].get("sort") for route in result["routes"]] == [None, ["again", "easy"], ["hard"]]
    [broken] = result["findings"]
    assert f"where “sort” takes “hard”, sends {result['routes'][2]['input_tokens']:,} input" in broken["message"]
    code, output = check(FLOW, "--max-input-tokens", "3000")
    assert (
        code == 0
        and "Never ran" not in output
        and "No findings. On the dearest of 3 routes, 2,001 input tokens" in output
    )


def test_a_budget_that_only_a_floor_meets_is_no_pass(check):
    code, output = check(FLOW, "--max-cost", "1", "--route", "sort=again")
    assert code != 0 and "Not checked [max-cost]" in output
    code, output = check(FLOW, "--max-cost", "1", "--input", "label=again")
    assert code == 2 and "was cut short" in output and "but a budget could not be tested" in output
    code, output = check(CREW, "--max-input-tokens", "100000")
    assert code == 2 and "No tool was called" in output
    assert check(CREW, "--max-input-tokens", "100000", "--tool-calls", "0")[0] == 0


def test_a_run_with_no_model_call_is_no_pass_even_if_its_finding_is_ignored(check):
    code, output = check(IDLE)
    assert code == 1 and "warning [no-model-call]" in output
    code, output = check(IDLE, "--ignore", "no-model-call")
    assert code == 2 and "but no model was called" in output
