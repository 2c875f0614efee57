"""Projects exactly as `crewai create` writes them, made offline."""

import os
import subprocess
import sys
from pathlib import Path

NAME = "demo_crew"


def scaffold(folder: Path, classic: bool) -> Path:
    """Run `crewai create crew` in `folder`, and return the new project's folder."""
    return _create(folder, "crew", *(["--classic"] if classic else []))


def scaffold_flow(folder: Path) -> Path:
    """Run `crewai create flow` in `folder`, and return the new project's folder."""
    return _create(folder, "flow")


def _create(folder: Path, kind: str, *options: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    # CREWAI_DMN is the command's non-interactive mode: it takes the defaults and fetches no list of models.
    quiet = {"CREWAI_DMN": "1", "CREWAI_DISABLE_TELEMETRY": "true", "CREWAI_DISABLE_VERSION_CHECK": "true"}
    subprocess.run(
        [sys.executable, "-m", "crewai_cli.cli", "create", kind, NAME, *options],
        cwd=folder,
        env={**os.environ, **quiet},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    return folder / NAME
