import contextlib
import json
import os
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import mcp
import pytest
from starlette.datastructures import Headers
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.serving import exchange, serving
from tests.ui.conftest import piloted, screen_text
from tests.ui.conftest import until as shows
from tests.ui.play_support import playing
from tests.waiting import until
from workbench.model.errors import InputError
from workbench.play.player import Player
from workbench.serve.guard import Access
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace
from workbench.ui.app import WorkbenchApp

SAFE = """
import os, time
from workbench import Environment, check, tool, trigger

class Safe(Environment):
    scenarios = [{"id": name, "prompt": f"Reach {goal}.", "goal": goal} for name, goal in (("two", 2), ("six", 6))]

    roles = {"clerk": ["add"], "chief": "*"}
    clock_start = "2026-03-02T09:00:00Z"

    def __init__(self, role="chief"):
        self.role = role

    @trigger(after="1h")
    def closing(self):
        self.episode.end()

    def reset(self):
        self.episode.role = self.role
        self.total, self.secret = 0, "swordfish"

    @tool
    def add(self, n: int):
        print(self.secret)
        self.total += n
        return {"total": self.total}

    @tool
    def echo(self, text: str):
        return text

    @tool
    def finish(self, how: str):
        if how == "raise":
            raise ValueError(self.secret)
        if how.isdecimal():
            return time.sleep(int(how))
        return os._exit(1) if how == "exit" else "\\ud800" + os.environ.get("AGENT", "") + os.environ.get("STATE", "")

    @check
    def reached(self):
        return (self.total != 13 or {}[self.secret]) and self.total == self.scenario["goal"], self.secret
"""
AGENT, STATE = "agent-token-0123456789", "state-token-0123456789"
BEARER = {"Authorization": f"Bearer {AGENT}"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    (folder / "safe.py").write_text(SAFE)
    return folder


@pytest.fixture(scope="module")
def store(folder):
    with contextlib.closing(Store(Workspace(folder).database)) as store:
        yield store


@pytest.fixture(scope="module")
def url(folder):
    flags = ("--token-variable", "AGENT", "--state-token-variable", "STATE", "--max-request", 2000)
    with serving(folder, "safe.py", "--as", "openenv", *flags, AGENT=AGENT, STATE=STATE) as url:
        yield url


def socket_to(url, headers=BEARER, **options):
    return connect(url.replace("http", "ws") + "/ws", additional_headers=headers, proxy=None, **options)


def step(socket, tool, **arguments):
    return exchange(socket, "step", tool_name=tool, arguments=arguments)


@pytest.mark.slow
def test_clients_at_once_keep_their_own_state_and_one_crash_spares_the_rest(url, store):
    def client(number):
        with socket_to(url) as socket:
            session = exchange(socket, "reset", scenario="six", seed=number)["metadata"]["session"]
            if number == 0:
                return session, step(socket, "finish", how="exit")["code"]
            totals = [step(socket, "add", n=number)["observation"]["result"]["data"]["total"] for _ in range(3)]
            assert totals == [number, 2 * number, 3 * number]
            return session, step(socket, "workbench_finish")["reward"]

    with ThreadPoolExecutor(6) as pool:
        sessions, endings = zip(*pool.map(client, range(6)), strict=True)
    assert endings == ("EXECUTION_ERROR", 0, 1, 0, 0, 0)
    stored = [(each.origin, each.outcome, each.step_count) for each in map(store.session, sessions)]
    assert stored == [("serve", "env_error", 1), *[("serve", "graded", 4)] * 5]


@pytest.mark.slow
def test_messages_that_fill_the_workers_pipes_both_ways_are_all_answered(folder):
    def client(number):
        with socket_to(url) as socket:
            exchange(socket, "reset")
            together.wait(60)
            text = str(number) * 200_000
            return all(step(socket, "echo", text=text)["observation"]["result"]["data"] == text for _ in range(5))

    together = threading.Barrier(8)
    with serving(folder, "safe.py", "--as", "openenv") as url, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(client, range(8)))


@pytest.mark.slow
def test_stopping_in_the_middle_of_steps_marks_them_and_prints_no_traceback(tmp_path):
    (tmp_path / "safe.py").write_text(SAFE)
    with contextlib.ExitStack() as connections, serving(tmp_path, "safe.py", "--as", "openenv") as url:
        for _ in range(2):
            exchange(socket := connections.enter_context(socket_to(url)), "reset")
            socket.send(json.dumps({"type": "step", "data": {"tool_name": "finish", "arguments": {"how": "600"}}}))
        assert httpx.get(f"{url}/health", trust_env=False).is_success
    with contextlib.closing(sqlite3.connect(Workspace(tmp_path).database)) as database:
        assert database.execute("SELECT outcome FROM sessions").fetchall() == [("interrupted",)] * 2
    assert "Traceback" not in next(tmp_path.glob("serve-*.log")).read_text()


@pytest.mark.slow
def test_a_silent_connection_is_closed_but_not_while_its_step_runs(folder, store):
    with serving(folder, "safe.py", "--as", "openenv", "--idle", 3) as url, socket_to(url) as socket:
        session = exchange(socket, "reset")["metadata"]["session"]
        assert step(socket, "finish", how="4")["done"] is False
        assert json.loads(socket.recv(60))["data"]["code"] == "SESSION_ERROR"
        until(lambda: store.session(session).outcome == "interrupted")


@pytest.mark.slow
def test_a_step_that_hangs_times_out_and_holds_up_no_other(folder, store):
    with (
        serving(folder, "safe.py", "--as", "openenv", "--timeout", 5) as url,
        socket_to(url) as stuck,
        socket_to(url) as other,
    ):
        sessions = [exchange(each, "reset")["metadata"]["session"] for each in (stuck, other)]
        stuck.send(json.dumps({"type": "step", "data": {"tool_name": "finish", "arguments": {"how": "600"}}}))
        step(other, "add", n=1)
        assert json.loads(stuck.recv(60))["data"]["code"] == "EXECUTION_ERROR"
        assert step(other, "add", n=1)["observation"]["result"]["data"] == {"total": 2}
        assert [store.session(each).outcome for each in sessions] == ["timeout", "running"]


def test_nothing_hidden_reaches_the_agent_and_an_unknown_reward_is_not_zero(url):
    with socket_to(url) as socket:
        replies = [exchange(socket, "reset"), step(socket, "finish", how="look"), step(socket, "finish", how="raise")]
        replies += [exchange(socket, "reset", index=1), step(socket, "add", n=13), exchange(socket, "state")]
        replies.append(exchange(socket, "step", turn={"op": "set", "args": {"path": "/total", "value": 6}}))
        replies += [step(socket, "say", text="Done."), step(socket, "add", n=1)]
    assert (replies[3]["observation"], replies[6]["code"]) == ({"prompt": "Reach 6."}, "VALIDATION_ERROR")
    assert (replies[7]["reward"], replies[7]["metadata"]["outcome"]) == (None, "grader_error")
    assert (replies[8]["reward"], replies[8]["done"]) == (None, True)
    for path in ("/metadata", "/schema", "/state", "/openapi.json"):
        replies.append(httpx.get(url + path, headers=BEARER, trust_env=False).raise_for_status().json())
    assert not any(word in json.dumps(replies) for word in ("swordfish", "reached", "safe.py", "goal", "token"))
    with socket_to(url, BEARER | {"Workbench-State-Token": STATE}) as socket:
        assert exchange(socket, "state")["state"]["secret"] == "swordfish"


def test_bad_messages_get_an_error_and_play_goes_on(url):
    with socket_to(url) as socket:
        for text in ("{", "[]", '{"type": "x"}', '{"type": "step", "data": 3}', '{"type": "step"}'):
            socket.send(text)
            assert json.loads(socket.recv())["type"] == "error"
        assert "Did you mean 'six'?" in exchange(socket, "reset", scenario="sixx")["message"]
        assert exchange(socket, "reset", seed="1")["code"] == "VALIDATION_ERROR"
        assert step(socket, "ad", n=1)["observation"]["error"]["error_type"] == "invalid_args"
        with pytest.raises(ConnectionClosed):
            step(socket, "say", text="x" * 3000)


def test_the_guard_checks_token_host_origin_and_size(url):
    def status(headers, content=b"{}"):
        return httpx.post(url + "/reset", headers=headers, content=content, trust_env=False).status_code

    refused = [{}, {"Authorization": f"Bearer {STATE}"}, BEARER | {"Host": "a.test"}, BEARER | {"Origin": "null"}]
    assert list(map(status, [BEARER, *refused])) == [200, 401, 401, 421, 403]
    assert status(BEARER, iter([b" " * 1500] * 2)) == 413
    for headers, origin in (({}, None), (BEARER, "http://a.test")):
        with pytest.raises(InvalidStatus):
            socket_to(url, headers, origin=origin)


def test_other_addresses_need_a_token_and_names_must_be_listed():
    with pytest.raises(InputError, match="needs a token"):
        Access("192.0.2.1")
    access = Access("192.0.2.1", AGENT, allowed_hosts=("lab.test",))
    hosts = ("192.0.2.1:80", "LAB.test", "[::1]:80", "other.test", "[")
    assert [access.objection(Headers(BEARER | {"Host": host})) is None for host in hosts] == [True] * 3 + [False] * 2


@pytest.mark.slow
def test_agentenv_keeps_roles_apart_and_results_past_the_limits_on_episodes_and_idle_time(folder, store):
    with (
        serving(folder, "safe.py", "--as", "agentenv", "--arg", "role=clerk", "--max-episodes", 1, "--idle", 5) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):

        def call(name, tool, role="default", **arguments):
            body = {"action": "call_tool", "tool_name": tool, "arguments": arguments}
            return client.post(f"/step?episode={name}", json=body, headers={"AgentEnv-Role": role})

        def data(name, method, **params):
            body = {"jsonrpc": "2.0", "id": 1, "method": f"data/{method}", "params": params}
            return client.post(f"/agentenv?episode={name}", json=body).json()["result"]

        assert [call("a", "finish", role, how="").json()["isError"] for role in ("chief", "cli")] == [False, True]
        assert (call("b", "add", n=1).status_code, client.get("/triggers/state?episode=a").status_code) == (503, 403)
        call("a", "add", n=2), call("a", "workbench_finish")
        assert call("a", "get_task").json()["isError"]

        call("b", "add", n=13)
        late = client.put("/clock/set-time?episode=b", json={"virtual_time": "2026-03-02T11:00:00Z"})
        assert (late.status_code, "swordfish" in late.text) == (200, False)
        assert data("b", "get")["parts"][0]["data"]["outcome"] == "grader_error"
        assert data("a", "get")["parts"][0]["data"] == {"done": True, "outcome": "graded", "reward": 1}

        client.post("/tools/disable?episode=c", json={"role": "cli", "tools": ["add"]})
        session = call("c", "add", n=1).json()["_meta"]["workbench"]["session"]
        until(lambda: store.session(session).outcome == "interrupted")
        assert call("c", "add", n=1).json()["content"][0]["text"] == "The episode was closed while idle."
        data("c", "reset", scenario="six")
        assert call("c", "get_task").json()["content"][0]["text"] == "Reach 6."
        assert call("c", "add", "cli", n=1).status_code == 403


@pytest.mark.slow
async def test_mcp_over_http_frees_a_closed_session_and_follows_the_url(folder):
    async def task(url, mode, finish=False):
        async with mcp.Client(url, mode=mode) as client:
            text = (await client.call_tool("get_task", {})).content[0].text
            assert client.server_capabilities.tools.list_changed
            if finish:
                await client.call_tool("workbench_finish", {})
            return text

    with serving(folder, "safe.py", "--as", "mcp", "--max-episodes", 2) as url:
        assert [await task(url, "legacy") for _ in range(3)] == ["Reach 2."] * 3
        assert [await task(f"{url}?scenario={name}", "auto", True) for name in ("two", "six")] == [
            "Reach 2.",
            "Reach 6.",
        ]


def test_a_reset_that_names_nothing_takes_the_default_scenario_and_another_seed(url, store):
    with socket_to(url) as socket:
        replies = [exchange(socket, "reset", **given) for given in ({"scenario": "six", "seed": 900}, {}, {})]
    first, second, third = (store.session(reply["metadata"]["session"]) for reply in replies)
    assert (first.scenario, first.seed, second.scenario, third.seed - second.seed) == ("six", 900, "two", 1)


@pytest.mark.slow
async def test_mcp_on_stdio_has_the_prompt_the_tools_and_a_way_to_finish(folder, store):
    arguments = ["-m", "workbench", "serve", "safe.py", "--as", "mcp"]
    server = mcp.StdioServerParameters(
        command=sys.executable, args=arguments, cwd=folder, env={"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    )
    async with mcp.Client(server) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["add", "echo", "finish", "get_task", "say", "workbench_finish"]
        assert (await client.get_prompt("task")).messages[0].content.text == "Reach 2."
        assert (await client.call_tool("finish", {"how": "look"})).content[0].text == "\\ud800"
        assert (await client.call_tool("add", {"n": "x"})).is_error
        await client.call_tool("add", {"n": 2})
        standing = (await client.call_tool("workbench_finish", {})).meta["workbench"]
        assert (standing["return"], store.session(standing["session"]).reward) == (1, 1)
        again = (await client.call_tool("get_task", {})).meta["workbench"]
    until(lambda: store.session(again["session"]).outcome == "interrupted")


@pytest.mark.slow
async def test_the_app_lists_a_live_session_follows_it_and_branches_from_it(url, folder, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
    with socket_to(url) as socket:
        app = WorkbenchApp(Workspace(folder))
        async with piloted(app, size=(120, 40)) as pilot:
            await pilot.press("2")
            session = exchange(socket, "reset")["metadata"]["session"]
            await shows(pilot, lambda: session[:8] in screen_text(app) and " live " in screen_text(app))
        app.close_resources()
        async with playing(folder, Player.for_session(Workspace(folder), session, resume=True)) as seat:
            await seat.sees("following")
            catch_up = seat.screen.player.catch_up

            def slower_than_the_app_looks():
                found = catch_up()
                time.sleep(0.5)
                return found

            seat.screen.player.catch_up = slower_than_the_app_looks
            step(socket, "add", n=1)
            await seat.sees("step 1 of 1")
            await seat.send("add 1", "finish")
            assert (seat.recording.session.parent, seat.recording.session.reward) == (session, 1)
        assert step(socket, "add", n=5)["observation"]["result"]["data"] == {"total": 6}
