"""Which inputs a project gives its crew, and which placeholders it cannot be said to leave unfilled."""

from __future__ import annotations

from functools import partial
from typing import Any

from crewai import Crew

from crewviz.analysis.wording import listed
from crewviz.engine.crew_outline import crew_placeholders
from crewviz.loading.attempt import Attempt
from crewviz.loading.find.written_inputs import WrittenInputs


def settle_inputs(
    attempt: Attempt, crew: Crew, given: dict[str, Any], written: list[WrittenInputs]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The known inputs, and the other placeholders that the project may fill. `given` came with the crew."""
    placeholders = crew_placeholders(crew)
    kickoff = attempt.halt if attempt.halt and attempt.halt.crew is crew else None
    if kickoff and not attempt.guessed_keys and attempt.swallowed is None:
        if lacking := [name for name in placeholders if name not in given]:
            attempt.note(f"The kickoff at {kickoff.where} passes no value for: {listed(lacking)}.")
        return given, ()
    if not (given or kickoff):
        # Of several kickoffs, the one that suits the crew best: the others are often left over from a template.
        given = dict(max(written, key=partial(_fit, placeholders), default=WrittenInputs()).values)
    unfilled = (name for name in placeholders if name not in given)
    unseen = tuple(name for name in unfilled if not written or any(each.may_hold(name) for each in written))
    if unseen:
        attempt.note(f"No value was found in the project for these inputs: {listed(unseen)}.")
    return given, unseen


def _fit(placeholders: tuple[str, ...], kickoff: WrittenInputs) -> tuple[int, int]:
    return len(kickoff.names.intersection(placeholders)), sum(map(kickoff.may_hold, placeholders))
