"""Each check on a Flow, beside the real engine doing what the check says."""

import threading

import pytest
from crewai.flow.flow import Flow, and_, listen, or_, router, start

import crewviz
from tests.support.sample_flows import crew_of, field_guide, wordy
from tests.support.wire import prompt_of


@pytest.fixture
def llm(wire):
    wire.answer = lambda request: wordy(prompt_of(request))
    return wire.llm()


def codes(source, inputs=None):
    return [(found.code, found.severity) for found in crewviz.check(source, inputs)]


def test_a_sound_flow_has_no_finding():
    assert codes(field_guide()) == []


def reception(llm):
    class Reception(Flow):
        @start()
        def greet(self):
            self.state["notes"] = f"{self.state.get('notes', '')} {self.state['guest']} checked in."
            return crew_of("greet", "Greet the guest. Notes: {notes}", llm).kickoff({"notes": self.state["notes"]}).raw

    return Reception


def test_state_left_from_an_earlier_kickoff(wire, llm):
    flow = reception(llm)()
    with crewviz.recording() as runs:
        flow.kickoff({"guest": "Ann Lee"})
        flow.kickoff({"guest": "Bob"})
    assert "Ann Lee" in prompt_of(wire.requests[1])
    assert [codes(run) for run in runs] == [[], [("stale-state", "warning")]]
    assert codes(flow, {"guest": "Cy"}) == [("stale-state", "warning")]
    [leak] = crewviz.find_leaks(runs)
    assert (leak.source_run, leak.target_run, leak.route, leak.task) == (0, 1, "state", 0) and "Ann Lee" in leak.text

    with crewviz.recording() as runs:
        for guest in ("Ann Lee", "Bob"):
            reception(llm)().kickoff({"guest": guest})
    assert crewviz.find_leaks(runs) == [] and codes(runs[1]) == []


def test_state_that_each_kickoff_writes_anew_is_not_stale(wire):
    wire.answer = lambda request: "The very same answer comes back every single time."

    class Twice(Flow):
        @start()
        def write(self):
            self.state["draft"] = wire.llm().call("Write.")

        @listen(write)
        def edit(self):
            return wire.llm().call(f"Edit: {self.state['draft']}")

    flow = Twice()
    runs = [crewviz.record(flow) for _ in range(2)]
    assert codes(runs[1]) == [] and list(runs[1].graph.edges()) == [(0, 1)]


def test_a_label_that_nothing_listens_for(wire, llm):
    class Misspelt(Flow):
        @start()
        def begin(self): ...

        @router(begin)
        def decide(self):
            return "done" if self.state.get("stop") else "aproved"

        @listen("approved")
        def publish(self):
            llm.call("Publish.")

    run = crewviz.record(Misspelt)
    assert run.status == "completed" and wire.requests == [] and run.tasks == ()
    [found] = crewviz.check(run)
    assert found.code == "unheard-label" and "“aproved”" in found.message and "`approved`" in found.fix


def test_a_listener_that_takes_the_label_for_the_data(wire, llm):
    class Mistaken(Flow):
        @start()
        def write(self):
            return llm.call("Write.")

        @router(write)
        def decide(self, draft):
            return "approved"

        @listen("approved")
        def publish(self, draft):
            llm.call(f"Publish: {draft}")

        @listen("approved")
        def log(self, previous):
            print(previous)

    [found] = crewviz.check(crewviz.record(Mistaken))
    assert prompt_of(wire.requests[1]) == "Publish: approved"
    assert (found.code, found.task) == ("label-as-data", 1) and codes(Mistaken) == [("label-as-data", "warning")]


def test_and_passes_only_the_last_result(wire, llm):
    class Joined(Flow):
        @start()
        def prices(self):
            return llm.call("Prices?")

        @start()
        def rivals(self):
            return llm.call("Rivals?")

        @listen(and_(prices, rivals))
        def report(self, findings):
            llm.call(f"Report: {findings}")

    run = crewviz.record(Joined)
    [lost] = [at for at in (0, 1) if run.tasks[at].output not in prompt_of(wire.requests[2])]
    [found] = crewviz.check(run)
    assert (found.code, found.task, found.related) == ("and-passes-last", 2, (lost,))
    assert codes(Joined) == [("and-passes-last", "warning")]


def test_the_loser_of_an_or_is_still_paid_for(wire, llm):
    decided = threading.Event()

    class Race(Flow):
        @start()
        def begin(self): ...

        @listen(begin)
        def quick(self):
            return llm.call("Quick answer?")

        @listen(begin)
        def slow(self):
            assert decided.wait(30)
            return llm.call("Slow answer?")

        @listen(or_(quick, slow))
        def use(self, answer):
            llm.call(f"Use: {answer}")
            decided.set()

    run = crewviz.record(Race)
    assert [prompt_of(request)[:4] for request in wire.requests] == ["Quic", "Use:", "Slow"] and len(run.calls) == 3
    assert [(found.code, found.task) for found in crewviz.check(run)] == [("or-loser-paid", 2)]
    decided.clear()
    assert codes(Race) == [("or-loser-paid", "warning")]


def test_an_answer_saved_to_state_that_nothing_reads(wire, llm):
    class Forgetful(Flow):
        @start()
        def research(self):
            self.state["facts"] = llm.call("Research.")

        @listen(research)
        def write(self):
            self.state["post"] = llm.call("Write.")

    run = crewviz.record(Forgetful)
    assert run.tasks[0].output not in prompt_of(wire.requests[1])
    assert [(found.code, found.task) for found in crewviz.check(run)] == [("unread-state", 0)]


def test_a_crews_own_trap_is_found_once_at_its_place_in_the_flow():
    class Repeating(Flow):
        @start()
        def begin(self):
            crew_of("fine", "Begin.").kickoff()
            for _ in range(2):
                crew_of("lacking", "About {topic}.").kickoff({"other": "x"})

    assert [(found.code, found.task) for found in crewviz.check(Repeating)] == [("missing-input", 1)]
