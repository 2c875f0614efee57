"""Reads which earlier tasks and coworkers a task's own text speaks of. The phrases are English."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property
from itertools import chain, pairwise

from crewviz.analysis.checks.checked_run import CheckedRun
from crewviz.analysis.forecast.rewiring import covered_by
from crewviz.analysis.matching.words import WordSequence, as_phrase

_STEM = 6
_WORDS_FOR_A_TASK = ("task", "step", "stage", "phase", "results", "findings", "output")
_EARLIER = "(?:previous|earlier|prior|preceding|foregoing)"
_ASKS_FOR_ALL = re.compile(
    rf" (?:{_EARLIER}(?! (?:task|step|agent|stage|phase|output|result|answer) )|previously|above|so far|everything"
    r"|(?:all|both|every|each|other)(?: \w+){0,3} (?:tasks?|steps?|agents?|outputs?|results|findings|analyses|insights"
    r"|information|research|reports|sections|inputs)|compile|consolidate|synthesi[sz]e|combine|aggregate) "
)
_ASKS_FOR_THE_LAST = re.compile(rf" (?:from|of|by|in|on) the {_EARLIER} (?:tasks?|steps?|agents?) ")
# A task whose name starts with one of these makes a thing of that name, and one that starts with a verb makes the rest.
_WORK_BY_VERB = {
    **{word: word for word in ("research", "draft", "outline", "plan", "review", "analysis", "summary")},
    **dict.fromkeys(("analyse", "analyze"), "analysis"),
    **dict.fromkeys(("summarise", "summarize"), "summary"),
}
_MAKES = ("write", "create", "generate", "draft", "build", "make", "produce", "develop", "prepare")
_POINTS_BACK = rf"(?:the|this|that)(?: (?:{_EARLIER}|above|provided|given|initial|completed|first))?"
_NOT_THE_WORK = (
    "(?:topics?|questions?|papers?|areas?|fields?|subjects?|process|tools?|team|goals?|objectives?|phase|scope)"
)
_HANDS_OVER = re.compile(
    r" (?:ask|have|get|let|tell|instruct|consult|involve|(?:work|coordinate|check) with)(?: the| your)?$"
)
_DELEGATES = re.compile(r" (?:delegat|assign)\w* (?:.* )?to(?: the| your)?$")


class Mentions:
    """The ways in which the tasks of a crew speak of each other."""

    def __init__(self, crew: CheckedRun) -> None:
        self._crew = crew
        self._workloads = Counter(task.assignee or task.agent for task in crew.tasks.values())

    def may_ask_for(self, position: int) -> list[int]:
        """Return every earlier task that this task's text could be asking for. It errs towards too many."""
        task = self._crew.tasks[position]
        written = WordSequence(f"{task.description}\n{task.expected_output}")
        earlier = range(task.crew_start, position)
        if _ASKS_FOR_ALL.search(written.as_phrase):
            return list(earlier)
        text, own = _stems(written.words), self._loose_names[position]
        return [at for at in earlier if any(name in text and name not in own for name in self._loose_names[at])]

    def surely_asks_for(self, position: int) -> dict[int, str]:
        """Return the earlier tasks whose work this task's description names, each with the words that name it.

        It errs towards too few. Words that could also mean the task's own work, or work that it receives, do not count.
        """
        task = self._crew.tasks[position]
        text = WordSequence(task.description).as_phrase
        reaching = (covered_by(self._crew.outline.tasks, source) for source in self._crew.sources[position])
        has = [position, *(source for source in chain.from_iterable(reaching) if isinstance(source, int))]
        taken = {word for at in has for work in self._works[at] for word in work.split()}
        taken |= {word for name in task.placeholders for word in WordSequence(name).words}
        asked: dict[int, str] = {}
        # Where several tasks make a thing of one name, the latest is meant.
        for source in reversed(range(task.crew_start, position)):
            works = [work for work in self._works[source] if not taken.issuperset(work.split())]
            phrases = [rf"{_POINTS_BACK} {work}(?! {_NOT_THE_WORK} )" for work in works]
            if source not in has and (role := self._sole_role(source)):
                phrases += [f"(?:from|by) the {role}", f"the {role} s"]
            for found in re.finditer(rf"(?<= )(?:{'|'.join(phrases)})(?= )", text) if phrases else ():
                if text[: found.start()].rstrip().rpartition(" ")[2] not in _MAKES:
                    asked.setdefault(source, re.sub(" s$", "'s", found[0]))
                    taken |= {word for work in works for word in work.split()}
        if len(has) == 1 and position > task.crew_start and (last := _ASKS_FOR_THE_LAST.search(text)):
            asked.setdefault(position - 1, last[0].strip().partition(" ")[2])
        return dict(sorted(asked.items()))

    @cached_property
    def _works(self) -> dict[int, list[str]]:
        """For each task, what its answer would be called: "research" for `research_task`, or `research_the_market`."""
        works: dict[int, list[str]] = {}
        for position, task in self._crew.tasks.items():
            words = [word for word in WordSequence(task.name).words if word not in ("task", "the", "a", "an")]
            names = [_WORK_BY_VERB.get(word, "") for word in (words[:1] + words[-1:] if task.named else words[:1])]
            if task.named and words:
                names.append(" ".join(words[words[0] in _MAKES and len(words) > 1 :]))
            # A lone letter or number turns up in any text.
            works[position] = [name for name in dict.fromkeys(names) if len(name) > 2]
        return works

    @cached_property
    def _loose_names(self) -> dict[int, set[str]]:
        """For each task, the stemmed phrases that may refer to it: by its name, its work, its place or its agent."""
        names = {}
        for position, task in self._crew.tasks.items():
            words = [word for word in WordSequence(task.name).words if word != "task"]
            if task.named:
                is_telling = any(not word.isdigit() and (len(word) > 2 or not word.isalpha()) for word in words)
                phrases = [words if is_telling else ["task", *words]]
                phrases += [list(pair) for pair in pairwise(words) if min(map(len, pair)) > 3]
            else:
                phrases = [[*words[:1], word] for word in _WORDS_FOR_A_TASK] if words else []
            if position == task.crew_start:
                phrases += [["first", word] for word in _WORDS_FOR_A_TASK[:4]]
            phrases += [text.split() for text in (*self._works[position], self._sole_role(position))]
            names[position] = {_stems(phrase) for phrase in phrases if phrase}
        return names

    def _sole_role(self, position: int) -> str:
        """Return the role of a task's agent in lower case, or "" if that agent has other tasks too."""
        task = self._crew.tasks[position]
        is_sole = self._workloads[task.assignee or task.agent] == 1
        return " ".join(WordSequence(task.assignee or self._crew.outline.role_of(position)).words) if is_sole else ""


def gives_work_to(text: str, role: str) -> bool:
    """Return whether a text asks for work to be handed to the agent with this role, as in "have the Plumber fix it"."""
    name = WordSequence(role).as_phrase
    for sentence in re.split(r"[.!?](?:\s|$)", text) if name.strip() else ():
        *befores, _ = WordSequence(sentence).as_phrase.replace(f"{name}s ", " ").split(name)
        if any(_HANDS_OVER.search(before) or _DELEGATES.search(before) for before in befores):
            return True
    return False


def _stems(words: list[str]) -> str:
    """Return the words cut to their stems, so that "the financial analyst" matches `financial_analysis`."""
    return as_phrase([word[:_STEM] if word.isalpha() else word for word in words])
