"""Opens a project made by `crewai create agent`, which has no crew, as a Flow of one turn."""

from __future__ import annotations

from pathlib import Path
from types import new_class
from typing import Any

from crewai import Flow
from crewai.flow.flow import start

from crewviz.engine import compat
from crewviz.loading.attempt import Attempt
from crewviz.model.errors import LoadError

_STAND_IN_MESSAGE = "‹message›"


def first_turn(attempt: Attempt, root: Path) -> Flow[Any]:
    """Return a Flow that sends the project's agent the input `message`."""
    if not compat.AGENT_PROJECTS:
        raise LoadError(f"{compat.AGENT_PROJECTS.complaint()} {compat.REMEDY}")
    agent = compat.LOAD_AGENT_PROJECT.get()(root)
    attempt.note("The project is one agent, so its first turn is shown. Its input is `message`.")

    def turn(self: Flow[Any]) -> Any:
        message = str(self.state.get("message", _STAND_IN_MESSAGE))
        return agent.handle_turn(message) if agent.conversational else agent.kickoff(message)

    members = {"__module__": __name__, "turn": start()(turn)}
    flow: Flow[Any] = new_class(root.name, (Flow,), exec_body=lambda namespace: namespace.update(members))()
    return flow
