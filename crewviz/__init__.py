"""See what every task in a CrewAI crew is really told.

Names are imported on first use, so that `import crewviz` is instant and a saved run opens without CrewAI.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "Delegate": "crewviz.engine.scripting.turns",
    "ScriptedLLM": "crewviz.engine.scripting.scripted_llm",
    "ToolCall": "crewviz.engine.scripting.turns",
    "build_graph": "crewviz.api.verbs",
    "record": "crewviz.api.verbs",
    "recording": "crewviz.api.verbs",
    "rehearse": "crewviz.api.verbs",
    "Call": "crewviz.model.calls",
    "Comparison": "crewviz.api.comparison",
    "CostReport": "crewviz.api.costs",
    "CrewvizError": "crewviz.model.errors",
    "EngineError": "crewviz.model.errors",
    "Finding": "crewviz.api.checks",
    "Forecast": "crewviz.api.forecast",
    "InputError": "crewviz.model.errors",
    "Leak": "crewviz.api.checks",
    "LoadError": "crewviz.model.errors",
    "LoadedCrew": "crewviz.engine.loading",
    "Price": "crewviz.model.price",
    "Run": "crewviz.api.run",
    "RunFailed": "crewviz.model.errors",
    "RunFileError": "crewviz.model.errors",
    "Segment": "crewviz.model.calls",
    "check": "crewviz.api.checks",
    "compare": "crewviz.api.comparison",
    "explore": "crewviz.widgets.explorer",
    "explore_chain": "crewviz.widgets.chain",
    "find_leaks": "crewviz.api.checks",
    "forecast_chain": "crewviz.api.forecast",
    "load_crew": "crewviz.engine.loading",
    "load_run": "crewviz.api.run_files",
    "quiz": "crewviz.widgets.quiz",
    "to_mermaid": "crewviz.api.mermaid",
}

__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'crewviz' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
