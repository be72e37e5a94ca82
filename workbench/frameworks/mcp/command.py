"""A server's command line, and the variables that it and the set-up commands run with."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.errors import InputError, RunError
from workbench.model.target import Launch
from workbench.model.variables import basic_variables
from workbench.worker.fingerprint import find_parts
from workbench.worker.loader import read_source

_SCRIPT = re.compile(r"(?P<path>[^-].*\.(?:py|[mc]?[jt]s|sh|rb|pl|php|jar))(?P<member>:\w+)?")


def variables_for(launch: Launch, own: dict[str, str], temporary: str) -> dict[str, str]:
    """As with any MCP client, the server gets few of the user's variables: the rest may be secrets."""
    variables = basic_variables("PYTHONHASHSEED")
    variables |= {**NO_TELEMETRY, "TMPDIR": temporary, "PYTHONUNBUFFERED": "1", **own}
    path, programs = variables.get("PATH", os.defpath), os.path.dirname(launch.server_python or sys.executable)
    return variables | {"PATH": os.pathsep.join((programs, path) if launch.server_python else (path, programs))}


class Command:
    """The program and its scripts are found from the root. Any other relative path is in the private folder."""

    def __init__(self, launch: Launch, variables: dict[str, str]) -> None:
        self._launch, self.variables = launch, dict(variables)
        self.scripts: list[Path] = []
        try:
            program, *arguments = shlex.split(launch.location) or [""]
        except ValueError as error:
            raise InputError(f"The server's command cannot be read: {error}.", "Quote it as for a shell.") from None
        self.words = [self._program(program), *map(self._argument, arguments)]
        if "-m" in arguments[:-1]:
            self._add_module(arguments[arguments.index("-m") + 1])
        if self.scripts:  # Bytecode is trusted by the second, so a quick edit could go unseen.
            self.variables["PYTHONDONTWRITEBYTECODE"] = "1"

    def code(self) -> list[Path]:
        """The user's own files that the server is made of, as far as they can be told without running it."""
        sources = {}
        for script in self.scripts:
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                sources[str(script)] = read_source(str(script))
        return [*self.scripts, *map(Path, find_parts(self._launch, sources, ())[0])]

    def left_behind(self, folder: Path) -> list[str]:
        """Arguments that name something in the root which the server will not find in its own folder."""
        names = (word.rpartition("=")[2] for word in self.words[1:])
        return [name for name in names if os.path.exists(self._rooted(name)) and not os.path.exists(folder / name)]

    def _rooted(self, path: str) -> str:
        """The workspace comes second: promotion copies a command that was typed there into environment.toml."""
        folders = filter(None, (self._launch.root, self._launch.workspace))
        places = [os.path.abspath(os.path.join(folder, os.path.expanduser(path))) for folder in folders]
        return next(filter(os.path.exists, places), places[0])

    def _program(self, word: str) -> str:
        if os.sep in word:
            path = self._rooted(word)
            if not os.path.isfile(path):
                raise RunError(f"There is no program {path}.", f"A relative path starts at {self._launch.root}.")
            if not os.access(path, os.X_OK):
                hint = f"Name its interpreter, as in 'mcp:python {word}', or run: chmod +x {shlex.quote(path)}"
                raise RunError(f"{path} is not executable.", hint)
            if not os.path.isabs(word) and not os.path.islink(path):
                self.scripts.append(Path(path))
            return path
        if found := shutil.which(word, path=self.variables["PATH"]):
            return found
        hint = "Install it, or give its path. For a Python package, add --with PACKAGE or --python PATH."
        if os.path.isfile(self._rooted(word)):
            hint = f"For the file of that name, write 'mcp:python {word}' or 'mcp:./{word}'."
        raise RunError(f"There is no program '{word}' on the PATH.", hint)

    def _argument(self, word: str) -> str:
        script = _SCRIPT.fullmatch(word)
        if script and os.path.isfile(path := self._rooted(script["path"])):
            self.scripts.append(Path(path))
            return path + (script["member"] or "")
        return os.path.expanduser(word)

    def _add_module(self, name: str) -> None:
        stem = name.replace(".", os.sep)
        for relative in (os.path.join(stem, "__main__.py"), f"{stem}.py"):
            if os.path.isfile(path := self._rooted(relative)):
                self.scripts.append(Path(path))
                folders = (path.removesuffix(relative), self.variables.get("PYTHONPATH"))
                self.variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
                return
