"""Each leak is made on the real engine, and so is its cure."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

import pytest
from crewai.tools import tool

import crewviz
from tests.support.bench import answer
from tests.support.wire import tool_call

CUSTOMERS = [{"name": "Alice", "shop": "Velo"}, {"name": "Bob", "shop": "Velo"}]


def routes(runs):
    return [(leak.source_run, leak.target_run, leak.text, leak.route) for leak in crewviz.find_leaks(runs)]


@pytest.mark.parametrize("cured", [False, True])
def test_text_appended_by_a_kickoff_hook(bench, cured):
    task = bench.task("greet", description="Do the job <greet> at {shop}." + " For {name}." * cured)

    def hook(inputs):
        if not cured:
            task.description += f" For {inputs['name']}."
        return inputs

    crew = bench.crew(task, before_kickoff_callbacks=[hook])
    runs = [crewviz.record(crew, inputs) for inputs in CUSTOMERS]
    assert ("Alice" in bench.prompt("greet")) != cured
    assert routes(runs) == ([] if cured else [(0, 1, "Alice", "task")])


def test_text_appended_to_an_agent(bench):
    agent = bench.agent()

    def hook(inputs):
        agent.backstory += f" You serve {inputs['name']}."
        return inputs

    crew = bench.crew(bench.task("greet", agent), before_kickoff_callbacks=[hook])
    assert routes([crewviz.record(crew, inputs) for inputs in CUSTOMERS]) == [(0, 1, "Alice", "agent")]


@pytest.mark.parametrize("cured", [False, True])
def test_a_tool_that_keeps_state(bench, cured):
    shared = []
    own = ContextVar("visitors")

    @tool("sign_in")
    def sign_in(visitor: str) -> str:
        """Sign a visitor in."""
        visitors = own.get() if cured else shared
        visitors.append(visitor)
        return f"Signed in: {', '.join(visitors)}"

    def start(inputs):
        own.set([])
        return inputs

    def reply(request):
        if request["messages"][-1]["role"] == "tool":
            return "Done."
        return tool_call("sign_in", visitor="Alice" if "Alice" in str(request) else "Bob")

    bench.replies["visit"] = reply
    task = bench.task("visit", description="Do the job <visit> for {name}.", tools=[sign_in])
    with crewviz.recording() as runs:
        bench.crew(task, before_kickoff_callbacks=[start]).kickoff_for_each(CUSTOMERS)
    assert "Signed in: " + ("Bob" if cured else "Alice, Bob") in bench.prompt("visit")
    assert routes(runs) == ([] if cured else [(0, 1, "Alice", "tool_result")])


@pytest.mark.parametrize("cured", [False, True])
def test_one_crew_used_by_two_runs_at_once(bench, cured):
    alice_waits, bob_is_done = threading.Event(), threading.Event()

    def pause_first_run(output):
        if not alice_waits.is_set():
            alice_waits.set()
            bob_is_done.wait(30)

    def build():
        return bench.crew(
            bench.task("open", callback=pause_first_run),
            bench.task("bill", description="Do the job <bill> for {name}."),
        )

    crew = build()
    with crewviz.recording() as runs, ThreadPoolExecutor(1) as pool:
        alice = pool.submit(copy_context().run, crew.kickoff, CUSTOMERS[0])
        alice_waits.wait(30)
        (build() if cured else crew).kickoff(CUSTOMERS[1])
        bob_is_done.set()
        alice.result()
    assert ("for Bob" in bench.prompt("bill")) != cured
    runs.sort(key=lambda run: run.inputs["name"])
    assert [leak[:3] for leak in routes(runs)] == ([] if cured else [(1, 0, "Bob")])


@pytest.mark.parametrize("cured", [False, True])
def test_shared_memory(bench, tmp_path, cured):
    secret = "The card ends in 4242 and expires in March."
    bench.replies["help"] = lambda request: secret if "for Alice" in str(request) else "There is nothing on file."
    runs = []
    for inputs in CUSTOMERS:
        memory = bench.memory(tmp_path / (inputs["name"] if cured else "all"))
        task = bench.task("help", description="Do the job <help> for {name}.")
        runs.append(crewviz.record(bench.crew(task, memory=memory), inputs))
    assert (secret in bench.prompt("help")) != cured
    assert routes(runs) == ([] if cured else [(0, 1, secret, "memory")])


def test_memory_carried_between_rehearsals(bench):
    crew = bench.crew_with_default_memory(bench.task("help"))
    first = crewviz.rehearse(crew, outputs={"help": "The card ends in 4242."})
    assert routes([first, crewviz.rehearse(crew, memory_from=first)]) == [(0, 1, "The card ends in 4242.", "memory")]
    assert routes([crewviz.rehearse(crew), crewviz.rehearse(crew)]) == []


def test_a_stale_output_leaks_through_context(bench):
    verdicts = iter([True, False])
    maybe = bench.task("maybe", condition=lambda output: next(verdicts))
    crew = bench.crew(bench.task("first"), maybe, bench.task("last", context=[maybe]))
    assert routes([crewviz.record(crew, inputs) for inputs in CUSTOMERS]) == [(0, 1, answer("maybe"), "context")]


def test_what_runs_rightly_share_is_no_leak(bench):
    crew = bench.crew(
        bench.task("plan", description="Plan an Annual trip to {city}, unlike Paris."), bench.task("book")
    )
    runs = [
        crewviz.rehearse(crew, {"city": "Paris", "guest": "Ann"}),
        crewviz.rehearse(crew, {"city": "Oslo"}),
        crewviz.rehearse(crew, {"city": "Rome"}, outputs={"plan": "Colder than Rome is Oslo."}),
        crewviz.rehearse(crew, {"city": "Rome or Oslo"}),
    ]
    assert routes(runs) == []


@pytest.mark.parametrize("runs", [[], [1, 2], None])
def test_anything_but_two_or_more_runs_is_refused(runs):
    with pytest.raises(crewviz.InputError, match="find_leaks needs"):
        crewviz.find_leaks(runs)


@pytest.mark.parametrize(
    ("added", "leaked"),
    [
        ({"Alice": "Account 4471-0092.", "Bob": "Account 8803-1176."}.get, ["Account 4471-0092."]),
        ("Be brief.".format, []),
    ],
    ids=["looked up", "the same for all"],
)
def test_text_that_a_hook_adds_from_elsewhere(bench, added, leaked):
    task = bench.task("greet")

    def hook(inputs):
        task.description += f" {added(inputs['name'])}"
        return inputs

    crew = bench.crew(task, before_kickoff_callbacks=[hook])
    runs = [crewviz.record(crew, inputs) for inputs in CUSTOMERS]
    assert added("Alice") in bench.prompt("greet")
    assert routes(runs) == [(0, 1, text, "task") for text in leaked]


@pytest.mark.parametrize(("names", "leaks"), [(("José", "Zoë"), 1), (("王小明", "李小龙"), 1), (("José", "José"), 0)])
def test_a_value_that_travels_as_json(bench, names, leaks):
    seen = []

    @tool("sign_in")
    def sign_in(visitor: str) -> str:
        """Sign a visitor in."""
        seen.append(visitor)
        return json.dumps(seen)

    bench.replies["visit"] = lambda request: (
        "Done." if request["messages"][-1]["role"] == "tool" else tool_call("sign_in", visitor=names[len(seen)])
    )
    task = bench.task("visit", description="Do the job <visit> for {name}.", tools=[sign_in])
    with crewviz.recording() as runs:
        bench.crew(task).kickoff_for_each([{"name": name} for name in names])
    assert routes(runs) == [(0, 1, json.dumps(names[0])[1:-1], "tool_result")] * leaks
