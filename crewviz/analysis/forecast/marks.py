"""The marks that pasted code leaves on tasks and tools, so that a rehearsal gives what was forecast."""

from __future__ import annotations

import re

# It changes no prompt. Pydantic lets a model have an undeclared attribute only under such a name.
SIZE_ATTRIBUTE = "_rehearsed_tokens"
_MARK = re.compile(r"\(about ([1-9]\d{0,5}) tokens\)")
FILLER_TITLE = re.compile(r"[\w ]+: (stand-in text|made-up \w+ news)\. ")
"""Matches the sentence that filler opens with."""

CUT_ATTRIBUTE = "max_tool_result"
"""Set on the function that pasted code puts round a tool's own, which a rehearsal does not run."""
TOKEN_PATTERN = r" ?[A-Za-z]{1,9}|\d{1,3}| ?[^\w\s]{1,2}|\s+|."
"""Matches about one token. Pasted code cuts by it, since a project may have no tokeniser."""


def size_mark(tokens: int) -> str:
    """Return the words that, in an expected output, tell a rehearsal how long to make the answer."""
    return f"(about {tokens} tokens)"


def pasted_size(task: object) -> int | None:
    """Return the answer size that pasted Python gave a live `Task`, or None."""
    return size if type(size := getattr(task, SIZE_ATTRIBUTE, None)) is int and 0 < size < 10**6 else None


def marked_size(task: object) -> int | None:
    """Return the answer size that pasted code gave a live `Task`, by attribute or by size mark, or None."""
    found = _MARK.search(getattr(task, "expected_output", None) or "")
    return pasted_size(task) or (int(found[1]) if found else None)


def pasted_limit(tool: object) -> int | None:
    """Return the size to which pasted Python cuts a live tool's results, or None."""
    limits = (getattr(function, CUT_ATTRIBUTE, None) for function in vars(tool).values() if callable(function))
    return next((limit for limit in limits if type(limit) is int), None)


def cut_text(text: str, tokens: int) -> str:
    """Return what pasted code keeps of a tool's result."""
    return "".join(re.findall(TOKEN_PATTERN, text)[:tokens])
