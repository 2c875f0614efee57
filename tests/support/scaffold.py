"""Projects exactly as `crewai create` writes them, made offline."""

import json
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


def add_crewai_tools(project: Path, *tools: str) -> None:
    """Give the researcher of a scaffolded crew these classes from `crewai_tools`."""
    if (project / "crew.jsonc").exists():
        _replace(project / "agents" / "researcher.jsonc", '"tools": []', f'"tools": {json.dumps(tools)}')
    else:
        module, config = project / "src" / NAME / "crew.py", "config=self.agents_config['researcher'],"
        _replace(module, "from crewai import", f"from crewai_tools import {', '.join(tools)}\nfrom crewai import")
        _replace(module, config, f"{config} tools=[{', '.join(f'{tool}()' for tool in tools)}],")


def _replace(file: Path, old: str, new: str) -> None:
    text = file.read_text(encoding="utf-8")
    assert old in text, f"The scaffold's {file.name} no longer holds {old}"
    file.write_text(text.replace(old, new), encoding="utf-8")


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
