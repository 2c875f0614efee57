"""Values that stand in for what a project lacks. They show in a prompt as `<name>`."""

from __future__ import annotations

import dis
import inspect
import re
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any

from pydantic_core import core_schema

from crewviz.loading.attempt import current_attempt
from crewviz.loading.project import Project
from crewviz.loading.stand_ins.tools import tool_decorator

_CHAT_CALL = re.compile(
    r"(Chat|LLM|OpenAI|Ollama|Anthropic|Groq|Generative|genai)[\w.]*\."
    r"(a?invoke|a?predict|a?stream|generate_content|(completions|messages|responses)\.create)$"
    r"|^(litellm\.a?completion|ollama\.(chat|generate))$"
)


class StandInText(str):
    """Text that stands in for an answer, argument or variable. As a number it is 1, so `int(input())` works."""

    def __int__(self) -> int:
        return 1

    def __float__(self) -> float:
        return 1.0

    def strip(self, chars: str | None = None, /) -> StandInText:
        return self


def stand_in_text(label: str) -> StandInText:
    """Return the stand-in text `<label>`, and remember it so that an error can be traced to it."""
    # CrewAI would take braces for a placeholder of its own.
    text = "<" + " ".join(label.replace("{", "(").replace("}", ")").split()) + ">"
    if attempt := current_attempt():
        attempt.stand_in_texts[text.lower()] = text
    return StandInText(text)


class StandInState(dict[str, Any]):
    """A Flow's state, with a stand-in for each key that an earlier step would have set."""

    def __init__(self, state: dict[str, Any], stand_in: Callable[[str], Any]) -> None:
        super().__init__(state)
        self._stand_in = stand_in

    def __missing__(self, key: str) -> Any:
        return self._stand_in(key)


class StandInBase:
    """The base that a class gets in place of one from a missing package."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        vars(self).update(kwargs)

    def __init_subclass__(cls, **kwargs: object) -> None:
        """Accept and ignore the class keywords that the real base would take."""


class StandIn:
    """A module, class or other object from a missing package, which accepts any use by the user's code.

    Libraries see a plain object, with none of the invented attributes.
    """

    def __init__(self, name: str, project: Project, args: tuple[Any, ...] = (), kwargs: Any = None) -> None:
        self._name, self._project, self._args, self._kwargs = name, project, args, kwargs or {}

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name in vars(self) or not self._project.is_user_frame(sys._getframe(1)):
            return object.__getattribute__(self, name)
        if name.endswith(("Error", "Exception")):
            return vars(self).setdefault(name, type(name, (Exception,), {}))
        if name == "tool":
            return tool_decorator
        # What a result holds may be used as text, as the result itself may. What a package holds may be a type.
        return type(self)(f"{self._name}.{name}", self._project, self._args, self._kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and (inspect.isfunction(args[0]) or inspect.isclass(args[0])):
            return args[0]  # Used as a decorator.
        if (attempt := current_attempt()) and _CHAT_CALL.search(self._name):
            if attempt.answer_chat and (reply := attempt.answer_chat(self._name, args, kwargs)):
                return reply
            attempt.stop("calls a model")  # As a call to a model that is installed would.
        return StandInResult(self._name, self._project, args or self._args, {**self._kwargs, **kwargs})

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return StandInResult(f"{self._name}.{key}", self._project)
        return self

    def __setitem__(self, key: object, value: object) -> None:
        """Accept and ignore any assignment."""

    def __iter__(self) -> Iterator[Any]:
        """Yield this stand-in once, or as many times as the caller is unpacking."""
        caller = sys._getframe(1)
        operation, count = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        if dis.opname[operation] == "UNPACK_SEQUENCE":
            return iter([self] * count)
        if attempt := current_attempt():
            attempt.inputs_are_uncertain = True
        return iter([self])

    def __add__(self, other: Any) -> Any:
        return [self, *other] if isinstance(other, list) else f"{self}{other}" if isinstance(other, str) else self

    def __radd__(self, other: Any) -> Any:
        return [*other, self] if isinstance(other, list) else f"{other}{self}" if isinstance(other, str) else self

    def _return_self(self, *others: object) -> Any:
        return self

    def _return_false(self, *others: object) -> bool:
        return False

    __enter__ = __or__ = __ror__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _return_self
    __floordiv__ = __rfloordiv__ = __mod__ = __pow__ = __and__ = __rand__ = __neg__ = __invert__ = __abs__ = (
        _return_self
    )
    __round__ = __aenter__ = __deepcopy__ = __copy__ = _return_self
    __exit__ = __contains__ = __lt__ = __le__ = __gt__ = __ge__ = __instancecheck__ = __subclasscheck__ = _return_false

    def __await__(self) -> Generator[None, None, StandIn]:
        yield from ()
        return self

    async def __aexit__(self, *failure: object) -> bool:
        return False

    def __int__(self) -> int:
        return 1

    __index__ = __int__

    def __float__(self) -> float:
        return 1.0

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type, ...]:
        """Supply a `StandInBase` when a class derives from this stand-in."""
        return (type(self._name.rpartition(".")[2], (StandInBase,), {}),)

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> core_schema.CoreSchema:
        return core_schema.any_schema()

    def __repr__(self) -> str:
        return str(stand_in_text(self._name))

    def __format__(self, specification: str) -> str:
        return repr(self)


class StandInResult(StandIn, str):
    """A stand-in for the result of a call. It is a `str` too, as results end up in prompts, paths and variables."""

    def __new__(cls, name: str, *details: Any) -> StandInResult:
        return str.__new__(cls, stand_in_text(name))
