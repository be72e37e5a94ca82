"""An AgentEnv bundle: one env, a task for each scenario, and a verifier that asks the env for the return."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from workbench.exports.contents import Contents, Loss, SavedRun, Start
from workbench.exports.folder import Export
from workbench.exports.package import TEMPLATES, Files
from workbench.exports.servers import losses_over_mcp, server_files, slugs
from workbench.model.own_tools import own_tools

_USAGE = """
## Run it

```sh
{command}
```

That needs `agentenv-framework`, Docker and an agent: set your default, or add `a2a_agent_id` to the tasks'
`deploy_agent` steps.

Each task deploys the env, begins its scenario and prompts the agent, which has the environment's tools,
`get_task`, `say` and `finish`. The verifier ends the episode, and its score is the return. A crash fails that step,
with its cause in the env's log.

`python envs/{name}/server.py` serves one episode on 127.0.0.1:18765; `MCP_HOST` and `MCP_PORT` change that. There is no
authentication.
"""
_DOCKERFILE = """FROM python:3.12-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY . .
CMD ["python", "/app/server.py"]
"""
_SERVER = """from {package}.agentenv_server import ExportedEnvironment

if __name__ == "__main__":
    ExportedEnvironment().serve()
"""
_REQUIREMENTS = ("agentenv-framework-protocol>=0.1.379,<0.2", "mcp>=1.25,<2")
_ROUNDING = 1e-9


def build(contents: Contents) -> Export:
    home, names = f"envs/{contents.name}", slugs(contents)
    files: Files = {
        **server_files(contents, f"{home}/{contents.package}", "tool_server", "agentenv_server"),
        f"{home}/server.py": _SERVER.format(package=contents.package),
        f"{home}/Dockerfile": _DOCKERFILE,
        f"{home}/env.toml": f'environment_name = "{contents.name}"\n',
        f"{home}/requirements.txt": "".join(f"{each}\n" for each in (*_REQUIREMENTS, *contents.requirements)),
        "artifacts/grade/verify.py": TEMPLATES / "agentenv_verify.py",
    }
    for start in contents.starts:
        files[f"tasks/{names[start.id]}.json"] = json.dumps(_steps(contents, start), indent=1) + "\n"
    command = f"agent-env run . --task {names[contents.starts[0].id]}"
    return Export(files, list(_losses(contents)), _USAGE.format(command=command, name=contents.name), command)


def _steps(contents: Contents, start: Start) -> list[dict[str, Any]]:
    env = contents.name
    begin = {"service": env, "uri": "urn:workbench:begin/v1", "args": {"scenario": start.id, "seed": start.seed}}
    getter = own_tools({tool.name for tool in contents.description.tools})["get_task"].name
    prompt = f"Call {getter} to read your task, and then carry it out with the other tools."
    verifier = {"file_artifact_id": "grade", "verifier_id": "reward", "score_aggregator": "weighted_average"}
    return [
        {"id": "env", "type": "deploy_env", "env_id": env},
        {"id": "begin", "type": "apply_server_config", "env_id": env, "directives": [begin]},
        {"id": "agent", "type": "deploy_agent", "env_ids": [env]},
        {"id": "play", "type": "prompt_agent", "prompt_id": "play", "prompt": prompt},
        {"id": "reward", "type": "env_outcome_verifier", "env_id": env, "prompt_id": "play", **verifier},
    ]


def _losses(contents: Contents) -> Iterator[Loss]:
    yield from losses_over_mcp(contents, "AgentEnv")
    yield Loss(
        "AgentEnv clamps a score to 0..1, so a return outside that is cut. The verifier's row keeps the whole value.",
        tuple(run.task.name for run in contents.runs if not -_ROUNDING <= (run.reward or 0) <= 1 + _ROUNDING),
    )
    yield Loss(
        "AgentEnv's gateway turns away an unknown tool or a missing argument, and drops an unknown argument. "
        "The environment never sees that mistake.",
        tuple(run.task.name for run in contents.runs if _has_invalid_call(run)),
    )
    yield Loss("The first observation comes from a get_task tool, which costs no turn, and not from the task's prompt.")
    yield Loss("The clock, triggers and roles run inside the env. AgentEnv's own steps for them do not reach these.")


def _has_invalid_call(run: SavedRun) -> bool:
    steps = run.recording.steps[1 + len(run.start.setup) :]
    return any(step.error and step.error.kind == "invalid" for step in steps)
