"""Seeded crews with planted needs, and a noisy loopback model that has them. `python -m` it to measure a trial's rates.

Each task but the last states a fact. A task repeats each fact that it needs in most answers, and any other that it is
sent in a few. A twin states the same fact as another task.
"""

import random
import re
import sys
from collections import Counter
from dataclasses import dataclass

import crewviz
from tests.support.building import agent, crew_of, task
from tests.support.wire import Wire, prompt_of

NEEDED_SHARE, STRAY_SHARE = 0.85, 0.1
_WORDS = [
    "tide",
    "kelp",
    "gull",
    "dune",
    "reef",
    "foam",
    "sand",
    "crab",
    "shell",
    "wave",
    "cove",
    "pier",
    "mast",
    "net",
    "rope",
    "boat",
    "salt",
    "fog",
    "bay",
    "rock",
]


@dataclass
class Planted:
    facts: list[str]
    """Each task's own."""
    needs: list[set[str]]

    @classmethod
    def seeded(cls, seed):
        rng, facts, needs = random.Random(seed), [], []
        for position in range(rng.randint(3, 5)):
            needs.append({fact for fact in dict.fromkeys(facts) if rng.random() < 0.4})
            is_twin = position and rng.random() < 0.25
            name = "Z" + "".join(rng.choices("aeioubdkmrv", k=7))
            facts.append(rng.choice(facts) if is_twin else rng.choice([str(rng.randrange(10_000, 99_999)), name]))
        return cls(facts, needs)

    def crew(self, llm):
        worker = agent(llm=llm)
        return crew_of(*(task(name, worker) for name in "abcde"[: len(self.facts)]))

    def model(self, seed):
        rng = random.Random(seed)

        def answer(request):
            prompt = prompt_of(request)
            position = "abcde".index(re.search(r"Do the (\w) job", prompt)[1])
            sent = [fact for fact in dict.fromkeys(self.facts[:position]) if fact in prompt]
            shares = {fact: NEEDED_SHARE if fact in self.needs[position] else STRAY_SHARE for fact in sent}
            words = [self.facts[position], *(fact for fact in sent if rng.random() < shares[fact])]
            words += rng.choices(_WORDS, k=rng.randint(10, 30))
            rng.shuffle(words)
            return f"We saw {' '.join(words)}."

        return answer

    def score(self, kept_by):
        """Count the needed facts that a wiring loses, and the idle edges that it cuts.

        A task passes on its own fact, and those that it needs and still gets. A stray echo cannot be relied on.
        """
        counts, passed_on = Counter(), [{self.facts[0]}]
        for position in range(1, len(self.facts)):
            kept, wanted = set(kept_by(position)), self.needs[position] - {self.facts[position]}
            gets = set().union(*(passed_on[at] for at in kept))
            passed_on.append({self.facts[position]} | wanted & gets)
            holders = [{at for at in range(position) if fact in {self.facts[at], *self.needs[at]}} for fact in wanted]
            idle = set(range(position)).difference(*holders)
            counts.update(edges=position, needs=len(wanted), idle=len(idle), idle_cut=len(idle - kept))
            counts.update(twins=sum(len(each) > 1 for each in holders), lost=len(wanted - gets))
        return counts


def measure(wire, seeds):
    """Return the counts for the trial's cuts, and for cutting whatever one recorded answer does not repeat."""
    tried, reused = Counter(), Counter()
    for seed in seeds:
        planted = Planted.seeded(seed)
        wire.answer, llm = planted.model(seed), wire.llm()
        run = crewviz.record(planted.crew(llm))
        trial = crewviz.trial(run, llm=llm, max_calls=1000, progress=False)
        wiring, rows = trial.change.get("context", {}), run.reuse()
        counts = planted.score(lambda at: wiring.get(at, range(at)))  # noqa: B023
        if counts["lost"]:
            print(f"seed {seed} lost a need", planted, [each.output for each in run.tasks], trial, sep="\n", flush=True)
        tried += counts + Counter(calls=trial.calls)
        reused += planted.score(lambda at: [row.source for row in rows if row.task == at and row.used])  # noqa: B023
    return tried, reused


if __name__ == "__main__":
    import tests.conftest  # noqa: F401 - It switches CrewAI's own traffic off.

    tried, reused = measure(Wire(), range(int(sys.argv[1])))
    print(f"{tried['edges']} edges, {tried['needs']} needs, {tried['twins']} of them held by several sources.")
    for name, counts in (("trial", tried), ("reuse alone", reused)):
        print(
            f"{name}: {counts['lost']} needs lost, {counts['idle_cut']} of {counts['idle']} idle edges cut "
            f"({counts['idle_cut'] / counts['idle']:.1%}), {counts['calls'] / counts['edges']:.1f} calls an edge"
        )
    sys.exit(bool(tried["lost"] or tried["idle_cut"] < 0.9 * tried["idle"]))
