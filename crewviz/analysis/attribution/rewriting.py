"""Attributes what a provider's client sent: CrewAI's messages, moved or merged, with the client's own text between."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from crewviz.analysis.attribution.pieces import Piece, cut, joined, search
from crewviz.model.calls import Call
from crewviz.model.capture import CallStarted, Message, RequestSent

_ADDED = Piece("", "framing", "added by the provider's client")
_INSTRUCTIONS = Piece("", "agent", "the model's own instructions")
_SHORTEST_MOVED_PIECE = 24


class ClientInput(NamedTuple):
    """One message as CrewAI gave it to the provider's client, cut into pieces."""

    pieces: list[Piece]
    resent: bool


def client_inputs_of(call: Call) -> list[ClientInput]:
    """Return a call's messages as CrewAI gave them to the provider's client, rebuilt from its segments."""
    pieces: dict[tuple[int, bool], list[Piece]] = {}
    for each in call.segments:
        if each.message is not None:
            piece = Piece(each.text, each.kind, each.label, each.source, each.part)
            pieces.setdefault((each.message, each.resent), []).append(piece)
    return [ClientInput(found, resent) for (_, resent), found in pieces.items()]


def attribute_sent_request(
    call: CallStarted,
    inputs: Sequence[ClientInput],
    sent: RequestSent,
    of_result: Callable[[int, Message], list[Piece]],
) -> Iterator[tuple[int, Piece, bool | None]]:
    """Yield each piece of the request that the client sent, as (message index, piece, whether it was sent before).

    The last is None for text that CrewAI did not give to the client. `of_result` attributes a tool's result that the
    client has reformatted.
    """
    texts = ["".join(message.text) for message in sent.messages]
    waiting: dict[str, list[ClientInput]] = {}
    for given in inputs:
        waiting.setdefault(joined(given.pieces), []).append(given)
    whole = {index: waiting[text].pop(0) for index, text in enumerate(texts) if waiting.get(text)}
    taken = set(map(id, whole.values()))
    moved = [message for message in inputs if id(message) not in taken]
    # By identity, since a tool may give the same result twice.
    resent = {id(piece): message.resent for message in inputs for piece in message.pieces}
    moved_pieces = [piece for message in moved for piece in message.pieces if len(piece.text) >= _SHORTEST_MOVED_PIECE]

    def explain_gap(gap: str) -> list[Piece]:
        return (
            search(gap, moved_pieces, _origin_of_added_text(gap, call, sent))
            if moved_pieces
            else [_origin_of_added_text(gap, call, sent).holding(gap)]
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


def _origin_of_added_text(gap: str, call: CallStarted, sent: RequestSent) -> Piece:
    """Return an empty piece with the origin of text that the provider's client added to a message.

    For a model that cannot take schemas or tool calls as such, the client writes them into the text.
    """
    if "properties" in gap and call.response_schema and not sent.schemas:
        return Piece("", "schema", "output schema, as the client's text")
    if "properties" in gap and call.tools and not sent.tools:
        return Piece("", "tools", "tool list, as the client's text")
    called = (text.partition("(")[0] for message in call.messages for text in message.tool_calls)
    return Piece("", "history", "tool call") if any(name in gap for name in called) else _ADDED
