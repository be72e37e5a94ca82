"""What `sessions export --format` offers. The modules are imported on use, so that the command starts quickly."""

from __future__ import annotations

from typing import NamedTuple


class Writer(NamedTuple):
    summary: str
    function: str
    """As `module:name`. It takes recordings, and returns a `Written`."""


WRITERS = {
    "art": Writer("ART trajectory groups", "workbench.formats.rollouts.writing:write_art"),
    "chat": Writer("chat JSONL", "workbench.formats.rollouts.writing:write_chat"),
    "html": Writer("a web page", "workbench.reports.exporting:write_html"),
    "markdown": Writer("the same as Markdown", "workbench.reports.exporting:write_markdown"),
}
