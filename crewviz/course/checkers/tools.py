"""Checkers for the exercises that call the learner's real tools."""

from __future__ import annotations

import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from typing import Any
from uuid import uuid4

from crewviz.api.run import Run
from crewviz.api.verbs import rehearse
from crewviz.course.checkers.calling import call_answer
from crewviz.course.checkers.reading import prompt_text, quoted_list, require_tasks, task_outline
from crewviz.course.mistakes import quote_briefly
from crewviz.course.verdict import Verdict, correct, not_yet
from crewviz.model.errors import InputError

_TOOL_ERROR = "Error executing tool: "

_SEARCH_BUDGET = 1_500
_PAGE_LINES = 28
_FINDS = {
    "storm": ("net loft", "north pier"),
    "wreck": ("brig Halcyon",),
    "whale": ("harbour mouth",),
    "fire": ("rope works",),
}


def trim_the_search(crew: Any) -> Verdict:
    """Check that the research task fits its token budget, while its searches still find every event."""
    from crewviz.engine.rehearsal.scripting.turns import ToolCall

    _require_tools(rehearse(crew), {"research": "search"})
    searches = [ToolCall("search", {"query": query}) for query in _FINDS]
    run = rehearse(crew, outputs={"research": [*searches, 500]}, run_tools=True)
    results, tokens = _tool_results(run, "research"), run.task("research").input_tokens
    if len(results) < len(_FINDS):
        return not_yet(f"“research” was stopped before its {len(_FINDS)} searches were done, and it needs them all.")
    for (query, wanted), result in zip(_FINDS.items(), results, strict=False):
        if missing := [words for words in wanted if words not in result]:
            gave = f"It gave {quote_briefly(result)}" if result.strip() else "It matched nothing."
            return not_yet(f"A search for “{query}” no longer finds the line about the {missing[0]}. {gave}")
    if tokens <= _SEARCH_BUDGET:
        return correct(f"“research” takes {tokens:,} input tokens, and its four searches still find every event.")
    over = f"“research” takes {tokens:,} input tokens, and the budget is {_SEARCH_BUDGET:,}."
    if any(len(result.splitlines()) != _PAGE_LINES for result in results):
        longest = max(results, key=len)
        return not_yet(f"{over} The longest result has {len(longest):,} characters: {quote_briefly(longest)}")
    if any("cache" in getattr(each, "model_fields_set", ()) for each in (crew, *getattr(crew, "agents", ()))):
        return not_yet(f"{over} `cache` decides whether a tool runs again, and not what is sent to the model.")
    return not_yet(f"{over} Each search still returns a whole page.")


def separate_the_bills(build_crew: object) -> Verdict:
    """Check that two overlapping runs of `build_crew()` each bill only their own part.

    A second customer is served from start to finish while the first is half way.
    """
    from crewai import Crew

    parts = [f"{part} no. {uuid4().hex[:6]}" for part in ("saddle", "chain")]
    # As in a server, each request builds its crew and runs it in a context of its own.
    requests = [copy_context() for _ in parts]
    spare, crew = copy_context().run(call_answer, build_crew), requests[0].run(call_answer, build_crew)
    if not isinstance(crew, Crew) or crew is spare:
        given = "the same one twice" if isinstance(crew, Crew) else f"`{type(crew).__name__}`"
        return not_yet(f"`build_crew` must return a new `Crew` each time that it is called, and it returned {given}.")
    _require_tools(rehearse(spare), {"repair": "fit_part", "bill": "list_parts"})
    own_callback, overtaking = crew.tasks[0].callback, []

    def serve_another(output: Any) -> None:
        if own_callback:
            own_callback(output)
        with ThreadPoolExecutor(1) as pool:
            overtaking.append(pool.submit(requests[1].run, lambda: _rehearse_repair(call_answer(build_crew), parts[1])))

    crew.tasks[0].callback = serve_another
    runs = [requests[0].run(_rehearse_repair, crew, parts[0]), *(future.result() for future in overtaking)]
    if len(runs) < len(parts):
        return not_yet("Something removed the first task's callback, which this check needs.")
    bills = ["".join(_tool_results(run, "repair") + _tool_results(run, "bill")) for run in runs]
    if any(other in bill for other, bill in zip(parts[::-1], bills, strict=True)):
        return _explain_mixed_bills(spare, was_emptied=parts[0] not in "".join(_tool_results(runs[1], "bill")))
    if any(part not in "".join(_tool_results(run, "bill")) for part, run in zip(parts, runs, strict=True)):
        return not_yet("Nothing leaks, but `list_parts` no longer returns the part that the same run fitted.")
    if crew.before_kickoff_callbacks and parts[0] not in prompt_text(runs[0], "repair"):
        return not_yet("Nothing leaks, but “repair” is no longer told the part. A hook must `return inputs`.")
    return correct("Two overlapping runs, and each bill holds its own part and no other.")


def _explain_mixed_bills(crew: Any, *, was_emptied: bool) -> Verdict:
    """Return the verdict that says why one customer's part appeared on another's bill."""
    mixed = "Two customers at once are still billed for each other's parts."
    if was_emptied:
        return not_yet(
            "The first customer was billed for the second one's part. "
            "Emptying or replacing a shared list is not enough when runs overlap: each run needs its own."
        )
    tools = [
        tool.func for agent in crew.agents for tool in agent.tools or () if inspect.isfunction(vars(tool).get("func"))
    ]
    reached = [inspect.getclosurevars(tool) for tool in tools]
    for value in (value for names in reached for value in (*names.globals.values(), *names.nonlocals.values())):
        if isinstance(value, ContextVar):
            with suppress(LookupError):
                Context().run(value.get)
                return not_yet(f"{mixed} A `ContextVar` has one default for all runs, so `set` a new list in each.")
            return not_yet(f"{mixed} Both runs find the same list in the `ContextVar`, so `set` a new one in each.")
    return not_yet(f"{mixed} Every crew's tools share one store.")


def _rehearse_repair(crew: object, part: str) -> Run:
    """Rehearse the repair crew for one part, with its real tools and callbacks."""
    from crewviz.engine.rehearsal.scripting.turns import ToolCall

    outputs = {"repair": [ToolCall("fit_part", {"part": part}), "Fitted."], "bill": [ToolCall("list_parts"), "Sent."]}
    return rehearse(crew, {"part": part}, outputs=outputs, run_callbacks=True, run_tools=True)


def _require_tools(run: Run, needs: dict[str, str]) -> None:
    """Raise `InputError` unless each task in `needs` ran and has the tool named for it."""
    require_tasks(run, needs)
    for task, tool in needs.items():
        if tool not in (has := task_outline(run, task).tools):
            raise InputError(
                f"“{task}” must still have the tool “{tool}”. It has {quoted_list(has) if has else 'none'}."
            )


def _tool_results(run: Run, task: str) -> list[str]:
    """Return what a task's tools returned, and raise `InputError` if one of them failed.

    CrewAI passes a tool's error to the model as if it were a result.
    """
    last = [each for each in run.task(task).calls if each.purpose in ("task", "tool_round")][-1]
    results = [message["content"] for message in last.messages if message["role"] == "tool"]
    for result in results:
        if not result.startswith(_TOOL_ERROR):
            continue
        if unset := re.search(r"<ContextVar name='([^']*)'", result):
            raise InputError(
                f"A tool read the `ContextVar` “{unset[1]}”, which has no value in this run. "
                "Call its `set([])` at the start of each run."
            )
        raise InputError(f"A tool of “{task}” failed with {quote_briefly(result.removeprefix(_TOOL_ERROR))}")
    return results
