"""What the user allows an environment beyond its own folder, when no person chooses its actions."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from workbench.model.errors import NeedsPermission
from workbench.model.target import Confinement, Launch
from workbench.targets import consent
from workbench.targets.sharing import ALLOW_WRITES
from workbench.targets.user_folders import cache_folder, settings_folder

_in_this_process: dict[str, list[str]] = {}
_adopted: dict[str, Confinement] = {}


class RefusedWrite(consent.NeedsConsent):
    """Only a person who has read the path can agree, so `--yes` does not answer it."""

    def __init__(self, launch: Launch, path: str, place: str) -> None:
        message = (
            f"The environment tried to change {path}, which is outside its own folder, and was stopped. "
            f"To go on, it must be allowed to change anything in {place}, with actions that no person chose."
        )
        hint = (
            f"Have it use relative paths or tempfile. To allow it instead, set {ALLOW_WRITES} to that folder, "
            "or run the command in a terminal, which asks once."
        )
        super().__init__(message, hint, _subject(launch), lasting=True)
        self.path, self.place = path, place

    def grant(self) -> None:
        _in_this_process.setdefault(self._subject, []).append(self.place)
        with contextlib.suppress(OSError):  # Then it is asked again next time.
            _record().parent.mkdir(parents=True, exist_ok=True)
            with _record().open("a", encoding="ascii") as record:
                record.write(json.dumps([self._subject, self.place]) + "\n")


def confinement_of(launch: Launch) -> Confinement:
    if (subject := _subject(launch)) in _adopted:
        return _adopted[subject]
    named = (
        os.path.abspath(os.path.expanduser(each)) for each in os.environ.get(ALLOW_WRITES, "").split(os.pathsep) if each
    )
    kept = (place for whose, place in _kept() if whose == subject)
    writable = dict.fromkeys((*named, *kept, *_in_this_process.get(subject, ())))
    protected = (cache_folder(), _record().parent, launch.workspace)
    required = not consent.is_granted(f"unconfined {subject}")
    return Confinement(tuple(writable), tuple(str(each) for each in protected if each), required)


def adopt(launch: Launch, confinement: Confinement) -> None:
    """In a process that runs jobs: what the user allowed where the run began."""
    _adopted[_subject(launch)] = confinement


def require_unconfined(launch: Launch) -> None:
    try:
        consent.require(
            f"unconfined {_subject(launch)}",
            "This system cannot keep the environment's writes in its own folder, which takes Linux 5.19 or later with "
            "Landlock. Actions that no person chose could change or delete any of your files.",
            "Add --sandbox bubblewrap, or --yes to agree.",
        )
    except consent.NeedsConsent as question:
        raise NeedsPermission(question) from None


def _subject(launch: Launch) -> str:
    return f"{launch.scheme}:{launch.location}:{launch.attribute or ''} in {launch.root}"


def _kept() -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError):
        for line in _record().read_text("ascii", "replace").splitlines():
            with contextlib.suppress(ValueError, TypeError):  # People edit it to take an answer back.
                whose, place = json.loads(line)
                yield whose, str(place)


def _record() -> Path:
    """Beside the record of consent, and never in the workspace."""
    return settings_folder() / "allowed-writes.jsonl"
