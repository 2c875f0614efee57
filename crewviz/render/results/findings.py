"""The displays of findings, leaks and trails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from markupsafe import Markup

from crewviz.analysis.matching.phrases import pattern_of
from crewviz.analysis.trail import Mention
from crewviz.analysis.wording import counted
from crewviz.model.finding import Finding, Leak, NotChecked
from crewviz.model.trace import Trace
from crewviz.render.results.page import render
from crewviz.render.task_labels import TaskLabels
from crewviz.render.trail_text import NOT_REWORDED, describe_place

_LONGEST_MARK = 400


def findings_html(findings: Sequence[Finding], not_checked: Sequence[NotChecked], run_error: str | None) -> str:
    counts = Counter(found.severity for found in findings)
    heading = ", ".join(counted(count, severity) for severity, count in counts.items()) or "No findings"
    return render("findings", heading=heading, findings=findings, not_checked=not_checked, run_error=run_error)


def finding_html(finding: Finding) -> str:
    return render("findings", heading=None, findings=[finding], not_checked=(), run_error=None)


def leaks_html(leaks: Sequence[Leak]) -> str:
    return render("leaks", heading=counted(len(leaks), "leak") if leaks else "No leaks", leaks=leaks, marked=_highlight)


def leak_html(leak: Leak) -> str:
    return render("leaks", heading=None, leaks=[leak], marked=_highlight)


def _highlight(excerpt: str, text: str) -> Markup:
    """Return an excerpt as HTML, with the first occurrence of `text` highlighted."""
    head, found, tail = excerpt.partition(text)
    shown = found if len(found) <= _LONGEST_MARK else f"{found[:_LONGEST_MARK]} …"
    return Markup("{}<mark>{}</mark>{}").format(head, shown, tail)


def trail_html(trace: Trace, text: str, mentions: Sequence[Mention], origins: Sequence[int]) -> str:
    """Return the HTML that lists each place where a followed text was found, with the text highlighted."""
    labels, pattern = TaskLabels(trace), pattern_of(text)

    def marked(excerpt: str) -> Markup:
        found = pattern.search(excerpt)
        start, end = found.span() if found else (0, 0)
        return Markup("{}<mark>{}</mark>{}").format(excerpt[:start], excerpt[start:end], excerpt[end:])

    values = {"title": labels.title, "place": partial(describe_place, labels), "marked": marked, "limit": NOT_REWORDED}
    return render("trail", text=text, mentions=mentions, origins=origins, **values)
