"""Says where a project was when its process ended, from the stacks that it left on standard error."""

from __future__ import annotations

import re
import signal
from pathlib import Path

from crewviz.engine.stacks import in_library

_FRAME = re.compile(r'^  File "(.+)", line (\d+) in ', re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")
_STACKS = re.compile(r"^(Timeout \(|Fatal Python error|Current thread|Thread 0x)", re.MULTILINE)
_BUILD_IT_YOURSELF = "or build the crew yourself and pass the Crew object"


def obituary(errors: str, status: int, root: Path, patience: float) -> str:
    place = _place(errors, root) or str(root)
    if "Timeout (" in errors or -status == getattr(signal, "SIGALRM", None):
        return (
            f"{place}: the code was stuck here for {patience:g} seconds, and was stopped. Connections are refused "
            "in a look, so a wait for a server never ends. Move this into a tool or a kickoff hook, "
            f"{_BUILD_IT_YOURSELF}. If it is only slow, set CREWVIZ_PATIENCE to more seconds."
        )
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
    return f"{place}: the project's process {how}. Fix that and look again, {_BUILD_IT_YOURSELF}.{last_words(errors)}"


def last_words(errors: str) -> str:
    lines = _STACKS.split(errors)[0].strip().splitlines()
    return f" Its last words: {lines[-1][:300]}" if lines else ""


def _place(errors: str, root: Path) -> str | None:
    """Each stack has its innermost frame first. That of the thread which died, if one did, says most."""
    _, _, of_the_dead = errors.partition("Current thread")
    for name, line in _FRAME.findall(of_the_dead + errors):
        file = Path(_ESCAPE.sub(lambda escape: chr(int(escape[escape.lastindex or 1], 16)), name))
        if file.is_relative_to(root) and not in_library(str(file)):
            shown = file.relative_to(root)
            return f"{shown}, line {line}" if ".ipynb, cell " in name else f"{shown}:{line}"
    return None
