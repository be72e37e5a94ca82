"""Asking before anything that the user may not expect: replaying against a server, running or installing code."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.targets.user_folders import settings_folder

_lock = threading.Lock()
_granted: set[str] = set()
_declined: set[str] = set()
_typed: set[str] = set()
_ask: Callable[[str], bool] | None = None


class NeedsConsent(InputError):
    """Put the message to the user. If they agree, call `grant` and try again."""

    def __init__(self, message: str, hint: str, subject: str, lasting: bool) -> None:
        super().__init__(message, hint)
        self._subject, self.lasting = subject, lasting

    def grant(self) -> None:
        _granted.add(self._subject)
        if self.lasting:
            with contextlib.suppress(OSError):  # Then it is asked again next time.
                _record().parent.mkdir(parents=True, exist_ok=True)
                with _record().open("a", encoding="ascii") as record:
                    record.write(ascii(self._subject) + "\n")


def answer_with(ask: Callable[[str], bool] | None) -> None:
    """Have questions answered on the spot, rather than raised."""
    global _ask
    _ask = ask


def note_typed(options: Options) -> None:
    """Call this where the user gives options. Later they are mixed with those of files, which may be a stranger's."""
    from workbench.targets.sharing import names_in

    _typed.update(options.requirements, (f"${{{name}}}" for name in names_in(options.to_json())))


def was_typed(text: str) -> bool:
    """For a requirement, or a variable as ${NAME}."""
    return text in _typed


def is_granted(subject: str) -> bool:
    if subject in _granted or os.environ.get("WORKBENCH_YES") == "1":
        return True
    try:
        return ascii(subject) in _record().read_text("ascii", "replace").split("\n")
    except OSError:
        return False


def require(subject: str, message: str, hint: str = "Add --yes to agree.", lasting: bool = True) -> None:
    """Returns if the user agrees to the subject, or has before. Only a `lasting` yes outlives this process."""
    with _lock:
        if is_granted(subject):
            return
        question = NeedsConsent(message, hint, subject, lasting)
        if _ask is None or subject in _declined:
            raise question
        if not _ask(message):
            _declined.add(subject)
            raise question
        question.grant()


def require_for_servers(addresses: str, message: str) -> None:
    """One yes covers both resetting a server and replaying against it."""
    require(f"replay {addresses}", message, "Add --yes to agree; it is asked once for each target.")


def _record() -> Path:
    """With the user's settings, not in the workspace: a cloned repository must not bring its own consent."""
    return settings_folder() / "consent.txt"
