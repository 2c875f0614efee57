"""What PATH stands for: a saved run, or a crew to load and rehearse."""

from __future__ import annotations

from argparse import Namespace

from crewviz.cli.arguments import rehearsal_options
from crewviz.model.errors import InputError


def is_saved_run(arguments: Namespace) -> bool:
    """Whether PATH is a saved run. Refuses a path that is missing, and options that could have no effect."""
    if not arguments.path.exists():
        raise InputError(f"{arguments.path} does not exist. Give a crew's folder or file, or a saved run.")
    saved = arguments.path.suffix == ".json"
    if saved and (arguments.crew or rehearsal_options(arguments)):
        raise InputError(
            f"{arguments.path} is a saved run, so --crew and the rehearsal options cannot change it. "
            "Drop them, or give the crew's own path."
        )
    return saved
