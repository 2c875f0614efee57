"""The script that a project's interpreter runs. It lends that interpreter the packages named in its arguments."""

import importlib.machinery
import os
import sys


class _Lender:
    """Only these packages: the rest of crewviz's own environment must not mix with the project's."""

    def __init__(self, folders: "list[str]") -> None:
        self._homes = {os.path.basename(folder): os.path.dirname(folder) for folder in folders}  # noqa: PTH119, PTH120

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "importlib.machinery.ModuleSpec | None":
        return importlib.machinery.PathFinder.find_spec(name, [self._homes[name]]) if name in self._homes else None


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036 (this is the one file that an older Python gets to read)
        sys.exit("crewviz needs Python 3.10 or later")
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__))]  # noqa: PTH120
    sys.meta_path.insert(0, _Lender(sys.argv[1:]))
    from crewviz.loading.process.server import serve

    serve()
