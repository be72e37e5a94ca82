"""A trajectory that the real gateway wrote, imported and replayed on the server's source."""

import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.interop.interpreters import python_for
from workbench.formats.importing import import_paths
from workbench.formats.rollouts.recovery import recover
from workbench.targets.consent import NeedsConsent

PROJECT = Path(__file__).parent / "projects" / "agentenv"
CALLS = [("default", "status", {"title": "Emma"}), ("visitor", "lend", {"title": "Emma"})]


def test_a_gateways_trajectory_imports_and_replays(workspace, open_target, monkeypatch):
    monkeypatch.delenv("WORKBENCH_YES", raising=False)
    shutil.copytree(PROJECT / "library", workspace.root, dirs_exist_ok=True)
    file = workspace.root / "trajectory.jsonl"
    command = [python_for("agentenv"), "-B", str(PROJECT / "deploy.py")]
    variables = {"HOME": str(workspace.root), "GATEWAY_TRAJECTORY_FILE": str(file)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:
        print("gateway", file=process.stdin, flush=True)
        with httpx.Client(base_url=process.stdout.readline().strip(), trust_env=False, timeout=60) as gateway:
            sent = []
            for role, tool, arguments in CALLS:
                body = {"action": "call_tool", "tool_name": tool, "arguments": arguments}
                sent.append(gateway.post("/step", json=body, headers={"AgentEnv-Role": role}).json())
            server = open_target(gateway.base_url)
            [session] = import_paths(server.store, [file]).added
            with pytest.raises(NeedsConsent, match="a file's actions"):
                recover(server, [session])

    opened = open_target("server.py", python=python_for("agentenv"))
    imported = opened.store.load(session)
    assert [step.observation for step in imported.steps if step.is_turn] == [
        each["content"][0]["text"] for each in sent
    ]
    assert (imported.session.outcome, imported.steps[-1].error.kind) == ("ungraded", "refusal")
    [found] = recover(opened, [session])
    assert (found.result.verdict, found.result.lines) == ("same", ())
    replayed = opened.store.load(found.replay)
    assert (replayed.state_at(1)["_limit"], replayed.rules_at(2).role) == (2, "visitor")
