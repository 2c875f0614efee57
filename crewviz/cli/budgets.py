"""Holds `--max-input-tokens` and `--max-cost` against the dearest route, and says when they could not be tested."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.flow_paths import skipped_calls, unrun_steps
from crewviz.analysis.flow_routes import Route, RoutePlan
from crewviz.analysis.forecast.rounds import A_FEW_CALLS, with_a_few_calls
from crewviz.analysis.import_notes import import_caveat
from crewviz.analysis.wording import dollars, listing, quote
from crewviz.api.runs import Runs
from crewviz.model.errors import InputError
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.sizes import RunSize


class _Budget(NamedTuple):
    """One limit, and how a run is measured against it."""

    code: str
    limit: float
    measure: Callable[[RunSize], float]

    def excess(self, figure: float) -> str:
        """Return the words that say by what a run is over the limit."""
        if self.code == "max-input-tokens":
            return f"sends {figure:,} input tokens, over the budget of {self.limit:,}"
        spent, limit = (dollars(each, min(figure / 10, figure - self.limit)) for each in (figure, self.limit))
        return f"costs {spent}, over the budget of {limit}"

    def shown(self, figure: float) -> str:
        return f"{figure:,} input tokens" if self.code == "max-input-tokens" else dollars(figure)


def held_budgets(routes: Sequence[Route], price: Pricing, arguments: Namespace) -> Iterator[Finding | NotChecked]:
    """Yield an error for each budget that a route exceeds, and "not checked" for each that only a floor has met."""

    def cost(sizes: RunSize) -> float:
        if (amount := total_cost(sizes, price)) is None:
            raise InputError(
                "--max-cost cannot be tested, because a model of this crew has no known price. "
                "Give dollars per million input and output tokens, as in --price 2.5,10 or --price MODEL=2.5,10."
            )
        return amount

    for budget in (
        _Budget("max-input-tokens", arguments.max_input_tokens, lambda sizes: sizes.billed.input_tokens),
        _Budget("max-cost", arguments.max_cost, cost),
    ):
        if budget.limit is None:
            continue
        figure, at = max((budget.measure(route.sizes), -at) for at, route in enumerate(routes))
        if figure > budget.limit:
            subject = "The run" if len(routes) == 1 else f"The dearest route, where {routes[-at].description},"
            fix = "Give the largest tasks a shorter `context`, or raise the budget."
            yield Finding(budget.code, "error", None, f"{subject} {budget.excess(figure)}.", fix)
        elif reasons := list(_unseen_spending(routes, budget, arguments)):
            yield NotChecked(budget.code, f"The budget was held only against a floor. {' '.join(reasons)}")


def held_budgets_of_each(runs: Runs, price: Pricing, arguments: Namespace) -> Iterator[Finding | NotChecked]:
    """Hold the budgets against each of many runs. Yield one error for each budget, with its dearest run."""
    if arguments.max_input_tokens is None and arguments.max_cost is None:
        return
    over: dict[str, list[tuple[float, str, Finding]]] = {}
    for group, batch in zip(runs._groups, runs._batches(price), strict=True):
        for index, trace, total in zip(group, batch.traces, batch.totals, strict=True):
            for held in held_budgets([Route(RoutePlan(), trace)], batch.price_for(trace), arguments):
                if isinstance(held, Finding):
                    over.setdefault(held.code, []).append((total, runs._names[index], held))
                elif trace is batch.traces[batch.typical]:
                    yield held
    for found in over.values():
        _, name, worst = max(found, key=lambda each: each[0])
        lead = f"In {len(found):,} of {len(runs):,} runs, such as {name}"
        yield replace(worst, message=f"{lead}: {worst.message}", runs=len(found))


def _unseen_spending(routes: Sequence[Route], budget: _Budget, arguments: Namespace) -> Iterator[str]:
    """Yield a reason, with its remedy, for each kind of spending that these runs leave out."""
    traces = [route.trace for route in routes]
    if traces[0].status != "completed" or not any(trace.calls for trace in traces):
        yield "The run did not complete." if traces[0].status != "completed" else "The run called no model."
        return
    if traces[0].origin != "rehearsal":
        yield from [import_caveat(traces[0].imported)] if traces[0].imported and traces[0].is_partial else []
        return
    # Whoever asks for no tool calls has said that there are none.
    if not arguments.tool_calls and (idle := [route.sizes for route in routes if route.sizes.leaves_tools_idle]):
        figure = max(budget.measure(with_a_few_calls(sizes)) for sizes in idle)
        yield (
            f"No tool was called. With {A_FEW_CALLS.calls} tool calls of {A_FEW_CALLS.result_tokens:,} tokens a task "
            f"the run comes to {budget.shown(figure)}, {'over' if figure > budget.limit else 'still within'} the "
            "budget. Test it with --tool-calls and --tool-result-tokens."
        )
    if loops := dict.fromkeys(quote(loop.name) for trace in traces for loop in trace.cut_loops):
        yield f"The loop at {listing(loops)} was cut short. Give its router a label for each visit with --route."
    elif any(trace.is_partial for trace in traces):
        yield "A stand-in hides part of each request. Install or set what the notes name."
    skipping = [quote(each.step.name) for each in skipped_calls(traces)]
    if skipping and "no-model-call" not in arguments.ignore:
        yield f"A model call in {listing(skipping)} was skipped. Reach it, or pass --ignore no-model-call."
    unrun = [
        quote(step.name)
        for _, step, reason in unrun_steps(traces)
        if step.model_calls and (reason == "cut off" or (reason == "not chosen" and not any(routes[0].forced)))
    ]
    if unrun:
        yield f"The model calls of {listing(unrun)} were not reached. Choose the route to test with --route."
