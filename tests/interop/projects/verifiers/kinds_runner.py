"""Plays each kind's script through verifiers' own `evaluate`, against a chat endpoint on the loopback.

Usage: kinds_runner.py SCRIPTS, which maps a kind to its assistant messages.
"""

import asyncio
import inspect
import json
import os
import sys
import threading
from http.server import ThreadingHTTPServer

import verifiers as vf
from kinds import load_environment
from openai import AsyncOpenAI
from own_runner import Model, replies, requests

server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ["SCRIPT_KEY"] = "none"
url, played = f"http://127.0.0.1:{server.server_port}/v1", {}
for kind, script in json.loads(sys.argv[1]).items():
    replies[:] = script
    if hasattr(vf, "Client"):
        client = vf.ClientConfig(api_base_url=url, api_key_var="SCRIPT_KEY", max_retries=0)
    else:
        client = AsyncOpenAI(base_url=url, api_key="none", max_retries=0)
    results = load_environment(kind).evaluate(client, "script", num_examples=1)
    results = dict(asyncio.run(results) if inspect.isawaitable(results) else results)
    assert not replies
    played[kind] = {
        "reward": results["outputs"][0]["reward"] if "outputs" in results else results["reward"][0],
        "seen": [each["content"] for each in requests[-1]["messages"] if each["role"] != "assistant"],
    }
print(json.dumps(played))
