"""Writing files and folders all at once or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import stat
import threading
import uuid
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

from workbench.model.errors import InputError

_MOST_LINKS = 40
_undo: ContextVar[list[Callable[[], object]] | None] = ContextVar("undo", default=None)


class AlreadyExists(InputError):
    """The file is there, and the caller did not ask to replace it."""


class _Signalled(BaseException):
    pass


@contextlib.contextmanager
def all_or_nothing() -> Iterator[None]:
    """If the block fails or is interrupted, the files and folders that this module created in it are removed."""
    outer, steps = _undo.get(), list[Callable[[], object]]()
    with _ending_after_clean_up():
        token = _undo.set(steps)
        try:
            yield
        except BaseException:
            for step in reversed(steps):
                with contextlib.suppress(OSError):
                    step()
            raise
        finally:
            _undo.reset(token)
    if outer is not None:
        outer += steps


@contextlib.contextmanager
def _ending_after_clean_up() -> Iterator[None]:
    """By default these signals end the process at once, without unwinding."""

    def unwind(number: int, frame: object) -> None:
        for each in fatal:
            signal.signal(each, signal.SIG_IGN)
        raise _Signalled(number)

    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    fatal = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    except _Signalled as signalled:
        if fatal:
            signal.signal(signalled.args[0], signal.SIG_DFL)
            signal.raise_signal(signalled.args[0])
        raise
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[list[Callable[[], object]]]:
    """Gives the list of steps that undo the block. Each is added before the change, since a signal may follow it."""
    try:
        with all_or_nothing():
            steps = _undo.get()
            assert steps is not None
            yield steps
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", "Check the folder and the free space.") from None


def _draft_for(path: Path, undo: list[Callable[[], object]]) -> Path:
    for folder in reversed(path.parents):
        if not folder.exists():
            undo.append(folder.rmdir)
            folder.mkdir(exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


@contextlib.contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """An empty hidden folder beside that one, to fill and then rename. Whatever is left of it is removed.

    On a failure, so are the parents that had to be created. An OSError becomes an InputError.
    """
    with _writing(folder) as undo:
        draft = _draft_for(folder, undo)
        try:
            draft.mkdir()
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def write_file(path: Path, content: str | bytes, replace: bool = False) -> None:
    """Follows links, and keeps the mode and owner of a file that it replaces. A pipe or a device is written into."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    with _writing(path) as undo:
        descriptor = _descriptor_named(path)
        if descriptor is not None or path.is_fifo() or path.is_char_device():
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                stream.write(data)
            return
        if not replace and os.path.lexists(path):
            raise AlreadyExists(f"{path} already exists.", "Choose another name, or add --force to replace it.")
        target = Path(os.path.realpath(path))
        old = target.stat() if os.path.lexists(target) else None
        if old and not stat.S_ISREG(old.st_mode):
            raise InputError(f"Cannot write {path}: it is not a file.", "Choose another name.")
        draft = _draft_for(target, undo)
        undo.append(draft.unlink)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666), "wb") as file:
            if old:
                for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                    with contextlib.suppress(OSError):  # Only root may give a file away.
                        os.chown(draft, *owner)
                with contextlib.suppress(OSError):  # Some file systems have no modes.
                    shutil.copystat(target, draft)
            file.write(data)
        if old and old.st_nlink > 1:  # A rename would part it from its other names. The draft shows that there is room.
            draft.unlink()
            target.write_bytes(data)
            return
        if not old:
            undo.append(target.unlink)
        draft.replace(target)


def _descriptor_named(path: Path) -> int | None:
    """As in /dev/stdout. Opening such a path anew would empty a file that the shell opened for appending."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
