"""From what the user typed to what the worker loads."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.documents.config import CONFIG_NAME, Config, add_masks, config_text, read_config
from workbench.documents.files import write_file
from workbench.drivers.folders import main_file, scheme_of
from workbench.drivers.grader_files import GRADER_NAME, grader_label, launch_of_grader, with_rows
from workbench.drivers.workspace import Workspace, bundled_folder, defines_environment, is_folder_name
from workbench.model.errors import InputError, WorkbenchError, suggest
from workbench.model.masks import Masks
from workbench.model.secrets import refuse_credentials, refuse_credentials_in, refuse_literal_headers
from workbench.model.target import Launch, Options

_MODULE_TARGET = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_]\w*)")
_FILE_TARGET = re.compile(r"(?P<scheme>art:)?(?P<path>.+\.py)(?::(?P<name>[A-Za-z_]\w*))?")
_FORMS = (
    "A target is a name, a folder, FILE.py[:Name], module:Name, GRADER.json, a URL, mcp:COMMAND, "
    "art:FILE.py:FUNCTION, hf:OWNER/NAME, or an id after gym:, textarena:, reasoning-gym: or verifiers:."
)
_NAMED_BY_ID = ("gym", "textarena", "reasoning-gym", "verifiers", "mcp", "hf")
_URL = re.compile(r"(https?|wss?)://.+")


@dataclass(frozen=True)
class ResolvedTarget:
    target: str
    """As sessions store it: a name, a registry id, or a path from the workspace's root."""
    launch: Launch
    options: Options
    """The user's options over those of environment.toml."""
    home: Path
    """The workspace folder for its tasks and masks, which may not exist yet."""
    config: Config
    """What `home` holds, together with the masks that the environment brings itself."""
    outside: bool
    """Whether it was named by something other than `home`."""
    identity: tuple[str, str, str | None]
    """The same for every spelling of one environment."""

    @property
    def name(self) -> str:
        return self.home.name


def resolve(
    workspace: Workspace, target: str, options: Options, base: Path | None = None, exact_args: bool = False
) -> ResolvedTarget:
    """Relative paths start at `base`, by default the current folder. `exact_args` ignores environment.toml's."""
    base = base or Path.cwd()
    try:
        home = _own_folder(workspace, target, base)
        launch, config = _of_location(workspace, target, base) if home is None else _of_name(workspace, home)
        target = _stored_form(workspace, target, base, launch) if home is None else home.name
    except (OSError, ValueError) as error:  # An imported session's target may be any text.
        raise InputError(
            f"Cannot open {target!r:.80}: {getattr(error, 'strerror', error)}.", "Check the path."
        ) from None
    given = replace(options, python=_interpreter_path(options.python, base))
    merged = given.over(config.options)
    merged = replace(merged, args=given.args) if exact_args else merged
    if launch.scheme == "rft":
        merged = with_rows(merged, launch, None if exact_args or "data" not in given.args else base)
    refuse_credentials(merged.args)
    refuse_literal_headers(merged.headers)
    launch = replace(launch, args=merged.args, headers=merged.headers, workspace=str(workspace.root))
    if home is not None:
        return ResolvedTarget(target, launch, merged, home, config, False, _identity(launch))
    home, home_config = _home_of(workspace, launch)
    config = home_config.with_declarations_of(config)
    return ResolvedTarget(target, launch, merged, home, config, True, _identity(launch))


def grader_target(workspace: Workspace, path: Path, options: Options) -> ResolvedTarget:
    """A grader file without its rows, to score samples from elsewhere."""
    launch, config = launch_of_grader(path.resolve())
    launch = replace(launch, settings={"without_rows": True}, workspace=str(workspace.root))
    merged = replace(options, python=_interpreter_path(options.python, Path.cwd())).over(config.options)
    return ResolvedTarget(str(path), launch, merged, path.parent, config, True, _identity(launch))


def home_config_text(workspace: Workspace, resolved: ResolvedTarget) -> str | None:
    """The environment.toml that an outside target needs before it can have tasks, or None if there is no need."""
    if not resolved.outside or (resolved.home / CONFIG_NAME).is_file():
        return None
    target, options = resolved.target, resolved.options
    if os.path.isabs(resolved.identity[1]) and resolved.identity[0] != "mcp":
        target = _with_path(target, lambda path: os.path.relpath(workspace.root / path, resolved.home))
    if options.python and Path(options.python).is_relative_to(workspace.root):
        options = replace(options, python=os.path.relpath(options.python, resolved.home))
    return config_text(target, options)


def save_masks(workspace: Workspace, resolved: ResolvedTarget, masks: Masks) -> Path:
    path = resolved.home / CONFIG_NAME
    if not path.is_file():
        write_file(path, home_config_text(workspace, resolved) or config_text(None, Options()))
    add_masks(path, masks)
    return path


def _identity(launch: Launch) -> tuple[str, str, str | None]:
    return launch.scheme, launch.location, launch.attribute


def _own_folder(workspace: Workspace, target: str, base: Path) -> Path | None:
    own = workspace.environments_folder
    if is_folder_name(target) and any(os.path.isdir(folder / target) for folder in (own, bundled_folder())):
        return own / target
    path = Path(os.path.abspath(base / os.path.expanduser(target)))
    return own / path.name if os.path.isdir(path) and path.parent.resolve() == own.resolve() else None


def _of_name(workspace: Workspace, home: Path) -> tuple[Launch, Config]:
    bundled = bundled_folder() / home.name
    if not bundled.is_dir() or (home.is_dir() and defines_environment(home)):
        return _of_folder(workspace, home.resolve())
    launch, config = _of_folder(workspace, bundled)
    own = _config(home)
    return launch, replace(config, options=own.options.over(config.options)).with_declarations_of(own)


def _config(folder: Path) -> Config:
    config = read_config(folder)
    return replace(config, options=replace(config.options, python=_interpreter_path(config.options.python, folder)))


def _of_location(
    workspace: Workspace, target: str, base: Path, visited: tuple[Path, ...] = ()
) -> tuple[Launch, Config]:
    scheme, _, rest = target.partition(":")
    if _URL.fullmatch(target) or (scheme in _NAMED_BY_ID and rest):
        refuse_credentials_in(target)
        # A command's relative paths start where it was written.
        root = base.resolve() if scheme == "mcp" and visited else workspace.root
        return (
            Launch(scheme, rest, str(root)) if scheme in _NAMED_BY_ID else Launch("url", target, str(root))
        ), Config()
    path = base / os.path.expanduser(target)
    if target and os.path.isdir(path):
        return _of_folder(workspace, path.resolve(), visited)
    if path.suffix.lower() == ".json":
        return launch_of_grader(_existing(path))
    if file := _FILE_TARGET.fullmatch(target):
        path = _existing(base / os.path.expanduser(file["path"]))
        return Launch("art" if file["scheme"] else "file", str(path), str(path.parent), file["name"]), Config()
    if module := _MODULE_TARGET.fullmatch(target):
        return Launch(
            "module", module.group(1), str(_module_root(workspace, module.group(1), base)), module.group(2)
        ), Config()
    names = [entry.name for entry in workspace.environments()]
    if rest:
        raise InputError(f"'{target}' is not a target that this release opens.", _FORMS)
    raise InputError(f"There is no environment '{target}'.", f"{suggest(target, names)} {_FORMS}")


def _existing(path: Path) -> Path:
    path = path.resolve()
    if not path.is_file():
        nearby = [entry.name for entry in path.parent.glob(f"*{path.suffix}")]
        raise InputError(f"There is no file {path}.", suggest(path.name, nearby) if nearby else "Check the path.")
    return path


def _module_root(workspace: Workspace, module: str, base: Path) -> Path:
    top = module.partition(".")[0]
    return base.resolve() if (base / top).is_dir() or (base / f"{top}.py").is_file() else workspace.root


def _of_folder(workspace: Workspace, folder: Path, visited: tuple[Path, ...] = ()) -> tuple[Launch, Config]:
    config = _config(folder)
    if config.target is None and (folder / GRADER_NAME).is_file() and not any(folder.glob("*.py")):
        config = replace(config, target=GRADER_NAME)
    if config.target is None or folder in visited:
        scheme = scheme_of(folder)
        launch = Launch(scheme or "file", str(folder if scheme else main_file(folder)), str(folder))
        launch = replace(launch, owns_root=scheme in ("rea", "agentenv-bundle") and folder != workspace.root)
    else:
        try:
            launch, inner = _of_location(workspace, config.target, folder, (*visited, folder))
        except InputError as error:
            raise InputError(f"{folder / CONFIG_NAME}: {error.message}", error.hint) from None
        config = replace(config, options=config.options.over(inner.options)).with_declarations_of(inner)
    if config.settings:
        launch = replace(launch, root=str(folder), settings=config.settings)
    if (folder / CONFIG_NAME).is_file() and Path(launch.root).is_relative_to(folder) and folder != workspace.root:
        launch = replace(launch, root=str(folder), owns_root=True)
    return launch, config


def _stored_form(workspace: Workspace, target: str, base: Path, launch: Launch) -> str:
    if launch.scheme == "module" and launch.root != str(workspace.root) and _MODULE_TARGET.fullmatch(target):
        # Found in the current folder, which a later command may not share.
        stem = Path(launch.root, *launch.location.split("."))
        found = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        return f"{workspace.shorten(found)}:{launch.attribute}"
    names_grader = launch.scheme == "rft" and target.lower().endswith(".json")
    names_file = names_grader or (launch.file is not None and _FILE_TARGET.fullmatch(target))
    if not names_file and not os.path.isdir(base / os.path.expanduser(target)):
        return target
    stored = _with_path(target, lambda path: workspace.shorten((base / os.path.expanduser(path)).resolve()))
    return f"./{stored}" if is_folder_name(stored) and not names_file else stored


def _with_path(target: str, change: Callable[[str], str]) -> str:
    """A file or folder target with its path changed."""
    file = _FILE_TARGET.fullmatch(target)
    return target[: file.start("path")] + change(file["path"]) + target[file.end("path") :] if file else change(target)


def _home_of(workspace: Workspace, launch: Launch) -> tuple[Path, Config]:
    """The workspace environment that already stands for this target, or a free name for one."""
    for entry in workspace.environments():
        with contextlib.suppress(WorkbenchError):
            known, config = _of_name(workspace, workspace.environments_folder / entry.name)
            if not entry.bundled and _identity(known) == _identity(launch):
                return entry.folder, config
    stem = re.sub(r"[^\w.]+", "-", _label(launch)).strip("-.").lower()
    stem = stem.encode()[:100].decode(errors="ignore") or "environment"
    name, number = stem, 1
    while (workspace.environments_folder / name).exists() or (bundled_folder() / name).exists():
        number += 1
        name = f"{stem}-{number}"
    return workspace.environments_folder / name, Config()


def _label(launch: Launch) -> str:
    if launch.file:
        file = Path(launch.file)
        is_generic = file.stem in ("environment", "env", "__init__")
        return launch.attribute or (file.parent.name if is_generic else file.stem)
    if launch.scheme == "rft":
        return grader_label(launch)
    if launch.scheme == "mcp":
        words = (Path(word).stem for word in launch.location.split() if not word.startswith("-"))
        return next((word for word in words if not re.fullmatch(r"python[\d.]*|uvx?|run|npx|node", word)), "mcp")
    if launch.scheme == "url":
        return launch.location.split("/")[2]
    return launch.attribute or re.split("[:/]", launch.location.partition("@")[0])[-1]


def _interpreter_path(python: str | None, base: Path) -> str | None:
    """Absolute, but with links left alone: a virtual environment's python is a link."""
    if python is None:
        return None
    path = os.path.abspath(base / os.path.expanduser(python))
    if os.path.isdir(path):
        return os.path.join(path, "bin", "python")
    return path if os.sep in python else shutil.which(python) or path
