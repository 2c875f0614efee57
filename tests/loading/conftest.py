import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes a dict of files (or one script) into a folder, and returns the folder."""

    def write_files(files, folder="project"):
        root = tmp_path / folder
        for name, text in ({"main.py": files} if isinstance(files, str) else files).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return root

    return write_files


class _Provider(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply({})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        if self.path.endswith("/embeddings"):
            texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
            data = [{"object": "embedding", "index": i, "embedding": [1.0] * 1536} for i in range(len(texts))]
            return self._reply({"object": "list", "model": body["model"], "data": data})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}
        return self._reply({"id": "1", "object": "chat.completion", "model": body["model"], "choices": [choice]})

    def _reply(self, answer):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        data = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@pytest.fixture
def provider(monkeypatch):
    """A loopback server that answers chat and embedding requests, and keeps them."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Provider)
    server.requests, server.bodies = [], []
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
