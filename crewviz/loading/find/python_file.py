"""What one Python file or notebook visibly does with crews, read without running it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from crewviz.loading.find.sources import read_source
from crewviz.loading.find.syntax import KICKOFFS, Function, is_decorated, last_name, methods_of, names_in, top_level


@dataclass(eq=False)
class PythonFile:
    """The syntax trees of a Python file or a notebook, with the names that they define and use."""

    file: Path
    trees: list[ast.Module] = field(default_factory=list)
    filenames: list[str] = field(default_factory=list)
    """What tracebacks call each of the trees."""

    @classmethod
    def read(cls, file: Path) -> PythonFile:
        """Parse a Python file or a notebook, or raise SyntaxError. Past a kickoff, a broken cell ends the reading."""
        python_file = cls(file)
        sources = read_source(file)
        final = {source.filename: source for source in sources}
        for source in sources:
            if source.saved_as and (source.saved_as.suffix != ".py" or source is not final[source.filename]):
                continue
            try:
                python_file.trees.append(source.parse())
            except SyntaxError:
                if file.suffix == ".py" or not any(names_in(tree) & KICKOFFS for tree in python_file.trees):
                    raise
                break
            python_file.filenames.append(source.filename)
        return python_file

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return [node for tree in self.trees for node in ast.walk(tree)]

    @cached_property
    def names(self) -> set[str]:
        """Every variable and attribute name that the file uses."""
        return set(map(last_name, self.nodes))

    @cached_property
    def top_nodes(self) -> list[ast.AST]:
        """The syntax nodes outside the bodies of functions and classes."""
        return [node for tree in self.trees for node in top_level(tree)]

    @cached_property
    def functions(self) -> list[Function]:
        return [node for node in self.top_nodes if isinstance(node, Function)]

    @cached_property
    def classes(self) -> list[ast.ClassDef]:
        return [node for node in self.top_nodes if isinstance(node, ast.ClassDef)]

    @cached_property
    def bodies(self) -> list[tuple[str, set[str]]]:
        """Each function and method, by the name that calls it, with the names that it uses."""
        methods = [
            (node.name if each.name == "__init__" else each.name, each)
            for node in self.classes
            for each in methods_of(node)
        ]
        return [(name, names_in(code)) for name, code in (*((each.name, each) for each in self.functions), *methods)]

    @cached_property
    def _aliases(self) -> list[ast.alias]:
        return [node for node in self.nodes if isinstance(node, ast.alias) and node.asname]

    def spellings(self, name: str) -> set[str]:
        """Return the name, with each alias that this file imports it under."""
        return {name, *(alias.asname for alias in self._aliases if alias.asname and alias.name == name)}

    def imports(self) -> Iterator[tuple[int, str]]:
        """Yield the relative level and dotted name of each module that an import in this file may mean."""
        for node in self.nodes:
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.level, node.module or ""
                yield from ((node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names)

    def top_level_names(self, own_modules: set[str] | None) -> set[str]:
        """Return the names that the file uses at its top level.

        Attributes of modules outside `own_modules` are left out: `uvicorn.run` is no `run` of the project's.
        """
        foreign = {
            (alias.asname or alias.name).partition(".")[0]
            for node in self.nodes
            if isinstance(node, ast.Import)
            for alias in node.names
            if own_modules is not None and alias.name.partition(".")[0] not in own_modules
        }
        names = {
            last_name(node)
            for node in self.top_nodes
            if not (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in foreign)
        }
        # click and typer call a decorated function on the program's behalf.
        commands = {each.name for each in self.functions if is_decorated(each, "command")}
        return names | (commands if "app" in names else set())


def names_that_reach(targets: Iterable[str], python_files: Iterable[PythonFile]) -> set[str]:
    """Return `targets`, with the names of the functions and classes that use one, however indirectly."""
    users = defaultdict(list)
    for python_file in python_files:
        for name, uses in python_file.bodies:
            for used in uses:
                users[used].append(name)
    reached = set(waiting := list(targets))
    for name in waiting:
        waiting += (more := set(users.get(name, ())) - reached)
        reached |= more
    return reached


def names_that_kick_off(python_files: Iterable[PythonFile]) -> set[str]:
    """Return the names of the kickoff methods, and of the functions and classes that lead to one."""
    return names_that_reach(KICKOFFS, python_files)
