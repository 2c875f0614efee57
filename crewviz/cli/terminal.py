"""Exit codes and terminal output. Results go to standard output; progress and remarks go to standard error."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import IntEnum

from crewviz.analysis.wording import printable as printable

# The user's own words, and Python that is meant to be pasted, are matched first and left alone.
_OPTION = re.compile(
    r"“[^”]*”|`[^`]*\([^`]*`"
    r"|\b(?P<name>run_callbacks|run_tools|tool_calls|tool_result_tokens|max_visits|max_growth|max_cost|max_calls)\b"
    r"(?:=True|=(?P<number>\d+(?:\.\d+)?))?"
    r"|\binputs=\{'(?P<input>[^']*)': \.\.\.\}"
    r"|(?P<replay>`outputs=`)|(?P<answer>\boutputs=(?=\.))|(?P<route>(?<=with )routes\b|^routes\b|(?<=: )routes\b)"
)
_FLAGS = {"replay": "--outputs", "answer": "--answer", "route": "--route"}


class ExitCode(IntEnum):
    OK = 0
    PROBLEM_FOUND = 1
    CANNOT_RUN = 2
    NOT_EXECUTABLE = 126
    NO_SUCH_COMMAND = 127
    INTERRUPTED = 130


def with_flags(advice: str) -> str:
    """Replace the names of Python options in `advice` with the matching command-line flags."""

    def flag(option: re.Match[str]) -> str:
        if option["name"]:
            return f"--{option['name'].replace('_', '-')} {option['number'] or ''}".strip()
        return f"--input {option['input']}=..." if option["input"] else _FLAGS.get(option.lastgroup or "", option[0])

    return _OPTION.sub(flag, advice)


def say(remark: str) -> None:
    """Print a remark on standard error."""
    print(printable(remark), file=sys.stderr, flush=True)


@contextmanager
def progress(work: str, quiet: bool) -> Iterator[None]:
    """Show that `work` is under way, and keep whatever the crew's code prints out of the command's result."""
    with redirect_stdout(sys.stderr):
        if quiet:
            yield
        elif sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            with Console(stderr=True).status(Text(printable(work))):
                yield
        else:
            say(f"{work}...")
            yield
