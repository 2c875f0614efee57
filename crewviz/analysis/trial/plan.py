"""Chooses what a trial tries: which sources, in which order, and on which of the recorded requests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

from crewviz.analysis.matching.details import Details
from crewviz.analysis.reuse import Answer, EdgeKey, Source, edge_key, has_real_answer, read_answers, sources_in
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.task_kinds import TaskKind, task_kinds
from crewviz.analysis.tool_use import largest_result
from crewviz.analysis.trial.requests import Request, context_of, first_attempt, with_context, without_state

# Each is read again to see whether it needs a source in a way that the typical run does not.
_MOST_RUNS_SEARCHED = 30
_MOST_ROUNDS_BETWEEN = 3
# An answer is about as unlike as the least alike if it falls short of that by less than this share.
_AS_UNLIKE = 0.1


class Case(NamedTuple):
    """One request, of one task, of one run of the batch."""

    run: int
    position: int
    call: int


@dataclass(frozen=True)
class Edge:
    """One earlier task's text in one task's prompts, with the requests on which to try doing without it."""

    key: EdgeKey
    task: int
    source: Source
    tokens: int
    is_doubtful: bool
    """Whether some run's answer repeats nothing from it."""
    cases: tuple[Case, ...]


class Planner:
    """The maker of the requests for a trial on one crew's runs."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.typical = batch.traces[batch.typical]
        self._answers: dict[int, dict[int, Answer]] = {}
        self._least_alike = cache(self._find_least_alike)

    def edges(self) -> list[Edge]:
        """Return the edges of the typical run: the doubtful ones first, and among those the dearest."""
        tally, edges = self.batch.tally, {}
        kinds = task_kinds(self.typical)
        for use in self.batch.reuse[self.batch.typical].uses:
            key = edge_key(kinds, use.task, use.source)
            if use.source.kind in ("context", "state") and use.source.node is not None and key not in edges:
                tokens, is_doubtful = round(tally.tokens[key] / tally.sent[key]), tally.used[key] < tally.sent[key]
                edges[key] = Edge(key, use.task, use.source, tokens, is_doubtful, self.cases_for(use.task, [key]))
        return sorted(edges.values(), key=lambda edge: (tally.used[edge.key] / tally.sent[edge.key], -edge.tokens))

    def cases_for(self, position: int, keys: Sequence[EdgeKey]) -> tuple[Case, ...]:
        """Return the requests to try for a task of the typical run, where these sources are in question.

        They are its first and its last, and a few between whose tool calls draw on such a source. The same are taken
        from a run that leans on the source more than the typical one does, or else whose answer is least like it.
        """
        others = list(filter(None, (self._witness(position, key) for key in keys))) or self._least_alike(position)
        cases = []
        for run, at in dict.fromkeys([(self.batch.typical, position), *others]):
            attempt = first_attempt(self.batch.traces[run], at)
            between = (number for number in attempt[1:-1] if self._draws_on(Case(run, at, number), keys))
            numbers = {*attempt[:1], *attempt[-1:], *islice(between, _MOST_ROUNDS_BETWEEN)}
            cases += [Case(run, at, number) for number in sorted(numbers)]
        return tuple(cases)

    def largest_result_of(self, position: int) -> tuple[Case, ...]:
        """Return a task's last request in the run where it got its largest tool result, which a limit cuts most."""
        visits = [
            (result.tokens, run, at)
            for run, at in self._visits(position)
            if (result := largest_result(self.batch.traces[run].tasks[at].calls))
        ]
        return tuple(Case(run, at, first_attempt(self.batch.traces[run], at)[-1]) for _, run, at in sorted(visits)[-1:])

    def request(self, case: Case) -> Request:
        trace = self.batch.traces[case.run]
        return Request(trace, case.position, trace.tasks[case.position].calls[case.call])

    def without(self, case: Case, keys: Sequence[EdgeKey]) -> Request:
        """Return a request without these sources."""
        request, kinds = self.request(case), task_kinds(self.batch.traces[case.run])
        nodes = [*range(len(kinds)), *(task.id for task in request.trace.outline.outside)]
        context, state = (
            {node for node in nodes if edge_key(kinds, case.position, Source(kind, node)) in keys}
            for kind in ("context", "state")
        )
        if context:
            request = with_context(request, [source for source in context_of(request) if source not in context])
        return without_state(request, state)

    def _visits(self, position: int) -> Iterator[tuple[int, int]]:
        """Yield the run and position of each real answer to a task of the typical run."""
        kind = task_kinds(self.typical)[position]
        for run, trace in enumerate(self.batch.traces):
            kinds = enumerate(task_kinds(trace))
            yield from ((run, at) for at, other in kinds if other == kind and has_real_answer(trace, at))

    def _find_least_alike(self, position: int) -> list[tuple[int, int]]:
        """Return the visit whose answer shares least with the typical one, if any differs. It may need other things.

        Of several that share about as little, the cheapest is taken: length alone makes an answer less alike.
        """
        typical = Details(self.typical.tasks[position].output or "").words

        def likeness(visit: tuple[int, int]) -> float:
            words = Details(self.batch.traces[visit[0]].tasks[visit[1]].output or "").words
            return len(words & typical) / len(words | typical) if words != typical else 1

        def tokens(visit: tuple[int, int]) -> int:
            return self.batch.spending[visit[0]].task_tokens[visit[1]]

        shared = {visit: likeness(visit) for visit in islice(self._visits(position), _MOST_RUNS_SEARCHED)}
        least = min(shared.values(), default=1)
        unlike = [visit for visit, share in shared.items() if share - least < _AS_UNLIKE * (1 - least)]
        return [min(unlike, key=tokens)] if unlike else []

    def _draws_on(self, case: Case, keys: Sequence[EdgeKey]) -> bool:
        """Return whether a reply repeats one of these sources, if only by a word that its task had not yet used."""
        trace, call = self.batch.traces[case.run], self.request(case).call
        kinds, sources = task_kinds(trace), sources_in(trace.tasks[case.position])
        wanted = {at for at, source in sources.items() if edge_key(kinds, case.position, source) in keys}
        theirs = Details("\n".join(each.text for each in call.segments if id(each) in wanted))
        own = Details("\n".join(each.text for each in call.segments if id(each) not in sources))
        new_words = Details(call.reply).words & theirs.words - own.words
        return bool(new_words or self._repeated(case.run, case.position, [case.call]).keys() & keys)

    def _witness(self, position: int, key: EdgeKey) -> tuple[int, int] | None:
        """Return the run and position that best show a need for a source, unless the typical run's task does."""
        best, most = None, self._reliance(self.batch.typical, position, key)
        for searched, visit in enumerate(self._visits_that_use(key)):
            if most == 2 or searched == _MOST_RUNS_SEARCHED:
                break
            if (reliance := self._reliance(*visit, key)) > most:
                best, most = visit, reliance
        return best

    def _visits_that_use(self, key: EdgeKey) -> Iterator[tuple[int, int]]:
        for run, reuse in enumerate(self.batch.reuse if self.batch.tally.used[key] else ()):
            kinds = task_kinds(self.batch.traces[run])
            used = (use for use in reuse.uses if use.is_used and edge_key(kinds, use.task, use.source) == key)
            yield from ((run, task) for task in dict.fromkeys(use.task for use in used))

    def _reliance(self, run: int, position: int, key: EdgeKey) -> int:
        """Return 2 if a task repeats what only this source holds, 1 if others hold it too, and otherwise 0."""
        repeated = self._repeated(run, position, first_attempt(self.batch.traces[run], position))
        own = repeated.pop(key, set())
        return 2 if own.difference(*repeated.values()) else int(bool(own))

    def _repeated(self, run: int, position: int, calls: Sequence[int]) -> dict[EdgeKey, set[TaskKind]]:
        """Return the details that the replies to some calls repeat, by source."""
        if run not in self._answers:
            self._answers[run] = read_answers(self.batch.traces[run])
        kinds, answer = task_kinds(self.batch.traces[run]), self._answers[run].get(position)
        repeated: dict[EdgeKey, set[TaskKind]] = {}
        for each in (repeat for number in calls if answer for repeat in answer.repeats(number)):
            repeated.setdefault(edge_key(kinds, position, each.source), set()).add(each.detail.key)
        return repeated
