"""Token counts with OpenAI's o200k_base vocabulary, which ships in the package so that counting needs no network."""

from __future__ import annotations

import base64
import gzip
import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING

from crewviz.model.errors import CrewvizError

if TYPE_CHECKING:
    import tiktoken

VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# The split that o200k_base is defined with. tiktoken gives it out only together with a download.
_CAPITAL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_SMALL = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CLITIC = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
SPLIT_PATTERN = "|".join(
    [
        f"{_LEAD}{_CAPITAL}*{_SMALL}+{_CLITIC}",
        f"{_LEAD}{_CAPITAL}+{_SMALL}*{_CLITIC}",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)

# tiktoken overflows its stack on very long runs of one character class, so long text is counted in chunks.
_CHUNK = 16_384
_UP_TO_LAST_WORD_BREAK = re.compile(r".*\S(?= \S)", re.DOTALL)


def count_tokens(text: str) -> int:
    """Count the tokens of a text. The spelling of a special token counts as ordinary characters."""
    if len(text) <= _CHUNK:
        return _count_chunk(text)
    return sum(map(_count_chunk, _chunks(text)))


def vocabulary_rank(text: str) -> int | None:
    """Return a text's place in the vocabulary, which has the commonest first, or None if it is no single token."""
    first, *rest = _encoding().encode_ordinary(text[:100])
    return None if rest else first


def is_exact_for(model: str) -> bool:
    """Return whether the model uses this vocabulary, so that counts for it are exact."""
    from tiktoken.model import encoding_name_for_model

    try:
        return encoding_name_for_model(model.partition("/")[2] or model) == "o200k_base"
    except KeyError:
        return False


@lru_cache(maxsize=2048)
def _count_chunk(text: str) -> int:
    return _counter(text)


def _count_here(text: str) -> int:
    """Count tokens with tiktoken, in this process."""
    return len(_encoding().encode_ordinary(text))


_counter: Callable[[str], int] = _count_here


def count_with(counter: Callable[[str], int]) -> None:
    """Make `count_tokens` use this counter, in a process that has no tiktoken and must ask another process."""
    global _counter
    _counter = counter


def _chunks(text: str) -> Iterator[str]:
    """Split a long text into chunks, before a word's leading space where possible, since no token spans that place."""
    start = 0
    while len(text) - start > _CHUNK:
        found = _UP_TO_LAST_WORD_BREAK.match(text, start, start + _CHUNK)
        end = found.end() if found else start + _CHUNK
        yield text[start:end]
        start = end
    yield text[start:]


@cache
def _encoding() -> tiktoken.Encoding:
    """Build the tiktoken encoding from the bundled vocabulary, after checking its checksum."""
    import tiktoken

    vocabulary = gzip.decompress((files("crewviz.analysis") / "data" / "o200k_base.tiktoken.gz").read_bytes())
    if hashlib.sha256(vocabulary).hexdigest() != VOCABULARY_SHA256:
        raise CrewvizError("The token vocabulary that ships with crewviz is damaged. Reinstall crewviz.")
    words = vocabulary.split()
    ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
    return tiktoken.Encoding("o200k_base", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={})
