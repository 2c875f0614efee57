"""Every way in which versions of CrewAI behave differently, in one table. No other file compares versions."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from crewviz.model.outline import ContextRule


class Versions(NamedTuple):
    """The versions from `since` up to, but not including, `until`. `version in versions` tests one.

    An import may not name its version, which is then taken to be the newest.
    """

    since: str = "0"
    until: str | None = None

    def __contains__(self, version: object) -> bool:
        if version == "":
            return self.until is None
        numbers = _numbers(str(version))
        return _numbers(self.since) <= numbers and (self.until is None or numbers < _numbers(self.until))


@lru_cache(maxsize=256)
def _numbers(version: str) -> tuple[int, ...]:
    """Return a version's major, minor and patch numbers."""
    return (*map(int, re.findall(r"\d+", version)), 0, 0, 0)[:3]


# What crewviz supports
SUPPORTED = Versions("0.80")
FLOWS = Versions("0.130")
CURRENT = Versions("1.15.3")
"""Has every name that crewviz reads, clients whose requests can be read as they are sent, and declarative Flows."""
BEFORE_CURRENT = Versions(until=CURRENT.since)

# Context. A saved run names its rule by the version that brought it.
CONTEXT_RULES: dict[ContextRule, Versions] = {
    "0.80": Versions(until="0.102"),
    "0.102": Versions("0.102", "0.120"),
    "0.120": Versions("0.120", "1.14.5"),
    "1.14.5": Versions("1.14.5"),
}
EMPTY_CONTEXT_ISOLATES = Versions("0.120")

# Agents
OLD_EXECUTOR = Versions(until="1.14.5")
"""Demands "Final Answer:", nudges after a native tool call and not a written one, and has the older memory classes."""
ANSWER_FORMAT_WITHOUT_TOOLS = Versions(until="1.9")
"""Tells even an agent with no tools how to word its answer."""
AGENTS_TOOLS_COME_FIRST = Versions(until="0.100")
"""A task's own tools may be ignored if its agent has any. Seen on 0.80."""
AGENT_PLANS_IN_STEPS = Versions("1.14.5")
AGENT_EDITS_ITS_TASK = BEFORE_CURRENT
COWORKER_RESENDS_CONVERSATIONS = Versions("1.8", "1.14.4")
BUSY_AGENT_RAISES = Versions("1.14.5", "1.15.55")

# Models
LITELLM_ONLY = Versions(until="1.0")
"""Every model goes through LiteLLM, and a request does not name its agent."""
TOOLS_AS_TEXT = Versions(until="1.9")
OUTPUT_MODELS_AS_TEXT = Versions(until="1.9")
PLANNER_HAS_A_FIXED_MODEL = Versions(until="1.14.5")
MODEL_ROUTING = Versions("1.15.55")
CACHE_BREAKPOINTS = Versions("1.14.5")
CACHE_BREAKPOINT_MOVES = Versions("1.15.55")

# The rest
GUARDRAILS_RUN_INLINE = Versions(until="1.0")
CALLBACKS_ARE_NOT_AWAITED = Versions(until="1.7")
"""Seen up to 1.6.1. By 1.12 they are awaited."""
ONE_TABLE_OF_LISTENERS = Versions(until="1.0")
KNOWLEDGE_STORE_IS_REPLACEABLE = Versions("1.14.5")
