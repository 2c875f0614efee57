"""The lists that an explorer offers when its path holds several things to look at.

A button's `data-choose` is a position in `names`. A negative one asks for that page of the list itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from crewviz.analysis.wording import listed
from crewviz.api.run_folders import RunFolder
from crewviz.render.page.markup import fill

_RUNS_ON_A_PAGE = 12


class CrewPicker:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)

    def html(self, page: int, chosen: str | None) -> str:
        return fill("choice", choices=self.names)

    def way_back(self, chosen: str | None) -> str:
        """The Inputs panel switches between crews."""
        return ""

    def request(self) -> str:
        return f"Click one of {listed(self.names)}, or pass one to explore as `name`."


class RunPicker:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.names: list[str] = []
        """Files are only ever added, so that a button stays right while new runs arrive."""
        self._page = 1

    def html(self, page: int, chosen: str | None) -> str:
        listing = self.folder.listing(page, _RUNS_ON_A_PAGE)
        self._page = listing.page
        self.names += [run.file for run in listing.runs if run.file not in self.names]
        return fill(
            "run_choice",
            folder=self.folder.path.name,
            listing=listing,
            last_page=-(-listing.total // _RUNS_ON_A_PAGE),
            position_of=self.names.index,
            chosen=chosen,
        )

    def way_back(self, chosen: str | None) -> str:
        return fill("run_chosen", page=self._page, file=chosen)

    def request(self) -> str:
        return f"Click a run, or open one of the files in {self.folder.path} with crewviz.load_run."
