"""Makes crewviz importable in a Python that has not installed it: a project's, or a recorded app's.

Run as a script, it then starts the worker. It keeps to syntax that any Python 3 can read.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader


def lend(folders: "list[str]") -> None:
    """Make the packages in these folders importable, and nothing that is installed beside them."""
    if sys.version_info < (3, 10):  # noqa: UP036 (this is the other Python)
        raise RuntimeError(f"crewviz needs Python 3.10 or later, and this is {sys.version.split()[0]}.")
    sys.meta_path.insert(0, _PackageFinder(folders))


class _PackageFinder:
    """An import hook that finds only the given packages, each in its own folder."""

    def __init__(self, folders: "list[str]") -> None:
        self._homes = {os.path.basename(folder): os.path.dirname(folder) for folder in folders}  # noqa: PTH119, PTH120

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        home = self._homes.get(name.partition(".")[0])
        spec = None if home is None else PathFinder.find_spec(name, path or [home])
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _ReadOnlyLoader(name, spec.loader.path)
        return spec


class _ReadOnlyLoader(SourceFileLoader):
    def set_data(self, *args: object, **kwargs: object) -> None:
        """Skip writing bytecode into the caller's installation."""


if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__))]  # noqa: PTH120
    lend(sys.argv[3:])
    from crewviz.loading.process.worker import serve

    serve(sys.argv[1], sys.argv[2] == "True")
