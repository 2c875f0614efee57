"""The displays of findings and leaks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from crewviz.analysis.wording import counted
from crewviz.model.finding import Finding, Leak, NotChecked
from crewviz.render.results.page import render

_LONGEST_MARK = 400


def findings_html(findings: Sequence[Finding], not_checked: Sequence[NotChecked], run_error: str | None) -> str:
    counts = Counter(found.severity for found in findings)
    heading = ", ".join(counted(count, severity) for severity, count in counts.items()) or "No findings"
    return render("findings", heading=heading, findings=findings, not_checked=not_checked, run_error=run_error)


def finding_html(finding: Finding) -> str:
    return render("findings", heading=None, findings=[finding], not_checked=(), run_error=None)


def leaks_html(leaks: Sequence[Leak]) -> str:
    return render("leaks", heading=counted(len(leaks), "leak") if leaks else "No leaks", leaks=leaks, marked=_marked)


def leak_html(leak: Leak) -> str:
    return render("leaks", heading=None, leaks=[leak], marked=_marked)


def _marked(excerpt: str, text: str) -> Markup:
    head, found, tail = excerpt.partition(text)
    shown = found if len(found) <= _LONGEST_MARK else f"{found[:_LONGEST_MARK]} …"
    return Markup("{}<mark>{}</mark>{}").format(head, shown, tail)
