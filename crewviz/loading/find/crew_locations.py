"""Finds the places in Python files and notebooks that visibly construct a crew."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from crewviz.loading.find.python_file import PythonFile
from crewviz.loading.find.syntax import (
    KICKOFFS,
    Function,
    calls_to,
    is_decorated,
    last_name,
    lines_of,
    methods_of,
    top_level,
)


@dataclass(frozen=True)
class CrewLocation:
    """A place that constructs a crew: a variable, a function, or a method of the class `owner`."""

    name: str
    filename: str
    lines: range
    code: ast.stmt = field(compare=False)
    owner: str | None = None
    function: str | None = None
    constructors: frozenset[str] = frozenset()
    """`Crew`, or the subclasses of it that are called here."""
    inner_lines: frozenset[int] = frozenset()
    """Where the inner functions and lambdas start that hold those calls."""
    number: int = 1
    """From 2, for a further crew that gets the same name once the one before has been kicked off."""

    @property
    def label(self) -> str:
        """The name that chooses this crew, numbered as in `crew-2` if an earlier crew has the same one."""
        return self.name if self.number == 1 else f"{self.name}-{self.number}"


def crew_locations(python_files: list[PythonFile]) -> dict[PythonFile, list[CrewLocation]]:
    """Return the places in each file that construct a crew.

    The files are read together, because a subclass of `Crew` may be defined in one and called in another.
    """
    classes = [node for python_file in python_files for node in python_file.nodes if isinstance(node, ast.ClassDef)]
    kinds: set[str] = set()
    more = {"Crew"}
    while more:
        kinds |= {alias for name in more for python_file in python_files for alias in python_file.spellings(name)}
        more = {node.name for node in classes if not kinds.isdisjoint(map(last_name, node.bases))} - kinds
    trees = [tree for python_file in python_files if kinds & python_file.names for tree in python_file.trees]
    used = {last_name(call.func) for tree in trees for call in calls_to(kinds, tree)}
    used |= {last_name(base) for node in classes for base in node.bases}
    return {python_file: _locations_in_file(python_file, kinds, kinds - used) for python_file in python_files}


def _locations_in_file(python_file: PythonFile, kinds: set[str], uncalled: set[str]) -> list[CrewLocation]:
    """Return the places in one file that construct a crew.

    `kinds` names `Crew` and its subclasses, and `uncalled` the subclasses that no code calls or derives from.
    """
    locations: dict[tuple[str, int], CrewLocation] = {}
    rounds: dict[str, int] = {}
    if kinds.isdisjoint(python_file.names):
        return []
    for filename, tree in zip(python_file.filenames, python_file.trees, strict=True):
        for node in top_level(tree):
            for found in _locations_in_statement(node, filename, python_file.file.stem, kinds, uncalled):
                # A name that is bound twice means its last value, unless a kickoff comes between.
                number = found.number if found.function else rounds.get(found.name, 1)
                locations[found.name, number] = replace(found, number=number)
            if isinstance(node, ast.Call) and last_name(node.func) in KICKOFFS:
                rounds = {name: number + 1 for name, number in locations}
    return list(locations.values())


def _locations_in_statement(
    node: ast.AST, filename: str, stem: str, kinds: set[str], uncalled: set[str]
) -> Iterator[CrewLocation]:
    """Yield the places that construct a crew in one top-level function, class or statement."""
    if isinstance(node, Function) and calls_to(kinds, node):
        yield from _locations_in_function(
            CrewLocation(node.name, filename, lines_of(node), node, function=node.name), kinds
        )
    elif isinstance(node, ast.ClassDef):
        yield from _locations_in_class(node, filename, kinds | {"cls"} if node.name in kinds else kinds, uncalled)
    elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr) and calls_to(kinds, node):
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        name = target.id if isinstance(target, ast.Name) else stem
        yield _with_calls(CrewLocation(name, filename, lines_of(node), node), calls_to(kinds, node))


def _locations_in_class(
    node: ast.ClassDef, filename: str, kinds: set[str], uncalled: set[str]
) -> Iterator[CrewLocation]:
    """Yield the methods of a class that build a crew, or the class itself if it is an uncalled subclass of `Crew`."""
    methods = methods_of(node)
    builders = [each for each in methods if is_decorated(each, "crew")]
    builders = builders or [each for each in methods if calls_to(kinds, each)]
    for method in builders:
        name, whole = (node.name, node) if len(builders) == 1 else (f"{node.name}.{method.name}", method)
        yield from _locations_in_function(
            CrewLocation(name, filename, lines_of(whole), method, node.name, method.name), kinds
        )
    if not builders and node.name in uncalled:
        yield CrewLocation(node.name, filename, lines_of(node), node, node.name, "__init__")


def _locations_in_function(whole: CrewLocation, kinds: set[str]) -> Iterator[CrewLocation]:
    """Yield the function's location, then one for each crew that it builds after kicking off the one before."""
    yield _with_calls(whole, calls_to(kinds, whole.code))
    number, built, kicked_off = 1, False, False
    for call in calls_to(kinds | KICKOFFS, whole.code):
        if last_name(call.func) in KICKOFFS:
            kicked_off = built
            continue
        if kicked_off:
            number += 1
            yield _with_calls(replace(whole, lines=lines_of(call), number=number), [call])
        built, kicked_off = True, False


def _with_calls(location: CrewLocation, calls: Iterable[ast.Call]) -> CrewLocation:
    """Return the location with the class names of these constructor calls, and the inner functions that hold them."""
    wanted = set(calls)
    nodes = list(ast.walk(location.code))
    methods = [method for node in nodes if isinstance(node, ast.ClassDef) for method in methods_of(node)]
    inner = [node for node in nodes[1:] if isinstance(node, Function | ast.Lambda) and node not in methods]
    return replace(
        location,
        constructors=frozenset(last_name(call.func) for call in wanted),
        inner_lines=frozenset(node.lineno for node in inner if not wanted.isdisjoint(ast.walk(node))),
    )
