"""CrewAI's fixed wording, read from the installed CrewAI so that no copy of it can go stale."""

from __future__ import annotations

import inspect
import re
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from crewviz.engine import compat
from crewviz.model.capture import Wording

_HOLE = re.compile(r"\{\w+\}")


def read_wording(prompt_file: str | None = None) -> Wording:
    """A crew's own file replaces only some of the wording, and not on every version, so its texts join the rest."""
    usual = _usual_wording()
    if not prompt_file:
        return usual
    own = (text for template in read_templates(prompt_file).values() for text in _HOLE.split(template) if text)
    return replace(usual, constants=(*usual.constants, *own))


def read_templates(prompt_file: str | None = None) -> dict[str, str]:
    translations = compat.TRANSLATIONS.get()
    sections = compat.TEMPLATES.of(translations(prompt_file=prompt_file), {}) if translations else {}
    return {
        f"{section}.{name}": text
        for section, texts in sections.items()
        for name, text in texts.items()
        if isinstance(text, str)
    }


@cache
def _usual_wording() -> Wording:
    functions = (inspect.unwrap(name.get()) for name in compat.WORDING_FUNCTIONS if name)
    constants = (text for function in functions if inspect.isfunction(function) for text in function.__code__.co_consts)
    phrases = tuple(text for text in constants if isinstance(text, str) and (" " in text or "\n" in text))
    join = compat.JOIN_OUTPUTS.get()
    return Wording(read_templates(), phrases, join([SimpleNamespace(raw="")] * 2) if join else "\n\n")
