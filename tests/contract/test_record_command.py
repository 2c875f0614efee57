import subprocess
import sys

import crewviz

APP = """
import sys
from crewai import Agent, Crew, LLM, Task

llm = LLM(model="openai/gpt-4o-mini", base_url=sys.argv[1], api_key="test-key")
agent = Agent(role="Keeper", goal="Keep bees", backstory="Patient", llm=llm)
tasks = [Task(description=verb + " {topic}", expected_output="A list", agent=agent) for verb in ("Count", "Sell")]
print(Crew(agents=[agent], tasks=tasks).kickoff({"topic": input()}).raw)
sys.exit(3)
"""


def test_an_unedited_app_is_recorded_as_the_wire_saw_it(wire, tmp_path):
    wire.answer = lambda request: f"Thought: ok\nFinal Answer: Answer {len(wire.requests)}."
    (tmp_path / "main.py").write_text(APP)
    command = [sys.executable, "-m", "crewviz", "record", "-o", "runs", "--", sys.executable, "main.py", wire.url]
    done = subprocess.run(command, input="hives\n", capture_output=True, text=True, timeout=300)
    assert done.returncode == 3 and "Answer 2." in done.stdout, done.stderr
    (file,) = (tmp_path / "runs").iterdir()
    run = crewviz.load_run(file)
    assert (run.status, run.inputs) == ("completed", {"topic": "hives"})
    assert [call.messages for call in run.calls] == [request["messages"] for request in wire.requests]
    assert list(run.graph.edges()) == [(0, 1)]
    assert all(segment.kind != "unknown" for call in run.calls for segment in call.segments)
