"""Draws answers for a change until its verdict is settled, or no more can be had."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from crewviz.analysis.trial.echoes import outputs_without_echoes
from crewviz.analysis.trial.judging import MOST_ROUNDS, TOO_LITTLE, Judge, Judgement, Score
from crewviz.analysis.trial.requests import Request, with_outputs
from crewviz.analysis.wording import listing, quote
from crewviz.model.errors import InputError

Arm = tuple[Request, Request]
"""A recorded request, and the same after a change."""

_GRAVEST_FIRST = ("needed", "unclear", "no difference")
_UNTESTED = Judgement("unclear", "The trial stopped before it was tested.")


class Sampler(Protocol):
    """Whatever has the model's answers, and can get more."""

    def key(self, request: Request) -> str:
        """Return what is equal for requests that send the same thing to the same model."""

    def draw(self, wanted: Sequence[tuple[Request, int]]) -> bool:
        """Get up to so many answers in all to each request. Return False if the trial has had to stop."""

    def answers(self, request: Request) -> list[str]:
        """Return every answer to this request so far."""


class Tester:
    """The tester of changes, which shares the answers to each unchanged request among them."""

    def __init__(self, sampler: Sampler, samples: int, score_for: Callable[[Request], Score | None]) -> None:
        self._sampler, self._samples, self._score_for = sampler, samples, score_for

    def test(self, arms: Sequence[Arm]) -> Judgement:
        """Return the gravest verdict on one change, over all the requests that it is tried on."""
        found = []
        for control, changed in arms:
            if self._sampler.key(control) != self._sampler.key(changed):
                found.append(self._test_one(control, changed))
                if found[-1].verdict == "needed":
                    break
        if not found:
            return Judgement("unclear", "The change leaves its recorded requests as they were, so nothing was tried.")
        # Of equal verdicts, the last request's has the task's answers.
        return min(reversed(found), key=lambda each: _GRAVEST_FIRST.index(each.verdict))

    def _test_one(self, control: Request, changed: Request) -> Judgement:
        """Judge one request. If that rests on another task's repeating a fact, judge it too where that one does not."""
        found = self._judge(control, changed)
        if not found.twinned:
            return found
        has_stopped = False

        def sample(request: Request) -> list[str]:
            nonlocal has_stopped
            has_stopped |= not self._sampler.draw([(request, self._samples)])
            return self._sampler.answers(request)[: self._samples]

        outputs = outputs_without_echoes(changed, found.twinned, sample)
        if has_stopped:
            return _UNTESTED
        if not outputs:
            return found
        again = self._judge(with_outputs(control, outputs), with_outputs(changed, outputs))
        if again.verdict == "no difference" or again.message == TOO_LITTLE:
            return found
        names = listing(quote(control.trace.tasks[position].name) for position in outputs)
        return again._replace(message=f"{again.message} That is after another answer from {names}, which says less.")

    def _judge(self, control: Request, changed: Request) -> Judgement:
        if control.obstacle:
            return Judgement("unclear", control.obstacle)
        judge, step = Judge(control, changed, self._score_for(control)), self._samples
        wanted, judgement = (step, step), _UNTESTED
        while self._sampler.draw([(control, wanted[0]), (changed, wanted[1])]):
            # Only so many are read, so that a verdict does not depend on what was tested before it.
            with_it, without = self._sampler.answers(control)[: wanted[0]], self._sampler.answers(changed)[: wanted[1]]
            try:
                judgement = judge.judge(with_it, without, step)
            except InputError as error:  # The user's score failed.
                judgement = Judgement("unclear", str(error))
            judgement = judgement._replace(answers_with=tuple(with_it), answers_without=tuple(without))
            if judgement.wants is None:
                break
            more = (wanted[0] + step, wanted[1] + step * (judgement.wants == "both"))
            wanted = (min(more[0], MOST_ROUNDS * step), more[1])
        return judgement
