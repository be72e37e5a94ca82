"""A grader file as a target: its launch, its rows and its name."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from workbench.documents.config import Config
from workbench.model.graders import SECONDS_ALLOWED
from workbench.model.target import Launch, Options

GRADER_NAME = "grader.json"


def launch_of_grader(path: Path) -> tuple[Launch, Config]:
    return Launch("rft", str(path), str(path.parent)), Config(options=Options(timeout=SECONDS_ALLOWED))


def with_rows(options: Options, launch: Launch, typed_in: Path | None) -> Options:
    """Names a grader's data from the grader's folder, so that a session finds it from anywhere and among new files."""
    data, folder = options.args.get("data"), Path(launch.location).parent
    if data is None and len(nearby := list(folder.glob("[!.]*.jsonl"))) == 1:
        data = nearby[0].name
    elif isinstance(data, str) and typed_in and os.path.isfile(path := typed_in / os.path.expanduser(data)):
        data = os.path.relpath(path.parent.resolve() / path.name, folder)
    return options if data is None else replace(options, args=options.args | {"data": data})


def grader_label(launch: Launch) -> str:
    file = Path(launch.location)
    return file.parent.name if file.stem == "grader" and launch.root != launch.workspace else file.stem
