"""What a store keeps from earlier runs reaches a real run, and `check` says so."""

import pytest
from crewai import Agent
from crewai.flow import Flow, persist, start
from crewai.flow.persistence import SQLiteFlowPersistence
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource

import crewviz
from tests.support.bench import _Embedder, only, traps


def test_a_memory_store_with_records(bench, tmp_path):
    crew = bench.crew(bench.task("a"), memory=bench.memory(tmp_path))
    assert traps(crew) == []
    crew.kickoff()
    assert str(tmp_path) in only(crew, "stored-text", "note").message


@pytest.mark.parametrize("owner", ["agent", "crew"])
def test_an_edited_knowledge_source_leaves_its_old_text(bench, owner, tmp_path, monkeypatch):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))
    embedder = {"provider": "custom", "config": {"embedding_callable": _Embedder}}

    def build(text):
        knowledge = {"knowledge_sources": [StringKnowledgeSource(content=text)], "embedder": embedder}
        clerk = bench.agent("Front desk\n", **knowledge if owner == "agent" else {})
        return bench.crew(bench.task("a", clerk), **knowledge if owner == "crew" else {})

    assert traps(crewviz.record(first := build("We open at 0645."))) == [] and traps(first) == []
    edited = build("We open at 0900.")
    assert "“We open at 0645.”" in only(edited, "stored-text", "note").message
    assert "0645" not in str(crewviz.rehearse(edited).tasks[0].first_prompt.messages)
    assert "“We open at 0645.”" in only(crewviz.record(edited), "stale-knowledge", "warning").message
    assert "0645" in bench.prompt("a")


def test_a_persisted_state_for_the_given_id(bench, tmp_path):
    llm = bench.llm()

    @persist(SQLiteFlowPersistence(str(tmp_path / "states.db")))
    class Diary(Flow):
        @start()
        def write(self):
            clerk = Agent(role="Clerk", goal="Help", backstory="Neat.", llm=llm)
            self.state["so_far"] = clerk.kickoff(f"Go on from: {self.state.get('so_far')}").raw

    Diary().kickoff({"id": "ann"})
    assert "“ann”" in only(Diary, "stored-text", "note", {"id": "ann"}).message
    assert traps(Diary, {"id": "bob"}) == [] and traps(Diary) == []
