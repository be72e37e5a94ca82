"""No client plays in another's episode, and a request that did not come whole does nothing."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import mcp
import pytest
from mcp.shared.exceptions import MCPError

from tests.serving import serving
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

SOURCE = """
from workbench import Environment, check, tool

class Labelled(list):
    pass

class Sum(Environment):
    def reset(self):
        self.total = 0
        return "Reach 5."

    @tool
    def add(self, n: int):
        self.total += n
        return self.total

    @tool
    def look(self):
        seen = Labelled([1])
        seen.answer = 5
        return seen

    @check
    def five(self):
        return self.total == 5
"""
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
ADD = {"tool_name": "add", "arguments": {"n": 5}}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apart")
    (folder / "adding.py").write_text(SOURCE)
    return folder


@pytest.fixture(scope="module")
def urls(folder):
    with contextlib.ExitStack() as stack:
        yield {
            each: stack.enter_context(serving(folder, "adding.py", "--as", each)).removesuffix("/mcp")
            for each in ("mcp", "openenv", "agentenv")
        }


def recorded(folder):
    with contextlib.closing(Store(Workspace(folder).database)) as store:
        return {each.id: (each.outcome, each.step_count) for each in store.sessions()}


async def paid(client):
    return (await client.call_tool("finish", {})).meta["workbench"]["return"]


@pytest.mark.slow
@pytest.mark.parametrize("modes", [("auto", "auto"), ("auto", "legacy")])
async def test_two_mcp_clients_each_play_their_own_episodes(urls, modes):
    url = f"{urls['mcp']}/mcp"
    async with mcp.Client(url, mode=modes[0]) as busy, mcp.Client(url, mode=modes[1]) as idle:
        for _ in range(2):
            await busy.call_tool("get_task", {})
            await idle.call_tool("get_task", {})
            await busy.call_tool("add", {"n": 5})
            assert (await paid(idle), await paid(busy)) == (0, 1)


async def test_an_mcp_client_that_cannot_have_a_session_needs_a_name(urls):
    url = f"{urls['mcp']}/mcp"
    async with mcp.Client(url, mode="2026-07-28") as client:
        with pytest.raises(MCPError, match=r"\?episode=NAME"):
            await client.call_tool("add", {"n": 5})
    async with (
        mcp.Client(f"{url}?episode=a", mode="2026-07-28") as busy,
        mcp.Client(f"{url}?episode=b", mode="2026-07-28") as idle,
    ):
        await busy.call_tool("add", {"n": 5})
        assert (await paid(idle), await paid(busy)) == (0, 1)


def test_a_call_on_openenvs_mcp_route_needs_a_name(urls):
    def add(query):
        call = rpc("tools/call", name="add", arguments={"n": 5})
        return httpx.post(f"{urls['openenv']}/mcp{query}", json=call, trust_env=False).json()

    assert "?episode=NAME" in add("")["error"]["message"]
    assert [add(f"?episode={name}")["result"]["content"][0]["text"] for name in "aba"] == ["5", "5", "10"]


def test_a_client_is_sent_a_container_without_its_attributes(urls):
    reply = httpx.post(f"{urls['openenv']}/step?episode=look", json={"action": {"tool_name": "look"}}, trust_env=False)
    assert reply.json()["observation"]["result"]["data"] == [1]


def test_a_plain_http_client_cannot_play_on_after_another_s_reset(urls):
    with (
        httpx.Client(base_url=urls["openenv"], trust_env=False) as first,
        httpx.Client(base_url=urls["openenv"], trust_env=False) as second,
    ):
        first.post("/reset")
        first.post("/step", json={"action": ADD})
        assert second.post("/step", json={"action": ADD}).status_code == 409
        second.post("/reset")
        assert first.post("/step", json={"action": ADD}).status_code == 409
        assert second.post("/step", json={"action": {"tool_name": "finish"}}).json()["reward"] == 0
        first.post("/reset")
        first.post("/step", json={"action": ADD})
        assert first.post("/step", json={"action": {"tool_name": "finish"}}).json()["reward"] == 1


def test_a_client_without_cookies_may_start_again_in_the_middle_of_an_episode(urls):
    def post(path, **body):
        return httpx.post(urls["openenv"] + path, json=body, trust_env=False)

    post("/reset")
    post("/step", action=ADD)
    assert post("/reset").status_code == 200
    assert post("/step", action={"tool_name": "finish"}).json()["reward"] == 0


@pytest.mark.parametrize(
    ("protocol", "path", "message"),
    [
        ("openenv", "/reset", {"seed": 5}),
        ("openenv", "/step", {"action": ADD}),
        ("agentenv", "/agentenv", rpc("data/reset")),
        ("agentenv", "/step", {"action": "call_tool", **ADD}),
        ("mcp", "/mcp", rpc("tools/call", name="add", arguments={"n": 5})),
    ],
)
def test_a_half_sent_request_does_nothing(folder, urls, protocol, path, message):
    address, body = urlsplit(urls[protocol]), json.dumps(message)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with httpx.Client(base_url=urls[protocol], headers=headers, params={"episode": path}, trust_env=False) as client:
        if protocol == "mcp":
            session = client.post(path, json=rpc("initialize", **HELLO)).headers["mcp-session-id"]
            headers["Mcp-Session-Id"] = client.headers["Mcp-Session-Id"] = session
        head = "".join(f"{name}: {value}\r\n" for name, value in {"Host": address.netloc, **headers}.items())
        before = recorded(folder)
        for rest in (
            f"Content-Length: {len(body)}\r\n\r\n",
            f"Content-Length: {len(body)}\r\n\r\n{body[:5]}",
            f"Content-Length: {len(body) + 1}\r\n\r\n{body}",
            f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n",
        ):
            with socket.create_connection((address.hostname, address.port)) as connection:
                connection.sendall(f"POST {path}?episode={path} HTTP/1.1\r\n{head}{rest}".encode())
                client.get("/nothing")  # So the server has read what was sent before the connection ends.
        # A client's requests are played in turn, so by this reply the others have had their effect.
        assert client.post(path, json=message).status_code == 200
    after = recorded(folder)
    is_step = "add" in body
    assert [after[name] for name in after.keys() - before.keys()] == [("running", int(is_step))]


@pytest.mark.slow
def test_a_cut_last_line_on_stdio_does_nothing(tmp_path):
    (tmp_path / "adding.py").write_text(SOURCE)
    command = [sys.executable, "-m", "workbench", "serve", "adding.py", "--as", "mcp"]
    variables = {**os.environ, "WORKBENCH_DIR": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    call = rpc("tools/call", name="add", arguments={"n": 5})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables, cwd=tmp_path, **pipes) as server:
        for message in (rpc("initialize", **HELLO), call):
            print(json.dumps(message), file=server.stdin, flush=True)
            assert "result" in json.loads(server.stdout.readline())
        server.communicate(json.dumps(call)[:-1], timeout=60)
    assert list(recorded(tmp_path).values()) == [("interrupted", 1)]
