"""Job processes on a Ray cluster. Each has an actor, which unpacks the shipped files and relays messages to it."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from workbench.drivers import shipping
from workbench.jobs import process
from workbench.model.errors import InputError, RunError
from workbench.model.text import visible

_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.05
_NODE_POLL_SECONDS = 0.5
_CLOSE_SECONDS = 8
_HOW = "Give HOST:PORT as `ray start` printed it, or auto, on a machine that belongs to the cluster."


def connect(address: str) -> Any:
    """The ray module, connected. No cluster is ever started here: that would report usage and probe for clouds."""
    if address != "auto":
        host, port = _host_and_port(address)
        if host in ("127.0.0.1", "localhost", "::1"):  # Else Ray swaps it for the address that faces the internet.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray, which is not installed.", 'Run: pip install "env-workbench[ray]"') from None
    if not ray.is_initialized():
        # Ray reports a lost worker on standard output, which would break --json, and has no setting for that.
        ray._private.worker.print_to_stdstream = _to_standard_error
        try:
            if address != "auto":  # Ray itself would try for minutes.
                socket.create_connection((host, port), _CONNECT_SECONDS).close()
            ray.init(address, logging_level="error", log_to_driver=False)
        except Exception as error:  # Its failures share no base class.
            raise RunError(f"Cannot join the Ray cluster at {address}: {error}", _HOW) from None
        ray.cloudpickle.register_pickle_by_value(process)
    return ray


def _to_standard_error(news: dict[str, Any], *_: object, **__: object) -> None:
    print(visible("\n".join(news.get("lines", ()))), file=sys.stderr)


def _host_and_port(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    raise InputError(f"'{address}' is not a Ray cluster's address.", _HOW)


class Cluster:
    def __init__(self, address: str, files: Iterable[Path]) -> None:
        self._ray = ray = connect(address)
        self.cores = max(1, int(ray.cluster_resources().get("CPU", 0)))
        self._archive = ray.put(shipping.packed_by_path([*shipping.package_files(), *files]))
        self._actor = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(process.JobProcess)

    def start(self) -> RayJobProcess:
        return RayJobProcess(self._ray, self._actor.remote(str(shipping.PACKAGE.parent), os.getcwd(), self._archive))


class RayJobProcess:
    """With the methods of the JobProcess that it stands for."""

    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor
        self._awaited: Any = None

    def exchange(self, message: bytes | None) -> bytes | str | None:
        self._awaited = self._awaited or self._actor.exchange.remote(message, _NODE_POLL_SECONDS)
        try:
            reply: bytes | str | None = self._ray.get(self._awaited, timeout=_POLL_SECONDS)
        except self._ray.exceptions.GetTimeoutError:
            return None
        except self._ray.exceptions.RayError as error:
            reply = str(error)
        self._awaited = None
        return reply

    def cancel(self) -> None:
        self._actor.cancel.remote()

    def close(self, idle: bool = False) -> None:
        # An idle one may still be waiting for a free core.
        self._ray.wait([self._actor.close.remote(idle)], timeout=2 * _NODE_POLL_SECONDS if idle else _CLOSE_SECONDS)
        self._ray.kill(self._actor)
