"""OpenEnv's real server on 127.0.0.1: playing it over the wire, and parity with its own client."""

import contextlib
import functools
import http.server
import json
import os
import socket
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

from tests.interop.interpreters import python_for
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.action import FINISH, Action
from workbench.model.errors import RunError
from workbench.play.replay import replay

PROJECTS = Path(__file__).parent / "projects" / "openenv"
SERVE = """
import socket, sys, uvicorn
sys.modules["gradio"] = None
{app}
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[1]))])
"""
GUARDED = """
from server.app import app as inner
async def app(scope, receive, send):
    if scope["type"] == "lifespan" or (b"authorization", b"Bearer open-sesame") in scope["headers"]:
        return await inner(scope, receive, send)
    await send({"type": "http.response.start", "status": 401})
    await send({"type": "http.response.body"})
"""
MCP = """
from fastmcp import FastMCP
server = FastMCP("adder")
@server.tool
def add(a: int, b: int) -> int:
    return a + b
app = server.http_app()
"""


@contextlib.contextmanager
def serving(project, app="from server.app import app"):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen(
            [python_for("openenv"), "-B", "-c", SERVE.format(app=app), str(listener.fileno())],
            cwd=PROJECTS / project,
            env=os.environ | NO_TELEMETRY,
            pass_fds=[listener.fileno()],
        )
    try:
        httpx.get(f"{url}/health", timeout=120, trust_env=False)
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def vault():
    with serving("vault") as url:
        yield url


@pytest.fixture(scope="module")
def shop():
    with serving("shop") as url:
        yield url


@pytest.fixture(autouse=True)
def consent(monkeypatch):
    monkeypatch.setenv("WORKBENCH_YES", "1")


def guess(code, note=""):
    return Action.call("step", {"code": code, "note": note})


def check_parity(open_target, project, url, scenario, reset, actions, messages):
    command = [python_for("openenv"), PROJECTS / "client.py", url, json.dumps(reset), json.dumps(messages)]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)
    for opened in (open_target(PROJECTS / project, python=python_for("openenv")), open_target(url)):
        with opened.begin(scenario, 0) as episode:
            episode.play(actions)
            played = [[step.observation, step.reward, step.terminated] for step in episode.recording.steps[1:]]
        assert played == expected[: len(played)]
        yield episode.recording


def test_rubric_rewards_equal_those_of_openenvs_client(open_target, vault):
    actions = [guess(1), guess(100), guess(2, "a b"), guess("x"), guess(3, "a b c"), guess(4, " "), guess(49)]
    messages = [action.calls[0].args for action in actions]
    local, remote = check_parity(open_target, "vault", vault, None, {"seed": 0}, actions, messages)
    assert [step.reward for step in local.steps[1:]] == [0.25, 0.0, 0.125, None, 0.0, None, 1.0]
    assert [step.error and step.error.kind for step in remote.steps[4:]] == ["invalid", None, "crash"]
    assert "division by zero" in remote.steps[-1].error.message


def test_tool_rewards_equal_those_of_openenvs_client(open_target, shop):
    calls = [("price", {"item": "jam"}), ("buy", {"item": "gold"}), ("sell", {}), ("buy", {}), ("buy", {"item": "jam"})]
    messages = [{"type": "call_tool", "tool_name": tool, "arguments": args} for tool, args in calls]
    actions = [Action.call(tool, args) for tool, args in calls]
    for recording in check_parity(
        open_target, "shop", shop, "test/0", {"split": "test", "index": 0}, actions, messages
    ):
        assert [step.error and step.error.kind for step in recording.steps[1:]] == [
            None, "refusal", "invalid", "invalid", None
        ]  # fmt: skip
        assert [tool.name for tool in recording.description.tools] == ["buy", "price"]
        assert (recording.description.scenario_count, recording.session.reward) == (3, 0.5)


def test_a_server_is_played_reset_and_replayed(open_target, vault, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ws_proxy"):
        monkeypatch.setenv(name, vault.replace("http", "unusable"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    opened = open_target(vault.replace("http", "ws") + "/ws")
    assert opened.description.abilities == ("state", "cancel")
    with opened.begin() as first:
        assert first.send(FINISH).truncated
        with first.reset(None, 0) as episode:
            assert [change.path for change in episode.send(guess(1)).changes] == ["/state/step_count"]
            assert len(episode.send(guess(2, "long")).observation["hint"]) > 2 << 20
            assert episode.send(guess(49)).terminated
    assert replay(opened, episode.recording).verdict == "same"


def test_a_full_server_can_be_inspected_and_says_that_it_is_full(open_target, vault):
    other = open_target(vault + "/")
    with open_target(vault).begin() as episode:
        assert other.description.tools
        with pytest.raises(RunError, match="at capacity: 1 of 1"):
            other.begin()
        assert episode.send(guess(49)).reward == 1.0
    other.begin().close()


def test_an_action_that_makes_the_server_drop_the_episode(open_target, vault):
    with open_target(vault).begin() as episode:
        episode.send(guess(1))
        step = episode.send(guess(1, "hey!"))
        assert (step.error.kind, episode.recording.steps[1].reward) == ("crash", 0.25)
        assert "rejected this action" in step.error.message
        with episode.reset(None, 0) as following:
            assert following.send(guess(49)).reward == 1.0


def test_headers_are_sent_and_a_dead_server_leaves_the_session(open_target, monkeypatch):
    monkeypatch.setenv("VAULT_WORD", "open-sesame")
    with serving("vault", GUARDED) as url:
        with pytest.raises(RunError, match="HTTP 401"):
            open_target(url).load()
        opened = open_target(url, headers={"Authorization": "Bearer ${VAULT_WORD}"})
        with opened.begin().keep(opened.store, "play") as episode:
            episode.send(guess(1))
            assert "connection to the server was lost" in episode.send(guess(1, "exit")).error.message
            with pytest.raises(RunError, match="Cannot open a WebSocket"):
                episode.reset(None, 0)
        assert (episode.recording.session.outcome, len(episode.recording.steps)) == ("env_error", 3)
        with pytest.raises(RunError, match="Cannot reach"):
            open_target(url).load()


def test_an_mcp_server_is_found_from_its_base_url(open_target):
    with serving("shop", MCP) as url:
        assert [tool.name for tool in open_target(url).description.tools] == ["add"]


def test_a_url_that_is_neither(open_target, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(RunError, match=r"not a server of a known kind.*/schema gave HTTP"):
            open_target(f"http://127.0.0.1:{server.server_port}").load()
        server.shutdown()
