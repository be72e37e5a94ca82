"""The JSONL data that goes with a grader."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from workbench.model import limits
from workbench.model.errors import InputError, suggest
from workbench.model.json_text import parse_jsonl
from workbench.model.text import read_text

Row = dict[str, Any]

_PROMPT_KEYS = ("prompt", "question", "input")


def read_rows(folder: Path, data: object) -> dict[str, Row]:
    """By their `id` if each has its own, and else by position, from 0."""
    nearby = sorted(file.name for file in folder.glob("*.jsonl"))
    if not isinstance(data, str):
        found = f"Beside it are {', '.join(nearby)}." if nearby else "No JSONL file is beside it."
        raise InputError(f"Which rows is the grader to be played on? {found}", "Add --data FILE.")
    path = folder / data
    if not path.is_file():
        raise InputError(f"There is no file {path}.", suggest(path.name, nearby) if nearby else "Check --data.")
    rows = [_row(row, f"{path}, line {number}") for number, row in parse_jsonl(read_text(path, limits.DATA), path)]
    if not rows:
        raise InputError(f"{path} holds no rows.", 'Add one to a line, like {"messages": […], "answer": "…"}.')
    by_id = {str(row["id"]): row for row in rows if type(row.get("id")) in (str, int) and row["id"] != ""}
    return by_id if len(by_id) == len(rows) else {str(position): row for position, row in enumerate(rows)}


def _row(row: Any, place: str) -> Row:
    if not isinstance(row, dict):
        raise InputError(
            f"{place}: A row must be a JSON object.", "Write one object to a line, with no list around them."
        )
    if row.keys() == {"item"} and isinstance(row["item"], dict):  # As the Evals API has them.
        row = row["item"]
    if not _all_have(row.get("messages") or [], "role"):
        raise InputError(f"{place}: `messages` is not a list of messages.", 'Write [{"role": "user", "content": "…"}].')
    tools = row.get("tools") or []
    functions = [each.get("function", each) for each in tools] if _all_have(tools) else None
    if not _all_have(functions, "name") or not _all_have([each.get("parameters") or {} for each in functions or ()]):
        hint = 'Write [{"type": "function", "function": {"name": "…", "parameters": {…}}}].'
        raise InputError(f"{place}: `tools` is not a list of functions.", hint)
    return dict(row)


def _all_have(values: Any, *texts: str) -> bool:
    """Whether it is a list of objects, each with text under those keys."""
    return isinstance(values, list) and all(
        isinstance(each, dict) and all(isinstance(each.get(key), str) for key in texts) for each in values
    )


def messages_in(row: Row) -> list[Row]:
    prompts = [{"role": "user", "content": row[key]} for key in _PROMPT_KEYS if isinstance(row.get(key), str)]
    return row.get("messages") or prompts[:1]
