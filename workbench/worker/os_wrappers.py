"""Stand-ins for the functions of `os` that must know of files which are not copied yet."""

from __future__ import annotations

import glob
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import Any

from workbench.worker.state.objects import FRAMEWORK_MACHINERY


def install(need: Callable[[Any, int | None], None], uncopied: Callable[[Any], dict[str, str]]) -> None:
    """`need` is told each path in use and its `dir_fd`. `uncopied` gives what a folder lacks, with each source."""

    def asking(plain: Callable[..., Any], path: Any, *arguments: Any, **options: Any) -> Any:
        need(path, options.get("dir_fd"))
        return plain(path, *arguments, **options)

    def lacking(path: Any) -> dict[Any, str]:
        spelled = os.fsencode if isinstance(path, bytes) else str
        return {spelled(name): source for name, source in uncopied(path).items()}

    def listdir(plain: Callable[..., Any], path: Any = None) -> Any:
        return [*plain(path), *lacking(path)]

    def scandir(plain: Callable[..., Any], path: Any = None) -> Any:
        entries = plain(path)
        if not (more := lacking(path)):
            return entries
        folder = "." if path is None else "" if isinstance(path, int) else path
        return _Listing([*entries, *(_UncopiedFile(folder, name, source) for name, source in more.items())])

    # The first three raise no audit event, and os.path.exists, pathlib and glob all rest on them.
    # The event of `open` leaves out its `dir_fd`.
    wrappers: dict[str, Callable[..., Any]] = dict.fromkeys(("stat", "lstat", "access", "open"), asking)
    holders = (os, getattr(pathlib, "_NormalAccessor", None), getattr(glob, "_StringGlobber", None))  # 3.10, 3.13
    for name, wrapper in (wrappers | {"listdir": listdir, "scandir": scandir}).items():
        wrapped = _Wrapped(plain := getattr(os, name), wrapper)
        for holder in holders:
            if getattr(holder, name, None) is plain:
                setattr(holder, name, wrapped)
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if plain in able:
                able.add(wrapped)


class _Wrapped:
    """Like a built-in function, it does not become a method when a class holds it."""

    def __init__(self, function: Callable[..., Any], wrapper: Callable[..., Any]) -> None:
        self.__wrapped__, self._wrapper = function, wrapper
        self.__module__, self.__name__ = "os", function.__name__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._wrapper(self.__wrapped__, *arguments, **options)

    def __reduce__(self) -> str:
        return self.__name__


FRAMEWORK_MACHINERY.append(_Wrapped)  # A module that imports one by name does not hold state.


class _Listing(Iterator[Any]):
    """What `os.scandir` returns, which cannot be made from Python."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Listing:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter([])


class _UncopiedFile:
    """An `os.DirEntry`, which cannot be made from Python either."""

    def __init__(self, folder: Any, name: Any, source: str) -> None:
        self.name, self.path, self._source = name, os.path.join(folder, name), source

    def __fspath__(self) -> Any:
        return self.path

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return True

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return False

    is_symlink = is_junction = is_dir

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._source)

    def inode(self) -> int:
        return self.stat().st_ino
