"""The checker for the exercise on what a Flow's steps pass to one another."""

from __future__ import annotations

from crewviz.api.run import Run
from crewviz.api.verbs import rehearse
from crewviz.course.checkers.reading import prompt_text, quoted_list, require_tasks
from crewviz.course.mistakes import quote_briefly
from crewviz.course.verdict import Verdict, correct, not_yet

_DRAFT = "A lighthouse keeper waits out one long winter, and the sea sends him a visitor."
_REVIEW = "Too gloomy for a comedy. Say that it lasts ninety minutes, with no interval."
_PRAISE = "Good to print as it stands."


def brief_the_rewrite(flow: object) -> Verdict:
    """Check that the Flow's rewrite task is told the draft and the review, and runs only when changes are asked for."""
    run = _rehearse_with_review(flow, _REVIEW)
    if not run.steps:
        return not_yet("This is a crew. Pass the Flow's class.")
    require_tasks(run, ["draft", "review"])
    if _DRAFT not in prompt_text(run, "review"):
        return not_yet("“review” is no longer told the draft, so the editor has nothing to read.")
    if not (rewrites := _rewrite_positions(run)):
        return not_yet(f"The editor asked for changes, and “rewrite” never ran. {_why_it_ended(run)}".strip())
    told, kickoff = prompt_text(run, rewrites[0]), run._trace.kickoffs[run.tasks[rewrites[0]].kickoff or 0]
    if kickoff.missing_inputs:
        name = kickoff.missing_inputs[0]
        return not_yet(f"“rewrite” has the placeholder `{{{name}}}`, and its step passes no input called `{name}`.")
    missing = {what: text for what, text in (("the draft", _DRAFT), ("the review", _REVIEW)) if text not in told}
    if missing:
        gap = f"“rewrite” is not told {' or '.join(missing)}."
        for name, value in kickoff.inputs.items():
            if any(text in str(value) for text in missing.values()):
                return not_yet(f"{gap} Its step passes `{name}`, but the description has no `{{{name}}}` to hold it.")
        return not_yet(f"{gap} {_describe_inputs(kickoff.inputs)}")
    if _rewrite_positions(_rehearse_with_review(flow, _PRAISE)):
        return not_yet(f"“rewrite” has what it needs, but it now runs even when the editor says “{_PRAISE}”")
    return correct("The label chooses the step, and “rewrite” is told both the draft and the review.")


def _rehearse_with_review(flow: object, review: str) -> Run:
    """Rehearse the Flow with a fixed draft, and with `review` as the editor's answer."""
    return rehearse(flow, outputs={"draft": _DRAFT, "review": review})


def _rewrite_positions(run: Run) -> list[int]:
    """Return the positions of the tasks named "rewrite" that sent a prompt."""
    return [position for position, task in enumerate(run.tasks) if task.name == "rewrite" and task.first_prompt]


def _why_it_ended(run: Run) -> str:
    """Return a sentence that says why the Flow stopped where it did."""
    for step in reversed(run.steps):
        if step.route is not None and not run._trace.flows[step.flow].listeners(step.route):
            return f"“{step.name}” returned {quote_briefly(step.route)} as its label, and no step listens for that."
    return f"The Flow ended after {quoted_list([step.name for step in run.steps])}."


def _describe_inputs(inputs: dict[str, object]) -> str:
    """Return a sentence that says what is wrong with the inputs that the rewrite step passed to its crew."""
    for name, value in inputs.items():
        if value == "revise":
            return f"`{name}` holds the router's label, “revise”: that is all that a router's listener is given."
        if value in ("", None):
            return f"`{name}` is empty when the step reads it. Does an earlier step save it in `self.state`?"
    return f"Its step passes {quoted_list(list(inputs))}, and a task in a Flow gets only what its step passes."
