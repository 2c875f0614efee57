"""A rehearsal's memory, against the LanceDB store that it stands in for."""

import asyncio
import random
from datetime import datetime

import crewai
import pytest
from crewai.flow.flow import Flow, start

import crewviz
from crewviz.engine.rehearsal.embedder import embed
from tests.support.building import chain
from tests.support.versions import is_before

pytestmark = pytest.mark.skipif(not hasattr(crewai, "Memory"), reason="the older memory is switched off")

SCOPES = ["/", "/tides", "/tides/north", "/tides/north/rock", "/tidesmen", "/Tides", "/birds/gulls"]
# Older versions list nothing under a scope that lacks its first slash.
ASKED = [*SCOPES, "/tides/", "/absent", *([] if is_before("1.15.44") else ["tides"])]
WORDS = ["high", "low", "tide", "noon", "dusk", "gull", "tern", "north", "rock", "ferry", "gate", "code"]


def test_a_flow_with_memory_is_rehearsed_without_lancedb_which_a_fork_cannot_use(wire, wire_is_openai, monkeypatch):
    import lancedb

    class Remembering(Flow):
        @start()
        def work(self):
            chain(2, wire.llm(), memory=True).kickoff()

    def refuse(*args, **kwargs):
        raise AssertionError("LanceDB was opened")

    Remembering()  # It opens LanceDB in this process, which starts the threads that a fork then lacks.
    monkeypatch.setattr(lancedb, "connect", refuse)
    run = crewviz.rehearse(Remembering)
    assert run.tasks[1].recalls and wire.requests == []


def test_a_step_that_hangs_in_lancedb_is_told_to_pass_a_path(monkeypatch):
    from lancedb.background_loop import LOOP

    class Searching(Flow):
        @start()
        def search(self):
            LOOP.run(asyncio.Event().wait())  # Some versions hang by themselves, and others only now and then.

    monkeypatch.setenv("CREWVIZ_PATIENCE", "3")
    with pytest.raises(crewviz.CrewvizError, match=r"in LanceDB, which is not safe in a fork.*the path of the project"):
        crewviz.rehearse(Searching)


def use_at_random(memory, seed):
    """Write to a memory and read from it in every public way, and return all that was read."""
    chance, read = random.Random(seed), []

    def some(choices):
        return chance.choice([None, None, chance.choice(choices)])

    def told(record):
        return record.content, record.scope, record.categories, record.metadata, record.source, record.private

    for text in ("The first record sizes the table.", " "):  # Blank text gets no vector.
        memory.remember(text, scope="/tides", categories=["sea"], importance=0.5)
    for turn in range(30):
        scope, text = some(ASKED), f"{' '.join(chance.sample(WORDS, 4))} {turn}"
        categories, metadata = some([["sea"], ["sea", "sky"], ["land"]]), some([{"day": 1}, {"day": 2}])
        record = memory.remember(
            text,
            scope=chance.choice(SCOPES),
            categories=chance.sample(["sea", "sky", "land"], chance.randint(1, 2)),
            metadata={"day": chance.randint(1, 2), "pair": (1, 2)},
            importance=0.5,
            source=some(["log"]),
        )
        match chance.randrange(12):
            case 0:
                read.append(memory.forget(scope=scope, categories=categories, metadata_filter=metadata))
            case 1:
                read.append(memory.forget(record_ids=[record.id]))
            case 2:
                day = datetime(chance.choice([2000, 2200]), 1, 1)
                read.append(memory.forget(scope=scope, categories=categories, older_than=day))
            case 3:
                memory.reset(scope)
            case 4 | 5:
                read.append(told(memory.update(record.id, content=f"{text} again", scope=chance.choice(SCOPES))))
        query, limit = " ".join(chance.sample(WORDS, 3)), chance.randint(1, 4)
        matches = memory.recall(query, scope=scope, categories=categories, limit=limit, depth="shallow")
        read += [
            [(told(each.record), f"{each.score:.2f}") for each in matches],
            [told(each) for each in memory.list_records(scope, offset=1)],
            (memory.list_scopes(scope), memory.list_categories(scope), memory.info(scope).categories),
            memory.tree(scope),
        ]
    return [repr(each) for each in read]


@pytest.mark.parametrize("seed", range(2))
def test_the_temporary_store_answers_as_the_real_one_does(wire, tmp_path, seed):
    def memory(folder):
        # No two records are merged, and age does not count, so neither a model nor the clock has a say.
        settings = {"consolidation_threshold": 1.0, "recency_weight": 0.0}
        return crewai.Memory(llm=wire.llm(), embedder=embed, storage=str(tmp_path / folder), **settings)

    rehearsed, read = memory("rehearsed"), []
    crew = chain(1, wire.llm(), task_callback=lambda output: read.extend(use_at_random(rehearsed, seed)))
    crewviz.rehearse(crew, run_callbacks=True)
    assert rehearsed.list_records() == []
    assert read == use_at_random(memory("real"), seed)
