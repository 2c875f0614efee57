"""`crewviz report`: one offline HTML file."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from crewviz.cli.source import open_run
from crewviz.cli.terminal import ExitCode, printable, progress
from crewviz.model.errors import InputError


def run_command(arguments: Namespace) -> ExitCode:
    _check_destination(arguments.output, arguments.path)
    run = open_run(arguments)
    with progress("Writing the report", arguments.quiet):
        run.to_html(arguments.output, include_text=not arguments.no_text)
    contents = "without the prompts' text" if arguments.no_text else "with the prompts' text (--no-text leaves it out)"
    print(printable(f"Wrote {arguments.output}, {contents}."))
    return ExitCode.OK


def _check_destination(output: Path, source: Path) -> None:
    """Find a wrong -o before the slow work."""
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give -o a file, such as {output / 'report.html'}.")
    if not output.parent.is_dir():
        raise InputError(f"The folder {output.parent} does not exist. Create it, or give -o another file.")
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"The report would replace {source}, which it is made from. Give -o another file.")
