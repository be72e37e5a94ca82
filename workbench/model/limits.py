"""How large each kind of file may be, once expanded. docs/reference/limits.md states the same figures."""

from __future__ import annotations

from dataclasses import dataclass

from workbench.model.errors import InputError

MB = 1 << 20
GB = 1 << 30
LEVELS = 200
"""Of nesting, in YAML and in JSON that people write."""


@dataclass(frozen=True)
class Limit:
    what: str
    most: int
    """In bytes."""
    hint: str

    def check(self, size: int, name: object) -> None:
        if size > self.most:
            amount = f"{self.most / GB:g} GB" if self.most >= GB else f"{self.most / MB:g} MB"
            raise InputError(f"{name} is over {amount}, the limit for {self.what}.", self.hint)


TEXT = Limit("settings, code and other typed text", 32 * MB, "Check that it is the file you meant.")
YAML = Limit("YAML", 32 * MB, "Split it, or keep large data in JSON or JSONL.")
YAML_VALUES = 2_000_000
SCRIPT = Limit("a script", 64 * MB, "Check that it is the script you meant, or split it.")
DATA = Limit("a data file", 512 * MB, "Keep only the rows that you need, or load them in your own code.")
STATE = Limit("a server's state", 512 * MB, "Have a command print only the part that the checks need.")
ARTIFACT = Limit("an artifact", 8 * GB, "Each episode gets a copy. Open larger data from your own code.")
EXPORT = Limit("the files of an export", 1 * GB, "Publish large data separately, and have the environment fetch it.")
SESSIONS = Limit("exported sessions", 2 * GB, "Export fewer sessions to each file.")
CAPTURE = Limit("recorded traffic", 4 * GB, "Record a shorter visit, or leave out media.")
CAPTURE_ENTRY = Limit("one recorded request", 256 * MB, "Remove that entry.")
