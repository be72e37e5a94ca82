"""Telling this machine's addresses from others."""

from __future__ import annotations

import ipaddress


def is_loopback(host: str) -> bool:
    """For a server: whether only this machine can reach it there."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def leads_here(host: str) -> bool:
    """For a client: whether the connection stays on this machine."""
    return is_loopback(host) or host in ("0.0.0.0", "::")


def needs_no_proxy(host: str) -> bool:
    return leads_here(host) or host.endswith(".localhost")
