"""Which files of its private folder an environment reads or looks for, and which programs and texts it runs."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from workbench.model.grading import FileRead, Program, Uses
from workbench.model.record import replace
from workbench.worker import os_wrappers
from workbench.worker.workdir import Workdir

_MOST = 200
_LONGEST_TEXT = 20_000
_FILE_NAME = re.compile(r"(?<![\w.$/-])[\w./-]*\w\.[A-Za-z]\w{0,5}(?![\w.(])")
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
_SCRIPTS = (".sh", ".py", ".js", ".rb", "Makefile")
_DATA = (".txt", ".json", ".jsonl", ".xml", ".csv", ".yaml", ".yml", ".ini", ".cfg", ".toml", ".log", ".out", ".env")


class UseWatch:
    """It cannot be stopped, so it suits only an instance that is thrown away."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir
        self._files: dict[str, FileRead] = {}
        self._programs: list[Program] = []
        self._names: set[str] = set()
        self._inside = threading.local()
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opening,
            "exec": self._executing,
            "os.fork": lambda: self._starting([], None),
            "subprocess.Popen": lambda program, words, folder, *_: self._starting(words, folder),
            "os.system": lambda command: self._starting(["sh", "-c", command], None),
        }
        sys.addaudithook(lambda event, details: self._guarded(handlers[event], *details) if event in handlers else None)
        os_wrappers.install(lambda path, at: self._guarded(self._note, path) if at is None else None, lambda _: {})
        self._keep_outputs()

    def taken(self) -> Uses:
        """What was used since the last call."""
        uses = Uses(tuple(self._files.values()), tuple(self._programs[:_MOST]), tuple(sorted(self._names)))
        self._files, self._programs, self._names = {}, [], set()
        return uses

    def _guarded(self, handle: Callable[..., None], *details: Any) -> None:
        if getattr(self._inside, "is_set", False) or not self._workdir.tracking or self._workdir.watch.is_busy:
            return
        self._inside.is_set = True
        try:
            with contextlib.suppress(TypeError, ValueError, OSError):  # The real call deals with a bad path.
                handle(*details)
        finally:
            self._inside.is_set = False

    def _relative(self, name: Any) -> str | None:
        path, top = os.path.realpath(os.fsdecode(name)), os.path.realpath(self._workdir.folder) + os.sep
        return path.removeprefix(top) if path.startswith(top) else None

    def _note(self, name: Any, opens: bool = False, by_program: bool = False) -> None:
        if (path := self._relative(name)) is None or os.path.isdir(name) or len(self._files) >= _MOST:
            return
        text = None if not os.path.exists(name) else _short_text(name) if opens else ""
        if path not in self._files or text:
            self._files[path] = FileRead(path, text, by_program)

    def _opening(self, name: Any, mode: Any, flags: int) -> None:
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._note(name, opens=True)

    def _executing(self, code: Any) -> None:
        if isinstance(code, CodeType) and (self._relative(code.co_filename) or not os.path.isfile(code.co_filename)):
            self._names.update(code.co_names)

    def _starting(self, command: Any, folder: Any) -> None:
        words = list(map(os.fsdecode, [command] if isinstance(command, (str, bytes, os.PathLike)) else command))
        start = os.fsdecode(folder or ".")
        self._programs.append(Program(tuple(word[:_LONGEST_TEXT] for word in words), self._relative(start)))
        self._follow(words, start, set())

    def _follow(self, texts: Iterable[str], folder: str, followed: set[str]) -> None:
        """A child process reads unseen, so it is taken to read what its command line and its scripts name."""
        for text in texts:
            imported = (f"{module}.py" for module in _IMPORT.findall(text))
            for name in (*_FILE_NAME.findall(text), *imported, *["Makefile"] * (text == "make")):
                path = os.path.normpath(os.path.join(folder, name))
                is_file = name.endswith((*_SCRIPTS, *_DATA)) or os.path.isfile(path)
                if is_file and path not in followed and self._relative(path):
                    followed.add(path)
                    self._note(path, opens=name.endswith((*_SCRIPTS, *_DATA)), by_program=True)
                    if name.endswith(_SCRIPTS):
                        self._follow([_short_text(path)], folder, followed)

    def _keep_outputs(self) -> None:
        plain = subprocess.Popen.communicate

        def communicate(process: Any, *arguments: Any, **options: Any) -> Any:
            result = plain(process, *arguments, **options)
            if self._programs:
                parts = (each.decode(errors="replace") if isinstance(each, bytes) else each or "" for each in result)
                self._programs[-1] = replace(self._programs[-1], output="".join(parts)[:_LONGEST_TEXT])
            return result

        subprocess.Popen.communicate = communicate  # type: ignore[method-assign, assignment]


def _short_text(name: Any) -> str:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(name) and os.path.getsize(name) <= _LONGEST_TEXT:
            with open(name, encoding="utf-8") as file:
                return file.read()
    return ""
