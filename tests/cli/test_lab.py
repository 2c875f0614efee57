import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.error import HTTPError

import pytest

from crewviz.cli import lab, lessons, main
from crewviz.cli.lessons import notebook_for, prepare_lessons
from tests.support.lab_process import Lab, running_lab


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Lessons where a wheel puts them, and an empty current folder."""
    originals = tmp_path / "site-packages"
    (originals / ".ipynb_checkpoints").mkdir(parents=True)
    (originals / "data").mkdir()
    for name in ("00_tour.ipynb", "01_next.ipynb", "data/run.json", ".ipynb_checkpoints/old.ipynb"):
        (originals / name).write_text("original")
        (originals / name).chmod(0o444)
    monkeypatch.setattr(lessons, "_IN_WHEEL", originals)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def opened(monkeypatch):
    notebooks = []
    monkeypatch.setattr(lab, "_serve", lambda notebook, arguments, code: notebooks.append(notebook))
    return notebooks


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def code_of(notebook):
    return "".join(json.loads(notebook.read_bytes())["cells"][-1]["source"])


def test_lessons_are_copied_writable_and_never_over_edits(installed):
    folder = prepare_lessons(None)
    assert folder == installed / "crewviz-lessons"
    assert (folder / "00_tour.ipynb").stat().st_mode & 0o200
    (folder / "00_tour.ipynb").write_text("edited")
    (folder / "01_next.ipynb").unlink()
    prepare_lessons(None)
    assert files_in(folder) == {"00_tour.ipynb": "edited", "01_next.ipynb": "original", "data/run.json": "original"}


def test_starting_inside_the_copy_makes_no_second_one(installed, monkeypatch):
    folder = prepare_lessons(None)
    monkeypatch.chdir(folder)
    assert prepare_lessons(None) == folder


def test_a_checkout_opens_its_own_notebooks(opened, request):
    assert main(["lab"]) == 0
    assert opened == [request.config.rootpath / "notebooks" / "00_tour.ipynb"]


def test_a_path_gets_a_notebook_with_the_options(installed, opened):
    project = installed / "Zoë's crew"
    project.mkdir()
    options = ["--crew", "Hive", "--input", "topic=a'b\n", "--answer-tokens", "0=9", "--run-callbacks"]
    assert main(["lab", project.name, *options, "--python", "env/bin/python"]) == 0
    assert opened[0].name == "explore_Zoë_s_crew.ipynb"
    assert code_of(opened[0]).endswith(
        f"crewviz.explore({str(project)!r}, name='Hive', python={str(installed / 'env/bin/python')!r}, "
        """inputs={'topic': "a'b\\n"}, outputs={0: 9}, run_callbacks=True)"""
    )


def test_an_edited_notebook_is_reopened_and_a_namesake_is_left_alone(tmp_path):
    (tmp_path / "explore_hive.ipynb").write_text("the learner's own")
    first = notebook_for(tmp_path, "hive", "one()")
    edited = json.loads(first.read_bytes())
    edited["cells"][-1]["source"] = "edited()"
    first.write_text(json.dumps(edited))
    assert code_of(notebook_for(tmp_path, "hive", "two()")) == "two()"
    assert code_of(notebook_for(tmp_path, "hive", "one()")) == "edited()"
    assert (tmp_path / "explore_hive.ipynb").read_text() == "the learner's own"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent"], "absent does not exist"), (["--input", "a=b"], "need a crew"), (["--dir", "taken"], "taken")],
)
def test_a_mistake_starts_no_server(installed, opened, capsys, arguments, message):
    (installed / "taken").touch()
    assert main(["lab", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not opened


def test_the_server_is_private_and_quiet_whatever_jupyter_is_configured_to_do(tmp_path):
    (tmp_path / "jupyter").mkdir()
    careless = {"ServerApp": {"ip": "localhost", "token": ""}, "IdentityProvider": {"token": ""}}
    (tmp_path / "jupyter" / "jupyter_server_config.json").write_text(json.dumps(careless))
    (tmp_path / "crew.py").touch()
    with running_lab([sys.executable, "-m", "crewviz", "lab", "crew.py", "--dir", "my lessons"], tmp_path) as server:
        (details,) = (json.loads(path.read_bytes()) for path in (tmp_path / "jupyter").glob("jpserver-*.json"))
        assert details["hostname"] == "127.0.0.1"
        with pytest.raises(HTTPError, match="403"):
            server.get("/api/contents", with_token=False)
        assert server.page == "/lab/tree/explore_crew.ipynb"
        assert "crewviz.explore(" in server.get("/api/contents/explore_crew.ipynb")
        settings = json.loads(re.search(r'id="jupyter-config-data"[^>]*>(.*?)</script>', server.get("/lab"), re.S)[1])
        assert settings["news"] == {"disabled": True}
        assert "@jupyterlab/apputils-extension:announcements" in settings["disabledExtensions"]
        assert settings["extensionManager"]["can_install"] is False
        assert json.loads(server.get("/lab/api/update"))["notification"] is None
    # JupyterLab runs its yarn.js at each start, which a package.json above .venv can crash.
    assert "yarn" not in (tmp_path / "lab.log").read_text()


def test_with_the_users_own_token_it_prints_the_address_that_it_moved_to_and_not_the_token(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JUPYTER")}
    environment |= {f"JUPYTER_{kind}_DIR": str(tmp_path / "jupyter") for kind in ("CONFIG", "DATA", "RUNTIME")}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [sys.executable, "-m", "crewviz", "lab", "--no-browser", "--port", port, "--dir", "lessons"]
        log = tmp_path / "lab.log"
        with log.open("w") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, cwd=tmp_path, env=environment | {"JUPYTER_TOKEN": "sesame"}, **options)
        try:
            deadline, listing = time.monotonic() + 60, None
            while listing is None:
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
                if address := re.search(r"(http://127\.0\.0\.1:(\d+))(/lab/tree/\S+) ", log.read_text()):
                    assert address[2] != port
                    with suppress(OSError):
                        listing = Lab(address[1], address[3], "sesame").get("/api/contents")
        finally:
            process.kill()
            process.wait()
    assert address[3] == "/lab/tree/00_tour.ipynb" and "00_tour.ipynb" in listing
    assert "sesame" not in log.read_text()
