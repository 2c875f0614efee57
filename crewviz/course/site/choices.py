"""The choices with which a reader answers an exercise on the site. A cell lists them in its metadata."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from crewviz.analysis.wording import quote
from crewviz.model.errors import InputError
from crewviz.render.theme import shorten

_MOST_COMBINATIONS = 256
_LIST = "[...]"


class Choice(BaseModel):
    """One thing for the reader to choose: a version of some code, or the items of a list."""

    model_config = ConfigDict(extra="forbid")

    label: str
    replace: str = ""
    """The text in the cell that the chosen code replaces. With none, that code is added at the cell's end."""
    versions: list[str] = []
    line: str = ""
    """For tick-boxes, the code that holds the list, which is written `[...]`."""
    tick: list[str] = []
    ticked: list[str] = []
    """The boxes that describe the cell as it stands. With just these ticked, the cell is left alone."""

    @property
    def count(self) -> int:
        """The number of ways to choose."""
        return 1 << len(self.tick) if self.tick else len(self.versions) + 1

    @property
    def unedited(self) -> int:
        """The way of choosing that leaves the cell alone. Each tick-box is one bit of a way's number."""
        return sum(1 << place for place, item in enumerate(self.tick) if item in self.ticked)

    def code(self, way: int) -> str | None:
        """Return the code that a way of choosing puts in the cell, or None if it leaves the cell alone."""
        if way == self.unedited:
            return None
        if not self.tick:
            return self.versions[way - 1]
        return self.line.replace(_LIST, f"[{', '.join(item for at, item in enumerate(self.tick) if way >> at & 1)}]")


class Choices(BaseModel):
    """What an exercise's cell has under `crewviz` in its metadata."""

    model_config = ConfigDict(extra="forbid")

    choices: list[Choice] = Field(min_length=1)
    before: str = ""
    """Code to run before each edited cell, such as the answer to an earlier exercise."""
    picture: str = ""
    """Code that shows what the edited cell does."""
    front_page: str = ""
    """The invitation under which the front page offers this exercise."""

    @property
    def unedited(self) -> str:
        """The key of the combination that leaves the cell alone."""
        return "-".join(str(choice.unedited) for choice in self.choices)

    def edits(self, source: str) -> Iterator[tuple[str, str]]:
        """Yield each combination's key, and the cell's source with that combination chosen."""
        for ways in itertools.product(*(range(choice.count) for choice in self.choices)):
            yield "-".join(map(str, ways)), self._edited(source, ways)

    def _edited(self, source: str, ways: tuple[int, ...]) -> str:
        codes = [(choice, choice.code(way)) for choice, way in zip(self.choices, ways, strict=True)]
        added = [code for choice, code in codes if code is not None and not choice.replace]
        swaps = {source.index(choice.replace): (choice.replace, code) for choice, code in codes if choice.replace}
        # From the end, so that one edit does not move the next.
        for start, (old, code) in sorted(swaps.items(), reverse=True):
            if code is not None:
                line = source[:start].rpartition("\n")[2]
                indent = line[: len(line) - len(line.lstrip())]
                source = source[:start] + code.replace("\n", f"\n{indent}") + source[start + len(old) :]
        return "\n".join([source, *added])


@dataclass(frozen=True)
class Outcome:
    """What one combination of choices did: the edited cell, its check and its picture, each with its outputs."""

    cell: NotebookNode
    check: NotebookNode
    picture: NotebookNode


def has_failed(cell: NotebookNode) -> bool:
    """Return whether a cell that has run stopped with an error."""
    return any(output.output_type == "error" for output in cell.outputs)


def choices_of(cell: NotebookNode, path: Path) -> Choices | None:
    """Return a cell's choices, or None if it has none. Raise `InputError` if they cannot be used."""
    if cell.cell_type != "code" or "crewviz" not in cell.metadata:
        return None
    try:
        choices = Choices.model_validate(cell.metadata["crewviz"])
        fault = next(_faults(choices, cell.source), None)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"`{'.'.join(map(str, ('crewviz', *first['loc'])))}`: {first['msg']}."
    if fault:
        raise InputError(
            f"In {path.name}, the cell that starts `{shorten(cell.source, 60)}` has a fault in its choices. {fault}"
        )
    return choices


def _faults(choices: Choices, source: str) -> Iterator[str]:
    """Yield a sentence for each reason why these choices do not fit this cell."""
    replaced: set[int] = set()
    for choice in choices.choices:
        label = quote(choice.label)
        if bool(choice.versions) == bool(choice.tick):
            yield f"Give {label} either `versions` or `tick`."
        if choice.tick and _LIST not in choice.line:
            yield f"Give {label} a `line` that has `{_LIST}` where the ticked items go."
        if not set(choice.ticked) <= set(choice.tick):
            yield f"Each item in the `ticked` of {label} must be in its `tick`."
        if choice.replace:
            found = [set(range(*match.span())) for match in re.finditer(re.escape(choice.replace), source)]
            if len(found) != 1:
                yield f"The `replace` of {label} must be in the cell once, and is there {len(found)} times."
            elif replaced & found[0]:
                yield f"The `replace` of {label} overlaps that of another choice. Join the two into one."
            replaced.update(*found)
    if (count := math.prod(choice.count for choice in choices.choices)) > _MOST_COMBINATIONS:
        yield f"Each of its {count:,} combinations would be run, and the most is {_MOST_COMBINATIONS}. Offer fewer."


def check_cell(notebook: NotebookNode, exercise: int) -> NotebookNode | None:
    """Return the first cell tagged `check` after the exercise at this position, and before the next exercise."""
    for cell in notebook.cells[exercise + 1 :]:
        tags = cell.metadata.get("tags", ())
        if "exercise" in tags or "crewviz" in cell.metadata:
            break
        if "check" in tags and cell.cell_type == "code":
            found: NotebookNode = cell
            return found
    return None
