"""A request to a model, in the one shape that both capture and the script read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from crewviz.engine import compat
from crewviz.engine.plain_values import compact_json, text_of

_OURS = ("crewai.", "crewviz.")
_CHARACTERS_A_TOKEN = 4


@dataclass
class Request:
    """The arguments of `BaseLLM.call`, in its order."""

    llm: Any
    messages: Any
    tools: Sequence[Any] | None = None
    callbacks: Any = None
    available_functions: dict[str, Callable[..., Any]] | None = None
    from_task: Any = None
    from_agent: Any = None
    response_model: type[BaseModel] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.messages, str):
            self.messages = [{"role": "user", "content": self.messages}]
        # An agent that plans keeps one step executor, which goes on naming the first task that it was made for.
        executor = getattr(self.from_agent, "agent_executor", None)
        if executor and (steps := compat.STEP_EXECUTOR.of(executor)) and steps.task is self.from_task:
            self.from_task = executor.task

    @classmethod
    def of_call(cls, *args: Any, **kwargs: Any) -> Request:
        """Build a request from the arguments of `BaseLLM.call`, ignoring any further ones that a custom model takes."""
        names = cls.__dataclass_fields__
        return cls(*args[: len(names)], **{name: value for name, value in kwargs.items() if name in names})

    @property
    def _answer_format(self) -> Any:
        """The `response_model` of the call, or else the `response_format` of the LLM object."""
        return self.response_model or getattr(self.llm, "response_format", None)

    @property
    def answer_model(self) -> type[BaseModel] | None:
        """The pydantic class that the reply must fit, whether the call or the LLM object set it, or None."""
        return wanted if _is_pydantic_class(wanted := self._answer_format) else None

    @property
    def uses_responses_api(self) -> bool:
        return "responses" in (getattr(self.llm, "api", ""), compat.API_IN_USE.of(self.llm, str)())

    @property
    def gets_json_as_text(self) -> bool:
        """Whether the client hands back text where others hand back an instance of `answer_model`."""
        return bool(getattr(self.llm, "is_litellm", False)) or (self.uses_responses_api and not self.response_model)

    def text(self, index: int) -> str:
        """Return the text of the message at this index, or an empty string if there are no messages."""
        return text_of(self.messages[index]) if self.messages else ""

    def sent_messages(self) -> list[dict[str, Any]]:
        """Return the messages as CrewAI's own provider class rewrites them: o1 models get no system role, for one."""
        rewrite = is_crewais_own(self.llm) and (compat.FORMAT_MESSAGES or compat.OLD_FORMAT_MESSAGES).of(self.llm)
        if not rewrite:
            return list(self.messages)
        # Formatting a message that has files could upload them.
        return list(rewrite([{key: each[key] for key in each if key != "files"} for each in self.messages]))

    def tool_schemas(self) -> Iterator[tuple[str, str]]:
        """Yield each tool's name and its schema as JSON."""
        tools = list(self.tools or ())
        if tools and is_crewais_own(self.llm) and getattr(self.llm, "provider", "") != "gemini":
            tools = compat.FORMAT_TOOLS.of(self.llm, list)(tools)
        for tool in tools:
            spec: dict[str, Any] = tool if isinstance(tool, dict) else {"name": getattr(tool, "name", "tool")}
            yield str(spec.get("function", spec).get("name", "tool")), compact_json(spec)

    def response_schema(self) -> str | None:
        """Return the JSON schema that is sent for the reply's format, or None."""
        if _is_pydantic_class(wanted := self._answer_format):
            return _response_format(wanted)
        return compact_json(wanted) if isinstance(wanted, dict) else None

    def cache_breakpoints(self) -> tuple[int, ...]:
        """Return the indexes of the messages at which the provider is asked to cache the prompt.

        CrewAI marks them for every model, and only its client for Anthropic passes them on.
        """
        is_claude = getattr(self.llm, "provider", "") in ("anthropic", "claude")
        if not is_claude or getattr(self.llm, "is_litellm", False) or not type(self.llm).__module__.startswith(_OURS):
            return ()
        return tuple(index for index, message in enumerate(self.messages) if message.get(compat.CACHE_MARK))

    def service_tier(self) -> str | None:
        """Return the service tier that the model's extra parameters ask for, or None."""
        settings = getattr(self.llm, "additional_params", None)
        if not isinstance(settings, dict):
            return None
        tier = {**settings, **(settings.get("extra_body") or {})}.get("service_tier")
        return tier if isinstance(tier, str) else None


def _is_pydantic_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


def is_crewais_own(llm: object) -> bool:
    """Return whether a model is of one of CrewAI's built-in classes, and not of a custom one."""
    return type(llm).__module__.startswith("crewai.") and isinstance(llm, compat.BASE_LLM.get())


def reply_text(reply: Any) -> str:
    """Return what `BaseLLM.call` gave back as text: JSON for a pydantic instance, and a line for each tool call."""
    if isinstance(reply, BaseModel):
        return reply.model_dump_json(warnings=False)
    if isinstance(reply, list):
        return "\n".join(map(tool_call_text, reply))
    return "" if reply is None else str(reply)


def tool_call_text(call: Any) -> str:
    """Format any provider's tool call as `name(arguments)`."""
    read = compat.READ_TOOL_CALL.get()
    if (found := read and read(call)) is None:
        return str(call)
    _, name, arguments = found
    return f"{name}({arguments if isinstance(arguments, str) else compact_json(arguments)})"


def rough_token_count(messages: Any) -> int:
    """Estimate the messages' tokens as CrewAI's fallback does, without the warning that it logs each time."""
    return -(-sum(len(text_of(message)) for message in Request(None, messages).messages) // _CHARACTERS_A_TOKEN)


def tool_name(name: str) -> str:
    """Return the name that the model knows a tool by."""
    return str(compat.TOOL_NAME.get(str)(name))


@lru_cache(maxsize=256)
def _response_format(model: type[BaseModel]) -> str:
    """Return the `response_format` that OpenAI's client sends for a pydantic class, as JSON."""
    try:
        from openai.lib._parsing import type_to_response_format_param

        return compact_json(type_to_response_format_param(model))
    except Exception:  # a private name in OpenAI's client; the plain schema is nearly the same size
        return compact_json(model.model_json_schema())
