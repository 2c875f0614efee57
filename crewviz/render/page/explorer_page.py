"""The explorer's page for one run, and the small table that stands for a run in a cell's output.

The explorer's script asks for each part of the page by a path, such as `prompt/2/first`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import run_checks
from crewviz.analysis.checks.routes import check_routes
from crewviz.analysis.cost import cost_report
from crewviz.analysis.flow_routes import Route
from crewviz.analysis.measure import measure
from crewviz.analysis.reuse import Evidence, RunReuse, Tally
from crewviz.analysis.runs.causes import Cause
from crewviz.model.costs import CostReport
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace
from crewviz.render.headline import headline, source_caveats
from crewviz.render.lenses import LENSES, PATTERNS, Lens, checked_lens, is_used, patterns_of
from crewviz.render.narration import Narrator
from crewviz.render.page.answer_panel import AnswerPanel
from crewviz.render.page.panels import Panels
from crewviz.render.page.scene import scene
from crewviz.render.picture.board import MOST_WITH_EVERY_ARC, Board, with_ghost
from crewviz.render.picture.run_board import run_board
from crewviz.render.picture.stacks import stacked
from crewviz.render.picture.used import with_usage
from crewviz.render.routes import route_costs
from crewviz.render.templating import fill
from crewviz.render.trail_text import corpus_data
from crewviz.render.usage import Usage

Checked = tuple[Sequence[Finding], Sequence[NotChecked]]

_MOST_IN_OVERVIEW = 10
RUNS_PER_DAY = (1, 10, 50, 100, 1_000, 10_000)
# The lenses' templates put this round each block that many pages repeat, so that a bundle holds the block once.
_BLOCK_EDGE = "<!---->"
# Users' text cannot match: its quotation marks are escaped.
_LINK = re.compile(r'data-(?:open|more)="([^"]+)"')
_MOST_ROWS = 30


@dataclass(frozen=True)
class ExplorerPage:
    """One run as the explorer shows it. It makes the page's starting data, and each picture or panel on request."""

    trace: Trace
    price: Pricing = None
    runs_per_day: float = 50
    has_text: bool = True
    checked: Checked | None = None
    """Findings that were made elsewhere, for a trace that no longer holds what the checks read."""
    measured: RunSize | None = None
    """Sizes that were measured elsewhere: which prompts share a cache, for one, is told from their text."""
    rehearsed: Sequence[int] = ()
    """Each task's input tokens in a rehearsal, to draw behind a real run."""
    can_rehearse: bool = False
    """Whether the host has the crew, so that a control can change what the rehearsal assumes."""
    can_forecast: bool = False
    routes: Sequence[Route] = ()
    """Every route that the Flow was rehearsed on, this run's among them."""
    evidence: Evidence | None = None
    """What the answers repeat, where the run is one of many, or no longer has its text."""
    position: int | None = None
    """Its position in the strip of runs, if there is one."""
    cause: Cause | None = None
    """Why it stands out there. The side panel opens on that."""

    def page(
        self, preloaded: Iterable[str], widths: Sequence[int], tabs: Sequence[str] = (), follow_links: bool = False
    ) -> dict[str, Any]:
        """Return the data that the script starts from, with the answers to the `preloaded` paths.

        `tabs` are the further panels that the host can answer.
        """
        trace, narrator = self.trace, Narrator(self.trace, self.usage)
        rates = sorted({*RUNS_PER_DAY, self.runs_per_day})
        head = fill(
            "head",
            head=headline(trace, self.sizes, self.costs, self.price),
            can_rehearse=self.can_rehearse and trace.origin == "rehearsal",
            months=[replace(self.costs, runs_per_day=rate) for rate in rates],
            runs_per_day=self.runs_per_day,
            findings=self.findings,
            running=trace.status == "running",
        )
        if costs := route_costs(self.routes, trace, self.price):
            head += fill("route_costs", routes=costs)
        return {
            "head": head,
            "notes": fill("notes", notes=[note for note in trace.notes if note not in source_caveats(trace)]),
            "tabs": [
                "prompt",
                *["answer"] * self.shows_usage,
                "calls",
                *["findings"] * (trace.status != "running"),
                *tabs,
            ],
            "steps": len(trace.tasks),
            "story": {lens: [str(each.__html__()) for each in narrator.story(lens)] for lens in LENSES},
            "stackStory": {
                str(lead): {lens: str(each.__html__()) for lens, each in story.items()}
                for lead, story in narrator.stack_stories().items()
            },
            "lenses": ["all", *patterns_of(trace), *["used"] * self.shows_usage],
            "unused": [lens for lens in PATTERNS if not is_used(trace, lens)],
            "lensTasks": {lens: self.panels.tasks_using(lens) for lens in PATTERNS}
            | {"used": list(self.usage.by_task)[::-1]},
            "canFollow": self.has_text and bool(trace.tasks),
            "overview": self._overview(),
            "openingTask": self.opening_task,
            "openingCall": self.cause and self.cause.call,
            "openingLens": self.opening_lens,
            "run": self.position,
            "running": trace.status == "running",
            "widths": list(widths),
            **self._bundle(preloaded, follow_links),
        }

    def _overview(self) -> str:
        """Return the HTML that the side panel shows while no task is chosen: a list of the largest tasks."""
        largest = sorted(enumerate(self.trace.tasks), key=lambda pair: -pair[1].input_tokens)[:_MOST_IN_OVERVIEW]
        return fill("overview", largest=largest, title=self.panels.labels.title) if largest else ""

    def answer(self, path: str) -> str | dict[str, Any]:
        """Return the part of the page that the script asked for by `path`: a scene's data, or a panel's HTML."""
        answer = self._scene_or_blocks(path)
        return "".join(answer) if isinstance(answer, list) else answer

    def panel_paths(self) -> Iterator[str]:
        """Yield the path of every panel that the script may ask for directly. Links in these lead to the rest."""
        yield "findings"
        lenses = patterns_of(self.trace)
        for task in range(len(self.trace.tasks)):
            yield from (f"prompt/{task}/first", f"calls/{task}", *(f"lens/{lens}/{task}" for lens in lenses))
            yield from [f"answer/{task}"] * self.shows_usage
        if not self.trace.tasks:
            yield from (f"lens/{lens}/0" for lens in lenses)

    @property
    def fanned_steps(self) -> list[int]:
        """The indices of the Flow's steps that have a fan-out, which a scene can show opened."""
        return sorted({each.group for each in self.board.columns if each.lead is not None and each.group is not None})

    @property
    def is_small(self) -> bool:
        """Whether the run has few enough tasks to draw every arc."""
        return len(self.trace.tasks) <= MOST_WITH_EVERY_ARC

    @property
    def opening_task(self) -> int | None:
        """The task that the side panel starts on. None for a large crew, whose prompts wait until one is asked for."""
        if self.cause and self.cause.task is not None:
            return self.cause.task
        runs = list(enumerate(self.trace.tasks))
        if active := [position for position, run in runs if run.status in ("failed", "running")]:
            return active[-1]
        if not runs or not (self.is_small or self.trace.flows):
            return None
        return max(runs, key=lambda pair: pair[1].first_prompt.input_tokens if pair[1].first_prompt else 0)[0]

    @property
    def opening_lens(self) -> Lens:
        return "used" if self.usage.evidence.tally.verdicts else "all"

    @cached_property
    def sizes(self) -> RunSize:
        return self.measured or measure(self.trace)

    @cached_property
    def costs(self) -> CostReport:
        return cost_report(self.sizes, self.price, self.runs_per_day)

    @cached_property
    def board(self) -> Board:
        board = with_usage(run_board(self.trace, self.costs.near_window), self.usage)
        return with_ghost(board, self.rehearsed, "as rehearsed")

    @cached_property
    def usage(self) -> Usage:
        # A live run is drawn anew at every call, and would be read anew too.
        unread = Evidence(RunReuse(), Tally()) if self.trace.status == "running" else None
        return Usage(self.trace, self.evidence or unread, self.has_text)

    @property
    def shows_usage(self) -> bool:
        """Whether the run has the Used lens and the Answer panel."""
        return bool(self.usage.rows or self.usage.evidence.tally.runs)

    @cached_property
    def _answer_panel(self) -> AnswerPanel:
        return AnswerPanel(self.trace, self.usage, self.has_text)

    @cached_property
    def panels(self) -> Panels:
        return Panels(self.trace, self.has_text)

    @property
    def findings(self) -> Sequence[Finding]:
        return self._checked[0]

    @cached_property
    def _checked(self) -> Checked:
        """The run's findings, and the checks that could not be made. Both are empty while the run goes on."""
        if self.trace.status == "running":
            return (), ()
        if len(self.routes) > 1:
            return check_routes(sorted(self.routes, key=lambda route: route.trace is not self.trace), self.price)
        return self.checked or run_checks(self.trace, self.sizes, self.price, self.usage.evidence)

    def _scene_or_blocks(self, path: str) -> dict[str, Any] | list[str]:
        """Return the part at `path`: a dict of data for the script, or a panel's HTML as a list of blocks."""
        match path.split("/"):
            case ["scene", width, size, *opened]:
                return scene(self.board, int(width), size == "compact", *map(int, opened))
            case ["prompt", task, call]:
                return self.panels.prompt(int(task), None if call == "first" else int(call))
            case ["calls", task]:
                return [self.panels.calls(int(task))]
            case ["answer", task]:
                return [self._answer_panel.html(int(task))]
            case ["lens", lens, task]:
                return self.panels.lens(checked_lens(lens), int(task)).split(_BLOCK_EDGE)
            case ["text", key, start]:
                return [self.panels.more_text(int(key), int(start))]
            case ["corpus"] if self.has_text:
                return corpus_data(self.trace, self.panels.labels)
            case ["findings"]:
                findings, unchecked = self._checked
                titles = {each.task: self.panels.labels.title(each.task) for each in findings if each.task is not None}
                return [
                    fill("findings", findings=findings, unchecked=unchecked, titles=titles, can_try=self.can_forecast)
                ]
        raise LookupError(f"The explorer has no part {path!r:.60}.")

    def _bundle(self, paths: Iterable[str], follow_links: bool) -> dict[str, Any]:
        """Return the answers to several paths, with each distinct block of HTML stored once.

        With `follow_links`, the panels that they link to are included too.
        """
        blocks: dict[str, int] = {}
        answers: dict[str, object] = {}
        waiting = list(paths)
        for path in waiting:
            if path in answers:
                continue
            answer = self._scene_or_blocks(path)
            if isinstance(answer, dict):
                answers[path] = answer
                continue
            if follow_links:
                waiting += [link for block in answer if block not in blocks for link in _LINK.findall(block)]
            answers[path] = [blocks.setdefault(block, len(blocks)) for block in answer]
        return {"answers": answers, "blocks": list(blocks)}


def summary_html(trace: Trace, sizes: RunSize) -> str:
    """Return a run as a small HTML table for a cell's output, with no script and inline styles only."""
    board = stacked(run_board(trace))
    columns = [column for column in board.columns if column.step is not None or column.slices]
    return fill(
        "summary",
        head=headline(trace, sizes, cost_report(sizes)),
        columns=columns[:_MOST_ROWS],
        hidden=len(columns[_MOST_ROWS:]),
        widest=max((column.tokens for column in columns), default=0) or 1,
        signs=board.signs,
        notes=trace.notes,
    )
