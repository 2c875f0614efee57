"""Which earlier outputs a task shows that it needs, so that a cure cuts only the others."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import pairwise

from crewviz.analysis.attribution.state.passages import Passage, joined
from crewviz.analysis.checks.checked_run import CheckedRun
from crewviz.analysis.forecast.rewiring import step_before

_RUN_OF_WORDS = 5
_STEM = 6
_FIGURE = re.compile(r"\d{3}")
_ASKS_FOR_ALL = re.compile(
    r" (all|every|everything)( of| from)?( the)? (previous|earlier|prior|preceding|above|so far) "
)
_WORDS_FOR_A_TASK = ("task", "step", "stage", "phase", "results", "findings", "output")


class Needs:
    """It reads the whole crew when first asked, so a check makes one for all its findings."""

    def __init__(self, crew: CheckedRun) -> None:
        self._crew = crew

    def of(self, position: int) -> dict[int, str]:
        """The tasks to keep in its context, in order, each with the reason."""
        crew, task = self._crew, self._crew.tasks[position]
        step = step_before(crew.outline.tasks, position)
        kept = dict.fromkeys(step, "the step before")
        written = Passage(f"{task.description}\n{task.expected_output}")
        text, asks_for_all, own = _stems(written.words), _ASKS_FOR_ALL.search(written.joined), self._mentions[position]
        for source in range(task.crew_start, step.start):
            if asks_for_all or any(phrase in text and phrase not in own for phrase in self._mentions[source]):
                kept[source] = "its text asks for that"
            elif self._first_readers.get(source) == position:
                kept[source] = "nothing has read that yet"
        for holders in self._holders_of_its_words(position):
            if kept.keys().isdisjoint(holders):
                kept[holders[0]] = "its answer reuses words from there"
        return dict(sorted(kept.items()))

    @cached_property
    def _mentions(self) -> dict[int, set[str]]:
        tasks = self._crew.tasks
        workloads = Counter(task.agent for task in tasks.values())
        return {at: self._ways_to_name(at, by_role=workloads[task.agent] == 1) for at, task in tasks.items()}

    def _ways_to_name(self, position: int, *, by_role: bool) -> set[str]:
        task = self._crew.tasks[position]
        words = [word for word in Passage(task.name).words if word != "task"]
        if task.named:
            # A lone letter or number turns up in any text.
            is_telling = any(not word.isdigit() and (len(word) > 2 or not word.isalpha()) for word in words)
            phrases = [words if is_telling else ["task", *words]]
            phrases += [list(pair) for pair in pairwise(words) if min(map(len, pair)) > 3]
        else:
            phrases = [[*words[:1], word] for word in _WORDS_FOR_A_TASK] if words else []
        if position == task.crew_start:
            phrases += [["first", word] for word in _WORDS_FOR_A_TASK[:4]]
        if by_role:
            phrases.append(Passage(self._crew.outline.role_of(position)).words)
        return {_stems(phrase) for phrase in phrases if phrase}

    @cached_property
    def _first_readers(self) -> dict[object, int]:
        readers = reversed(self._crew.sources.items())
        return {source: position for position, sources in readers for source in sources}

    def _holders_of_its_words(self, position: int) -> list[list[int]]:
        """For each phrase or figure of a recorded answer that only its context held: the tasks that had said it."""
        trace = self._crew.trace
        if trace.origin != "recording":
            return []
        segments = (segment for call in trace.tasks[position].calls[:1] for segment in call.segments)
        own = {each for segment in segments if segment.kind != "context" for each in _phrases(segment.text)}
        said = (self._sayers[each] for each in _phrases(trace.tasks[position].output or "") if each not in own)
        before = range(self._crew.tasks[position].crew_start, position)
        return [earlier for sayers in said if (earlier := [task for task in sayers if task in before])]

    @cached_property
    def _sayers(self) -> dict[str, list[int]]:
        sayers: dict[str, list[int]] = defaultdict(list)
        for position, run in self._crew.runs.items():
            for phrase in _phrases(run.output or ""):
                sayers[phrase].append(position)
        return sayers


def _stems(words: list[str]) -> str:
    """So that "the financial analyst" names `financial_analysis`."""
    return joined([word[:_STEM] if word.isalpha() else word for word in words])


def _phrases(text: str) -> dict[str, None]:
    words = Passage(text).words
    runs = (" ".join(words[at : at + _RUN_OF_WORDS]) for at in range(len(words) - _RUN_OF_WORDS + 1))
    return dict.fromkeys([*runs, *filter(_FIGURE.search, words)])
