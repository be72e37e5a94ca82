"""A process that has loaded an environment and never plays it. It forks one instance after another.

They take turns in its folder, under its confinement and on its pipes, so none of these is made again. Between two of
them it puts the folder back as loading left it. Whatever it cannot undo ends it, and the parent clears up as it does
after any instance.
"""

from __future__ import annotations

import faulthandler
import gc
import mmap
import os
import signal
import stat
import time
from os import listdir, lstat  # The plain ones, from before they are wrapped.
from typing import NoReturn

from workbench.model.removal import remove_folder
from workbench.worker import processes
from workbench.worker.load_watch import settled_at
from workbench.worker.workdir import Workdir


class Template:
    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir
        self._closed_in_order = mmap.mmap(-1, 1)
        self._contents: dict[str, tuple[int, ...]] = {}

    def fork(self) -> bool:
        """Returns only in the instances, and True in the first of them."""
        processes.adopt_orphans()
        with self._workdir.unwatched():
            self._note(self._workdir.folder)
            self._let_settle()
            gc.freeze()  # Else each fork's first full collection would copy the pages of all the rows.
            is_first = True
            while pid := os.fork():
                status = os.waitpid(pid, 0)[1]
                if status or not self._closed_in_order[0] or processes.has_children() or not self._restore():
                    _end_as(os.waitstatus_to_exitcode(status))
                self._closed_in_order[0] = is_first = False
        processes.die_with_parent()
        return is_first

    def release(self) -> None:
        """In an instance that is about to exit: let another follow it."""
        self._closed_in_order[0] = True

    def _note(self, path: str) -> None:
        stamp = self._contents[path] = _stamp(path)
        for name in listdir(path) if stat.S_ISDIR(stamp[0]) else ():
            self._note(f"{path}/{name}")

    def _let_settle(self) -> None:
        """An instance could otherwise rewrite a file that loading has just written, and leave its stamp the same."""
        written = (stamp for stamp in self._contents.values() if stat.S_ISREG(stamp[0]))
        # By the time of the content, since a copy of the user's file has an old one and need not be waited for.
        moment = max((settled_at(min(stamp[-2:])) for stamp in written), default=0)
        time.sleep(max(0, moment - time.time_ns()) / 1e9)

    def _restore(self) -> bool:
        """Remove all that was added. False if anything else has changed."""
        try:
            for path, stamp in self._contents.items():  # A folder comes before its contents.
                if _stamp(path) != stamp:
                    return False
                for name in listdir(path) if stat.S_ISDIR(stamp[0]) else ():
                    if (added := f"{path}/{name}") not in self._contents:
                        (remove_folder if stat.S_ISDIR(lstat(added).st_mode) else os.unlink)(added)
                        if os.path.lexists(added):
                            return False
        except OSError:
            return False
        return True


def _stamp(path: str) -> tuple[int, ...]:
    status = lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, status.st_ino, status.st_uid, status.st_gid
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _end_as(code: int) -> NoReturn:
    """The parent reports this process's end as the instance's."""
    if code < 0:
        faulthandler.disable()
        if code != -signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
