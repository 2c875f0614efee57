"""CrewAI's fixed wording, read from the installed CrewAI so that no copy of it can go stale."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Iterator
from functools import cache
from types import CodeType

from crewai.utilities.formatter import DIVIDERS
from crewai.utilities.i18n import I18N_DEFAULT

from crewviz.analysis.attribution.pieces import FRAMING, Piece, literals

DIVIDER = Piece(DIVIDERS, "framing", "divider")

# These build prompts from string constants of their own, not from the translation file.
_PROMPT_BUILDERS = (
    "crewai.task:Task.prompt",
    "crewai.agent.core:Agent._retrieve_memory_context",
    "crewai.agent.core:Agent._use_trained_data",
    "crewai.agents.agent_builder.base_agent_executor:BaseAgentExecutor._save_to_memory",
    "crewai.agents.agent_executor:AgentExecutor._synthesize_final_answer_from_todos",
    "crewai.experimental.agent_executor:AgentExecutor._synthesize_final_answer_from_todos",
    "crewai.llms.providers.openai.completion:OpenAICompletion._format_messages",
    "crewai.tasks.llm_guardrail:LLMGuardrail._validate_output",
    "crewai.tools.memory_tools:RecallMemoryTool._run",
    "crewai.utilities.planning_handler:CrewPlanner._create_planner_task",
    "crewai.utilities.planning_handler:CrewPlanner._create_tasks_summary",
    "crewai.utilities.reasoning_handler:AgentReasoning._format_available_tools",
)


def template(name: str, section: str = "slices") -> str:
    """One of CrewAI's templates, or "" when this version has none of that name."""
    return str(I18N_DEFAULT._prompts.get(section, {}).get(name, ""))


def begins_like(text: str, name: str, section: str = "slices") -> bool:
    fixed = literals(template(name, section))
    return bool(fixed) and text.startswith(fixed[0].rstrip())


def context_header() -> Piece:
    return Piece("".join(literals(template("task_with_context"))), "framing", "context header")


@cache
def fixed_wording() -> tuple[Piece, ...]:
    templates = (text for section in I18N_DEFAULT._prompts.values() for text in section.values())
    stretches = [part for text in templates if isinstance(text, str) for part in literals(text)]
    stretches += [text for builder in _PROMPT_BUILDERS for text in _constants(builder)]
    trimmed = (text.strip() for text in stretches if " " in text.strip())
    return tuple(FRAMING.holding(text) for text in dict.fromkeys([*stretches, *trimmed]))


def _constants(builder: str) -> Iterator[str]:
    try:
        code: CodeType = inspect.unwrap(pkgutil.resolve_name(builder)).__code__
    except (ImportError, AttributeError):
        return  # its wording is then shown as of unknown origin
    for constant in code.co_consts:
        if isinstance(constant, str) and (" " in constant or "\n" in constant):
            yield constant
