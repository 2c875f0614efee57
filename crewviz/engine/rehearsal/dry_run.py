"""Lets a provider's real client build its request, and halts it at the point of sending. Capture reads it there."""

from __future__ import annotations

import inspect
import platform
import socket
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.client_taps import is_model_call
from crewviz.engine.capture.flow_log import flow_and_step_of
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.scope import Scope, enter_scope
from crewviz.engine.crew_outline import model_name
from crewviz.engine.patching.patch_registry import Layer, Patch, Target, patch_registry
from crewviz.engine.patching.wrappers import Body, around
from crewviz.engine.request import Request

_NO_KEY = "rehearsal"
_dry_run: ContextVar[Scope | None] = ContextVar("crewviz_dry_run", default=None)
_model_copies = WeakKeyDictionary[KickoffLog, dict[int, tuple[Any, Any]]]()
_patches: list[Patch] = []


class _Halt(BaseException):
    """The signal that stops a client as it is about to send.

    It is not an `Exception`, so that no client retries it or reports it to the user's callbacks.
    """


def is_dry_run() -> bool:
    """Return whether the running code is a provider's client building a request that will not be sent."""
    return _dry_run.get() is not None


def dry_run_call(scope: Scope, request: Request) -> None:
    """Have the model's real client build this request without sending it, if that client would change it.

    The client for OpenAI's chat API sends what it is handed, but for its own `response_format`. It is skipped where it
    can be, which keeps long crews quick.
    """
    llm = request.llm
    if getattr(llm, "interceptor", None):
        scope.log.note(f"The interceptor of {model_name(llm)} was not run, so any change it makes is unseen.")
    rewrites = getattr(llm, "is_litellm", False) or type(llm).__module__ in compat.REWRITING_CLIENTS
    if rewrites or request.uses_responses_api or request.answer_model is not request.response_model:
        # Formatting a message that has files could upload them.
        messages = [{**each, "files": None} if each.get("files") else each for each in request.messages]
        call, others = (
            inspect.unwrap(type(llm).call),
            {"tools": request.tools, "response_model": request.response_model},
        )
        _run_until_sending(scope, llm, lambda model_copy: call(model_copy, messages, **others))


def dry_run_conversion(scope: Scope, converter: Any) -> None:
    """Have the instructor library build a conversion's request without sending it."""
    convert, build = inspect.unwrap(compat.INSTRUCTOR_CALL.get()), type(converter)
    _run_until_sending(
        scope, converter.llm, lambda model_copy: convert(build(converter.content, converter.model, llm=model_copy))
    )


def _run_until_sending(scope: Scope, llm: Any, send: Callable[[Any], object]) -> None:
    """Call `send` with a copy of the model, and halt it where it would connect. Note it if no request was built."""
    if (call := scope.call) is None or not call.has_known_client:
        return
    patch_registry.hold(scope.log, _patches)
    model_copy, token, why = (
        _copy_model(flow_and_step_of(scope)[0] or scope.log, llm),
        _dry_run.set(scope),
        "it sent nothing",
    )
    try:
        with enter_scope(scope._replace(in_users_code=False)):
            send(model_copy)
    except _Halt as halt:
        why = str(halt)
    except Exception as error:
        why = error_text(error)
    finally:
        _dry_run.reset(token)
    if call.sent is None:
        scope.log.note(
            f"The client of {model_name(llm)} could not finish a request here ({why}), so its prompts are shown as "
            "CrewAI hands them to it."
        )
    elif getattr(model_copy, "auto_chain", False):
        call.response_id = str(uuid.uuid4())
        compat.LAST_RESPONSE.set(model_copy, call.response_id)


def _copy_model(log: KickoffLog, llm: Any) -> Any:
    """Return a copy of a model with a made-up key, which carries on from the last copy made for this log.

    The user's own object thus gains no client and no place in a chain of responses.
    """
    copies = _model_copies.setdefault(log, {})
    model_copy = object.__new__(type(llm))  # `LLM` routes and builds anew whenever it is copied.
    model_copy.__setstate__({name: copy(part) for name, part in llm.__getstate__().items()})
    model_copy.api_key = _NO_KEY
    if id(llm) in copies:
        for state in (compat.CLIENT, compat.LAST_RESPONSE):
            state.set(model_copy, state.of(copies[id(llm)][1]))
    copies[id(llm)] = llm, model_copy  # Holding the model keeps its id from being reused.
    return model_copy


def _instead_of(*targets: Target) -> Callable[[Body], Body]:
    """Return a decorator that declares a function as the replacement for these targets during a dry run."""

    def declare(body: Body) -> Body:
        _patches.extend(around(target, _dry_run.get, body, Layer.REPLACE) for target in targets)
        return body

    return declare


@_instead_of(*compat.SEND_HTTP)
def _halt_at_send(scope: Scope, send: Any, client: Any, request: Any, /, *args: Any, **kwargs: Any) -> NoReturn:
    """Halt the dry run at an HTTP request. Refuse one that only asks about the model, so that the client goes on."""
    if request.method == "GET" or request.url.path.endswith("/api/show"):
        scope.log.note(
            f"A model's client asks {request.url.host} about the model. A rehearsal does not, so the real prompts may "
            "be laid out differently."
        )
        raise OSError("crewviz: a rehearsal opens no connection")
    raise _Halt("its body has an unknown form" if is_model_call(request.url.path) else "its API is an unknown one")


@_instead_of(compat.BUILD_GEMINI_REQUEST, *compat.CALL_AWS, (socket, "getaddrinfo"), (socket.socket, "connect"))
def _halt_at_connect(scope: Scope, connect: Any, /, *args: Any, **kwargs: Any) -> NoReturn:
    """Halt the dry run where a client would open a connection."""
    raise _Halt("it needs a connection first")


@_instead_of(compat.LATE_HOOKS, compat.LITELLM_LOGGERS)
def _skip_users_code(scope: Scope, run: Any, /, *args: Any, **kwargs: Any) -> bool:
    """Skip the user's hooks and LiteLLM's loggers, and report success."""
    return True


@_instead_of((platform, "platform"))
def _skip_subprocess(scope: Scope, describe: Any, /, *args: Any, **kwargs: Any) -> str:
    """Return the system's name in place of `platform.platform()`.

    Clients ask for it to fill a header, and Python runs `uname` to answer.
    """
    return platform.system()


@_instead_of(compat.VERTEX_SIGN_IN)
def _skip_sign_in(scope: Scope, sign_in: Any, /, *args: Any, **kwargs: Any) -> tuple[str, str]:
    """Return a made-up token and project in place of signing in to Vertex AI."""
    return _NO_KEY, _NO_KEY


@_instead_of(compat.LITELLM_COMPLETION)
def _complete_with_made_up_keys(scope: Scope, complete: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call LiteLLM's `completion` with made-up keys and no cache.

    With an output model, CrewAI does not pass the model's key on.
    """
    keys = ["api_key"]
    if str(kwargs.get("model")).startswith(("bedrock", "sagemaker")):
        keys += ["aws_access_key_id", "aws_secret_access_key"]
    return complete(*args, **{**kwargs, **dict.fromkeys(keys, _NO_KEY), "caching": False})
