"""Splits text into words, so that a copy is recognised after a slice, a change of case, a `repr` or JSON escaping."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_ASCII_WORD = re.compile(r"[a-zA-Z0-9]+")
# Accents written apart, and the vowel signs of Hebrew, Arabic and India's scripts, which are no letters to `re`.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
_WORD = re.compile(rf"[{_UNSPACED}]\0*|(?:[^\W_{_UNSPACED}][\0{_MARKS}]*)+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")


def unescaped(text: str) -> str:
    """Return a text with each escape, as JSON or Python writes it, replaced. Every offset stays as it was."""
    return _ESCAPE.sub(_unescaped, text) if "\\" in text else text


def _unescaped(escape: re.Match[str]) -> str:
    """Return the character that an escape stands for, padded to the escape's length so that offsets stay valid."""
    character = chr(int(escape[1] or escape[2] or "20", 16))
    return character.ljust(len(escape[0]), "\0" if character.isalnum() else " ")


def written_forms(plain: str) -> set[str]:
    """Return the distinct words of an unescaped text, in the case in which they are written."""
    is_ascii = plain.isascii() and "\0" not in plain
    return set(_ASCII_WORD.findall(plain)) if is_ascii else set(map(_spelt, set(_WORD.findall(plain))))


def _spelt(word: str) -> str:
    return unicodedata.normalize("NFC", word.replace("\0", ""))


class WordSequence:
    """A text as a list of lower-case words, with the task that wrote each word."""

    def __init__(self, text: str, writer: int | None = None) -> None:
        self.text = text
        plain = unescaped(text)
        self._is_ascii = plain.isascii() and "\0" not in plain
        self.unescaped = plain
        if self._is_ascii:
            self.words = _ASCII_WORD.findall(plain.lower())
        else:
            self.words = [_spelt(word).casefold() for word in _WORD.findall(plain)]
        self.size = len(self.words)
        self.writers = [writer] * self.size
        """Who said each word first, if anyone is known to have."""

    @property
    def has_a_writer(self) -> bool:
        return any(writer is not None for writer in self.writers)

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """The start and end of each word in the text, in characters."""
        return [word.span() for word in (_ASCII_WORD if self._is_ascii else _WORD).finditer(self.unescaped)]

    @cached_property
    def as_phrase(self) -> str:
        """The words as one phrase, with a space before and after each."""
        return as_phrase(self.words)

    def places_of(self, phrase: str) -> Iterator[int]:
        """Yield the index of each word at which the phrase starts. `as_phrase` makes such a phrase."""
        place, counted = 0, 0
        at = self.as_phrase.find(phrase)
        while at >= 0:
            place, counted = place + self.as_phrase.count(" ", counted, at), at
            yield place
            at = self.as_phrase.find(phrase, at + len(phrase) - 1)


def as_phrase(words: list[str]) -> str:
    """Join the words with a space before and after each, so that a substring search matches only whole words."""
    return f" {' '.join(words)} "
