"""Whether loading an environment again would give the same process, so that a fork can stand in for it. Linux only.

It would not if loading read a clock or drew a random number, acted outside its folder, or left behind something that
forks share or lose. Nor would it once a file that loading looked at has changed.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import sys
import threading
import time
import warnings
from collections.abc import Iterable
from os import stat as status_of  # The plain one, from before it is wrapped.
from types import FrameType
from typing import Any

from workbench.model.failure import is_user_code, is_workbench_code
from workbench.worker import os_wrappers, processes
from workbench.worker.generators import Seeding
from workbench.worker.path_watch import database_file
from workbench.worker.workdir import Workdir

Stamps = list[tuple[str, bool, list[int] | None]]
"""Each path, whether a folder's entries matter, and its stamp."""

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_OF_THE_MOMENT = {
    *(name + ending for name in _CLOCKS for ending in ("", "_ns")),
    *("localtime", "gmtime", "ctime", "asctime", "now", "utcnow", "today", "times"),
    *("getpid", "getppid", "get_native_id", "register_at_fork"),
}
_RANDOM = {"urandom", "getrandom", "generate_time_safe", "seed"}
_DRAWS = ("random", "getrandbits")
_WATCHED = frozenset((*_OF_THE_MOMENT, *_RANDOM, *_DRAWS, "strftime"))
_STARTS = (
    *("os.fork", "os.forkpty", "os.posix_spawn", "os.system", "subprocess.Popen"),
    *("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"),
    *("_thread.start_new_thread", "_thread.start_joinable_thread"),
)
_CHANGES = ("os.mkdir", "os.remove", "os.rmdir", "os.chmod", "os.chown", "os.utime", "os.truncate", "shutil.rmtree")
_MOVES = ("os.rename", "os.link", "os.symlink")
_EVENTS = frozenset((*_STARTS, *_CHANGES, *_MOVES, "open", "os.listdir", "os.scandir", "sqlite3.connect"))
_GIVE_PATHS = frozenset(("__str__", "join", "abspath", "realpath", "expanduser", "__getitem__"))
"""Of pathlib, os.path and os.environ. Native code may be about to read the file that one of them returns."""
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
_MOST_PATHS = 20_000
_TICK_NS, _SECOND_NS = 20_000_000, 1_000_000_000


class LoadWatch:
    """Watches the blocks that it is entered for."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir, self._began = workdir, time.time_ns()
        self._watching, self._repeats = False, True
        self._paths: dict[str, bool] = {}
        self._timed_imports: set[str] = set()
        """The packages that read a clock or drew a number as they were imported. Many libraries do, to no effect."""
        self._held = _held()
        self.seeding = Seeding()
        os_wrappers.install(lambda path, _: self._looked_at(path) if self._watching else None, lambda folder: {})

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if self._watching and event in _EVENTS:
                with contextlib.suppress(TypeError, ValueError, OSError):  # Not a path: the real call deals with it.
                    self._audit(event, arguments)

        def profile(frame: FrameType, event: str, function: Any) -> None:
            if event == "return":  # The third argument is then the result.
                if type(function) is str and function[:1] == os.sep and frame.f_code.co_name in _GIVE_PATHS:
                    self._spelled(function)
            elif function is not None and function.__name__ in _WATCHED:
                self._called(function, frame, event)

        self._profile = profile
        sys.addaudithook(hook)

    def __enter__(self) -> None:
        self._watching = self.seeding.watching = True
        sys.setprofile(self._profile)

    def __exit__(self, *failure: object) -> None:
        if sys.getprofile() is self._profile:
            sys.setprofile(None)
        else:  # Something has taken its place, so calls were missed.
            self._repeats = False
        self._watching = self.seeding.watching = False

    def can_fork(self, packages: Iterable[str]) -> bool:
        """For all that has run so far. The packages are those of the environment itself."""
        self._repeats &= (
            len(self._paths) < _MOST_PATHS
            and self._timed_imports.isdisjoint(name.partition(".")[0] for name in packages)
            and not self.seeding.drew_unseeded()
        )
        with self._workdir.watch.paused():
            return self._repeats and _held() == self._held and not processes.has_children() and _is_one_thread()

    def stamps(self, named: Iterable[str]) -> Stamps | None:
        """Of all that loading looked at, and of those files, which native code may have read unseen.

        None if one changed so lately that loading may have missed it, or that its next change might not show.
        """
        paths = self._paths | {path: True for each in named for path in (each, os.path.dirname(each))}
        for copy, source in self._workdir.mirror.sources.items():
            paths[source] = paths.get(copy, False) or os.path.isdir(copy)
        own = (self._workdir.folder + os.sep, self._workdir.short_folder + os.sep)
        stamps = [
            (path, whole, _stamp(path, whole)) for path, whole in paths.items() if not (path + os.sep).startswith(own)
        ]
        return stamps if all(settled_at(stamp[-1]) < self._began for _, _, stamp in stamps if stamp) else None

    def _called(self, function: Any, frame: FrameType, event: str) -> None:
        name = function.__name__
        if name in _DRAWS:
            if self.seeding.is_unseeded_draw(function) and (package := _library_being_imported(frame)):
                self._timed_imports.add(package)
                self.seeding.pass_over(event)
            return
        if name == "register_at_fork" and is_workbench_code(frame.f_code.co_filename):
            return
        if name == "seed" and frame.f_locals.get("a") is not None:  # As `random.Random.seed` names it.
            return
        if (name == "strftime" and function is not time.strftime) or frame.f_globals.get("__name__") == "logging":
            return
        package = _library_being_imported(frame)
        if package and name in _RANDOM:  # It may keep a generator of its own, as Faker does.
            self._repeats &= package in sys.stdlib_module_names or package == "numpy"
        elif package:
            self._timed_imports.add(package)
        else:
            self._repeats = False

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTS:
            self._repeats = False
        elif event in _CHANGES or event in _MOVES:
            for path in arguments[: 2 if event in _MOVES else 1]:
                self._changed(path)
        elif event == "sqlite3.connect":
            name = os.fsdecode(arguments[0])
            if name not in ("", ":memory:") and "mode=memory" not in name:
                for ending in ("", "-wal"):  # A write shows as a change since loading began.
                    self._looked_at(database_file(name) + ending)
        elif event != "open":
            self._looked_at(arguments[0] or ".", is_listed=True)
        elif arguments[2] & _WRITING:
            self._changed(arguments[0])
        elif os.fsdecode(arguments[0]) in ("/dev/random", "/dev/urandom"):
            self._repeats = False
        else:
            self._looked_at(arguments[0])

    def _changed(self, name: Any) -> None:
        path = os.path.abspath(os.fsdecode(name))
        is_own = path.startswith((self._workdir.folder + os.sep, self._workdir.short_folder + os.sep))
        self._repeats &= is_own or path == os.devnull or "__pycache__" in path

    def _spelled(self, path: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            if stat.S_ISREG(status_of(path).st_mode):
                self._looked_at(path)

    def _looked_at(self, name: Any, is_listed: bool = False) -> None:
        with contextlib.suppress(TypeError, OSError):
            path = os.path.abspath(os.fsdecode(name))
            if not path.startswith(("/proc/", "/sys/")) and not _is_library_code(path):
                self._paths[path] = is_listed or self._paths.get(path, False)


def settled_at(changed_ns: int) -> int:
    """When a file's next change is sure to get another time. Some file systems keep only every second second."""
    return changed_ns + (_TICK_NS if changed_ns % _SECOND_NS else 2 * _SECOND_NS)


def are_current(stamps: Stamps) -> bool:
    return all(_stamp(path, whole) == stamp for path, whole, stamp in stamps)


def _stamp(path: str, with_entries: bool) -> list[int] | None:
    """It ends in the time of the last change, or in 0 where that does not matter."""
    try:
        status = status_of(path)
    except (OSError, ValueError):
        return None
    if with_entries or stat.S_ISREG(status.st_mode):
        return [status.st_ino, status.st_size, status.st_ctime_ns]
    return [status.st_ino, 0]


def _is_library_code(path: str) -> bool:
    """The worker does not follow changes to it anyway. A library's data may be the environment's scenarios."""
    return not is_user_code(path + os.sep) and (
        path.endswith((".py", ".pyc", ".so")) or "." not in os.path.basename(path)
    )


def _library_being_imported(frame: FrameType | None) -> str | None:
    while frame and (frame.f_code.co_name != "<module>" or frame.f_code.co_filename.startswith("<")):
        frame = frame.f_back
    if frame is None or frame.f_back is None or is_user_code(frame.f_code.co_filename):
        return None
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _held() -> object:
    """What a fork would share with the other forks, or would not get."""
    with open("/proc/self/maps", "rb") as maps:
        shared = [line for line in maps if b" rw-s " in line or b" rwxs " in line]
    timers = [signal.getitimer(each) for each in _TIMERS]
    return os.listdir("/proc/self/fd"), shared, timers, signal.getsignal(signal.SIGCHLD)


def _is_one_thread() -> bool:
    if threading.active_count() > 1:
        return False
    if len(os.listdir("/proc/self/task")) > 1:
        # Some libraries end their threads when the process forks, and start them again on need. numpy's BLAS does.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if (pid := os.fork()) == 0:
                os._exit(0)
        os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task")) == 1
