"""The kinds of prompt text through which a leak can travel, each with its name and its cure."""

from crewviz.model.calls import SegmentKind

ROUTES: dict[SegmentKind, tuple[str, str]] = {
    "task": (
        "the task's own text",
        "Do not edit a description in a hook: use a `{placeholder}`. If runs overlap, build a fresh crew for each.",
    ),
    "agent": (
        "the agent's role, goal or backstory",
        "Do not edit an agent in a hook: use a `{placeholder}`. If runs overlap, build a fresh crew for each.",
    ),
    "callback": (
        "text that a hook or callback added",
        "Pass each run's values through a `{placeholder}`, and keep no state in the function between runs.",
    ),
    "context": (
        "the context",
        "A `Task` keeps its last output. Build a fresh crew, with fresh tasks, for each request.",
    ),
    "tool_result": (
        "a tool's result",
        "Runs share their tool objects, even under `kickoff_for_each`. Keep each run's state in a `ContextVar`.",
    ),
    "memory": (
        "memory",
        "Give each user or request its own `Memory` storage, or a `root_scope` that no other starts with, "
        "or turn memory off.",
    ),
    "knowledge": ("knowledge", "Give each user or request its own knowledge sources and storage."),
    "feedback": ("a guardrail's feedback", "Keep no state in the guardrail between runs."),
    "history": ("the conversation's history", "Build fresh agents for each request."),
    "unknown": ("text of unknown origin", "Build a fresh crew for each request, and look for state in global hooks."),
}
