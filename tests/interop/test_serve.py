"""The frameworks' own clients against our server."""

import json
import os
import subprocess
from pathlib import Path

import gymnasium
import mcp
import pytest

from tests.interop.interpreters import python_for
from tests.serving import serving
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.play.replay import replay

CLIENTS = Path(__file__).parent / "projects" / "clients"
PROMPT = "My kettle arrived cracked. Order A17."
GOOD = [
    ("find_order", {"order": "A17"}),
    ("read_policy", {"topic": "damaged"}),
    ("refund", {"order": "A17", "amount": 40}),
    ("close_ticket", {}),
]


@pytest.fixture
def client(tmp_path):
    def client(interpreter, script, *arguments):
        command = [python_for(interpreter), CLIENTS / script, *arguments]
        variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **NO_TELEMETRY}
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return client


async def test_both_generations_of_mcp_client(workspace, client):
    with serving(workspace.root, "support-desk", "--as", "mcp") as url:
        old = client("mcp-1", "mcp1.py", url, json.dumps(GOOD))
        assert (old["prompt"], old["last"]["return"], "finish" in old["tools"]) == (PROMPT, 1, True)
        assert old["idle"] == 0
        async with mcp.Client(url) as one, mcp.Client(f"{url}?episode=b&scenario=trainee-shift") as other:
            assert "J27" in (await other.call_tool("get_task", {})).content[0].text
            assert "refund" not in [tool.name for tool in (await other.list_tools()).tools]
            results = [await one.call_tool(*call) for call in GOOD]
            assert results[-1].meta["workbench"]["return"] == 1


def test_openenvs_client_and_validator(workspace, client, open_target):
    with (
        serving(workspace.root, "support-desk", "--as", "openenv") as desk,
        serving(workspace.root, "gym:Taxi-v4", "--as", "openenv") as taxi,
    ):
        seen = client("openenv", "openenv_client.py", desk, taxi, json.dumps(GOOD))
        with open_target(desk).begin() as episode:
            episode.play(map(episode.parse, [json.dumps({"tool": name, "args": given}) for name, given in GOOD]))
        assert episode.recording.session.reward == 1
    assert (seen["prompt"], seen["steps"]) == (PROMPT, [[0, False], [0, False], [0.4, False], [0.6, True]])
    assert (seen["tools"][0], seen["state"].keys()) == ("find_order", {"episode_id", "step_count"})
    assert (seen["validation"][0], json.loads(seen["validation"][1])["passed"]) == (0, True)
    direct = gymnasium.make("Taxi-v4")
    assert seen["plain"] == [[direct.reset(seed=1)[0], None], *(list(direct.step(move)[:2]) for move in (1, 4))]


def test_agentenvs_client_and_its_generated_command(workspace, client, open_target):
    with serving(workspace.root, "support-desk", "--as", "agentenv", "--open-state") as url:
        seen = client("agentenv", "agentenv_client.py", url, workspace.root)
    assert (seen["order"]["price"], seen["fired"]) == (201, ["customer_leaves"])
    assert (seen["refused"], seen["data"]["reward"]) == ([True, True, False, False, False], 1)
    assert seen["data"]["state"]["customer_present"] is False
    opened = open_target("support-desk")
    recording = opened.store.load(opened.store.sessions()[0].id)
    assert [action.label for action in recording.actions][:3] == ["find_order", ":clock", ":role"]
    assert replay(opened, recording).verdict == "same"
