"""The one server that every tool calls. It counts what they use, in front of `lorimer serve`."""

from __future__ import annotations

import json
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from rig.product import BenchError
from rig.scripted import Messages

# The names by which a tool asks for an answer, or for an edit, which may be longer.
TASK, EDIT = "task", "edit"


def _post(url: str, body: dict[str, Any]) -> tuple[int, bytes]:
    request = Request(
        f"{url}/chat/completions", json.dumps(body).encode(), {"content-type": "application/json"}
    )
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return 200, response.read()
    except HTTPError as error:
        return error.code, error.read()


@dataclass
class Usage:
    """What a tool's search took. Calls about held-out tasks are no part of it."""

    calls: int = 0
    tokens: int = 0
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0.0


class Meter(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, backends: dict[str, str], held_out: set[str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.backends, self.held_out = backends, held_out
        self.usage, self.lock = Usage(), threading.Lock()
        self.tested: dict[str, bytes] = {}

    def forward(self, model: str, messages: Messages) -> tuple[int, bytes]:
        key = json.dumps([(it["role"], it["content"]) for it in messages])
        if key in self.tested:
            return 200, self.tested[key]
        status, body = _post(self.backends[model], {"model": model, "messages": messages})
        asked = (line for it in messages if it["role"] == "user" for line in str(it["content"]).splitlines())
        if status == 200 and not self.held_out.isdisjoint(asked):
            self.tested[key] = body
        elif status == 200:
            with self.lock:
                self.usage.calls += 1
                self.usage.tokens += json.loads(body)["usage"]["total_tokens"]
                self.usage.seconds = time.monotonic() - self.usage.began
        return status, body

    def ask(self, model: str, messages: Messages) -> str:
        status, body = self.forward(model, messages)
        if status != 200:
            raise BenchError(f"The model's server answered {status}: {body.decode()}")
        return str(json.loads(body)["choices"][0]["message"]["content"])


class _Handler(BaseHTTPRequestHandler):
    server: Meter

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, body = self.server.forward(request["model"], request["messages"])
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def backend(lorimer: Path, folder: Path, model_table: str) -> Iterator[str]:
    """Serves a model bare: with no prompt of its own, and no reply from the record. Yields its base URL."""
    (folder / "harness").mkdir(parents=True)
    (folder / "harness" / "system.md").touch()
    (folder / "lorimer.toml").write_text(f"[models.main]\n{model_table}")
    log = folder / "log"
    command = [str(lorimer), "serve", "--port", "0", "--no-replay", "--jobs", "16"]
    with log.open("w") as file, subprocess.Popen(command, cwd=folder, stdout=file, stderr=file) as server:
        try:
            while not (found := re.search(r"Serving at (\S+) until", log.read_text())):
                if server.poll() is not None:
                    raise BenchError(f"The model's server did not start: {log.read_text()}")
                time.sleep(0.1)
            # The first call loads the model, which no tool should be timed for.
            _post(found[1], {"model": TASK, "messages": [{"role": "user", "content": "Say hello."}]})
            yield found[1]
        finally:
            server.kill()


@contextmanager
def metering(backends: dict[str, str], held_out: set[str]) -> Iterator[Meter]:
    with Meter(backends, held_out) as meter:
        threading.Thread(target=meter.serve_forever, daemon=True).start()
        yield meter
        meter.shutdown()
