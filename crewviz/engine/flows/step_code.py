"""Reads a step's source for the state that it names, the labels that it returns, and its use of its argument."""

from __future__ import annotations

import ast
import dis
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from types import CodeType
from typing import Any

from crewviz.engine.stacks import in_library
from crewviz.model.flow import StepOutline

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_DEEPEST_HELPER = 3
_GROWING = ("append", "extend", "insert", "add", "update")
_ONLY_SHOWING = ("print", "debug", "info", "warning", "error", "log")
_CALLS_A_MODEL = re.compile(
    r"\.a?kickoff(_for_each)?(_async)?$|\.execute_(task|sync|async)$|(?i:llm|model).*\.a?call$"
    r"|^(litellm\.)?a?completion$|\.(completions|messages|responses)\.(create|parse)$|\.generate_content$",
    re.S,
)


class _Code:
    """The syntax tree of one function, with each node's parent."""

    def __init__(self, tree: _Function) -> None:
        self.tree = tree
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def uses_of(self, name: str) -> Iterator[ast.Name]:
        return (node for node in self.parents if isinstance(node, ast.Name) and node.id == name)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that enclose this one, innermost first."""
        while node in self.parents:
            node = self.parents[node]
            yield node


def function_of(kind: type, name: str) -> Any:
    """Return the user's plain function behind a step, method or property of this class, or None."""
    member = inspect.getattr_static(kind, name, None)
    function = inspect.unwrap(member.fget if isinstance(member, property) and member.fget else member)
    is_users = inspect.isfunction(function) and not str(function.__module__).startswith(("crewai.", "pydantic."))
    return function if is_users else None


def read_code(step: StepOutline, kind: type) -> StepOutline:
    """Return a step's outline with what its source shows filled in: state fields, route labels and argument.

    With no source, the step is taken to read any field.
    """
    function = function_of(kind, step.name)
    argument = next(iter(list(inspect.signature(function).parameters)[1:]), None) if function else None
    code = _parse(function.__code__) if function else None
    if code is None:
        loaded = (each.argval for each in dis.get_instructions(function) if "LOAD" in each.opname) if function else ()
        uses = argument is not None and any(argument in (each if type(each) is tuple else [each]) for each in loaded)
        unknown = step.is_router and not step.labels
        return replace(step, argument=argument, uses_argument=uses, reads_any=True, has_other_labels=unknown)
    uses_of_state = list(_state_uses(kind, code, methods := {step.name}))
    returned = list(_returned_labels(code, function)) if step.is_router and not step.asks_a_person else []
    return replace(
        step,
        labels=tuple(dict.fromkeys([*step.labels, *filter(None, returned)])),
        has_other_labels=None in returned and not step.labels,
        argument=argument,
        uses_argument=argument is not None and any(_passes_value_on(code, use) for use in code.uses_of(argument)),
        reads=tuple(dict.fromkeys(field for field, how in uses_of_state if field and how != "writes")),
        writes=tuple(dict.fromkeys(field for field, how in uses_of_state if field and how != "reads")),
        reads_any=any(field is None and how != "writes" for field, how in uses_of_state),
        may_fan_out=_may_fan_out(code),
        model_calls=_model_calls(kind, function, {function}),
        calls_steps=tuple(methods - {step.name}),
    )


def _model_calls(kind: type, function: Any, callers: set[Any]) -> int:
    """Count the places in a function that call a model, or a method or function of the user's which does."""
    if (code := _parse(function.__code__, is_method=False)) is None:
        return 0
    count = 0
    for node in (node for node in code.parents if isinstance(node, ast.Call)):
        if any(isinstance(each, ast.ExceptHandler) for each in code.ancestors(node)):
            continue
        match node.func:
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                helper = function_of(kind, name)
            case ast.Name(id=name) if inspect.isfunction(found := function.__globals__.get(name)):
                helper = None if in_library(found.__code__.co_filename) else found
            case _:
                helper = None
        if helper is None:
            count += _CALLS_A_MODEL.search(ast.unparse(node.func)) is not None
        elif helper not in callers and len(callers) <= _DEEPEST_HELPER:
            count += _model_calls(kind, helper, {*callers, helper}) > 0
    return count


def _may_fan_out(code: _Code) -> bool:
    """Return whether a step may kick off many times: by `kickoff_for_each`, or in a loop or an inner function.

    An inner function is most often what a loop or a pool runs many times.
    """
    repeating = (ast.For, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.Lambda, _Function)
    kickoffs = (node for node in code.parents if isinstance(node, ast.Attribute) and "kickoff" in node.attr)
    return any(
        "for_each" in node.attr or any(isinstance(each, repeating) for each in list(code.ancestors(node))[:-1])
        for node in kickoffs
    )


def constants_of(kind: type, names: list[str]) -> Iterator[str]:
    """Yield the string literals of the named steps, as the very objects that their code holds."""
    waiting: list[Any] = [function.__code__ for name in names if (function := function_of(kind, name))]
    for value in waiting:
        if isinstance(value, str):
            yield value
        elif isinstance(value, CodeType | tuple):
            waiting += value.co_consts if isinstance(value, CodeType) else value


@lru_cache(maxsize=512)
def _parse(code: CodeType, is_method: bool = True) -> _Code | None:
    """Parse a function's source. Return None if it cannot be found."""
    try:
        # Not dedented alone: a text of several lines may stand further left than its method.
        source = textwrap.indent(inspect.getsource(code), " ")
        tree = next(node for node in ast.walk(ast.parse(f"if 1:\n{source}")) if isinstance(node, _Function))
    except Exception:  # inspect raises nearly anything for code that was typed at a prompt or has since been edited
        return None
    return _Code(tree) if tree.name == code.co_name and (tree.args.args or not is_method) else None


def _state_uses(kind: type, code: _Code, seen: set[str]) -> Iterator[tuple[str | None, str]]:
    """Yield each use of `self.state` in a method and in the methods that it calls.

    A use is the field, or None if that cannot be told, and whether the code `reads`, `writes` or does `both`.
    """
    for own in code.uses_of(code.tree.args.args[0].arg):
        member = code.parents[own]
        if not isinstance(member, ast.Attribute):
            yield None, "reads"
        elif member.attr == "state":
            yield _state_use(code, member)
        elif member.attr not in seen and (helper := function_of(kind, member.attr)):
            seen.add(member.attr)
            parsed = _parse(helper.__code__)
            yield from _state_uses(kind, parsed, seen) if parsed else [(None, "reads")]


def _state_use(code: _Code, state: ast.Attribute) -> tuple[str | None, str]:
    """Return the field that one `self.state` expression names, and whether it `reads`, `writes` or does `both`."""
    access = code.parents[state]
    user = code.parents.get(access)
    if isinstance(access, ast.Subscript):
        field = _string_literal(access.slice)
    elif not isinstance(access, ast.Attribute):
        return None, "reads"
    elif isinstance(user, ast.Call) and user.func is access:
        field = _string_literal(user.args[0]) if user.args and access.attr in ("get", "pop", "setdefault") else None
        return field, "both" if access.attr == "setdefault" else "reads"
    else:
        field = access.attr
    if isinstance(access.ctx, ast.Store):
        return field, "both" if isinstance(user, ast.AugAssign) else "writes"
    is_stored_into = isinstance(getattr(user, "ctx", None), ast.Store)
    return field, "writes" if is_stored_into or getattr(user, "attr", None) in _GROWING else "reads"


def _string_literal(node: ast.expr) -> str | None:
    """Return the value of a string literal, or None for any other expression."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _passes_value_on(code: _Code, use: ast.Name) -> bool:
    """Return whether a use of a variable passes its value on, and does not only test, print or log it."""
    if not isinstance(use.ctx, ast.Load) or isinstance(code.parents[use], ast.Compare | ast.Match | ast.If):
        return False
    called = (node.func for node in code.ancestors(use) if isinstance(node, ast.Call))
    return not any(getattr(each, "attr", getattr(each, "id", "")) in _ONLY_SHOWING for each in called)


def _returned_labels(code: _Code, function: Any) -> Iterator[str | None]:
    """Yield each label that a router returns, or None for a value that cannot be told."""
    for node in code.parents:
        functions = (each for each in code.ancestors(node) if isinstance(each, _Function))
        if isinstance(node, ast.Return) and node.value and next(functions) is code.tree:
            yield from _labels(node.value, function.__globals__)


def _labels(node: ast.expr, names: dict[str, Any]) -> Iterator[str | None]:
    """Yield the labels that a returned expression can be, or None for a value that cannot be told."""
    if isinstance(node, ast.IfExp):
        yield from (*_labels(node.body, names), *_labels(node.orelse, names))
    elif isinstance(node, ast.Name) and node.id.isupper() and type(names.get(node.id)) is str:
        yield names[node.id]
    elif not (isinstance(node, ast.Constant) and node.value is None):
        yield _string_literal(node)
