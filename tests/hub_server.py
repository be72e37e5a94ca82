"""A stand-in for the Hugging Face Hub on loopback."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

OLD, NEW = "a" * 40, "b" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Routes)
        self.repositories, self.main, self.requests = {}, OLD, []
        self.refusals = {}
        """The status, error code and message for `revision`, `tree` or `resolve`."""

    def stop(self):
        self.shutdown()
        self.server_close()


class Routes(BaseHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        route = re.fullmatch(r"(?:/api)?/(\w+/[^/]+/[^/]+)/(revision|tree|resolve)/([^/?]+)/?([^?]*).*", self.path)
        commits = route and self.server.repositories.get(route[1])
        if not commits:
            return self.reply(404, X_Error_Code="RepoNotFound")
        if refusal := self.server.refusals.get(route[2]):
            return self.reply(refusal[0], X_Error_Code=refusal[1], X_Error_Message=refusal[2])
        commit = self.server.main if route[3] == "main" else route[3]
        if commit not in commits:
            return self.reply(404, X_Error_Code="RevisionNotFound")
        files = {name: text.encode() for name, text in commits[commit].items()}
        digests = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if route[2] == "resolve":
            name = unquote(route[4])
            return self.reply(200, files[name], ETag=f'"{digests[name]}"', X_Repo_Commit=commit)
        listing = [{"type": "file", "path": name, "size": len(files[name]), "oid": digests[name]} for name in files]
        about = {"id": route[1].partition("/")[2], "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(200, json.dumps(listing if route[2] == "tree" else about).encode())

    do_HEAD = do_GET


@contextlib.contextmanager
def hub_server(tmp_path, monkeypatch):
    hub = Hub()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    yield hub
    hub.stop()
