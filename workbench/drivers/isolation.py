"""Running code that the user did not write without their variables, their home folder or their workspace.

That is a download from the Hub, a grader file, and a framework that evaluates replies as Python.
"""

from __future__ import annotations

import contextlib
import os
import re
import site
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from workbench.documents.config import CONFIG_NAME, read_config
from workbench.drivers import shipping
from workbench.drivers.evaluators import evaluates_replies
from workbench.drivers.spawner import Spawner
from workbench.drivers.worker_driver import Driver
from workbench.drivers.worker_process import WorkerProcess
from workbench.frameworks.registry import framework_of
from workbench.model import landlock
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.short_paths import add_short_name
from workbench.model.target import InstanceSetup, Launch
from workbench.targets import downloads, permissions, readable, sharing
from workbench.targets.user_folders import cache_folder

_FOR_LIBRARIES = (
    "PYTHONPATH PYTHONDONTWRITEBYTECODE PYTHONBREAKPOINT LD_LIBRARY_PATH CUDA_VISIBLE_DEVICES OMP_NUM_THREADS "
    "HF_ENDPOINT HF_HUB_OFFLINE"
)
_ISOLATED = (
    "This code runs without your variables and files, and writes only in its own folder. "
    f"To give it a variable, or a path to read, set {sharing.SHARE}=NAME,PATH."
)


def is_isolated(launch: Launch) -> bool:
    is_download = downloads.download_of(launch.root) is not None
    return framework_of(launch.scheme).isolated or is_download or evaluates_replies(launch)


def check_variables(launch: Launch) -> None:
    """Refuses a variable that only the download names."""
    if download := downloads.download_of(launch.root):
        theirs: set[str] = set()
        for file in download.rglob(CONFIG_NAME):
            with contextlib.suppress(InputError):  # Then the target does not come from it.
                config = read_config(file.parent)
                theirs |= sharing.names_in([config.target, config.options.to_json(), config.settings])
        downloads.refuse_unnamed(theirs & sharing.names_in(launch.to_json()))


class IsolatedSpawner(Spawner):
    def __init__(self, python: str, launch: Launch, hash_seed: int, timeout: float) -> None:
        self._private = [Path.home(), *map(Path, filter(None, [launch.workspace]))]
        self._launch = replace(launch, workspace=None) if downloads.download_of(launch.root) else launch
        self._hash_seed = hash_seed
        self._libraries = [shipping.PACKAGE, *_word_lists(), *readable.without(readable.system_files(), self._private)]
        self._imported: list[Path] = []
        self._python = self._add_interpreter(python)
        if launch.server_python:
            self._add_interpreter(launch.server_python)
        self._replaced: list[WorkerProcess] = []
        super().__init__(self._start_process, self._launch, timeout)

    def _add_interpreter(self, python: str) -> str:
        if Path(python).is_relative_to(cache_folder()):  # Its start-up files may be a stranger's, so it is not asked.
            self._libraries += readable.without(readable.installations_of(python), self._private)
            return python
        program, installed, folders = readable.ask_interpreter(python)
        self._libraries += readable.without(installed, self._private)
        if downloads.download_of(self._launch.root):  # An editable install of the workspace does not open it.
            folders = [each for each in folders if not any(path.is_relative_to(each) for path in self._private)]
        self._imported += folders
        return program

    def _changing_files(self) -> tuple[list[Path], list[Path]]:
        files, folders = _own_files(self._launch)
        files += (path for folder in self._imported for path in readable.project_files(folder))
        return files, [each for each in (*folders, *self._imported) if not readable.holds_home(each)]

    def _start_process(self) -> WorkerProcess:
        files, folders = self._changing_files()
        self._allowed, self._writable = _identities(files), _writable(self._launch)
        return _Process(self._python, self._launch, self._hash_seed, [*self._libraries, *files], folders)

    def _follow_changes(self) -> None:
        """Only a new worker can write in a folder that the user has allowed, or read a file that an editor replaced."""
        with self._lock:
            is_current = _identities(self._changing_files()[0]) <= self._allowed
            if self._closed or (is_current and _writable(self._launch) == self._writable):
                return
            for process in [each for each in self._replaced if each.is_idle]:
                self._replaced.remove(process)
                process.close()
            self._replaced.append(self._process)
            self._process = self._start()

    def spawn(self, setup: InstanceSetup) -> Driver:
        self._follow_changes()
        try:
            return super().spawn(setup)
        except WorkbenchError as error:
            if re.search(r"Permission denied|KeyError: '[A-Z_]+'|[A-Z]_(KEY|TOKEN)\b", error.message):
                error.hint = _ISOLATED
            raise

    def close(self) -> None:
        super().close()
        for process in self._replaced:
            process.close()


def _writable(launch: Launch) -> list[Path]:
    return list(map(Path, permissions.confinement_of(launch).writable))


def _identities(files: list[Path]) -> set[tuple[Path, int]]:
    found = set()
    for path in files:
        with contextlib.suppress(OSError):
            found.add((path, path.stat().st_ino))
    return found


def _own_files(launch: Launch) -> tuple[list[Path], list[Path]]:
    """Those that it may read, and the folders whose names it may list."""
    root = Path(launch.root)
    if download := downloads.download_of(root):
        return [download], []
    framework = framework_of(launch.scheme)
    if launch.form == "data":
        data = launch.args.get(framework.rows_argument or "")
        rows = [root / data] if isinstance(data, str) and (root / data).is_file() else []
        return [Path(launch.location), *rows], [] if rows or launch.settings.get("without_rows") else [root]
    if framework.isolated and launch.form == "id":
        return [], []
    folders = [root, *map(Path, filter(None, [launch.workspace]))]
    return [
        *map(Path, filter(None, [launch.file])),
        *(path for folder in folders for path in readable.project_files(folder)),
    ], folders


def _word_lists() -> list[Path]:
    """Where NLTK looks for its data, which graders and word games read."""
    named = filter(None, os.environ.get("NLTK_DATA", "").split(os.pathsep))
    return [*(Path(each).absolute() for each in named), Path.home() / "nltk_data"]


class _Process(WorkerProcess):
    def __init__(self, python: str, launch: Launch, hash_seed: int, files: list[Path], folders: list[Path]) -> None:
        self._python, self._launch, self._files, self._folders = python, launch, files, folders
        super().__init__(python, launch, hash_seed)

    def _inherited(self) -> Mapping[str, str]:
        variables = sharing.settings("WORKBENCH_", *_FOR_LIBRARIES.split())
        variables |= sharing.named_variables(sharing.names_in(self._launch.to_json()))
        if landlock.available():  # A program that it may not run, such as pyenv's python, must not hide another.
            allowed = [*self._files, *map(Path, sharing.shared_paths())]
            folders = (each for each in os.get_exec_path() if any(map(Path(each).resolve().is_relative_to, allowed)))
            variables["PATH"] = os.pathsep.join((os.path.dirname(self._python), *folders))
        return variables | {
            "HOME": os.path.join(self._folder.path, "home"),
            "TMPDIR": os.path.join(self._folder.path, "tmp"),
            "PYTHONUSERBASE": site.getuserbase(),
            "NLTK_DATA": os.pathsep.join(map(str, _word_lists())),
        }

    def _command_line(self, python: str, hash_seed: int) -> tuple[list[str], dict[str, str]]:
        command, variables = super()._command_line(python, hash_seed)
        for name in ("HOME", "TMPDIR"):
            os.mkdir(variables[name])
        add_short_name(self._folder.path)  # The worker may not write in /tmp.
        writable = [Path(self._folder.path), *_writable(self._launch)]
        return [*readable.restricting(self._files, writable, self._folders), *command], variables
