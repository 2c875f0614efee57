"""`trial`, which asks a real model again without one part of its prompt."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from crewviz.analysis.billing import Pricing
from crewviz.analysis.reuse import has_real_answer
from crewviz.analysis.task_kinds import task_kinds
from crewviz.analysis.trial.cuts import EdgeTrial
from crewviz.analysis.trial.given_change import ChangeTrial
from crewviz.analysis.trial.judging import MOST_ROUNDS, Score
from crewviz.analysis.trial.plan import Planner
from crewviz.analysis.trial.requests import Request
from crewviz.analysis.trial.testing import Tester
from crewviz.analysis.wording import counted, dollars, error_text, listing
from crewviz.api.run import Run
from crewviz.api.run_sources import as_runs
from crewviz.api.trial_result import Trial
from crewviz.engine.crewai_version import require_crewai
from crewviz.model.change import Change
from crewviz.model.errors import InputError, RunFailed
from crewviz.model.trial import TrialRecord

if TYPE_CHECKING:
    from crewviz.api.trial_sampler import BudgetedSampler

_MOST_SAMPLES = 100
_ARGUMENTS = (
    "context",
    "max_tool_result",
    "model",
    "output_tokens",
    "summary_after",
    "tool_calls",
    "tool_result_tokens",
)


def trial(
    run_or_runs: Run | Sequence[Run] | str | os.PathLike[str],
    change: Mapping[str, Any] | None = None,
    *,
    llm: object,
    max_cost: float | None = None,
    max_calls: int | None = None,
    samples: int = 5,
    score: Score | Mapping[Any, Score] | None = None,
    price: Pricing = None,
    resume: Trial | None = None,
    progress: bool = True,
) -> Trial:
    """Test what each task needs: send its recorded request again, as it was and without each source. It costs money.

    Prompts go only to `llm`: a model, a name, or the crew for each task's own. Nothing is sent without `max_cost`, in
    dollars, or `max_calls`. Given a `change`, as for `what_if`, it tries just that. `score` is your own function of an
    answer's text, where higher is better, or a dict of them by task. A failure or Ctrl-C returns the trial so far, and
    `resume` goes on from such a trial without paying for its answers again.

    >>> tried = crewviz.trial(real_run, llm=llm, max_calls=60, progress=False)
    >>> [(each.task, each.source) for each in tried.results]
    [(1, 0), (2, 0), (2, 1)]
    """
    _check_numbers(max_cost, max_calls, samples)
    if not isinstance(resume, Trial | None):
        raise InputError(f"resume must be an earlier Trial, as `load_trial` gives, not {type(resume).__name__}.")
    runs = as_runs(run_or_runs, "trial", "run_or_runs").crews[0]
    planner, run = Planner(runs._batches()[0]), runs.typical
    if not any(has_real_answer(run._trace, position) for position in range(len(run.tasks))):
        raise InputError("A trial needs a recording in which a task has an answer. Make one with `crewviz.record`.")
    experiment = EdgeTrial(planner) if change is None else ChangeTrial(planner, _read_change(run, change))
    score_for = _read_score(run, score)
    require_crewai()
    from crewviz.api.trial_models import TrialModels
    from crewviz.api.trial_sampler import INTERRUPTED, BudgetedSampler
    from crewviz.engine.capture.listening import listening

    models, earlier = TrialModels(llm), resume._record if resume else TrialRecord((), cost=0)
    sampler = BudgetedSampler(models, price, max_cost, max_calls, earlier.sampled)
    arms = [arm for arm in experiment.first_arms() if sampler.key(arm[0]) != sampler.key(arm[1])]
    planned = {sampler.key(request): request for arm in arms if not arm[0].obstacle for request in arm}
    names = list(dict.fromkeys(models.facts(request).name for request in planned.values()))
    calls = _require_a_budget(sampler, planned.values(), samples, names, max_cost, max_calls)
    for request in planned.values():
        models.llm(request)  # A missing key is better met before anything is spent.
        if own_score := score_for(request):
            own_score(request.trace.tasks[request.position].accepted_answer or "")
    report = _Progress(sampler, calls, max_cost) if progress and planned else None
    sampler.on_progress = report or sampler.on_progress
    # This keeps capture's patches in place between the calls.
    with listening(lambda log: None, lambda log: None):
        try:
            results, settings = experiment.run(Tester(sampler, samples, score_for))
        except KeyboardInterrupt:
            # With the sampler stopped, the same steps give the verdicts that the answers so far allow.
            sampler.stopped = INTERRUPTED
            results, settings = experiment.run(Tester(sampler, samples, score_for))
    if report:
        report.end()
    if sampler.calls and not (sampler.sampled or sampler.spent) and sampler.stopped != INTERRUPTED:
        raise RunFailed(f"The trial got no answer. {sampler.stopped} Check the model's name, address and key.", run)
    cost = sampler.spent + earlier.cost if sampler.is_priced and earlier.cost is not None else None
    made = sampler.calls + earlier.calls
    record = TrialRecord(tuple(results), tuple(settings), cost, made, tuple(names), sampler.stopped, sampler.sampled)
    return Trial(Run(replace(run._trace, trial=record), live_tasks=run._live_tasks), runs)


def _check_numbers(max_cost: object, max_calls: object, samples: object) -> None:
    if max_cost is not None and (
        isinstance(max_cost, bool) or not isinstance(max_cost, Real) or not 0 <= float(max_cost) < math.inf
    ):
        raise InputError(f"max_cost must be an amount of dollars, such as 0.50; got {max_cost!r:.60}.")
    if max_calls is not None and (type(max_calls) is not int or max_calls < 0):
        raise InputError(f"max_calls must be a whole number, such as 100; got {max_calls!r:.60}.")
    if type(samples) is not int or not 2 <= samples <= _MOST_SAMPLES:
        raise InputError(f"samples must be a whole number from 2 to {_MOST_SAMPLES}; got {samples!r:.60}.")


def _read_change(run: Run, change: object) -> Change:
    """Check a change against the run, as `what_if` does. A forecast or a finding stands for its own change."""
    keywords = getattr(change, "change", change)
    if not (isinstance(keywords, Mapping) and keywords and all(name in _ARGUMENTS for name in keywords)):
        raise InputError(
            "change must be a dict of what_if's arguments, such as {'context': {'reply': ['research']}} or "
            f"{{'max_tool_result': 600}}; got {keywords!r:.60}."
        )
    return run.what_if(**keywords)._change


def _read_score(run: Run, score: object) -> Callable[[Request], Score | None]:
    """Return a function that gives the user's score for a request's task, wrapped so that its faults are named."""
    kinds = task_kinds(run._trace)
    by_kind = {kinds[run._position(task)]: each for task, each in score.items()} if isinstance(score, Mapping) else {}
    for each in by_kind.values() if isinstance(score, Mapping) else [score] * (score is not None):
        if not callable(each):
            raise InputError(f"score must be a function of an answer's text that returns a number; got {each!r:.60}.")

    def checked(function: Any) -> Score:
        def scored(answer: str) -> float:
            try:
                if math.isfinite(value := float(function(answer))):
                    return value
                raise ValueError(f"it gave {value}")
            except Exception as error:
                raise InputError(
                    f"score failed on an answer ({error_text(error)}). Have it return a number."
                ) from error

        return scored

    def score_for(request: Request) -> Score | None:
        own = by_kind.get(task_kinds(request.trace)[request.position]) if isinstance(score, Mapping) else score
        return checked(own) if own else None

    return score_for


def _require_a_budget(
    sampler: BudgetedSampler,
    planned: Iterable[Request],
    samples: int,
    names: Sequence[str],
    max_cost: float | None,
    max_calls: int | None,
) -> int:
    """Return the number of calls that are planned. Raise `InputError`, quoting the plan, if they have no limit."""
    counts = [(max(samples - len(sampler.answers(request)), 0), sampler.likely_cost(request)) for request in planned]
    calls = sum(count for count, _ in counts)
    cost = None if any(each is None for _, each in counts) else sum(count * (each or 0) for count, each in counts)
    price = "at an unknown price" if cost is None else f"for about {dollars(cost)}"
    plan = (
        f"It plans about {counted(calls, 'call')} to {listing(names) or 'the model'}: {samples} for each of "
        f"{counted(len(counts), 'request')}, {price}. "
        f"Answers that leave a doubt can take up to {MOST_ROUNDS} times as many."
    )
    if cost is None and max_calls is None:
        raise InputError(
            f"Nothing was sent: the price is unknown, so limit the calls. {plan} Give max_calls={2 * calls}, say."
        )
    if max_cost is None and max_calls is None:
        limit = f"max_cost={math.ceil(200 * cost + 1) / 100:.2f}" if cost else f"max_calls={2 * calls}"
        raise InputError(f"Nothing was sent: a trial spends money, and needs a limit. {plan} Give {limit}, say.")
    return calls


class _Progress:
    """One line that counts the calls and the money, rewritten as they grow."""

    def __init__(self, sampler: BudgetedSampler, planned: int, max_cost: float | None) -> None:
        self._sampler, self._planned, self._max_cost = sampler, planned, max_cost
        # A notebook shows standard error on red.
        self._stream = sys.stdout if "ipykernel" in type(sys.stdout).__module__ else sys.stderr
        self._rewrites = self._stream is sys.stdout or self._stream.isatty()

    def __call__(self) -> None:
        if self._rewrites:
            print(f"\r{self._line():<78}", end="", file=self._stream, flush=True)
        elif self._sampler.answered % 10 == 1:
            print(self._line(), file=self._stream, flush=True)

    def end(self) -> None:
        print(
            "\r" * self._rewrites + f"{self._line():<78}".rstrip(" " * (not self._rewrites)),
            file=self._stream,
            flush=True,
        )

    def _line(self) -> str:
        sampler, limit = self._sampler, "" if self._max_cost is None else f" of {dollars(self._max_cost)}"
        spent = f"{dollars(sampler.spent)}{limit} spent" if sampler.is_priced else "price unknown"
        return f"Trial: {counted(sampler.answered, 'answer')}, of about {self._planned:,} planned; {spent}."
