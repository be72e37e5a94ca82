"""One object of a grader file, whose errors name the file and the key."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Collection, Iterator
from typing import Any

from workbench.model.errors import InputError, suggest
from workbench.model.graders.templates import namespaces_in

_KINDS: dict[type, str] = {str: "text in quotes", list: "a list", dict: "an object"}


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


class Fields:
    """A null counts as left out, since the service writes one for each option that is unset."""

    def __init__(self, data: Any, file: str, place: str = "", namespaces: set[str] | None = None) -> None:
        self.file, self.place = file, place
        self.namespaces = set() if namespaces is None else namespaces
        """Those that the templates read so far name."""
        if not isinstance(data, dict):
            raise self.error("", f"{json.dumps(data):.40} is not an object.", 'Write {"type": …}.')
        self.data = {key: value for key, value in data.items() if value is not None}

    def _path(self, key: str) -> str:
        return ".".join(filter(None, (self.place, key)))

    def error(self, key: str, message: str, hint: str) -> InputError:
        return InputError(f"{', '.join(filter(None, (self.file, self._path(key))))}: {message}", hint)

    @contextlib.contextmanager
    def at(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.error(key, error.message, error.hint) from None

    def inner(self, key: str, data: Any) -> Fields:
        return Fields(data, self.file, self._path(key), self.namespaces)

    def apart(self, key: str, data: Any) -> Fields:
        """For another grader, whose templates are its own."""
        return Fields(data, self.file, self._path(key))

    def allow(self, keys: Collection[str]) -> None:
        for key in self.data:
            if key not in keys:
                raise self.error("", f"There is no key '{key}' here.", suggest(key, keys))

    def get(self, key: str, *kinds: type, default: Any = None) -> Any:
        """Without a default, the key is required."""
        expected = " or ".join(_KINDS[kind] for kind in kinds)
        if key not in self.data:
            if default is None:
                raise self.error("", f"'{key}' is missing.", f"Add it, as {expected}.")
            return default
        if not isinstance(self.data[key], kinds):
            raise self.error(key, f"{json.dumps(self.data[key]):.40} is not {expected}.", "Correct it.")
        return self.data[key]

    def choice(self, key: str, choices: Collection[str]) -> str:
        if key not in self.data:
            raise self.error("", f"'{key}' is missing.", f"Add one of: {', '.join(choices)}.")
        value: str = self.get(key, str)
        if value not in choices:
            raise self.error(key, f"There is no {key} '{value:.60}'.", suggest(value, choices))
        return value

    def template(self, key: str) -> str:
        text: str = self.get(key, str)
        with self.at(key):
            self.namespaces |= namespaces_in(text)
        return text

    def number(self, key: str) -> float | None:
        if key in self.data and not is_number(self.data[key]):
            raise self.error(key, f"{json.dumps(self.data[key]):.40} is not a number.", "Write digits, without quotes.")
        return self.data.get(key)

    def filled(self, key: str, kind: type) -> Any:
        if not (value := self.get(key, kind)):
            raise self.error(key, "It is empty.", "Fill it in.")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        if not all(isinstance(each, str) for each in self.filled(key, list)):
            raise self.error(key, "It holds something other than text.", "Put each in quotes.")
        return tuple(self.data[key])
