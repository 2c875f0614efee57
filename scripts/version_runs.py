"""Rehearses lesson 1's crew on CrewAI 0.80 and on this Python's CrewAI, and saves both runs for the lesson.

python scripts/version_runs.py [--old-python PYTHON]
"""

import argparse
import ast
import sys
import tempfile
from pathlib import Path

import nbformat
from crewai_versions import ENVIRONMENTS, ROOT, install

import crewviz

LESSON = ROOT / "notebooks" / "01_the_default.ipynb"
COURSE = ROOT / "crewviz" / "course"
OLD = next(environment for environment in ENVIRONMENTS if environment.name == "0.80")
# So that CrewAI's version is the only difference between the two runs.
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def bakery_cell() -> str:
    """Return the source of the cell in lesson 1 that defines the bakery crew."""
    [source] = [cell.source for cell in nbformat.read(LESSON, as_version=4).cells if "def bakery(" in cell.source]
    return str(source)


def answers_in(source: str) -> dict[str, str]:
    """Return the dict that this source assigns to `answers`."""
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    [value] = [node.value for node in assignments if ast.unparse(node.targets[0]) == "answers"]
    return dict(ast.literal_eval(value))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old-python", type=Path, help="a Python that has CrewAI 0.80; by default one is installed")
    old_python = parser.parse_args().old_python or install(OLD._replace(python=PYTHON))
    source = bakery_cell()
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "bakery.py")
        script.write_text(f'{source}\n\nbakery("gpt-4o-mini").kickoff()\n', encoding="utf-8")
        old, new = (crewviz.rehearse(script, outputs=answers_in(source), python=each) for each in (old_python, None))
    if not old.crewai_version.startswith(f"{OLD.name}."):
        raise SystemExit(f"{old_python} has CrewAI {old.crewai_version}, and the lesson is about {OLD.name}.")
    for name, run in (("bakery_old.json", old), ("bakery_new.json", new)):
        run.save(COURSE / name)
        print(f"{name}: CrewAI {run.crewai_version}, {run.input_tokens:,} input tokens")


if __name__ == "__main__":
    main()
