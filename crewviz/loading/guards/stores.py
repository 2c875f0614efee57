"""Keeps a load away from embedders and from the user's memory, knowledge and replay stores.

CrewAI opens them, and embeds a crew's knowledge, as soon as a crew is constructed. Here that work is put off until a
real run first needs it, so a crew whose keys are present can still be recorded.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from crewviz.engine import compat
from crewviz.engine.crews import storage_folder
from crewviz.loading.attempt import Attempt, current_attempt

_REPLAYED = ("get_or_create_collection", "add_documents")
_MEMORY_CALLS = ("remember", "remember_many", "recall", "extract_memories", "forget", "update", "reset", "reset_all")
_STAND_IN_VECTOR = [1.0] + [0.0] * 7


class Deferred:
    """A proxy for a store or an embedder, which builds the real one on its first use outside a load."""

    def __init__(self, label: str, build: Callable[[], Any]) -> None:
        self._label, self._build = label, build
        self._waiting: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        self._built: Any = None
        self._lock = threading.Lock()

    def _real(self) -> Any:
        """Return the real store or embedder. The first call builds it, and repeats the writes that were put off."""
        with self._lock:
            if self._built is None:
                real = self._build()
                for method, args, kwargs in self._waiting:
                    getattr(real, method)(*args, **kwargs)
                self._built = real
            return self._built

    def __getattr__(self, name: str) -> Any:
        # Looking for a private detail, as `copy` and a rehearsal do, is no reason to open a store.
        if name.startswith("__") or (name.startswith("_") and self._built is None):
            raise AttributeError(name)
        attempt = current_attempt()
        if attempt is None:
            return getattr(self._real(), name)

        def while_loading(*args: Any, **kwargs: Any) -> list[Any]:
            if name in _REPLAYED:
                self._waiting.append((name, args, kwargs))
            else:
                attempt.note(f"A call to {self._label} at {attempt.where()} was skipped: loading leaves stores alone.")
            return []

        return while_loading

    def __call__(self, input: list[str]) -> Any:
        """Embed the texts, or return stand-in vectors during a load."""
        attempt = current_attempt()
        if attempt is None:
            return self._real()(input)
        attempt.stand_in("an embedder", f"The embedder called at {attempt.where()} was stood in for.")
        return [list(_STAND_IN_VECTOR) for _ in input]

    def __deepcopy__(self, memo: object) -> Deferred:
        return self


class DeferredMemoryStore(Deferred):
    """A deferred memory store that knows its folder, by which a rehearsal tells which memories share records."""

    def __init__(self, label: str, spec: str) -> None:
        super().__init__(label, lambda: compat.MEMORY_STORE.of(compat.MEMORY.get()(storage=spec)))
        home = os.environ.get("CREWAI_STORAGE_DIR") or storage_folder()
        setattr(self, compat.STORE_FOLDER.attribute, Path(home, "memory") if spec == "lancedb" else Path(spec))


def defer_stores(attempt: Attempt, *, in_steps: bool = False) -> None:
    """Patch CrewAI so that embedders and stores are not opened until a real run uses them.

    Calls to memory are skipped too, except `in_steps` of a Flow, for which the rehearsal has a store.
    """
    for builder in compat.BUILD_EMBEDDER:
        attempt.intercept(builder, partial(_defer, "the embedder"))
    attempt.intercept(compat.OPEN_REPLAY_STORE, partial(_defer, "the replay store"))
    attempt.intercept(compat.OPEN_MEMORY_STORE, _defer_memory_store, subclasses=True)
    for name in _MEMORY_CALLS if compat.MEMORY and not in_steps else ():
        attempt.intercept((compat.MEMORY.get(), name), partial(_skip_memory_call, name))
    for call in compat.OLD_STORE_CALLS:
        attempt.intercept(call, _skip_old_store_call)


def _defer_memory_store(attempt: Attempt, set_up: Callable[..., None], memory: Any, /, *args: Any) -> None:
    """Set up a `Memory` with a deferred store, in place of the one that its `storage` names."""
    fields = vars(memory)
    if isinstance(spec := fields["storage"], str):
        fields["storage"] = DeferredMemoryStore("the memory store", spec)
    set_up(memory, *args)
    fields["storage"] = spec


def _skip_old_store_call(attempt: Attempt, /, *args: Any, **kwargs: Any) -> None:
    """Add a note in place of a call that opens or writes a store on an older CrewAI."""
    attempt.stand_in("the stores of memory and knowledge", "The stores of memory and knowledge were not opened.")


def _defer(label: str, attempt: Attempt, build: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Deferred:
    """Return a `Deferred` that will make this call to `build` later."""
    return Deferred(label, partial(build, *args, **kwargs))


def _skip_memory_call(method: str, attempt: Attempt, /, *args: Any, **kwargs: Any) -> list[Any]:
    """Add a note in place of a call to a method of `Memory`, and return no records."""
    call = f"`Memory.{method}` at {attempt.where()}"
    sentence = f"{call} was skipped: loading leaves stores alone."
    if method.startswith(("remember", "recall")):
        attempt.stand_in(call, sentence)  # What the crew remembers now differs from what the script intends.
    else:
        attempt.note(sentence)
    return []


def deferred_knowledge_storage(attempt: Attempt, build: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    """Build a knowledge store whose client is opened, and whose sources are embedded, only in a real run."""
    embedder = kwargs.get("embedder")
    storage = build(**{**kwargs, "embedder": None})
    storage.embedder = embedder
    client = Deferred("the knowledge store", lambda: compat.OPEN_KNOWLEDGE_CLIENT.of(build(embedder=embedder))())
    compat.KNOWLEDGE_CLIENT.set(storage, client)
    if _lacks_openai_key(embedder):
        attempt.stand_in(
            "the knowledge embedder",
            "The knowledge sources were not embedded: the embedder needs OPENAI_API_KEY, and was stood in for.",
        )
    else:
        attempt.note("The knowledge sources were not embedded while loading. A real run embeds them at its start.")
    return storage


def _lacks_openai_key(embedder: Any) -> bool:
    """Return whether the embedder is OpenAI's, and has no key in its settings or the environment."""
    spec = embedder or {"provider": "openai"}
    if not isinstance(spec, dict) or spec.get("provider") != "openai":
        return False
    names = ("OPENAI_API_KEY", "EMBEDDINGS_OPENAI_API_KEY")
    return not ((spec.get("config") or {}).get("api_key") or any(os.environ.get(name) for name in names))
