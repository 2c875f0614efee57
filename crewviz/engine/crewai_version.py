"""Which version of CrewAI is installed."""

from __future__ import annotations

from functools import cache

from crewviz.analysis.versions import SUPPORTED, Versions
from crewviz.model.errors import EngineError


def require_crewai(versions: Versions = SUPPORTED, needed_by: str = "crewviz") -> str:
    """Return CrewAI's version. Raises `EngineError` if CrewAI is missing, or older than `versions`."""
    try:
        import crewai
    except ImportError as error:
        raise EngineError(f"CrewAI cannot be imported ({error}). Run: pip install crewai") from error
    version = str(getattr(crewai, "__version__", "0"))
    if version not in versions:
        raise EngineError(
            f"{needed_by} needs CrewAI {versions.since} or later, and {version} is installed. Use an environment that "
            f'has it, or run: pip install --upgrade "crewai>={versions.since}"'
        )
    return version


@cache
def crewai_is(versions: Versions) -> bool:
    """Return whether the installed CrewAI is one of these versions."""
    return require_crewai() in versions
