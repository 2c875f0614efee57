"""Which earlier outputs a task shows that it needs, so that a cure cuts only the others."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import pairwise

from crewviz.analysis.attribution.state.words import WordSequence, as_phrase
from crewviz.analysis.checks.checked_run import CheckedRun
from crewviz.analysis.forecast.rewiring import step_before

_RUN_OF_WORDS = 5
_STEM = 6
_FIGURE = re.compile(r"\d{3}")
_ASKS_FOR_ALL = re.compile(
    r" (all|every|everything)( of| from)?( the)? (previous|earlier|prior|preceding|above|so far) "
)
_WORDS_FOR_A_TASK = ("task", "step", "stage", "phase", "results", "findings", "output")


class ContextNeeds:
    """An estimate of which earlier outputs each task needs.

    The first use reads the whole crew, so a check makes one for all its findings.
    """

    def __init__(self, crew: CheckedRun) -> None:
        self._crew = crew

    def of(self, position: int) -> dict[int, str]:
        """Return the earlier tasks to keep in this task's context, in order, each with the reason."""
        crew, task = self._crew, self._crew.tasks[position]
        step = step_before(crew.outline.tasks, position)
        kept = dict.fromkeys(step, "the step before")
        written = WordSequence(f"{task.description}\n{task.expected_output}")
        text, asks_for_all, own = (
            _stems(written.words),
            _ASKS_FOR_ALL.search(written.as_phrase),
            self._mentions[position],
        )
        for source in range(task.crew_start, step.start):
            if asks_for_all or any(phrase in text and phrase not in own for phrase in self._mentions[source]):
                kept[source] = "its text asks for that"
            elif self._first_readers.get(source) == position:
                kept[source] = "nothing has read that yet"
        for holders in self._sources_of_reused_phrases(position):
            if kept.keys().isdisjoint(holders):
                kept[holders[0]] = "its answer reuses words from there"
        return dict(sorted(kept.items()))

    @cached_property
    def _mentions(self) -> dict[int, set[str]]:
        """The stemmed phrases by which another task's text could refer to each task."""
        tasks = self._crew.tasks
        workloads = Counter(task.agent for task in tasks.values())
        return {at: self._ways_to_name(at, by_role=workloads[task.agent] == 1) for at, task in tasks.items()}

    def _ways_to_name(self, position: int, *, by_role: bool) -> set[str]:
        """Return the stemmed phrases that refer to a task: by its name, by its place or by its agent's role."""
        task = self._crew.tasks[position]
        words = [word for word in WordSequence(task.name).words if word != "task"]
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
            phrases.append(WordSequence(self._crew.outline.role_of(position)).words)
        return {_stems(phrase) for phrase in phrases if phrase}

    @cached_property
    def _first_readers(self) -> dict[object, int]:
        """The first task that gets each output as context."""
        readers = reversed(self._crew.sources.items())
        return {source: position for position, sources in readers for source in sources}

    def _sources_of_reused_phrases(self, position: int) -> list[list[int]]:
        """Return, for each phrase that a recorded answer took from its context, the earlier tasks that wrote it."""
        trace = self._crew.trace
        if trace.origin != "recording":
            return []
        segments = (segment for call in trace.tasks[position].calls[:1] for segment in call.segments)
        own = {each for segment in segments if segment.kind != "context" for each in _phrases(segment.text)}
        said = (
            self._writers_by_phrase[each] for each in _phrases(trace.tasks[position].output or "") if each not in own
        )
        before = range(self._crew.tasks[position].crew_start, position)
        return [earlier for writers in said if (earlier := [task for task in writers if task in before])]

    @cached_property
    def _writers_by_phrase(self) -> dict[str, list[int]]:
        """The tasks whose outputs hold each phrase or figure."""
        writers: dict[str, list[int]] = defaultdict(list)
        for position, run in self._crew.runs.items():
            for phrase in _phrases(run.output or ""):
                writers[phrase].append(position)
        return writers


def _stems(words: list[str]) -> str:
    """Return the words cut to their stems, so that "the financial analyst" matches `financial_analysis`."""
    return as_phrase([word[:_STEM] if word.isalpha() else word for word in words])


def _phrases(text: str) -> dict[str, None]:
    """Return the five-word phrases and the figures of a text, in order and without repeats."""
    words = WordSequence(text).words
    runs = (" ".join(words[at : at + _RUN_OF_WORDS]) for at in range(len(words) - _RUN_OF_WORDS + 1))
    return dict.fromkeys([*runs, *filter(_FIGURE.search, words)])
