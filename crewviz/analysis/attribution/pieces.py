"""Cuts a message into pieces by origin. Whatever happens, the pieces join to exactly the message."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from crewviz.model.calls import SegmentKind, SegmentPart
from crewviz.model.outline import NodeId

# Shorter text turns up by chance, so it is only recognised where it touches text that is already explained.
_DISTINCTIVE = 24
_SLOT = re.compile(r"\{(\w+)\}")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


class Piece(NamedTuple):
    """A stretch of text with one origin, which becomes a `Segment` once it is placed and counted."""

    text: str
    kind: SegmentKind
    label: str
    source: NodeId | None = None
    part: SegmentPart | None = None

    def holding(self, text: str) -> Piece:
        """Return a piece with the same origin and this text."""
        return Piece(text, self.kind, self.label, self.source, self.part)


Block = Sequence[Piece]
"""Pieces that are expected back to back. Being cut by length, they may be equal, empty or look like dividers."""

FRAMING = Piece("", "framing", "CrewAI's wording")
UNKNOWN = Piece("", "unknown", "of unknown origin")


def joined(pieces: Iterable[Piece]) -> str:
    """Return the pieces' texts as one string."""
    return "".join([piece.text for piece in pieces])


def fill_template(template: str, values: Mapping[str, Block], wording: Piece = FRAMING) -> list[Piece]:
    """Fill a template's `{slots}` with pieces. The template's own words get the origin of `wording`."""
    pieces: list[Piece] = []
    for index, part in enumerate(_SLOT.split(template)):
        if index % 2:
            pieces.extend(values.get(part, [wording.holding(f"{{{part}}}")]))
        elif part:
            pieces.append(wording.holding(part))
    return pieces


def literals(template: str) -> list[str]:
    """Return the fixed stretches of a template, between its `{slots}`."""
    return [part for part in _SLOT.split(template)[::2] if part]


def cut(content: str, blocks: Iterable[Block], explain_gap: Callable[[str], Sequence[Piece]]) -> list[Piece]:
    """Cut `content` into pieces by finding the expected blocks in order.

    A block that is absent is passed over. `explain_gap` attributes the text between the blocks.
    """
    pieces: list[Piece] = []
    cursor = 0
    for block in blocks:
        text = joined(block)
        start = _find(content, text, cursor)
        if start < 0:
            # CrewAI trims a message's end, which can shorten its last block.
            text = text.rstrip()
            start = len(content) - len(text)
            if not text or start < cursor or not content.endswith(text):
                continue
            block = _clipped(block, len(text))
        if start > cursor:
            pieces.extend(explain_gap(content[cursor:start]))
        pieces.extend(block)
        cursor = start + len(text)
    if cursor < len(content):
        pieces.extend(explain_gap(content[cursor:]))
    return pieces


def _find(content: str, text: str, cursor: int) -> int:
    """Return the index of `text` in `content` from `cursor` on, or -1, trying a short prefix first.

    `str.find` studies the whole needle first, which for a long context costs more than all the rest.
    """
    start = content.find(text[:_DISTINCTIVE], cursor)
    return start if start < 0 or content.startswith(text, start) else content.find(text, start)


def _clipped(block: Block, length: int) -> list[Piece]:
    """Return the block cut down to its first `length` characters. Context pieces are kept even when emptied."""
    pieces = []
    for piece in block:
        if length > 0 or piece.kind == "context":
            pieces.append(piece.holding(piece.text[: max(length, 0)]))
        length -= len(piece.text)
    return pieces


def search(text: str, known: Iterable[Piece], otherwise: Piece = UNKNOWN) -> list[Piece]:
    """Cut the text into the known pieces, wherever they stand, longest first.

    What is left gets the origin of `otherwise`.
    """
    candidates = sorted((piece for piece in known if 0 < len(piece.text) <= len(text)), key=lambda p: -len(p.text))
    parts: list[Piece | str] = [text]
    for piece in candidates:
        if len(piece.text) >= _DISTINCTIVE and piece.text in text:
            parts = [found for part in parts for found in _split_on(part, piece)]
    short = [piece for piece in candidates if len(piece.text) < _DISTINCTIVE and piece.text in text]
    pieces: list[Piece] = []
    for part in parts:
        pieces.extend(_match_at_ends(part, short, otherwise) if isinstance(part, str) else [part])
    return _merge_framing(pieces)


def _split_on(part: Piece | str, piece: Piece) -> list[Piece | str]:
    """Split unattributed text at each occurrence of the piece. A part that is already a piece stays whole."""
    if not isinstance(part, str):
        return [part]
    parts: list[Piece | str] = []
    for between in part.split(piece.text):
        parts += [between, piece] if between else [piece]
    return parts[:-1]


def _match_at_ends(text: str, short: Sequence[Piece], otherwise: Piece) -> list[Piece]:
    """Match short known pieces at both ends of the text, never inside a word. The middle goes to `otherwise`."""
    start, end = 0, len(text)
    head: list[Piece] = []
    tail: list[Piece] = []

    def is_break(at: int) -> bool:
        return not (0 < at < len(text) and text[at - 1].isalnum() and text[at].isalnum())

    while piece := next(
        (p for p in short if text.startswith(p.text, start, end) and is_break(start + len(p.text))), None
    ):
        head.append(piece)
        start += len(piece.text)
    while piece := next((p for p in short if text.endswith(p.text, start, end) and is_break(end - len(p.text))), None):
        tail.append(piece)
        end -= len(piece.text)
    rest = text[start:end]
    if _is_punctuation(rest):
        return head + ([FRAMING.holding(rest)] if rest else []) + tail[::-1]
    # A full stop that ends an unexplained sentence is that sentence's, though CrewAI's wording has one too.
    while tail and _is_punctuation(tail[-1].text) and not tail[-1].text.isspace():
        end += len(tail.pop().text)
    return [*head, otherwise.holding(text[start:end]), *tail[::-1]]


def _is_punctuation(text: str) -> bool:
    """Return whether the text is a short run of ASCII punctuation and white space."""
    return len(text) < _DISTINCTIVE and text.isascii() and not _LETTER_OR_DIGIT.search(text)


def _merge_framing(pieces: Iterable[Piece]) -> list[Piece]:
    """Join each run of adjacent framing pieces into one piece."""
    merged: list[Piece] = []
    for kind, group in groupby(pieces, key=lambda piece: piece.kind):
        run = list(group)
        merged += [run[0].holding(joined(run))] if kind == "framing" else run
    return merged
