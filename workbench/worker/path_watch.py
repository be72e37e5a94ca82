"""Has the mirror copy each file just before it is used, judging by Python's own calls, the code and command lines."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from workbench.model.failure import is_user_code
from workbench.model.record import replace
from workbench.model.step import StepError
from workbench.model.text import clip
from workbench.worker import os_wrappers
from workbench.worker.mirror import Mirror

_SHELLS = ("sh", "bash", "dash", "zsh")
_SCRIPTS = (".sh", ".py", ".js", ".rb", ".pl", ".R")
_LARGEST_SCRIPT = 1 << 20
_WORD = re.compile(r"[\w./*?@+-]+")
_QUOTED = re.compile(r"""['"]([^'"\n]+\.\w+)['"]""")
"""A file's name within a text, as in SQL."""
_LONGEST_PATH = 1000
_CHANGES = ("os.remove", "os.mkdir", "os.chmod", "os.chown", "os.utime", "os.truncate", "os.getxattr", "os.listxattr")


class PathWatch:
    _paused: bool

    def __init__(self, mirror: Mirror, absolute: Callable[[str], str]) -> None:
        self._mirror, self._absolute = mirror, absolute
        self._unlock()
        self._offered_all = False
        self._folders: dict[int, str] = {}
        """By inode, to tell which folder a descriptor stands for, as in `os.fwalk`."""
        self.handlers: dict[str, Callable[..., None]] = {}
        """By audit event. Empty while there is nothing to copy."""

    def start(self) -> None:
        mirror = self._mirror
        self.handlers |= {
            **dict.fromkeys(_CHANGES, self._on(mirror.need)),
            **dict.fromkeys(("os.listdir", "os.scandir"), self._on(mirror.need_listing)),
            **dict.fromkeys(("os.rename", "os.link"), self._moving),
            **dict.fromkeys(("os.exec", "os.posix_spawn"), lambda program, words, *_: self._starting(words)),
            "os.rmdir": self._on(mirror.need_entries),
            "open": self._opening,
            "use": self._using,
            "ctypes.dlopen": self._on(mirror.need),
            "sqlite3.connect": self._connecting,
            "os.symlink": self._linking,
            "os.chdir": self._on(mirror.need, mirror.offer),
            "shutil.rmtree": self._removing,
            "compile": self._compiling,
            "os.fork": lambda: self._starting(()),
            "os.system": lambda command: self._starting(("sh", "-c", command)),
            "subprocess.Popen": lambda program, words, folder, *_: self._starting(words, folder),
        }
        os.register_at_fork(after_in_child=self._unlock)  # Another thread may have held the lock.
        os_wrappers.install(lambda path, at: self.notice("use", (path, at)), self._uncopied)

    @property
    def is_busy(self) -> bool:
        """Whether this thread is copying, or has paused the watch."""
        with self._lock:
            return self._paused

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """What this thread does meanwhile copies nothing, and other threads wait."""
        with self._lock:
            was_paused, self._paused = self._paused, True
            try:
                yield
            finally:
                self._paused = was_paused

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        with self._lock:
            if self._paused or event not in self.handlers:
                return
            self._paused = True
            try:
                self.handlers[event](*arguments)
            except (TypeError, ValueError, OSError):
                pass  # Not a path, or a current folder that is gone: the real call deals with it.
            finally:
                self._paused = False

    def named(self, text: str) -> None:
        """A library may open what the text names without our seeing it. A pattern stands for its folder."""
        if not 0 < len(text) < _LONGEST_PATH or not text.isprintable() or not (path := self._inside(text)):
            return
        if not self._mirror.has(path):
            path = os.path.dirname(path)
        if path != self._mirror.folder and self._mirror.has(path):
            self._mirror.offer(path)

    def explained(self, error: StepError) -> StepError:
        """The error, with the cause added if it names a file that was read unseen and so was not there."""
        if not self.handlers:
            return error
        with self.paused(), contextlib.suppress(OSError):
            words = (word.rstrip(".") for word in _WORD.findall(error.message) if re.search(r"\w[./]\w", word))
            if missing := [word for word in words if (path := self._inside(word)) and self._mirror.lacks(path)]:
                return replace(error, message=f"{error.message} ({_too_large(missing)})")
        return error

    def _unlock(self) -> None:
        self._lock = threading.RLock()
        self._paused = False

    def _uncopied(self, folder: Any) -> dict[str, str]:
        with self._lock:
            if self._paused or not self.handlers:
                return {}
            with self.paused(), contextlib.suppress(OSError):  # The current folder may be gone.
                if path := self._inside("." if folder is None else folder):
                    return self._mirror.uncopied(path)
        return {}

    def _inside(self, name: Any) -> str | None:
        if isinstance(name, int):
            path = self._folders.get((status := os.fstat(name)).st_ino)
            return path if path and os.path.samestat(status, os.stat(path)) else None
        text = os.fsdecode(name)
        before, dots, _ = text.rpartition("/..")
        if dots and (passed := self._inside(before)):  # The system goes through it.
            self._mirror.need(passed)
        path, folder = self._absolute(text), self._mirror.folder
        return path if path == folder or path.startswith(folder + os.sep) else None

    def _on(self, *actions: Callable[[str], object]) -> Callable[..., None]:
        def handle(name: Any, *_: Any) -> None:
            if path := self._inside("." if name is None else name):
                for action in actions:
                    action(path)

        return handle

    def _opening(self, name: Any, *_: Any) -> None:
        if not (path := self._inside(name)):
            return
        self._mirror.need(path)
        if os.path.isdir(path):
            self._folders[os.stat(path).st_ino] = path
            self._mirror.offer(path)  # Native code may read through the descriptor unseen.

    def _using(self, name: Any, folder_descriptor: int | None) -> None:
        if folder_descriptor is None or os.path.isabs(name):
            self._on(self._mirror.need)(name)
        elif folder := self._inside(folder_descriptor):
            self._opening(os.path.join(folder, os.fsdecode(name)))

    def _connecting(self, name: Any) -> None:
        for ending in ("", "-wal", "-journal"):
            self._on(self._mirror.need)(database_file(os.fsdecode(name)) + ending)

    def _moving(self, source: Any, target: Any, *_: Any) -> None:
        self._on(self._mirror.need_whole)(source)
        self._on(self._mirror.need_entries)(target)

    def _linking(self, source: Any, link: Any, *_: Any) -> None:
        self._on(self._mirror.need)(link)
        self._on(self._mirror.need_whole)(os.path.join(os.path.dirname(os.fsdecode(link)), os.fsdecode(source)))

    def _removing(self, name: Any, *_: Any) -> None:
        self._on(self._mirror.need, self._mirror.give_up)(name)

    def _compiling(self, source: Any, file: Any) -> None:
        if isinstance(source, (str, bytes)) and isinstance(file, str) and os.path.isabs(file) and is_user_code(file):
            with contextlib.suppress(SyntaxError, RecursionError):
                for text in sorted(_possible_paths(ast.parse(source))):
                    self.named(text)

    def _starting(self, command: Any, folder: Any = None) -> None:
        """A program reads unseen, so it gets all that it names, and all else that is not large."""
        mirror, start = self._mirror, os.fsdecode(folder or ".")
        words = list(map(os.fsdecode, [command] if isinstance(command, (str, bytes, os.PathLike)) else command))
        texts = words[1:]
        if words and os.path.basename(words[0]) in _SHELLS:
            words = [word for text in texts for word in _shell_words(text)]
        self._on(mirror.need)(start)
        for word in ("", *words):
            fixed = re.sub(r"[^/]*[*?[$].*", "", word.rpartition("=")[2], flags=re.DOTALL)
            path = self._inside(os.path.join(start, fixed)) if len(word) < _LONGEST_PATH else None
            if path and path != mirror.folder:
                mirror.need_whole(path)
                if path.endswith(_SCRIPTS) and os.path.isfile(path):
                    with open(path, errors="replace") as script:
                        texts.append(script.read(_LARGEST_SCRIPT))
        for word in dict.fromkeys(word for text in texts for word in _WORD.findall(text)):
            self.named(os.path.join(start, word))
        if not self._offered_all and self._inside(start):
            left_out, self._offered_all = mirror.offer_all(), True
            if left_out:
                print(_too_large(left_out), file=sys.stderr)


def _too_large(names: list[str]) -> str:
    return (
        f"Too large to copy to the environment's folder unasked: {clip(', '.join(names), 200)}. Native libraries and "
        "other programs find these by an absolute path, or once Python has used them, as with os.stat(path)."
    )


def database_file(name: str) -> str:
    return unquote(urlsplit(name).path) if name.startswith("file:") else name


def _shell_words(line: str) -> list[str]:
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        return list(words)
    except ValueError:
        return line.split()


def _possible_paths(tree: ast.AST) -> set[str]:
    """Its texts, but for keys and for the parts of a path that starts at `__file__`."""
    texts, others = set[str](), set[ast.AST | None]()
    for node in ast.walk(tree):  # Parents come first.
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and node not in others:
                texts.update((node.value, *_QUOTED.findall(node.value)))
        elif isinstance(node, ast.Dict):
            others.update(node.keys)
        elif isinstance(node, ast.Subscript):
            others.add(node.slice)
        elif isinstance(node, (ast.BinOp, ast.Call)) and _starts_at_the_source(node):
            others.update(ast.walk(node))
    return texts


def _starts_at_the_source(node: ast.BinOp | ast.Call) -> bool:
    first = [node.left] if isinstance(node, ast.BinOp) else node.args[:1]
    return any(isinstance(each, ast.Name) and each.id == "__file__" for part in first for each in ast.walk(part))
