"""Exit codes and terminal output. Results go to standard output; progress and remarks go to standard error."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import IntEnum

# Control characters other than newline and tab could drive the terminal, and lone surrogates cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class ExitCode(IntEnum):
    OK = 0
    PROBLEM_FOUND = 1
    CANNOT_RUN = 2
    NOT_EXECUTABLE = 126
    NO_SUCH_COMMAND = 127
    INTERRUPTED = 130


def printable(text: str) -> str:
    """Escape the control characters and lone surrogates in `text`, so that it is safe to print."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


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
