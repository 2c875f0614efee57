"""The trial of one given change: a rewiring, shorter tool results or another model, for each task that it touches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from crewviz.analysis.context_rule import context_sources
from crewviz.analysis.forecast.models import with_models
from crewviz.analysis.forecast.rewiring import plan_change
from crewviz.analysis.forecast.tool_results import with_results_cut
from crewviz.analysis.reuse import EdgeKey, Source, edge_key, has_real_answer
from crewviz.analysis.task_kinds import task_kinds
from crewviz.analysis.trial.judging import Judgement
from crewviz.analysis.trial.plan import Case, Planner
from crewviz.analysis.trial.requests import Request, context_of, with_context
from crewviz.analysis.trial.testing import Arm, Tester
from crewviz.analysis.wording import listing, quote
from crewviz.model.change import Change
from crewviz.model.errors import InputError
from crewviz.model.outline import NodeId
from crewviz.model.trial import Setting, TrialResult

_TESTABLE = ("context", "max_tool_result", "model")


class ChangeTrial:
    """A trial of one change. Each task is tried with all that the change does to it."""

    def __init__(self, planner: Planner, change: Change) -> None:
        if others := [f"`{name}`" for name in change.keywords if name not in _TESTABLE]:
            raise InputError(
                f"A trial cannot try {listing(others)}, which no recorded request shows. It can try `context`, "
                "`max_tool_result` and `model`. For the rest, make the edit, record again and `compare`."
            )
        self._planner, self._trace, self._change = planner, planner.typical, change
        self._kinds, old = task_kinds(self._trace), self._trace.outline.tasks
        new = [task.outline for task in plan_change(self._trace.outline, change)]
        self._wirings = {
            position: (list(before), list(after))
            for position in change.context
            if (before := context_sources(old, position)) != (after := context_sources(new, position))
        }
        self._tasks = sorted({*self._wirings, *change.max_tool_result, *change.model})
        if not self._tasks:
            raise InputError(
                "The change leaves every task as it is, so there is nothing to try. Check it with `what_if`."
            )
        for position, (before, _) in self._wirings.items():
            if not before:
                raise InputError(
                    f"{quote(old[position].name)} had no context, so there is no place in its recorded request to "
                    "add any. A trial tests cuts: make this edit, record again and `compare`."
                )

    def first_arms(self) -> Iterator[Arm]:
        """Yield the requests that will be sent if nothing is in doubt."""
        return (arm for position in self._tasks for arm in self._arms(position))

    def run(self, tester: Tester) -> tuple[list[TrialResult], list[Setting]]:
        """Test each task that the change touches, and return the results with the parts of the change that held."""
        results: list[TrialResult] = []
        settings: list[Setting] = []
        for position in sorted(self._tasks, key=lambda each: -self._trace.tasks[each].input_tokens):
            found = tester.test(self._arms(position))
            results += self._results(position, found)
            settings += self._settings(position) if found.verdict == "no difference" else ()
        return sorted(results, key=lambda each: each.task), sorted(settings, key=lambda each: each.task)

    def _removed(self, position: int) -> list[NodeId]:
        before, after = self._wirings.get(position, ((), ()))
        return [source for source in dict.fromkeys(before) if source not in after]

    def _keys(self, position: int) -> list[EdgeKey]:
        """Return the sources of a task that the change takes from."""
        keys = [edge_key(self._kinds, position, Source("context", source)) for source in self._removed(position)]
        if position in self._change.max_tool_result:
            sent = self._planner.batch.tally.sent
            keys += [key for key in sent if (key.task, key.kind) == (self._kinds[position], "tool_result")]
        return keys

    def _arms(self, position: int) -> list[Arm]:
        if not has_real_answer(self._trace, position):
            return []
        cases = self._planner.cases_for(position, self._keys(position))
        if position in self._change.max_tool_result:
            cases += self._planner.largest_result_of(position)
        arms = [(self._planner.request(case), self._changed(case, position)) for case in dict.fromkeys(cases)]
        return [*self._coworkers_arms(position), *arms] if position in self._change.model else arms

    def _coworkers_arms(self, position: int) -> Iterator[Arm]:
        """Yield the first and last request of each coworker that a task's new model would be given to as well."""
        model, moved = self._change.model[position], dict[tuple[int, str], list[Request]]()
        alone, together = (with_models(self._trace, each) for each in ({position: model}, self._change.model))
        for at, run in enumerate(self._trace.tasks):
            for call, new in zip(run.calls, (together if at == position else alone).tasks[at].calls, strict=True):
                if call.purpose == "delegation" and new.model != call.model and not call.error:
                    moved.setdefault((at, call.agent), []).append(Request(self._trace, at, call))
        for requests in moved.values():
            yield from ((each, replace(each, model=model)) for each in dict.fromkeys([requests[0], requests[-1]]))

    def _changed(self, case: Case, position: int) -> Request:
        """Return a recorded request after the change to the task at this position of the typical run."""
        request = self._planner.request(case)
        if limit := self._change.max_tool_result.get(position):
            shortened = with_results_cut(request.trace, {case.position: limit})
            request = replace(request, call=shortened.tasks[case.position].calls[case.call])
        if position in self._wirings and context_of(request):
            shift = case.position - position
            sources = [each + shift if isinstance(each, int) else each for each in self._wirings[position][1]]
            request = with_context(request, sources, are_listed=self._change.context[position] is not None)
        return replace(request, model=self._change.model.get(position))

    def _settings(self, position: int) -> Iterator[Setting]:
        if position in self._wirings:
            is_listed = self._change.context[position] is not None
            yield Setting("context", position, self._wirings[position][1] if is_listed else "all_prior")
        if position in self._change.max_tool_result:
            yield Setting("max_tool_result", position, self._change.max_tool_result[position])
        if position in self._change.model:
            yield Setting("model", position, self._change.model[position])

    def _results(self, position: int, found: Judgement) -> Iterator[TrialResult]:
        """Yield a row for each part of the change to one task. They were tried together, and share the evidence."""
        run = self._trace.tasks[position]
        parts: list[tuple[Literal["context", "order", "max_tool_result", "model"], NodeId | None, int]] = []
        texts: dict[NodeId | None, str] = {}
        for source in self._removed(position):
            sent = [
                each for call in run.calls for each in call.segments if (each.kind, each.source) == ("context", source)
            ]
            parts.append(("context", source, sum(each.tokens for each in sent)))
            texts[source] = sent[0].text.casefold() if sent else ""
        if position in self._wirings and not parts:
            parts.append(("order", None, 0))
        if limit := self._change.max_tool_result.get(position):
            shortened = with_results_cut(self._trace, {position: limit}).tasks[position]
            parts.append(("max_tool_result", None, run.input_tokens - shortened.input_tokens))
        if position in self._change.model:
            parts.append(("model", None, 0))
        holders = [source for source, text in texts.items() if any(each.casefold() in text for each in found.lost)]
        for kind, node, tokens in parts:
            own = found
            if holders and node not in holders:
                names = listing(quote(self._trace.outline.node_name(each or 0)) for each in holders)
                own = found._replace(verdict="unclear", lost=(), message=f"It was tried only with {names} cut too.")
            message = own.message + " It was tried with the task's other changes." * (len(parts) > 1 and own is found)
            yield TrialResult(
                *(position, node, own.verdict, own.lost, tokens, kind, message),
                *(own.verdict == "no difference", own.answers_with, own.answers_without),
            )
