"""The What if panel: the edits and cures that the reader has made so far, and the picture of their forecast."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

from crewviz.analysis.checks.cured import findings_after
from crewviz.analysis.context_rule import context_sources
from crewviz.analysis.cost import cost_report
from crewviz.analysis.forecast.caveats import SIZE_NOT_QUALITY
from crewviz.analysis.forecast.change_code import Language
from crewviz.analysis.forecast.change_input import model_name, read_change, token_count
from crewviz.analysis.forecast.edits import Edits, TaskKey, TaskKeys
from crewviz.analysis.forecast.models import worker_of
from crewviz.analysis.forecast.result import Forecast
from crewviz.analysis.forecast.rewiring import plan_change, step_before
from crewviz.analysis.task_lookup import find_task
from crewviz.analysis.wording import counted, dollars, listing
from crewviz.model.change import Change
from crewviz.model.costs import CostReport
from crewviz.model.errors import InputError
from crewviz.model.finding import Finding
from crewviz.model.outline import NodeId
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.forecast_board import forecast_board
from crewviz.render.page.scene import scene
from crewviz.render.sentence import Sentence, say
from crewviz.render.task_labels import lone_call
from crewviz.render.templating import fill

# For each control that is a checkbox with a slider: its keyword, the size that it starts at, and its name in an error.
_SWITCHED_SIZES = {"summary": ("summary_after", 200, "A summary"), "limit": ("max_tool_result", 500, "A limit")}
_EDIT_WORDS = {
    "output_tokens": "answers in {:,} tokens",
    "summary_after": "is followed by a summary of {:,} tokens",
    "max_tool_result": "has tool results cut to {:,} tokens",
    "tool_result_tokens": "gets tool results of {:,} tokens",
    "tool_calls": "makes {:,} tool calls",
    "model": "uses {}",
}


class _Tried(NamedTuple):
    """A finding whose cure the reader has tried."""

    code: str
    task: TaskKey | None


class WhatIf:
    """The state of the What if panel. `earlier` is the panel of the page before, whose edits and cures it keeps."""

    def __init__(self, explorer_page: ExplorerPage, earlier: WhatIf | None = None) -> None:
        self._explorer_page = explorer_page
        self._outline, self._keys = explorer_page.trace.outline, TaskKeys(explorer_page.trace)
        self._edits: Edits = earlier._edits if earlier else Edits()
        self._tried: tuple[_Tried, ...] = earlier._tried if earlier else ()
        self._set_aside: set[tuple[str, TaskKey]] | None = None

    def view(self, task: int, edit: Mapping[str, Any] | None, width: int, compact: bool) -> dict[str, Any]:
        """Apply one edit to `task`, unless CrewAI would refuse it. Return the forecast's panel, scene and sentence."""
        explorer_page, refusal = self._explorer_page, None
        try:
            forecast = self._apply(task, edit)
        except InputError as error:
            forecast, refusal = self._apply(task, None), str(error)
        change, sizes = self._change(self._edits), forecast.sizes
        costs = cost_report(sizes, explorer_page.price, explorer_page.runs_per_day)
        changed = change != Change()
        board = explorer_page.board
        if changed:
            board = replace(forecast_board(explorer_page, forecast.plan, sizes), windows=costs.near_window)
        panel = fill(
            "what_if",
            position=task,
            title=explorer_page.panels.labels.title,
            before=explorer_page.costs,
            after=costs,
            tokens=(explorer_page.sizes.billed.input_tokens, sizes.billed.input_tokens),
            floor="≥ " * sizes.is_floor,
            completed=explorer_page.trace.status == "completed",
            refusal=refusal,
            tried=list(self._verdicts(change)),
            # A message's figures would leave out what a summary is itself sent.
            explains=not change.summary_after,
            edits=list(self._edit_rows()),
            snippets={name: forecast.to_code(name) for name in get_args(Language)} if changed else {},
            caveats=forecast.caveats,
            **self._controls(task, change),
        )
        sentence = (
            _describe_change(
                explorer_page.costs, costs, explorer_page.sizes.billed.input_tokens, sizes.billed.input_tokens
            )
            if changed
            else say("Change a task in the panel to see a forecast.")
        )
        # The task in hand is never hidden in a stack, and a click on another stack picks one of its tasks.
        picture = {**scene(board, width, compact, explorer_page.trace.tasks[task].step), "stacks": []}
        return {"panel": panel, "scene": picture, "sentence": str(sentence.__html__())}

    def _change(self, edits: Edits) -> Change:
        """Return the change that the edits make to this run. Those from another run that do not fit wait aside."""
        if self._set_aside is None:
            fitting = self._edits.that_fit(self._explorer_page.sizes, self._keys)
            self._set_aside = self._edits.values.keys() - fitting.values.keys()
        self._set_aside -= {
            edit for edit in self._set_aside if edits.values.get(edit, ...) != self._edits.values.get(edit)
        }
        applied = {edit: value for edit, value in edits.values.items() if edit not in self._set_aside}
        return Edits(applied).as_change(self._keys)

    def _apply(self, task: int, edit: Mapping[str, Any] | None) -> Forecast:
        """Return the forecast with one more edit, and keep the edit. Raises `InputError` for one that is refused."""
        edits = self._with_edit(edit.get("task", task), edit) if edit else self._edits
        try:
            forecast = Forecast.of_change(self._explorer_page.sizes, self._change(edits))
        except InputError:
            self._set_aside = None
            raise
        self._edits = edits
        if edit and edit["name"] == "cure":
            tried = self._as_tried(self._explorer_page.findings[int(edit["value"])])
            self._tried = tuple(dict.fromkeys((*self._tried, tried)))
        elif edit and edit["name"] == "reset":
            self._tried = ()
        return forecast

    def _with_edit(self, task: int, edit: Mapping[str, Any]) -> Edits:
        """Return the reader's edits so far, with one more from the panel."""
        edits, key, value = self._edits, self._keys.of(task), edit.get("value")
        sources = _context_sources(self._explorer_page, self._change(edits), task)
        match edit["name"]:
            case "mode":
                previous = tuple(step_before(self._outline.tasks, task))
                modes = {"all_prior": None, "none": (), "explicit": sources or previous}
                return self._rewired(task, modes[str(value)])
            case "edge":
                kept = [source for source in sources if source != edit["source"]]
                if value:
                    later = (at for at, each in enumerate(kept) if _sort_key(each) > _sort_key(edit["source"]))
                    kept.insert(next(later, len(kept)), edit["source"])
                return self._rewired(task, kept)
            case "cure":
                keywords = self._explorer_page.findings[int(str(value))].change or {}
                cure = read_change(self._outline, partial(find_task, self._outline), **keywords)
                declared = {at: tuple(context_sources(self._outline.tasks, at)) for at in cure.context}
                return edits.with_cure(cure, self._keys, declared)
            case "size":
                return edits.with_value("output_tokens", key, token_count("An output", value))
            case "model":
                return edits.with_value("model", key, model_name(value)) if value else edits.without("model", key)
            case "summary" | "summary_size" | "limit" | "limit_size":
                keyword, usual, noun = _SWITCHED_SIZES[edit["name"].removesuffix("_size")]
                if value is False:
                    return edits.without(keyword, key)
                return edits.with_value(keyword, key, usual if value is True else token_count(noun, value, 1))
            case "undo":
                # Not by its place in the list, since a second click may arrive before the list is redrawn.
                return Edits({each: kept for each, kept in edits.values.items() if str(hash(each)) != value})
        return Edits()

    def _rewired(self, task: int, sources: Sequence[NodeId] | None) -> Edits:
        """Return the edits with a task's context set, or no longer edited if that is how the run has it."""
        key = self._keys.of(task)
        if not plan_change(self._outline, Change({task: None if sources is None else tuple(sources)}))[task].rewired:
            return self._edits.without("context", key)
        return self._edits.with_value("context", key, None if sources is None else tuple(map(self._keys.of, sources)))

    def _controls(self, task: int, change: Change) -> dict[str, Any]:
        """Return what the template needs for the controls of one task, which show the wiring before any summary."""
        explorer_page, outline = self._explorer_page, self._outline.tasks[task]
        kickoff, size = explorer_page.trace.kickoff_of(task), explorer_page.sizes.tasks[task]
        mode = plan_change(self._outline, Change(change.context))[task].outline.context_mode
        sources = _context_sources(explorer_page, change, task)
        last_summary = max((after for after in change.summary_after if after < task), default=-1)
        covered = (node for node in dict.fromkeys(sources) if isinstance(node, int) and node <= last_summary)
        remark = None
        if task and outline.is_async and mode == "all_prior":
            remark = say("It is async, so with `context` unset it gets nothing. Give it a list.")
        elif names := listing(explorer_page.panels.labels.title(node) for node in covered):
            remark = say("It gets a summary in place of {}. A summary's size is the same whatever it covers.", names)
        worker = worker_of(kickoff.outline, task - kickoff.first_task)
        listed = {node for each in kickoff.positions for node in self._outline.tasks[each].context}
        return {
            "is_in_a_crew": lone_call(explorer_page.trace, task) is None,
            "kickoffs": len(self._keys.positions(self._keys.of(task))),
            "remark": remark,
            "mode": mode,
            "candidates": [
                *(outside.id for outside in self._outline.outside if outside.id in listed),
                *range(outline.crew_start, task),
            ],
            "sources": sources,
            "size": change.output_tokens.get(task, size.answer_tokens),
            "largest": max(4 * size.answer_tokens, 2_000),
            "resizable": size.passed_tokens is not None,
            "summary": change.summary_after.get(task),
            "has_tools": bool(outline.tools),
            "limit": change.max_tool_result.get(task),
            "model": change.model.get(task, ""),
            "old_model": None if worker is None else kickoff.outline.agents[worker].model,
        }

    def _edit_rows(self) -> Iterator[tuple[str, str, str, bool]]:
        """Yield each edit's number, its task's name, what it does, and whether it applies to this run."""
        for (keyword, task), value in self._edits.values.items():
            if keyword != "context":
                words = _EDIT_WORDS[keyword].format(value)
            elif value is None or len(value) > 3:
                words = f"reads {'all prior outputs' if value is None else counted(len(value), 'task')}"
            else:
                words = f"reads {listing(source.name for source in value) or 'nothing'}"
            yield str(hash((keyword, task))), task.name, words, (keyword, task) not in (self._set_aside or ())

    def _as_tried(self, finding: Finding) -> _Tried:
        return _Tried(finding.code, None if finding.task is None else self._keys.of(finding.task))

    def _verdicts(self, change: Change) -> Iterator[tuple[Finding, Finding | None]]:
        """Yield each tried finding that this run has, and the finding as it stands after the change, if it does."""
        explorer_page = self._explorer_page
        made = {self._as_tried(each): each for each in reversed(explorer_page.findings)} if self._tried else {}
        if not (tried := [each for each in self._tried if each in made]):
            return
        after = findings_after(explorer_page.sizes, change, explorer_page.price, explorer_page.usage.evidence)
        for each in tried:
            # A cure that is half undone may move the finding to another task.
            same = (found for found in after if found.code == each.code)
            left = (found for found in same if self._as_tried(found) == each or self._as_tried(found) not in made)
            yield made[each], next(left, None)


def _context_sources(explorer_page: ExplorerPage, change: Change, task: int) -> Sequence[NodeId]:
    """Return the tasks whose output `task` gets as context under the change, before any summary is inserted."""
    plan = plan_change(explorer_page.trace.outline, Change(change.context))
    return context_sources([each.outline for each in plan], task)


def _sort_key(node: NodeId) -> int:
    """Return a key that sorts tasks by position, with those outside the crew first."""
    return node if isinstance(node, int) else -1


def _describe_change(before: CostReport, after: CostReport, old: int, new: int) -> Sentence:
    """Return a sentence on how the input tokens, `old` and `new`, and the cost differ from the run's."""
    cost = ""
    if before.per_run and after.per_run is not None and dollars(before.per_run) != dollars(after.per_run):
        cost = f"The cost goes from {dollars(before.per_run)} to {dollars(after.per_run)}"
        cost += f" ({_share(before.per_run, after.per_run)}). "
    if new == old:
        return say("The input stays at **{}** tokens. {}", old, cost + SIZE_NOT_QUALITY)
    return say("The input goes from {} to **{}** tokens ({}). {}", old, new, _share(old, new), cost + SIZE_NOT_QUALITY)


def _share(old: float, new: float) -> str:
    return f"{(new - old) / (old or 1):+.0%}".replace("-", "−")
