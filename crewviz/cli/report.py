"""`crewviz report`: one offline HTML file."""

from __future__ import annotations

from argparse import Namespace

from crewviz.cli.arguments import given_prices
from crewviz.cli.source import check_destination, open_run_or_runs
from crewviz.cli.terminal import ExitCode, printable, progress
from crewviz.model.run_file import refuse_to_replace_a_run


def run_command(arguments: Namespace) -> ExitCode:
    """Open the crew or saved run, and write its HTML report."""
    check_destination("-o", arguments.output, arguments.path)
    refuse_to_replace_a_run(arguments.output)
    run = open_run_or_runs(arguments)
    with progress("Writing the report", arguments.quiet):
        run.to_html(arguments.output, given_prices(arguments), include_text=not arguments.no_text)
    contents = "without the prompts' text" if arguments.no_text else "with the prompts' text (--no-text leaves it out)"
    print(printable(f"Wrote {arguments.output}, {contents}."))
    return ExitCode.OK
