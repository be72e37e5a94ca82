"""Tagged JSON, for Python values that plain JSON cannot hold. docs/reference/formats.md lists the tags."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Callable, Iterator
from typing import Any

from workbench.model.errors import InputError
from workbench.model.pointer import MISSING, child
from workbench.model.text import clip, visible

Json = Any
"""A tagged value: None, bool, int, finite float, str, or lists and string-keyed dicts of those."""

LEAF_TAGS = frozenset(
    {"$float", "$int", "$bytes", "$value", "$packed", "$rng", "$opaque", "$same", "$redacted", "$cut", "$digest"}
)
"""A dict with one of these keys stands for a single value."""
MARKER_TAGS = frozenset({"$type", "$keys", "$table", "$dtype"})
"""Keys that say what kind of container a dict is. They are not among its entries."""
ATTRIBUTES = "$attributes"
"""Holds the attributes of a container's subclass: one more key of a dict, or a last item of a list."""
TAGS = LEAF_TAGS | MARKER_TAGS | {"$set", "$array", ATTRIBUTES}
NATIVE = "(native)"
"""Among an object's attributes: what a type that is not written in Python holds behind them."""
MACHINERY = "machinery"
"""The `$type` of an opaque part of the state that is there to run things, such as a lock, a logger or a function."""

# The parts of a state that are not attributes of the environment object.
CLASSES, GLOBALS, FUNCTIONS = "@class", "@globals", "@functions"
FILES, TEMPORARY_FILES, OUTSIDE_FILES = "@files", "@temp", "@outside"

REMOVED: Json = {"$value": "removed", "$type": "file"}
"""Stands for the copy of a user's file or folder that the environment has removed."""

LARGEST_PLAIN_INT = 2**53
LONGEST_MESSAGE = 512 << 20
"""The most JSON that passes between the app and an instance at once. SQLite takes no row of twice this."""
_DEEPEST_INPUT = 128
_SCALARS = frozenset({str, int, float, bool, type(None)})
_MOST_FLAT_ENTRIES, _LONGEST_FLAT_TEXT = 64, 100_000

_readable_encoder = json.JSONEncoder(ensure_ascii=False)


class WrittenNumber(float):
    """A number from a file that prints as it was written, so that `1.10` can still serve as text."""

    text: str

    def __new__(cls, text: str) -> WrittenNumber:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return WrittenNumber, (self.text,)


def number_as_written(text: str) -> float:
    return float(text) if repr(float(text)) == text else WrittenNumber(text)


def json_writer(default: Callable[[Any], Any] | None = None) -> Callable[[Json], str]:
    """For compact, strict, ASCII-only JSON, which survives lone surrogates and NUL. `default` is as in `json`."""
    return json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False, default=default).encode


dumps = json_writer()


def flat_copy(value: Any) -> dict[str, Json] | None:
    """A copy, if it is a small dict of scalars that is its own tagged form, as most arguments and results are."""
    if type(value) is not dict or len(value) > _MOST_FLAT_ENTRIES:
        return None
    for key, item in (copy := value.copy()).items():  # A thread of the environment may be changing the original.
        if type(key) is not str or "$" in key or len(key) > _LONGEST_FLAT_TEXT:
            return None
        if (kind := type(item)) is int or kind is float:
            if not -LARGEST_PLAIN_INT <= item <= LARGEST_PLAIN_INT:
                return None
        elif not (len(item) <= _LONGEST_FLAT_TEXT if kind is str else item is None or kind is bool):
            return None
    return copy


def map_text(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy with each text changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def escape_key(key: str) -> str:
    """A key that could be read as a tag gets one more `$`."""
    return "$" + key if key[:1] == "$" and "$" + key.lstrip("$") in TAGS else key


def unescape_key(key: str) -> str:
    return key[1:] if key[:2] == "$$" and "$" + key.lstrip("$") in TAGS else key


def tag_number(number: int | float) -> Json:
    if isinstance(number, float):
        return number if math.isfinite(number) else {"$float": repr(float(number))}
    if abs(number) <= LARGEST_PLAIN_INT:
        return number
    # Python refuses to write very long integers in decimal.
    return {"$int": str(number) if number.bit_length() < 8000 else hex(number)}


def tag_bytes(data: bytes) -> Json:
    return {"$bytes": base64.b64encode(data).decode("ascii")}


def tag_numbers(value: Any, depth: int = 0) -> Json:
    """Parsed JSON or YAML made strict: NaN, infinities and huge integers become their tags."""
    if depth > _DEEPEST_INPUT:
        raise InputError(f"A value nests over {_DEEPEST_INPUT} levels deep, or holds itself.", "Flatten it.")
    if isinstance(value, dict):
        return {str(key): tag_numbers(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [tag_numbers(item, depth + 1) for item in value]
    return tag_number(value) if isinstance(value, (int, float)) else value


def untag(value: Json) -> Any:
    """The Python value for tagged numbers, bytes, sets and keys, less a container's attributes. Other tags stay."""
    if isinstance(value, list):
        return [untag(item) for item in value if not is_attributes(item)]
    if not isinstance(value, dict):
        return value
    if "$" not in "".join(value):
        return {key: untag(item) for key, item in value.items()}
    if ATTRIBUTES in value:
        return untag({key: item for key, item in value.items() if key != ATTRIBUTES})
    try:
        if value.keys() == {"$float"}:
            return float(value["$float"])
        if value.keys() == {"$int"}:
            return int(value["$int"], 0)
        if value.keys() == {"$bytes"}:
            return base64.b64decode(value["$bytes"], validate=True)
        if value.keys() == {"$set"}:
            return {_hashable(untag(item)) for item in value["$set"]}
        if "$keys" in value:
            return {untag_key(key): untag(item) for key, item in entries(value)}
    except (TypeError, ValueError):
        pass  # Someone's own key that only looks like a tag.
    return {unescape_key(key): untag(item) for key, item in value.items()}


def untag_key(key: str) -> Any:
    """The Python key for one key of a dict marked `$keys`."""
    return _hashable(untag(json.loads(key)))


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_hashable(item) for item in value)
    return frozenset(value) if isinstance(value, set) else value


def is_leaf(value: Json) -> bool:
    if isinstance(value, dict):
        return len(value) <= 4 and not LEAF_TAGS.isdisjoint(value)
    return not isinstance(value, list)


def entries(value: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """A dict's own keys and values, without its marker tags."""
    return ((key, item) for key, item in value.items() if key not in MARKER_TAGS)


def same(left: Json, right: Json) -> bool:
    """Equality that tells 1 from 1.0 from True, and one key order from another.

    It is about what was recorded. Before calling two things in the world the same, look for `cuts`.
    """
    return left is right or (left == right and (type(left) is str or repr(left) == repr(right)))


def is_cut(value: Json) -> bool:
    """Whether any part of the value cannot be compared. See `cuts`."""
    return next(cuts(value), None) is not None


def cuts(value: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """The path and the mark of each part that was left out at a limit, or is opaque.

    Machinery inside the value is passed over: an object that holds a lock can still be compared.
    """
    if isinstance(value, dict) and ("$cut" in value or "$opaque" in value):
        yield path, value
    elif isinstance(value, (dict, list)) and _has_parts(value) and _has_mark(dumps(value)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, (dict, list)) and not is_machinery(item):
                yield from cuts(item, child(path, str(key)))


def _has_parts(value: dict[str, Json] | list[Json]) -> bool:
    return not _SCALARS.issuperset(map(type, value.values() if isinstance(value, dict) else value))


def _has_mark(text: str) -> bool:
    return '"$cut":' in text or text.count('"$opaque":') > text.count(f'","$type":"{MACHINERY}"}}')


def is_machinery(value: Json) -> bool:
    return isinstance(value, dict) and "$opaque" in value and value.get("$type") == MACHINERY


def is_attributes(value: Json) -> bool:
    """Whether an item of a list is the list's own attributes."""
    return isinstance(value, dict) and len(value) == 1 and ATTRIBUTES in value


def without_attributes(value: Json) -> Json:
    """Containers as their items alone, which is how JSON sends them."""
    if isinstance(value, list):
        return [without_attributes(item) for item in value if not is_attributes(item)]
    if isinstance(value, dict):
        return {key: without_attributes(item) for key, item in value.items() if key != ATTRIBUTES}
    return value


def brief(value: Json, limit: int = 80) -> str:
    """A value on one line, safe for a terminal. Reads no more of a large value than it shows."""
    text = ""
    for piece in _pieces(value, limit):
        text += piece
        if len(text) > limit:
            break
    return visible(clip(text, limit))


def _pieces(value: Json, limit: int) -> Iterator[str]:
    if value is MISSING:
        yield repr(MISSING)
    elif isinstance(value, str):
        yield _readable_encoder.encode(value[:limit])
    elif isinstance(value, list):
        yield from _joined("[", (_pieces(item, limit) for item in value), "]")
    elif not isinstance(value, dict):
        yield dumps(value)
    elif is_leaf(value):
        yield _leaf_text(value, limit)
    elif isinstance(value.get("$set"), list):
        yield from _joined("{", (_pieces(item, limit) for item in value["$set"]), "}")
    elif "$array" in value:
        yield from _pieces(value["$array"], limit)
    else:
        yield str(value.get("$type", ""))
        yield from _joined("{", (_entry_pieces(key, item, limit) for key, item in entries(value)), "}")


def _entry_pieces(key: str, item: Json, limit: int) -> Iterator[str]:
    yield _readable_encoder.encode(unescape_key(key[:limit]))[1:-1] + ": "
    yield from _pieces(item, limit)


def _joined(opening: str, items: Iterator[Iterator[str]], closing: str) -> Iterator[str]:
    yield opening
    for position, pieces in enumerate(items):
        yield ", " if position else ""
        yield from pieces
    yield closing


def _leaf_text(value: dict[str, Json], limit: int) -> str:
    tag = next(key for key in value if key in LEAF_TAGS)
    content = str(value[tag])[: limit * 2].replace("\n", "\\n")
    if tag in ("$float", "$int", "$value"):
        return content
    if tag == "$bytes":
        return repr(untag({tag: content[: len(content) // 4 * 4]}))
    if tag == "$packed":
        return f"<{value.get('$dtype')} array {value.get('shape')}>"
    label = {"$rng": "random state ", "$same": "same as ", "$cut": "cut: ", "$digest": "digest "}.get(tag, "")
    return "<redacted>" if tag == "$redacted" else f"<{label}{content}>"


def show_number(number: float | None, signed: bool = False) -> str:
    """A reward or score for people: unknown is a dash, and a tiny value is never rounded to zero."""
    if number is None:
        return "—"
    number += 0.0  # No "-0.00".
    sign = "+" if signed and number else ""
    if number == 0 or (0.005 < abs(number) < 1e12 and abs(round(number, 2) - number) < 1e-9):
        return f"{number:{sign}.2f}"
    text = f"{number:{sign}.6g}"
    # 0.9999999 must not read as full marks.
    return f"{number:{sign}}" if float(text) == round(float(text), 2) else text


def show_mean(mean: float | None) -> str:
    """To three digits, unless that would make it look like a whole number."""
    short = mean and float(f"{mean:.3g}")
    return show_number(short if short and not float(short).is_integer() else mean)
