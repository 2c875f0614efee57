"""Small helpers for the sentences that analyses and errors are made of."""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST_QUOTE = 60
_MOST_LISTED = 4
# Control characters other than newline and tab could drive the terminal, and lone surrogates cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def quote(text: str, longest: int = _LONGEST_QUOTE) -> str:
    """Put the user's own words in curly quotes, on one line and shortened if long."""
    line = " ".join(text[: 4 * longest].split()).replace("”", '"')
    return f"“{line if len(line) <= longest else line[: longest - 1] + '…'}”"


def printable(text: str) -> str:
    """Escape the control characters and lone surrogates in `text`, so that it is safe to print."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def listing(phrases: Iterable[str], most: int = _MOST_LISTED) -> str:
    """Join phrases as prose, "a, b and c". Beyond `most` phrases, the list ends with "and 3 more"."""
    items = list(phrases)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def listed(choices: Iterable[str]) -> str:
    """Join every choice with commas, however many, or return "none". `listing` is for prose."""
    return ", ".join(choices) or "none"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 task" or "2,000 tasks"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def how_often(number: float) -> str:
    """Return "once", "twice" or words such as "3 times"."""
    return {1: "once", 2: "twice"}.get(round(number), f"{round(number):,} times")


def dollars(amount: float | None, down_to: float | None = None) -> str:
    """Format an amount of money. With `down_to`, give it the places that show a difference of that size."""
    if amount is None:
        return "unknown"
    if amount and down_to and round(amount, places := max(2, -math.floor(math.log10(down_to)))):
        return f"${amount:,.{places}f}"
    if 0 < amount < 0.00005:
        return "<$0.0001"
    # The same sum, added in another order, must not round another way.
    amount = round(amount, 10)
    places = 0 if amount >= 100 or amount == 0 else 2 if amount >= 1 else 3 if amount >= 0.01 else 4
    return f"${amount:,.{places}f}"


def tallied(nouns: Iterable[str]) -> str:
    """Count each distinct noun, and return a tally such as "2 errors, 1 note"."""
    return ", ".join(counted(number, noun) for noun, number in Counter(nouns).items())


def error_text(error: BaseException) -> str:
    """Return an exception's type and message, as the last line of a traceback gives them."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def fault_note(fault: Exception) -> str:
    """Return the note that a run gets when crewviz's own capture or attribution raised."""
    return f"crewviz failed to follow part of this run, so the record may have gaps ({error_text(fault)})."


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest choice and ends in a space, or "" if no choice is near."""
    nearest = difflib.get_close_matches(str(word), list(choices), n=1)
    return f"Did you mean `{nearest[0]}`? " if nearest else ""
