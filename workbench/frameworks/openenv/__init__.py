"""OpenEnv: from its source in `host`, and a running server in `wire`, which must work without the framework."""

from pathlib import Path

from workbench.frameworks.framework import Framework
from workbench.model.text import read_start


def _is_project(folder: Path) -> bool:
    """Some projects have OpenEnv's layout but no manifest."""
    app = folder / "server" / "app.py"
    has_app = app.is_file() and not (folder / "environment.py").is_file()
    return (folder / "openenv.yaml").is_file() or (has_app and "from openenv" in read_start(app))


FRAMEWORK = Framework(
    name="openenv",
    title="OpenEnv",
    host="openenv.host:OpenEnvHost",
    module="openenv",
    scheme="openenv",
    form="folder",
    is_folder=_is_project,
    is_searched=True,
    hub_pattern=r"openenv\.yaml",
    server_host="openenv.wire:OpenEnvWireHost",
    requirement="openenv",
    tested=("0.10.0",),
    no_telemetry={"GRADIO_ANALYTICS_ENABLED": "False"},
)
