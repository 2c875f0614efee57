"""Text as a row of words, so that it is known again after a slice, a change of case, a `repr` or JSON escaping."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_ASCII_WORD = re.compile(r"[a-zA-Z0-9]+")
_WORD = re.compile(rf"[{_UNSPACED}]\0*|(?:[^\W_{_UNSPACED}]\0*)+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")


def _unescaped(escape: re.Match[str]) -> str:
    """Padded to the same length, so that places in the text stay as they are."""
    character = chr(int(escape[1] or escape[2] or "20", 16))
    return character.ljust(len(escape[0]), "\0" if character.isalnum() else " ")


class Passage:
    def __init__(self, text: str, writer: int | None = None) -> None:
        self.text = text
        plain = _ESCAPE.sub(_unescaped, text) if "\\" in text else text
        self._is_ascii = plain.isascii() and "\0" not in plain
        self._plain = plain
        if self._is_ascii:
            self.words = _ASCII_WORD.findall(plain.lower())
        else:
            self.words = [word.replace("\0", "").casefold() for word in _WORD.findall(plain)]
        self.size = len(self.words)
        self.writers = [writer] * self.size
        """Who said each word first, if anyone is known to have."""

    @property
    def has_a_writer(self) -> bool:
        return any(writer is not None for writer in self.writers)

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return [word.span() for word in (_ASCII_WORD if self._is_ascii else _WORD).finditer(self._plain)]

    @cached_property
    def joined(self) -> str:
        return joined(self.words)

    def places_of(self, phrase: str) -> Iterator[int]:
        """The numbers of the words at which a joined phrase starts."""
        place, counted = 0, 0
        at = self.joined.find(phrase)
        while at >= 0:
            place, counted = place + self.joined.count(" ", counted, at), at
            yield place
            at = self.joined.find(phrase, at + len(phrase) - 1)


def joined(words: list[str]) -> str:
    return f" {' '.join(words)} "
