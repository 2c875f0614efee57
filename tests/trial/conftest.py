import re

import pytest

import crewviz
from tests.support.building import chain
from tests.support.wire import prompt_of

ANSWERS = {"a": "The order is 88231.", "b": "The shop was built in 1907, by the old mill.", "c": "It comes at 14:30."}


def writer(request):
    """`d` repeats the order and the time, if it is told them."""
    prompt = prompt_of(request)
    name = re.search(r"Do the (\w) job", prompt)[1]
    return ANSWERS.get(name) or " ".join(
        ["Greetings from Lerwick.", *(each for each in ("88231", "14:30") if each in prompt)]
    )


@pytest.fixture
def run(wire):
    """A recording of four tasks that each get all earlier answers. The server's log starts after it."""
    wire.answer, wire.reports_usage = writer, False
    recorded = crewviz.record(chain(4, wire.llm("gpt-4o")))
    wire.recorded, wire.requests = wire.requests, []
    return recorded


@pytest.fixture
def tried(wire):
    def try_it(runs, change=None, **options):
        return crewviz.trial(
            runs, change, **{"llm": wire.llm("gpt-4o"), "max_calls": 500, "progress": False, **options}
        )

    return try_it
