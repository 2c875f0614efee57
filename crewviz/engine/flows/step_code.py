"""What a step's Python visibly does: the state that it names, the labels that it returns, and its argument."""

from __future__ import annotations

import ast
import dis
import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from types import CodeType
from typing import Any

from crewviz.model.flow import StepOutline

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_GROWING = ("append", "extend", "insert", "add", "update")
_ONLY_SHOWING = ("print", "debug", "info", "warning", "error", "log")


class _Code:
    def __init__(self, tree: _Function) -> None:
        self.tree = tree
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def uses_of(self, name: str) -> Iterator[ast.Name]:
        return (node for node in self.parents if isinstance(node, ast.Name) and node.id == name)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node


def function_of(kind: type, name: str) -> Any:
    """The plain function behind a step, a method or a property of the user's, or None."""
    member = inspect.getattr_static(kind, name, None)
    function = inspect.unwrap(member.fget if isinstance(member, property) and member.fget else member)
    is_users = inspect.isfunction(function) and not str(function.__module__).startswith(("crewai.", "pydantic."))
    return function if is_users else None


def read_code(step: StepOutline, kind: type) -> StepOutline:
    function = function_of(kind, step.name)
    argument = next(iter(list(inspect.signature(function).parameters)[1:]), None) if function else None
    code = _parsed(function.__code__) if function else None
    if code is None:
        loaded = (each.argval for each in dis.get_instructions(function) if "LOAD" in each.opname) if function else ()
        uses = argument is not None and any(argument in (each if type(each) is tuple else [each]) for each in loaded)
        unknown = step.is_router and not step.labels
        return replace(step, argument=argument, uses_argument=uses, reads_any=True, has_other_labels=unknown)
    uses_of_state = list(_state_uses(kind, code, {step.name}))
    returned = list(_returned(code, function)) if step.is_router and not step.asks_a_person else []
    return replace(
        step,
        labels=tuple(dict.fromkeys([*step.labels, *filter(None, returned)])),
        has_other_labels=None in returned and not step.labels,
        argument=argument,
        uses_argument=argument is not None and any(_is_data(code, use) for use in code.uses_of(argument)),
        reads=tuple(dict.fromkeys(field for field, how in uses_of_state if field and how != "writes")),
        writes=tuple(dict.fromkeys(field for field, how in uses_of_state if field and how != "reads")),
        reads_any=any(field is None and how != "writes" for field, how in uses_of_state),
        may_fan_out=_may_fan_out(code),
    )


def _may_fan_out(code: _Code) -> bool:
    """An inner function is most often what a loop or a pool runs many times."""
    repeating = (ast.For, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.Lambda, _Function)
    kickoffs = (node for node in code.parents if isinstance(node, ast.Attribute) and "kickoff" in node.attr)
    return any(
        "for_each" in node.attr or any(isinstance(each, repeating) for each in list(code.around(node))[:-1])
        for node in kickoffs
    )


def constants_of(kind: type, names: list[str]) -> Iterator[str]:
    """The very string objects that are written out in these steps."""
    waiting: list[Any] = [function.__code__ for name in names if (function := function_of(kind, name))]
    for value in waiting:
        if isinstance(value, str):
            yield value
        elif isinstance(value, CodeType | tuple):
            waiting += value.co_consts if isinstance(value, CodeType) else value


@lru_cache(maxsize=512)
def _parsed(code: CodeType) -> _Code | None:
    try:
        # Not dedented alone: a text of several lines may stand further left than its method.
        source = textwrap.indent(inspect.getsource(code), " ")
        tree = next(node for node in ast.walk(ast.parse(f"if 1:\n{source}")) if isinstance(node, _Function))
    except Exception:  # inspect raises nearly anything for code that was typed at a prompt or has since been edited
        return None
    return _Code(tree) if tree.name == code.co_name and tree.args.args else None


def _state_uses(kind: type, code: _Code, seen: set[str]) -> Iterator[tuple[str | None, str]]:
    """Each field, or None for one that cannot be told, and whether the code `reads`, `writes` or does `both`."""
    for own in code.uses_of(code.tree.args.args[0].arg):
        member = code.parents[own]
        if not isinstance(member, ast.Attribute):
            yield None, "reads"
        elif member.attr == "state":
            yield _state_use(code, member)
        elif member.attr not in seen and (helper := function_of(kind, member.attr)):
            seen.add(member.attr)
            parsed = _parsed(helper.__code__)
            yield from _state_uses(kind, parsed, seen) if parsed else [(None, "reads")]


def _state_use(code: _Code, state: ast.Attribute) -> tuple[str | None, str]:
    place = code.parents[state]
    user = code.parents.get(place)
    if isinstance(place, ast.Subscript):
        field = _text_of(place.slice)
    elif not isinstance(place, ast.Attribute):
        return None, "reads"
    elif isinstance(user, ast.Call) and user.func is place:
        field = _text_of(user.args[0]) if user.args and place.attr in ("get", "pop", "setdefault") else None
        return field, "both" if place.attr == "setdefault" else "reads"
    else:
        field = place.attr
    if isinstance(place.ctx, ast.Store):
        return field, "both" if isinstance(user, ast.AugAssign) else "writes"
    is_stored_into = isinstance(getattr(user, "ctx", None), ast.Store)
    return field, "writes" if is_stored_into or getattr(user, "attr", None) in _GROWING else "reads"


def _text_of(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _is_data(code: _Code, use: ast.Name) -> bool:
    if not isinstance(use.ctx, ast.Load) or isinstance(code.parents[use], ast.Compare | ast.Match | ast.If):
        return False
    called = (node.func for node in code.around(use) if isinstance(node, ast.Call))
    return not any(getattr(each, "attr", getattr(each, "id", "")) in _ONLY_SHOWING for each in called)


def _returned(code: _Code, function: Any) -> Iterator[str | None]:
    """Each label, or None for a value that cannot be told."""
    for node in code.parents:
        functions = (each for each in code.around(node) if isinstance(each, _Function))
        if isinstance(node, ast.Return) and node.value and next(functions) is code.tree:
            yield from _labels(node.value, function.__globals__)


def _labels(node: ast.expr, names: dict[str, Any]) -> Iterator[str | None]:
    if isinstance(node, ast.IfExp):
        yield from (*_labels(node.body, names), *_labels(node.orelse, names))
    elif isinstance(node, ast.Name) and node.id.isupper() and type(names.get(node.id)) is str:
        yield names[node.id]
    elif not (isinstance(node, ast.Constant) and node.value is None):
        yield _text_of(node)
