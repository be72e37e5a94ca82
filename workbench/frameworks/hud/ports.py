"""Private ports for each instance.

HUD environments serve their tools on a port, often a fixed one. A second instance would fail to bind it, and then play
against the first one's world. So a server in this process gets a free loopback port whichever it asks for, and
connections from this process follow it there.
"""

from __future__ import annotations

import functools
import socket
from typing import Any

LOOPBACK = ("127.0.0.1", "localhost", "::1", "0.0.0.0", "::", "")

_moved: dict[int, int] = {}
_chosen: set[int] = set()
"""The ports that the system chose, which differ from run to run."""


def is_served_here(port: int | None) -> bool:
    return port in _moved or port in _chosen


def _is_local(connection: socket.socket, address: Any) -> bool:
    is_tcp = connection.family in (socket.AF_INET, socket.AF_INET6) and connection.type == socket.SOCK_STREAM
    return is_tcp and isinstance(address, tuple) and address[0] in LOOPBACK


@functools.cache
def make_private() -> None:
    plain_bind = socket.socket.bind

    def bind(self: socket.socket, address: Any) -> None:
        if not _is_local(self, address):
            plain_bind(self, address)
            return
        asked = address[1]
        # A port that the system chose is private already, and a subprocess may have been told of it.
        port = asked if asked in _chosen else _moved.get(asked, 0)
        plain_bind(self, ("127.0.0.1" if self.family == socket.AF_INET else "::1", port))
        _chosen.add(given := self.getsockname()[1])
        if asked and asked != given:
            _moved[asked] = given

    def following(connect: Any) -> Any:
        def follow(self: socket.socket, address: Any) -> Any:
            if _is_local(self, address) and address[1] in _moved:
                address = (address[0], _moved[address[1]], *address[2:])
            return connect(self, address)

        return follow

    methods = {name: following(getattr(socket.socket, name)) for name in ("connect", "connect_ex")}
    for name, method in {"bind": bind, **methods}.items():
        setattr(socket.socket, name, method)
