"""Recognises the text that comes from CrewAI's own prompt templates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache

from crewviz.analysis.attribution.pieces import FRAMING, Piece, literals, search
from crewviz.model.capture import Wording


class FixedWording:
    """The prompt templates and constant strings of one CrewAI version, ready to be searched for in prompts."""

    def __init__(self, wording: Wording) -> None:
        self._wording = wording
        self.divider = Piece(wording.divider, "framing", "divider", part="divider")
        header = "".join(literals(self.template("task_with_context")))
        self.context_header = Piece(header, "framing", "context header", part="context_header")
        # Most gaps recur in every prompt.
        self.as_framing = lru_cache(maxsize=512)(self._as_framing)

    def template(self, name: str, section: str = "slices") -> str:
        """Return one of CrewAI's templates, or "" when this version has none of that name."""
        return self._wording.templates.get(f"{section}.{name}", "")

    def opening(self, name: str, section: str = "slices") -> str:
        """Return a template's text up to its first `{slot}`."""
        return next(iter(literals(self.template(name, section))), "")

    def begins_like(self, text: str, name: str, section: str = "slices") -> bool:
        """Return whether the text starts with the opening words of the named template."""
        opening = self.opening(name, section)
        return bool(opening) and text.startswith(opening.rstrip())

    def split_as_template(self, text: str, name: str, content: Piece, section: str = "slices") -> list[Piece]:
        """Cut text that fits a one-slot template into framing and the slot's text, whose origin is that of `content`.

        The result is empty if the text does not fit the template.
        """
        match literals(self.template(name, section)):
            case [head, tail] if text.startswith(head) and (end := text.rfind(tail := tail.rstrip())) >= len(head):
                pieces = [FRAMING.holding(head), content.holding(text[len(head) : end]), FRAMING.holding(tail)]
                return pieces + search(text[end + len(tail) :], self.pieces)
        return []

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """Every fixed stretch of CrewAI's templates and constants, as framing pieces."""
        stretches = [part for template in self._wording.templates.values() for part in literals(template)]
        stretches += self._wording.constants
        trimmed = (text.strip() for text in stretches if " " in text.strip())
        return tuple(FRAMING.holding(text) for text in dict.fromkeys([*stretches, *trimmed]))

    def _as_framing(self, gap: str) -> Sequence[Piece]:
        """Return the text as one piece of framing, or nothing if it holds anything but CrewAI's wording."""
        pieces = search(gap, self.pieces)
        return tuple(pieces) if all(piece.kind == "framing" for piece in pieces) else ()


fixed_wording = lru_cache(maxsize=4)(FixedWording)
