"""Fails if a package's imports form a circle: among its modules, or among the folders that hold them.

Imports inside a function or under `TYPE_CHECKING` count too.
"""

import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import grimp


def find_circles(package: str) -> list[list[str]]:
    """Return the package's import circles, at most one for each depth of folder.

    At each depth, deeper modules count as the folder that holds them.
    """
    graph = grimp.build_graph(package, cache_dir=None)
    imports = [(module, other) for module in graph.modules for other in graph.find_modules_directly_imported_by(module)]
    found = []
    for depth in range(2, max(module.count(".") for module in graph.modules) + 2):
        needs: defaultdict[str, set[str]] = defaultdict(set)
        for pair in imports:
            importer, imported = (".".join(module.split(".")[:depth]) for module in pair)
            needs[importer] |= {imported} - {importer}
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            found.append(error.args[1][::-1])
    return found


if __name__ == "__main__":
    problems = [f"Import circle: {' -> '.join(circle)}" for circle in find_circles(sys.argv[1])]
    print("\n".join(problems) or "No import circles.")
    sys.exit(bool(problems))
