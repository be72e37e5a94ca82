"""What a route takes, according to the server's OpenAPI document."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from workbench.model import pointer, schema
from workbench.model.schema import Schema
from workbench.model.values import map_text

_COMPONENTS = "#/components/schemas/"


@dataclass(frozen=True)
class Route:
    """The default is a route of which nothing is known."""

    query: dict[str, Schema] = field(default_factory=dict)
    fields: dict[str, Schema] = field(default_factory=dict)
    """Those of the body."""
    required: tuple[str, ...] = ()
    body: Schema = field(default_factory=dict)
    summary: str = ""

    @property
    def parameters(self) -> dict[str, Schema]:
        return self.fields | self.query

    @property
    def takes_any_field(self) -> bool:
        """A handler that reads the request by hand declares nothing."""
        return self.body.get("additionalProperties") not in (None, False) or not (self.fields or self.query)


class Document:
    def __init__(self, data: Any) -> None:
        self.data: Schema = data if isinstance(data, dict) and isinstance(data.get("paths"), dict) else {}

    @property
    def has_reset_and_step(self) -> bool:
        return all(self.route("post", path) for path in ("/reset", "/step"))

    @property
    def is_openenv(self) -> bool:
        """OpenEnv's own server has those routes too, but each call of them makes a new environment."""
        return pointer.lookup(self.data, "/components/schemas/SchemaResponse") is not pointer.MISSING

    def about(self, key: str) -> str:
        return text if isinstance(text := pointer.lookup(self.data, f"/info/{key}"), str) else ""

    def route(self, method: str, path: str) -> Route | None:
        item = self.resolve(self.data.get("paths", {}).get(path))
        if not isinstance(operation := item.get(method), dict):
            return None
        listed = map(self.resolve, (*_list(item.get("parameters")), *_list(operation.get("parameters"))))
        query = {str(each.get("name")): each for each in listed if each.get("in") == "query"}
        request = self.resolve(operation.get("requestBody"))
        body = self.resolve(pointer.lookup(request, "/content/application~1json/schema"))
        required = [name for name, each in query.items() if each.get("required")]
        return Route(
            {name: self.resolve(each.get("schema")) for name, each in query.items()},
            {name: self.resolve(part) for name, part in fields_of(body).items()},
            (*required, *_list(body.get("required"))),
            body,
            str(operation.get("description") or ""),
        )

    def resolve(self, part: Any) -> Schema:
        """Without the wrappers that stand for a reference with a default, or for an optional value."""
        found = schema.resolve(part, self.data)
        for key in ("allOf", "anyOf"):
            if len(options := [each for each in _list(found.get(key)) if each != {"type": "null"}]) == 1:
                return {**schema.resolve(options[0], self.data), **{k: v for k, v in found.items() if k != key}}
        return found

    def standing_alone(self, part: Schema) -> Schema:
        """The schema with the components that it needs under its own `$defs`."""
        definitions: Schema = dict(part.get("$defs", {}))

        def moved(value: str) -> str:
            if not value.startswith(_COMPONENTS):
                return value
            if (name := value.removeprefix(_COMPONENTS)) not in definitions:
                definitions[name] = {}  # A model may refer to itself.
                definitions[name] = map_text(schema.resolve({"$ref": value}, self.data), moved)
            return f"#/$defs/{name}"

        whole: Schema = map_text(part, moved)
        return {**whole, "$defs": definitions} if definitions else whole


def fields_of(body: Schema) -> dict[str, Schema]:
    found = body.get("properties")
    return {name: part for name, part in found.items() if isinstance(part, dict)} if isinstance(found, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
