"""Files into and out of a sandbox. Its own `tar` reads and writes them, so none of its links can lead outside."""

from __future__ import annotations

import posixpath
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from workbench.frameworks.harbor.bubblewrap.container import Container, ContainerError
from workbench.model.limits import ARTIFACT


def checked(container: Container, *words: str) -> None:
    said = bytearray()
    if container.run(words, said.extend):
        raise ContainerError(f"`{words[0]}` failed in the task: {said[-500:].decode(errors='replace').strip()}")


def with_contents(folder: Path) -> list[tuple[Path, str]]:
    """Everything in it, each with its name from there."""
    return [(path, path.relative_to(folder).as_posix()) for path in sorted(folder.rglob("*"))]


def upload(container: Container, entries: Iterable[tuple[Path, str]], folder: str) -> None:
    """A link stays a link, so a task cannot name one of the user's files with it."""
    with container.exchanged() as (archive, inside):
        with tarfile.open(archive, "w") as writer:
            for path, name in entries:
                writer.add(path, name, recursive=False)
        unpack = 'mkdir -p "$1" && tar -xf "$2" -C "$1" --no-same-owner --keep-directory-symlink'
        checked(container, "sh", "-c", unpack, "sh", folder, inside)


def download(container: Container, source: str, target: Path, is_folder: bool) -> None:
    folder, name = (source, ".") if is_folder else posixpath.split(source)
    with tempfile.TemporaryFile() as archive:
        pack = 'tar -cf - -C "$1" $3 -- "$2" 2>/dev/null'
        words = ("sh", "-c", pack, "sh", folder or ".", name, "" if is_folder else "--dereference")
        if container.run(words, archive.write, most=ARTIFACT.most) > 1:  # 1 means that a file changed meanwhile.
            raise FileNotFoundError(f"Cannot read {source} in the task.")
        archive.seek(0)
        with tarfile.open(fileobj=archive) as reader:
            if is_folder:
                reader.extractall(target, filter=_harmless)
            else:
                members = (each.replace(name=target.name) for each in reader if each.isfile() and each.name == name)
                reader.extractall(target.parent, members, filter="data")


def _harmless(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except tarfile.FilterError:  # Such as a link that leads out of the folder.
        return None
