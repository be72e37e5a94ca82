"""Real mcp 1.x and 2.x servers, on stdio and on HTTP."""

import asyncio
import contextlib
import subprocess
import sys
from pathlib import Path

import mcp
import pytest

from tests.interop.interpreters import python_for
from tests.waiting import is_running, until
from workbench.model.action import FINISH, Action, Call
from workbench.model.errors import RunError
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

SHELF = Path(__file__).parent / "projects" / "mcp" / "shelf.py"
PYTHONS = {"1.x": lambda: python_for("mcp-1"), "2.x": lambda: sys.executable}


def send(episode, line):
    return episode.send(episode.parse(line))


@contextlib.contextmanager
def served(version, style="http"):
    with subprocess.Popen([PYTHONS[version](), SHELF, style], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp", process
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["1.x stdio", "2.x stdio", "1.x http", "2.x json"])
def shelf(request, tmp_path_factory):
    """An episode that the tests share, and what the SDK's own client takes for the same server."""
    version, style = request.param.split()
    with contextlib.ExitStack() as stack:
        if style == "stdio":
            target, options = f"mcp:python '{SHELF}'", Options(python=PYTHONS[version]())
            own = mcp.StdioServerParameters(command=options.python, args=[str(SHELF)])
        else:
            own = target = stack.enter_context(served(version, style))[0]
            options = Options()
        opened = stack.enter_context(OpenTarget(Workspace(tmp_path_factory.mktemp("shelf")), target, options))
        yield stack.enter_context(opened.begin()), own


def test_every_page_of_tools_is_listed_and_notes_say_what_is_missing(shelf):
    recording = shelf[0].recording
    assert len(recording.description.tools) == 12
    assert recording.steps[0].observation == "Keep the shelf."
    assert all(key in " ".join(recording.description.notes) for key in ("`checks`", "`state`"))


def test_results_equal_those_of_the_sdks_own_client(shelf):
    episode, own = shelf
    calls = [("clear", {}), ("put", {"item": "jam"}), ("put", {}), ("refuse", {}), ("look", {})]

    async def theirs():
        async with mcp.Client(own) as client:
            return [await client.call_tool(*call) for call in calls]

    expected = asyncio.run(theirs())
    steps = [episode.send(Action.call(*call)) for call in calls]
    assert [(s.observation, bool(s.error)) for s in steps] == [(r.content[0].text, r.is_error) for r in expected]
    assert [step.error and step.error.kind for step in steps] == [None, None, "invalid", "refusal", None]
    assert steps[-1].info == {"structuredContent": expected[-1].structured_content}


def test_large_replies_pictures_and_several_calls_arrive_whole(shelf):
    assert send(shelf[0], "big size=700000").observation == "é" * 700_000
    step = shelf[0].send(Action(calls=(Call("picture"), Call("clear"))))
    assert step.observation == [["A picture", {"type": "image", "data": "aGk=", "mimeType": "image/png"}], "ok"]


@pytest.mark.parametrize("raw", ["{oops", "[]", '{"item": NaN}', '{"item": "\\ud800"}'])
def test_arguments_that_cannot_be_sent_are_invalid(shelf, raw):
    assert shelf[0].send(Action(calls=(Call("put", raw=raw),))).error.kind == "invalid"
    assert send(shelf[0], "clear").tools is None


def test_a_changed_list_comes_with_the_step_and_the_end_is_ungraded(shelf):
    episode = shelf[0]
    assert send(episode, "secret").error.kind == "invalid"
    assert send(episode, "unlock").tools[-1].name == "secret"
    assert send(episode, "secret").error is None
    assert episode.send(FINISH).terminated
    assert (episode.recording.session.outcome, episode.recording.session.reward) == ("ungraded", None)


def test_no_process_is_left_after_a_reset_a_death_or_a_kill(open_target):
    opened = open_target(f"mcp:python '{SHELF}'", python=python_for("mcp-1"))
    episode = opened.begin()
    assert "A banner" in episode.recording.steps[0].log
    assert "called put" in send(episode, "put item=jam").log
    pids = send(episode, "pids").observation.split()
    episode = episode.reset(None, 0)
    until(lambda: not any(map(is_running, pids)))
    assert send(episode, "look").observation == "0 on the shelf"

    pids = send(episode, "pids").observation.split()  # Its child keeps the pipes open.
    assert send(episode, "die").error.message == "The server exited with status 7."
    assert episode.recording.session.outcome == "env_error"
    episode = episode.reset(None, 0)
    pids += send(episode, "pids").observation.split()
    episode.driver.kill()
    until(lambda: not any(map(is_running, pids)))


def test_http_sends_headers_skips_the_proxy_and_survives_errors(open_target, monkeypatch):
    with served("1.x") as (url, process), served("2.x") as (other, _):
        monkeypatch.setenv("SHELF_KEY", "a-long-secret")
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, other.removesuffix("/mcp"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        opened = open_target(url, headers={"X-Key": "${SHELF_KEY}"})
        episode = opened.begin()
        assert send(episode, "variable name=x-key").observation == "<redacted SHELF_KEY>"
        step = episode.send(Action(calls=(Call("busy"), Call("look"))))
        assert (step.error.kind, "HTTP 503" in step.error.message, step.ended) == ("refusal", True, False)
        idle = opened.begin()
        assert send(episode, "die").error.kind == "crash"
        process.wait()
        assert "connection to the server was lost" in send(idle, "look").error.message
        assert len(episode.recording.steps) == 4
        with pytest.raises(RunError, match="No MCP session could be opened"):
            idle.reset(None, 0)


def test_the_reference_time_server_plays(open_target):
    with open_target("mcp:mcp-server-time --local-timezone UTC", python=python_for("mcp-1")).begin() as episode:
        step = send(episode, "convert_time source_timezone=UTC time=12:00 target_timezone=Asia/Tokyo")
        assert "T21:00:00+09:00" in step.observation
        assert send(episode, "get_current_time timezone=Nowhere").error is not None
        assert not episode.ended
