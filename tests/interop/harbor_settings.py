"""Variables that keep Harbor from the user's cache, a container engine's socket and its telemetry."""

import contextlib

import pytest


@contextlib.contextmanager
def kept_apart(folder):
    with pytest.MonkeyPatch.context() as variables:
        variables.setenv("WORKBENCH_CACHE", str(folder / "cache"))
        variables.setenv("DOCKER_HOST", f"unix://{folder}/absent.sock")
        variables.setenv("HARBOR_TELEMETRY", "0")
        yield variables
