"""A task's image as cached layers. A layer ends after each RUN, so an edit repeats only the steps from there on."""

from __future__ import annotations

import fcntl
import functools
import hashlib
import os
import posixpath
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pathspec import PathSpec

from workbench.frameworks.harbor.bubblewrap import transfer
from workbench.frameworks.harbor.bubblewrap.container import Container, ContainerError
from workbench.frameworks.harbor.bubblewrap.dockerfile import BuildStep
from workbench.model.text import clip, read_text

_MOST_LAYERS = 16
"""The paths of all layers must fit in one page of mount options."""


class Builder:
    def __init__(self, context: Path, cache: Path, progress: Callable[[str], object], stop: threading.Event) -> None:
        self._context, self._cache, self._progress, self._stop = context.resolve(), cache, progress, stop

    def layers(self, base: Path, steps: Sequence[BuildStep]) -> list[Path]:
        """The base, and then each layer. The builds use this machine's network."""
        self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)  # A layer may hold set-uid programs.
        marks = (base, base / "var/lib/dpkg/status", base / "usr/local/bin")
        digest = hashlib.sha256(repr([base, *(each.stat().st_mtime_ns for each in marks if each.exists())]).encode())
        layers, waiting = [base], []
        for number, step in enumerate(steps, 1):
            waiting.append((f"{number} of {len(steps)}", step))
            digest.update(repr(step).encode())
            for path, name in (entry for _, entries in self._copies(step) for entry in entries):
                digest.update(repr((name, path.lstat().st_mode, _content(path))).encode())
            if number == len(steps) or (step.text.startswith("RUN") and len(layers) < _MOST_LAYERS):
                layer = self._cache / digest.hexdigest()[:20]
                if not layer.exists():
                    self._build(layer, layers, waiting)
                layers, waiting = [*layers, layer], []
        return layers

    def _build(self, layer: Path, below: list[Path], steps: list[tuple[str, BuildStep]]) -> None:
        with layer.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if layer.exists():
                return
            for draft in self._cache.glob(f"{layer.name}-*"):  # Of a build that was killed.
                shutil.rmtree(draft, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=self._cache, prefix=f"{layer.name}-") as folder:
                container = Container(below, Path(folder), network=True)
                try:
                    for place, step in steps:
                        self._progress(f"Building, step {place}: {clip(step.text, 70)}")
                        self._do(container, step)
                finally:
                    container.close()
                container.upper.rename(layer)

    def _do(self, container: Container, step: BuildStep) -> None:
        if step.words:
            said, (folder, user, variables) = bytearray(), vars(step.settings).values()
            code = container.run(
                step.words, said.extend, folder=folder, user=user, variables=variables, stop=self._stop
            )
            if code:
                output = said[-2000:].decode(errors="replace").strip()
                output += "\nWithout root, a step that changes a file's owner fails." * bool(os.getuid())
                raise ContainerError(f"The build failed with exit code {code} at '{clip(step.text, 200)}':\n{output}")
        for folder, entries in self._copies(step):
            if folder != step.target and not container.run(("test", "-d", step.target), len):
                folder, entries = step.target, [(path, path.name) for path, _ in entries]
            transfer.upload(container, entries, folder)
            for option in sorted(step.options.keys() & {"chown", "chmod"}):
                tops = {posixpath.join(folder, name.partition("/")[0]) for _, name in entries}
                transfer.checked(container, option, "-R", step.options[option], *tops)

    def _copies(self, step: BuildStep) -> Iterator[tuple[str, list[tuple[Path, str]]]]:
        """For each source: the folder that it goes to, and its files with their names there."""
        for pattern in step.sources:
            relative = posixpath.normpath(f"/{pattern}").lstrip("/")
            sources = [each for each in sorted(self._context.glob(relative)) if self._is_sent(each)] if relative else []
            if not (sources := sources if relative else [self._context]):
                raise ContainerError(f"'{step.text}' names {pattern}, which is not in {self._context}.")
            for source in sources:
                if not (real := source.resolve()).is_relative_to(self._context):
                    raise ContainerError(f"'{step.text}' names {pattern}, which leads out of {self._context}.")
                if real.is_dir():
                    yield step.target, [each for each in transfer.with_contents(real) if self._is_sent(each[0])]
                elif step.target.endswith("/"):
                    yield step.target, [(real, source.name)]
                else:
                    yield posixpath.dirname(step.target), [(real, posixpath.basename(step.target))]

    def _is_sent(self, path: Path) -> bool:
        return not self._ignored.match_file(path.relative_to(self._context).as_posix())

    @functools.cached_property
    def _ignored(self) -> PathSpec[Any]:
        """Docker's patterns are git's, except that each starts at the top."""
        path = self._context / ".dockerignore"
        lines = (line.strip() for line in (read_text(path).splitlines() if path.is_file() else ()))
        patterns = (line.partition("!") if line[0] == "!" else ("", "", line) for line in lines if line[:1] not in "#")
        return PathSpec.from_lines(
            "gitignore", [f"{no}{posixpath.normpath('/' + rest.lstrip('/'))}" for _, no, rest in patterns]
        )


def _content(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return os.readlink(path) if path.is_symlink() else ""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
