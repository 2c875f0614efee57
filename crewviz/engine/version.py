"""The CrewAI versions that crewviz can drive."""

from __future__ import annotations

import importlib
import re
from types import ModuleType

from crewviz.model.errors import EngineError

OLDEST_CREWAI = "1.15.3"


def require_crewai() -> str:
    """Return CrewAI's version."""
    remedy = f'Run: pip install --upgrade "crewai>={OLDEST_CREWAI}"'
    try:
        import crewai
    except ImportError as error:
        raise EngineError(f"CrewAI cannot be imported ({error}). {remedy}") from error
    version = str(getattr(crewai, "__version__", "0"))
    if _numbers(version) < _numbers(OLDEST_CREWAI):
        raise EngineError(f"crewviz needs CrewAI {OLDEST_CREWAI} or later, and {version} is installed. {remedy}")
    return version


def import_engine(module: str = "crewviz.engine.capture.listening") -> ModuleType:
    """Engine modules import CrewAI's internals. Come through here first, so that a mismatch is a clear error."""
    require_crewai()
    try:
        return importlib.import_module(module)
    except (ImportError, AttributeError) as error:
        raise missing_internal(f"part of its expected layout ({error})") from error


def missing_internal(name: str) -> EngineError:
    return EngineError(
        f"CrewAI {require_crewai()} lacks {name}, which crewviz relies on to keep a run safe and exact. "
        "Nothing was run. Upgrade crewviz, or install the CrewAI version that its uv.lock names."
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
