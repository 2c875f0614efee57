"""A Flow is checked on every route, and what no route saw is named."""

import pytest
from crewai import LLM, Agent
from crewai.flow.flow import Flow, and_, listen, or_, router, start
from crewai.tools import BaseTool
from pydantic import BaseModel

import crewviz
from tests.support.sample_flows import crew_of, sent


def ask(text="Go on."):
    return LLM("gpt-4o-mini").call(text)


def codes(findings):
    return [found.code for found in findings]


def gaps(findings):
    return " ".join(gap.reason for gap in findings.not_checked if gap.code in ("unreachable-step", "no-model-call"))


class Desk(Flow):
    @start()
    def receive(self): ...

    @router(receive)
    def sort(self):
        return "hard" if "HARD" in ask("Easy or hard?") else "easy"

    @listen("easy")
    def thank(self): ...

    @listen("hard")
    def investigate(self):
        crew_of("mend", "Mend the {appliance}").kickoff({"machine": "boiler"})


def test_a_trap_on_a_branch_that_filler_does_not_choose_is_found():
    [found] = findings = crewviz.check(Desk)
    assert (found.code, found.task, gaps(findings)) == ("missing-input", None, "")
    assert found.message.startswith("Where “sort” takes “hard”, in the step “investigate”: ")


def test_a_router_that_the_user_steers_and_a_finished_run_keep_their_route():
    for findings in (crewviz.check(Desk, routes={"sort": "easy"}), crewviz.check(crewviz.rehearse(Desk))):
        assert findings == [] and "No router chose “investigate”" in gaps(findings)


def test_a_step_behind_two_routers_other_labels_is_reached():
    class Both(Flow):
        @start()
        def size(self):
            ask()

        @start()
        def origin(self): ...

        @router(size)
        def weigh(self):
            return "heavy" if self.state.get("kilos") else "light"

        @router(origin)
        def locate(self):
            return "abroad" if self.state.get("far") else "home"

        @listen(and_("light", "abroad"))
        def post(self):
            ask("Post it. " * 300)

        @listen(and_("heavy", "home"))
        def drive(self):
            crew_of("drive", "Drive to {town}").kickoff({"city": "Oban"})

        @listen(or_(and_("heavy", "abroad"), and_("light", "home")))
        def refuse(self): ...

    findings = crewviz.check(Both)
    assert (codes(findings), gaps(findings)) == (["missing-input"], "")


class NoTrigger(Flow):
    @start()
    def load(self): ...

    @router()
    def choose(self):
        return "read"

    @listen("read")
    def read_it(self):
        ask()


class NoRouter(Flow):
    @start()
    def begin(self):
        ask()
        return "next"

    @listen("next")
    def go_on(self): ...


class TwoRouters(Flow):
    @start()
    def begin(self): ...

    @router(begin)
    def weather(self):
        return "wet"

    @router(begin)
    def budget(self):
        return "tight"

    @router("wet")
    def pick_gear(self):
        return "coat"

    @router("tight")
    def pick_bed(self):
        return "tent"

    @listen("coat")
    def pack(self):
        ask()

    @listen("tent")
    def camp(self):
        ask()


@pytest.mark.parametrize(
    ("flow", "words"),
    [
        (NoTrigger, "“choose” can never run: it has no trigger. Nor can “read_it”"),
        (NoRouter, "“go_on” can never run: it waits for “next”, which is no step's name"),
        (TwoRouters, "“pick_gear” can never run: “weather” returned “wet”, but “budget” is a router on the same step"),
    ],
)
def test_a_step_that_can_never_run_is_a_warning(flow, words):
    [found] = crewviz.check(flow)
    assert (found.code, found.severity) == ("unreachable-step", "warning") and words in found.message


@pytest.mark.parametrize("loops", [False, True])
def test_a_join_of_one_routers_branches_can_run_only_in_a_loop(loops):
    class Joined(Flow):
        @start()
        def begin(self):
            ask()

        @router(or_(begin, "left") if loops else begin)
        def turn(self):
            self.state["turns"] = self.state.get("turns", 0) + 1
            return "go_left" if self.state["turns"] == 1 else "go_right"

        @listen("go_left")
        def left(self): ...

        @listen("go_right")
        def right(self): ...

        @listen(and_(left, right))
        def meet(self): ...

    assert any(step.name == "meet" for step in crewviz.rehearse(Joined).steps) is loops
    assert codes(crewviz.check(Joined)) == ([] if loops else ["unreachable-step"])


def test_a_label_from_a_helper_and_a_step_called_as_a_method_are_not_unreachable():
    class Indirect(Flow):
        def pick(self):
            return "short"

        @start()
        def begin(self):
            self.by_hand()

        @listen("manual")
        def by_hand(self):
            ask()

        @router(begin)
        def choose(self):
            return self.pick()

        @listen("short")
        def brief(self): ...

        @listen("long")
        def essay(self):
            crew_of("essay", "On {topic}").kickoff({"subject": "bees"})

    assert codes(crewviz.check(Indirect)) == ["missing-input"]


def test_a_run_with_no_model_call_is_no_pass_and_names_the_step_that_skipped_its_call():
    class Idle(Flow):
        @start()
        def reply(self):
            if self.state.get("question"):
                ask(self.state["question"])

    findings = crewviz.check(Idle)
    assert codes(findings) == ["no-model-call"] and "“reply” ran and made no model call" in gaps(findings)
    findings = crewviz.check(Idle, {"question": "Why?"})
    assert (findings, gaps(findings)) == ([], "")


def test_a_call_behind_an_empty_or_false_field_is_reached():
    class Shop(BaseModel):
        url: str
        is_open: bool
        hand_over_to: str | None = None

    class Buy(Flow):
        @start()
        def find(self):
            scout = Agent(role="Scout", goal="Find", backstory="Keen.", llm="gpt-4o-mini")
            return scout.kickoff("Find a shop", response_format=Shop).pydantic

        @listen(find)
        def read_page(self, shop):
            if shop.url.startswith("http"):
                ask(f"Read {shop.url}")

        @listen(find)
        def reply(self, shop):
            if not shop.hand_over_to and not shop.is_open:
                crew_of("reply", "Tell {customer}").kickoff({"client": "Ann"})

    assert gaps(crewviz.check(crewviz.rehearse(Buy))).startswith("The step “reply” ran and made no model call")
    findings = crewviz.check(Buy)
    assert (codes(findings), gaps(findings)) == (["missing-input"], "")


@pytest.mark.parametrize("hides_a_call", [False, True])
def test_a_route_that_fails_is_named_and_counts_only_if_it_hides_a_model_call(hides_a_call):
    class Fragile(Flow):
        @start()
        def begin(self):
            ask()

        @router(begin)
        def choose(self):
            return "odd" if self.state.get("odd") else "done"

        @listen("odd")
        def complain(self):
            raise ValueError("too odd")

        if hides_a_call:

            @listen(complain)
            def explain(self):
                ask()

    findings = crewviz.check(Fragile)
    assert "Where “choose” takes “odd”, the run failed in “complain”" in gaps(findings) and "too odd" in gaps(findings)
    assert ("The run ended before “explain”" in gaps(findings)) is hides_a_call is bool(findings.run_error)


def test_listeners_of_the_router_itself_run_whatever_the_label():
    class Essay(Flow):
        @start()
        def draft(self): ...

        @router(draft)
        def judge(self):
            return "accept"

        @listen(judge)
        def rewrite(self):
            ask()

        @listen(judge)
        def shorten(self):
            ask()

    [found] = crewviz.check(Essay)
    assert len(crewviz.rehearse(Essay).calls) == 2
    assert "both run whatever the label" in found.message and "ends" not in found.message


def test_an_input_that_the_state_keeps_may_be_read_elsewhere_and_one_that_it_drops_may_not():
    class Ticket(BaseModel):
        id: str = "desk"
        ticket: str = ""

    class Greeting(Flow[Ticket]):
        @start()
        def answer(self):
            ask()

    assert crewviz.check(Greeting, {"ticket": "T1"}) == []
    [found] = crewviz.check(Greeting, {"tickte": "T1"})
    assert found.code == "unused-input" and "`ticket`" in found.fix


def test_a_steps_own_call_of_its_tool_runs_the_tool():
    class Vat(BaseTool):
        name: str = "vat"
        description: str = "Adds tax"

        def _run(self, net: float) -> dict:
            return {"gross": net * 2}

    class Bill(Flow):
        @start()
        def write(self):
            ask(f"Invoice {Vat().run(net=10)['gross']:.0f}")

    assert sent(crewviz.rehearse(Bill).calls[0]) == "Invoice 20"
