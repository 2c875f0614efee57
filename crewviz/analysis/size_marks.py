"""How pasted code gives an answer's size, so that it rehearses as it was forecast."""

from __future__ import annotations

import re

# It changes no prompt. Pydantic lets a model have an undeclared attribute only under such a name.
SIZE_ATTRIBUTE = "_rehearsed_tokens"
_MARK = re.compile(r"\(about ([1-9]\d{0,5}) tokens\)")


def size_mark(tokens: int) -> str:
    """Return the words that, in an expected output, tell a rehearsal how long to make the answer."""
    return f"(about {tokens} tokens)"


def marked_size(task: object) -> int | None:
    """Return the answer size that pasted code gave a live `Task`, by attribute or by size mark, or None."""
    if type(size := getattr(task, SIZE_ATTRIBUTE, None)) is int and 0 < size < 10**6:
        return size
    return int(found[1]) if (found := _MARK.search(getattr(task, "expected_output", None) or "")) else None
