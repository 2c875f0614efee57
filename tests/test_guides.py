"""Runs the code in docs/guides from top to bottom, as a reader would, with a loopback server as the model.

A `python` or `sh` block is run, and a `diff` block is applied to the example project. A `text` block is what the block
before it prints, where `...` stands for any text. A command must succeed, unless it ends with `# exits with N`. So must
the steps of a CI job in a `yaml` block, and a test that a `python` block defines. A block between tildes needs Phoenix,
and `scripts/trace_fixtures.py` runs it.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
import yaml

from crewviz.cli import main
from tests.support import market_model
from tests.support.lab_process import running_lab

GUIDES = Path(__file__).parents[1] / "docs" / "guides"
PROJECT = Path("market_report")


@pytest.fixture
def checkout(tmp_path, monkeypatch, wire):
    """Work in a git repository whose `origin/main` holds the example project, with every model on loopback."""
    shutil.copytree(GUIDES / PROJECT, tmp_path / "checkout" / PROJECT)
    shutil.copy(GUIDES / "support-desk.jsonl", tmp_path / "checkout")
    monkeypatch.chdir(tmp_path / "checkout")
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    commit = "git -c user.name=Reader -c user.email=reader@example.com commit -qm Start"
    set_up = f"git init -q && git add . && {commit} && git update-ref refs/remotes/origin/main HEAD"
    subprocess.run(set_up, shell=True, check=True)


def run_command(line):
    """Run one line of shell and return its exit code. A crewviz command runs in this process if it can, for speed."""
    words = shlex.split(line, comments=True)
    if words[:2] == ["crewviz", "lab"]:
        # Without --dir, the notebook would be written among this repository's lessons.
        with running_lab([*words, "--dir", "lessons"], Path.cwd()) as lab:
            assert lab.page.endswith(".ipynb")
        return 0
    if words[0] != "crewviz" or words[1] == "record":
        done = subprocess.run(line, shell=True, stdout=subprocess.PIPE, text=True)
        print(done.stdout, end="")
        return done.returncode
    if words[-2] == ">":
        with Path(words[-1]).open("w", encoding="utf-8") as file, redirect_stdout(file):
            return main(words[1:-2])
    return main(words[1:])


def apply_diff(diff, file):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-")
    source = file.read_text("utf-8")
    assert source.count(before) == 1
    file.write_text(source.replace(before, after), "utf-8")


def run_block(language, code, names):
    """Run one block of a guide, and return what it printed."""
    with redirect_stdout(StringIO()) as printed:
        if language == "python":
            exec(code, names)
            for name in re.findall(r"^def (test_\w+)\(\)", code, re.M):
                names[name]()
        elif language == "yaml":
            for step in yaml.safe_load(code):
                assert run_command(step["run"]) == 0, step
        elif language == "diff":
            apply_diff(code, PROJECT / "main.py")
        else:
            assert language == "sh"
            for line in code.splitlines():
                assert run_command(line) == int(line.partition("# exits with ")[2] or 0), line
    return printed.getvalue()


@pytest.mark.parametrize("guide", sorted(GUIDES.glob("*.md")), ids=lambda guide: guide.stem)
def test_the_guide_runs_and_prints_what_it_quotes(guide, checkout, wire):
    if guide.stem == "cut-the-bill":
        wire.answer, wire.reports_usage = market_model.answer, False
    names, printed, flags = {}, "", doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", guide.read_text("utf-8"), re.S | re.M):
        if language == "text":
            assert doctest.OutputChecker().check_output(code, printed, flags), printed
            continue
        wire.requests.clear()
        printed = run_block(language, code, names)
        records = re.search(r"crewviz[ .]record|record_all|max.cost=", code)
        assert bool(wire.requests) == bool(records), "Only a recording or a trial may call a model."


@pytest.mark.parametrize("guide", sorted(GUIDES.glob("*.md")), ids=lambda guide: guide.stem)
def test_the_guide_opens_with_an_example_and_a_picture(guide):
    opening = guide.read_text("utf-8").partition("\n## ")[0]
    assert "```" in opening and "![" in opening
