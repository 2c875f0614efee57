"""Set-up that keeps a lesson offline and away from the learner's CrewAI data, and the lessons' saved runs."""

from __future__ import annotations

import json
import os
import tempfile
import warnings
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import as_file, files
from pathlib import Path

from crewviz.analysis import versions
from crewviz.api.run import Run, load_run
from crewviz.api.run_sources import load_runs
from crewviz.api.runs import Runs
from crewviz.api.trial_result import Trial, load_trial
from crewviz.course.kernel import watch_cells
from crewviz.model.errors import EngineError

# With no such record, CrewAI takes a fresh storage folder for a new user: it collects a trace and offers to upload it.
_TRACING_DECLINED = {"first_execution_done": True, "trace_consent": False}
_BIKE_SHOP = Path(__file__).with_name("bike_shop")


def start() -> None:
    """Set this kernel up for a lesson. Call it before importing CrewAI.

    CrewAI's telemetry, tracing and version check are switched off, and its storage (memory, knowledge and the replay
    database) moves to a temporary folder that goes when the kernel does. In a notebook, an argument that CrewAI
    refuses gets one sentence in place of a traceback.
    """
    watch_cells()
    storage = Path(_workspace().name, "storage")
    storage.mkdir(exist_ok=True)
    (storage / ".crewai_user.json").write_text(json.dumps(_TRACING_DECLINED), encoding="utf-8")
    os.environ.update(
        CREWAI_DISABLE_TELEMETRY="true",
        CREWAI_TRACING_ENABLED="false",
        CREWAI_DISABLE_VERSION_CHECK="true",
        CREWAI_STORAGE_DIR=str(storage),
    )
    if (installed := version("crewai")) not in versions.CURRENT:
        raise EngineError(
            f"The lessons need CrewAI {versions.CURRENT.since} or later, and {installed} is installed. "
            "Open them from an environment of their own, as `make lab` does. Your own crew can be explored here."
        )
    # No lesson saves a checkpoint, and CrewAI gives this warning for any callback that is a lambda or a closure.
    warnings.filterwarnings("ignore", ".*cannot be saved in a checkpoint", UserWarning)


def new_folder() -> Path:
    """Create an empty folder, which is deleted when the kernel stops, and return its path."""
    return Path(tempfile.mkdtemp(dir=_workspace().name))


def offline_embedder(texts: Sequence[str]) -> list[list[float]]:
    """Embed texts for `Memory` with no model. Texts get similar vectors when they share words."""
    from crewviz.engine.rehearsal.embedder import embed

    return embed(texts)


def recorded_run() -> Run:
    """Return a real kickoff of a three-task crew on a small model, with the provider's own token counts."""
    return _load_bundled_run("recorded_run.json")


def bike_shop_runs() -> Runs:
    """Return eight real kickoffs of a four-task crew on a small model, as they were recorded."""
    return load_runs(_BIKE_SHOP / "runs")


def bike_shop_trial() -> Trial:
    """Return the trial of `bike_shop_runs` on the same model, as it was saved."""
    return load_trial(_BIKE_SHOP / "trial.json")


def runs_by_version() -> tuple[Run, Run]:
    """Return two saved rehearsals of lesson 1's crew: on CrewAI 0.80, and on a current version."""
    return _load_bundled_run("bakery_old.json"), _load_bundled_run("bakery_new.json")


def _load_bundled_run(name: str) -> Run:
    with as_file(files("crewviz.course") / name) as path:
        return load_run(path)


@cache
def _workspace() -> tempfile.TemporaryDirectory[str]:
    """Return this process's temporary folder for lessons, and create it on first use."""
    return tempfile.TemporaryDirectory(prefix="crewviz-lesson-", ignore_cleanup_errors=True)
