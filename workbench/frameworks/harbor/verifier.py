"""What the audit needs to know of a task's verifier."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from workbench.frameworks.harbor.files.reading import read_plain_file
from workbench.model.grading import Verifier

_SCRIPTS = (".sh", ".bash", ".py", ".js", ".ts", ".rb", ".ini", ".toml", ".cfg", "")
_MOST_SCRIPTS = 40
_LARGEST = 200_000


def verifier_of(task: Path) -> Verifier:
    folders = (task / "tests", *sorted(task.glob("steps/*/tests")))
    return Verifier(
        scripts=dict(each for folder in folders for each in _scripts(task, folder)),
        image=_text(task / "environment" / "Dockerfile"),
        own_paths=("/tests", "/solution", "/logs/agent/oracle.txt", "/logs/verifier/test-stdout.txt"),
        reward_files=("/logs/verifier/reward.json", "/logs/verifier/reward.txt"),
        to_demote="Set `user` under [agent] in task.toml.",
        to_separate='Set `environment_mode = "separate"` under [verifier] in task.toml.',
    )


def _scripts(task: Path, folder: Path) -> Iterator[tuple[str, str]]:
    files = (each for each in folder.rglob("*") if each.suffix in _SCRIPTS and each.name != "Dockerfile")
    for file in sorted(files, key=lambda each: (each.name != "test.sh", len(each.parts), each))[:_MOST_SCRIPTS]:
        if text := _text(file):
            yield file.relative_to(task).as_posix(), text


def _text(file: Path) -> str:
    data = read_plain_file(str(file), _LARGEST) or b""
    return "" if b"\0" in data else data.decode(errors="replace")
