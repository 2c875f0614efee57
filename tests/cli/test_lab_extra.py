"""A plain install has everything but `crewviz lab` and `crewviz site`, and fits beside Colab's packages."""

import shlex
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from crewviz.cli import lab_extra, main

PROJECT = tomli.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PLAIN = [Requirement(line) for line in PROJECT["dependencies"]]
EXTRA = [Requirement(line) for line in PROJECT["optional-dependencies"]["lab"]]
# Colab's versions. Its notebook 6.5.7 holds jupyter-client below 8.
COLAB = {
    "ipykernel": "6.17.1",
    "ipython": "7.34.0",
    "ipywidgets": "7.7.1",
    "jupyter-client": "7.4.9",
    "notebook": "6.5.7",
    "plotly": "5.24.1",
    "traitlets": "5.7.1",
}
WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import crewviz
from crewviz import course
from crewviz.cli import main

run = course.recorded_run()
for widget in (crewviz.explore(run), crewviz.quiz(run), crewviz.explore_chain()):
    widget._ipython_display_()
run.save("run.json")
assert main(["report", "run.json"]) == main(["graph", "run.json"]) == 0
"""


@pytest.fixture(scope="module")
def extra_modules():
    names = {canonicalize_name(requirement.name) for requirement in EXTRA}
    return {module for module, owners in packages_distributions().items() if names & {*map(canonicalize_name, owners)}}


def test_each_command_checks_for_what_it_imports_and_no_other_code_imports_the_extra(extra_modules):
    graph = grimp.build_graph("crewviz", include_external_packages=True, cache_dir=None)
    commands = dict.fromkeys(graph.find_descendants("crewviz.course.site"), "site")
    commands |= dict.fromkeys(["crewviz.cli.lab", "crewviz.cli.lessons"], "lab")
    assert {"jupyterlab", "bs4", "zmq"} <= extra_modules & graph.modules
    unchecked = [
        (importer, module)
        for module in extra_modules & graph.modules
        for importer in graph.find_modules_that_directly_import(module)
        if module not in lab_extra.MODULES_BY_COMMAND.get(commands.get(importer), ())
    ]
    assert unchecked == []


def test_widgets_and_reports_work_without_the_extra(extra_modules, tmp_path):
    absent = extra_modules - {"markdown_it", "pygments"}  # rich installs these two
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, *absent]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("command", "absent"), [("lab", "jupyterlab"), ("site", "nbconvert"), ("site", "bs4")])
@pytest.mark.parametrize("has_pip", [True, False])
def test_without_the_extra_a_command_says_how_to_install_it(command, absent, has_pip, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "executable", "/my env/bin/python")
    monkeypatch.setattr(lab_extra, "find_spec", lambda name: has_pip if name == "pip" else name != absent)
    assert main([command]) == 2
    first, _, last = capsys.readouterr().err.splitlines()
    assert first == f"crewviz: `crewviz {command}` needs the lab extra. Install it with:"
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    assert shlex.split(last) == [*(pip if has_pip else uv), "crewviz[lab]"]
    assert list(tmp_path.iterdir()) == []


def test_no_requirement_rules_out_a_version_that_colab_has():
    shared = [requirement for requirement in PLAIN + EXTRA if requirement.name in COLAB]
    assert shared and [str(each) for each in shared if COLAB[each.name] not in each.specifier] == []
