"""A folder of AgentEnv envs, artifacts and tasks, run without Docker and with a person as the agent."""

from pathlib import Path

from workbench.frameworks.framework import Framework


def _is_bundle(folder: Path) -> bool:
    """Other projects have a tasks folder too, so beside Python files it takes an env of AgentEnv's to tell."""
    if (folder / "environment.py").is_file():
        return False
    has_env = any(folder.glob("envs/*/Dockerfile")) or any(folder.glob("envs/*/env.toml"))
    has_tasks = any(folder.glob("tasks/*.json"))
    has_code = any(any(folder.glob(pattern)) for pattern in ("*.py", "*/__init__.py", "src/*/__init__.py"))
    return (has_env and has_tasks) or ((has_env or has_tasks) and not has_code)


FRAMEWORK = Framework(
    name="AgentEnv",
    title="an AgentEnv bundle",
    host="agentenv.bundle.host:BundleHost",
    scheme="agentenv-bundle",
    form="folder",
    is_folder=_is_bundle,
    hub_pattern=r"envs/[^/]+/(Dockerfile|env\.toml)",
    requirement="agentenv-framework",
    python=">=3.11.4",
    requirement_files="envs/*/requirements.txt",
    owns_folder=True,
    servers=lambda launch: ", ".join(str(address) for name, address in launch.args.items() if name != "reward"),
)
