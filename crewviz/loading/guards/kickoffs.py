"""While a project's code runs: stop at the first kickoff or chat call, and refuse connections and subprocesses."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from crewai import Agent, Crew, Flow, Task
from crewai.events.event_bus import crewai_event_bus
from crewai.lite_agent import LiteAgent
from crewai.telemetry import Telemetry
from pydantic import BaseModel

from crewviz.engine.crew_outline import crew_placeholders
from crewviz.loading.attempt import Attempt, current
from crewviz.loading.failures import Refused
from crewviz.loading.stand_ins.placeholders import Blank, Placeholder, blank

# A crew's ways to start, and the position of `inputs` among each one's arguments.
CREW_KICKOFFS = {
    "kickoff": 0,
    "kickoff_async": 0,
    "akickoff": 0,
    "kickoff_for_each": 0,
    "kickoff_for_each_async": 0,
    "akickoff_for_each": 0,
    "train": 2,
    "test": 2,
    "replay": 1,
}
_CONVERSATION = ("kickoff", "kickoff_async", "akickoff", "chat", "handle_turn", "stream_turn")
_OTHER_STOPS: tuple[tuple[type, tuple[str, ...], str], ...] = (
    (Flow, _CONVERSATION, "starts a Flow"),
    (Agent, (*_CONVERSATION, "execute_task", "aexecute_task"), "runs an agent"),
    (LiteAgent, _CONVERSATION, "runs an agent"),
    (Task, ("execute_sync", "execute_async", "aexecute_sync"), "runs a task"),
)
_CONNECTIONS = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_PROCESSES = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile", "os.fork")
_WATCHED = frozenset((*_CONNECTIONS, *_LOOKUPS, *_PROCESSES, "webbrowser.open", "open"))


def stop_at_kickoff(attempt: Attempt) -> None:
    for name, position in CREW_KICKOFFS.items():
        if hasattr(Crew, name):
            attempt.patch(Crew, name, _crew_stop(getattr(Crew, name), position))
    for owner, names, what in _OTHER_STOPS:
        stop_at(attempt, owner, names, what)
    import crewai.utilities.crew_chat as crew_chat
    from openai.resources.chat import completions

    stop_at(attempt, crew_chat, ("run_chat", "chat_loop"), "starts a chat")
    stop_at(attempt, completions.Completions, ("create", "parse"), "calls a model")
    stop_at(attempt, completions.AsyncCompletions, ("create", "parse"), "calls a model")
    if langchain := sys.modules.get("langchain_core.language_models.chat_models"):
        stop_at(attempt, langchain.BaseChatModel, ("invoke", "ainvoke", "stream"), "calls a model")


def stop_at(attempt: Attempt, owner: object, names: tuple[str, ...], what: str) -> None:
    def stopping(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def stop(*args: Any, **kwargs: Any) -> Any:
            if loading := current():
                loading.stop(what)
            return method(*args, **kwargs)

        return stop

    for name in names:
        if hasattr(owner, name):
            attempt.patch(owner, name, stopping(getattr(owner, name)))


def _crew_stop(method: Callable[..., Any], position: int) -> Callable[..., Any]:
    @functools.wraps(method)
    def stop(crew: Crew, *args: Any, **kwargs: Any) -> Any:
        attempt = current()
        if attempt is None:
            return method(crew, *args, **kwargs)
        inputs = kwargs.get("inputs", args[position] if len(args) > position else None)
        if isinstance(inputs, list | tuple):
            if len(inputs) > 1 and attempt.halt is None:
                attempt.note(f"{attempt.where()} kicks off with {len(inputs)} sets of inputs. The first was taken.")
            inputs = inputs[0] if inputs else None
        if isinstance(inputs, Placeholder):  # Such as a web request's body: it may hold any input that the crew uses.
            inputs = {name: blank(name) for name in crew_placeholders(crew)}
        inputs = inputs.model_dump() if isinstance(inputs, BaseModel) else inputs
        return attempt.stop("kicks off", crew, _plain(dict(inputs)) if isinstance(inputs, Mapping) else {})

    return stop


def _plain(value: Any) -> Any:
    if isinstance(value, Placeholder | Blank):
        return "".join(format(value))
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if type(value) is list else value


def refuse_the_outside(attempt: Attempt) -> None:
    _install_audit_hook()
    system = os.system

    def failing_system(command: str) -> int:
        # `os.system` reports failure by its status, and `os.system("clear")` should not end a load.
        try:
            return system(command)
        except Refused:
            return 1

    attempt.patch(os, "system", failing_system)
    # Not by its environment variable, which the project may set for itself. Its handlers run in other threads.
    attempt.patch(Telemetry, "_is_telemetry_disabled", classmethod(lambda cls: True))
    attempt.patches.callback(crewai_event_bus.flush)


@functools.cache
def _install_audit_hook() -> None:
    """Python cannot remove an audit hook, so this one is added once and is idle outside a load."""
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _WATCHED or (attempt := current()) is None:
        return
    if event == "open":
        if isinstance(args[0], str | Path) and str(args[0]).endswith((".yaml", ".yml")):
            file = Path(args[0]).absolute()
            attempt.yaml_files += [file] if attempt.project.owns(str(file)) else []
    elif action := _action(event, args):
        attempt.note(f"{action}, at {attempt.where()}, was refused while loading.")
        raise Refused(f"{action} was refused, as all connections and subprocesses are while loading")


def _action(event: str, args: tuple[Any, ...]) -> str | None:
    if event in _LOOKUPS:
        return f"A connection to {_address(args[:2])}" if args[0] else None
    if event in _CONNECTIONS:
        address = args[1]
        if address is None or "socketpair" in sys._getframe(2).f_code.co_name:  # asyncio's own, on Windows.
            return None
        if event == "socket.bind":  # Libraries bind port 0 to see what the machine supports.
            return f"A server on {_address(address)}" if isinstance(address, tuple) and address[1] else None
        return f"A connection to {_address(address)}"
    if event == "webbrowser.open":
        return "Opening a browser"
    # The program's name only: its arguments may hold a key.
    command = args[1] if event in ("subprocess.Popen", "os.spawn") else args[0] if args else "fork"
    words = command if isinstance(command, list | tuple) else os.fsdecode(command).split()
    if list(words[:2]) == ["/bin/sh", "-c"]:
        words = os.fsdecode(words[2]).split()
    program = next((word for word in map(os.fsdecode, words) if "=" not in word), "")
    return f"A subprocess ({Path(program).name})"


def _address(address: Any) -> str:
    parts = address[:2] if isinstance(address, tuple) else [address]
    return ":".join(os.fsdecode(part) if isinstance(part, bytes) else str(part) for part in parts if part)
