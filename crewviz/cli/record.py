"""`crewviz record`: runs any command, and saves each kickoff that it makes."""

from __future__ import annotations

import os
import shlex
import tempfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from crewviz.analysis.wording import counted
from crewviz.cli.recorder.app_process import exit_like_app, run_app
from crewviz.cli.recorder.session import Session, receiving
from crewviz.cli.terminal import ExitCode, say
from crewviz.model.errors import InputError

_NOTHING_RECORDED = """crewviz: no kickoff was recorded. The likely reasons:
  - The command ended before it called a model, or never imported CrewAI.
  - Its Python did not get PYTHONPATH: it runs with -E, -I or -S, under sudo or in a container, or a script resets it.
  - The kickoff ran in a process that was there before, such as a server or a worker.
  - Its Python or its CrewAI is too old. A line above then says that it ran unrecorded."""


def run_command(arguments: Namespace) -> int:
    """Run the app with the recorder on its PYTHONPATH, and return the app's exit status."""
    _prepare_folder(arguments.output)
    with receiving(arguments.output.absolute()) as session:
        search_path = os.pathsep.join(filter(None, [session.startup_folder, os.environ.get("PYTHONPATH")]))
        try:
            status = run_app(arguments.app, {**os.environ, "PYTHONPATH": search_path})
        except OSError as error:
            remedy = "Give the command as you would type it, as in: crewviz record -- python main.py"
            say(f"crewviz: cannot run {shlex.quote(arguments.app[0])}: {error.strerror}. {remedy}")
            return ExitCode.NO_SUCH_COMMAND if isinstance(error, FileNotFoundError) else ExitCode.NOT_EXECUTABLE
    with suppress(OSError):  # a closed terminal must not change the exit status
        _print_summary(session, arguments)
    return exit_like_app(status)


def _prepare_folder(folder: Path) -> None:
    """Create the output folder and check that it is writable, before the app spends any money."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "It is a file" if folder.is_file() else error.strerror
        raise InputError(f"Cannot save runs in {folder}: {reason}. Give -o a folder that you can write to.") from error


def _print_summary(session: Session, arguments: Namespace) -> None:
    """Print how many runs were saved, or the likely reasons why none was."""
    folder = shlex.quote(str(arguments.output))
    if session.kickoffs is None:
        say(f"crewviz: the recorder was stopped early, so {folder} may lack runs or calls.")
    elif session.kickoffs == 0:
        say(_NOTHING_RECORDED)
    elif session.saved < session.kickoffs:
        say(f"crewviz: saved only {session.saved:,} of {counted(session.kickoffs, 'run')} in {folder}.")
    elif not arguments.quiet:
        say(f"crewviz: saved {counted(session.saved, 'run')} in {folder}. To look: crewviz lab {folder}")
