"""Attributes what a provider's client sent: CrewAI's messages, moved or merged, with the client's own text between."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from crewviz.analysis.attribution.pieces import Piece, cut, joined, search
from crewviz.model.calls import Call
from crewviz.model.capture import CallStarted, Message, RequestSent

_ADDED = Piece("", "framing", "added by the provider's client")
_INSTRUCTIONS = Piece("", "agent", "the model's own instructions")
_SHORTEST_STRAY = 24


class Handed(NamedTuple):
    """A message as CrewAI gave it to the client."""

    pieces: list[Piece]
    resent: bool


def handed_in(call: Call) -> list[Handed]:
    pieces: dict[tuple[int, bool], list[Piece]] = {}
    for each in call.segments:
        if each.message is not None:
            piece = Piece(each.text, each.kind, each.label, each.source, each.part)
            pieces.setdefault((each.message, each.resent), []).append(piece)
    return [Handed(found, resent) for (_, resent), found in pieces.items()]


def as_sent(
    call: CallStarted, handed: Sequence[Handed], sent: RequestSent, of_result: Callable[[int, Message], list[Piece]]
) -> Iterator[tuple[int, Piece, bool | None]]:
    """Each piece with its message, and whether it was sent before: None for text that CrewAI did not hand over."""
    texts = ["".join(message.text) for message in sent.messages]
    waiting: dict[str, list[Handed]] = {}
    for given in handed:
        waiting.setdefault(joined(given.pieces), []).append(given)
    whole = {index: waiting[text].pop(0) for index, text in enumerate(texts) if waiting.get(text)}
    taken = set(map(id, whole.values()))
    moved = [message for message in handed if id(message) not in taken]
    # By identity, since a tool may give the same result twice.
    resent = {id(piece): message.resent for message in handed for piece in message.pieces}
    strays = [piece for message in moved for piece in message.pieces if len(piece.text) >= _SHORTEST_STRAY]

    def explain_gap(gap: str) -> list[Piece]:
        return (
            search(gap, strays, _author_of(gap, call, sent)) if strays else [_author_of(gap, call, sent).holding(gap)]
        )

    for index, (message, text) in enumerate(zip(sent.messages, texts, strict=True)):
        if index in whole:
            pieces = whole[index].pieces
        elif message.role == "tool":  # Gemini's client parses a result that is JSON.
            pieces = of_result(index, message)
        else:
            own = [[_INSTRUCTIONS.holding(sent.instructions)]] if sent.instructions and index == 0 else []
            pieces = cut(text, [*own, *(each.pieces for each in moved)], explain_gap)
        yield from ((index, piece, resent.get(id(piece))) for piece in pieces)


def _author_of(gap: str, call: CallStarted, sent: RequestSent) -> Piece:
    """For a model that cannot take schemas or tool calls as such, the client writes them into the text."""
    if "properties" in gap and call.response_schema and not sent.schemas:
        return Piece("", "schema", "output schema, as the client's text")
    if "properties" in gap and call.tools and not sent.tools:
        return Piece("", "tools", "tool list, as the client's text")
    called = (text.partition("(")[0] for message in call.messages for text in message.tool_calls)
    return Piece("", "history", "tool call") if any(name in gap for name in called) else _ADDED
