"""An OpenAI-compatible server on loopback. The requests that it logs are the truth about what CrewAI sends."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from crewai import LLM

from tests.support.versions import is_before


class Refusal(Exception):
    """Raise it from `Wire.answer` to reply with an HTTP error."""

    def __init__(self, status, message="refused", code=None):
        self.status, self.message, self.code = status, message, code


class DroppedStream(Exception):
    """Raise it from `Wire.answer` to hang up in the middle of a streamed reply."""


def tool_call(name, **arguments):
    """An answer that calls a tool."""
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def prompt_of(request):
    return "\n".join(str(message["content"] or "") for message in request["messages"])


def in_the_form_asked(request, answer):
    """What a real model would make of it. Older versions of CrewAI ask for tool calls and answers as marked text."""
    if not is_before("1.14.5") or "Final Answer:" not in request["messages"][0]["content"] or "tools" in request:
        return answer
    if isinstance(answer, dict):
        [call] = (each["function"] for each in answer["tool_calls"])
        return f"Thought: I need a tool.\nAction: {call['name']}\nAction Input: {call['arguments']}"
    return f"Thought: I can answer now.\nFinal Answer: {answer}"


class Wire:
    """Set `answer` to a function of the request body that returns text or a `tool_call`."""

    def __init__(self):
        self.requests = []
        self.usages = []
        self.unserved = []
        self.answer = lambda request: "An answer."
        self.reports_usage = True
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.wire = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def llm(self, model="gpt-4o-mini", **options):
        if is_before("1.0"):
            return LLM(model=f"openai/{model}", base_url=self.url, api_key="test-key", **options)
        return LLM(model=model, provider="openai", base_url=self.url, api_key="test-key", max_retries=0, **options)

    def log(self, request):
        """Each request gets its own usage figures, so that a mix-up shows."""
        with self._lock:
            number = len(self.requests) + 1
            usage = {"prompt_tokens": 1000 + number, "completion_tokens": number, "total_tokens": 1000 + 2 * number}
            self.requests.append(request)
            self.usages.append({**usage, "prompt_tokens_details": {"cached_tokens": 100 + number}})
            return self.usages[-1] if self.reports_usage else None

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        wire = self.server.wire
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/chat/completions"):
            wire.unserved.append(self.path)
            return self._send(404, json.dumps({"error": {"message": "not served"}}))
        usage = wire.log(request)
        head = {"id": "reply", "created": 0, "model": request["model"]}
        try:
            answer = in_the_form_asked(request, wire.answer(request))
        except Refusal as refusal:
            return self._send(refusal.status, json.dumps({"error": {"message": refusal.message, "code": refusal.code}}))
        except DroppedStream:
            chunk = {**head, "choices": [{"index": 0, "delta": {"role": "assistant", "content": "Half an"}}]}
            return self._send(200, f"data: {json.dumps(chunk)}\n\n", "text/event-stream", missing=1000)
        message = {"role": "assistant", **(answer if isinstance(answer, dict) else {"content": answer})}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        if not request.get("stream"):
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            return self._send(
                200, json.dumps({**head, "object": "chat.completion", "choices": choices, "usage": usage})
            )
        if "tool_calls" in message:
            message["tool_calls"] = [{"index": index, **call} for index, call in enumerate(message["tool_calls"])]
        head["object"] = "chat.completion.chunk"
        chunks = [
            {**head, "choices": [{"index": 0, "delta": message}]},
            {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {**head, "choices": [], "usage": usage},
        ]
        body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
        return self._send(200, body, "text/event-stream")

    def _send(self, status, body, content_type="application/json", missing=0):
        data = body.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data) + missing))
        with suppress(ConnectionError):  # a test may have killed the client
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass
