"""A value as JSON on as few lines as read well."""

from __future__ import annotations

import json
from collections.abc import Iterator

from workbench.model import pointer
from workbench.model.values import Json

_DEEPEST = 4
_MOST_ITEMS = 200

to_json = json.JSONEncoder(ensure_ascii=False).encode


def json_start(value: Json, length: int) -> str:
    """No more of the value is read than makes that many characters."""
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(value):
        text += piece[:length]
        if len(text) >= length:
            break
    return text[:length]


def json_lines(value: Json, width: int, path: str = "", lead: str = "", tail: str = "") -> Iterator[tuple[str, str]]:
    """Lines that together are the value's JSON, each with the path of what it holds."""
    depth = path.count("/")
    margin, text = " " * depth, to_json(value)
    keyed = isinstance(value, dict)
    nested = keyed or (isinstance(value, list) and any(isinstance(item, (dict, list, str)) for item in value))
    if depth + len(lead) + len(text) < width or not nested or len(value) > _MOST_ITEMS or depth >= _DEEPEST:
        yield f"{margin}{lead}{text}{tail}", path
        return
    yield f"{margin}{lead}{text[0]}", path
    for position, (key, item) in enumerate(value.items() if keyed else enumerate(value), 1):
        label = f"{to_json(key)}: " if keyed else ""
        yield from json_lines(item, width, pointer.child(path, key), label, "," if position < len(value) else "")
    yield f"{margin}{text[-1]}{tail}", path
