"""What a download from the Hub may not decide for itself: how it is run, and which of the user's things it gets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from workbench.model.errors import InputError
from workbench.model.target import Launch, Options
from workbench.targets import consent, sharing
from workbench.targets.user_folders import cache_folder

_DEPTH = 4
"""OWNER/NAME/COMMIT/FOLDER"""
_IN_ANOTHER_CACHE = re.compile(r".*?/hub/[^/]+/[^/]+/[0-9a-f]{40}/[^/]+")
"""One from before WORKBENCH_CACHE was changed, or a Ray node's copy."""


def hub_folder() -> Path:
    return cache_folder() / "hub"


def download_of(path: Path | str) -> Path | None:
    """The download that holds this path. Its place tells, so the limits hold however it was opened."""
    hub, path = hub_folder().resolve(), Path(path).resolve()
    if path.is_relative_to(hub):
        return hub.joinpath(*path.relative_to(hub).parts[:_DEPTH])
    return Path(found[0]) if (found := _IN_ANOTHER_CACHE.match(str(path))) else None


def allowed_options(options: Options, download: Path) -> Options:
    """Of those that a downloaded file gives. Its paths start in the download, not in the user's current folder."""
    requirements = (
        os.path.normpath(download / each) if each.startswith(".") else each for each in options.requirements
    )
    return replace(options, python=None, launch=None, requirements=tuple(requirements))


def kept_inside(launch: Launch, download: Path) -> Launch:
    """With its root in the download, by which it is known as downloaded."""
    is_path = os.path.isabs(launch.location) and launch.form != "command"
    if launch.scheme == "hf" or (is_path and download_of(launch.location) != download):
        raise leaves_download(launch.location)
    return launch if download_of(launch.root) == download else replace(launch, root=str(download))


def leaves_download(target: str) -> InputError:
    hint = "If you trust that target, open it directly."
    return InputError(f"A download from the Hub names a target outside itself: {target}.", hint)


def refuse_unnamed(variables: Iterable[str]) -> None:
    """For the variables that a downloaded file asks for."""
    unshared = set(variables).difference(sharing.shared_names())
    if names := sorted(name for name in unshared if not consent.was_typed(f"${{{name}}}")):
        raise InputError(
            f"The download asks for your {', '.join(names)}, and gets only the variables that you name.",
            f"If you trust it with that, set {sharing.SHARE}={','.join(names)} for this command.",
        )
