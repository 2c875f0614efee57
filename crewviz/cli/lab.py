"""`crewviz lab`: opens JupyterLab on the lessons, or on a notebook about the user's own crew or runs."""

from __future__ import annotations

import os
import secrets
from argparse import Namespace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import ChoiceLoader, DictLoader, Environment

from crewviz.api.run import load_run
from crewviz.api.run_sources import may_hold_several
from crewviz.cli.arguments import rehearsal_options
from crewviz.cli.lessons import TOUR, notebook_for, prepare_lessons
from crewviz.cli.source import is_saved_run
from crewviz.cli.terminal import ExitCode, progress, say
from crewviz.model.errors import InputError
from crewviz.render.assets import asset


def run_command(arguments: Namespace) -> ExitCode:
    """Prepare the lessons and the notebook to open, then run JupyterLab until it is stopped."""
    from jupyter_core.paths import jupyter_data_dir

    if arguments.path is None and _explore_options(arguments):
        raise InputError("--crew, --python and the rehearsal options need a crew. Give its path: crewviz lab PATH.")
    code = None if arguments.path is None else _exploring_code(arguments)
    if code is None:
        _serve(prepare_lessons(arguments.dir) / TOUR, arguments, None)
    elif is_saved_run(arguments):
        # Whoever has runs to look at has not asked for the lessons, or for any file among their own.
        folder = (arguments.dir or Path(jupyter_data_dir(), "crewviz")).resolve()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        _serve(notebook_for(folder, arguments.path.resolve().stem, code, "**Your runs**"), arguments, code)
    else:
        _serve(notebook_for(prepare_lessons(arguments.dir), arguments.path.resolve().stem, code), arguments, None)
    return ExitCode.OK


def _exploring_code(arguments: Namespace) -> str:
    """Return the code of a cell that explores PATH with the given options."""
    path = repr(str(arguments.path.resolve()))
    if is_saved_run(arguments):
        if may_hold_several(arguments.path):
            if arguments.crew:
                raise InputError("The picture of a folder has a list of its crews to pick from. Drop --crew.")
            return f"import crewviz\n\ncrewviz.explore({path})"
        return f"import crewviz\n\nrun = crewviz.load_run({path})\ncrewviz.explore(run)"
    code = {name: repr(value) for name, value in _explore_options(arguments).items()}
    if arguments.outputs:
        load_run(arguments.outputs)  # A wrong file is better named here than in the notebook.
        code["outputs"] = f"crewviz.load_run({str(arguments.outputs.resolve())!r})"
    options = "".join(f", {name}={value}" for name, value in code.items())
    return f"import crewviz\n\ncrewviz.explore({path}{options})"


def _explore_options(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for `explore` that the user gave on the command line."""
    python = arguments.python
    if python and (Path(python).name != python or Path(python).exists()):
        # The notebook runs in another folder. Following links would lead out of a virtual environment.
        python = str(Path(python).expanduser().absolute())
    given = {name: value for name, value in (("name", arguments.crew), ("python", python)) if value}
    return given | rehearsal_options(arguments)


def _serve(notebook: Path, arguments: Namespace, cell_to_run: str | None) -> None:
    """Run JupyterLab in this process, on loopback and behind a token, with `notebook` open.

    A cell whose code is exactly `cell_to_run` is run as the page opens.
    """
    say(f"Opening {notebook}. Press Ctrl+C twice to stop.")
    # The notebook needs this Python's kernel, where crewviz is installed, rather than a personal one of the same name.
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    with progress("Starting JupyterLab", arguments.quiet):
        from jupyterlab.labapp import LabApp

    own_token = os.environ.get("JUPYTER_TOKEN")
    # These outrank the user's Jupyter configuration. They are passed in this process, so no other can read the token.
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.allow_root": True,
        "ServerApp.root_dir": notebook.parent,
        "IdentityProvider.token": own_token or secrets.token_hex(24),
        "LabApp.default_url": f"/lab/tree/{quote(notebook.name)}",
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        "ServerApp.log_level": "WARN",
    }
    if cell_to_run:
        settings["LabApp.expose_app_in_browser"] = True
    if arguments.port:
        settings["ServerApp.port"] = arguments.port
    if arguments.no_browser:
        settings["ServerApp.open_browser"] = False
    server = LabApp.initialize_server(argv=[f"--{name}={value}" for name, value in settings.items()])
    # Jupyter prints the address only for a token that it believes it made up. The user's own stays out of the log.
    server.identity_provider.token_generated = not own_token
    if own_token:
        address = server.connection_url.rstrip("/") + server.default_url
        say(f"JupyterLab is at {address} and asks for your JUPYTER_TOKEN.")
    server.web_app.settings["page_config_hook"] = _without_announcements
    if cell_to_run:
        _run_on_opening(server.web_app.settings["lab_jinja2_env"], cell_to_run)
    server.start()


def _run_on_opening(templates: Environment, code: str) -> None:
    """Add a script to Lab's page which runs the cell that has this code. Lab has no setting for that."""
    assert templates.loader is not None
    page = templates.loader.get_source(templates, "index.html")[0]
    script = '<script type="module">{{ crewviz_script | safe }}runCell({{ crewviz_code | tojson }});</script></body>'
    templates.globals |= {"crewviz_script": asset("run_cell.js"), "crewviz_code": code}
    templates.loader = ChoiceLoader([DictLoader({"index.html": page.replace("</body>", script)}), templates.loader])


def _without_announcements(handler: object, page_config: dict[str, Any]) -> dict[str, Any]:
    """Return Lab's page settings with its announcements extension switched off.

    Even with no news to fetch, Lab would open by asking whether the learner wants some.
    """
    disabled = [*page_config.get("disabledExtensions", ()), "@jupyterlab/apputils-extension:announcements"]
    return {**page_config, "disabledExtensions": disabled}
