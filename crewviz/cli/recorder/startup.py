"""The app's `sitecustomize`: a copy of this file, with a call of `install` added, is put on its PYTHONPATH.

Every Python that the app starts runs it, so it imports next to nothing and keeps to the syntax of Python 3.6.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


def install(package_folder: str, port: int, token: bytes) -> None:
    """Arrange for recording to start when this Python imports CrewAI, then run the app's own `sitecustomize`."""
    sys.meta_path.insert(0, _CrewaiWatcher(package_folder, port, token))
    _run_next_sitecustomize()


def _run_next_sitecustomize() -> None:
    """Import the `sitecustomize` that this file shadows, if there is one."""
    here = os.path.dirname(__file__)  # noqa: PTH120 - pathlib is slow to import
    sys.path[:] = [entry for entry in sys.path if entry != here]
    this_module = sys.modules.pop(__name__)
    try:
        import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


class _CrewaiWatcher:
    """An import hook that starts the recording as soon as `crewai` has been imported."""

    def __init__(self, package_folder: str, port: int, token: bytes) -> None:
        self._package_folder, self._port, self._token = package_folder, port, token
        self._asking_others = self._started = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        """Return the usual spec for `crewai`, with its loader wrapped to start the recording afterwards."""
        if name != "crewai" or self._asking_others or self._started:
            return None
        from importlib.util import find_spec

        self._asking_others = True
        try:
            spec = find_spec(name)
        finally:
            self._asking_others = False
        if spec is not None and spec.loader is not None and spec.has_location:
            execute = spec.loader.exec_module

            def execute_then_start(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and not self._started:
                    self._start()

            vars(spec.loader)["exec_module"] = execute_then_start
        return spec

    def _start(self) -> None:
        """Make crewviz importable and start sending kickoffs. On any failure, warn and let the app go on."""
        self._started = True
        try:
            bootstrap = os.path.join(self._package_folder, "loading", "process", "bootstrap.py")  # noqa: PTH118
            import_module("runpy").run_path(bootstrap)["lend"]([self._package_folder])
            import_module("crewviz.cli.recorder.sender").send_kickoffs(self._port, self._token)
        except Exception as error:
            reason = " ".join(str(error).replace("Nothing was run.", "").split())
            print(f"crewviz: this process runs unrecorded. {reason}", file=sys.stderr)
