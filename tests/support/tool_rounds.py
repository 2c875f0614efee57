"""A tool with results of a set size, and a loopback model that calls it a set number of times."""

import itertools
import json

from crewai.tools import tool

from crewviz.engine.rehearsal.scripting.filler import filler
from tests.support.wire import tool_call


def search_tool(tokens, name="search", used=None):
    @tool(name)
    def search(query: str) -> str:
        """Search the archive."""
        if used is not None:
            used.append(query)
        return filler(tokens, "", query)

    return search


def rounds_then_answer(rounds, answer, next_call=None):
    """For `Wire.answer`. `next_call` gives a tool's name and its arguments."""
    numbers = itertools.count()

    def reply(request):
        name, arguments = next_call() if next_call else ("search", {"query": f"tide tables {next(numbers)}"})
        offered = json.dumps(request.get("tools") or request["messages"][0]["content"]).lower().replace(" ", "_")
        own_turns = itertools.takewhile(
            lambda each: "Current Task" not in str(each["content"]), request["messages"][::-1]
        )
        made = sum(message["role"] == "assistant" for message in own_turns)
        is_offered = f'"{name}"' in offered or f"name:_{name}" in offered
        return tool_call(name, **arguments) if is_offered and made < rounds else answer

    return reply
