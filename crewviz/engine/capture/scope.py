"""Where in a watched kickoff the running code is. One context variable keeps concurrent crews apart."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crewviz.analysis.wording import error_text, fault_note
from crewviz.engine.capture.kickoff_log import KickoffLog, Stopped
from crewviz.engine.patching.patch_registry import Layer
from crewviz.engine.patching.taps import Taps
from crewviz.engine.patching.threads import InheritedVar
from crewviz.engine.request import Request
from crewviz.model.calls import Purpose, Usage
from crewviz.model.capture import RequestSent


@dataclass(eq=False)
class OpenConversation:
    """One agent's attempt at one task, with the texts that CrewAI has built for it so far."""

    number: int
    agent: Any
    task: Any
    statement: str = ""
    advice: str = ""
    recollection: str = ""
    executor: Any = None
    earlier_messages: tuple[Any, ...] = ()
    """The messages that `executor` already held. Both are set only on older versions, whose requests name no task."""

    def owns_request(self, request: Request) -> bool:
        """Return whether a request is this conversation's own, and not a side call made during it."""
        return request.from_task is self.task or request.messages is getattr(self.executor, "messages", None)

    def carried_over(self, request: Request) -> int:
        """Count the request's messages that are from the agent's earlier tasks, which some versions send again."""
        if not self.earlier_messages:
            return 0
        pairs = zip(self.earlier_messages, request.messages, strict=False)
        is_continued = len(request.messages) > len(self.earlier_messages) and all(old is new for old, new in pairs)
        return len(self.earlier_messages) if is_continued else 0


@dataclass(eq=False)
class OpenCall:
    """A model call in progress, with what the taps have learnt of its request and reply so far."""

    number: int
    request: Request
    has_known_client: bool
    """Whether the model is one of CrewAI's own, whose request can be read as it is sent."""
    sent: RequestSent | None = None
    is_answered: bool = False
    usages: list[Usage] = field(default_factory=list)
    requests: int = 0
    unread_replies: list[Callable[[], None]] = field(default_factory=list)
    """A function for each open stream, which takes what the client has read so far as the whole reply."""
    service_tier: str | None = None
    response_id: str | None = None


class Scope(NamedTuple):
    """The position of the running code in a kickoff: its log, and the task, conversation and call that it is in."""

    log: KickoffLog
    task: int | None = None
    activity: Purpose | None = None
    """Set inside memory, planning and the like; None while an agent does its own work."""
    conversation: OpenConversation | None = None
    call: OpenCall | None = None
    in_users_code: bool = False
    step: int | None = None
    """Set while a Flow's step runs its own code."""


def _reaches_other_threads(scope: Scope) -> bool:
    """Return whether the threads that were started in this scope still count as inside it.

    They do not in a crew's rehearsal, which does not wait for the user's threads before it restores the crew.
    """
    return scope.log.status == "running" and (not scope.log.is_rehearsal or scope.log.is_in_flow)


_scope = InheritedVar[Scope]("crewviz_scope", _reaches_other_threads)
current_scope, enter_scope = _scope.get, _scope.set_for_block


def report_fault(fault: Exception) -> None:
    """Handle an error in a tap: raise it in a rehearsal, and only note it in a real run, which is being paid for."""
    scope = current_scope()
    if isinstance(fault, Stopped) or (scope is not None and scope.log.is_rehearsal):
        raise fault
    if scope is None:
        logging.getLogger("crewviz").warning("crewviz could not record a kickoff (%s).", error_text(fault))
    else:
        scope.log.note(fault_note(fault))


def capture_taps() -> Taps:
    """Return a decorator for declaring taps that act only inside a watched kickoff, and are passed its `Scope`."""
    return Taps(current_scope, report_fault, Layer.CAPTURE)
