"""Puts what an overlay held back into words."""

from __future__ import annotations

from crewviz.analysis.wording import listing
from crewviz.loading.guards.files.overlay import Overlay
from crewviz.loading.project import Project


def held_notes(overlay: Overlay, project: Project, holder: str) -> list[str]:
    notes = []
    if held := listing(map(project.place, overlay.held_back())):
        notes.append(f"{holder} held back the project's changes to {held}, so your files are as they were.")
    if refused := listing(map(project.place, overlay.refused)):
        notes.append(f"{holder} refused the project's changes to {refused}, which could not be held back.")
    return notes
