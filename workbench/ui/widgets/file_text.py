"""The present text of a file that a tool is about to overwrite."""

from __future__ import annotations

import re

from workbench.model import pointer
from workbench.model.description import Tool
from workbench.model.values import Json
from workbench.ui.widgets.seen import names_a_file

_WRITES = re.compile(r"write|create|save|put|update", re.IGNORECASE)
_TEXT_ARGUMENTS = ("content", "contents", "text", "file_text", "new_content", "code", "source", "body", "data")


def file_arguments(tool: Tool) -> tuple[str, str] | None:
    """For a tool that writes a whole file: the arguments for its path and its text."""
    path = next(filter(names_a_file, tool.parameters), None)
    text = next((name for name in _TEXT_ARGUMENTS if name in tool.parameters), None)
    return (path, text) if path and text and _WRITES.search(tool.name) else None


def file_text(state: Json, path: str) -> str | None:
    """From the working folder, or from an attribute that maps paths to texts. None unless the text is whole."""
    if not isinstance(state, dict):
        return None
    path = path.removeprefix("./")
    on_disk = pointer.lookup(state, "/@files" + "".join(pointer.child("", part) for part in path.split("/")))
    in_memory = (held.get(path) for name, held in state.items() if "file" in name.lower() and isinstance(held, dict))
    text = next((each for each in (on_disk, *in_memory) if isinstance(each, str)), None)
    return None if text is None or "<redacted " in text else text
