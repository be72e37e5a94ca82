"""The part that every framework's export holds: the environment, our runtime, and the module that plays it."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tomlkit

from workbench.documents.yaml import as_json_text, parse_yaml
from workbench.drivers.shipping import exported_runtime_files
from workbench.exports.contents import Contents, Loss
from workbench.model.errors import InputError
from workbench.model.text import read_text

Files = dict[str, Path | str]
"""By their path in the export: a file to copy, or text."""

TEMPLATES = Path(__file__).parent / "templates"


def package_files(contents: Contents, folder: str) -> Files:
    """`folder` must be imported as a package. Add its `__init__.py`, and templates that import `.episodes`."""
    home = _home(contents)
    files: Files = {
        **{name: TEMPLATES / name for name in ("episodes.py", "instances.py")},
        "export.json": json.dumps(_manifest(contents), indent=1) + "\n",
        **{f"runtime/{name}": _relocatable(name, file) for name, file in exported_runtime_files().items()},
        **{f"{home}/{name}": file for name, file in contents.sources.files.items()},
    }
    return {f"{folder}/{name}": file for name, file in files.items()}


def _relocatable(name: str, file: Path) -> Path | str:
    """The templates import `model` as a part of the export's package, so its own imports become relative."""
    if os.path.dirname(name) != "workbench/model":
        return file
    return re.sub(r"from workbench\.model\.?", "from .", read_text(file))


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
    """What is lost wherever the environment runs without the app."""
    code, runs = contents.sources.code, contents.runs
    yield Loss("The tasks' steps and expectations stay here: a scenario holds only where its task starts.")
    yield Loss(
        "Each episode has its own process, but the workbench's sandbox, step timeout and memory limit do not apply."
    )
    if ".judge(" in code:
        judged = tuple(run.task.name for run in runs if run.recording.replies)
        yield Loss("A judge term has no model to ask, so an episode that reaches one fails with an error.", judged)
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
    sources, description, launch = contents.sources, contents.description, contents.resolved.launch
    return {
        "name": contents.name,
        "summary": description.summary,
        "fingerprint": description.fingerprint,
        "launch": {
            "scheme": launch.scheme,
            "location": sources.entry if launch.scheme == "file" else launch.location,
            "root": _home(contents),
            "attribute": sources.attribute,
        },
        "pays_every_step": any(
            term.every_step and term.kind != "gate" and term.weight > 0 for term in description.terms
        ),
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
