"""Which version of CrewAI is installed."""

from __future__ import annotations

from functools import cache

from crewviz.analysis.context_rule import rule_of
from crewviz.analysis.versions import is_older
from crewviz.model.errors import EngineError
from crewviz.model.outline import ContextRule

OLDEST_CREWAI = "0.80"
CURRENT_CREWAI = "1.15.3"
"""From this version on, every feature's names are expected. Older ones may never have had the feature."""


def require_crewai(oldest: str = OLDEST_CREWAI, needed_by: str = "crewviz") -> str:
    """Return CrewAI's version."""
    try:
        import crewai
    except ImportError as error:
        raise EngineError(f"CrewAI cannot be imported ({error}). Run: pip install crewai") from error
    version = str(getattr(crewai, "__version__", "0"))
    if is_older(version, oldest):
        raise EngineError(
            f"{needed_by} needs CrewAI {oldest} or later, and {version} is installed. Use an environment that has it, "
            f'or run: pip install --upgrade "crewai>={oldest}"'
        )
    return version


@cache
def is_before(version: str) -> bool:
    return is_older(require_crewai(), version)


@cache
def installed_rule() -> ContextRule:
    return rule_of(require_crewai())
