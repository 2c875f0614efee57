"""Tracks the conversations that OpenAI keeps with `auto_chain`.

OpenAI puts a kept conversation before the next request, whichever task makes that request.
"""

from __future__ import annotations

from crewviz.analysis.attribution.drafts import KickoffDraft
from crewviz.analysis.attribution.pieces import Piece
from crewviz.model.calls import Call

_INHERITED = Piece("", "history", "", part="chain")
_CHAINED = (
    "With auto_chain, each call inherits the model's earlier calls from OpenAI, whatever `context` says. They are "
    "counted as history, without their reasoning, and What if leaves their size as it is."
)
_FROM_BEFORE = (
    "A call continues a conversation that OpenAI has kept from before this run (previous_response_id). That text is "
    "billed as input, but is neither shown nor counted."
)


class ResponseChains:
    """The conversations that OpenAI keeps, by response id. The kickoffs of a Flow share them."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Piece, ...]] = {}

    def add(self, response_id: str, call: Call, draft: KickoffDraft) -> None:
        """Store the conversation that OpenAI keeps under this response id, which omits instructions and schemas."""
        own = (
            each.text
            for each in call.segments
            if each.part != "chain"
            and (each.kind == "history" if each.message is None else call.envelopes[each.message].role != "system")
        )
        whose = "the crew" if call.task is None else draft.outline.node_name(call.task - draft.placement.first_task)
        pieces = [
            _INHERITED._replace(text=s.text, label=s.label, source=s.source) for s in call.segments if s.part == "chain"
        ]
        text = f"{''.join(own)}\n{call.reply}"
        pieces.append(_INHERITED._replace(text=text, label=f"a call of {whose}, inherited", source=call.task))
        self._kept[response_id] = tuple(pieces)

    def inherited_from(self, response_id: str | None, draft: KickoffDraft) -> tuple[Piece, ...]:
        """Return the pieces that a request inherits by naming this earlier response, and add a note to the run."""
        if response_id is None:
            return ()
        draft.notes[_CHAINED if response_id in self._kept else _FROM_BEFORE] = None
        return self._kept.get(response_id, ())
