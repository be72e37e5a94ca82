"""Each real framework's interpreter, at a pinned version. Run this module to build them, or some by name."""

import functools
import os
import subprocess
import sys
import tempfile
from dataclasses import replace

from uv import find_uv_bin

from workbench.frameworks.registry import NO_TELEMETRY
from workbench.targets.building import Recipe

RECIPES = {
    "openenv": Recipe(("openenv==0.10.0",)),
    "verifiers-0.1.5": Recipe(("verifiers==0.1.5",), versions="<3.14"),
    "verifiers-0.1.10": Recipe(("verifiers==0.1.10",), versions="<3.14"),
    "verifiers-v0": Recipe(("verifiers==0.3.1", "sophistry-bench-sprint"), versions="<3.14"),
    "verifiers-v1": Recipe(("verifiers==0.4.0",)),
    "hud": Recipe(("hud==0.6.21",), versions="<3.13"),
    "art": Recipe(("openpipe-art==0.5.23",), versions=">=3.12"),
    "games": Recipe(("textarena==0.7.4", "reasoning-gym==0.1.25")),
    "minigrid": Recipe(("minigrid==3.3.0", "gymnasium==1.4.0")),
    "pettingzoo": Recipe(("pettingzoo[classic]==1.28.0",)),
    "fastapi": Recipe(("fastapi==0.169.1", "uvicorn", "flask")),
    "mcp-1": Recipe(("mcp-server-git==2026.10.10", "mcp-server-time", "mcp==1.30.0")),
    "agentenv": Recipe(("agentenv-framework==0.9.1364",)),
    "hud-0.5": Recipe(("hud-python==0.5.41",), versions="<3.13"),
    "hud-0.4": Recipe(("hud-python==0.4.74", "pydantic<2.12"), versions="<3.13"),
    "plain": Recipe(("gem-llm==0.1.0", "skyrl-gym==0.4.0"), versions="<3.13"),
    "ray": Recipe(("ray==2.61.0",)),
    "harbor": Recipe(("harbor==0.26.0",), versions=">=3.12"),
    "rewards": Recipe(("math-verify", "pyarrow", "transformers")),
}
# These would bring torch, which their reward functions do not need.
WITHOUT_DEPENDENCIES = {"rewards": ("trl==1.20.0", "verl==0.9.1")}
# Compiling only what is imported takes under half the time of compiling all that is installed.
IMPORTED = {
    "openenv": "openenv.core, openenv.core.env_server, uvicorn",
    "verifiers-0.1.5": "verifiers, openai.resources.chat",
    "verifiers-0.1.10": "verifiers, openai.resources.chat",
    "verifiers-v0": "verifiers.legacy, verifiers.envs.tool_env, datasets",
    "verifiers-v1": "verifiers.v1",
    "hud": "hud, hud.environment.server, fastmcp",
    "art": "art, litellm",
    "games": "textarena, reasoning_gym",
    "minigrid": "minigrid",
    "pettingzoo": "pettingzoo, pygame",
    "fastapi": "fastapi, uvicorn, flask",
    "mcp-1": "mcp_server_git, mcp_server_time, mcp.server.fastmcp",
    "agentenv": "agent_env, agentenv_protocol, mcp.server.fastmcp",
    "hud-0.5": "hud",
    "hud-0.4": "hud, hud.server",
    "plain": "gem, skyrl_gym",
    "ray": "ray, ray.cluster_utils",
    "harbor": "harbor.trial.single_step, harbor.trial.multi_step, harbor.cli.main",
    "rewards": "trl.rewards.accuracy_rewards, pyarrow.parquet; from transformers import AutoTokenizer",
}


@functools.cache
def python_for(name):
    recipe = replace(RECIPES[name], compiled=False)
    was_built, python = recipe.is_built, recipe.build(lambda message: print(f"{name}: {message}", file=sys.stderr))
    if bare := WITHOUT_DEPENDENCIES.get(name):
        subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", python, "--no-deps", *bare], check=True)
    if not was_built:
        with tempfile.TemporaryDirectory() as home:
            variables = {"PATH": os.environ["PATH"], "HOME": home, **NO_TELEMETRY}
            code = f"import gc; gc.disable(); import {IMPORTED[name]}"
            subprocess.run([python, "-W", "ignore", "-c", code], env=variables, cwd=home, check=True)
    return python


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        print(name, python_for(name))
