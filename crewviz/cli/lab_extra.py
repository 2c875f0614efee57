"""The commands that need the `lab` extra, and the error that says how to install it."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from importlib.util import find_spec

from crewviz.model.errors import CrewvizError

MODULES_BY_COMMAND = {
    "lab": ("jupyterlab", "nbformat"),
    "site": (
        *("ipykernel", "jupyter_client", "nbclient", "nbconvert", "nbformat", "zmq"),
        *("bs4", "latex2mathml", "markdown_it", "mdit_py_plugins", "pygments"),
    ),
}


def require_lab_extra(command: str) -> None:
    """Raise an error that gives the install command, if `command` needs a package that this Python lacks."""
    if not all(map(find_spec, MODULES_BY_COMMAND.get(command, ()))):
        raise CrewvizError(f"`crewviz {command}` needs the lab extra. Install it with:\n\n  {_install_command()}")


def _install_command() -> str:
    """Return the shell command that installs the extra into this Python, which may not be the one on the PATH."""
    python = subprocess.list2cmdline([sys.executable]) if os.name == "nt" else shlex.quote(sys.executable)
    # An environment that uv made has no pip.
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return f'{installer} "crewviz[lab]"'
