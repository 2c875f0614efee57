"""Finds which earlier outputs a prompt's context holds, from the text alone."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from crewviz.engine.plain_values import compact_json
from crewviz.importing.crew_tasks import CrewTask
from crewviz.importing.prompts import AFTER_CONTEXT, Statement
from crewviz.importing.wording import DIVIDER
from crewviz.model.capture import Upstream

_DISTINCTIVE = 12


class Context(NamedTuple):
    """A task's context, cut into outputs. An output that no earlier task is seen to have given has no source."""

    outputs: tuple[Upstream, ...]

    @property
    def text(self) -> str:
        return DIVIDER.join(output.text for output in self.outputs)


class Outputs:
    """The outputs of a crew's tasks so far. A trace may not hold one exactly, so each has the forms it could take."""

    def __init__(self) -> None:
        self.tasks: list[CrewTask] = []
        self.passed_on: list[str | None] = []
        """Each task's output: the trace's own, or else as a later prompt held it, or else its likeliest form."""
        self._writers: defaultdict[str, list[int]] = defaultdict(list)
        self._forms: list[list[str]] = []
        self._with_dividers: list[str] = []

    def add(self, task: CrewTask) -> None:
        forms = list(dict.fromkeys(_forms_of(task)))
        for form in forms:
            self._writers[form.rstrip()].append(len(self.tasks))
        self._with_dividers += (form for form in forms if DIVIDER.strip() in form)
        self.tasks.append(task)
        self._forms.append(forms)
        self.passed_on.append(next(iter(forms), None))

    def context_of(self, task: CrewTask) -> Context:
        """Return the context of the task that comes next."""
        statement = task.statement
        if statement is None or not statement.has_context or statement.rejection:
            return Context(())
        texts = list(self._stretches(statement, is_open_ended=_has_own_template(task)))
        candidates = [self._writers.get(text.rstrip()) or self._reworded_by(text) for text in texts]
        sources = self._all_in_order(texts, candidates) or self._likeliest(candidates, task)
        for text, source in zip(texts, sources, strict=True):
            if source is not None and self.tasks[source].known.output is None:
                self.passed_on[source] = text
        return Context(tuple(map(Upstream, texts, sources)))

    def _stretches(self, statement: Statement, *, is_open_ended: bool) -> Iterator[str]:
        """Cut the context at its dividers. A known output may itself hold one, or words that could end the context."""
        rest, cursor = statement.rest, 0
        while True:
            divider = rest.find(DIVIDER, cursor)
            is_known = divider >= 0 and rest[cursor:divider].rstrip() in self._writers
            forms = self._with_dividers if is_known else (form for forms in self._forms for form in forms)
            known = max((len(form) for form in forms if rest.startswith(form, cursor)), default=0)
            after = cursor + max(known, (divider - cursor) * is_known)
            divider = rest.find(DIVIDER, after)
            mark = AFTER_CONTEXT.search(rest, after, len(rest) if divider < 0 else divider + 2)
            if mark or divider < 0:
                # CrewAI trims a prompt's end, and an agent's own template goes on with no mark.
                end = mark.start() if mark else after if is_open_ended and known else len(rest)
                if is_trimmed := not mark and rest.endswith(DIVIDER.rstrip(), after):
                    end = len(rest) - len(DIVIDER.rstrip())
                yield from [rest[cursor:end], *[""] * is_trimmed]
                return
            yield rest[cursor:divider]
            cursor = divider + len(DIVIDER)

    def _reworded_by(self, text: str) -> list[int]:
        """Return the tasks whose answer this is after a callback's edit, or after its JSON was written anew."""
        value = _json_object(text)
        return [
            position
            for position, forms in enumerate(self._forms)
            for form in forms
            # CrewAI fills in `{tools}` and `{tool_names}` last, even inside an output.
            if (len(start := form.partition("{tool")[0].rstrip()) >= _DISTINCTIVE and start in text)
            or (value and (said := _json_object(form)) and all(value.get(key) == said[key] for key in said))
        ]

    def _all_in_order(self, texts: Sequence[str], candidates: Sequence[list[int]]) -> list[int | None]:
        """Return every earlier task, if the context can be their outputs in order. That is what CrewAI does unasked."""
        if len(texts) != len(self.tasks):
            return []
        # A callback may have emptied an output that the trace does not hold.
        fits = (
            at in found or (self.tasks[at].known.output is None and not texts[at].strip())
            for at, found in enumerate(candidates)
        )
        return list(range(len(texts))) if all(fits) else []

    def _likeliest(self, candidates: Sequence[list[int]], reader: CrewTask) -> list[int | None]:
        """Choose each output's task. Among tasks with equal outputs: one that is listed, then one not yet chosen."""
        listed = listed_by(reader)
        sources: list[int | None] = []
        for found in candidates:
            ranked = ((not is_among(self.tasks[at], listed), at in sources, at) for at in found)
            sources.append(min(ranked)[-1] if found else None)
        return sources


def listed_by(task: CrewTask) -> tuple[str, ...]:
    """Return the descriptions of the tasks that the trace says this one lists as context."""
    said = task.known.context or (task.written and task.written.context)
    return said if isinstance(said, tuple) else ()


def is_among(task: CrewTask, descriptions: Sequence[str]) -> bool:
    return task.description in descriptions or (task.written is not None and task.written.description in descriptions)


def _has_own_template(task: CrewTask) -> bool:
    return any(request.prompt.agent and request.prompt.agent.system_template for request in task.own_work[:1])


def _forms_of(task: CrewTask) -> Iterator[str]:
    """Yield the texts that a task may have passed on, likeliest first."""
    if task.known.output is not None:
        yield task.known.output
        return
    answers = [each.reply for each in task.requests if each.is_own_work or each.prompt.activity == "conversion"]
    if task.error or not answers:
        return
    answer = answers[-1].rpartition("Final Answer:")[2].strip() if "Final Answer:" in answers[-1] else answers[-1]
    has_model = bool(task.statement and task.statement.schema)
    if has_model and (value := _json_object(answer)):
        yield from (compact_json(value), answer)
    yield from filter(None, [task.known.printed, answer])


def _json_object(text: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith("{"):
            return dict(json.loads(text))
    return {}
