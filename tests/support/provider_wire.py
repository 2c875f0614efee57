"""A loopback server that speaks every provider's protocol, for their real clients. Its log is the truth."""

import importlib.util
import json
import os
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from unittest import mock
from urllib.parse import unquote

from crewai import LLM

from crewviz.model.calls import Usage
from tests.support import provider_replies
from tests.support.wire import Refusal


class Route(NamedTuple):
    model: str
    protocol: str
    package: str = "openai"
    options: dict = {}  # noqa: RUF012

    @property
    def is_installed(self):
        with suppress(ModuleNotFoundError):
            return importlib.util.find_spec(self.package) is not None
        return False


_LITELLM = {"is_litellm": True}
_CLAUDE_ON_BEDROCK = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ROUTES = {
    "chat": Route("openai/gpt-4o-mini", "chat"),
    "responses": Route("openai/gpt-4o-mini", "responses", options={"api": "responses"}),
    "anthropic": Route("anthropic/claude-sonnet-4-5", "anthropic", "anthropic"),
    # This one gets an output model as a forced tool.
    "anthropic-3": Route("anthropic/claude-3-haiku-20240307", "anthropic", "anthropic"),
    "gemini": Route("gemini/gemini-2.5-pro", "gemini", "google.genai"),
    "bedrock": Route(_CLAUDE_ON_BEDROCK, "bedrock", "boto3"),
    "ollama": Route("ollama/llama3.1", "chat"),
    "litellm-groq": Route("groq/openai/gpt-oss-20b", "chat", "litellm"),
    "litellm-unlisted": Route("together_ai/acme/unlisted", "chat", "litellm"),
    "litellm-claude": Route("anthropic/claude-sonnet-4-5", "anthropic", "litellm", _LITELLM),
    "litellm-gemini": Route("gemini/gemini-2.5-pro", "gemini", "litellm", _LITELLM),
    "litellm-bedrock": Route(_CLAUDE_ON_BEDROCK, "bedrock", "litellm", _LITELLM),
    "litellm-ollama": Route("ollama/llama3.1", "ollama_generate", "litellm", _LITELLM),
    "litellm-ollama-chat": Route("ollama_chat/llama3.1", "ollama_chat", "litellm", _LITELLM),
}
KEYS = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "TOGETHERAI_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
)
_PROTOCOLS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    "generatecontent": "gemini",
    "/converse": "bedrock",
    "/converse-stream": "bedrock",
    "/decisions": "decisions",
    "/api/chat": "ollama_chat",
    "/api/generate": "ollama_generate",
}


class ProviderWire:
    """Use it as a context manager, which points every client's default address at it and sets made-up keys.

    `answer` is a function of the request body that returns text or a `wire.tool_call`. Text that answers a request
    for an output model goes back as that protocol wants it. `usage` is a function of the body that returns a `Usage`.
    """

    def __init__(self):
        self.requests = []
        self.protocols = []
        self.usages = []
        """What was reported for each request, as a `Usage`. `raw_usages` has the same in the protocol's own form."""
        self.raw_usages = []
        self.other_paths = []
        """Requests that are no model call, such as for a count of tokens."""
        self.answer = lambda request: "An answer."
        self.usage = lambda request: Usage(1000 + len(self.requests), 50 + len(self.requests))
        self.refusals = 0
        """How many requests got an HTTP error, because `answer` raised a `wire.Refusal`. They are not in `requests`."""
        self.embedded = []
        """The model and the reported tokens of each embedding request."""
        self.reasons_beside = False
        self.service_tier = None
        """The tier that OpenAI's replies name, if not the request's."""
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.wire = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        bare = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE", "OLLAMA_HOST")
        bare += ("OLLAMA_API_BASE", "AWS_ENDPOINT_URL", "AWS_BEDROCK_RUNTIME_ENDPOINT")
        versioned = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "GROQ_API_BASE", "TOGETHER_AI_API_BASE")
        self._variables = mock.patch.dict(
            os.environ,
            **dict.fromkeys(bare, self.url),
            **dict.fromkeys(versioned, f"{self.url}/v1"),
            **dict.fromkeys(KEYS, "test-key"),
            AWS_EC2_METADATA_DISABLED="true",
            AWS_DEFAULT_REGION="us-east-1",
            LITELLM_LOCAL_MODEL_COST_MAP="True",
        )
        self._variables.start()
        self._loopback_only = _loopback_only()
        self._loopback_only.start()
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        self._loopback_only.stop()
        self._variables.stop()

    def llm(self, route, model=None, **options):
        """A real client on one of `ROUTES`. `model` is written with its provider, as in `openai/gpt-5.4`."""
        return LLM(model=model or ROUTES[route].model, **{**ROUTES[route].options, **options})

    @contextmanager
    def without_keys(self):
        with mock.patch.dict(os.environ):
            for name in KEYS:
                del os.environ[name]
            yield

    def reply_to(self, protocol, request, streams):
        answer = self.answer(request)
        with self._lock:
            self.requests.append(request)
            self.protocols.append(protocol)
            self.usages.append(usage := self.usage(request))
            self.raw_usages.append(raw := provider_replies.usage_in(protocol, usage))
            number = len(self.requests)
        if self.reasons_beside and protocol == "chat":
            raw = provider_replies.with_reasoning_beside(raw)
        served = {**request, "service_tier": self.service_tier} if self.service_tier else request
        return provider_replies.reply(protocol, served, answer, raw, number, streams)

    def embed(self, request):
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        self.embedded.append((request["model"], tokens := 50_000 + sum(map(len, texts))))
        vectors = [[1.0, *(len(text) % 7 / 10 for _ in range(request.get("dimensions", 1536) - 1))] for text in texts]
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return {"object": "list", "data": data, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        wire, path = self.server.wire, unquote(self.path).partition("?")[0].lower()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocol = next((name for ending, name in _PROTOCOLS.items() if path.endswith(ending)), None)
        status = 200
        if path.endswith("/embeddings"):
            content_type, body = "application/json", json.dumps(wire.embed(request)).encode()
        elif protocol is None:
            wire.other_paths.append(path)
            counts = dict.fromkeys(("input_tokens", "inputTokens", "totalTokens"), len(json.dumps(request)) // 4)
            content_type, body = "application/json", json.dumps(counts).encode()
        else:
            try:
                content_type, body = wire.reply_to(protocol, request, bool(request.get("stream")) or "stream" in path)
            except Refusal as refusal:
                wire.refusals += 1
                error = {"error": {"message": refusal.message, "code": refusal.status}, "message": refusal.message}
                status, content_type, body = refusal.status, "application/json", json.dumps(error).encode()
        self.send_response(status)
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def _loopback_only():
    """Refuses any address that a client still has of its own, before it is looked up."""
    look_up = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise OSError(f"The tests reach only their own server, not {host!r}.")
        return look_up(host, *args, **kwargs)

    return mock.patch.object(socket, "getaddrinfo", guarded)
