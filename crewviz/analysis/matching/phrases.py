"""Searches a text for whole words and figures: for one phrase, or for very many at once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

_WORD_CHARACTER = "[0-9A-Za-zÀ-ɏͰ-ԯ]"
# Between two letters, or on either side of a figure's point or comma.
_INSIDE_A_WORD = re.compile(
    rf"(?<={_WORD_CHARACTER}){_WORD_CHARACTER}|(?<=[0-9]\.)[0-9]|(?<=[0-9])\.[0-9]"
    r"|(?<=[0-9],)[0-9]{3}(?![0-9])|(?<=[0-9]),[0-9]{3}(?![0-9])"
)
_GAP = r"(?:\s|\\[nrt])*"
_THOUSANDS = re.compile(r"(?<![0-9.,])[0-9]{1,3}(?:,?[0-9]{3})+(?![0-9])")
_ANY_SEPARATOR = "[,'\u00a0\u202f]?"
_NO_THOUSANDS_BEFORE, _NO_DIGITS_BEFORE = r"(?<![0-9],)", r"(?<![0-9])(?<![0-9]\.)"
_NO_DIGITS_AFTER = r"(?!\.?[0-9]|,[0-9]{3}(?![0-9]))"
_WORD_OR_SIGN = re.compile(f"{_WORD_CHARACTER}+|.", re.DOTALL)


def pattern_of(text: str) -> re.Pattern[str]:
    """Compile a pattern that finds the text in any case, with any white space, even escaped, between its words.

    A figure matches with or without its separators, and only whole: 4471 is not in 44719 or 4471.5, nor 471 in 4,471.
    """
    words = text.split()
    before = _NO_THOUSANDS_BEFORE if re.match(r"[0-9]{3}(?![0-9])", words[0]) else ""
    before += _NO_DIGITS_BEFORE if re.match("[0-9]", words[0]) else ""
    after = _NO_DIGITS_AFTER if re.search("[0-9]$", words[-1]) else ""
    return re.compile(before + _THOUSANDS.sub(_with_any_separators, _GAP.join(map(re.escape, words))) + after, re.I)


def _with_any_separators(figure: re.Match[str]) -> str:
    return re.sub(r"(?<=[0-9])(?=(?:[0-9]{3})+$)", _ANY_SEPARATOR, figure[0].replace(",", ""))


def find_phrase(phrase: str, within: str) -> int:
    """Return the index of `phrase` as whole words, so that "Ann" is not found in "Annual", or -1."""
    start = within.find(phrase)
    while start >= 0 and (_INSIDE_A_WORD.match(within, start) or _INSIDE_A_WORD.match(within, start + len(phrase))):
        start = within.find(phrase, start + 1)
    return start


class PhraseIndex:
    """A radix tree, so that a search takes about as long however many phrases there are.

    Its nodes are numbers and not objects: so many objects would keep Python's garbage collector busy.
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        self._labels = [""]
        self._children: dict[str, int] = {}
        """By the parent's number and the first character of the child's label."""
        self._phrases = {self._add(phrase): phrase for phrase in phrases}
        self._initials = {phrase[:1] for phrase in self._phrases.values()}

    def found_in(self, text: str) -> set[str]:
        """Return the indexed phrases that the text holds as whole words."""
        starts = (word.start() for word in _WORD_OR_SIGN.finditer(text) if word[0][0] in self._initials)
        return {
            phrase
            for start in starts
            for phrase in self.starting_at(text, start)
            if not _INSIDE_A_WORD.match(text, start + len(phrase))
        }

    def starting_at(self, text: str, at: int) -> Iterator[str]:
        """Yield the indexed phrases that start at this index of the text, even if they end inside a word."""
        node = 0
        while (child := self._children.get(_edge(node, text, at))) and text.startswith(self._labels[child], at):
            node, at = child, at + len(self._labels[child])
            if node in self._phrases:
                yield self._phrases[node]

    def _add(self, phrase: str) -> int:
        """Insert a phrase into the tree, and return the node at which the phrase ends."""
        node = at = 0
        while at < len(phrase):
            edge = _edge(node, phrase, at)
            node = self._children.get(edge) or self._new_node(phrase[at:])
            if not phrase.startswith(self._labels[node], at):
                node = self._fork(node, phrase[at:])
            self._children[edge] = node
            at += len(self._labels[node])
        return node

    def _fork(self, node: int, text: str) -> int:
        """Give `node` a new parent that takes the start of its label shared with `text`, and return the parent."""
        label = self._labels[node]
        differences = (at for at, (ours, theirs) in enumerate(zip(label, text, strict=False)) if ours != theirs)
        shared = next(differences, len(text))
        parent = self._new_node(label[:shared])
        self._labels[node] = label[shared:]
        self._children[_edge(parent, label, shared)] = node
        return parent

    def _new_node(self, label: str) -> int:
        self._labels.append(label)
        return len(self._labels) - 1


def _edge(parent: int, text: str, at: int) -> str:
    """Return the lookup key of the child of `parent` whose label starts with the character `text[at]`."""
    return f"{parent}:{text[at : at + 1]}"
