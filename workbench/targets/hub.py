"""`hf:OWNER/NAME[@REVISION]`: a dataset or Space from the Hugging Face Hub, pinned to a commit."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from workbench.documents.config import CONFIG_NAME
from workbench.documents.files import write_file
from workbench.frameworks.registry import FRAMEWORKS
from workbench.model import landlock
from workbench.model.errors import InputError, RunError, WorkbenchError
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.targets import consent, sharing
from workbench.targets.building import Progress
from workbench.targets.downloads import hub_folder
from workbench.targets.resolving import ResolvedTarget, resolve
from workbench.targets.workspace import Workspace

_LOCATION = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SECONDS = 20
_PLACES_FOR_CODE = re.compile(r"[^/]+\.py|(src/)?[^/]+/__init__\.py")
_MARKS = re.compile("|".join(each.hub_pattern for each in FRAMEWORKS if each.hub_pattern))


@dataclass(frozen=True)
class _Snapshot:
    repository: str
    commit: str

    @property
    def folder(self) -> Path:
        """Real files rather than links, under a name that can be imported as a package."""
        return _home(self.repository) / self.commit / re.sub(r"\W", "_", self.repository.partition("/")[2])

    @property
    def completion_mark(self) -> Path:
        return self.folder.parent / ".complete"

    def require_consent(self, options: Options) -> None:
        """A yes also covers running it within tighter limits, but not within looser ones."""
        name = f"hf:{self.repository}@{self.commit}"
        subjects = [f"run {name}", f"run {name} isolated", f"run {name} in a sandbox"]
        tightness = 2 if options.sandbox else int(landlock.available() and not options.launch)
        if not any(map(consent.is_granted, subjects[:tightness])):
            consent.require(subjects[tightness], f"This runs code from {name} {sharing.reach(options)}.")


def fetch(workspace: Workspace, resolved: ResolvedTarget, progress: Progress) -> ResolvedTarget:
    """The same target, pinned, with its launch pointing at a local copy. Asks before any of its code can run."""
    match = _LOCATION.fullmatch(resolved.launch.location)
    if match is None:
        raise InputError(f"'hf:{resolved.launch.location}' is not a repository.", "Write hf:OWNER/NAME[@REVISION].")
    repository, revision = match.group(1), match.group(2) or "main"
    snapshot = _Snapshot(repository, revision)
    if not (_COMMIT.fullmatch(revision) and snapshot.completion_mark.is_file()):
        snapshot = _download(repository, revision, resolved.options, progress)
    snapshot.require_consent(resolved.options)
    local = resolve(workspace, str(snapshot.folder), resolved.options)
    if resolved.outside:
        resolved = resolve(workspace, f"hf:{repository}@{snapshot.commit}", resolved.options)
    config = resolved.config.with_declarations_of(local.config)
    return replace(resolved, launch=local.launch, options=local.options, config=config)


def _home(repository: str) -> Path:
    return hub_folder() / repository


def _download(repository: str, revision: str, options: Options, progress: Progress) -> _Snapshot:
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    try:
        import huggingface_hub
    except ImportError:
        raise RunError("Opening hf: targets needs huggingface_hub.", "Run: pip install huggingface_hub") from None
    last_seen = _home(repository) / "revisions" / quote(revision, safe="").replace(".", "%2E")
    try:
        kind, commit, files = _look_up(repository, revision)
    except WorkbenchError:
        raise
    except Exception as error:  # The client's network errors share no base class.
        failure = _explained(error, repository)
        if isinstance(failure, InputError) or not last_seen.is_file():
            raise failure from None
        snapshot = _Snapshot(repository, last_seen.read_text())
        progress(f"The Hub cannot be reached. Using {snapshot.commit[:7]}, which {revision} was when last fetched.")
        return snapshot
    snapshot = _Snapshot(repository, commit)
    if not snapshot.completion_mark.is_file():
        _check_runnable(repository, files)
        snapshot.require_consent(options)
        progress(f"Downloading {counted(len(files), 'file')} of the {kind} {repository} at {commit[:7]}.")
        try:
            huggingface_hub.snapshot_download(repository, repo_type=kind, revision=commit, local_dir=snapshot.folder)
        except Exception as error:  # The older commit is known to be out of date, so it does not stand in.
            raise _explained(error, repository) from None
        # The client returns a folder that an earlier attempt left half full, if the connection is lost just then.
        if missing := [name for name in files if not (snapshot.folder / name).exists()]:
            raise RunError(f"The download of {repository} lacks {missing[0]}.", "Check the connection, and try again.")
        snapshot.completion_mark.touch()
    write_file(last_seen, commit, replace=True)
    return snapshot


def _explained(error: BaseException, repository: str) -> WorkbenchError:
    """The client wraps some refusals in errors of its own, so their causes are read too."""
    from huggingface_hub import errors

    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, errors.GatedRepoError):
            return InputError(f"{repository} is gated.", "Ask for access on its page, and set HF_TOKEN to your token.")
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403):
            return InputError(
                f"The Hub refused your token for {repository} (HTTP {cause.response.status_code}).",
                "Set HF_TOKEN to a valid token that may read it, or run `hf auth login`.",
            )
        cause = cause.__cause__
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    return RunError(f"Cannot fetch {repository} from the Hub: {reason}", "Check the connection, and try again.")


def _look_up(repository: str, revision: str) -> tuple[str, str, list[str]]:
    from huggingface_hub import HfApi, errors

    for kind in ("dataset", "space"):
        try:
            info = HfApi().repo_info(repository, repo_type=kind, revision=revision, timeout=_SECONDS)
        except errors.GatedRepoError as error:
            raise _explained(error, repository) from None
        except errors.RevisionNotFoundError:
            raise InputError(f"{repository} has no revision '{revision}'.", "Give a branch, tag or commit.") from None
        except errors.RepositoryNotFoundError:
            continue
        if not _COMMIT.fullmatch(info.sha or ""):
            raise RunError(f"The Hub gave no commit for {repository}.", "Check HF_ENDPOINT.")
        return kind, str(info.sha), [sibling.rfilename for sibling in getattr(info, "siblings", None) or ()]
    raise InputError(f"The Hub has no dataset or Space {repository}.", "Check the name; set HF_TOKEN if it is private.")


def _check_runnable(repository: str, files: list[str]) -> None:
    """Judged by the files, since a card's tags only claim what a repository is."""
    if CONFIG_NAME in files or any(_PLACES_FOR_CODE.fullmatch(file) or _MARKS.fullmatch(file) for file in files):
        return
    kinds = Counter(PurePosixPath(file).suffix or PurePosixPath(file).name for file in files)
    held = ", ".join(f"{count} × {kind}" for kind, count in kinds.most_common(6)) or "no files"
    raise RunError(
        f"{repository} holds nothing that the workbench can run. It holds {held}.",
        f"It needs an {CONFIG_NAME}, an openenv.yaml, a task.toml, or an environment's Python source.",
    )
