"""crewviz as a user gets it: installed outside the checkout, from a wheel and from a git URL."""

import json
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.lab_process import running_lab

CHECKOUT = Path(__file__).parents[2]
CREW = """
from crewai import Agent, Crew, Task
keeper = Agent(role="Keeper", goal="Keep bees", backstory="Patient")
tasks = [Task(name=name, description=name, expected_output="A list", agent=keeper) for name in ("hive_check", "sell")]
Crew(agents=[keeper], tasks=tasks).kickoff()
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("crewviz", "notebooks"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    (folder / "notebooks" / "explore_private.ipynb").write_text("{}")
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    settings = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    run("git", *settings, "commit", "-m", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # Built from the source archive, so that one's contents are tested too.
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=source)
    options = ("--wheel", "--offline", "--no-build-isolation", "--python", sys.executable, "-o", folder)
    run(find_uv_bin(), "build", *options, next(folder.glob("*.tar.gz")), cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def command(request, source, tmp_path_factory):
    """The `crewviz` of a new environment. It borrows this one's other packages, so nothing is downloaded."""
    home = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", home, cwd=home)
    python = home / "bin" / "python"
    packages = Path(run(python, "-c", "import site; print(site.getsitepackages()[0])", cwd=home).strip())
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    (home / "share").symlink_to(Path(sys.prefix) / "share")
    target = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{source.as_uri()}"
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache", "--python", python)
    run(find_uv_bin(), "pip", "install", *options, target, cwd=home)
    assert run(python, "-c", "import crewviz; print(crewviz.__file__)", cwd=home).startswith(str(packages))
    return home / "bin" / "crewviz"


def test_the_wheel_holds_every_file_of_the_package_and_the_lessons(source, wheel):
    tracked = run("git", "ls-files", "crewviz", "notebooks", cwd=source).splitlines()
    wanted = {name if name.startswith("crewviz/") else f"crewviz/{name}" for name in tracked}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted
    assert "crewviz/notebooks/00_tour.ipynb" in wanted
    assert "crewviz/notebooks/explore_private.ipynb" not in wanted


def test_report_runs_on_a_crew(command, tmp_path):
    (tmp_path / "my crew.py").write_text(CREW)
    assert "Wrote report.html" in run(command, "report", "my crew.py", cwd=tmp_path)
    assert "hive_check" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_lab_serves_a_copy_of_the_lessons(command, tmp_path):
    with running_lab([command, "lab"], tmp_path) as lab:
        assert lab.page == "/lab/tree/00_tour.ipynb"
        served = json.loads(lab.get("/api/contents/00_tour.ipynb"))
    assert served["writable"]
    assert served["content"]["cells"]
    copy = tmp_path / "crewviz-lessons" / "00_tour.ipynb"
    assert copy.stat().st_size == served["size"]
