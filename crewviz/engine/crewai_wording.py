"""CrewAI's fixed wording, read from the installed CrewAI so that no copy of it can go stale."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from crewviz.engine import compat
from crewviz.model.capture import Wording

_TEMPLATE_FIELD = re.compile(r"\{\w+\}")


def read_wording(prompt_file: str | None = None) -> Wording:
    """Return the fixed text that CrewAI puts in prompts, along with that of a crew's own `prompt_file`.

    Such a file replaces only some of the wording, and not on every version, so its texts join the rest.
    """
    usual = _default_wording()
    if not prompt_file:
        return usual
    own = (
        text for template in read_templates(prompt_file).values() for text in _TEMPLATE_FIELD.split(template) if text
    )
    return replace(usual, constants=(*usual.constants, *own))


def read_templates(prompt_file: str | None = None) -> dict[str, str]:
    """Return the prompt templates of CrewAI's translation file, or of `prompt_file`, keyed `section.name`."""
    translations = compat.TRANSLATIONS.get()
    sections = compat.TEMPLATES.of(translations(prompt_file=prompt_file), {}) if translations else {}
    return {
        f"{section}.{name}": text
        for section, texts in sections.items()
        for name, text in texts.items()
        if isinstance(text, str)
    }


@cache
def _default_wording() -> Wording:
    """Read CrewAI's default templates, the phrases written in its code, and its divider between outputs."""
    holders = (inspect.unwrap(name.get()) for name in compat.WORDING_FUNCTIONS if name)
    phrases = tuple(text for holder in holders for text in _strings_in(holder) if " " in text or "\n" in text)
    join = compat.JOIN_OUTPUTS.get()
    return Wording(read_templates(), phrases, join([SimpleNamespace(raw="")] * 2) if join else "\n\n")


def _strings_in(holder: object) -> Iterator[str]:
    """Yield the string constants of a function and of the functions inside it, or the string itself."""
    if isinstance(holder, str):
        yield holder
    for constant in getattr(getattr(holder, "__code__", holder), "co_consts", ()):
        yield from _strings_in(constant)
