"""Reads a crew's inputs from the kickoffs written in the source, for when loading does not reach one."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from crewviz.loading.find.crew_locations import CrewLocation
from crewviz.loading.find.python_file import PythonFile
from crewviz.loading.find.syntax import CREW_KICKOFFS, KICKOFFS, calls_to, last_name, methods_of, names_in

Values = dict[str, ast.expr]


@dataclass(frozen=True)
class WrittenInputs:
    """The inputs of one kickoff as written in the source: literal values, and the keys of computed ones."""

    values: dict[str, Any] = field(default_factory=dict)
    computed: frozenset[str] = frozenset()
    open_ended: bool = False
    """Whether the kickoff may get keys that cannot be read here, as from `**state` or `state.model_dump()`."""

    @property
    def names(self) -> frozenset[str]:
        """The keys that are written out, whether their values are literal or computed."""
        return self.computed.union(self.values)

    def may_hold(self, name: str) -> bool:
        """Return whether the kickoff may be passed an input of this name."""
        return self.open_ended or name in self.names


def written_inputs(python_file: PythonFile, location: CrewLocation) -> Iterator[WrittenInputs]:
    """Yield the inputs of each kickoff of the crew in this file, and open-ended ones where the crew is handed on."""
    spellings = python_file.spellings(location.owner or location.name)
    methods = [method for node in python_file.classes for method in methods_of(node)]
    top = python_file.top_nodes
    scopes = [list(ast.walk(function)) for function in (*python_file.functions, *methods)]
    own_kickoffs = calls_to(KICKOFFS, location.code)
    for nodes in (*scopes, top):
        values = _assignments(python_file, nodes)
        calls = [node for node in nodes if isinstance(node, ast.Call) and last_name(node.func) in CREW_KICKOFFS]
        kickoffs = [call for call in calls if _refers_to(call.func, spellings, values)]
        kickoffs = kickoffs or [call for call in calls if call in own_kickoffs]
        for call in kickoffs:
            yield _inputs_passed_to(call, values, nodes if nodes is not top else python_file.nodes)
        loaded = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
        if not kickoffs and not spellings.isdisjoint(map(last_name, loaded)):
            yield WrittenInputs(open_ended=True)


def _inputs_passed_to(call: ast.Call, values: Values, scope: list[ast.AST]) -> WrittenInputs:
    """Read the `inputs` argument of one kickoff call. `values` has the expressions assigned to variables."""
    position = CREW_KICKOFFS[last_name(call.func)]
    keywords = (each.value for each in call.keywords if each.arg in ("inputs", None))
    given = next(iter([*call.args[position : position + 1], *keywords]), None)
    if given is None:
        return WrittenInputs()
    inputs = _read_inputs(given, values)
    if isinstance(given, ast.Name | ast.Attribute):
        # Anything beyond one assignment and this use, such as `inputs["a"] = ...`, may add keys.
        variables = (node for node in scope if isinstance(node, ast.Name | ast.Attribute))
        uses = [node.ctx for node in variables if last_name(node) == last_name(given)]
        if sorted(type(use).__name__ for use in uses) != ["Load", "Store"]:
            return replace(inputs, open_ended=True)
    return inputs


def _assignments(python_file: PythonFile, scope: list[ast.AST]) -> Values:
    """Return the expression that is assigned to each variable visible in the scope.

    A Flow's state counts, as `self.state.name`: its default, or what a step writes.
    """
    values: Values = {}
    fields = [each for node in python_file.classes for each in node.body]
    groups: tuple[tuple[str, Iterable[ast.AST]], ...] = (
        ("self.state.", fields),
        ("self.", fields),
        ("", python_file.top_nodes),
        ("", scope),
    )
    for prefix, nodes in groups:
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                values[prefix + ast.unparse(target)] = node.value
    for node in python_file.nodes:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            name = ast.unparse(node.targets[0])
            if name.startswith("self.state") and not getattr(values.get(name), "value", None):
                values[name] = node.value
    return values


def _refers_to(node: ast.AST, wanted: set[str], values: Values, depth: int = 3) -> bool:
    """Return whether an expression uses one of the `wanted` names, directly or through a few variables."""
    names = names_in(node)
    return bool(wanted & names) or (
        depth > 0 and any(_refers_to(values[each], wanted, values, depth - 1) for each in names & values.keys())
    )


def _read_inputs(node: ast.expr, values: Values) -> WrittenInputs:
    """Read the keys and literal values of a dict expression, looking variables up in `values`."""
    node = values.get(ast.unparse(node), node)
    node = node.elts[0] if isinstance(node, ast.List) and node.elts else node
    if isinstance(node, ast.Call) and last_name(node.func) == "dict" and not node.args:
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
