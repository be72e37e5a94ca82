"""An instance's private folder, and a record of the files that its code touches."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from workbench.model.failure import is_user_code
from workbench.model.short_paths import shortest
from workbench.worker.mirror import Mirror
from workbench.worker.path_watch import PathWatch, database_file

_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_READING = os.O_WRONLY | os.O_TRUNC
_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_MOST_TRACKED = 2000


class Workdir:
    """The current and temporary folders of an instance, both its own."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.short_folder = shortest(folder)
        self.work = os.path.join(folder, "work")
        self.temporary = os.path.join(folder, "tmp")
        self.mirror = Mirror(self.work)
        self.watch = PathWatch(self.mirror, self._absolute)
        self.read: set[str] = set()
        self.written: set[str] = set()
        """Files outside the private folder that the environment opened for writing."""
        self.databases: dict[int, str] = {}
        """The file behind each SQLite connection, by the connection's id."""
        self.tracking = True
        self._connecting = ""

    def enter(self) -> None:
        os.makedirs(self.work)
        os.mkdir(self.temporary)
        os.chdir(self.work)
        os.environ["TMPDIR"] = tempfile.tempdir = shortest(self.temporary)
        # Numbered names are safe in a private folder, and make one instance's files comparable with another's.
        vars(tempfile)["_name_sequence"] = map("{:04}".format, itertools.count(1))

        _entered[self.work], watched = self, self.watch.handlers

        # Not a bound method: CPython asks a hook for `__cantrace__` at each event, and a method raises to say no.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in watched:
                self.watch.notice(event, arguments)
            if self.tracking and event in ("open", "sqlite3.connect", "sqlite3.connect/handle"):
                self._audit(event, arguments)

        sys.addaudithook(hook)

    def show(self, folders: Iterable[str], arguments: Iterable[object]) -> None:
        """Let relative paths read what lies in the user's folders. The environment's arguments may name some of it."""
        # Programs such as make, and the shell's `cd -`, would take these for the current folder.
        os.environ["PWD"] = os.environ["OLDPWD"] = self.work
        with self.watch.paused():
            self.mirror.show(folders)
            self.watch.start()
            for argument in arguments:
                if isinstance(argument, str):
                    self.watch.named(argument)

    def withdraw(self) -> None:
        """Take back what `show` gave, for a framework whose folder starts empty."""
        if self.watch.handlers:
            self.watch.handlers.clear()
            self.mirror.empty(keep_showing=False)

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """For a process with no other thread. What it does meanwhile copies nothing, and is not recorded."""
        handlers, self.tracking = self.watch.handlers.copy(), False
        self.watch.handlers.clear()
        yield
        self.watch.handlers |= handlers
        self.tracking = True

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.watch.is_busy:
            return
        if event == "sqlite3.connect/handle":
            self.databases[id(arguments[0])] = self._connecting
            return
        try:
            name = os.fsdecode(arguments[0])
            if event == "open":
                self._opened(self._absolute(name), bool(arguments[2] & _WRITING), not arguments[2] & _NOT_READING)
            else:
                in_memory = name in ("", ":memory:") or "mode=memory" in name
                self._connecting = "" if in_memory else self._absolute(database_file(name))
                if self._connecting:
                    self._opened(self._connecting, writing="mode=ro" not in name, reading=True)
        except (TypeError, OSError):
            pass  # A descriptor rather than a path, or a folder that is gone: the real call deals with it.

    def _absolute(self, name: str) -> str:
        path = os.path.abspath(name)
        is_short = path.startswith(self.short_folder + os.sep)
        return self.folder + path.removeprefix(self.short_folder) if is_short else path

    def _opened(self, path: str, writing: bool, reading: bool) -> None:
        with self.watch.paused():
            real = os.path.realpath(path) if self.watch.handlers else path
            if reading and real in self.mirror.sources and self.mirror.is_unchanged(real):
                self._track(self.read, self.mirror.sources[real])
            if writing:
                self.mirror.mark_changed(real)
            self._track(self.written if writing else self.read, real)

    def _track(self, tracked: set[str], file: str) -> None:
        outside = not file.startswith((self.folder + os.sep, *_NOT_FILES))
        if outside and len(tracked) < _MOST_TRACKED and is_user_code(file) and not os.path.isdir(file):
            tracked.add(file)


_entered: dict[str, Workdir] = {}


@contextlib.contextmanager
def mirror_in(folder: str) -> Iterator[Mirror]:
    """For a host that rearranges its folder. A neighbour's shows nothing of the user's."""
    if workdir := _entered.get(folder):
        with workdir.watch.paused():
            yield workdir.mirror
    else:
        yield Mirror(folder)
