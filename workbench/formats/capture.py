"""Writing recorded traffic as an environment's folder."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.documents.config import CONFIG_NAME, config_text
from workbench.documents.files import draft_folder
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.model.text import counted, visible
from workbench.sdk.har.code import EXCHANGES, environment_source
from workbench.sdk.har.recording import FORMAT
from workbench.sdk.har.traffic import Progress, Traffic
from workbench.targets.workspace import Workspace, check_name

REPORT = "scrub-report.md"
_LARGEST_INDENTED = 5 << 20
_README = """\
# {name}

{exchanges} from {source}, as {tools}. Nothing contacts the recorded hosts.

1. Read `{report}`, and look through `{data}` before you share it.
2. Write your prompts in `scenarios.yaml` and your checks in `environment.py`.
3. `workbench play {name}`, and promote the sessions worth keeping.

| Tool | Replays | Different calls |
|---|---|---|
{rows}
"""
_REPORT = """\
# What was scrubbed

Request headers and cookies are never stored. Of a response's headers, only those for paging and redirects are.
Credentials and personal data are recognised by their name or shape, so an unusual value may remain. People's names,
postal addresses and dates of birth remain.

## Credentials in headers and cookies

{dropped}

## Replaced in URLs, bodies and stored headers

{replaced}

## Personal data, replaced with stand-ins

{personal}

## Left out

{skipped}
"""


def capture(
    workspace: Workspace, source: Path, name: str, origins: Sequence[str] = (), progress: Progress = lambda *_: None
) -> dict[str, Any]:
    """Writes the whole folder or nothing. Returns a summary."""
    folder = workspace.environments_folder / check_name(name, "an environment")
    if folder.exists() or folder.is_symlink():
        raise InputError(f"{folder} already exists.", "Choose another name.")
    traffic = Traffic(source, origins, progress)
    with draft_folder(folder) as draft:
        _write_exchanges(draft / EXCHANGES, traffic)
        summary = _summary(traffic, name, folder)
        for file, text in _texts(traffic, summary, source).items():
            (draft / file).write_text(text, "utf-8", "backslashreplace")
        draft.rename(folder)
    return summary


def _write_exchanges(path: Path, traffic: Traffic) -> None:
    indent = 2 if traffic.file.stat().st_size <= _LARGEST_INDENTED else None
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(f'{{"format": {FORMAT}, "exchanges": [')
        for number, exchange in enumerate(traffic.exchanges()):
            file.write((",\n" if number else "\n") + json.dumps(exchange, ensure_ascii=False, indent=indent))
        file.write("\n]}\n")


def _summary(traffic: Traffic, name: str, folder: Path) -> dict[str, Any]:
    scrubber = traffic.scrubber
    return {
        "environment": name,
        "folder": str(folder),
        "exchanges": traffic.count,
        "origins": traffic.origins,
        "tools": [
            {"name": each.name, "method": each.method, "path": each.path, "calls": len(each.requests)}
            for each in traffic.endpoints
        ],
        "dropped": dict(scrubber.dropped),
        "replaced": [
            {"placeholder": secret.placeholder, "found_as": secret.found_as, "places": dict(+secret.places)}
            for secret in scrubber.secrets.values()
            if secret.places.total()
        ],
        "personal": _personal(traffic),
        "left_out": [*traffic.reasons(), *_tasks(traffic)[1]],
    }


def _personal(traffic: Traffic) -> list[dict[str, Any]]:
    """For each kind, how many different values were replaced, and where."""
    kinds: dict[str, list[Counter[str]]] = {}
    for each in traffic.scrubber.personal.known.values():
        if each.places:
            kinds.setdefault(each.kind, []).append(each.places)
    return [
        {"kind": kind, "values": len(found), "places": dict(sum(found, Counter()))} for kind, found in kinds.items()
    ]


def _places(found: dict[str, Any]) -> str:
    return ", ".join(f"{place} ×{count}" for place, count in found["places"].items())


def _tasks(traffic: Traffic) -> tuple[list[dict[str, Any]], list[str]]:
    """The scenarios, and the tasks left out: with a step missing, the score would be wrong."""
    tasks = traffic.rea.tasks if traffic.rea else []
    graded = any(task.prompt and task.needles and not task.not_run for task in tasks)
    rows, left_out = [], []
    for task in tasks:
        if task.not_run:
            left_out.append(f"task {task.id} (not run: {', '.join(task.not_run)})")
        elif not task.prompt or (graded and not task.needles):
            left_out.append(f"task {task.id} (no prompt or no needle)")
        else:
            rows.append({"id": task.id, "prompt": task.prompt, **({"needles": task.needles} if graded else {})})
    return rows or [{"id": "explore", "prompt": "Look around with the tools, and say what you found."}], left_out


def _texts(traffic: Traffic, summary: dict[str, Any], source: Path) -> dict[str, str]:
    name, scenarios = summary["environment"], _tasks(traffic)[0]
    tools = (f"| `{t['name']}` | {_code(t['method'] + ' ' + t['path'])} | {t['calls']} |" for t in summary["tools"])
    replaced = [
        f"{each['placeholder']}, found as {_code(each['found_as'])}: {_places(each)}" for each in summary["replaced"]
    ]
    personal = [
        f"{counted(each['values'], 'value')}, found as {each['kind']}: {_places(each)}" for each in summary["personal"]
    ]
    return {
        "environment.py": environment_source(name, traffic.endpoints, "needles" in scenarios[0]),
        "scenarios.yaml": "".join(
            "- " + "  ".join(f"{key}: {_in_yaml(value)}\n" for key, value in row.items()) for row in scenarios
        ),
        CONFIG_NAME: config_text("environment.py", Options()),
        "README.md": _README.format(
            name=name,
            exchanges=counted(traffic.count, "exchange"),
            source=_code(source.absolute().name),
            tools=counted(len(traffic.endpoints), "tool"),
            report=REPORT,
            data=EXCHANGES,
            rows="\n".join(tools),
        ),
        REPORT: _REPORT.format(
            dropped=_listed([f"{_code(what)} ×{count}" for what, count in summary["dropped"].items()]),
            replaced=_listed(replaced),
            personal=_listed(personal),
            skipped=_listed([_code(each) if each.startswith("task") else each for each in summary["left_out"]]),
        ),
    }


def _in_yaml(value: Any) -> str:
    """JSON is YAML, once the characters that YAML forbids are escaped."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in json.dumps(value, ensure_ascii=False))


def _code(text: str) -> str:
    return f"`{re.sub(r'[`|]', '?', ' '.join(visible(text).split()))}`"


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines) or "Nothing."
