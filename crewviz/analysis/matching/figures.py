"""Finds the figures in a text. A figure matches whole, with or without its separators."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

_SEPARATORS = ",.'’\u00a0\u202f\u066c"
_DIGITS = rf"(?:[1-9]\d{{0,2}}(?: \d{{3}}(?!\d))+|\d+)(?:[{_SEPARATORS}:]\d+)*"
_ANYWHERE = re.compile(_DIGITS)
# Digits after a Latin letter are part of a code, such as a hash or "UTF-16", unless that is a currency's.
# Chinese and Japanese put no space before a figure.
_STANDING_ALONE = re.compile(rf"(?=\d)(?:(?<![\dA-Za-z])|(?<=USD|EUR|GBP|CHF|INR|JPY))(?!(?<=[A-Z]-)\d\d\b){_DIGITS}")
_LIST_NUMBER = re.compile(
    r"^[ \t>*_]*(?:#+[ *]*(\d{1,3}(?:\.\d+)*)|\(?(\d{1,3})[.)]\**\s"
    r"|[A-Z][a-z]+ (\d\d):\**\s|(\d(?:\.\d)+)\.? [A-Z][a-z])",
    re.MULTILINE,
)
_NEXT_ITEM = re.compile(r",[A-Za-z]")
_TIME = re.compile(r"0?(\d{1,2}:\d\d)(?::\d\d(?:\.\d+)?)?")
_GROUPED = re.compile(rf"([1-9]\d{{0,2}}([{_SEPARATORS} ])(?:\d{{2,3}}\2)*\d{{3}})(?:(?!\2)[.,](\d+))?")
_DECIMAL = re.compile(r"(\d+)(?:[.,](\d+))?")
_PART_OF_A_LIST = re.compile(r"[^,: ]+")


class Figure(NamedTuple):
    """One figure in a text, with each value that it can be read as: "2.140" is 2140 in Germany."""

    start: int
    end: int
    readings: tuple[str, ...]


def figures_in(text: str) -> list[Figure]:
    """Return the figures that a text states. Lone digits and the numbers of lists and headings are left out."""
    if not (found := list(_STANDING_ALONE.finditer(text))):
        return []
    numbering = {each.start(each.lastindex or 0) for each in _LIST_NUMBER.finditer(text)}
    figures = (figure for each in found if each.start() not in numbering for figure in _figures_at(each))
    return [figure for figure in figures if len(figure.readings[0]) > 1]


def every_reading(text: str) -> set[str]:
    """Return each value that any digits in a text can be read as, in a code, a date or a list too."""
    found = list(_ANYWHERE.finditer(text))
    readings = {reading for each in found for figure in _figures_at(each) for reading in figure.readings}
    readings |= {reading for each in found for reading in _readings(each[0])}
    readings |= {each.rstrip("0").rstrip(".") for each in readings if "." in each}
    return readings | {_plain(part) for each in readings if not _DECIMAL.fullmatch(each) for part in _parts(each)}


def _parts(reading: str) -> list[str]:
    return re.findall(r"\d+", reading)


def _figures_at(found: re.Match[str]) -> Iterator[Figure]:
    """Yield the figure that some digits spell, or each of them if they are a list with no spaces, as in CSV."""
    start, written = found.start(), found[0]
    if not written.isascii():
        written = "".join(str(unicodedata.digit(each)) if each.isdecimal() else each for each in written)
    is_among_items = found.string[start - 1 : start] in ("[", ",") or _NEXT_ITEM.match(found.string, found.end())
    if not (is_among_items and "," in written) and (readings := _readings(written)):
        yield Figure(start, found.end(), readings)
        return
    for part in _PART_OF_A_LIST.finditer(written):
        yield Figure(start + part.start(), start + part.end(), _readings(part[0]) or (part[0],))


def _readings(written: str) -> tuple[str, ...]:
    """Return the values that one figure can stand for, or none if it is no single figure."""
    if written.isdecimal():
        return (_plain(written),)
    if time := _TIME.fullmatch(written):
        return (time[1],)
    readings = []
    if grouped := _GROUPED.fullmatch(written):
        readings.append(_plain("".join(_parts(grouped[1])), grouped[3] or ""))
        readings += (part for part in written.split(" ") if " " in written and len(part) > 1)
    if decimal := _DECIMAL.fullmatch(written):
        readings.append(_plain(decimal[1], decimal[2]))
    return tuple(readings)


def _plain(whole: str, fraction: str = "") -> str:
    """Return a value without the zeros that say nothing. Three places stay, since they may be thousands."""
    fraction = fraction if len(fraction) == 3 else fraction.rstrip("0")
    return (whole.lstrip("0") or "0") + f".{fraction}" * bool(fraction)
