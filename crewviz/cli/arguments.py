"""The command line's grammar."""

from __future__ import annotations

import math
from argparse import REMAINDER, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crewviz import __version__
from crewviz.model.errors import InputError
from crewviz.model.price import OTHER_MODELS, Price

_PATH_HELP = "the folder or file of a crew or a Flow, or a saved run"


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(
        prog="crewviz",
        description="See what every task in a CrewAI crew is really told. No API key is needed.",
        epilog="Opening a crew runs its Python, as an import would. Open only code that you trust.",
    )
    parser.add_argument("--version", action="version", version=f"crewviz {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, summary, add_own_options in (
        ("report", "write one offline HTML file with the animation, prompts and findings", _report_options),
        ("graph", "print which task receives what from which", _graph_options),
        ("check", "list findings and test budgets; exits 0 when clean, 1 if not, 2 if it cannot run", _check_options),
        ("diff", "compare two projects or saved runs: tokens, cost, edges and findings", _diff_options),
        ("lab", "open the lessons, or a notebook on your own crew, in JupyterLab", _lab_options),
        ("record", "run your app for real, with no edit to it, and save each kickoff", _record_options),
        ("site", "write the lessons, or your own notebooks, as a website that needs no Python", _site_options),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        # An abbreviation that works today would break on the day that a similar option is added.
        command.allow_abbrev = False
        add_own_options(command)
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        command.add_argument("--traceback", action="store_true", help="show where an error was raised")
        if name not in ("record", "site"):
            _crew_options(command)
        if name in ("report", "graph", "check"):
            command.add_argument("--save", metavar="FILE", type=_path, help="also save the run, for diff or explore")
    return parser.parse_args(argv)


def rehearsal_options(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments for `rehearse` that the user gave, and no others."""
    options = {
        "inputs": dict(arguments.inputs) or None,
        "outputs": dict(arguments.answers) or None,
        "output_tokens": arguments.output_tokens,
        "run_callbacks": arguments.run_callbacks,
        "run_tools": arguments.run_tools,
        "tool_calls": _for_crew_or_tasks("--tool-calls", arguments.tool_calls),
        "tool_result_tokens": _for_crew_or_tasks("--tool-result-tokens", arguments.tool_result_tokens),
        "routes": {router: labels.split(",") for router, labels in arguments.routes} or None,
        "max_visits": arguments.max_visits,
    }
    return {name: value for name, value in options.items() if value is not None}


def _for_crew_or_tasks(flag: str, given: list[tuple[int | str | None, int]]) -> int | dict[Any, int] | None:
    numbers = dict(given)
    if None in numbers and len(numbers) > 1:
        raise InputError(f"{flag} has both a number for every task and one for a single task. Give one kind only.")
    return numbers.get(None, numbers or None)


def _report_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_path, help=_PATH_HELP)
    command.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=_path,
        default="report.html",
        help="where to write (default: report.html)",
    )
    command.add_argument("--no-text", action="store_true", help="leave the prompts' text out, for sharing")
    _price_option(command)


def _graph_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_path, help=_PATH_HELP)
    command.add_argument("--format", choices=("table", "json", "mermaid"), default="table", help="default: table")
    command.add_argument(
        "--rehearse",
        action="store_true",
        help="add token counts and memory, callback and state edges; any rehearsal option implies it",
    )


def _check_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_path, help=_PATH_HELP)
    command.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    command.add_argument("--max-input-tokens", metavar="N", type=_count, help="budget for all calls of the run")
    command.add_argument("--max-cost", metavar="DOLLARS", type=_dollars, help="budget for the whole run")
    command.add_argument("--all", action="store_true", help="check each of the project's crews")
    _price_option(command)
    command.add_argument(
        "--ignore", metavar="CODE", type=_codes, action="extend", default=[], help="drop findings with this code"
    )


def _diff_options(command: ArgumentParser) -> None:
    command.add_argument("before", metavar="BEFORE", type=_path, help=_PATH_HELP)
    command.add_argument("after", metavar="AFTER", type=_path, help="the same, after the edit")
    command.add_argument("--format", choices=("text", "markdown", "json"), default="text", help="default: text")
    _price_option(command)


def _price_option(command: ArgumentParser) -> None:
    summary = "dollars per million input, output and cached tokens, for one model or for all; repeat it for more models"
    command.add_argument("--price", metavar="[MODEL=]IN,OUT[,CACHED]", type=_price, action="append", help=summary)


def given_prices(arguments: Namespace) -> dict[str, Price] | None:
    return dict(arguments.price) if arguments.price else None


def _lab_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_path, nargs="?", help=f"{_PATH_HELP} or a folder of them")
    command.add_argument(
        "--dir",
        metavar="FOLDER",
        type=_path,
        help="where the lessons go (default: notebooks/ in a checkout, else crewviz-lessons/)",
    )
    command.add_argument("--port", type=_port, help="default: 8888, or the next free one")
    command.add_argument("--no-browser", action="store_true", help="only print the address")


def _record_options(command: ArgumentParser) -> None:
    command.usage = "%(prog)s [-h] [-o FOLDER] [-q] [--traceback] -- COMMAND ..."
    command.add_argument(
        "app", metavar="COMMAND", nargs=REMAINDER, action=_AppCommand, help="what starts your app, such as: crewai run"
    )
    command.add_argument(
        "-o", "--output", metavar="FOLDER", type=_path, default="runs", help="where the runs go (default: runs)"
    )


def _site_options(command: ArgumentParser) -> None:
    command.add_argument(
        "notebooks",
        metavar="NOTEBOOK",
        type=_path,
        nargs="*",
        default=[],
        help="a notebook to run and show, or a folder of them (default: the lessons)",
    )
    command.add_argument(
        "-o", "--output", metavar="FOLDER", type=_path, default="site", help="where the pages go (default: site)"
    )
    command.add_argument("--title", metavar="TEXT", help="the site's name, and the front page's heading")


class _AppCommand(Action):
    """Takes the rest of the line as it stands, with any `--` of the app's own."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        words = values[1:] if values[:1] == ["--"] else values
        if not words:
            parser.error("give the command that starts your app, as in: crewviz record -o runs -- crewai run")
        setattr(namespace, self.dest, words)


def _crew_options(command: ArgumentParser) -> None:
    command.add_argument("--crew", metavar="NAME", help="which crew or Flow, when the project has several")
    command.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter to open the project with (default: its .venv or venv, else this one)",
    )
    group = command.add_argument_group("rehearsal options", "TASK is a task's name, or its position counted from 0.")
    for flag, shape, read, destination, summary in (
        ("--input", "KEY=VALUE", _pair, "inputs", "fill a {placeholder}; repeat for each"),
        ("--answer", "TASK=TEXT", _answer, "answers", "script one task's answer"),
        ("--answer-tokens", "TASK=N", _answer_size, "answers", "set the size of one task's answer"),
        ("--route", "ROUTER=LABEL,...", _pair, "routes", "steer a Flow's router, with a label for each visit"),
    ):
        group.add_argument(flag, metavar=shape, type=read, action="append", default=[], dest=destination, help=summary)
    group.add_argument("--output-tokens", metavar="N", type=_count, help="the size of other answers (default: 500)")
    group.add_argument("--max-visits", metavar="N", type=_count, help="where a Flow's loop is cut (default: 3)")
    for flag, summary in (
        ("--tool-calls", "how many calls each task with tools makes, or one task; a manager delegates (default: 0)"),
        ("--tool-result-tokens", "the size of each result (default: 200)"),
    ):
        group.add_argument(flag, metavar="[TASK=]N", type=_count_for_tasks, action="append", default=[], help=summary)
    group.add_argument(
        "--run-callbacks",
        action="store_true",
        default=None,
        help="run the crew's callbacks, guardrails, conditions and kickoff hooks",
    )
    group.add_argument(
        "--run-tools", action="store_true", default=None, help="let a scripted tool call reach the real tool"
    )


def _path(text: str) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        return Path(text)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ArgumentTypeError(f"{text!r} needs a name, an equals sign and a value, as in topic=bees")
    return name.strip(), value


def _answer(text: str) -> tuple[int | str, str]:
    task, answer = _pair(text)
    return int(task) if task.isdecimal() else task, answer


def _answer_size(text: str) -> tuple[int | str, int]:
    task, size = _answer(text)
    return task, _count(size)


def _count_for_tasks(text: str) -> tuple[int | str | None, int]:
    return _answer_size(text) if "=" in text else (None, _count(text))


def _count(text: str) -> int:
    digits = text.strip().replace("_", "")
    if not digits.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a count. Give plain digits, such as 20000")
    return int(digits)


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise ArgumentTypeError(f"{text!r} is not a port. Give a number from 1 to 65535")
    return int(text)


def _dollars(text: str) -> float:
    try:
        amount = float(text.strip().removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise ArgumentTypeError(f"{text!r} is not an amount of dollars. Give one such as 0.25")
    return amount


def _price(text: str) -> tuple[str, Price]:
    model, _, rates = text.rpartition("=")
    if rates.count(",") not in (1, 2):
        raise ArgumentTypeError(
            f"{text!r} is not two prices. Give the input price, then the output's, as in 2.5,10. "
            "With a model and a price for cached input, write gpt-4o=2.5,10,1.25"
        )
    return model.strip() or OTHER_MODELS, Price(*map(_dollars, rates.split(",")))  # type: ignore[arg-type]


def _codes(text: str) -> list[str]:
    return text.replace(",", " ").split()
