"""Plays {folder: [play, …]} through the real `agent-env run`.

A server and a gateway on loopback stand in for the containers, and a script for the agent. The rest is the framework's.
"""

import functools
import json
import logging
import os
import re
import runpy
import shutil
import socket
import sys
import threading
import types
from pathlib import Path

import httpx
import uvicorn
from agent_env.bundle.parse import parse_bundle
from agent_env.cli import cli
from agent_env.env.env import DeployedEnv, Env
from agent_env.task_step.context import PromptResponse
from agent_env.task_step.task_step import TaskStep
from agentenv_protocol import ToolSession
from calls import calls_of, economise
from click.testing import CliRunner

CONFIG = '[envs]\nimpls = ["__main__:Loopback"]\n[task_steps]\nimpls = ["__main__:Scripted"]\n'
seen = []


def serve(make_app):
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    port = listener.getsockname()[1]
    server = uvicorn.Server(uvicorn.Config(make_app(port), log_level="critical", ws="none"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    return f"http://127.0.0.1:{port}"


@functools.cache
def started(source):
    sys.modules.setdefault("psycopg2", types.ModuleType("psycopg2"))  # Only a gateway with a database uses it.
    from agent_env.env.gateway import InternalMCPServer, gateway

    gateway.GATEWAY_TRAJECTORY_FILE = str(Path.home() / "trajectory.jsonl")
    gateway.Gateway._resolve_i6pn_host = staticmethod(lambda: "127.0.0.1")  # It would look up a cloud name.
    environment = runpy.run_path(str(source / "server.py"))["ExportedEnvironment"]()
    inner = serve(lambda _: environment.mcp.streamable_http_app())
    children, routes = [InternalMCPServer(name=source.name, mcp_url=f"{inner}/mcp")], {f"mcp-{source.name}": inner}
    url = serve(lambda port: gateway.Gateway("127.0.0.1", port, "env", children, None, routes)._asgi_app())
    return environment, inner, f"{url}/.well-known/agent-env.json"


class Loopback(Env):
    type, description = "loopback", "The export, on loopback."

    @classmethod
    def from_dict(cls, data):
        return cls(data["id"], data.get("version"))

    async def deploy(self, **_):
        environment, _, url = started(source)
        environment.episode = environment.mcp.episode = None  # As in a new container, which would take longer.
        seen.append(environment.mcp.settings.host)
        card = web.get(url).json()
        return DeployedEnv(env_id=self.id, env_version=self.version, environment_card_url=url, environment_card=card)


class Scripted(TaskStep):
    type, entity_refs = "scripted", ()

    @classmethod
    def from_dict(cls, data):
        return cls(**cls._base_from_dict(data))

    async def execute(self, context):
        if self.id.endswith("play"):
            async with ToolSession(mcp_url=context.deployed_envs[0].mcp_url) as session:
                for name, arguments in [("get_task", {}), *calls_of(play)]:
                    seen.append([each["text"] for each in (await session.call_tool(name, arguments)).content])
            context.prompt_responses.append(PromptResponse("play", play.get("answer", "")))
            half_send(f"{started(source)[1]}/agentenv/ext/grade")
        return context


def half_send(url):
    """If this ended the episode, the closing message would not count."""
    address = httpx.URL(url)
    with socket.create_connection((address.host, address.port)) as connection:
        connection.sendall(f"POST {address.path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 2\r\n\r\n".encode())
        web.get(address.join("/nothing"))
    web.get(address.join("/nothing"))


def played(bundle, steps):
    steps = [{"id": each["id"], "type": "scripted"} if each["type"].endswith("_agent") else each for each in steps]
    (bundle / "tasks/played.json").write_text(json.dumps(steps))
    seen.clear()
    result = CliRunner().invoke(cli, ["run", str(bundle), "--task", "played"], catch_exceptions=False)
    score = re.search(r"(?:passed|scored below 1) \(reward: ([\d.]+)\)", result.output)
    again = web.post(f"{started(source)[1]}/agentenv/ext/begin", json={"scenario": play["scenario"]}).status_code
    return {"reward": float(score[1]) if score else "error", "seen": [*seen], "output": result.output, "again": again}


economise()
web, results = httpx.Client(timeout=60), []
Path(".agentenv").mkdir()
Path(".agentenv/config.toml").write_text(CONFIG)
for folder, plays in json.load(sys.stdin).items():
    tasks = [entry.config for entry in parse_bundle(Path(folder)).entries if entry.type == "task"]
    by_scenario = {steps[1]["directives"][0]["args"]["scenario"]: steps for steps in tasks}
    [source] = Path(folder, "envs").iterdir()
    sys.path.insert(0, str(source))
    # In a container, the env's log would be apart from the command's output.
    log = logging.getLogger(next(source.glob("*/seat.py")).parent.name)
    log.propagate, log.handlers = False, [logging.StreamHandler(sys.__stderr__)]
    bundle = Path.home() / "bundles" / source.name
    shutil.copytree(Path(folder, "artifacts"), bundle / "artifacts")
    (bundle / "tasks").mkdir()
    (bundle / "envs" / source.name).mkdir(parents=True)
    (bundle / "envs" / source.name / "env.toml").write_text('type = "loopback"\n')
    results.append([])
    for play in plays:
        results[-1].append(played(bundle, by_scenario[play["scenario"]]))
print(json.dumps(results), flush=True)
os._exit(0)
