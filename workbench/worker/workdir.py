"""An instance's private folder, and a record of the files that its code touches."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from typing import Any

from workbench.model.failure import is_user_code

_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_MOST_TRACKED = 2000
_MOST_LINKS = 2000
_LARGEST_COPY = 256 << 20


class Workdir:
    """The current and temporary folders of an instance, both its own."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.work = os.path.join(folder, "work")
        self.temporary = os.path.join(folder, "tmp")
        self.links: set[str] = set()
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
        os.environ["TMPDIR"] = tempfile.tempdir = self.temporary
        # Numbered names are safe in a private folder, and make one instance's files comparable with another's.
        vars(tempfile)["_name_sequence"] = map("{:04}".format, itertools.count(1))

        # Not a bound method: CPython asks a hook for `__cantrace__` at each event, and a method raises to say no.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if self.tracking and event in ("open", "sqlite3.connect", "sqlite3.connect/handle"):
                self._audit(event, arguments)

        sys.addaudithook(hook)

    def mirror(self, folders: Iterable[str]) -> None:
        """Link to the entries of the user's folders, so that code which opens relative paths still finds them."""
        for folder in folders:
            with contextlib.suppress(OSError):
                for name in sorted(os.listdir(folder))[:_MOST_LINKS]:
                    link = os.path.join(self.work, name)
                    if link not in self.links and name not in (".git", "__pycache__"):
                        os.symlink(os.path.join(folder, name), link)
                        self.links.add(link)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect/handle":
            self.databases[id(arguments[0])] = self._connecting
            return
        self.tracking = False
        try:
            name = os.fsdecode(arguments[0])
            if event == "open":
                self._opened(os.path.abspath(name), writing=bool(arguments[2] & _WRITING))
            else:
                in_memory = name in ("", ":memory:") or "mode=memory" in name
                self._connecting = "" if in_memory else os.path.abspath(name.removeprefix("file:").partition("?")[0])
                if self._connecting:
                    self._opened(self._connecting, writing="mode=ro" not in name)
        except (TypeError, OSError):
            pass  # A descriptor rather than a path, or a folder that is gone: the real call deals with it.
        finally:
            self.tracking = True

    def _opened(self, path: str, writing: bool) -> None:
        if writing:
            self._copy_before_write(path)
        real = os.path.realpath(path) if self.links else path
        tracked = self.written if writing else self.read
        outside = not real.startswith((self.folder + os.sep, *_NOT_FILES))
        if outside and len(tracked) < _MOST_TRACKED and is_user_code(real) and not os.path.isdir(real):
            tracked.add(real)

    def _copy_before_write(self, path: str) -> None:
        """Turn the links on the way to a file into private copies, so that one instance cannot affect the next."""
        while link := next((link for link in self.links if path == link or path.startswith(link + os.sep)), None):
            self.links.remove(link)
            if not os.path.islink(link):
                continue
            original = os.readlink(link)
            if os.path.isdir(original):
                os.unlink(link)
                os.mkdir(link)
                for name in os.listdir(original):
                    os.symlink(os.path.join(original, name), os.path.join(link, name))
                    self.links.add(os.path.join(link, name))
            elif os.path.isfile(original) and os.path.getsize(original) <= _LARGEST_COPY:
                os.unlink(link)
                shutil.copy(original, link)
