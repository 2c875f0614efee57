"""What one Python file or notebook visibly does with crews, read without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crewviz.loading.find.sources import read_source

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A crew's ways to start, and the position of `inputs` among each one's arguments.
CREW_KICKOFFS = {
    "kickoff": 0,
    "kickoff_async": 0,
    "akickoff": 0,
    "kickoff_for_each": 0,
    "kickoff_for_each_async": 0,
    "akickoff_for_each": 0,
    "train": 2,
    "test": 2,
    "replay": 1,
}
_KICKOFFS = frozenset(name for name in CREW_KICKOFFS if "kickoff" in name)


@dataclass(frozen=True)
class CrewLocation:
    """A place that constructs a crew: a variable, a function, or a method of the class `owner`."""

    name: str
    filename: str
    lines: range
    owner: str | None = None
    function: str | None = None


@dataclass(frozen=True)
class WrittenInputs:
    """What a kickoff is visibly passed."""

    values: dict[str, Any] = field(default_factory=dict)
    computed: frozenset[str] = frozenset()
    open_ended: bool = False
    """It gets keys that cannot be read here, as from `**state` or `state.model_dump()`."""

    def may_compute(self, name: str) -> bool:
        return name not in self.values and (self.open_ended or name in self.computed)

    def or_else(self, other: WrittenInputs) -> WrittenInputs:
        """The one that tells more."""
        return max(self, other, key=lambda each: (bool(each.values), bool(each.computed), each.open_ended))


@dataclass
class PythonFile:
    file: Path
    locations: list[CrewLocation] = field(default_factory=list)
    trees: list[ast.Module] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    classes: list[ast.ClassDef] = field(default_factory=list)

    @classmethod
    def read(cls, file: Path) -> PythonFile:
        """Raises SyntaxError for a Python file. A notebook is read up to its first broken cell."""
        python_file = cls(file)
        filenames = []
        for source in read_source(file):
            try:
                python_file.trees.append(source.parse())
            except SyntaxError:
                if not source.is_cell or not any(_kicks_off(tree) for tree in python_file.trees):
                    raise
                break
            filenames.append(source.filename)
        spellings = python_file.spellings("Crew")
        subclasses = [node for node in python_file._nodes() if isinstance(node, ast.ClassDef)]
        spellings |= {node.name for node in subclasses if spellings & set(map(_last_name, node.bases))}
        for filename, tree in zip(filenames, python_file.trees, strict=True):
            python_file._add_locations(filename, tree, spellings)
        # A name that is bound twice means its last value.
        python_file.locations = list({location.name: location for location in python_file.locations}.values())
        return python_file

    def _nodes(self) -> Iterator[ast.AST]:
        return (node for tree in self.trees for node in ast.walk(tree))

    def spellings(self, name: str) -> set[str]:
        """A name, and whatever this file imports it as."""
        aliases = [node for node in self._nodes() if isinstance(node, ast.alias) and node.name == name]
        return {name, *(alias.asname for alias in aliases if alias.asname)}

    def _add_locations(self, filename: str, tree: ast.Module, spellings: set[str]) -> None:
        def builds(node: ast.AST) -> bool:
            return any(isinstance(each, ast.Call) and _last_name(each.func) in spellings for each in ast.walk(node))

        def add(name: str, node: ast.stmt, owner: str | None = None, function: str | None = None) -> None:
            self.locations.append(
                CrewLocation(name, filename, range(node.lineno, (node.end_lineno or 0) + 1), owner, function)
            )

        for node in _top_level(tree):
            if isinstance(node, Function):
                self.functions.append(node)
                if builds(node):
                    add(node.name, node, function=node.name)
            elif isinstance(node, ast.ClassDef):
                self.classes.append(node)
                methods = [each for each in node.body if isinstance(each, Function)]
                builders = [each for each in methods if _decorated(each, "crew")] or list(filter(builds, methods))
                for method in builders:
                    name = node.name if len(builders) == 1 else f"{node.name}.{method.name}"
                    add(name, node if len(builders) == 1 else method, node.name, method.name)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr) and builds(node):
                target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
                add(target.id if isinstance(target, ast.Name) else self.file.stem, node)

    def imports(self) -> Iterator[tuple[int, str]]:
        """(level, dotted name) of each module that an import here may mean."""
        for node in self._nodes():
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.level, node.module or ""
                yield from ((node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names)

    def top_level_names(self, own_modules: set[str]) -> set[str]:
        """The names that running the file uses. `uvicorn.run` is left out: it is no `run` of the project's."""
        foreign = {
            (alias.asname or alias.name).partition(".")[0]
            for node in self._nodes()
            if isinstance(node, ast.Import)
            for alias in node.names
            if alias.name.partition(".")[0] not in own_modules
        }
        nodes = [node for tree in self.trees for node in _top_level(tree)]
        names = {
            _last_name(node)
            for node in nodes
            if not (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in foreign)
        }
        # click and typer call a decorated function on the program's behalf.
        commands = {each.name for each in self.functions if _decorated(each, "command")}
        return names | (commands if "app" in names else set())

    def written_inputs(self, name: str) -> WrittenInputs:
        """The inputs that are written out for a kickoff in the same function or file as a use of `name`."""
        methods = [each for node in self.classes for each in node.body if isinstance(each, Function)]
        scopes: list[list[ast.AST]] = [list(ast.walk(function)) for function in (*self.functions, *methods)]
        scopes.append([node for tree in self.trees for node in _top_level(tree)])
        names, found = self.spellings(name), WrittenInputs()
        for nodes in scopes:
            values = self._assignments(nodes)
            for call in nodes:
                if (
                    isinstance(call, ast.Call)
                    and _last_name(call.func) in _KICKOFFS
                    and _uses(call.func, names, values)
                ):
                    given = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "inputs")]
                    if given:
                        found = found.or_else(_read_inputs(given[0], values))
        return found

    def _assignments(self, scope: list[ast.AST]) -> dict[str, ast.expr]:
        """The values of variables, and of a Flow's state as `self.state.name`: its default, or what a step writes."""
        values: dict[str, ast.expr] = {}
        fields = [each for node in self.classes for each in node.body]
        top = [node for tree in self.trees for node in _top_level(tree)]
        groups: tuple[tuple[str, Iterable[ast.AST]], ...] = (("self.state.", fields), ("", top), ("", scope))
        for prefix, nodes in groups:
            for node in nodes:
                if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                    values[prefix + ast.unparse(target)] = node.value
        for node in self._nodes():
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
                name = ast.unparse(node.targets[0])
                if name.startswith("self.state") and not getattr(values.get(name), "value", None):
                    values[name] = node.value
        return values


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run with the file, in order. Functions and classes are yielded, but not entered."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Function | ast.ClassDef):
            yield from _top_level(child)


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _decorated(node: Function, name: str) -> bool:
    return any(_last_name(each.func if isinstance(each, ast.Call) else each) == name for each in node.decorator_list)


def _kicks_off(node: ast.AST) -> bool:
    return bool(names_in(node) & _KICKOFFS)


def names_in(node: ast.AST) -> set[str]:
    return set(map(_last_name, ast.walk(node))) - {""}


def _uses(node: ast.AST, wanted: set[str], values: dict[str, ast.expr], depth: int = 3) -> bool:
    names = names_in(node)
    return bool(wanted & names) or (
        depth > 0 and any(_uses(values[each], wanted, values, depth - 1) for each in names & values.keys())
    )


def _read_inputs(node: ast.expr, values: dict[str, ast.expr]) -> WrittenInputs:
    node = values.get(ast.unparse(node), node)
    node = node.elts[0] if isinstance(node, ast.List) and node.elts else node
    if isinstance(node, ast.Call) and _last_name(node.func) == "dict" and not node.args:
        keys: list[ast.expr | None] = [ast.Constant(each.arg) if each.arg else None for each in node.keywords]
        node = ast.Dict(keys, [each.value for each in node.keywords])
    if not isinstance(node, ast.Dict):
        return WrittenInputs(open_ended=not isinstance(node, ast.Constant))
    pairs = zip(node.keys, node.values, strict=True)
    named = {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}
    found = {}
    for key, value in named.items():
        with suppress(ValueError, TypeError):
            literal = ast.literal_eval(values.get(ast.unparse(value), value))
            # An empty default of a Flow's state is filled in by an earlier step.
            if literal or isinstance(value, ast.Constant):
                found[key] = literal
    return WrittenInputs(found, frozenset(named.keys() - found.keys()), len(named) < len(node.keys))


def names_that_reach(targets: Iterable[str], python_files: Iterable[PythonFile]) -> set[str]:
    """`targets`, and the names of the functions and classes that use one, however indirectly."""
    bodies: list[tuple[str, set[str]]] = []
    for python_file in python_files:
        bodies += [(function.name, names_in(function)) for function in python_file.functions]
        for node in python_file.classes:
            methods = [each for each in node.body if isinstance(each, Function)]
            bodies += [(node.name if each.name == "__init__" else each.name, names_in(each)) for each in methods]
    reached = set(targets)
    while more := {name for name, uses in bodies if name not in reached and uses & reached}:
        reached |= more
    return reached


def names_that_kick_off(python_files: Iterable[PythonFile]) -> set[str]:
    return names_that_reach(_KICKOFFS, python_files)
