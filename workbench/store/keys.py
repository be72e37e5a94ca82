"""The keys that sessions are filtered, sorted and grouped by, each as SQL over the `sessions` table."""

from __future__ import annotations

import json
import typing
from dataclasses import dataclass

from workbench.model.errors import InputError, suggest
from workbench.model.session import Outcome
from workbench.model.values import dumps
from workbench.store.database import Database


@dataclass(frozen=True)
class Sql:
    """`text` is only ever made of this package's own strings. What the user typed goes in `values`."""

    text: str
    values: tuple[object, ...] = ()

    @classmethod
    def of(cls, template: str, *parts: Sql) -> Sql:
        """Each `{}` in the template stands for the next part."""
        return cls(template.format(*(part.text for part in parts)), sum((part.values for part in parts), ()))

    @classmethod
    def joined(cls, separator: str, parts: list[Sql]) -> Sql:
        return cls.of(separator.join("{}" for _ in parts), *parts)


@dataclass(frozen=True)
class Key:
    name: str
    sql: Sql
    kind: type = str
    choices: tuple[str, ...] = ()
    """Every value, where they are known."""

    @property
    def is_number(self) -> bool:
        return self.kind is not str

    @property
    def value(self) -> Sql:
        """For grouping: 0.1 + 0.2 and 0.3 are one value."""
        return Sql.of("round({}, 12)", self.sql) if self.kind is float else self.sql


_NEWEST_GRADE = """(
    SELECT reward FROM grades WHERE session = sessions.id AND grader != 'label' ORDER BY grades.number DESC LIMIT 1)"""
_KEYS = {
    key.name: key
    for key in (
        Key("session", Sql("sessions.id")),
        Key("reward", Sql("reward"), float),
        Key("steps", Sql("step_count"), int),
        Key("outcome", Sql("outcome"), choices=typing.get_args(Outcome)),
        Key("target", Sql("target")),
        Key("scenario", Sql("scenario")),
        Key("seed", Sql("seed"), int),
        Key("agent", Sql("json_extract(agent, '$.name')")),
        Key("origin", Sql("origin")),
        Key("run", Sql("run")),
        Key("train_step", Sql("train_step"), int),
        Key("group", Sql('"group"')),
        Key("path", Sql("sessions.path")),
        Key("regraded", Sql(_NEWEST_GRADE), float),
    )
}
_OTHER_NAMES = {"step": "train_step", "global_step": "train_step", "model": "agent", "score": "reward"}
"""As trainers' files have them."""
_FAMILIES = {"terms": "term", "calls": "tool"}
KEY_NAMES = ", ".join((*_KEYS, "terms.NAME", "calls.TOOL"))
_TOOLS_ON_OFFER = """
    SELECT json_extract(tool.value, '$.name') FROM blobs, json_each(blobs.json, '$.tools') AS tool
    WHERE digest IN (SELECT description FROM sessions)"""


def resembles_key(word: str) -> bool:
    import difflib

    return bool(difflib.get_close_matches(word.casefold().partition(".")[0], [*_KEYS, *_FAMILIES, "model"], 1, 0.8))


def key_named(database: Database, typed: str) -> Key:
    """A term or tool that no session has is an error too, since it would quietly match nothing."""
    family, _, name = typed.strip().partition(".")
    family, name = family.casefold(), unquoted(name)
    if family in _KEYS and not name:
        return _KEYS[family]
    if family not in _FAMILIES or not name:
        known = [*_KEYS, *(f"{each}.{name}" for each in _FAMILIES for name in _names(database, each))]
        same = [each for each in known if each.partition(".")[2].casefold() == (name or family).casefold()]
        raise InputError(
            f"Sessions have no key '{typed}'.", suggest(same[0] if same else _OTHER_NAMES.get(family, typed), known)
        )
    if '"' in name:  # SQLite's JSON paths cannot spell it.
        value = Sql(f"(SELECT value FROM json_each({family}) WHERE key = ?)", (name,))
    else:
        value = Sql(f"json_extract({family}, ?)", (f"$.{dumps(name)}",))
    is_used = database.query(f"SELECT 1 FROM sessions WHERE {value.text} NOT NULL LIMIT 1", value.values)
    if not is_used and name not in (known := _names(database, family)):
        raise InputError(f"No session has a {_FAMILIES[family]} named '{name}'.", suggest(name, known))
    if family == "calls":
        value = Sql.of("coalesce({}, iif(calls IS NULL, NULL, 0))", value)
    return Key(f"{family}.{name}", value, int if family == "calls" else float)


def _names(database: Database, family: str) -> list[str]:
    sql = f"SELECT DISTINCT key FROM sessions, json_each(sessions.{family})"
    return [row[0] for row in database.query(f"{sql} UNION {_TOOLS_ON_OFFER}" if family == "calls" else sql)]


def unquoted(text: str) -> str:
    """Double quotes are JSON's, and single quotes are literal."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        try:
            return str(json.loads(text, strict=False))
        except ValueError:
            return text[1:-1]
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text
