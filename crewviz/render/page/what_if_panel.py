"""The What if panel: the change that the reader has made so far, and the picture of its forecast."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from crewviz.analysis.context_rule import context_sources, parallel_batches
from crewviz.analysis.cost import cost_report
from crewviz.analysis.forecast.caveats import SIZE_NOT_QUALITY
from crewviz.analysis.forecast.change_code import Language
from crewviz.analysis.forecast.change_input import token_count
from crewviz.analysis.forecast.result import Forecast
from crewviz.analysis.forecast.rewiring import plan_change, step_before
from crewviz.analysis.wording import listing
from crewviz.model.change import Change, PlannedTask
from crewviz.model.errors import InputError
from crewviz.model.outline import NodeId
from crewviz.model.sizes import RunSize, TaskSize
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.scene import scene
from crewviz.render.picture.board import ROUND_NAMES, Board, Column, Link, Slice
from crewviz.render.sentence import Sentence, say
from crewviz.render.task_labels import lone_call
from crewviz.render.templating import fill
from crewviz.render.theme import KIND_COLOURS, MUTED, SUMMARY_COLOUR, shorten, task_colour

_SUMMARY_TOKENS = 200


class WhatIf:
    """The state of the What if panel: the change that the reader has built up, one edit at a time."""

    def __init__(self, explorer_page: ExplorerPage, change: Change | None = None) -> None:
        self._explorer_page = explorer_page
        self._outline = explorer_page.trace.outline
        self.change = change or Change()

    def view(self, task: int, edit: Mapping[str, Any] | None, width: int, compact: bool) -> dict[str, Any]:
        """Apply one edit to `task`, unless CrewAI would refuse it. Return the forecast's panel, scene and sentence."""
        explorer_page, refusal = self._explorer_page, None
        try:
            change = self._with_edit(task, edit) if edit else self.change
            forecast = Forecast.of_change(explorer_page.sizes, change)
            self.change = change
        except InputError as error:
            forecast, refusal = Forecast.of_change(explorer_page.sizes, self.change), str(error)
        sizes, plan = forecast.sizes, forecast.plan
        costs = cost_report(sizes, explorer_page.price, explorer_page.runs_per_day)
        changed = self.change != Change()
        board = (
            replace(_forecast_board(explorer_page, plan, sizes), windows=costs.near_window)
            if changed
            else explorer_page.board
        )
        sources = self._context_sources(task)
        answer = explorer_page.sizes.tasks[task].answer_tokens
        panel = fill(
            "what_if",
            position=task,
            title=explorer_page.panels.labels.title,
            before=explorer_page.costs,
            after=costs,
            tokens=(explorer_page.sizes.billed.input_tokens, sizes.billed.input_tokens),
            changed=changed,
            is_in_a_crew=lone_call(explorer_page.trace, task) is None,
            floor="≥ " * sizes.is_floor,
            completed=explorer_page.trace.status == "completed",
            refusal=refusal,
            remark=self._explain_difference(task, sources),
            mode=self._context_mode(task),
            candidates=[
                *(outside.id for outside in self._outline.outside),
                *range(self._outline.tasks[task].crew_start, task),
            ],
            sources=sources,
            size=self.change.output_tokens.get(task, answer),
            largest=max(4 * answer, 2_000),
            resizable=explorer_page.sizes.tasks[task].passed_tokens is not None,
            summary=self.change.summary_after.get(task),
            snippets={name: forecast.to_code(name) for name in get_args(Language)} if changed else {},
            caveats=forecast.caveats,
        )
        sentence = (
            _describe_change(explorer_page.sizes, sizes)
            if changed
            else say("Change a task in the panel to see a forecast.")
        )
        # The task in hand is never hidden in a stack, and a click on another stack picks one of its tasks.
        picture = {**scene(board, width, compact, explorer_page.trace.tasks[task].step), "stacks": []}
        return {"panel": panel, "scene": picture, "sentence": str(sentence.__html__())}

    def _context_sources(self, task: int) -> Sequence[NodeId]:
        """Return the tasks whose output `task` gets as context under the change, before any summary is inserted."""
        plan = plan_change(self._outline, Change(context=self.change.context))
        return context_sources([each.outline for each in plan], task)

    def _explain_difference(self, task: int, sources: Sequence[NodeId]) -> Sentence | None:
        """Return a sentence on why a task's controls differ from the picture, or None if they agree.

        The controls show the wiring before any summary.
        """
        if task and self._outline.tasks[task].is_async and self._context_mode(task) == "all_prior":
            return say("It is async, so with `context` unset it gets nothing. Give it a list.")
        last_summary = max((after for after in self.change.summary_after if after < task), default=-1)
        covered = (node for node in dict.fromkeys(sources) if isinstance(node, int) and node <= last_summary)
        if names := listing(self._explorer_page.panels.labels.title(node) for node in covered):
            return say("It gets a summary in place of {}. A summary's size is the same whatever it covers.", names)
        return None

    def _context_mode(self, task: int) -> str:
        """Return a task's context mode under the change: "all_prior", "explicit" or "none"."""
        if task not in self.change.context:
            return self._outline.tasks[task].context_mode
        listed = self.change.context[task]
        return "all_prior" if listed is None else "explicit" if listed else "none"

    def _with_edit(self, task: int, edit: Mapping[str, Any]) -> Change:
        """Return the reader's change so far, with one more edit from the panel applied. Reset gives an empty change."""
        change, value = self.change, edit.get("value")
        match edit["name"]:
            case "mode":
                previous = tuple(step_before(self._outline.tasks, task))
                modes = {"all_prior": None, "none": (), "explicit": tuple(self._context_sources(task)) or previous}
                return replace(change, context={**change.context, task: modes[str(value)]})
            case "edge":
                kept = [source for source in self._context_sources(task) if source != edit["source"]]
                if value:
                    later = (at for at, each in enumerate(kept) if _sort_key(each) > _sort_key(edit["source"]))
                    kept.insert(next(later, len(kept)), edit["source"])
                return replace(change, context={**change.context, task: tuple(kept)})
            case "cure":
                cure = self._explorer_page.findings[int(str(value))].change or {}
                return Change({reader: tuple(sources) for reader, sources in cure["context"].items()})
            case "size":
                return replace(change, output_tokens={**change.output_tokens, task: token_count("An output", value)})
            case "summary" | "summary_size":
                summaries = {after: size for after, size in change.summary_after.items() if after != task}
                if value is not False:
                    summaries[task] = _SUMMARY_TOKENS if value is True else token_count("A summary", value, 1)
                return replace(change, summary_after=summaries)
        return Change()


def _sort_key(node: NodeId) -> int:
    """Return a key that sorts tasks by position, with those outside the crew first."""
    return node if isinstance(node, int) else -1


def _describe_change(before: RunSize, after: RunSize) -> Sentence:
    """Return a sentence on how the input tokens differ between a run and its forecast."""
    old, new = before.billed.input_tokens, after.billed.input_tokens
    share = f"{(new - old) / (old or 1):+.0%}".replace("-", "−")
    if new == old:
        return say("The input stays at **{}** tokens. {}", old, SIZE_NOT_QUALITY)
    return say("The input goes from {} to **{}** tokens ({}). {}", old, new, share, SIZE_NOT_QUALITY)


def _forecast_board(explorer_page: ExplorerPage, plan: Sequence[PlannedTask], sizes: RunSize) -> Board:
    """Return the run's board with its context redrawn from a forecast. Tasks keep their numbers and colours."""
    extras = [column for column in explorer_page.board.columns if column.step is None]
    originals = [column for column in explorer_page.board.columns if column.step is not None]
    columns = [column if column.node is not None else _crew_column(column, sizes) for column in extras]
    for planned in plan:
        if planned.original is None:
            role = explorer_page.trace.outline.role_of(planned.follows or 0)
            group = originals[planned.follows or 0].group
            columns.append(Column(None, planned.follows, "+", "summary", role, SUMMARY_COLOUR, group=group))
        else:
            column = originals[planned.original]
            columns.append(replace(column, ghost=column.tokens, captions={}, billed=""))
    index: dict[NodeId | None, int] = {column.node: place for place, column in enumerate(extras)}
    index.update({position: len(extras) + position for position in range(len(plan))})
    before = explorer_page.board
    moved = {before.places[each.node]: place for place, each in enumerate(columns) if each.node is not None}
    links = [
        replace(link, source=moved[link.source], target=moved[link.target])
        for link in before.links
        if link.kind in ("state", "chain")
    ]
    for position, (planned, size) in enumerate(zip(plan, sizes.tasks, strict=True)):
        target = index[position]
        sources = [columns[index[part.source]] for part in size.context]
        slices = _forecast_slices(columns[target], size, sources, before.merged)
        columns[target] = replace(
            columns[target], slices=tuple(each for each in slices if each.tokens > 0 or each.calls)
        )
        kind = "explicit" if planned.outline.context_mode == "explicit" else "implicit"
        links += [Link(index[each.source], target, kind, each.tokens, frozenset({"context"})) for each in size.context]
    batches = parallel_batches([planned.outline for planned in plan])
    return replace(
        explorer_page.board,
        columns=tuple(columns),
        links=tuple(links),
        batches=tuple(range(batch.start + len(extras), batch.stop + len(extras)) for batch in batches),
        writes=tuple(replace(write, column=moved[write.column]) for write in before.writes),
        ghost_name="as it was",
    )


def _crew_column(column: Column, sizes: RunSize) -> Column:
    """Return the column of the crew's own calls, with a slice for what a summary task adds to the planning call."""
    growth = sum(call.input_tokens for call in sizes.crew_calls) - column.tokens
    if growth <= 0:
        return column
    added = Slice("calls", "planning the summary", growth, MUTED)
    return replace(column, ghost=column.tokens, slices=(*column.slices, added))


def _forecast_slices(column: Column, size: TaskSize, sources: Sequence[Column], merged: bool) -> Iterator[Slice]:
    """Yield the slices of a task's bar at its forecast size.

    The wording round the context comes and goes with it, so the task's own text is drawn as one slice.
    """
    redrawn = ("agent", "task", "framing", "context", "calls", *ROUND_NAMES)
    kept = [part for part in column.slices if part.kind not in redrawn]
    context = sum(part.tokens for part in size.context)
    own = size.prompt_tokens - context - sum(part.tokens for part in kept)
    yield Slice("task", "agent and task", own, KIND_COLOURS["task"])
    yield from (part for part in kept if part.kind in ("tools", "schema"))
    if merged:
        yield Slice("context", "earlier outputs", context, task_colour(0), frozenset({"context"}))
    else:
        for part, source in zip(size.context, sources, strict=True):
            label = f"from {source.number} {shorten(source.name, 40)}"
            yield Slice("context", label, part.tokens, source.colour, frozenset({"context"}), part.source)
    yield from (part for part in kept if part.kind not in ("tools", "schema"))
    later = size.input_tokens - size.prompt_tokens
    rounds = [part for part in column.slices if part.calls]
    for again, new in zip(rounds[::2], rounds[1::2], strict=True):
        sent = sum(size.calls[index].input_tokens for index in new.calls)
        later -= sent
        yield from (replace(again, tokens=sent - new.tokens), new)
    yield Slice("calls", "other calls", later, MUTED)
