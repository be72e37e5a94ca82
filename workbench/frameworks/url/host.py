"""Finds out what kind of server is at a URL, and hands over to that framework's host."""

from __future__ import annotations

import importlib
from typing import Any

from workbench.frameworks.registry import FRAMEWORKS, load_host
from workbench.frameworks.shared.remote_address import Address, certificates
from workbench.model.errors import RunError
from workbench.model.target import Launch
from workbench.worker.host import Context, Host

_HOSTS: dict[str, type[Host]] = {each.title: load_host(each.server_host) for each in FRAMEWORKS if each.server_host}


class RemoteHost(Host):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        certificates()
        importlib.import_module("httpcore")
        for host in _HOSTS.values():
            host.warm(launch)

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        address = Address(candidate, context.launch.headers)
        tried: list[tuple[str, int]] = []
        for host in _HOSTS.values():
            if found := host.probe(candidate, context, tried):
                return found
        if refusal := next((status for _, status in tried if status in (401, 403)), None):
            hint = "Give it credentials by a variable's name: --header 'Authorization: Bearer ${VARIABLE}'"
            raise RunError(f"{address} refused the request (HTTP {refusal}).", hint)
        raise RunError(
            f"{address} is not a server of a known kind ({', '.join(_HOSTS)}): {', and '.join(dict(tried))}.",
            "Give the server's base URL, an MCP server's endpoint, or the URL of its POST /step. "
            "Redirects are not followed.",
        )
