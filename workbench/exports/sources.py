"""The files of an environment that may go out, and how its class is found among them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from workbench.documents.config import CONFIG_NAME
from workbench.exports.usage import NOTICE, Usage, entries_under, named_entries
from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.values import Json
from workbench.play.open_target import OpenTarget
from workbench.targets.ignored import ignored_by_git
from workbench.targets.workspace import TASK_SUFFIX

IGNORED, UNUSED = "git ignores it", "not used"
_HIDDEN, _VARIABLES, _LEADS_OUT = "hidden", "holds variables", "a link that leads out"


@dataclass(frozen=True)
class Sources:
    root: Path
    files: dict[str, Path]
    """Those that go out, by their path from the root."""
    entry: str
    """The file that holds the class."""
    attribute: str
    code: str
    """All of its Python that was imported."""
    left: dict[str, str]
    """Why each of the others stays behind."""
    ignored: set[str]
    missed: list[str]
    """Files that stay behind, although the environment reads them or may."""


def sources_of(opened: OpenTarget, read: set[str], given: str) -> Sources:
    """`read` holds the real paths that episodes read, and `given` the text of the arguments and scenarios."""
    launch, loaded_code = opened.resolved.launch, opened.load()
    root = Path(launch.root)
    real_root = root.resolve()
    near = [Path(each) for each in (*loaded_code.sources, *loaded_code.data)]
    for file in near:
        if not file.is_relative_to(root) and not file.is_relative_to(real_root) and not _holds_variables(file.name):
            raise _unreachable(file, f"outside {root}")
    read = {each for each in (*read, *map(os.path.realpath, loaded_code.sources)) if os.path.isfile(each)}
    inside = [root / Path(each).relative_to(real_root) for each in read if Path(each).is_relative_to(real_root)]
    found = entries_under(root, root) if launch.owns_root else (*named_entries(root, loaded_code.sources), *near)
    entries = {file.relative_to(root).as_posix(): file for file in (*found, *inside) if file.is_relative_to(root)}
    seen = {name for name, file in entries.items() if os.path.realpath(file) in read}
    barred = {name: reason for name, file in entries.items() if (reason := _why_barred(name, file, real_root))}
    names = [name for name in entries if name in seen or not _is_ours(name)]
    # Probably recorded here, but an environment may have data of that name.
    sessions = {name for name in names if name.startswith("sessions/")}
    # A link is as private as what it leads to.
    targets = {
        name: os.path.relpath(os.path.realpath(entries[name]), real_root) for name in names if name not in barred
    }
    ignored = ignored_by_git(root, set(targets.values()))
    ignored = {name for name, target in targets.items() if target in ignored}
    usage = Usage(root, names, ignored | sessions | barred.keys(), seen, given)
    for name in sorted(usage.certain & barred.keys()):
        if barred[name] in (_HIDDEN, _LEADS_OUT):
            raise _unreachable(entries[name], barred[name])
    elsewhere = sorted(map(Path, read - {os.path.realpath(file) for file in entries.values()}))
    for file in elsewhere:
        if file.is_relative_to(opened.workspace.root.resolve()) and not _holds_variables(file.name):
            raise _unreachable(file, f"outside {root}")
    kept = usage.used | {name for name in names if launch.owns_root and NOTICE.fullmatch(name) and name not in ignored}
    files = {name: entries[name] for name in sorted(kept - barred.keys())}
    stays = sorted(set(names) - files.keys() - sessions)
    left = {name: barred.get(name, IGNORED if name in ignored else UNUSED) for name in stays}
    limits.EXPORT.check(sum(file.stat().st_size for file in files.values()), f"What the environment uses in {root}")
    stem = launch.location.replace(".", "/")
    places = [f"{stem}.py", f"{stem}/__init__.py"] if launch.file is None else [launch.file.removeprefix(f"{root}/")]
    entry = next((place for place in places if place in files), None)
    if entry is None:
        raise InputError(f"The source of {launch.location} is not in {root}.", "Name its .py file as the target.")
    doubtful = (name for name in left if name in usage.used or (name in usage.possible and name not in barred))
    # The README is published, so it gets no path of this machine.
    beyond = {file.name for file in elsewhere} | {
        "/".join(["…", *text.split("/")[-1 - ("*" in text) :]]) for text in usage.outside
    }
    if usage.reaches_any and not launch.owns_root:
        beyond.add(f"whatever else lies beside {entry}")
    return Sources(
        root,
        files,
        entry,
        launch.attribute or loaded_code.description.name,
        "\n".join(loaded_code.sources.values()),
        left,
        ignored & files.keys(),
        [*doubtful, *sorted(beyond)],
    )


def _is_ours(name: str) -> bool:
    """What the workbench keeps beside an environment. The Hub's folder gets these anew."""
    return name in (CONFIG_NAME, ".git") or name.endswith(TASK_SUFFIX) or "sessions.db" in name


def _holds_variables(name: str) -> bool:
    return name.startswith(".env") or name.endswith(".env")


def _why_barred(name: str, file: Path, real_root: Path) -> str:
    """Why it never goes out, or "" if it may."""
    real = Path(os.path.realpath(file))
    if _holds_variables(file.name) or _holds_variables(real.name):
        return _VARIABLES
    if not real.is_relative_to(real_root):
        return _LEADS_OUT
    if any(part.startswith(".") for part in (*name.split("/"), *real.relative_to(real_root).parts)):
        return _HIDDEN
    return "" if real.is_file() else "not a file"


def _unreachable(file: Path, reason: str) -> InputError:
    return InputError(
        f"The environment uses {file}, which is {reason}.",
        "An export takes the visible files of the environment's folder. Move it there, or install it as a package.",
    )


def check_arguments(args: dict[str, Json], sources: Sources) -> None:
    """An argument that names a file must name one that goes out."""
    for name, value in args.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                check_arguments(item, sources)
            elif isinstance(item, str) and _is_left_behind(name, item, sources):
                raise InputError(
                    f"The argument '{name}' names a file that an export would not find.",
                    "Put it in the environment's folder, and give its path from there.",
                )


def _is_left_behind(name: str, value: str, sources: Sources) -> bool:
    if value.startswith(("/", "~/")):
        return value != "/" and os.path.exists(os.path.expanduser(value))
    if name != "artifact" or "${" in value:
        return False
    path = Path(os.path.normpath(Path(sources.entry).parent / value))
    return not any(Path(file).is_relative_to(path) for file in sources.files) and Path(value).suffix != ""
