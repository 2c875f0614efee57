"""A task's tool rounds: what each adds to the conversation, and what it sends again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from crewviz.model.trace import TaskRun
from crewviz.render.sentence import Sentence, say


class Round(NamedTuple):
    call: int
    """Its index among the task's calls."""
    new: int
    again: int


def rounds_of(run: TaskRun) -> list[Round]:
    rounds = []
    for index, call in enumerate(run.calls):
        if call.purpose == "tool_round":
            again = sum(segment.tokens for segment in call.segments if segment.resent)
            rounds.append(Round(index, call.input_tokens - again, again))
    return rounds


def told_rounds(rounds: Sequence[Round], repeated: bool) -> Sentence:
    """`repeated` is whether some of them follow one another in the same task."""
    new, again = sum(each.new for each in rounds), sum(each.again for each in rounds)
    if len(rounds) == 1:
        return say("One tool round adds **{}** tokens, and sends **{}** again.", new, again)
    why = ": each repeats all before it, so the cost grows with the square of their number." if repeated else "."
    return say("The {} tool rounds add **{}** tokens, and send **{}** again" + why, len(rounds), new, again)
