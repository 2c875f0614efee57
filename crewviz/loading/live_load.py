"""`load_crew`: brings a project's crew into the caller's process, where no confinement can be lifted again.

So the load is first tried in a confined fork. If that changed nothing, the real folder is loaded, and otherwise a copy.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from crewviz.analysis.secrets import with_texts
from crewviz.analysis.wording import listing
from crewviz.engine.crews import load_facts, remember_load
from crewviz.engine.worker import Worker
from crewviz.loading.find.extent import Extent, extent_of
from crewviz.loading.find.survey import Survey, existing_path
from crewviz.loading.loaded import LoadedCrew
from crewviz.loading.loader import open_crew, open_crew_for_real
from crewviz.loading.process.fork import in_sandbox
from crewviz.loading.process.messages import Done
from crewviz.loading.process.work import Work
from crewviz.loading.run.environment import projects_take_turns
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
    with projects_take_turns:
        trial = in_sandbox(partial(_try, opened, name), extent.top, extent.sources, is_trial=True)
        if failure := trial.failure():
            raise failure
        if trial.used_open_handle:
            raise LoadError(
                f"As it loads, {opened} writes to a file or a connection that this process has open, which cannot be "
                f"held back here. Pass the path itself to look at it. {_FOR_REAL}."
            )
        return _load_here(opened, name, extent, trial)


def _try(opened: Path, name: str | None, work: Work) -> Done:
    assert work.sandbox.scratch is not None
    copy = work.sandbox.scratch.copy_of(opened)
    open_crew(copy, Survey(copy), name)
    return Done()


def _load_here(opened: Path, name: str | None, extent: Extent, trial: Done) -> LoadedCrew:
    folder = ScratchFolder()
    is_copied = bool(trial.changed or (trial.needs_confinement and trial.effects))
    scratch = Scratch(folder.path, extent.top, extent.sources) if is_copied else None
    sandbox, start = Sandbox(extent.top, scratch), scratch.copy_of(opened) if scratch else opened

    def load() -> LoadedCrew:
        # After a trial that the system confined, it is known that Python's refusals are enough.
        sandbox.is_confined = trial.is_confined
        if trial.needs_confinement:
            confinement.confine_files(folder.path)
            confinement.confine_connections()
        return open_crew(start, Survey(start), name)

    watch_writes()
    with ExitStack() as stack:
        stack.enter_context(sandbox.entered())
        if scratch is not None:
            # A library remembers the home that it was imported with, so that moves only if it has to.
            leaves_project = trial.needs_confinement or not all(
                each.is_relative_to(extent.top) for each in trial.changed
            )
            stack.enter_context(sandbox.in_the_copy(with_homes=leaves_project))
            stack.enter_context(_forgetting_chroma_clients())
        try:
            loaded = Worker(load).run() if trial.needs_confinement else load()
        except LoadError as error:
            error.args = with_texts(error.args, sandbox.with_real_paths)
            raise
    loaded._environment.scratch_folder = folder if scratch else folder.remove()
    notes, inputs = with_texts((loaded.notes, loaded.inputs), sandbox.with_real_paths)
    effects = tuple(dict.fromkeys((*sandbox.effects, *trial.effects)))
    remember_load(loaded.crew, replace(load_facts(loaded.crew), notes=notes, half_done=_half_done(effects)))
    return replace(loaded, inputs=inputs, notes=notes, path=opened)._with_kickoff_hooks()


def _half_done(effects: tuple[str, ...]) -> str:
    if not effects:
        return ""
    return (
        f"This crew cannot run for real, because its set-up was only looked at: as it loaded, the project "
        f"{listing(effects)}. `crewviz.record(path)` runs the whole program, and {_FOR_REAL}."
    )


@contextmanager
def _forgetting_chroma_clients() -> Iterator[None]:
    """Chroma keeps its clients by their path as written, so a later real run would be handed the copy's store."""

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
