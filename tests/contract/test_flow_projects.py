"""A path whose entry point starts a Flow means that Flow, for the verbs and for `crewviz record`."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import crewviz
from tests.support.sample_flows import sent, state_edges, wordy
from tests.support.versions import is_before
from tests.support.wire import prompt_of

TOO_OLD = is_before("0.130")
follows_flows = pytest.mark.skipif(TOO_OLD, reason="this CrewAI's Flows cannot be followed")

MAIN = """
from pathlib import Path
from time import sleep

from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, listen, router, start


def writing_crew():
    writer = Agent(role="Writer", goal="Write", backstory="Terse.", llm="gpt-4o-mini")
    task = Task(name="write", description="Write on {topic}.", expected_output="Prose", agent=writer)
    return Crew(agents=[writer], tasks=[task])


class Post(Flow):
    @start()
    def draft(self):
        self.state["draft"] = writing_crew().kickoff({"topic": self.state["topic"]}).raw

    @router(draft)
    def decide(self):
        return "short"

    @listen("short")
    def shorten(self):
        Path("post.txt").write_text(LLM(model="gpt-4o-mini").call(f"Shorten: {self.state['draft']}"))

    @listen("later")
    def wait(self):
        sleep(600)


if __name__ == "__main__":
    Post().kickoff({"topic": "tides"})
"""
DECLARED = """
schema: crewai.flow/v1
name: Declared
state: {type: dict, default: {topic: tides}}
methods:
  research:
    start: true
    do:
      call: agent
      with: {role: Researcher, goal: Find, backstory: Careful., llm: gpt-4o-mini, input: "Research ${state.topic}"}
  write:
    listen: research
    do:
      call: agent
      with: {role: Writer, goal: Write, backstory: Terse., llm: gpt-4o-mini, input: "Use ${outputs.research.raw}"}
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "main.py").write_text(textwrap.dedent(MAIN))
    return tmp_path / "project"


@follows_flows
def test_a_path_means_its_flow_and_a_name_still_picks_one_crew(project):
    run = crewviz.rehearse(project)
    assert [step.name for step in run.steps] == ["draft", "decide", "shorten"] and run.inputs == {"topic": "tides"}
    assert state_edges(run) == {(0, 1, "state.draft")}
    assert [file.name for file in project.iterdir()] == ["main.py"]
    assert crewviz.rehearse(project, routes={"decide": "later"}).steps[-1].name == "wait"
    assert list(crewviz.build_graph(project)) == ["draft", "decide", "shorten", "wait"]
    assert crewviz.rehearse(project, name="writing_crew").steps == ()
    assert [task.name for task in crewviz.load_crew(project).crew.tasks] == ["write"]


@pytest.mark.skipif(not TOO_OLD, reason="this CrewAI's Flows can be followed")
def test_an_older_crewai_shows_the_crew_and_says_why(project):
    run = crewviz.rehearse(project)
    assert run.steps == () and any("The Flow Post is not shown" in note for note in run.notes)


@follows_flows
def test_the_record_command_saves_a_flow_whole(project, wire, wire_is_openai):
    wire.answer = lambda request: wordy(len(wire.requests))
    command = [sys.executable, "-m", "crewviz", "record", "-o", "runs", "--", sys.executable, str(project / "main.py")]
    subprocess.run(command, check=True, capture_output=True)
    [run] = map(crewviz.load_run, Path("runs").iterdir())
    assert run.status == "completed" and list(map(sent, run.calls)) == list(map(prompt_of, wire.requests))
    assert state_edges(run) == {(0, 1, "state.draft")}


@pytest.mark.skipif(is_before("1.15.40"), reason="a declaration had another form")
def test_a_declarative_flow(tmp_path):
    from crewai import Flow

    (file := tmp_path / "flow.yaml").write_text(DECLARED)
    for source in (file, Flow.from_declaration(path=file)):
        run = crewviz.rehearse(source)
        assert "Research tides" in sent(run.calls[0]) and state_edges(run) == {(0, 1, "outputs.research")}
        assert list(crewviz.build_graph(source).edges(data="kind")) == [("research", "write", "listen")]


DIRECT = """
import json

import litellm
from crewai import LLM
from crewai.flow.flow import Flow, listen, start
from openai import AsyncOpenAI, OpenAI
from pydantic import BaseModel


class Menu(BaseModel):
    dishes: list[str]


class Dinner(Flow):
    @start()
    def plan(self):
        answer = LLM(model="gemini/gemini-2.0-flash", response_format=Menu).call("Plan a menu")
        return answer if isinstance(answer, Menu) else Menu.model_validate_json(answer)

    @listen(plan)
    def shop(self, menu):
        asked = [{"role": "user", "content": f"Shop for {menu.dishes[0]}"}]
        return litellm.completion(model="gpt-4o-mini", messages=asked)["choices"][0]["message"]["content"]

    @listen(shop)
    def cook(self, bought):
        asked = [{"role": "user", "content": f"Cook {bought}. Reply with JSON like " + '{"dish": "..."}'}]
        reply = OpenAI(api_key="none").chat.completions.create(model="gpt-4o", messages=asked)
        return json.loads(reply.choices[0].message.content)["dish"]

    @listen(cook)
    async def serve(self, dish):
        asked = [{"role": "user", "content": f"Serve {dish}"}]
        await AsyncOpenAI(api_key="none").chat.completions.create(model="gpt-4o", messages=asked)


if __name__ == "__main__":
    Dinner().kickoff()
"""


@follows_flows
def test_a_steps_calls_through_a_stand_in_or_an_sdk_are_answered_and_not_sent(tmp_path, wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    (tmp_path / "main.py").write_text(DIRECT)
    run = crewviz.rehearse(tmp_path)
    assert [task.name for task in run.tasks] == ["plan", "shop", "cook", "serve"] and wire.requests == []
    assert [(source, target) for source, target, _ in sorted(state_edges(run))] == [(0, 1), (1, 2), (2, 3)]
    assert run.calls[2].model == "gpt-4o" and run.cost() > 0
