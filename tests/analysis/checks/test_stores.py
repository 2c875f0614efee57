"""What a store keeps from earlier runs reaches a real run, and `check` says so."""

from crewai import Agent
from crewai.flow import Flow, persist, start
from crewai.flow.persistence import SQLiteFlowPersistence

from tests.support.bench import only, traps


def test_a_memory_store_with_records(bench, tmp_path):
    crew = bench.crew(bench.task("a"), memory=bench.memory(tmp_path))
    assert traps(crew) == []
    crew.kickoff()
    assert str(tmp_path) in only(crew, "stored-text", "note").message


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
