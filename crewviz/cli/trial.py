"""`crewviz trial`: asks a real model again without each source, within a budget."""

from __future__ import annotations

import itertools
import json
import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from crewviz.api.run_sources import load_runs
from crewviz.api.trial import trial
from crewviz.api.trial_result import Trial, load_trial
from crewviz.cli.arguments import given_prices
from crewviz.cli.source import check_destination, of_one_crew
from crewviz.cli.terminal import ExitCode, printable, say, with_flags
from crewviz.model.errors import InputError


def run_command(arguments: Namespace) -> ExitCode:
    """Run a trial on saved runs, save it, and print its table."""
    runs = of_one_crew(load_runs(arguments.path, *arguments.more_paths), arguments)
    earlier = load_trial(arguments.resume) if arguments.resume else None
    output = _destination(arguments)
    try:
        with redirect_stdout(sys.stderr):
            tried = trial(
                runs,
                _given_change(arguments),
                llm=_given_models(arguments),
                max_cost=arguments.max_cost,
                max_calls=arguments.max_calls,
                samples=arguments.samples,
                price=given_prices(arguments),
                resume=earlier,
                progress=not arguments.quiet,
            )
    except InputError as error:
        raise InputError(with_flags(str(error))) from error
    try:
        print(json.dumps(tried._as_data(), indent=2) if arguments.format == "json" else _shown(tried, arguments.format))
    finally:
        tried.save(output)
        say(f"Saved the trial as {output}. To see it on the picture: crewviz report {output}")
    if tried.stopped:
        return ExitCode.INTERRUPTED if "interrupted" in tried.stopped else ExitCode.CANNOT_RUN
    is_refuted = _given_change(arguments) and not all(each.is_cut for each in tried.results)
    return ExitCode.PROBLEM_FOUND if is_refuted else ExitCode.OK


def _destination(arguments: Namespace) -> Path:
    """Return where to save the trial, having made sure before anything is spent that it can be saved there."""
    names = (Path("trial.json" if number == 1 else f"trial-{number}.json") for number in itertools.count(1))
    output: Path = arguments.save or arguments.resume or next(name for name in names if not os.path.lexists(name))
    check_destination("--save", output, arguments.path)
    if output.exists() and output != arguments.resume:
        raise InputError(f"{output} is there already. Give --save another file, or go on from it with --resume.")
    if not os.access(output.parent, os.W_OK):
        raise InputError(f"The trial could not be saved in {output.parent.resolve()}. Give --save a file elsewhere.")
    return output


def _given_change(arguments: Namespace) -> dict[str, Any] | None:
    def task(name: str) -> int | str:
        return int(name) if name.isdecimal() else name

    change = {
        "context": {
            task(reader): [task(each.strip()) for each in sources.split(",") if each.strip()]
            for reader, sources in arguments.contexts
        },
        "max_tool_result": arguments.max_tool_result,
        "model": arguments.try_model,
    }
    return {name: value for name, value in change.items() if value not in (None, {})} or None


def _given_models(arguments: Namespace) -> list[Any]:
    """Return the models that the command names. Each is as good as passed, so a cheaper one may be any provider's."""
    names = [arguments.model, *filter(None, [arguments.try_model])]
    if not arguments.base_url:
        return names
    from crewai import LLM

    key = os.environ.get("OPENAI_API_KEY", "unused")
    return [LLM(model=name, provider="openai", base_url=arguments.base_url, api_key=key) for name in names]


def _shown(tried: Trial, form: str) -> str:
    """Return the trial's table, and the code for its change."""
    table = tried._table()
    table = replace(table, lines=[line.replace("`resume`", "--resume") for line in table.lines])
    code = tried.run.what_if(**tried.change).to_code().strip() if tried.change else ""
    if form == "text":
        return printable("\n\n".join(filter(None, [table.as_text(), code])))
    # Indented, the code needs no fence, which a task's name could close.
    return printable(
        "\n\n".join(filter(None, [table.as_markdown(), "\n".join(f"    {line}" for line in code.splitlines())]))
    )
