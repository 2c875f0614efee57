"""The display of a cost report."""

from __future__ import annotations

from crewviz.model.costs import CostReport
from crewviz.render.results.page import render

BASIS_LABELS = {"rehearsal": "Rehearsal: scripted answers", "recording": "Recording", "forecast": "Forecast"}


def cost_html(report: CostReport) -> str:
    return render("costs", report=report, basis=BASIS_LABELS[report.basis])
