"""On every CrewAI and Python, a tool has the same fingerprint, and an edit to it is seen in a replay."""

from crewai.tools import BaseTool, tool

import crewviz
from tests.support.building import agent, crew_of, task
from tests.support.wire import tool_call


def tools(size):
    @tool("lookup")
    def lookup(query: str) -> str:
        """Look a fact up."""
        return " ".join([f"{query!r:>9} is {n}" for n in range(size)])

    class Reader(BaseTool):
        name: str = "read"
        description: str = "Read a page."
        limit: int = size
        calls: int = 0

        def _run(self, query: str) -> str:
            self.calls += 1
            return "page " * self.limit

    return [lookup, Reader()]


def test_only_an_edit_changes_a_fingerprint(wire):
    def crew(size):
        return crew_of(task("a", agent(llm=wire.llm(), tools=tools(size))))

    answers = [tool_call("lookup", query="tides"), tool_call("read", query="tides"), "Done."]
    wire.answer = lambda request: answers.pop(0)
    real = crewviz.record(crew(5))
    # A baseline that one Python saved is compared under another.
    assert [[(each.name, each.value) for each in seen.code] for seen in real._trace.kickoffs[0].tools] == [
        [("_run", "4544b3919e74")],
        [("_run", "5f7cb476ce68")],
    ]
    assert crewviz.compare(real, crewviz.rehearse(crew(5), outputs=real)).tools_changed == ()
    changes = crewviz.compare(real, crewviz.rehearse(crew(50), outputs=real)).tools_changed
    assert [(each.name, each.change, each.is_measured) for each in changes] == [
        ("lookup", "changed", False),
        ("read", "changed", False),
    ]
