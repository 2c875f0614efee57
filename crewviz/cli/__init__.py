"""The `crewviz` command. Each subcommand is imported only when it runs, so that `--help` answers at once."""

from __future__ import annotations

import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from crewviz.cli.arguments import parse_arguments
from crewviz.cli.lab_extra import require_lab_extra
from crewviz.cli.terminal import ExitCode, say
from crewviz.model.errors import CrewvizError

_COURSE_COMMANDS = {"site": "crewviz.course.site.command"}
_NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    arguments = parse_arguments(argv)
    if arguments.command != "record":  # a recorded app keeps the environment that it was given
        for name, value in _NO_TELEMETRY.items():
            os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A task's name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        require_lab_extra(arguments.command)
        if getattr(arguments, "last_run", False):
            from crewviz.importing.task_outputs import database_of

            arguments.path = database_of(arguments.path or ".")
        module = _COURSE_COMMANDS.get(arguments.command, f"crewviz.cli.{arguments.command}")
        code: int = import_module(module).run_command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("crewviz: interrupted")
        return ExitCode.INTERRUPTED
    except BrokenPipeError:
        # The reader left, as `head` does. Python flushes once more on exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.CANNOT_RUN
    except Exception as error:
        _print_error(error, arguments.traceback)
        return ExitCode.CANNOT_RUN
    return code


def _print_error(error: Exception, wants_traceback: bool) -> None:
    """Print a command's error, with the traceback if that was asked for or the error is a fault in crewviz."""
    foreseen = isinstance(error, CrewvizError | OSError)
    if wants_traceback or not foreseen:
        traceback.print_exception(error)
    say(
        f"crewviz: {error}"
        if foreseen
        else "crewviz: this is a fault in crewviz. Please report it with the text above."
    )
