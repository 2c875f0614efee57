"""See what every task in a CrewAI crew is really told.

Names are imported on first use, so that `import crewviz` is instant and a saved run opens without CrewAI.
`__init__.pyi` lists them again for editors and type checkers.
"""

from importlib import import_module

__version__ = "0.2.0"

_HOMES = {
    "Call": "crewviz.model.calls",
    "Comparison": "crewviz.api.comparison",
    "CostReport": "crewviz.api.results",
    "CrewvizError": "crewviz.model.errors",
    "Delegate": "crewviz.engine.rehearsal.scripting.turns",
    "EngineError": "crewviz.model.errors",
    "Finding": "crewviz.api.checks",
    "Forecast": "crewviz.api.results",
    "InputError": "crewviz.model.errors",
    "Leak": "crewviz.api.checks",
    "LoadError": "crewviz.model.errors",
    "LoadedCrew": "crewviz.loading.loaded",
    "Price": "crewviz.model.price",
    "PriceTier": "crewviz.model.price",
    "Run": "crewviz.api.run",
    "RunFailed": "crewviz.model.errors",
    "RunFileError": "crewviz.model.errors",
    "Runs": "crewviz.api.runs",
    "ScriptedLLM": "crewviz.engine.rehearsal.scripting.scripted_llm",
    "Segment": "crewviz.model.calls",
    "ToolCall": "crewviz.engine.rehearsal.scripting.turns",
    "Trail": "crewviz.api.results",
    "Trial": "crewviz.api.trial_result",
    "build_graph": "crewviz.api.verbs",
    "check": "crewviz.api.checks",
    "compare": "crewviz.api.compare",
    "explore": "crewviz.widgets.explore",
    "explore_chain": "crewviz.course.chain.widget",
    "find_leaks": "crewviz.api.checks",
    "forecast_chain": "crewviz.api.results",
    "load_crew": "crewviz.loading.live_load",
    "load_last_run": "crewviz.api.run",
    "load_run": "crewviz.api.run",
    "load_runs": "crewviz.api.run_sources",
    "load_trial": "crewviz.api.trial_result",
    "quiz": "crewviz.course.quiz.widget",
    "record": "crewviz.api.verbs",
    "recording": "crewviz.api.verbs",
    "rehearse": "crewviz.api.verbs",
    "to_mermaid": "crewviz.api.verbs",
    "trial": "crewviz.api.trial",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'crewviz' has no attribute {name!r}")
    home = _HOMES[name]
    if name in ("LoadedCrew", "load_crew"):
        import_module("crewviz.engine.crewai_version").require_crewai()
    return getattr(import_module(home), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
