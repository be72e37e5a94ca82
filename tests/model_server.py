"""A scripted OpenAI-compatible endpoint on loopback."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


@dataclass
class Raw:
    """Sent as it is. With `hangs` the connection then stays open and silent."""

    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})
    hangs: bool = False
    queues: float = 0
    """Seconds of keep-alive comments before the body."""


def events(*deltas, finish="stop", usage=USAGE):
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
    lines = [json.dumps(chunk, ensure_ascii=False) for chunk in chunks]
    return "".join(f"data: {line}\n\n" for line in (*lines, "[DONE]")).encode()


def says(text, **options):
    return Raw(events({"content": text[:3]}, {"content": text[3:]}, **options))


def calls(*pairs, text=None):
    """Each pair is a tool's name and its arguments, as a dict or as text. They arrive in pieces."""
    deltas = [{"content": text}]
    for index, (name, arguments) in enumerate(pairs):
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        deltas.append({"tool_calls": [{"index": index, "id": f"c{index}", "function": {"name": name}}]})
        deltas += (
            {"tool_calls": [{"index": index, "function": {"arguments": part}}]} for part in (written[:4], written[4:])
        )
    return Raw(events(*deltas, finish="tool_calls"))


def fails(status, message="No.", **headers):
    return Raw(json.dumps({"error": {"message": message}}).encode(), status, {"Retry-After": "0", **headers})


class ModelServer(ThreadingHTTPServer):
    """Answers with `script` in order, and after that with `policy(request)`. A str stands for `says`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.headers = [], [], []
        self.policy = lambda request: fails(400, "The script has run out.")
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.headers.append(dict(self.headers))
        reply = server.script.pop(0) if server.script else server.policy(request)
        reply = says(reply) if isinstance(reply, str) else reply
        with contextlib.suppress(OSError):
            self.send_response(reply.status if self.path == "/v1/chat/completions" else 404)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            until = time.monotonic() + reply.queues
            while time.monotonic() < until:
                self.wfile.write(b": keep-alive\n\n")
                time.sleep(0.1)
            self.wfile.write(reply.body)
            self.wfile.flush()
        if reply.hangs:
            server.closing.wait()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def model_server():
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
