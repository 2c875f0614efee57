"""What the Used lens shows of one run: each source, whether the answer repeats it, and any trial's verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from crewviz.analysis.reuse import Evidence, Source, Use, edge_key
from crewviz.analysis.task_kinds import task_kinds
from crewviz.analysis.wording import counted, listing
from crewviz.model.trace import Trace
from crewviz.model.trial import TrialResult
from crewviz.render.headline import format_share
from crewviz.render.lenses import hint_for
from crewviz.render.sentence import Sentence, say
from crewviz.render.task_labels import TaskLabels

_HINT = "That is a hint, and not proof"
_VERDICT_WORDS = {
    "needed": ("is needed", "are needed"),
    "no difference": ("makes no difference", "make no difference"),
    "unclear": ("is unclear", "are unclear"),
}
_KIND_NAMES = {
    "tool_result": "tool results",
    "memory": "memory",
    "knowledge": "knowledge",
    "state": "an earlier kickoff",
}


class SourceUse(NamedTuple):
    """One source of one task in this run, with the count of all the runs that sent it and that used it."""

    use: Use
    used: int
    runs: int
    tried: TrialResult | None

    @property
    def is_idle(self) -> bool:
        """Whether its arc is faint: a trial found no difference, or else no run's answer repeats it."""
        return self.tried.verdict == "no difference" if self.tried else not self.used

    @property
    def label(self) -> str:
        """The few words for its arc."""
        if self.tried:
            is_twin = self.tried.verdict == "no difference" and self.tried.kind == "context" and not self.tried.is_cut
            return "idle alone" if is_twin else self.tried.verdict
        return f"{self.used:,} of {self.runs:,}" if self.runs > 1 else "used" if self.use.is_used else "not repeated"


class Usage:
    """The sources of each task of one run, and the sentences about them."""

    def __init__(
        self,
        trace: Trace,
        evidence: Evidence | None = None,
        has_text: bool = True,
    ) -> None:
        self._trace, self.labels, self._has_text = trace, TaskLabels(trace), has_text
        self.evidence, kinds = evidence or Evidence.of(trace), task_kinds(trace)
        self.by_task: dict[int, list[SourceUse]] = {}
        for use in self.evidence.own.uses:
            key, tally = edge_key(kinds, use.task, use.source), self.evidence.tally
            row = SourceUse(use, tally.used[key], tally.sent[key], tally.verdicts.get(key))
            self.by_task.setdefault(use.task, []).append(row)
        self.rows = [row for rows in self.by_task.values() for row in rows]

    def name(self, source: Source) -> str:
        """Return a source's name for a sentence."""
        if source.node is not None and source.kind != "memory":
            return self.labels.name(source.node)
        return source.tool if source.tool and self._has_text else _KIND_NAMES.get(source.kind, source.kind)

    def describe(self, position: int) -> Sentence:
        """Return the sentences on what one task's answer repeats."""
        name, rows = self.labels.name(position), self.by_task.get(position)
        if not rows:
            return say("**{}** has no source that its answer can be set against.", name)
        used, idle = (self._names([row for row in rows if row.use.is_used == wanted]) for wanted in (True, False))
        if not used:
            return say(f"**{{}}** repeats nothing from **{{}}**. {_HINT}.", name, idle)
        rest = ", and nothing from **{}**" * bool(idle)
        return say(f"**{{}}** repeats something from **{{}}**{rest}. {_HINT}.", name, used, idle)

    def summary(self) -> Sentence:
        """Return the sentence for the whole run: the trial's verdicts, or else the largest source that is idle."""
        if not self.rows:
            unused = hint_for(self._trace, "used")
            return say(f"{unused.absent} {unused.hint}")
        if tried := list({id(row.tried): row for row in self.rows if row.tried}.values()):
            verdicts = Counter(row.tried.verdict for row in tried if row.tried)
            tally = listing(
                f"{count:,} {_VERDICT_WORDS[verdict][count > 1]}" for verdict, count in sorted(verdicts.items())
            )
            return say(
                "Of {} in the trial, **{}**. It tests one task's answers, and not the whole run.",
                counted(len(tried), "edge"),
                tally,
            )
        runs = self.evidence.tally.runs
        among = f" in {counted(runs, 'run')}" * (runs > 1)
        idle = [row for row in self.rows if not row.used]
        if not idle:
            return say(f"Something from every source is repeated{' in some run' * (runs > 1)}. {_HINT} of need.")
        tokens = Counter[str]()
        for row in idle:
            tokens[self.name(row.use.source)] += row.use.tokens
        [(name, most)] = tokens.most_common(1)
        share, ending = format_share(most, self._trace.input_tokens), f"{_HINT}: a trial can tell."
        if not any(row.used for row in self.rows if self.name(row.use.source) == name):
            template = f"No answer{among} repeats anything from **{{}}**, which is **{{}}** of the input. {ending}"
            return say(template, name, share)
        readers = self.labels.names(row.use.task for row in idle if self.name(row.use.source) == name)
        template = f"No answer of **{{}}**{among} repeats anything from **{{}}**. Sending it is **{{}}** of the input."
        return say(f"{template} {ending}", readers, name, share)

    def _names(self, rows: Sequence[SourceUse]) -> str:
        return listing(dict.fromkeys(self.name(row.use.source) for row in rows))
