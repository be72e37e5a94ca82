"""Harbor tasks, such as Terminal-Bench's: an instruction, a container, a test script and a solution."""

from pathlib import Path

from workbench.frameworks.framework import Framework

_REMOVE = """
for id in $("$0" ps --all --quiet --filter "name=$1"); do "$0" rm --force --volumes "$id"; done
for kind in network volume; do
  for id in $("$0" $kind ls --quiet --filter "name=$1"); do "$0" $kind rm "$id"; done
done"""


def _holds_tasks(folder: Path) -> bool:
    from workbench.frameworks.harbor.folder import holds_tasks  # An exported package has this file alone.

    return holds_tasks(folder)


def _clean_up(engine: str, name: str) -> list[str]:
    """The engine's daemon keeps a container running when the instance that started it is killed."""
    return ["sh", "-c", _REMOVE, "podman" if engine == "podman" else "docker", name]


FRAMEWORK = Framework(
    name="Harbor",
    title="Harbor",
    host="harbor.host:HarborHost",
    scheme="harbor",
    form="folder",
    is_folder=_holds_tasks,
    hub_pattern=r"([^/]+/){0,3}task\.toml",
    requirement="harbor",
    python=">=3.12",
    tested=("0.26.0",),
    no_telemetry={"HARBOR_TELEMETRY": "0"},
    reads_relative_paths=False,
    owns_folder=True,
    in_container=True,
    clean_up=_clean_up,
)
