"""Why an environment did not load, and the one step that would help."""

from __future__ import annotations

import os
import re
import traceback
from pathlib import Path

from workbench.model.errors import MissingRequirement, RunError
from workbench.model.failure import is_user_code
from workbench.model.project import package_names, python_files
from workbench.model.step import StepError
from workbench.model.text import read_start
from workbench.worker import finding

# Projects give their own modules these names, and whatever PyPI has under them is a stranger's.
_USUAL_MODULES = re.compile(
    r"apps?|agents?|api|backend|clients?|common|configs?|constants|core|data|engine|envs?|environments?|graders?|"
    r"helpers|inference|lib|main|models?|rewards?|scenarios|schemas?|server|settings|src|tasks?|tools|utils?|\w+_env"
)
_KEY = re.compile(r"\b[A-Z][A-Z0-9_]*_(?:KEY|TOKEN|SECRET)\b")
_DATASET_LOADERS = {"load_dataset": "path", "hf_hub_download": "repo_id", "snapshot_download": "repo_id"}
_FILE_FORMATS = ("json", "csv", "parquet", "text", "arrow")


def load_error(failure: BaseException, error: StepError, root: str | None) -> RunError:
    message = f"{error.source}: {error.message}" if error.source else error.message
    own = _own_module(failure, error, Path(root)) if root else None
    if not own and (requirements := finding.requirements_after(failure)):
        if not (error.source and is_user_code(error.source.file)):  # Then the traceback is only the import system's.
            return MissingRequirement(error.message, requirements)
        return MissingRequirement(message, requirements, detail=error.traceback)
    hint = own or _missing_variable(failure) or _missing_data(failure) or "Correct that line and try again."
    return RunError(message, hint, error.traceback)


def _own_module(failure: BaseException, error: StepError, root: Path) -> str | None:
    if not (isinstance(failure, ModuleNotFoundError) and failure.name and error.source):
        return None
    name, importer = failure.name.partition(".")[0], Path(error.source.file)
    # Gymnasium imports a registered class by its name, so that import is the user's too.
    if not (is_user_code(error.source.file) or error.source.function == "load_env_creator"):
        return None
    if "is not a package" in str(failure):
        return f"The file {name}.py hides the folder {name}/. Rename one, or add {name}/__init__.py."
    if _is_library(name, importer, root):
        return None
    files = [file.relative_to(root) for file in python_files(root) if file != importer]
    wanted = failure.name.split(".")
    for file in files:
        parts = [part.replace("-", "_") for part in file.with_suffix("").parts]
        for start in (index for index in range(len(parts)) if parts[index : index + len(wanted)] == wanted):
            place = Path(*file.parts[: start + len(wanted)])
            if "-" in str(place):
                return f"'{failure.name}' is the project's own {place}. Rename it with _ in place of -."
            dotted = ".".join(parts[: start + len(wanted)])
            return f"'{failure.name}' is the project's own {place}, in a folder that is not searched. Import {dotted}."
    is_own = any(name in file.with_suffix("").parts for file in files) or _USUAL_MODULES.fullmatch(name)
    if is_own or name in package_names(root):
        path = "/".join(wanted)
        return f"That looks like the project's own module, but {root.name} has no {path}.py. Restore that file."
    return None


def _is_library(name: str, importer: Path, root: Path) -> bool:
    """Whether it is a framework, is imported by a file named after it, or is declared as a dependency."""
    if finding.is_framework(name) or (importer.stem == name and not _USUAL_MODULES.fullmatch(name)):
        return True
    folders = (folder for folder in importer.parents if folder.is_relative_to(root))
    files = (folder / each for folder in folders for each in ("requirements.txt", "pyproject.toml", "setup.py"))
    spelling = name.replace("_", "[-_]")
    declared = re.compile(rf"""^\s*["']?{spelling}\s*(?:$|[\[<>~]|==)|["']{spelling}\s*[<>~=]""", re.I | re.MULTILINE)
    return any(declared.search(read_start(file)) for file in files if os.path.isfile(file))


def _missing_variable(failure: BaseException) -> str | None:
    frames = [frame for frame, _ in traceback.walk_tb(failure.__traceback__)]
    from_environ = isinstance(failure, KeyError) and frames and frames[-1].f_globals.get("__name__") == "os"
    names = [str(failure.args[0])] if from_environ else _KEY.findall(str(failure))
    if name := next((each for each in names if not os.environ.get(each)), None):
        return f"It needs the variable {name}. Set it, and for a sandbox or a download also WORKBENCH_SHARE={name}."
    return None


def _missing_data(failure: BaseException) -> str | None:
    for frame, _ in traceback.walk_tb(failure.__traceback__):
        name = frame.f_locals.get(_DATASET_LOADERS.get(frame.f_code.co_name, ""))
        if isinstance(name, str) and not is_user_code(frame.f_code.co_filename) and name not in _FILE_FORMATS:
            return (
                f"It needs {name} from the Hugging Face Hub. Open it once with the network and without --sandbox, "
                "and with HF_TOKEN set if that is private."
            )
    if isinstance(failure, FileNotFoundError) and isinstance(failure.filename, (str, os.PathLike)):
        name = os.path.basename(failure.filename)
        return f"It needs the file {name}, which is not there. Download or generate it, as the project describes."
    return None
