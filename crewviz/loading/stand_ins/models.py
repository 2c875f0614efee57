"""Stands in for a model whose package or key is missing, and converts LangChain's chat models to CrewAI's."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NoReturn

from crewai import LLM, Crew
from pydantic import ValidationError

from crewviz.analysis import versions
from crewviz.engine import compat
from crewviz.engine.crewai_version import crewai_is
from crewviz.loading.attempt import Attempt
from crewviz.loading.failures import describe_error
from crewviz.loading.stand_ins.values import StandIn, StandInBase, StandInText
from crewviz.model.errors import LoadError

_EXTRAS = {"anthropic": "anthropic", "gemini": "google-genai", "azure": "azure-ai-inference", "bedrock": "bedrock"}
_ALIASES = {"claude": "anthropic", "google": "gemini", "aws": "bedrock", "azure_openai": "azure"}
_NEED_A_KEY = ("openai", "anthropic", "gemini", "azure")
_SETTINGS = ("temperature", "max_tokens", "top_p", "seed", "stop", "base_url", "api_key")
# A word in the name of a LangChain class, and CrewAI's provider for it. The first match counts.
_LANGCHAIN_PROVIDERS = {
    "azure": "azure",
    "bedrock": "bedrock",
    "anthropic": "anthropic",
    "google": "gemini",
    "vertex": "gemini",
    "groq": "groq",
    "ollama": "ollama",
    "mistral": "mistral",
    "cohere": "cohere",
    "huggingface": "huggingface",
    "deepseek": "deepseek",
    "nvidia": "nvidia_nim",
    "watson": "watsonx",
}


class StandInLLM(compat.BASE_LLM.get()):  # type: ignore[misc]
    """A model that gets the prompts that the real one would get, and raises if it is asked to answer."""

    def call(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise LoadError(f"The model {self.model} is a stand-in. Add its package or key, and load the crew again.")

    async def acall(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.call()

    def supports_function_calling(self) -> bool:
        """Guess from the provider and model name whether the real model takes native tool calls."""
        model = str(self.model).lower()
        if self.provider == "gemini":
            version = re.search(r"gemini-(\d+(?:\.\d+)?)", model)
            return version is not None and float(version[1]) >= 1.5
        if self.provider == "azure":
            return any(family in model for family in ("gpt-", "o1-", "text-"))
        if self.provider == "snowflake":
            return model.startswith(("openai-", "claude-", "anthropic."))
        if self.is_litellm:
            # LiteLLM answers from its catalogue, of which CrewAI carries a copy.
            catalogue = compat.MODEL_CATALOGUE.get({})
            entries = (catalogue.get(name) or {} for name in (self.model, self.model.partition("/")[2]))
            return not catalogue or any(entry.get("supports_function_calling") for entry in entries)
        return True

    def supports_stop_words(self) -> bool:
        """Guess from the provider and model name whether the real model accepts stop words."""
        refusers = r"gpt-[5-9](?!\d)|\bo[134]\b" if self.provider == "azure" else r"gpt-5|^(\w+\.)?openai\."
        return re.search(refusers, self.model.lower()) is None

    def get_context_window_size(self) -> int:
        """Return the real model's usable context window in tokens, from CrewAI's tables or a default."""
        size = getattr(self, "context_window_size", None)
        if size is None and (look_up := compat.CATALOGUE_WINDOW.get()):
            size = look_up(self.model, compat.KNOWN_WINDOWS.get({}))
        size = size or compat.KNOWN_WINDOWS.get({}).get(self.model)
        size = size or {"anthropic": 200_000, "gemini": 1_048_576}.get(self.provider, 8192)
        return int(size * compat.WINDOW_SHARE.get(1))

    def assumptions(self) -> str:
        """Return sentences for the notes on what this stand-in assumes about the real model."""
        tools = "native tool calls" if self.supports_function_calling() else "tools described in the prompt's text"
        caching = ", with CrewAI's cache breakpoints" if self.provider == "anthropic" and not self.is_litellm else ""
        return (
            f"It assumes {tools}, a usable window of {self.get_context_window_size():,} tokens, schemas in OpenAI's "
            f"form, and messages sent as CrewAI hands them over{caching}. The real client may rewrite them."
        )


def _default_model_name() -> str:
    return str(compat.DEFAULT_MODEL.get("default"))


def build_llm(attempt: Attempt, build: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Construct `LLM(...)`, or return a stand-in if its name, package or key is missing."""
    model = args[0] if args else kwargs.get("model")
    kwargs = {key: value for key, value in kwargs.items() if key != "model"}
    kwargs = {key: value for key, value in kwargs.items() if key == "api_key" or not isinstance(value, StandIn)}
    if isinstance(model, StandIn | StandInText) or (model is None and attempt.unset_variables):
        return _stand_in_for_unnamed_model(attempt, model)
    try:
        return build(model, *args[1:], **kwargs)
    except ImportError as error:
        key = re.search(r"\b[A-Z][A-Z_]+_(?:KEY|TOKEN|PAT|ENDPOINT|URL)\b", str(error))
        if isinstance(error.__cause__, ValidationError) and not key:
            raise error.__cause__ from None
        return _stand_in_for_model(attempt, str(model), kwargs, key[0] if key else None)


def _stand_in_for_unnamed_model(attempt: Attempt, origin: object) -> Any:
    """Return the default model in place of one with no known name. The note quotes `origin`."""
    attempt.stand_in(
        f"the model at {attempt.where()}",
        f"The model at {attempt.where()} has no known name (it is {origin}), so CrewAI's default stands in.",
    )
    return _default_stand_in()


def stand_in_for_llm_subclass(attempt: Attempt, kind: type, error: Exception) -> Any:
    """Return the default model in place of a subclass of `LLM` whose constructor fails on this CrewAI."""
    attempt.stand_in(
        f"the model {kind.__name__}",
        f"This CrewAI cannot build {kind.__name__}, a subclass of LLM with a constructor of its own "
        f"({describe_error(error).rstrip('.')}), so its default model stands in. Derive it from `crewai.BaseLLM`, "
        "and call `super().__init__(model=...)`.",
    )
    return _default_stand_in()


def _default_stand_in() -> Any:
    """Return a model with CrewAI's default name that can be built with no key."""
    return keyless_model(_default_model_name())


def keyless_model(name: str) -> Any:
    """Return a model of this name, in LiteLLM's spelling, that can be built with no key or package."""
    if crewai_is(versions.LITELLM_ONLY):
        return LLM(model=name)
    provider, _, rest = name.partition("/")
    return StandInLLM(model=rest or name, provider=provider if rest else "openai")


def _stand_in_for_model(attempt: Attempt, name: str, kwargs: dict[str, Any], missing_key: str | None) -> Any:
    """Return a `StandInLLM` for the named model, with a note on the package or key that it lacks."""
    prefix, _, rest = name.partition("/")
    guess = compat.GUESS_PROVIDER.get(lambda name: "openai")
    provider = kwargs.get("provider") or (prefix.lower() if rest else guess(name))
    provider = _ALIASES.get(provider, provider)
    native = provider in _EXTRAS or missing_key is not None
    if missing_key:
        need = f"{missing_key}, which is not set"
    else:
        need = f"`crewai[{_EXTRAS.get(provider, 'litellm')}]`, which is not installed"
    kept = (*_SETTINGS, "context_window_size", "service_tier")
    settings = {key: kwargs[key] for key in kept if kwargs.get(key) is not None}
    model = rest if native and rest and "provider" not in kwargs else name
    stand_in = StandInLLM(model=model, provider=provider, **settings)
    stand_in.is_litellm = not native
    object.__setattr__(stand_in, "response_format", kwargs.get("response_format"))  # Some versions have no such field.
    attempt.stand_in(
        f"model {name}", f"The model {name} needs {need}, so a stand-in took its place. {stand_in.assumptions()}"
    )
    return stand_in


def adapt_llm_argument(attempt: Attempt, value: Any) -> Any:
    """Convert an `llm=` value that is a LangChain model or a stand-in to a CrewAI model. Leave others as they are."""
    if isinstance(value, StandIn):
        class_name = next((part for part in reversed(value._name.split(".")) if part[:1].isupper()), "")
        settings = dict(value._kwargs)
        if value._args and isinstance(value._args[0], str):
            settings.setdefault("model", value._args[0])
        if not value._name.startswith("langchain") and "model" not in settings:
            return _stand_in_for_unnamed_model(attempt, value)
    elif isinstance(value, StandInBase | StandInText):
        return _stand_in_for_unnamed_model(attempt, value if isinstance(value, StandInText) else type(value).__name__)
    elif not isinstance(value, compat.BASE_LLM.get()) and any(
        kind.__module__.startswith("langchain") for kind in type(value).__mro__
    ):
        class_name, settings = type(value).__name__, dict(vars(value))
    else:
        return value
    return _from_langchain(attempt, class_name, settings)


def _from_langchain(attempt: Attempt, class_name: str, given: dict[str, Any]) -> Any:
    """Build the CrewAI model that matches a LangChain model's class name and settings, and add a note."""
    given = {key: _unwrap_secret(value) for key, value in given.items() if not isinstance(value, StandIn | StandInText)}
    names = ("model", "model_name", "model_id", "repo_id", "azure_deployment", "deployment_name")
    model = next((given[key] for key in names if isinstance(given.get(key), str)), None)
    provider = next((ours for word, ours in _LANGCHAIN_PROVIDERS.items() if word in class_name.lower()), "openai")
    if model is None:
        model = _default_model_name() if provider == "openai" else "default"
    model = model.removeprefix(f"{provider}/").removeprefix("models/")
    attempt.note(
        f"A LangChain model ({class_name or 'a chat model'}) as `llm` is an old spelling. "
        f'Write `llm=LLM(model="{provider}/{model}")`, with `from crewai import LLM`.'
    )
    given.setdefault("base_url", given.get("openai_api_base"))
    given.setdefault("api_key", given.get(f"{provider}_api_key"))
    settings = {key: given[key] for key in _SETTINGS if given.get(key) is not None}
    return (
        LLM(model=model, provider="openai", **settings)
        if provider == "openai" and not crewai_is(versions.LITELLM_ONLY)
        else LLM(f"{provider}/{model}", **settings)
    )


def _unwrap_secret(value: Any) -> Any:
    """Return the text inside a pydantic `SecretStr`, or any other value as it is."""
    return value.get_secret_value() if hasattr(value, "get_secret_value") else value


def missing_key_names(crew: Crew) -> list[str]:
    """Return the names of the environment variables that hold the API keys which the crew's models lack."""
    models: list[Any] = [getattr(agent, "llm", None) for agent in crew.agents]
    native = [model for model in models if type(model).__module__.startswith("crewai.")]
    compatible = compat.COMPATIBLE_PROVIDERS.get({})
    keys = {provider: f"{provider.upper()}_API_KEY" for provider in _NEED_A_KEY}
    keys |= {provider: config.api_key_env for provider, config in compatible.items() if config.api_key_required}
    return [keys[model.provider] for model in native if not model.api_key and getattr(model, "provider", "") in keys]
