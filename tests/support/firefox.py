"""The system's Firefox, driven over WebDriver BiDi: Playwright needs a build of its own."""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import closing, contextmanager

import pytest
import websocket

PATIENCE = 60
# Firefox's own traffic goes to a proxy on loopback where nothing listens.
_OFFLINE = {"type": 1, "http": "127.0.0.1", "http_port": 9, "ssl": "127.0.0.1", "ssl_port": 9}


@contextmanager
def firefox(profile):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This test needs Firefox on the PATH.")
    profile.mkdir()
    settings = (f'user_pref("network.proxy.{name}", {json.dumps(value)});\n' for name, value in _OFFLINE.items())
    (profile / "user.js").write_text("".join(settings))
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    environment = {**os.environ, "HOME": str(profile)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://[\d.:]+", line)))
            with closing(websocket.create_connection(f"{address}/session", PATIENCE, suppress_origin=True)) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


class Tab:
    def __init__(self, socket):
        self._socket, self._ids, self.errors = socket, itertools.count(1), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.getTree")["contexts"][0]["context"]

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": (number := next(self._ids)), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, file):
        self.send("browsingContext.navigate", context=self.context, url=file.as_uri(), wait="complete")

    def wait_for(self, expression):
        """Its value, once that is true."""
        deadline, target = time.monotonic() + PATIENCE, {"context": self.context}
        while time.monotonic() < deadline:
            reply = self.send("script.evaluate", expression=expression, target=target, awaitPromise=True)
            if value := reply.get("result", {}).get("value"):
                return value
            time.sleep(0.1)
        raise AssertionError(f"Never true: {expression}, after {self.errors}")

    def type(self, keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send(
            "input.performActions", context=self.context, actions=[{"type": "key", "id": "k", "actions": presses}]
        )

    def click(self, selector):
        """Scroll to an element, and click its middle."""
        middle = """(() => {{
            const element = document.querySelector({0!r});
            element.scrollIntoView({{ block: "center" }});
            const {{ x, y, width, height }} = element.getBoundingClientRect();
            return JSON.stringify({{ x: Math.round(x + width / 2), y: Math.round(y + height / 2) }});
        }})()"""
        place = json.loads(self.wait_for(middle.format(selector)))
        steps = [
            {"type": "pointerMove", **place},
            *({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")),
        ]
        self.send(
            "input.performActions", context=self.context, actions=[{"type": "pointer", "id": "p", "actions": steps}]
        )
