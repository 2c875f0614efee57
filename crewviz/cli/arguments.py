"""The command line's commands and options, and the parsers of their values."""

from __future__ import annotations

import math
from argparse import REMAINDER, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crewviz import __version__
from crewviz.model.errors import InputError
from crewviz.model.price import OTHER_MODELS, Price

_PATH_HELP = "the folder or file of a crew or a Flow, or a saved run, a trace file or a folder of them"


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    """Parse the command line. On a mistake, or after `--help`, print a message and exit."""
    parser = ArgumentParser(
        prog="crewviz",
        description="See what every task in a CrewAI crew is really told. No API key is needed.",
        epilog="Opening a crew runs its Python, as an import would. Open only code that you trust.",
    )
    parser.add_argument("--version", action="version", version=f"crewviz {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, summary, add_own_options in (
        ("report", "write one offline HTML file with the animation, prompts and findings", _add_report_options),
        ("graph", "print which task receives what from which", _add_graph_options),
        (
            "check",
            "list findings and test budgets; exits 0 when clean, 1 if not, 2 if it cannot run",
            _add_check_options,
        ),
        ("show", "print one task's prompt by origin, and its answer", _add_show_options),
        (
            "diff",
            "compare two projects, runs or folders of runs; with --check, exit 1 on a regression",
            _add_diff_options,
        ),
        ("trial", "ask a real model again without each source, to test a cut; it costs money", _add_trial_options),
        ("lab", "open the lessons, or a notebook on your own crew, in JupyterLab", _add_lab_options),
        ("record", "run your app for real, with no edit to it, and save each kickoff", _add_record_options),
        ("site", "write the lessons, or your own notebooks, as a website that needs no Python", _add_site_options),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        # An abbreviation that works today would break on the day that a similar option is added.
        command.allow_abbrev = False
        add_own_options(command)
        command.set_defaults(more_paths=[])
        if name in ("report", "check", "trial"):
            command.add_argument(
                "more_paths", metavar="RUNS", type=_parse_path, nargs="*", default=[], help="more saved runs"
            )
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        command.add_argument("--traceback", action="store_true", help="show where an error was raised")
        if name not in ("record", "site", "trial"):
            _add_crew_options(command)
        if name in ("report", "graph", "check", "show"):
            command.add_argument(
                "--save", metavar="FILE", type=_parse_path, help="also save the run, for diff or explore"
            )
        if name in ("report", "graph", "check", "show", "lab", "trial"):
            command.add_argument(
                "--last-run", action="store_true", help="open the last kickoff that CrewAI kept of the project at PATH"
            )
    return parser.parse_args(argv)


def rehearsal_options(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for `rehearse` that the user gave, and no others. `--outputs` stays a path."""
    if arguments.outputs and arguments.answers:
        raise InputError("--outputs replays every answer, so --answer and --answer-tokens cannot join it. Drop one.")
    options = {
        "inputs": dict(arguments.inputs) or None,
        "outputs": arguments.outputs or dict(arguments.answers) or None,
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
    """Combine a repeated `[TASK=]N` option into one number for all tasks, a dict by task, or None if not given."""
    numbers = dict(given)
    if None in numbers and len(numbers) > 1:
        raise InputError(f"{flag} has both a number for every task and one for a single task. Give one kind only.")
    return numbers.get(None, numbers or None)


def _add_report_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_parse_path, help=_PATH_HELP)
    command.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=_parse_path,
        default="report.html",
        help="where to write (default: report.html)",
    )
    command.add_argument("--no-text", action="store_true", help="leave the prompts' text out, for sharing")
    _add_price_option(command)


def _add_graph_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_parse_path, help=_PATH_HELP)
    command.add_argument("--format", choices=("table", "json", "mermaid"), default="table", help="default: table")
    command.add_argument(
        "--rehearse",
        action="store_true",
        help="add token counts and memory, callback and state edges; any rehearsal option implies it",
    )


def _add_check_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_parse_path, help=_PATH_HELP)
    command.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    command.add_argument("--max-input-tokens", metavar="N", type=_parse_count, help="budget for all calls of the run")
    command.add_argument("--max-cost", metavar="DOLLARS", type=_parse_dollars, help="budget for the whole run")
    command.add_argument("--all", action="store_true", help="check each of the project's crews")
    _add_price_option(command)
    command.add_argument(
        "--ignore", metavar="CODE", type=_parse_codes, action="extend", default=[], help="drop findings with this code"
    )


def _add_show_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_parse_path, help=_PATH_HELP)
    command.add_argument("--task", metavar="TASK", help="its name, its number and name, or its position counted from 0")
    command.add_argument(
        "--call", metavar="N", type=_parse_count, help="which of its calls, counted from 1 (default: its first prompt)"
    )
    command.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def _add_diff_options(command: ArgumentParser) -> None:
    command.add_argument("before", metavar="BEFORE", type=_parse_path, help=_PATH_HELP)
    command.add_argument("after", metavar="AFTER", type=_parse_path, help="the same, after the edit")
    command.add_argument("--format", choices=("text", "markdown", "json"), default="text", help="default: text")
    command.add_argument(
        "--check", action="store_true", help="exit 1 if a task loses a source, a new warning appears or tokens grow"
    )
    command.add_argument(
        "--max-growth", metavar="PERCENT", type=_parse_percent, help="the growth that --check allows (default: 10)"
    )
    command.add_argument(
        "--ignore", metavar="CODE", type=_parse_codes, action="extend", default=[], help="let this code pass --check"
    )
    _add_price_option(command)


def _add_trial_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="RUNS", type=_parse_path, help="a recording, or a folder of them")
    command.add_argument("--model", metavar="NAME", required=True, help="the model to ask, as CrewAI names it")
    for flag, shape, read, summary in (
        ("--max-cost", "DOLLARS", _parse_dollars, "the most to spend; with no limit, only the plan is printed"),
        ("--max-calls", "N", _parse_count, "the most calls to make"),
        ("--base-url", "URL", str, "the address of a server that speaks OpenAI's protocol"),
        ("--crew", "NAME", str, "which crew or Flow, when the folder has several"),
        ("--save", "FILE", _parse_path, "where to keep the trial (default: trial.json, or the next free name)"),
        ("--resume", "FILE", _parse_path, "a saved trial to go on from, without paying for its answers again"),
    ):
        command.add_argument(flag, metavar=shape, type=read, help=summary)
    command.add_argument("--samples", metavar="N", type=_parse_count, default=5, help="answers to each request (5)")
    command.add_argument("--format", choices=("text", "markdown", "json"), default="text", help="default: text")
    _add_price_option(command)
    group = command.add_argument_group("one change to try", "With none of these, every edge is tried.")
    summary = "give a task only these sources; repeat for each task"
    group.add_argument(
        "--context",
        metavar="TASK=SOURCE,...",
        type=_parse_pair,
        action="append",
        default=[],
        dest="contexts",
        help=summary,
    )
    group.add_argument("--max-tool-result", metavar="N", type=_parse_count, help="cut tool results to so many tokens")
    group.add_argument("--try-model", metavar="NAME", help="a cheaper model to set against --model")


def _add_price_option(command: ArgumentParser) -> None:
    summary = "dollars per million input, output and cached tokens, for one model or for all; repeat it for more models"
    command.add_argument("--price", metavar="[MODEL=]IN,OUT[,CACHED]", type=_parse_price, action="append", help=summary)


def given_prices(arguments: Namespace) -> dict[str, Price] | None:
    """Return the prices given with `--price`, by model, or None if there are none."""
    return dict(arguments.price) if arguments.price else None


def _add_lab_options(command: ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", type=_parse_path, nargs="?", help=_PATH_HELP)
    command.add_argument(
        "--dir",
        metavar="FOLDER",
        type=_parse_path,
        help="where the lessons go (default: notebooks/ in a checkout, else crewviz-lessons/)",
    )
    command.add_argument("--port", type=_parse_port, help="default: 8888, or the next free one")
    command.add_argument("--no-browser", action="store_true", help="only print the address")


def _add_record_options(command: ArgumentParser) -> None:
    command.usage = "%(prog)s [-h] [-o FOLDER] [-q] [--traceback] -- COMMAND ..."
    command.add_argument(
        "app", metavar="COMMAND", nargs=REMAINDER, action=_AppCommand, help="what starts your app, such as: crewai run"
    )
    command.add_argument(
        "-o", "--output", metavar="FOLDER", type=_parse_path, default="runs", help="where the runs go (default: runs)"
    )


def _add_site_options(command: ArgumentParser) -> None:
    command.add_argument(
        "notebooks",
        metavar="NOTEBOOK",
        type=_parse_path,
        nargs="*",
        default=[],
        help="a notebook to run and show, or a folder of them (default: the lessons)",
    )
    command.add_argument(
        "-o", "--output", metavar="FOLDER", type=_parse_path, default="site", help="where the pages go (default: site)"
    )
    command.add_argument("--title", metavar="TEXT", help="the site's name, and the front page's heading")


class _AppCommand(Action):
    """An argparse action that takes the rest of the line as the app's command, with any `--` of the app's own."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        words = values[1:] if values[:1] == ["--"] else values
        if not words:
            parser.error("give the command that starts your app, as in: crewviz record -o runs -- crewai run")
        setattr(namespace, self.dest, words)


def _add_crew_options(command: ArgumentParser) -> None:
    """Add the options that choose a project's crew and interpreter, and the rehearsal options."""
    command.add_argument("--crew", metavar="NAME", help="which crew or Flow, when there are several")
    command.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter to open the project with (default: its .venv or venv, else this one)",
    )
    group = command.add_argument_group("rehearsal options", "TASK is a task's name, or its position counted from 0.")
    for flag, shape, read, destination, summary in (
        ("--input", "KEY=VALUE", _parse_pair, "inputs", "fill a {placeholder}; repeat for each"),
        ("--answer", "TASK=TEXT", _parse_answer, "answers", "script one task's answer"),
        ("--answer-tokens", "TASK=N", _parse_answer_size, "answers", "set the size of one task's answer"),
        ("--route", "ROUTER=LABEL,...", _parse_pair, "routes", "steer a Flow's router, with a label for each visit"),
    ):
        group.add_argument(flag, metavar=shape, type=read, action="append", default=[], dest=destination, help=summary)
    group.add_argument(
        "--outputs", metavar="RUN", type=_parse_path, help="replay a saved run's answers, tool results and inputs"
    )
    group.add_argument(
        "--output-tokens", metavar="N", type=_parse_count, help="the size of other answers (default: 500)"
    )
    group.add_argument("--max-visits", metavar="N", type=_parse_count, help="where a Flow's loop is cut (default: 3)")
    for flag, summary in (
        ("--tool-calls", "how many calls each task with tools makes, or one task; a manager delegates (default: 0)"),
        ("--tool-result-tokens", "the size of each result (default: 200)"),
    ):
        group.add_argument(
            flag, metavar="[TASK=]N", type=_parse_count_for_tasks, action="append", default=[], help=summary
        )
    group.add_argument(
        "--run-callbacks",
        action="store_true",
        default=None,
        help="run the crew's callbacks, guardrails, conditions and kickoff hooks",
    )
    group.add_argument(
        "--run-tools", action="store_true", default=None, help="let a scripted tool call reach the real tool"
    )


def _parse_path(text: str) -> Path:
    """Parse a path, and expand a leading `~` where that is possible."""
    try:
        return Path(text).expanduser()
    except RuntimeError:
        return Path(text)


def _parse_pair(text: str) -> tuple[str, str]:
    """Parse `NAME=VALUE`."""
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ArgumentTypeError(f"{text!r} needs a name, an equals sign and a value, as in topic=bees")
    return name.strip(), value


def _parse_answer(text: str) -> tuple[int | str, str]:
    """Parse `TASK=TEXT`, where the task is a name or a position."""
    task, answer = _parse_pair(text)
    return int(task) if task.isdecimal() else task, answer


def _parse_answer_size(text: str) -> tuple[int | str, int]:
    """Parse `TASK=N`, where the task is a name or a position."""
    task, size = _parse_answer(text)
    return task, _parse_count(size)


def _parse_count_for_tasks(text: str) -> tuple[int | str | None, int]:
    """Parse `[TASK=]N`. The task is None when the number is for every task."""
    return _parse_answer_size(text) if "=" in text else (None, _parse_count(text))


def _parse_count(text: str) -> int:
    digits = text.strip().replace("_", "")
    if not digits.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a count. Give plain digits, such as 20000")
    return int(digits)


def _parse_port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise ArgumentTypeError(f"{text!r} is not a port. Give a number from 1 to 65535")
    return int(text)


def _parse_dollars(text: str) -> float:
    try:
        amount = float(text.strip().removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise ArgumentTypeError(f"{text!r} is not an amount of dollars. Give one such as 0.25")
    return amount


def _parse_percent(text: str) -> float:
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not percent >= 0:
        raise ArgumentTypeError(f"{text!r} is not a percentage. Give one such as 10, or 0 for no growth")
    return percent


def _parse_price(text: str) -> tuple[str, Price]:
    """Parse `[MODEL=]IN,OUT[,CACHED]` into a model's name and its price."""
    model, _, rates = text.rpartition("=")
    if rates.count(",") not in (1, 2):
        raise ArgumentTypeError(
            f"{text!r} is not two prices. Give the input price, then the output's, as in 2.5,10. "
            "With a model and a price for cached input, write gpt-4o=2.5,10,1.25"
        )
    return model.strip() or OTHER_MODELS, Price(*map(_parse_dollars, rates.split(",")))  # type: ignore[arg-type]


def _parse_codes(text: str) -> list[str]:
    """Split a list of finding codes at commas and spaces."""
    return text.replace(",", " ").split()
