"""Opening a saved run."""

from __future__ import annotations

import os

from crewviz.analysis.attribution.attribute import attribute
from crewviz.analysis.prices import with_missing_prices
from crewviz.api.run import Run
from crewviz.model.run_file import read_trace


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a file that `Run.save` wrote. It runs no code and does not import CrewAI.

    >>> crewviz.rehearse(crew).save("run.json")
    >>> crewviz.load_run("run.json").status
    'completed'

    Raises `RunFileError` for a file that is missing, truncated, damaged, foreign, too big or from a newer crewviz.
    """
    return Run(with_missing_prices(read_trace(path, attribute)))
