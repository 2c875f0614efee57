"""A comparison names a tool whose code or settings changed, and raises no false alarm."""

import dataclasses
import json
import sys
import textwrap

import pytest
from crewai.tools import BaseTool, tool

import crewviz
from tests.support.building import agent, crew_of, lookup_tool, task
from tests.support.wire import tool_call

MAIN = """
import os, time, uuid
from functools import lru_cache
from pathlib import Path

from crewai import Agent, Crew, Task
from crewai.tools import BaseTool, tool

import shelf

WORDS, STARTED, SESSION, HERE = 40, time.time(), uuid.uuid4().hex, Path(__file__).parent
NOTES, TODAY, API_KEY = f"sqlite:///{HERE}/notes.db", time.strftime("%Y-%m-%d"), os.getenv("SHOP_API_KEY")
seen = []

@lru_cache
def pad(text, times=2):
    return text * times

@tool("Search Orders")
def search(query: str) -> str:
    '''Search the orders.'''
    seen.append((query, STARTED, SESSION, HERE, NOTES, TODAY, API_KEY))
    from late import ending
    return pad("order ") * WORDS + shelf.label() + ending()

class Reader(BaseTool):
    name: str = "read"
    description: str = "Read a page."
    limit: int = 30
    calls: int = 0
    password: str = os.getenv("SHOP_PASSWORD", "")

    def _run(self, query: str) -> str:
        self.calls += 1
        return self._cut("page " * 500)

    def _cut(self, text):
        return text[: self.limit]

who = Agent(role="Clerk", goal="Help", backstory="Neat.", llm="gpt-4o", tools=[search, Reader(limit=300)])
Crew(agents=[who], tasks=[Task(name="find", description="Find it.", expected_output="Text", agent=who)]).kickoff()
"""
FILES = {
    "main.py": MAIN,
    "shelf.py": "def label():\n    return 'top'\n\ndef unused():\n    return 1\n",
    "late.py": "def ending():\n    return '.'\n",
}
SECRETS = {"SHOP_API_KEY": "k9Zq81LmXw72Pd", "SHOP_PASSWORD": "Tr0ub4dor-and-3"}


def write_project(folder, *edits):
    folder.mkdir()
    for name, text in FILES.items():
        for old, new in edits:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    return folder


def call_each(*names):
    def answer(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return tool_call(names[done], query="tides") if done < len(names) else "Done."

    return answer


@pytest.fixture
def real(tmp_path, wire, monkeypatch):
    """A saved recording of the project, made in another folder and with secrets that the replay lacks."""
    wire.answer = call_each("search_orders", "read")
    with monkeypatch.context() as patch:
        for name, value in {**SECRETS, "OPENAI_API_KEY": "loopback", "OPENAI_BASE_URL": wire.url}.items():
            patch.setenv(name, value)
        crewviz.record(write_project(tmp_path / "laptop")).save(tmp_path / "real.json")
    return crewviz.load_run(tmp_path / "real.json")


def replayed(real, folder, *edits, **options):
    return crewviz.compare(real, crewviz.rehearse(write_project(folder, *edits), outputs=real, **options))


def test_other_folders_times_secrets_comments_and_tasks_raise_no_alarm(real, tmp_path):
    assert "order order" in real.calls[-1].messages[-3]["content"]
    assert not any(secret in (tmp_path / "real.json").read_text() for secret in SECRETS.values())
    edits = [
        ("return text[", "'''Cut it.'''\n\n        # Short.\n        return text["),
        ("import shelf", "\n\n# Ours.\nimport shelf"),
        ("return 1", "return 2"),
        ("Find it.", "Find that."),
    ]
    comparison = replayed(real, tmp_path / "ci", *edits)
    assert comparison.tools_changed == () and comparison.input_change == 0
    assert "unchanged" in str(comparison).splitlines()[0]


@pytest.mark.parametrize(
    ("old", "new", "name", "what"),
    [
        ("40, time", "4, time", "Search Orders", "setting `WORDS`"),
        ("text * times", "text * times * 2", "Search Orders", "code"),
        ("times=2", "times=3", "Search Orders", "setting `times`"),
        ("'top'", "'bottom'", "Search Orders", "code"),
        ("'.'", "'...'", "Search Orders", "code"),
        ("limit=300", "limit=30", "read", "setting `limit`"),
        ("[: self.limit]", "[: self.limit // 2]", "read", "code"),
    ],
)
def test_an_edited_tool_is_named_and_nothing_is_called_unchanged(real, tmp_path, old, new, name, what):
    comparison = replayed(real, tmp_path / "ci", (old, new))
    [change] = comparison.tools_changed
    assert (change.name, change.change, change.tasks, change.is_measured) == (name, "changed", (0,), False)
    assert f"has changed in its {what}." in change.message and "run_tools=True" in change.message
    assert "unchanged" not in str(comparison) and ">same<" not in comparison._repr_html_()
    assert change.message in comparison.after.notes
    assert [gap.reason for gap in comparison.regressions().not_checked] == [change.message]


def test_the_advised_measurement_gives_what_a_new_recording_does(real, tmp_path, wire, monkeypatch):
    comparison = replayed(real, tmp_path / "ci", ("40, time", "400, time"), run_tools=True)
    monkeypatch.setenv("OPENAI_API_KEY", "loopback")
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    again = crewviz.compare(real, crewviz.record(tmp_path / "ci"))
    assert comparison.input_change == pytest.approx(again.input_change, abs=10) and again.input_change > 1000
    for each in (comparison, again):
        assert [(change.name, change.is_measured) for change in each.tools_changed] == [("Search Orders", True)]
        assert "token-growth" in [found.code for found in each.regressions()]


def test_a_recording_with_no_fingerprints_cannot_tell(real, tmp_path):
    saved = json.loads((tmp_path / "real.json").read_text())
    del saved["run"]["kickoffs"][0]["tools"]
    (tmp_path / "old.json").write_text(json.dumps(saved))
    comparison = replayed(crewviz.load_run(tmp_path / "old.json"), tmp_path / "ci")
    assert [(each.name, each.change) for each in comparison.tools_changed] == [
        ("Search Orders", "unknown"),
        ("read", "unknown"),
    ]
    assert "cannot tell" in str(comparison) and "unchanged" not in str(comparison)


def test_counters_and_caches_in_one_process_are_no_settings(wire):
    @dataclasses.dataclass
    class Store:
        size: int
        cache: dict = dataclasses.field(default_factory=dict)

    class Counting(BaseTool):
        name: str = "lookup"
        description: str = "Look up."
        store: Store
        _calls: int = 0

        def _run(self, query: str) -> str:
            self._calls += 1
            return self.store.cache.setdefault(query, "fact " * self.store.size)

    def crew(counting):
        return crew_of(task("a", agent(llm=wire.llm(), tools=[counting])))

    wire.answer, used = call_each("lookup"), Counting(store=Store(5))
    for real in [crewviz.record(crew(used)), crewviz.record(crew(used))]:
        for counting in (used, Counting(store=Store(5))):
            assert crewviz.compare(real, crewviz.rehearse(crew(counting), outputs=real)).tools_changed == ()
    [change] = crewviz.compare(real, crewviz.rehearse(crew(Counting(store=Store(9))), outputs=real)).tools_changed
    assert "setting `size`" in change.message


def test_a_coworkers_tool_and_one_with_no_source(wire):
    def crew(size):
        names = {"tool": tool}
        source = f"""
            @tool("lookup")
            def lookup(query: str) -> str:
                "Look up."
                return "fact " * {size}
            """
        exec(textwrap.dedent(source), names)
        helper, boss = (
            agent("Helper", wire.llm(), tools=[names["lookup"]]),
            agent("Boss", wire.llm(), allow_delegation=True),
        )
        return crew_of(task("a", boss), agents=[boss, helper])

    def answer(request):
        if request["messages"][-1]["role"] == "tool":
            return "Done."
        if "You are Helper" in request["messages"][0]["content"]:
            return tool_call("lookup", query="tides")
        return tool_call("delegate_work_to_coworker", task="Look.", context="None.", coworker="Helper")

    wire.answer = answer
    real = crewviz.record(crew(5))
    assert crewviz.compare(real, crewviz.rehearse(crew(5), outputs=real)).tools_changed == ()
    [change] = crewviz.compare(real, crewviz.rehearse(crew(50), outputs=real)).tools_changed
    assert (change.name, change.is_measured) == ("lookup", False)
    assert "{}.{}".format(*sys.version_info) in real._trace.kickoffs[0].tools[0].code[0].name


def test_a_swapped_tool_is_no_saving(wire):
    @tool("deep search")
    def deep(query: str) -> str:
        """Search harder."""
        return query * 1000

    wire.answer = call_each("lookup")
    real = crewviz.record(crew_of(task("a", agent(llm=wire.llm(), tools=[lookup_tool()]))))
    swapped = crewviz.rehearse(crew_of(task("a", agent(llm=wire.llm(), tools=[deep]))), outputs=real)
    comparison = crewviz.compare(real, swapped)
    assert [(each.change, each.is_measured) for each in comparison.tools_changed] == [
        ("added", False),
        ("removed", True),
    ]
    assert "leave out the change to the tool “deep search”" in str(comparison).splitlines()[0]
