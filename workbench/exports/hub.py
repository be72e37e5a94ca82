"""A dataset folder for the Hugging Face Hub: the environment as it is kept here, with a card and example sessions."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import tomlkit

from workbench.documents.config import CONFIG_NAME, config_text
from workbench.documents.yaml import edit_yaml
from workbench.exports.contents import Contents, Loss, SavedRun
from workbench.exports.folder import Export, plain
from workbench.exports.package import Files
from workbench.formats.session_file import SUFFIX, sessions_text
from workbench.model.session import Recording
from workbench.model.target import Options
from workbench.model.text import read_text
from workbench.model.values import show_number

_UPLOAD = "hf upload OWNER/{name} . --repo-type dataset"
_USAGE = """
## Use it

With env-workbench installed, `workbench play hf:OWNER/{name}` opens it from the Hub. In a copy of this folder:

```sh
workbench play .
workbench test tasks
workbench export . --to verifiers --out ../{name}-verifiers
```

To publish it, add a `license` to the top of this file, and run `{upload}`.
"""
_OF_THIS_MACHINE = ("python", "launch")


def build(contents: Contents) -> Export:
    files: Files = {_prefix(contents) + name: file for name, file in contents.sources.files.items()}
    if "README.md" in files:  # The card takes its place. The fingerprint passes over both names.
        files["README-environment.md"] = files.pop("README.md")
    files[CONFIG_NAME] = _config(contents)
    for run in contents.runs:
        files[f"tasks/{run.start.id.removeprefix('task-')}.task.yaml"] = _task_text(run, contents.name)
    examples = _examples(contents.runs)
    files |= {_session_path(run): _session_text(run, contents) for run in examples}
    losses = [Loss("No trainer runs this folder by itself: it is opened, served or exported with env-workbench.")]
    if pinned := tuple(run.task.name for run in contents.runs if run.task.file.python or run.task.file.launch):
        losses.append(Loss("A task's `python` and `launch` belong to one machine, and are left out.", pinned))
    has_fewer = any(not name.startswith(".") for name in contents.sources.left)
    if _prefix(contents) or has_fewer or not contents.resolved.launch.owns_root:
        losses.append(Loss("The fingerprint is the original's. This folder is laid out anew, and may have another."))
    if not examples:
        losses.append(Loss("There are no example sessions, since they are made from saved tasks."))
    upload = _UPLOAD.format(name=contents.name)
    usage = "\n\n".join([_USAGE.format(name=contents.name, upload=upload).strip(), *_tables(contents, examples)])
    card = {
        "pretty_name": contents.name,
        "tags": ["rl-environment", "env-workbench"],
        "task_categories": ["reinforcement-learning"],
        "viewer": False,  # It would take the environment's data files for the dataset's rows.
        "fingerprint": contents.description.fingerprint,
    }
    # JSON values read the same in YAML 1.1, which the Hub uses.
    return Export(files, losses, usage, upload, "\n".join(f"{key}: {json.dumps(value)}" for key, value in card.items()))


def _prefix(contents: Contents) -> str:
    """A root that is a package keeps its name, by which its modules may import each other."""
    return f"{contents.sources.root.name}/" if "__init__.py" in contents.sources.files else ""


def _portable(options: Options) -> Options:
    return Options(options.args, None, options.requirements, options.timeout, sandbox=options.sandbox)


def _config(contents: Contents) -> str:
    sources, config = contents.sources, contents.resolved.config
    options = replace(_portable(contents.resolved.options), requirements=contents.requirements[1:])
    declared = {
        "description": config.description,
        "acts_on_host": config.acts_on_host,
        "masks": {key: list(masks) for key, masks in vars(config.masks).items() if masks},
        "renamed": config.renamed,
        "waivers": [{key: value for key, value in vars(each).items() if value} for each in config.waivers],
    }
    settings = tomlkit.parse(config_text(f"{_prefix(contents)}{sources.entry}:{sources.attribute}", options)).unwrap()
    return tomlkit.dumps(settings | {key: value for key, value in declared.items() if value})


def _task_text(run: SavedRun, name: str) -> str:
    def make_portable(task: Any) -> None:
        task["environment"] = name
        for key in _OF_THIS_MACHINE:
            task.pop(key, None)

    return edit_yaml(read_text(run.task.path), make_portable)


def _examples(runs: list[SavedRun]) -> list[SavedRun]:
    """The best and the worst. One that follows earlier episodes would not replay alone."""
    graded = [run for run in runs if run.recording.session.outcome == "graded" and not run.task.file.earlier]
    ranked = sorted(graded, key=lambda run: -(run.reward or 0))
    return ranked[:1] + ranked[1:][-1:]


def _session_path(run: SavedRun) -> str:
    return f"sessions/{run.start.id.removeprefix('task-')}{SUFFIX}"


def _session_text(run: SavedRun, contents: Contents) -> str:
    played = run.recording
    session = replace(
        played.session,
        target=".",
        options=replace(_portable(played.session.options), requirements=contents.requirements[1:]),
        origin="task",
        note=run.task.file.description,
    )
    text = sessions_text([(Recording(session, played.description, played.state_at(0), played.steps), [])])
    return text.replace(json.dumps(f"{contents.sources.root}/")[1:-1], "")


def _tables(contents: Contents, examples: list[SavedRun]) -> list[str]:
    description = contents.description
    tools = [(tool.signature, tool.description) for tool in description.tools]
    terms = [
        (
            term.name,
            "gate" if term.kind == "gate" else f"{term.weight:g}",
            "every step" if term.every_step else "at the end",
            term.description,
        )
        for term in description.terms
    ]
    tasks = [(run.task.name, show_number(run.reward), run.task.file.description) for run in contents.runs]
    sessions = [(_session_path(run), show_number(run.reward)) for run in examples]
    sections = (
        ("Tools", ("Tool", "Does"), tools),
        ("Reward", ("Term", "Weight", "Scored", "Means"), terms),
        ("Tasks", ("Task", "Return", "Shows"), tasks),
        ("Example sessions", ("For workbench sessions import", "Return"), sessions),
    )
    return [
        f"## {title}\n\n" + "\n".join(map(_row, (header, ["---"] * len(header), *(map(plain, row) for row in rows))))
        for title, header, rows in sections
        if rows
    ]


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
