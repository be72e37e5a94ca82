"""REA captures: evidence.json holds HAR entries, manifest.json names the tools, and a bundle adds tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.json_text import parse_json
from workbench.model.text import read_text
from workbench.sdk.har.endpoints import Declared
from workbench.sdk.har.entries import part, rows
from workbench.sdk.har.stream import JsonStream

_NOTHING_TO_RUN = ("deploy_env", "deploy_agent")


@dataclass
class ReaTask:
    id: str
    prompt: str | None = None
    needles: list[str] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)


class ReaCapture:
    def __init__(self, folder: Path) -> None:
        found = [each for each in (folder, *sorted(folder.glob("envs/*/"))) if _is_capture(each)]
        if not found:
            raise InputError(
                f"{folder} is a folder without manifest.json and evidence.json.",
                "Give a HAR file, an REA capture, or a bundle with one in envs/NAME.",
            )
        if len(found) > 1 and found[0] != folder:
            names = ", ".join(each.name for each in found)
            raise InputError(f"{folder} holds several captures: {names}.", f"Name one, as in {found[0]}")
        self.evidence = found[0] / "evidence.json"
        manifest = part(_read_json(found[0] / "manifest.json"), "normalized_result")
        self.name = str(manifest.get("name") or found[0].name)
        self.tasks = [_task(path) for path in sorted(folder.glob("tasks/*.json"))]
        self._tools = _tools(manifest, found[0] / "manifest.json")

    def entries(self, on_bytes: Callable[[int], None]) -> Iterator[tuple[Any, Declared | None]]:
        stream = JsonStream(self.evidence, on_bytes)
        for record, _ in stream.items("normalized_result", "records"):
            yield part(record, "reported"), self._tools.get(str(part(record).get("ordinal")))
        if not stream.found:
            raise InputError(
                f"{self.evidence} has no list normalized_result.records.",
                "Only evidence made from a HAR can be replayed, not that of a browser scenario.",
            )

    def notes(self) -> list[str]:
        return [f"Task {task.id}: not run: {', '.join(task.not_run)}." for task in self.tasks if task.not_run]


def _is_capture(folder: Path) -> bool:
    return (folder / "manifest.json").is_file() and (folder / "evidence.json").is_file()


def _read_json(path: Path) -> Any:
    return parse_json(read_text(path, limits.DATA), path)


def _tools(manifest: dict[str, Any], path: Path) -> dict[str, Declared]:
    """By the ordinals of their records."""
    if not isinstance(manifest.get("tools"), list):
        raise InputError(f"{path} has no list normalized_result.tools.", "Check that REA wrote it.")
    tools = {}
    for number, tool in enumerate(rows(manifest, "tools"), 1):
        try:
            variables = tuple((int(each["index"]) + 1, str(each["name"])) for each in rows(tool, "params"))
            declared = Declared(str(tool["name"]), variables)
            tools.update(dict.fromkeys(map(str, tool["record_ordinals"]), declared))
        except (KeyError, TypeError, ValueError):
            hint = "A tool needs name and record_ordinals, and each of its params an index and a name."
            raise InputError(f"{path}: tool number {number} is incomplete.", hint) from None
    return tools


def _task(path: Path) -> ReaTask:
    steps, task = _read_json(path), ReaTask(path.stem)
    if not isinstance(steps, list):
        raise InputError(f"{path} is not a list of steps.", "Mend it, or move it out of tasks/.")
    for step in map(part, steps):
        kind = str(step.get("type"))
        if kind == "prompt_agent" and task.prompt is None:
            task.prompt = "\n\n".join(str(step[key]) for key in ("system_prompt", "prompt") if step.get(key))
        elif kind == "agent_prompt_response_verifier" and "prompt_agent" not in task.not_run:
            _add_criteria(task, step)
        elif kind not in _NOTHING_TO_RUN:
            task.not_run.append(kind)
    return task


def _add_criteria(task: ReaTask, step: dict[str, Any]) -> None:
    criteria, aggregator = rows(step, "criteria"), step.get("score_aggregator") or "all_pass"
    if aggregator != "all_pass" and len(criteria) > 1:
        task.not_run.append(f"{step['type']} with {aggregator}")
        return
    for criterion in criteria:
        kind, needles = str(criterion.get("type", "response_contains")), criterion.get("needles")
        if kind == "response_contains" and isinstance(needles, list) and needles:
            task.needles += map(str, needles)
        else:
            task.not_run.append(kind)
