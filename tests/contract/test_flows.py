"""Whole Flows, rehearsed and recorded, against the wire."""

import asyncio
import itertools
import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import sleep

import pytest
from crewai.flow.flow import Flow, and_, listen, or_, router, start
from pydantic import BaseModel

import crewviz
from tests.support.sample_flows import agent, crew_of, field_guide, sent, state_edges, wordy
from tests.support.versions import is_before
from tests.support.wire import prompt_of

TOO_OLD = is_before("0.130")
loops = pytest.mark.skipif(
    is_before("1.13") and not is_before("1.12"), reason="an `or_` fires once there, so nothing loops"
)
follows_flows = pytest.mark.skipif(TOO_OLD, reason="this CrewAI's Flows cannot be followed")


@pytest.mark.skipif(not TOO_OLD, reason="this CrewAI's Flows can be followed")
def test_an_older_crewai_is_refused_before_anything_is_spent(wire):
    for verb in (crewviz.rehearse, crewviz.record, crewviz.build_graph):
        with pytest.raises(crewviz.EngineError, match=r"whole Flow needs CrewAI 0\.130"):
            verb(field_guide(wire.llm()))
    assert wire.requests == []


@follows_flows
@loops
def test_a_rehearsal_sends_what_the_recorded_flow_sent(wire, tmp_path):
    numbers = itertools.count()

    def answer(request):
        if "Plan the chapters" in prompt_of(request):
            return json.dumps({"chapters": [wordy(f"brief {number}") for number in range(6)]})
        return wordy(next(numbers))

    wire.answer = answer
    flow = field_guide(wire.llm())
    recorded = crewviz.record(flow, {"topic": "tides"})
    assert sorted(map(sent, recorded.calls)) == sorted(map(prompt_of, wire.requests))
    assert [(step.name, step.visit, len(step.tasks), step.route) for step in recorded.steps] == [
        ("plan", 1, 2, None),
        ("write_all", 1, 6, None),
        ("assemble", 1, 1, None),
        ("judge", 1, 1, "revise"),
        ("assemble", 2, 1, None),
        ("judge", 2, 1, "publish"),
        ("finish", 1, 0, None),
    ]
    assert [task.step for task in recorded.tasks] == [0, 0, *[1] * 6, 2, 3, 4, 5]
    assert recorded.result == recorded.tasks[10].output
    expected = {
        *((1, chapter, "state.outline") for chapter in range(2, 8)),
        *((chapter, draft, "state.chapters") for chapter in range(2, 8) for draft in (8, 10)),
        (8, 9, "state.draft"),
        (9, 10, "state.feedback"),
        (10, 11, "state.draft"),
    }
    assert state_edges(recorded) == expected
    assert {edge["inferred"] for *_, edge in recorded.graph.edges(data=True) if edge["kind"] == "state"} == {True}

    paid = len(wire.requests)
    rehearsed = crewviz.rehearse(flow, {"topic": "tides"})
    assert state_edges(rehearsed) == expected
    assert {edge["inferred"] for *_, edge in rehearsed.graph.edges(data=True) if edge["kind"] == "state"} == {False}
    assert any("write_all was taken to make 6 kickoffs" in note for note in rehearsed.notes)
    replayed = crewviz.rehearse(flow, outputs=recorded)
    assert sorted(len(sent(call)) for call in replayed.calls) == sorted(len(sent(call)) for call in recorded.calls)
    assert len(wire.requests) == paid

    recorded.save(tmp_path / "run.json")
    assert crewviz.load_run(tmp_path / "run.json")._trace == recorded._trace


def every_kind_of_call(llm):
    class Inner(Flow):
        @start()
        def inside(self):
            return llm.call(f"Nested: {self.state['text']}")

    class Everything(Flow):
        @start()
        def first(self):
            self.state["text"] = crew_of("opening", "Open the matter.", llm).kickoff().raw

        @listen(first)
        def in_threads(self):
            thread = threading.Thread(target=llm.call, args=("From a thread",))
            thread.start()
            thread.join()
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(lambda n: crew_of("pooled", f"From pool job {n}", llm).kickoff(), range(2)))

        @listen(first)
        async def beside(self):
            await agent("Helper", llm).kickoff_async("From an agent")

        @listen(and_(in_threads, beside))
        async def nest(self):
            await Inner().kickoff_async({"text": self.state["text"]})
            llm.call([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Afterwards"}])

    return Everything


@follows_flows
@pytest.mark.parametrize("verb", ["record", "rehearse", "recording"])
def test_every_call_is_under_its_step_once(wire, verb):
    wire.answer = lambda request: wordy(len(wire.requests))
    flow = every_kind_of_call(wire.llm())
    if verb == "recording":
        with crewviz.recording() as runs:
            flow().kickoff()
        [run] = runs
    else:
        run = getattr(crewviz, verb)(flow)
    marks = ("Open the", "From a thread", "pool job 0", "pool job 1", "From an agent", "Nested", "Afterwards")
    steps = {mark: [run.steps[run.tasks[c.task].step].name for c in run.calls if mark in sent(c)] for mark in marks}
    assert list(steps.values()) == [["first"], *[["in_threads"]] * 3, ["beside"], ["inside"], ["nest"]]
    assert len(run.calls) == len(run.tasks) == 7
    assert all(task.first_prompt and task.status == "completed" for task in run.tasks)
    assert not [segment for call in run.calls for segment in call.segments if segment.kind == "unknown"]
    assert sorted(map(prompt_of, wire.requests)) == ([] if verb == "rehearse" else sorted(map(sent, run.calls)))
    assert run.steps[run.steps[-1].parent].name == "nest"
    assert state_edges(run) == {(0, 5, "state.text of Inner")}


class Review(Flow):
    @start()
    def begin(self):
        self.state["notes"] = []

    @listen(or_(begin, "revise"))
    def write(self):
        self.state["notes"].append(crew_of("draft", "Write it.").kickoff().raw)

    @router(write)
    def review(self):
        return "publish" if len(self.state["notes"]) > 50 else "revise"

    @listen("publish")
    def release(self):
        return "out"


@follows_flows
@loops
def test_routes_steer_and_a_loop_is_cut(wire_is_openai):
    looped = crewviz.rehearse(Review, max_visits=2)
    assert [(step.name, step.visit) for step in looped.steps[1:]] == [
        ("write", 1),
        ("review", 1),
        ("write", 2),
        ("review", 2),
    ]
    assert looped.status == "completed" and looped._trace.is_partial
    assert any("cut after 2 visits to write" in note for note in looped.notes)
    assert any(note.startswith("Never ran") and "release" in note for note in looped.notes)
    assert looped.tasks[0].output != looped.tasks[1].output

    steered = crewviz.rehearse(Review, routes={"review": ["revise", "publish"]})
    assert [step.route for step in steered.steps if step.name == "review"] == ["revise", "publish"]
    assert steered.steps[-1].name == "release" and not steered._trace.is_partial
    assert [task.output for task in steered.tasks] == [task.output for task in looped.tasks]


@follows_flows
def test_the_graph_of_a_flow_is_its_steps():
    graph = crewviz.build_graph(Review)
    assert list(graph) == ["begin", "write", "review", "release"]
    assert {(a, b, edge["kind"], edge.get("label")) for a, b, edge in graph.edges(data=True)} == {
        ("begin", "write", "listen", None),
        ("write", "review", "listen", None),
        ("review", "write", "route", "revise"),
        ("review", "release", "route", "publish"),
    }
    assert 'x2 -.->|"publish"| x3' in crewviz.to_mermaid(Review)


class Kept(BaseModel):
    id: str = "kept"
    items: list[str] = ["first"]
    met: dict[str, str] = {}


@follows_flows
def test_a_rehearsal_leaves_no_mark(wire, capfd):
    met = {}

    def attempt(name, action):
        try:
            action()
        except OSError as error:
            met[name] = type(error).__name__

    def misbehave():
        Path("kept.txt").write_text("changed")
        Path("new.txt").write_text("made")
        attempt("connection", lambda: socket.create_connection(("127.0.0.1", wire._server.server_port)))
        attempt("subprocess", lambda: subprocess.run([sys.executable, "-c", "open('child.txt', 'w')"], check=False))
        time.sleep(600)
        sleep(600)
        print("Noise")
        met["answer"] = input("Go on? ")
        wire.llm().call(" ".join(met))

    class Rude(Flow[Kept]):
        @start()
        async def step(self):
            self.state.items.append("second")
            await asyncio.sleep(600)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(misbehave).result()
            threading.Thread(target=wire.llm().call, args=("Not waited for",)).start()

    Path("kept.txt").write_text("as it was")
    flow = Rude()
    capfd.readouterr()
    run = crewviz.rehearse(flow)
    assert (sent(run.calls[0]), met) == ("connection subprocess answer", {})
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("kept.txt", "as it was")]
    assert flow.state.items == ["first"] and flow.method_outputs == []
    assert wire.requests == [] and [sent(call) for call in run.calls[1:]] == ["Not waited for"]
    assert capfd.readouterr() == ("", "")
    assert any("held back" in note and "kept.txt" in note for note in run.notes)


@follows_flows
@pytest.mark.parametrize("verb", [crewviz.rehearse, crewviz.record])
def test_a_step_that_fails_gives_the_run_so_far_and_its_line(wire, verb):
    class Broken(Flow):
        @start()
        def fine(self):
            wire.llm().call("First")

        @listen(fine)
        def broken(self):
            return self.state["absent"]

    try:
        run = verb(Broken)
        assert is_before("0.203")  # CrewAI used to swallow a listener's error.
    except crewviz.RunFailed as failure:
        run = failure.run
        assert "in the step 'broken'" in str(failure) and run.error == run.steps[1].error
    assert [step.status for step in run.steps] == ["completed", "failed"] and len(run.calls) == 1
    file, line, error = run.steps[1].error.split(":", 2)
    assert 'self.state["absent"]' in Path(file).read_text().splitlines()[int(line) - 1]
    assert error == " KeyError: 'absent'"
