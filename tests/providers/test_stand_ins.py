"""What a stand-in for a missing provider assumes is what the real client does."""

import pytest

import crewviz
from crewviz.loading.stand_ins.models import StandInLLM
from tests.support.building import agent, crew_of, lookup_tool, task


def first_prompt(llm):
    return crewviz.rehearse(crew_of(task("find", agent(llm=llm, tools=[lookup_tool()])))).calls[0]


@pytest.mark.parametrize("route", ["litellm-groq", "litellm-unlisted", "anthropic"])
def test_a_stand_in_gets_the_real_models_messages(server, route):
    real = server.llm(route)
    stand_in = StandInLLM(model=real.model, provider=real.provider)
    stand_in.is_litellm = real.is_litellm
    assumed, sent = first_prompt(stand_in), first_prompt(real)
    assert (assumed.messages, assumed.cache_breakpoints) == (sent.messages, sent.cache_breakpoints)
