"""The server of one instance with its folder: started clean, set up, and read as hidden state."""

from __future__ import annotations

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from workbench.frameworks.mcp.command import Command, variables_for
from workbench.frameworks.mcp.connection import Connection, Rejected, ServerLost, parsed
from workbench.frameworks.mcp.settings import Settings, Shell, Start, ToolUse
from workbench.frameworks.mcp.transports import Http, Stdio
from workbench.model import limits
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.model_calls import reachable_with
from workbench.model.removal import remove_folder
from workbench.model.short_paths import shortest
from workbench.model.text import clip, read_bytes, read_stream
from workbench.sdk import Refusal
from workbench.worker.host import Context
from workbench.worker.withheld import is_task_or_session, is_withheld

_NOT_COPIED = ("__pycache__", ".DS_Store")
_DATABASE_HEADER = b"SQLite format 3\0"


@dataclass(frozen=True)
class Unreadable:
    """Stands for state that could not be read. A check that uses it fails, rather than scoring a guess."""

    reason: str

    def __bool__(self) -> bool:
        raise LookupError(f"This state could not be read: {self.reason}")

    def __eq__(self, other: object) -> bool:
        return bool(self)


class Server:
    connection: Connection

    def __init__(self, location: str, context: Context, settings: Settings) -> None:
        self.folder, self._root = Path(context.folder), Path(context.launch.root).resolve()
        # Not captured: launchers such as npx leave files there that differ on every run.
        self._temporary = f"{context.folder}-server-tmp"
        self._variables = variables_for(context.launch, settings.env, shortest(self._temporary))
        self._location, self._headers = location, context.launch.headers
        self.command = Command(context.launch, self._variables) if context.launch.scheme == "mcp" else None
        self._running = False
        self._untouched: Start | None = None
        """How the running server was started, until an episode uses it."""

    def start(self, start: Start) -> None:
        """Have a new server, or for a URL a new session, with all done that comes before the first call."""
        before, _ = start.split()
        if self._untouched == before:
            return
        self.stop()
        remove_folder(self._temporary)
        os.mkdir(self._temporary)
        self._restore(before.files)
        self._set_up(before.setup)
        self._connect()
        self._untouched = before

    def begin(self, start: Start) -> None:
        """Make ready for an episode. The server that described itself serves the first one, if it fits."""
        self.start(start)
        self._untouched = None
        self._set_up(start.split()[1])

    def stop(self) -> None:
        self._untouched = None
        if self._running:
            self._running = False
            self.connection.close()

    def call_tool(self, name: str, /, **arguments: Any) -> Any:
        """Call any of the server's tools, hidden ones too. It is no turn of the agent's. Raises Refusal on an error."""
        reply = self.connection.call(name, arguments)
        if reply.failed:
            tools = self.connection.tools()
            advice = "" if name in tools else f" {suggest(name, tools)}"
            raise Refusal(f"{name} failed: {reply.text}{advice}")
        return reply.data

    def read(self, source: Shell | ToolUse | Path) -> Any:
        try:
            return _contents(source) if isinstance(source, Path) else self._run(source)
        except (Refusal, Rejected, OSError, sqlite3.Error) as failure:
            return Unreadable(clip(str(failure), 500))
        except InputError as error:
            return Unreadable(error.message)

    def _connect(self) -> None:
        command = self.command
        try:
            self.connection = Connection.open(
                lambda: Stdio(command, self.folder) if command else Http(self._location, self._headers)
            )
        except (ServerLost, Rejected) as failure:
            hint = "Check the URL and that the server is running. If it wants a key, add --header."
            if command is not None:
                hint = " ".join(self.warnings()) or "Check that the command starts an MCP server on stdio."
            raise RunError(f"No MCP session could be opened. {failure}", hint) from None
        if command is not None:
            self.connection.models = reachable_with(command.variables, os.environ)
        self._running = True

    def warnings(self) -> list[str]:
        return [
            f"The server runs in a private folder, which has no '{name}'. To give it a copy, list that under "
            "`files` in environment.toml's [mcp] table; to let it change the original, write the absolute path."
            for name in (self.command.left_behind(self.folder) if self.command else ())
        ]

    def _restore(self, files: tuple[Path, ...]) -> None:
        for entry in self.folder.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                remove_folder(str(entry))
            else:
                entry.unlink()
        for source in files:
            try:
                if source.is_dir():
                    # Links are followed, so that the server cannot write through one to the original.
                    ignore = partial(self._not_copied, source)
                    shutil.copytree(source, self.folder / source.name, ignore=ignore, dirs_exist_ok=True)
                else:
                    shutil.copy(source, self.folder / source.name)
            except OSError as error:
                raise RunError(f"Cannot copy {source}: {error}", "Check `files` in environment.toml.") from None

    def _not_copied(self, source: Path, folder: str, names: list[str]) -> list[str]:
        """Hidden files are part of a folder that was made for the server, such as a repository, but of no other."""
        is_wide = self._root.is_relative_to(home := os.path.realpath(source))
        paths = {name: os.path.realpath(os.path.join(folder, name)) for name in names}
        return [
            name
            for name, path in paths.items()
            if name in _NOT_COPIED or (is_withheld(path, [home]) if is_wide else is_task_or_session(path))
        ]

    def _set_up(self, entries: tuple[Shell | ToolUse, ...]) -> None:
        for entry in entries:
            try:
                self._run(entry)
            except Refusal as refusal:
                raise RunError(f"Set-up: {refusal}", "Correct `setup` in environment.toml.") from None

    def _run(self, entry: Shell | ToolUse) -> Any:
        if isinstance(entry, ToolUse):
            return self.call_tool(entry.tool, **entry.args)
        # Files rather than pipes, which a process left in the background would hold open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            shell = ["/bin/sh", "-ec", entry.command]
            code = subprocess.call(shell, cwd=self.folder, env=self._variables, stdout=output, stderr=errors)
            for stream in (output, errors):
                stream.seek(0)
            name = f"The output of `{entry.command}`"
            text, complaint = (
                read_stream(each, name, limits.STATE).decode("utf-8", "replace") for each in (output, errors)
            )
        if code:
            raise Refusal(f"`{entry.command}` exited with status {code}. {(complaint or text).strip()[-1000:]}".strip())
        return parsed(text.removesuffix("\n"))


def _contents(path: Path) -> Any:
    """None for a missing file, a copy in memory of a database, else text or bytes."""
    if not path.exists():
        return None
    data = read_bytes(path, limits.STATE)
    if data.startswith(_DATABASE_HEADER):
        copy = sqlite3.connect(":memory:")
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as original:
            original.backup(copy)
        return copy
    try:
        return parsed(data.decode("utf-8"))
    except UnicodeDecodeError:
        return data
