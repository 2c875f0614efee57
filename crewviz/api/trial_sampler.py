"""Gets a trial's answers from the model, and never spends more than it is allowed."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from crewviz.analysis.billing import Pricing, price_of
from crewviz.analysis.model_families import family_of
from crewviz.analysis.trial.requests import Request
from crewviz.analysis.wording import dollars
from crewviz.api.trial_models import TrialModels
from crewviz.api.verbs import recording
from crewviz.engine.request import is_crewais_own
from crewviz.engine.resending import output_limit, resend
from crewviz.model.calls import Usage
from crewviz.model.price import Price
from crewviz.model.trial import Sampled

_AT_ONCE = 4
_PAUSES = (0, 1, 4)
"""The seconds before each attempt at a call. Every attempt counts towards the limits."""
# Room for a provider's own count, and for the hidden prompt that some add for tools.
_INPUT_MARGIN, _HIDDEN_PROMPT = 1.25, 50
_HIDDEN_TOOL_PROMPT = 800
_SHORTEST_LIMIT, _TIMES_THE_RECORDED, _ROOM_TO_REASON = 512, 3, 4096


class _Reply(NamedTuple):
    """What came of one call."""

    text: str | None
    error: str | None
    usage: Usage
    cost: float | None


class _Attempt(NamedTuple):
    request: Request
    number: int = 0


class _InFlight(NamedTuple):
    attempt: _Attempt
    most: float
    """The dollars that are set aside for it."""


class BudgetedSampler:
    """Sends requests a few at a time. Each call's dearest outcome is set aside before it is sent."""

    def __init__(
        self,
        models: TrialModels,
        price: Pricing,
        max_cost: float | None,
        max_calls: int | None,
        earlier: Iterable[Sampled] = (),
    ) -> None:
        self._models, self._price = models, price
        self._max_cost, self._max_calls = max_cost, math.inf if max_calls is None else max_calls
        self._answers = {each.request: list(each.answers) for each in earlier}
        self._flying: dict[Future[_Reply], _InFlight] = {}
        self._largest = Usage(0, 0)
        """The most that any reply so far was billed beyond what was allowed for."""
        self.calls, self.answered, self.spent, self.is_priced = 0, 0, 0.0, True
        self.stopped: str | None = None
        self.on_progress: Callable[[], None] = lambda: None

    def key(self, request: Request) -> str:
        return f"{self._models.facts(request).name} {request.fingerprint}"

    def answers(self, request: Request) -> list[str]:
        return self._answers.get(self.key(request), [])

    @property
    def sampled(self) -> tuple[Sampled, ...]:
        return tuple(Sampled(key, tuple(answers)) for key, answers in self._answers.items())

    def price_for(self, request: Request) -> Price | None:
        return price_of(self._models.facts(request), self._price)

    def likely_cost(self, request: Request) -> float | None:
        """Return what one call is likely to cost, if its answer is as long as the recorded one."""
        price = self.price_for(request)
        ratio = family_of(self._models.facts(request).name).token_ratio
        sent, said = request.call.input_tokens * ratio, request.call.billed.output_tokens
        rates = price.rates_for(round(sent), None) if price else None
        return None if rates is None else (sent * rates.input + said * rates.output) / 1e6

    def draw(self, wanted: Sequence[tuple[Request, int]]) -> bool:
        """Get up to so many answers in all to each request. Return False if the trial stopped short of that."""
        waiting = deque(_Attempt(each) for each, count in wanted for _ in range(count - len(self.answers(each))))
        if waiting and not self.stopped:
            pool = ThreadPoolExecutor(_AT_ONCE)
            try:
                while self._flying or (waiting and not self.stopped):
                    self._advance(pool, waiting)
            finally:
                pool.shutdown(wait=False)
        return all(len(self.answers(request)) >= count for request, count in wanted)

    def _advance(self, pool: ThreadPoolExecutor, waiting: deque[_Attempt]) -> None:
        """Send what may be sent now, and wait for one reply. A second Ctrl-C gives up on the calls in flight."""
        try:
            while waiting and not self.stopped and self._try_to_send(pool, waiting[0]):
                waiting.popleft()
            for done in wait(self._flying, return_when=FIRST_COMPLETED).done:
                self._receive(done.result(), self._flying.pop(done).attempt, waiting)
        except KeyboardInterrupt:
            if self.stopped == INTERRUPTED:
                self.spent += sum(each.most for each in self._flying.values())
                self._flying.clear()
            self.stopped = INTERRUPTED
            self.on_progress()

    def _try_to_send(self, pool: ThreadPoolExecutor, attempt: _Attempt) -> bool:
        """Send a request if the limits have room for it now. If they never will, stop the trial."""
        request, llm = attempt.request, self._models.llm(attempt.request)
        # The first call goes alone, to show that it works and how the provider counts. A custom model may keep state.
        if len(self._flying) >= (_AT_ONCE if self.answered and is_crewais_own(llm) else 1):
            return False
        limit, most = self._dearest_outcome(request, llm)
        if self.calls >= self._max_calls:
            reason = f"It reached its limit of {self._max_calls:,} calls."
        elif (
            self._max_cost is not None
            and self.spent + most + sum(e.most for e in self._flying.values()) > self._max_cost
        ):
            reason = (
                f"The next call could cost {dollars(most)}, which might pass its limit of {dollars(self._max_cost)}."
            )
        else:
            self.calls += 1
            self._flying[pool.submit(_send, llm, attempt, limit, self.price_for(request))] = _InFlight(attempt, most)
            return True
        self.stopped = None if self._flying else reason
        return False

    def _dearest_outcome(self, request: Request, llm: Any) -> tuple[tuple[str, int] | None, float]:
        """Return the limit to put on a reply, and the most that the call can then cost."""
        if self._max_cost is None or (price := self.price_for(request)) is None or not (price.input or price.output):
            return None, 0
        sent, said = self._allowance(request)
        limit = output_limit(llm, said)
        sent, said = sent + self._largest.input_tokens, limit[1] if limit else said + self._largest.output_tokens
        # An account's settings can put a call on any service tier.
        rates = [price.rates_for(sent, service) for service in {None, *(tier.service for tier in price.tiers)}]
        dearest_in = max(rate for each in rates for rate in (each.input, each.cache_write or 0))
        dearest_out = max(rate for each in rates for rate in (each.output, each.reasoning or 0))
        return limit, (sent * dearest_in + said * dearest_out) / 1e6

    def _allowance(self, request: Request) -> tuple[int, int]:
        """Return generous counts of a call's input and output tokens."""
        call, family = request.call, family_of(self._models.facts(request).name)
        counted = call.input_tokens * family.token_ratio + (_HIDDEN_TOOL_PROMPT if request.tools else 0)
        sent = max(counted, call.usage.input_tokens if call.usage else 0) * _INPUT_MARGIN + _HIDDEN_PROMPT
        said = max(_SHORTEST_LIMIT, _TIMES_THE_RECORDED * call.billed.output_tokens) + _ROOM_TO_REASON * family.reasons
        return math.ceil(sent), min(said, max(family.longest_reply, call.billed.output_tokens))

    def _receive(self, reply: _Reply, attempt: _Attempt, waiting: deque[_Attempt]) -> None:
        request = attempt.request
        self.spent += reply.cost or 0
        self.is_priced &= reply.cost is not None
        sent, said = self._allowance(request)
        self._largest = Usage(
            max(self._largest.input_tokens, math.ceil(reply.usage.input_tokens * 1.1) - sent),
            max(self._largest.output_tokens, 2 * reply.usage.output_tokens - said),
        )
        if reply.text is None and self.answered and attempt.number + 1 < len(_PAUSES):
            waiting.appendleft(_Attempt(request, attempt.number + 1))
        elif reply.text is None:
            self.stopped = self.stopped or f"A call failed: {reply.error}"
        else:
            self.answered += 1
            self._answers.setdefault(self.key(request), []).append(reply.text)
        self.on_progress()


INTERRUPTED = "It was interrupted."


def _send(llm: Any, attempt: _Attempt, limit: tuple[str, int] | None, price: Price | None) -> _Reply:
    """Make one call. It is recorded, so that its cost is the provider's own count and secrets are hidden."""
    time.sleep(_PAUSES[attempt.number])
    failure = None
    with recording() as runs:
        try:
            text = resend(llm, attempt.request, limit)
        except Exception as error:
            failure = error
    calls = [call for run in runs for call in run.calls]
    usage = sum((call.billed for call in calls), Usage(0, 0))
    cost = None if price is None else sum(run.cost(price) or 0 for run in runs)
    if failure is not None:
        return _Reply(None, next((run.error for run in runs if run.error), type(failure).__name__), usage, cost)
    return _Reply(calls[-1].reply if calls else text, None, usage, cost)
