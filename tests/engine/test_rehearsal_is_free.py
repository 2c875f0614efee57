import _thread
import asyncio
import gc
import logging
import os
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from crewai import Crew, Process, Task
from crewai.events import crewai_event_bus
from crewai.events.event_listener import event_listener
from crewai.events.types.task_events import TaskStartedEvent
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.llms.base_llm import BaseLLM
from crewai.mcp import MCPServerHTTP
from crewai.tasks.conditional_task import ConditionalTask

import crewviz
from crewviz import Delegate, ScriptedLLM, ToolCall
from crewviz.engine.crews import agents_of
from tests.support.building import Ranking, agent, chain, crew_of, lookup_tool, sent, task


def state_of(crew):
    """Every attribute of the crew, its agents and its tasks, by identity, and containers by their contents."""

    def frozen(value):
        if isinstance(value, dict):
            return id(value), {key: id(item) for key, item in value.items()}
        if isinstance(value, list):
            return id(value), [id(item) for item in value]
        return id(value), set(value) if isinstance(value, set) else None

    return [
        (
            {name: frozen(value) for name, value in {**vars(part), **part.__pydantic_private__}.items()},
            set(part.model_fields_set),
        )
        for part in (crew, *agents_of(crew), *crew.tasks)
    ]


def test_the_state_that_these_tests_compare_shows_an_item_that_was_swapped():
    crew = crew_of(task("a", agent(tools=[lookup_tool()])))
    state, tools = state_of(crew), crew.agents[0].tools
    kept, tools[0] = tools[0], lookup_tool()
    assert state_of(crew) != state
    tools[0] = kept
    assert state_of(crew) == state


def crew_with_everything(wire, called):
    def spy(name, result=None):
        return lambda value: called.append(name) or result

    llm = wire.llm()
    knowing = agent(
        "Knowing",
        llm,
        tools=[lookup_tool(called)],
        knowledge_sources=[StringKnowledgeSource(content="Tides turn.")],
        mcps=[MCPServerHTTP(url=f"{wire.url}/mcp")],
        step_callback=spy("step"),
        verbose=True,
        max_rpm=1,
        memory=True,
    )
    planner = agent("Planner", llm, planning=True)
    return crew_of(
        task("a", knowing, description="Study {topic}.", output_file="out/{topic}.md", human_input=True),
        task("b", planner, callback=spy("callback"), guardrail=spy("guardrail"), output_json=Ranking),
        task("c", knowing, ConditionalTask, condition=spy("condition")),
        memory=True,
        planning=True,
        verbose=True,
        max_rpm=1,
        stream=True,
        output_log_file="crew.log",
        task_callback=spy("task_callback"),
        before_kickoff_callbacks=[spy("before")],
        after_kickoff_callbacks=[spy("after")],
    )


def files_under(*folders):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for folder in folders
        for path in Path(folder).rglob("*")
    }


def test_a_crew_with_everything_leaves_no_mark(wire, tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.chdir(tmp_path)
    called = []
    crew = crew_with_everything(wire, called)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: called.append(address))
    crewai_event_bus.flush()
    capfd.readouterr()
    gc.collect()  # SQLite keeps side files until an earlier connection is collected
    state, files = state_of(crew), files_under(tmp_path, os.environ["CREWAI_STORAGE_DIR"])

    with crewai_event_bus.scoped_handlers(), caplog.at_level(logging.WARNING):
        crewai_event_bus.on(TaskStartedEvent)(lambda source, event: called.append("listener"))
        run = crewviz.rehearse(
            crew, {"topic": "tides"}, outputs={0: [ToolCall("lookup", {"query": "x"}), 30]}, output_tokens=30
        )
        crewai_event_bus.flush()

    assert [each.status for each in run.tasks] == ["completed"] * 3
    assert (called, wire.requests, tuple(capfd.readouterr()), caplog.records) == ([], [], ("", ""), [])
    assert (state_of(crew), event_listener.formatter.verbose) == (state, True)
    after = files_under(tmp_path, os.environ["CREWAI_STORAGE_DIR"])
    assert after == files
    notes = " ".join(run.notes)
    for part in (
        "output_file",
        "feedback",
        "MCP",
        "Knowledge",
        "Memory",
        "planning",
        "lookup",
        "callback",
        "assumed",
        "log",
    ):
        assert part in notes
    assert not any(invocation.ran for each in run.tasks for invocation in each.invocations)


def test_the_next_real_kickoff_is_what_it_would_have_been(wire):
    def build():
        crew = chain(2, wire.llm(), process=Process.hierarchical, manager_llm=wire.llm())
        crew.tasks[0].description = "Study {topic}."
        crew.tasks[0].callback = lambda output: setattr(
            crew.tasks[1], "description", crew.tasks[1].description + " More."
        )
        return crew

    build().kickoff(inputs={"topic": "storms"})
    untouched, wire.requests = wire.requests, []
    crew = build()
    for _ in range(3):
        crewviz.rehearse(crew, {"topic": "tides"}, outputs={0: [Delegate("Guide", "Help"), "x"]}, run_callbacks=True)
    assert crew.kickoff(inputs={"topic": "storms"}).raw == "An answer."
    assert wire.requests == untouched


def test_a_rehearsal_leaves_the_last_real_results_in_place(wire):
    crew = chain(2, wire.llm())
    crew.kickoff()
    crewai_event_bus.flush()
    state = state_of(crew)
    crewviz.rehearse(crew)
    assert state_of(crew) == state
    assert len(crew._task_output_handler.load()) == 2


def test_a_failed_kickoff_raises_with_the_run_so_far_and_restores_the_crew():
    worker = agent()
    crew = crew_of(task("a", worker), task("b", worker, callback=lambda output: 1 / 0), task("c", worker))
    state = state_of(crew)
    with pytest.raises(crewviz.RunFailed, match="in the task 'b': ZeroDivisionError") as failure:
        crewviz.rehearse(crew, run_callbacks=True)
    run = failure.value.run
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    assert (run.status, [each.status for each in run.tasks]) == ("failed", ["completed", "failed", "not_run"])
    assert len(run.calls) == 2
    assert state_of(crew) == state


def test_when_one_async_task_fails_the_other_ends_before_the_crew_is_restored(wire, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inside, failed, events = threading.Event(), threading.Event(), []

    def fail(output):
        inside.wait(10)
        failed.set()
        raise ValueError("broken")

    def linger(output):
        inside.set()
        failed.wait(10)
        threading.Event().wait(0.3)
        events.append("guardrail ended")
        return False, "Try again"

    slow = task("slow", agent("Slow", wire.llm()), async_execution=True, guardrail=linger, output_file="slow.md")
    crew = crew_of(task("fails", agent(), async_execution=True, callback=fail), slow, task("last", agent()))
    state = state_of(crew)
    with pytest.raises(crewviz.RunFailed, match="broken"):
        crewviz.rehearse(crew, run_callbacks=True)
    assert (events, wire.requests, list(tmp_path.iterdir())) == (["guardrail ended"], [], [])
    assert state_of(crew) == state


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("how", ["signal", "raised"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_an_interrupt_stops_the_rehearsal_and_restores_the_crew(how, is_async, interruptible):
    threads = []

    def interrupt(output):
        threads.append(threading.current_thread())
        if how == "raised":
            raise KeyboardInterrupt
        _thread.interrupt_main()
        threading.Event().wait(0.5)

    crew = crew_of(task("a", agent(), callback=interrupt, async_execution=is_async), task("b", agent()))
    state = state_of(crew)
    with pytest.raises(KeyboardInterrupt) as stopped:
        crewviz.rehearse(crew, run_callbacks=True)
    threads[0].join(10)  # Its last words would be put down to the next test.
    assert (stopped.value.run.status, len(stopped.value.run.calls)) == ("interrupted", 1)
    assert state_of(crew) == state


def test_it_works_inside_an_event_loop():
    async def cell():
        return crewviz.rehearse(chain(2))

    assert asyncio.run(cell()).status == "completed"


def test_rehearsals_of_one_crew_from_two_threads_queue():
    crew = crew_of(task("a", agent(), description="Study {topic}."), task("b", agent()))
    state = state_of(crew)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda number: crewviz.rehearse(crew, {"topic": f"case {number}"}), range(8)))
    for number, run in enumerate(runs):
        assert len(run.calls) == 2
        assert f"Study case {number}." in run.calls[0].messages[1]["content"]
    assert state_of(crew) == state


def test_another_crews_real_run_is_untouched_even_with_the_same_llm_object(wire):
    llm, seen = wire.llm(), []
    real = crew_of(task("real", agent(llm=llm), callback=lambda output: seen.append(output.raw)))

    def meanwhile(output):
        other = threading.Thread(target=real.kickoff)
        other.start()
        other.join()

    run = crewviz.rehearse(crew_of(task("a", agent(llm=llm), callback=meanwhile)), run_callbacks=True)
    assert (seen, len(wire.requests), len(run.calls)) == (["An answer."], 1, 1)
    assert "Do the real job." in sent(wire.requests[0])[1]["content"]


def test_a_running_crew_is_refused(wire):
    crew, refusals = chain(1, wire.llm()), []

    def answer(request):
        with pytest.raises(crewviz.InputError, match="is running now") as refusal:
            crewviz.rehearse(crew)
        refusals.append(refusal)
        return "Done"

    wire.answer = answer
    assert crew.kickoff().raw == crewviz.record(crew).result.raw == "Done"
    assert len(refusals) == 2


def test_a_model_or_crew_that_a_callback_uses_is_scripted_too(wire):
    inner = chain(1, wire.llm())
    state = state_of(inner)
    crew = crew_of(task("a", agent(), callback=lambda output: (wire.llm().call("Hello"), inner.kickoff())))
    run = crewviz.rehearse(crew, run_callbacks=True)
    assert ([call.purpose for call in run.calls], wire.requests) == (["task", "other", "other"], [])
    assert state_of(inner) == state


def test_a_custom_model_is_never_called():
    class Paid(BaseLLM):
        def call(self, messages, **options):
            raise AssertionError("called")

    run = crewviz.rehearse(chain(1, Paid(model="paid")))
    assert (run.calls[0].model, run.status) == ("paid", "completed")
    assert "custom model Paid" in run.notes[0]


def test_run_tools_reaches_the_real_tool_and_leaves_its_counters_alone():
    used = []
    lookup = lookup_tool(used)
    crew = crew_of(task("a", agent(tools=[lookup])), cache=True)
    for _ in range(2):
        run = crewviz.rehearse(crew, outputs={0: [ToolCall("lookup", {"query": "x"}), "Done"]}, run_tools=True)
    assert run.calls[1].messages[-1]["content"] == "Found x in the almanac."
    assert (used, lookup.current_usage_count) == (["x", "x"], 0)


def test_async_tasks_that_share_an_agent_are_rehearsed_with_a_warning():
    worker = agent()
    crew = crew_of(*(task(name, worker, async_execution=name != "c") for name in "abc"))
    assert "a real kickoff fails on them: a and b" in crewviz.rehearse(crew).notes[0]


def test_a_hundred_rehearsals_leave_no_thread_or_wrapper():
    crew = crew_of(task("a", agent(), async_execution=True), task("b", agent()))
    crewviz.rehearse(crew)
    classes = (Crew, Task, BaseLLM, ScriptedLLM, threading.Thread, logging.Logger)
    wrappers, threads = [dict(vars(cls)) for cls in classes], set(threading.enumerate())
    first = crewviz.rehearse(crew, output_tokens=5).to_records()
    assert all(crewviz.rehearse(crew, output_tokens=5).to_records() == first for _ in range(99))
    for thread in set(threading.enumerate()) - threads:
        thread.join(1)
    assert set(threading.enumerate()) <= threads
    assert [dict(vars(cls)) for cls in classes] == wrappers


@pytest.mark.parametrize(("owner", "name"), [(Task, "_save_file"), (Crew, "_get_context")])
def test_a_missing_internal_stops_the_rehearsal_before_the_kickoff(owner, name, wire, monkeypatch):
    crew = chain(1, wire.llm())
    monkeypatch.delattr(owner, name)
    with pytest.raises(crewviz.EngineError, match=f"lacks crewai.*{name}.*Nothing was run"):
        crewviz.rehearse(crew)
    assert wire.requests == []


def test_a_step_callback_is_the_users_code_when_callbacks_run(caplog):
    crew = chain(1, step_callback=lambda step: logging.getLogger("mine").warning("stepped"))
    crew.agents[0].tools = [lookup_tool()]
    crewviz.rehearse(crew, run_callbacks=True)
    assert [record.message for record in caplog.records if record.name == "mine"] == ["stepped"]


@pytest.mark.parametrize("native", [True, False])
def test_a_stand_in_result_uses_up_the_tools_allowance_and_leaves_the_tool_alone(native):
    asked = []
    tool = lookup_tool()
    tool.max_usage_count = 1
    tool.cache_function = lambda arguments, result: asked.append(result)
    crew = crew_of(task("a", agent(llm=ScriptedLLM(function_calling=native), tools=[tool], cache=True)), cache=True)
    turns = [ToolCall("lookup", {"query": query}, result="Noon.") for query in ("tides", "fog")]
    run = crewviz.rehearse(crew, outputs={"a": [*turns, "Done."]})
    first, second = (segment.text for segment in run.calls[-1].segments if segment.kind == "tool_result")
    assert first.strip() == "Noon."
    assert "usage limit" in second
    assert (tool.current_usage_count, asked) == (0, [])
