"""What only the newer versions of CrewAI do. Each test skips on a version that lacks its feature."""

import json

import pytest
from crewai import Agent

import crewviz
from tests.support.building import agent, crew_of, lookup_tool, task
from tests.support.provider_wire import ProviderWire
from tests.support.versions import is_before
from tests.support.wire import tool_call

from_1_15_55 = pytest.mark.skipif(is_before("1.15.55"), reason="came with CrewAI 1.15.55")
has_conversations = pytest.mark.skipif(not hasattr(Agent, "handle_turn"), reason="no conversational agents")


def unknown_text(run):
    return [segment.text for call in run.calls for segment in call.segments if segment.kind == "unknown"]


def test_async_tasks_on_one_agent_are_an_error_only_where_they_fail(wire):
    clerk = agent(llm=wire.llm())
    crew = crew_of(task("a", clerk, async_execution=True), task("b", clerk, async_execution=True), task("c", clerk))
    run = crewviz.rehearse(crew)
    fails = is_before("1.15.55") and not is_before("1.14.5")
    assert ("async-shares-agent" in [found.code for found in crewviz.check(run)]) == fails
    assert any("a real kickoff fails" in note for note in run.notes) == fails


@from_1_15_55
@pytest.mark.parametrize("router", ["gpt-6-luna", "gpt-4o-mini"])
def test_routing_is_recorded_priced_replayed_and_free_to_rehearse(router, monkeypatch):
    # Any address but OpenAI's own is taken for another server, which has no Decisions API.
    monkeypatch.setattr("crewai.llms.providers.openai.completion._OPENAI_API_HOST", "127.0.0.1")
    with ProviderWire() as server:
        server.answer = lambda request: (
            json.dumps({"model": "gpt-4o"}) if "response_format" in request else "The tide turns at six."
        )
        clerk = agent(llm=[f"openai/{router}", "openai/gpt-4o"])
        crew = crew_of(task("a", clerk), task("b", clerk))
        with server.without_keys():
            rehearsal = crewviz.rehearse(crew)
        assert server.requests == server.other_paths == []
        real = crewviz.record(crew)
        sent = len(server.requests)
        replay = crewviz.rehearse(crew, outputs=real)
        assert len(server.requests) == sent
    assert [(call.purpose, call.model) for call in rehearsal.calls] == [("routing", router), ("task", router)] * 2
    assert any("A real run may pick another" in note for note in rehearsal.notes)
    assert [call.model for call in real.calls if call.purpose == "task"] == ["gpt-4o"] * 2
    assert real.cost_report().total.input_tokens == sum(usage.input_tokens for usage in server.usages)
    assert [call.messages for call in replay.tasks[1].calls] == [call.messages for call in real.tasks[1].calls]
    assert unknown_text(rehearsal) == unknown_text(real) == []
    assert [(source, target) for source, target, *_ in real.graph.edges] == [(0, 1)]


@from_1_15_55
def test_the_warning_near_max_iter_is_crewais_wording(wire):
    crew = crew_of(task("a", agent(llm=wire.llm(), tools=[lookup_tool()], max_iter=12)))
    run = crewviz.rehearse(crew, tool_calls=12)
    assert any("step(s) left" in message["content"] for message in run.calls[-1].messages)
    assert unknown_text(run) == []


@from_1_15_55
def test_a_lone_agents_knowledge_files_and_guardrail_have_their_origins(tmp_path):
    from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource

    files = pytest.importorskip("crewai_files")
    (tmp_path / "tides.txt").write_text("High tide is at six.")
    verdicts = [(False, "Name the harbour."), (True, "At six, in Hull.")]
    with ProviderWire() as server, crewviz.recording() as runs:
        server.answer = lambda request: (
            "At six." if server.requests else tool_call("search_knowledge", queries=["tide"])
        )
        sources = [StringKnowledgeSource(content="High tide is at six.")]
        clerk = agent(llm=server.llm("chat"), knowledge_sources=sources, guardrail=lambda output: verdicts.pop(0))
        clerk.kickoff("When is high tide?", input_files={"table": files.TextFile(source=tmp_path / "tides.txt")})
    [run] = runs
    origins = {segment.text.strip(): segment.kind for segment in run.calls[-1].segments}
    assert origins["Found knowledge:\nHigh tide is at six."] == "knowledge"
    assert origins["Name the harbour."] == "feedback"
    assert [kind for text, kind in origins.items() if "tides.txt" in text] == ["task"]
    assert unknown_text(run) == []


AGENT_PROJECTS = {
    "src/helper/agent.py": "from crewai import Agent\nfrom .words import GOAL\nopen('loaded.txt', 'w').close()\n"
    "agent = Agent(role='Clerk', goal=GOAL, backstory='Neat.', llm='openai/gpt-4o-mini')\n",
    "agent.yaml": "role: Clerk\ngoal: Know the tides\nbackstory: Neat.\nllm: openai/gpt-4o-mini\n",
}


@has_conversations
@pytest.mark.usefixtures("wire_is_openai")
@pytest.mark.parametrize("file", AGENT_PROJECTS)
def test_a_project_of_one_agent_shows_its_first_turn_as_it_is_sent(wire, tmp_path, file):
    root = tmp_path / "helper"
    (root / "src/helper").mkdir(parents=True)
    (root / "src/helper/words.py").write_text("GOAL = 'Know the tides'\n")
    (root / "pyproject.toml").write_text('[project]\nname = "helper"\n\n[tool.crewai]\ntype = "agent"\n')
    (root / file).write_text(AGENT_PROJECTS[file])
    assert "‹message›" in crewviz.rehearse(root).calls[0].messages[-1]["content"]
    rehearsal = crewviz.rehearse(root, {"message": "When is high tide?"})
    assert wire.requests == [] and not (root / "loaded.txt").exists()
    real = crewviz.record(root, {"message": "When is high tide?"})
    assert [call.messages for call in rehearsal.calls] == [request["messages"] for request in wire.requests]
    assert [call.messages for call in real.calls] == [call.messages for call in rehearsal.calls]
    assert unknown_text(real) == []
