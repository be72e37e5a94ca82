"""The worker of a framework that plays in containers.

Landlock forbids mounts, so this worker is not confined, and the container is the boundary. The worker runs none of the
task's code. It gets only the variables that the user names, since a task can ask for any of them.
"""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO

from workbench.drivers.worker_process import WorkerProcess
from workbench.frameworks.registry import framework_of
from workbench.model.errors import InputError
from workbench.model.target import Launch, Options
from workbench.targets import consent, downloads, sharing
from workbench.targets.user_folders import cache_folder

_FOR_ENGINES = (
    "PYTHONPATH PYTHONDONTWRITEBYTECODE LD_LIBRARY_PATH TMPDIR XDG_RUNTIME_DIR XDG_CONFIG_HOME XDG_DATA_HOME "
    "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY DOCKER_DEFAULT_PLATFORM CONTAINER_HOST"
)


def check_options(options: Options, launch: Launch) -> None:
    if options.sandbox:
        raise InputError("This environment already runs in a container.", "Leave out --sandbox.")
    own = re.compile(rf"{framework_of(launch.scheme).requirement}(?:[<>=!~]=?[\d.*]+,?)*")
    unnamed = [each for each in options.requirements if not (own.fullmatch(each) or consent.was_typed(each))]
    if unnamed and downloads.download_of(launch.root):
        message = f"The download asks for {', '.join(unnamed)}, which would run outside the container."
        raise InputError(message, "If you trust it, name each with --with.")


class ContainerWorker(WorkerProcess):
    def __init__(self, python: str, launch: Launch, hash_seed: int) -> None:
        self._named = sharing.names_in(launch.to_json())
        super().__init__(python, launch, hash_seed)

    def _inherited(self) -> Mapping[str, str]:
        variables = sharing.settings("WORKBENCH_", *_FOR_ENGINES.split()) | sharing.named_variables(self._named)
        return variables | {"WORKBENCH_CACHE": str(cache_folder().absolute())}


def run_when_closed(command: Sequence[str]) -> IO[bytes]:
    """The command runs once the pipe is closed, which the system does too if the app is killed."""
    waiting = ["sh", "-c", 'exec 3<&0; { read -r _ <&3; exec "$@"; } &', "sh", *command]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    process.wait()
    assert process.stdin is not None
    return process.stdin
