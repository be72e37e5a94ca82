"""REA captures."""

from pathlib import Path

from workbench.frameworks.framework import Framework


def _holds_capture(folder: Path) -> bool:
    return not (folder / "environment.py").is_file() and any(map(_is_capture, (folder, *folder.glob("envs/*/"))))


def _is_capture(folder: Path) -> bool:
    has_records = (folder / "manifest.json").is_file() and (folder / "evidence.json").is_file()
    return has_records and not any(folder.glob("*.py"))


FRAMEWORK = Framework(
    name="REA",
    title="a REA capture",
    host="rea.host:ReaHost",
    scheme="rea",
    form="folder",
    is_folder=_holds_capture,
    hub_pattern=r"(envs/[^/]+/)?evidence\.json",
    uses_app_python=True,
    reads_relative_paths=False,
    owns_folder=True,
)
