"""An Environment Card. Many are written by hand, so whatever is missing or misshapen is passed over."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from workbench.frameworks.shared.remote_address import Address

CARD_PATH = "/.well-known/agent-env.json"
DATA_METHODS = ("data/reset", "data/add", "data/get")
_MARKS = {"protocolVersion", "capabilities", "tools", "additionalInterfaces", "children_environments"}


def urn(name: str) -> str:
    return f"urn:agentenv:{name}/v1"


@dataclass(frozen=True)
class Method:
    """One way to call an extension."""

    uri: str
    name: str
    verb: str
    path: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Card:
    """Its paths are appended to `address`, so none of them can lead to another host."""

    address: Address
    name: str
    version: str
    description: str
    rpc_path: str
    mcp_path: str
    data_methods: tuple[str, ...]
    methods: tuple[Method, ...]
    children: tuple[Card, ...]

    def method(self, uri: str, name: str | None = None) -> Method | None:
        """With no name, the extension's first, as the framework has it."""
        return next((each for each in self.methods if each.uri == uri and name in (None, each.name)), None)

    @property
    def is_gateway(self) -> bool:
        return all(self.method(urn(name)) for name in ("step", "state", "triggers", "clock"))


def is_card(data: Any) -> bool:
    return isinstance(data, dict) and not _MARKS.isdisjoint(data)


def read_card(data: Any, address: Address, unnamed: str = "environment") -> Card:
    data = _table(data)
    capabilities = _table(data.get("capabilities"))
    interfaces = [each for each in _tables(data.get("additionalInterfaces")) if each.get("transport") == "mcp"]
    served = capabilities.get("operations")
    children: dict[str, Card] = {}
    for number, each in enumerate(_tables(data.get("children_environments")), 1):
        child = read_card(each, address, f"server{number}")
        name = f"{child.name}{number}" if child.name in children else child.name
        children[name] = replace(child, name=name)
    return Card(
        address=address,
        name=_text(data.get("name")) or unnamed,
        version=_text(data.get("protocolVersion")),
        description=_text(data.get("description")),
        rpc_path=_path(data.get("url")) or "/agentenv",
        mcp_path=_path(interfaces[0].get("url") if interfaces else None) or "/mcp",
        data_methods=tuple(name for name in DATA_METHODS if not isinstance(served, list) or name in served),
        methods=tuple(method for each in _tables(capabilities.get("extensions")) for method in _methods(each)),
        children=tuple(children.values()),
    )


def _methods(extension: dict[str, Any]) -> list[Method]:
    uri, params = _text(extension.get("uri")), _table(extension.get("params"))
    methods = []
    for name, entry in (_table(params.get("methods")) or {slug(uri): {}}).items():
        entry = _table(entry)
        if path := _path(entry.get("endpoint")) or _path(params.get("endpoint")):
            verb, schema = _text(entry.get("method")).upper() or "POST", _table(entry.get("request"))
            methods.append(Method(uri, name, verb, path, _text(extension.get("description")), schema))
    return methods


def slug(uri: str) -> str:
    """`load-task`, from urn:portsim:load-task/v1."""
    return uri.rpartition(":")[2].lstrip("/").partition("/")[0] or "extension"


def _path(value: Any) -> str:
    try:
        path = urlsplit(_text(value)).path.lstrip("/")
    except ValueError:
        return ""
    return path and f"/{path}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _tables(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
