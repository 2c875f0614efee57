"""An interrupt can land between any two steps of the caller's thread."""

import gc
import random
import sys
import threading

import pytest
from crewai import Crew

import crewviz
from crewviz import ScriptedLLM
from tests.support.building import chain


def interrupted_at(moment, verb, crew):
    """Interrupt as this thread enters its nth function of crewviz, and return how many it entered."""
    entered = 0

    def trace(frame, event, argument):
        nonlocal entered
        # Python 3.10 would end a resumed generator without its `finally`, which no real interrupt does.
        resumed = sys.version_info < (3, 11) and frame.f_lasti >= 0
        if not resumed and frame.f_globals.get("__name__", "").startswith("crewviz."):
            entered += 1
            if entered == moment:
                raise KeyboardInterrupt

    sys.settrace(trace)
    try:
        verb(crew)
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    for thread in threading.enumerate():
        if thread.name == "crewviz-kickoff":
            thread.join(10)
    return entered


@pytest.mark.parametrize("name", ["rehearse", "record"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_no_interrupt_leaves_a_wrapper_or_a_busy_crew(name):
    verb, kickoff = getattr(crewviz, name), Crew.kickoff
    verb(chain(2, ScriptedLLM()))
    total = interrupted_at(0, verb, chain(2, ScriptedLLM()))
    for moment in random.Random(7).sample(range(1, total + 1), min(total, 40)):
        crew = chain(2, ScriptedLLM(output_tokens=9))
        interrupted_at(moment, verb, crew)
        if Crew.kickoff is not kickoff:
            gc.collect()
        assert Crew.kickoff is kickoff, moment
        assert [len(task.calls) for task in crewviz.rehearse(crew).tasks] == [1, 1], moment
