"""The part that every framework's export holds: the environment, our runtime, and the module that plays it."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tomlkit

from workbench.documents.yaml import as_json_text, parse_yaml
from workbench.drivers.shipping import runtime_files
from workbench.exports.contents import Contents, Loss
from workbench.model.errors import InputError
from workbench.model.text import read_text

Files = dict[str, Path | str]
"""By their path in the export: a file to copy, or text."""

TEMPLATES = Path(__file__).parent / "templates"

# An observation is encoded as the worker encodes it, so that the agent reads the same text.
_ENCODER = re.compile(r"workbench/worker/(__init__|capture/(__init__|encoder|databases|generators|leaves|objects))\.py")


def package_files(contents: Contents, folder: str) -> Files:
    """`folder` must be imported as a package. Add its `__init__.py`, and templates that import `.episodes`."""
    runtime: Files = {
        name: file for name, file in runtime_files().items() if "/worker/" not in name or _ENCODER.fullmatch(name)
    }
    # The runtime is imported under a private name, which its lazy imports must follow.
    lazy = read_text(Path(runtime["workbench/__init__.py"]))
    runtime["workbench/__init__.py"] = lazy.replace('f"workbench.{', 'f"{__name__}.{')
    home = _home(contents)
    files: Files = {
        "episodes.py": TEMPLATES / "episodes.py",
        "loading.py": TEMPLATES / "loading.py",
        "export.json": json.dumps(_manifest(contents), indent=1) + "\n",
        **{f"runtime/{name}": file for name, file in runtime.items()},
        **{f"{home}/{name}": file for name, file in contents.sources.files.items()},
    }
    return {f"{folder}/{name}": file for name, file in files.items()}


def pyproject(contents: Contents, requirements: Iterable[str], python: str = ">=3.10", **project: Any) -> str:
    """Builds the folder `contents.package`. `project` holds further keys of that table."""
    document = {
        "build-system": {"requires": ["hatchling"], "build-backend": "hatchling.build"},
        "project": {
            "name": contents.package.replace("_", "-"),
            "version": "0.1.0",
            "description": contents.description.summary.partition("\n")[0],
            "readme": "README.md",
            "requires-python": python,
            "dependencies": [*requirements, *contents.requirements],
            **project,
        },
        # Otherwise a .gitignore further up could keep the environment's data out of the wheel.
        "tool": {"hatch": {"build": {"ignore-vcs": True, "targets": {"wheel": {"packages": [contents.package]}}}}},
    }
    return tomlkit.dumps(document)


def losses(contents: Contents) -> Iterator[Loss]:
    """What is lost wherever the environment runs without the worker."""
    code, runs = contents.sources.code, contents.runs
    yield Loss("The tasks' steps and expectations stay here: a scenario holds only where its task starts.")
    yield Loss(
        "Episodes share a process. Each has its own instance and self.workdir, but not its own current folder, "
        "module globals, global random generators or hash seed. The workbench's sandbox and step timeout do not apply.",
        tuple(run.task.name for run in runs if run.task.file.hash_seed),
    )
    if ".judge(" in code:
        judged = tuple(run.task.name for run in runs if run.recording.replies)
        yield Loss("A judge term has no model to ask, so an episode that reaches one fails with an error.", judged)
    if re.search(r"\b(import_module|__import__)\(", code):
        yield Loss("The environment's own modules are found by import statements, but not by import_module.")
    if operating := contents.tasks_with(lambda action: action.op):
        yield Loss("Operations on the clock or role are played in a set-up only: an agent cannot send one.", operating)
    if earlier := tuple(run.task.name for run in runs if run.task.file.earlier):
        yield Loss("A task's earlier episodes are not played: each episode has a new instance.", earlier)
    masks = contents.resolved.config.masks
    if (masks.observation or masks.patterns) and (set_up := tuple(run.task.name for run in runs if run.start.setup)):
        yield Loss("A set-up is played as written, even where it holds a value that the masks say varies.", set_up)
    if variables := sorted({*re.findall(r"\$\{(\w+)\}", json.dumps([start.args for start in contents.starts]))}):
        yield Loss(f"The values of variables stay here. Set these where it runs: {', '.join(variables)}.")


def _home(contents: Contents) -> str:
    """A root that is a package keeps its name, by which its modules may import each other."""
    sources = contents.sources
    return f"environment/{sources.root.name.replace('.', '_')}" if "__init__.py" in sources.files else "environment"


def _manifest(contents: Contents) -> dict[str, Any]:
    sources, description, home = contents.sources, contents.description, Path(_home(contents))
    entry = home / sources.entry
    top = entry.parent
    while top.is_relative_to(home) and (top.relative_to(home) / "__init__.py").as_posix() in sources.files:
        top = top.parent
    return {
        "name": contents.name,
        "summary": description.summary,
        "fingerprint": description.fingerprint,
        "path": list(dict.fromkeys(["runtime", top.as_posix(), entry.parent.as_posix(), home.as_posix()])),
        "module": ".".join(entry.relative_to(top).with_suffix("").parts).removesuffix(".__init__"),
        "class": sources.attribute,
        "tools": [
            {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
            for tool in description.tools
        ],
        "scenarios": [
            {**vars(start), "setup": [action.to_json() for action in start.setup]} for start in contents.starts
        ],
        "yaml": dict(_parsed_yaml(sources.files.values())),
    }


def _parsed_yaml(files: Iterable[Path]) -> Iterator[tuple[str, str]]:
    for file in files:
        if file.suffix.lower() in (".yaml", ".yml"):
            with contextlib.suppress(InputError):  # The runtime does not read this one, or it would not have loaded.
                text = read_text(file)
                yield hashlib.sha256(text.encode()).hexdigest(), as_json_text(parse_yaml(text, file.name).value)
