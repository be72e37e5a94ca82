"""From what the user typed to what the worker loads."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.documents.config import CONFIG_NAME, Config, add_masks, config_text, read_config
from workbench.documents.files import write_file
from workbench.frameworks.registry import FRAMEWORKS, framework_of, schemes
from workbench.model.errors import InputError, WorkbenchError, suggest
from workbench.model.masks import Masks
from workbench.model.secrets import refuse_credentials, refuse_credentials_in, refuse_literal_headers
from workbench.model.target import Launch, Options
from workbench.model.values import Json, same
from workbench.targets import keys
from workbench.targets.downloads import allowed_options, download_of, kept_inside, leaves_download
from workbench.targets.folders import data_file, may_hold_look_alikes, project_root, scheme_of, usual_file
from workbench.targets.workspace import Workspace, bundled_folder, defines_environment, is_folder_name

_MODULE_TARGET = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_]\w*)")
_FILE_TARGET = re.compile(
    rf"(?:(?P<scheme>{'|'.join(schemes('function'))}):)?(?P<path>.+\.py)(?::(?P<name>\w[\w.,/-]*))?"
)
_FORMS = ", ".join(
    [
        "A target is a name, a folder, FILE.py[:Name], module:Name, a URL, hf:OWNER/NAME",
        *(f"a file like {each.default_file}" for each in FRAMEWORKS if each.default_file),
        *(f"{scheme}:COMMAND" for scheme in schemes("command")),
        *(f"{scheme}:FILE.py:FUNCTION" for scheme in schemes("function")),
        f"or an id after one of {' '.join(f'{scheme}:' for scheme in schemes('id'))}",
    ]
)
_PREFIXES = (*schemes("id", "command"), "hf")
_DATA_FILES = {Path(each.default_file).suffix: each for each in FRAMEWORKS if each.default_file}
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
    configured_args: dict[str, Json] = field(default_factory=dict)
    """The arguments that environment.toml gives it."""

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
    framework = framework_of(launch.scheme)
    if argument := framework.rows_argument:
        merged = _with_rows(merged, argument, launch, None if exact_args or argument not in given.args else base)
    refuse_credentials(merged.args, (launch.root, workspace.root))
    refuse_literal_headers(merged.headers)
    launch = replace(launch, args=merged.args, headers=merged.headers, workspace=str(workspace.root))
    if framework.servers:
        launch = replace(launch, servers=framework.servers(launch))
    keys.refuse_configured(launch, config.options, given, is_named=home is not None)
    configured = config.options.args
    if home is not None:
        return ResolvedTarget(target, launch, merged, home, config, False, _identity(launch), configured)
    home, home_config = _home_of(workspace, launch)
    config = home_config.with_declarations_of(config)
    return ResolvedTarget(target, launch, merged, home, config, True, _identity(launch), configured)


def grader_target(workspace: Workspace, path: Path, options: Options) -> ResolvedTarget:
    """A grader file without its rows, to score samples from elsewhere."""
    launch, config = _of_data_file(path.resolve(), ".json")
    launch = replace(launch, settings={"without_rows": True}, workspace=str(workspace.root))
    merged = replace(options, python=_interpreter_path(options.python, Path.cwd())).over(config.options)
    return ResolvedTarget(str(path), launch, merged, path.parent, config, True, _identity(launch))


def home_config_text(workspace: Workspace, resolved: ResolvedTarget) -> str | None:
    """The environment.toml that an outside target needs before it can have tasks, or None if there is no need."""
    if not resolved.outside or (resolved.home / CONFIG_NAME).is_file():
        return None
    target, options = resolved.target, resolved.options
    if os.path.isabs(resolved.identity[1]) and resolved.launch.form != "command":
        target = _with_path(target, lambda path: os.path.relpath(workspace.root / path, resolved.home))
    if options.python and Path(options.python).is_relative_to(workspace.root):
        options = replace(options, python=os.path.relpath(options.python, resolved.home))
    # What a folder's own environment.toml gives goes on coming from there.
    is_file = _FILE_TARGET.fullmatch(target)
    inherited = {} if is_file else resolved.configured_args
    own = {key: value for key, value in options.args.items() if key not in inherited or not same(value, inherited[key])}
    return config_text(target, replace(options, args=own), resolved.launch.settings if is_file else None)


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


def _with_config_beside(workspace: Workspace, launch: Launch) -> tuple[Launch, Config]:
    """An environment.toml that lies beside the file and stands for it gives its arguments and its framework's table."""
    beside = _config(folder := Path(launch.location).parent)
    if beside.options.args or beside.settings:
        with contextlib.suppress(WorkbenchError):  # It stands for nothing that opens.
            its = _of_folder(workspace, folder)[0]
            is_only_class = launch.scheme == "file" and launch.attribute is None
            if its.location == launch.location and (is_only_class or its.attribute in (None, launch.attribute)):
                return replace(launch, settings=its.settings), Config(options=Options(beside.options.args))
    return launch, Config()


def _config(folder: Path) -> Config:
    config = read_config(folder)
    if download := download_of(folder):
        return replace(config, options=allowed_options(config.options, download))
    return replace(config, options=replace(config.options, python=_interpreter_path(config.options.python, folder)))


def _of_location(
    workspace: Workspace, target: str, base: Path, visited: tuple[Path, ...] = ()
) -> tuple[Launch, Config]:
    scheme, _, rest = target.partition(":")
    if _URL.fullmatch(target):
        refuse_credentials_in(target)
        return _launch("url", target, workspace.root), Config()
    if scheme in _PREFIXES and rest:
        refuse_credentials_in(target)
        # A command's relative paths start where it was written.
        root = base.resolve() if scheme in schemes("command") and visited else workspace.root
        return _launch(scheme, rest, root), Config()
    path = base / os.path.expanduser(target)
    if target and os.path.isdir(path):
        return _of_folder(workspace, path.resolve(), visited)
    if (suffix := path.suffix.lower()) in _DATA_FILES:
        return _of_data_file(_existing(path), suffix)
    if file := _FILE_TARGET.fullmatch(target):
        path = _existing(base / os.path.expanduser(file["path"]))
        known = (each.scheme for each in FRAMEWORKS if each.is_file and each.is_file(path, file["name"]))
        own_scheme = file["scheme"] or next(known, None)
        root = path.parent if own_scheme else _project_root(workspace, path)
        launch = _launch(own_scheme or "file", path, root, file["name"])
        if not (own_scheme or file["name"]) and may_hold_look_alikes(path):
            from workbench.targets.search.folder import narrowed

            launch = narrowed(launch)
        # Another environment.toml that names the file has arguments of its own.
        return (launch, Config()) if visited else _with_config_beside(workspace, launch)
    if scheme in schemes("function"):
        hint = f"Name the folder without '{scheme}:', or a file as {scheme}:FILE.py:FUNCTION."
        raise InputError(f"After '{scheme}:' comes a Python file, and '{rest}' is none.", hint)
    if module := _MODULE_TARGET.fullmatch(target):
        return _launch("module", module[1], _module_root(workspace, module[1], base), module[2]), Config()
    names = [entry.name for entry in workspace.environments()]
    if rest:
        raise InputError(f"'{target}' is not a target that this release opens.", _FORMS)
    raise InputError(f"There is no environment '{target}'.", f"{suggest(target, names)} {_FORMS}")


def _launch(scheme: str, location: Path | str, root: Path, attribute: str | None = None) -> Launch:
    return Launch(scheme, str(location), str(root), attribute, form=framework_of(scheme).form)


def _of_data_file(path: Path, suffix: str) -> tuple[Launch, Config]:
    framework = _DATA_FILES[suffix]
    return _launch(str(framework.scheme), path, path.parent), Config(options=Options(timeout=framework.timeout))


def _with_rows(options: Options, argument: str, launch: Launch, typed_in: Path | None) -> Options:
    """Names the file of rows from the target's folder, so that a session finds it from anywhere and among new files."""
    rows, folder = options.args.get(argument), Path(launch.location).parent
    if rows is None and launch.form == "data" and len(nearby := list(folder.glob("[!.]*.jsonl"))) == 1:
        rows = nearby[0].name
    elif isinstance(rows, str) and typed_in and os.path.isfile(path := typed_in / os.path.expanduser(rows)):
        rows = os.path.relpath(path.parent.resolve() / path.name, folder)
    return options if rows is None else replace(options, args=options.args | {argument: rows})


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
    if visited and (download := download_of(visited[-1])) and download_of(folder) != download:
        raise leaves_download(str(folder))
    config = _config(folder)
    if config.target is None:
        config = replace(config, target=data_file(folder))
    if config.target is None or folder in visited:
        launch = _in_folder(workspace, folder)
        launch = replace(launch, owns_root=framework_of(launch.scheme).owns_folder and folder != workspace.root)
    else:
        try:
            launch, inner = _of_location(workspace, config.target, folder, (*visited, folder))
        except InputError as error:
            raise InputError(f"{folder / CONFIG_NAME}: {error.message}", error.hint) from None
        config = replace(config, options=config.options.over(inner.options)).with_declarations_of(inner)
    if download := download_of(folder):
        launch = kept_inside(launch, download)
    if config.settings:
        is_project = launch.scheme == "file" or bool(launch.entries)
        launch = replace(launch, root=launch.root if is_project else str(folder), settings=config.settings)
    if (folder / CONFIG_NAME).is_file() and Path(launch.root).is_relative_to(folder) and folder != workspace.root:
        launch = replace(launch, root=str(folder), owns_root=True)
    return launch, config


def _in_folder(workspace: Workspace, folder: Path) -> Launch:
    if (scheme := scheme_of(folder)) and not framework_of(scheme).is_searched:
        return _launch(scheme, folder, folder)
    if file := usual_file(folder):
        launch = _launch("file", file, folder)
    else:
        from workbench.targets.search.folder import search

        launch = search(folder)
    if launch.file and folder.is_relative_to(root := _project_root(workspace, Path(launch.file))):
        return replace(launch, root=str(root))
    return launch


def _project_root(workspace: Workspace, file: Path) -> Path:
    """One of the workspace's own environments, or a download, is a project by itself."""
    download = download_of(file)
    return project_root(file, download.parent if download else workspace.environments_folder)


def _stored_form(workspace: Workspace, target: str, base: Path, launch: Launch) -> str:
    if launch.scheme == "module" and launch.root != str(workspace.root) and _MODULE_TARGET.fullmatch(target):
        # Found in the current folder, which a later command may not share.
        stem = Path(launch.root, *launch.location.split("."))
        found = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        return f"{workspace.shorten(found)}:{launch.attribute}"
    names_data = launch.form == "data" and Path(target).suffix.lower() in _DATA_FILES
    names_file = names_data or (launch.file is not None and _FILE_TARGET.fullmatch(target))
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
    for entry in (each for each in workspace.environments() if not each.bundled):
        with contextlib.suppress(WorkbenchError):
            known, config = _of_name(workspace, workspace.environments_folder / entry.name)
            if _identity(known) == _identity(launch):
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
    if launch.form == "data":
        file = Path(launch.location)
        is_generic = file.name == framework_of(launch.scheme).default_file and launch.root != launch.workspace
        return file.parent.name if is_generic else file.stem
    if launch.form == "command":
        words = (Path(word).stem for word in launch.location.split() if not word.startswith("-"))
        return next(
            (word for word in words if not re.fullmatch(r"python[\d.]*|uvx?|run|npx|node", word)), launch.scheme
        )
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
