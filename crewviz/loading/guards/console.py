"""Runs a project's code with nobody at the terminal: nothing is printed, and questions get stand-in answers."""

from __future__ import annotations

import argparse
import asyncio
import atexit
import builtins
import getpass
import io
import logging
import re
import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crewviz.loading.attempt import Attempt, current_attempt, do_nothing
from crewviz.loading.stand_ins.values import StandInText, stand_in_text

# A menu that asks until it likes the answer gets some likely ones, then the end of input, and then is stopped.
_REPEATS_BEFORE_GUESSING = 5
_REPEATS_BEFORE_EOF = 20
_REPEATS_BEFORE_STOP = 40
_ASKS_TO_GO_ON = re.compile(r"(?i)^\W*(continue|proceed)\b(?!.*(delet|remov|overwrit|eras|drop)).*\by(es)?/no?\b")


class _SwitchedStream:
    """A standard stream that leads to a dummy for an attempt's threads, and to the real stream for all others."""

    def __init__(self, real: Any, dummy: Any) -> None:
        self._real, self._dummy = real, dummy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dummy if current_attempt() else self._real, name)

    def __iter__(self) -> Iterator[str]:
        return iter([self.readline()] if current_attempt() else self._real)


class _StandInStdin(io.TextIOWrapper):
    """A standard input whose every line is a stand-in answer."""

    def __init__(self, ask: Callable[[], str]) -> None:
        super().__init__(io.BytesIO(), encoding="utf-8")
        self._ask = ask

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return f"{self._ask()}\n"

    def read(self, size: int | None = -1, /) -> str:
        return self.readline()


class _StandInArgv(list[str]):
    """A `sys.argv` that gives a stand-in for any position past its end."""

    def __getitem__(self, position: Any) -> Any:
        attempt = current_attempt()
        if attempt is None or not isinstance(position, int) or position < len(self):
            return super().__getitem__(position)
        attempt.stand_in(f"argument {position}", f"The command-line argument {position} is a stand-in.")
        return stand_in_text(f"argument {position}")


def detach_terminal(attempt: Attempt) -> None:
    """Silence output, stand in for typed answers and arguments, and drop exit handlers, until the attempt ends."""
    _silence(attempt)
    _answer_questions(attempt)
    _supply_arguments(attempt)
    attempt.intercept((atexit, "register"), _register_unless_from_project)


def _silence(attempt: Attempt) -> None:
    """Discard the attempt's prints, log records, warnings and notebook displays."""
    for name in ("stdout", "stderr"):
        dummy = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="replace")
        attempt.replace((sys, name), _SwitchedStream(getattr(sys, name), dummy))
    attempt.intercept((logging.Logger, "handle"), do_nothing)
    attempt.intercept((warnings, "_showwarnmsg"), do_nothing)
    warnings.simplefilter("ignore")
    if "IPython" in sys.modules:
        import IPython.display

        attempt.intercept((IPython.display, "display"), do_nothing)
        attempt.intercept((IPython.display, "clear_output"), do_nothing)


def _answer_questions(attempt: Attempt) -> None:
    """Patch `input`, `getpass` and standard input to give stand-in answers."""
    asked: Counter[str] = Counter()
    repeats: Counter[tuple[str, str]] = Counter()

    def ask(prompt: object = "", stream: object = None) -> StandInText:
        """Answer with a stand-in. A repeated question gets likely answers, then the end of input, then a stop."""
        where = attempt.where()
        asked[where] += 1
        if asked[where] > _REPEATS_BEFORE_STOP:
            attempt.stop("keeps asking for input")
        if asked[where] > _REPEATS_BEFORE_EOF:
            raise EOFError("the same question keeps coming, and only a stand-in answers while loading")
        question = " ".join(str(prompt).split()).rstrip(":> ")[:80]
        answer = stand_in_text(f"input: {question}" if question else "input")
        repeats[where, question] += 1
        if repeats[where, question] == 1 and _ASKS_TO_GO_ON.search(question):
            attempt.stand_in("input()", f"The input() at {where} asks whether to go on, and was answered with y.")
            return StandInText("y")
        if (guesses_made := repeats[where, question] - _REPEATS_BEFORE_GUESSING - 1) >= 0:
            # Never a yes: the question may be whether to delete something.
            guesses = ["", "n", "no", "1", *re.findall(r"(?i)\b(?!y(?:es)?\b)\w+", question)]
            answer = StandInText(guesses[guesses_made % len(guesses)])
            attempt.stand_in("input()", f"The input() at {where} kept asking, so likely answers were tried.")
            return answer
        attempt.stand_in("input()", f"The input() at {where} was answered with the stand-in {answer}.")
        return answer

    for target in ((builtins, "input"), (getpass, "getpass")):
        attempt.intercept(target, lambda attempt, real, *args, **kwargs: ask(*args, **kwargs))
    attempt.replace((sys, "stdin"), _SwitchedStream(sys.stdin, _StandInStdin(ask)))


def _supply_arguments(attempt: Attempt) -> None:
    """Patch `sys.argv` and argparse to give stand-ins for required command-line arguments."""
    attempt.replace((sys, "argv"), _StandInArgv(sys.argv))
    attempt.intercept((argparse.ArgumentParser, "parse_known_args"), _parse_with_stand_ins)


def _parse_with_stand_ins(
    attempt: Attempt,
    parse: Callable[..., Any],
    parser: argparse.ArgumentParser,
    args: Any = None,
    namespace: Any = None,
) -> Any:
    """Replace argparse's `parse_known_args`, filling each required argument with a stand-in or its first choice."""
    if args is not None:
        return parse(parser, args, namespace)
    namespace = namespace or argparse.Namespace()
    for action in [action for action in parser._actions if action.required and action.nargs != argparse.PARSER]:
        value: Any = next(iter(action.choices)) if action.choices else stand_in_text(action.dest)
        value = action.type(value) if action.type is int or action.type is float else value
        attempt.stand_in(f"argument {action.dest}", f"The command-line argument {action.dest} is a stand-in.")
        action.required = False
        setattr(namespace, action.dest, [value] if action.nargs in ("+", "*") else value)
    return parse(parser, args, namespace)


def _register_unless_from_project(
    attempt: Attempt, register: Callable[..., Any], handler: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Replace `atexit.register`, ignoring the project's handlers, which would run when the caller's process ends."""
    return handler if attempt.is_called_by_project() else register(handler, *args, **kwargs)


@contextmanager
def as_a_fresh_program() -> Iterator[None]:
    """Hide any running event loop for the block, then restore the loop, logging and signal handlers.

    This lets `asyncio.run` work inside a notebook, and undoes what a program sets up for the whole process.
    """
    running = asyncio._get_running_loop()
    per_thread = getattr(asyncio.get_event_loop_policy(), "_local", None)
    loop_state = dict(vars(per_thread)) if per_thread else {}
    root = logging.getLogger()
    handlers, level, disabled = list(root.handlers), root.level, root.manager.disable
    on_main_thread = threading.current_thread() is threading.main_thread()
    signals = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread}
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
        if per_thread:
            vars(per_thread).clear()
            vars(per_thread).update(loop_state)
        root.handlers[:] = handlers
        root.setLevel(level)
        logging.disable(disabled)
        for number, handler in signals.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)
