"""What is said of the steps that can run agrees with each version's engine."""

import enum

import pytest
from crewai import LLM
from crewai.flow.flow import Flow, and_, listen, or_, router, start

import crewviz
from tests.support.versions import is_before

pytestmark = pytest.mark.skipif(is_before("0.130"), reason="this CrewAI's Flows cannot be followed")


def ask():
    return LLM(model="gpt-4o-mini").call("Go on.")


def unseen(flow):
    findings = crewviz.check(flow)
    gaps = [gap.reason for gap in findings.not_checked if gap.code in ("unreachable-step", "no-model-call")]
    return [found.message for found in findings if found.severity != "note"] + gaps


def test_every_step_is_reached_behind_computed_labels_a_conditional_start_and_a_nested_flow():
    class Size(str, enum.Enum):
        SHORT, LONG = "short", "long"

    class Inner(Flow):
        @start()
        def begin(self): ...

        @router(begin)
        def tone(self):
            return "warm" if self.state.get("warm") else "cool"

        @listen("warm")
        def cheer(self):
            ask()

        @listen("cool")
        def nod(self): ...

    class Outer(Flow):
        @start("retry")
        def draft(self):
            ask()

        @router(draft)
        def measure(self):
            return Size.SHORT.value

        @listen("short")
        def send(self): ...

        @listen("long")
        async def trim(self):
            await Inner().kickoff_async()

        @listen(or_(send, trim))
        def close(self): ...

    assert unseen(Outer) == []


def test_a_join_of_branches_that_exclude_one_another_never_runs():
    class Fork(Flow):
        @start()
        def begin(self):
            ask()

        @router(begin)
        def turn(self):
            return "go_left" if self.state.get("left") else "go_right"

        @listen("go_left")
        def left(self): ...

        @listen("go_right")
        def right(self): ...

        @listen(and_(left, right))
        def meet(self): ...

    assert unseen(Fork) == [
        "The step “meet” can never run: it waits for “left” and “right”, which never all happen in one run."
    ]
