"""What kind of environment a folder holds, judged from its files without running any."""

from __future__ import annotations

import re
from pathlib import Path

from workbench.documents.config import CONFIG_NAME
from workbench.model.errors import InputError

_ENVIRONMENT_CLASS = re.compile(r"^class \w+\(.*(Env|Taskset)|^def load_environment|= Environment\(", re.MULTILINE)


def scheme_of(folder: Path) -> str | None:
    """For a folder that opens as a whole, rather than through one of its files."""
    if _is_openenv(folder):
        return "openenv"
    if (folder / "environment.py").is_file():
        return None
    if any(_is_rea_capture(each) for each in (folder, *folder.glob("envs/*/"))):
        return "rea"
    return "agentenv-bundle" if _is_agentenv_bundle(folder) else None


def _is_rea_capture(folder: Path) -> bool:
    has_records = (folder / "manifest.json").is_file() and (folder / "evidence.json").is_file()
    return has_records and not any(folder.glob("*.py"))


def _is_agentenv_bundle(folder: Path) -> bool:
    """Other projects have a tasks folder too, so beside Python files it takes an env of AgentEnv's to tell."""
    has_env = any(folder.glob("envs/*/Dockerfile")) or any(folder.glob("envs/*/env.toml"))
    has_tasks = any(folder.glob("tasks/*.json"))
    has_code = any(any(folder.glob(pattern)) for pattern in ("*.py", "*/__init__.py", "src/*/__init__.py"))
    return (has_env and has_tasks) or ((has_env or has_tasks) and not has_code)


def _is_openenv(folder: Path) -> bool:
    """Some projects have OpenEnv's layout but no manifest."""
    app = folder / "server" / "app.py"
    has_app = app.is_file() and not (folder / "environment.py").is_file()
    return (folder / "openenv.yaml").is_file() or (has_app and b"from openenv" in app.read_bytes())


def main_file(folder: Path) -> Path:
    if (folder / "environment.py").is_file():
        return folder / "environment.py"
    files = [file for file in sorted(folder.glob("*.py")) if not file.name.startswith("test_")]
    candidates = [file for file in files if _ENVIRONMENT_CLASS.search(file.read_text("utf-8-sig", "replace"))]
    conventional = [file for file in files if file.stem in ("env", folder.name.replace("-", "_"), "__init__")]
    for choice in (candidates, [file for file in candidates if file in conventional], conventional):
        if len(choice) == 1:
            return choice[0]
    packages = [each.parent for pattern in ("*/__init__.py", "src/*/__init__.py") for each in folder.glob(pattern)]
    packages = [package for package in packages if package.name not in ("tests", "test")]
    if not candidates and len(packages) == 1:
        return packages[0] / "__init__.py"
    if len(files) == 1:
        return files[0]
    if not files:
        raise InputError(f"{folder} holds no environment.", f"Add environment.py, or a target in {CONFIG_NAME}.")
    names = ", ".join(file.name for file in candidates or files)
    raise InputError(f"Cannot tell which file in {folder} is the environment: {names}.", "Name the file as the target.")
