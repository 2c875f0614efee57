"""`load_crew`, which brings a project's crew into the caller's process.

Confinement cannot be lifted, so the caller's process cannot have it. The load is first tried in a confined fork, the
trial. If that changed nothing, the real folder is loaded, and otherwise a copy.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from crewviz.analysis.secrets import with_texts
from crewviz.analysis.wording import listing
from crewviz.engine.crews import load_facts, remember_load
from crewviz.engine.job_thread import JobThread
from crewviz.loading.find.extent import extent_of
from crewviz.loading.find.survey import Survey, existing_path
from crewviz.loading.loaded import LoadedCrew
from crewviz.loading.loader import open_crew, open_crew_for_real
from crewviz.loading.process.fork import run_in_sandbox
from crewviz.loading.process.messages import WorkResult
from crewviz.loading.process.work import SandboxedWork
from crewviz.loading.run.environment import project_lock
from crewviz.loading.sandbox import confinement
from crewviz.loading.sandbox.scratch import Scratch, ScratchFolder
from crewviz.loading.sandbox.state import Sandbox
from crewviz.loading.sandbox.writes import watch_writes
from crewviz.model.errors import LoadError

_FOR_REAL = "`crewviz.load_crew(path, for_real=True)` does the set-up for real, as an import would"


def load_crew(path: str | os.PathLike[str], name: str | None = None, *, for_real: bool = False) -> LoadedCrew:
    """Open the crew in a project folder or a file, with no key and no edits.

    This runs the project's Python up to its first kickoff, changing no file and reaching no server. Whatever is
    missing is stood in for, and listed in the result's `notes`. Open only code that you would run.

    Args:
        path: A project folder, or a Python file, notebook, `crew.jsonc` or `tasks.yaml`.
        name: Which crew, where there are several: its class, function or variable.
        for_real: Let the code change files, connect and ask questions, as an import would, with no stand-ins.
            A project that does any of that as it loads needs this before its crew can run for real.

    Raises:
        LoadError: With the file, the line and the cure. For several crews and no `name`, it lists them.

    Example:
        >>> loaded = crewviz.load_crew("my_project")
        >>> len(loaded.crew.tasks), loaded.inputs
        (1, {'topic': 'tides'})
    """
    opened = existing_path(path)
    if for_real:
        return open_crew_for_real(opened, Survey(opened), name)._with_kickoff_hooks()
    extent = extent_of(opened, name)
    with project_lock:
        trial = run_in_sandbox(partial(_trial_load, opened, name), extent.top, extent.sources, is_trial=True)
    if failure := trial.failure():
        raise failure
    if trial.used_open_handle:
        raise LoadError(
            f"As it loads, {opened} writes to a file or a connection that this process has open, which cannot be "
            f"held back here. Pass the path itself to look at it. {_FOR_REAL}."
        )
    folder = ScratchFolder()
    is_copied = trial.changed or (trial.needs_confinement and trial.effects)
    scratch = Scratch(folder.path, extent.top, extent.sources) if is_copied else None
    # After a trial that the system confined, it is known whether Python's refusals are enough.
    sandbox = Sandbox(extent.top, scratch, is_confined=trial.is_confined)
    load = partial(_load_here, opened, name, sandbox, trial)
    loaded = JobThread(partial(_load_confined, folder.path, load)).run() if trial.needs_confinement else load()
    loaded._environment.scratch_folder = folder if scratch else folder.remove()
    notes, inputs = with_texts((loaded.notes, loaded.inputs), sandbox.with_real_paths)
    effects = tuple(dict.fromkeys((*sandbox.effects, *trial.effects)))
    remember_load(
        loaded.crew, replace(load_facts(loaded.crew), notes=notes, why_not_runnable=_incomplete_setup_message(effects))
    )
    return replace(loaded, inputs=inputs, notes=notes, path=opened)._with_kickoff_hooks()


def _trial_load(opened: Path, name: str | None, work: SandboxedWork) -> WorkResult:
    """Load the crew from the scratch copy and discard it, so that the sandbox records the load's effects."""
    assert work.sandbox.scratch is not None
    copy = work.sandbox.scratch.copy_of(opened)
    open_crew(copy, Survey(copy), name)
    return WorkResult()


def _load_confined(folder: Path, load: Callable[[], LoadedCrew]) -> LoadedCrew:
    """Confine the calling thread to `folder` and off the network for good, then call `load`.

    Run this on a thread of its own. Any thread that the load leaves running stays confined too.
    """
    confinement.confine_files(folder)
    confinement.confine_connections()
    return load()


def _load_here(opened: Path, name: str | None, sandbox: Sandbox, trial: WorkResult) -> LoadedCrew:
    """Load the crew in the caller's process, from the sandbox's scratch copy if it has one."""
    watch_writes()
    with project_lock, sandbox.entered(), ExitStack() as stack:
        if sandbox.scratch is not None:
            opened = sandbox.scratch.copy_of(opened)
            # A library remembers the home that it was imported with, so that moves only if it has to.
            stays_inside = all(each.is_relative_to(sandbox.root) for each in trial.changed)
            stack.enter_context(sandbox.in_the_copy(with_homes=trial.needs_confinement or not stays_inside))
            stack.enter_context(_separate_chroma_clients())
        try:
            return open_crew(opened, Survey(opened), name)
        except LoadError as error:
            error.args = with_texts(error.args, sandbox.with_real_paths)
            raise


def _incomplete_setup_message(effects: tuple[str, ...]) -> str:
    """Return why a crew whose load had these held-back effects cannot run for real, or "" if it had none."""
    if not effects:
        return ""
    return (
        f"This crew cannot run for real, because its set-up was only looked at: as it loaded, the project "
        f"{listing(effects)}. `crewviz.record(path)` runs the whole program, and {_FOR_REAL}."
    )


@contextmanager
def _separate_chroma_clients() -> Iterator[None]:
    """Give the block an empty cache of Chroma clients, and restore the caller's afterwards.

    Chroma keeps its clients by their path as written, so a later real run would be handed the copy's store.
    """

    def clients() -> dict[str, object]:
        shared = getattr(sys.modules.get("chromadb.api.client"), "SharedSystemClient", None)
        return getattr(shared, "_identifier_to_system", {})

    callers = dict(clients())
    clients().clear()
    try:
        yield
    finally:
        clients().clear()
        clients().update(callers)
