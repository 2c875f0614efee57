"""What only today's CrewAI has in a Flow, mistakes in the options, and the analyses of a Flow's run."""

import sqlite3
import threading
from pathlib import Path

import pytest
from crewai import Crew, Task
from crewai.flow import Flow, human_feedback, listen, or_, persist, router, start
from crewai.flow.persistence import SQLiteFlowPersistence
from crewai.tools import tool
from pydantic import BaseModel

import crewviz
from tests.support.sample_flows import agent, crew_of, field_guide, sent, state_edges, wordy
from tests.support.scaffold import scaffold_flow


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"routes": ["judge"]}, "routes must be a dict"),
        ({"routes": {"judge": []}}, "Give a router's name with a label"),
        ({"routes": {"jugde": "revise"}}, "Did you mean `judge`"),
        ({"routes": {"judge": "publsh"}}, "Did you mean `publish`"),
        ({"max_visits": 0}, "from 1 to 100"),
        ({"outputs": {"outline": "no JSON"}}, "does not fit its output model"),
    ],
)
def test_a_mistake_in_the_options_names_its_cure(wire, options, message):
    with pytest.raises(crewviz.InputError, match=message):
        crewviz.rehearse(field_guide(wire.llm()), **options)


def test_routes_are_refused_for_a_crew():
    with pytest.raises(crewviz.InputError, match="this is a crew"):
        crewviz.rehearse(crew_of("a", "Do it."), routes={"judge": "revise"})


def test_stores_and_people_are_left_alone(wire, tmp_path):
    store = SQLiteFlowPersistence(str(tmp_path / "flows.db"))

    @persist(store)
    class Attended(Flow):
        @start()
        @human_feedback(message="Good?", emit=["approved", "rejected"], llm=wire.llm(), default_outcome="approved")
        def write(self):
            self.remember("The gate code is kept in the office.")
            return wire.llm().call(f"Write about {self.ask('What about?')}")

        @listen("approved")
        def publish(self): ...

        @listen("rejected")
        def drop(self): ...

    flow = Attended(checkpoint=True)
    assert crewviz.rehearse(flow).steps[-1].name == "publish"
    run = crewviz.rehearse(flow, routes={"write": "rejected"})
    assert run.steps[-1].name == "drop" and sent(run.calls[-1]) == "Write about ‹answer›"
    assert wire.requests == [] and flow.memory.list_records() == [] and flow.human_feedback_history == []
    assert flow.persistence is store and not Path(".checkpoints").exists()
    connection = sqlite3.connect(tmp_path / "flows.db")
    assert connection.execute("select count(*) from flow_states").fetchone() == (0,)
    connection.close()


def test_with_no_fork_a_thread_that_outlives_a_rehearsal_still_reaches_no_model(wire, monkeypatch):
    monkeypatch.setattr("crewviz.loading.process.fork.CAN_FORK", False)
    go, outcome, llm = threading.Event(), [], wire.llm()

    def late():
        go.wait(60)
        try:
            llm.call("Too late")
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=late, daemon=True)

    class Careless(Flow):
        @start()
        def begin(self):
            thread.start()

    run = crewviz.rehearse(Careless)
    go.set()
    thread.join()
    assert outcome and wire.requests == [] and any("still running" in note for note in run.notes)


def test_a_step_that_many_set_off_is_no_loop():
    class Gather(Flow):
        @start()
        def a(self): ...

        @start()
        def b(self): ...

        @router(or_(a, b))
        def tally(self): ...

    run = crewviz.rehearse(Gather, max_visits=1)
    assert [step.visit for step in run.steps if step.name == "tally"] == [1, 2] and not run._trace.is_partial


class Verdict(BaseModel):
    title: str
    score: int


def test_agents_and_calls_on_their_own_take_tools_models_and_scripts(wire):
    @tool
    def lookup(query: str) -> str:
        """Looks a thing up."""
        raise AssertionError("A rehearsal runs no tool.")

    class Lone(Flow):
        @start()
        def judge(self):
            worker = agent("Judge", wire.llm())
            self.state["verdict"] = worker.kickoff("Judge it.", response_format=Verdict).pydantic
            worker.tools = [lookup]
            worker.kickoff("Look it up.")

        @listen(judge)
        def tell(self):
            verdict = self.state["verdict"]
            return wire.llm().call(f"{verdict.title} got {verdict.score}", response_model=Verdict).title

    run = crewviz.rehearse(Lone, outputs={0: Verdict(title="Kelp Farming", score=7), "absent": 5}, tool_calls={1: 2})
    assert [[call.purpose for call in task.calls] for task in run.tasks] == [
        ["task"],
        ["task", *["tool_round"] * 2],
        ["task"],
    ]
    assert [(s.kind, s.text) for s in run.calls[-1].segments][:2] == [("state", "Kelp Farming"), ("task", " got 7")]
    assert any("outputs names 'absent'" in note for note in run.notes)


def test_an_answer_that_echoes_a_shared_template_makes_no_edge(wire):
    brief = "Write a careful report on the state of the harbour wall and its repairs this year"
    wire.answer = lambda request: f"{brief}. {wordy(len(wire.requests))}"

    class Echo(Flow):
        @start()
        def one(self):
            self.state["report"] = wire.llm().call(brief)

        @listen(one)
        def two(self):
            assert self.state["report"]
            local = wire.llm().call(brief)
            wire.llm().call(f"Check: {local}")

    assert state_edges(crewviz.record(Echo)) == {(1, 2, "a variable")}


def three_in_a_row(wired=""):
    def crew():
        worker = agent("Writer")
        tasks = [Task(name=name, description=f"Do {name}.", expected_output="Text", agent=worker) for name in "abc"]
        return Crew(agents=[worker], tasks=tasks)

    class Twice(Flow):
        @start()
        def first(self):
            crew_of("opening", "Open.").kickoff()

        @listen(first)
        def second(self):
            made = crew()
            exec(wired, {"crew": made})
            self.state["text"] = made.kickoff().raw

        @listen(second)
        def third(self):
            crew().kickoff()
            agent("Reader").kickoff(f"Read: {self.state['text']}")

    return Twice


def test_a_what_if_inside_one_crew_matches_a_rehearsal_of_its_code():
    run = crewviz.rehearse(three_in_a_row())
    assert [source for source, _ in run.graph.in_edges(6)] == [4, 5]
    for change, outputs in (({"context": {3: [2]}}, {}), ({"summary_after": {2: 50}}, {3: 50})):
        forecast = run.what_if(**change)
        changed = crewviz.rehearse(three_in_a_row(forecast.to_code()), outputs=outputs)
        assert forecast.input_tokens == pytest.approx(changed.input_tokens, abs=6)
        assert forecast.input_tokens != run.input_tokens
    assert crewviz.compare(run, changed).input_change == changed.input_tokens - run.input_tokens
    assert run.what_if(output_tokens={3: 10}).tasks[7].input_tokens == pytest.approx(
        run.tasks[7].input_tokens - 490, abs=5
    )
    with pytest.raises(crewviz.InputError, match="different kickoffs"):
        run.what_if(context={3: [0]})
    with pytest.raises(crewviz.InputError, match="in no crew"):
        run.what_if(summary_after={7: 50})


def test_a_whole_flow_has_the_size_and_cost_of_its_crews(wire):
    wire.answer = lambda request: wordy(len(wire.requests))

    class Two(Flow):
        @start()
        def both(self):
            text = crew_of("one", "Write.", wire.llm()).kickoff().raw
            crew_of("two", "Edit {text} well.", wire.llm()).kickoff({"text": text})

    whole = crewviz.record(Two)
    wire.requests.clear()
    with crewviz.recording() as crews:
        Two().both()
    assert whole.input_tokens == sum(run.input_tokens for run in crews) and len(crews) == 2
    assert whole.cost() == pytest.approx(sum(run.cost() for run in crews))


def test_a_width_is_called_assumed_only_where_a_kickoff_repeats():
    class Listing(Flow):
        @start()
        def plan(self):
            return agent("Planner").kickoff("Plan.").raw

        @listen(plan)
        def once(self, plan):
            agent("Writer").kickoff("\n".join(f"- {line}" for line in plan.splitlines()))

        @listen(plan)
        def for_each_heading(self, plan):
            for heading in (line for line in plan.splitlines() if line.startswith("#")):
                agent("Writer").kickoff(heading)

    [note] = [note for note in crewviz.rehearse(Listing).notes if "was taken to make" in note]
    assert note.startswith("for_each_heading was taken to make 0 kickoffs")


def test_the_scaffold_opens_untouched(tmp_path):
    project = scaffold_flow(tmp_path)
    files = sorted(project.rglob("*"))
    run = crewviz.rehearse(project)
    assert run.status == "completed" and [len(step.tasks) for step in run.steps] == [0, 3, 0]
    assert sorted(project.rglob("*")) == files and crewviz.check(run) == []
