"""Each real framework's interpreter, at a pinned version. Run this module to build them, or some by name."""

import functools
import os
import subprocess
import sys
import tempfile
from dataclasses import replace

from workbench.drivers.building import Recipe
from workbench.model.frameworks import NO_TELEMETRY

RECIPES = {
    "openenv": Recipe(("openenv==0.10.0",)),
    "verifiers-v0": Recipe(("verifiers==0.3.1", "sophistry-bench-sprint"), versions="<3.14"),
    "verifiers-v1": Recipe(("verifiers==0.4.0",)),
    "hud": Recipe(("hud==0.6.21",), versions="<3.13"),
    "art": Recipe(("openpipe-art==0.5.23",), versions=">=3.12"),
    "games": Recipe(("textarena==0.7.4", "reasoning-gym==0.1.25")),
    "minigrid": Recipe(("minigrid==3.3.0", "gymnasium==1.4.0")),
    "mcp-1": Recipe(("mcp-server-git==2026.10.10", "mcp-server-time", "mcp==1.30.0")),
    "agentenv": Recipe(("agentenv-framework==0.9.1364",)),
    "hud-0.5": Recipe(("hud-python==0.5.41",), versions="<3.13"),
    "hud-0.4": Recipe(("hud-python==0.4.74", "pydantic<2.12"), versions="<3.13"),
    "ray": Recipe(("ray==2.61.0",)),
}
# Compiling only what is imported takes under half the time of compiling all that is installed.
IMPORTED = {
    "openenv": "openenv.core, openenv.core.env_server, uvicorn",
    "verifiers-v0": "verifiers.legacy, verifiers.envs.tool_env, datasets",
    "verifiers-v1": "verifiers.v1",
    "hud": "hud, hud.environment.server, fastmcp",
    "art": "art, litellm",
    "games": "textarena, reasoning_gym",
    "minigrid": "minigrid",
    "mcp-1": "mcp_server_git, mcp_server_time, mcp.server.fastmcp",
    "agentenv": "agent_env, agentenv_protocol, mcp.server.fastmcp",
    "hud-0.5": "hud",
    "hud-0.4": "hud, hud.server",
    "ray": "ray, ray.cluster_utils",
}


@functools.cache
def python_for(name):
    recipe = replace(RECIPES[name], compiled=False)
    was_built, python = recipe.is_built, recipe.build(lambda message: print(f"{name}: {message}", file=sys.stderr))
    if not was_built:
        with tempfile.TemporaryDirectory() as home:
            variables = {"PATH": os.environ["PATH"], "HOME": home, **NO_TELEMETRY}
            code = f"import gc; gc.disable(); import {IMPORTED[name]}"
            subprocess.run([python, "-W", "ignore", "-c", code], env=variables, cwd=home, check=True)
    return python


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        print(name, python_for(name))
