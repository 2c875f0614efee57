"""CrewAI's fixed wording, read from the installed CrewAI so that no copy of it can go stale."""

from __future__ import annotations

import inspect
from functools import cache

from crewviz.engine import compat
from crewviz.model.capture import Wording


@cache
def read_wording() -> Wording:
    templates = {
        f"{section}.{name}": text
        for section, texts in compat.TRANSLATIONS.get({}).items()
        for name, text in texts.items()
        if isinstance(text, str)
    }
    functions = (inspect.unwrap(name.get()) for name in compat.WORDING_FUNCTIONS if name)
    constants = (text for function in functions if inspect.isfunction(function) for text in function.__code__.co_consts)
    phrases = tuple(text for text in constants if isinstance(text, str) and (" " in text or "\n" in text))
    return Wording(templates, phrases, compat.DIVIDER.get("\n\n"))
