"""A replay has the earlier run's inputs, however the crew is given."""

import json

import pytest

import crewviz
from crewviz.cli import main
from tests.support.building import agent, crew_of, task

CONTRACT = "a long clause, " * 300
CREW = """
from crewai import Agent, Crew, Task

def crew():
    who = Agent(role="Clerk", goal="Help", backstory="Neat.", llm="gpt-4o")
    review = Task(name="review", description="Review {contract} for {client}", expected_output="Risks", agent=who)
    return Crew(agents=[who], tasks=[review])
"""
SAMPLE = '{"contract": "a sample", "client": "Acme"}'
FLOW = """
from crewai.flow import Flow, listen, router, start

class Job(Flow):
    @start()
    def begin(self):
        self.state["turns"] = 0

    @router(or_(begin, "again"))
    def review(self):
        crew().kickoff({"contract": self.state["contract"], "client": self.state["client"]})
        self.state["turns"] += 1
        return "again" if self.state["turns"] < 5 else "done"
""".replace("listen,", "or_,")
PROGRAMS = {"crew": f"{CREW}\ncrew().kickoff({SAMPLE})", "flow": f"{CREW}{FLOW}\nJob().kickoff({SAMPLE})"}


@pytest.fixture(params=PROGRAMS)
def real(request, tmp_path, wire, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "loopback")
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    (tmp_path / "main.py").write_text(PROGRAMS[request.param])
    run = crewviz.record("main.py", {"contract": CONTRACT})
    run.save("real.json")
    assert CONTRACT in wire.requests[-1]["messages"][-1]["content"]
    return run


def prompts(run):
    return [call.messages for call in run.calls]


def test_paths_and_loaded_projects_get_the_recorded_inputs_under_those_given(real):
    sources = ["main.py"] if real.steps else ["main.py", crewviz.load_crew("main.py")]
    for source in sources:
        for earlier in (real, crewviz.load_run("real.json")):
            replay = crewviz.rehearse(source, outputs=earlier)
            assert prompts(replay) == prompts(real) and replay.inputs == real.inputs
        other = crewviz.rehearse(source, {"client": "Bolt"}, outputs=real)
        assert f"{CONTRACT} for Bolt" in other.calls[0].messages[-1]["content"]
        assert any("different inputs for {client}," in note for note in crewviz.compare(real, other).notes)


def test_every_command_replays_them(real, capsys):
    def printed(*arguments):
        assert main([*arguments, "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)

    for pair in (("real.json", "main.py"), ("main.py", "real.json")):
        diff = printed("diff", *pair, "--check", "--max-growth", "0")
        assert (diff["input_change"], diff["findings_added"], diff["findings_removed"]) == (0, [], [])
    assert printed("diff", "real.json", "main.py", "--input", "contract=short")["input_change"] < -800
    scripted = printed("diff", "real.json", "main.py", "--answer", "review=Fine.")
    assert scripted["tasks"][0]["input_change"] == 0
    shown = printed("show", "main.py", "--outputs", "real.json", "--task", "1 review")
    assert (shown["messages"], shown["reply"]) == (real.calls[0].messages, "An answer.")


def test_inputs_that_a_hook_supplied_are_replayed_without_running_it(wire):
    ran = []

    def load(inputs):
        ran.append(inputs)
        return {**inputs, "contract": CONTRACT, "client": inputs["client"].upper()}

    def crew():
        review = task("review", agent(llm=wire.llm()), description="Review {contract} for {client}")
        return crew_of(review, before_kickoff_callbacks=[load])

    real = crewviz.record(crew(), {"client": "acme"})
    replay = crewviz.rehearse(crew(), outputs=real)
    assert prompts(replay) == prompts(real) and len(ran) == 1
    assert "missing-input" not in [found.code for found in crewviz.check(replay)]
    assert (
        f"{CONTRACT} for bolt"
        in crewviz.rehearse(crew(), {"client": "bolt"}, outputs=real).calls[0].messages[-1]["content"]
    )
