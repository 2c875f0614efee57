"""Real JupyterLab on loopback, driven by Chromium.

with chromium() as browser, jupyter_lab(folder) as lab:
    notebook = open_notebook(browser, lab, write_notebook(folder / "demo.ipynb", "1 + 1"))
    notebook.run_all()
"""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlsplit

import nbformat
import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import sync_playwright

from tests.support.lab_process import running_lab

ROOT = Path(__file__).parents[2]
PATIENCE_MS = 60_000

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_PANEL = "window.jupyterapp?.shell.currentWidget"
# anywidget reports this on a busy machine. The widgets carry on, as test_slow_start.py shows.
_SLOW_START = "[anywidget] Failed to initialize model"
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Otherwise cells that are out of view are not in the page.
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def chromium_path():
    """Skips the test when there is no Chromium, except in CI, where that is a failure."""
    if path := next(filter(None, map(shutil.which, _BROWSERS)), None):
        return path
    reason = f"Browser tests need one of {', '.join(_BROWSERS)} on the PATH."
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@contextmanager
def chromium():
    path = chromium_path()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def jupyter_lab(folder, app="jupyterlab"):
    """Serve `folder`. The server's own files go under it too."""
    for name, values in _SETTINGS.items():
        file = folder / "jupyter/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    options = ["--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with running_lab([sys.executable, "-m", app, *options], folder) as lab:
        yield lab


def write_notebook(path, *cells):
    """Write code cells as a notebook, and return its name."""
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    code = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), path)
    return path.name


def watched_page(browser, **options):
    """A page, with a list of its script errors and one of its requests to other hosts. Those are not let out."""
    page = browser.new_page(**options)
    page.set_default_timeout(PATIENCE_MS)
    errors, outside = [], []
    page.on("pageerror", lambda error: _SLOW_START in error.message or errors.append(error.stack or error.message))

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    page.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), refuse)
    return page, errors, outside


def open_notebook(browser, lab, name, width=1400, height=900, **options):
    page, errors, outside = watched_page(browser, viewport={"width": width, "height": height}, **options)
    notebook = Notebook(page, errors, outside)
    workspace = "".join(filter(str.isalnum, name))
    page.goto(f"{lab.origin}/lab/workspaces/{workspace}/tree/{quote(name)}?token={lab.token}")
    notebook.wait_for_kernel()
    page.evaluate("jupyterapp.shell.collapseLeft()")
    return notebook


class Notebook:
    def __init__(self, page, errors, outside_requests):
        self.page = page
        self.errors = errors
        self.outside_requests = outside_requests
        self.received = []
        """Every message from the kernel, as bytes."""
        self.logged = []
        page.on("console", lambda message: message.type == "error" and self.logged.append(message.text[:200]))
        page.on("websocket", lambda socket: socket.on("framereceived", self._keep))

    def _keep(self, frame):
        self.received.append(frame if isinstance(frame, bytes) else frame.encode())

    def wait_for_kernel(self):
        self.page.wait_for_function(f"{_PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})", [name, arguments]
        )

    def run_all(self):
        self.command("notebook:run-all-cells")
        self.wait_for_kernel()
        tracebacks = self.page.locator('[data-mime-type="application/vnd.jupyter.stderr"]:has-text("Traceback")')
        assert tracebacks.all_inner_texts() == []

    def start(self, code):
        """Send code to the kernel, and go on while it runs. `finish` waits for it."""
        self.page.evaluate(
            f"""code => {{
                const future = {_PANEL}.sessionContext.session.kernel.requestExecute({{ code }});
                let printed = "";
                future.onIOPub = ({{ content }}) => (printed += content.name === "stdout" ? content.text : "");
                window.execution = future.done.then(({{ content }}) => ({{ ...content, printed }}));
            }}""",
            code,
        )

    def finish(self):
        """What the code printed."""
        reply = self.page.evaluate("window.execution")
        assert reply["status"] == "ok", "\n".join(reply.get("traceback", ()))
        return reply["printed"].strip()

    def execute(self, code):
        self.start(code)
        return self.finish()

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def explorer(self, cell):
        """The explorer in a cell's output, once it has drawn."""
        explorer = self.cell(cell).locator(".cv")
        try:
            explorer.locator(".cv-plot .barlayer .point").first.wait_for(state="attached")
        except PlaywrightTimeout as timeout:
            shown = self.cell(cell).inner_text()[-300:]
            raise AssertionError(f"No picture. The cell ends {shown!r}, after {self.errors + self.logged}") from timeout
        explorer.scroll_into_view_if_needed()
        return explorer

    def set_theme(self, name):
        """`name` is `Light` or `Dark`."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f'body[data-jp-theme-name="JupyterLab {name}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def save_and_reload(self):
        self.command("docmanager:save")
        self.page.reload()
        self.wait_for_kernel()

    def close(self):
        self.page.evaluate(f"{_PANEL}.sessionContext.shutdown()")
        self.page.close()
