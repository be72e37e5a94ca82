"""Form fields that hold other fields, and the choice of a field for a schema."""

from __future__ import annotations

from dataclasses import replace

from textual import on
from textual.app import ComposeResult
from textual.widgets import Button, Select, Static

from workbench.model import schema
from workbench.model.pointer import MISSING
from workbench.model.text import visible
from workbench.model.values import Json, same, tag_numbers
from workbench.ui import display
from workbench.ui.widgets.fields import ChoiceField, Field, JsonField, NumberField, Slot, TextField, Unread

_DEEPEST = 6
_MOST_ITEMS = 32
_MOST_CHOICES = 500
_MOST_SAMPLED = 10_000


def field_for(slot: Slot) -> Field:
    """The field that suits the schema. A first value that it could not hold gets a JSON field, so none is lost."""
    if isinstance(slot.initial, Unread):
        return JsonField(slot)
    options = schema.variants(slot.schema, slot.root)
    if not slot.required and slot.initial is not None and slot.schema.get("default", MISSING) is None:
        # Leaving it out already means null.
        options = [option for option in options if option.get("type") != "null"] or options
    if slot.depth > _DEEPEST or not (slot.initial is MISSING or any(_holds(option, slot) for option in options)):
        return JsonField(slot)
    if len(options) > 1 or (not slot.required and _kind(options[0]) in ("object", "array")):
        return VariantField(slot, options)
    notes: schema.Schema = {key: slot.schema[key] for key in ("description", "default") if key in slot.schema}
    slot = replace(slot, schema={**options[0], **notes})
    match _kind(slot.schema):
        case "choice":
            return ChoiceField(slot, _choices(slot.schema, slot.root))
        case "boolean":
            # Words, because Textual's checkbox shows its state by colour alone.
            return ChoiceField(slot, [False, True])
        case "integer" | "number":
            return NumberField(slot)
        case "string":
            return TextField(slot)
        case "object":
            return ObjectField(slot)
        case "array" if _size(slot.schema, slot.root) > _MOST_ITEMS:
            small = _size(slot.schema, slot.root) <= _MOST_SAMPLED and slot.initial is MISSING
            return JsonField(replace(slot, initial=_sample(slot.schema, slot.root)) if small else slot)
        case "array":
            return ListField(slot)
    return JsonField(slot)


def _kind(option: schema.Schema) -> str:
    if "const" in option or 0 < len(option.get("enum", ())) <= _MOST_CHOICES or option.get("type") == "null":
        return "choice"
    if option.get("properties"):
        return "object"
    return "json" if option.get("type") == "object" else str(option.get("type", "json"))


def _choices(option: schema.Schema, root: schema.Schema) -> list[Json]:
    return tag_numbers(schema.choices(option, root)) or [None]


def _holds(option: schema.Schema, slot: Slot) -> bool:
    value = slot.initial
    match _kind(option):
        case "choice":
            return any(same(choice, value) for choice in _choices(option, slot.root))
        case "boolean":
            return isinstance(value, bool)
        case "integer" | "number":
            return type(value) in (int, float)
        case "string":
            return isinstance(value, str) and visible(value) == value
        case "object":
            return isinstance(value, dict) and _tags_agree(schema.properties(option, slot.root), value)
        case "array" if isinstance(value, list) and len(value) <= _MOST_ITEMS:
            fixed = _fixed_length(option)
            tags = dict(enumerate(option.get("prefixItems", ())))
            return fixed in (None, len(value)) and _tags_agree(tags, dict(enumerate(value)))
    return _kind(option) == "json"


def _tags_agree(parts: dict[Json, Json], values: dict[Json, Json]) -> bool:
    """Whether the constants that tell one alternative from another are as in the value."""
    constants = {key: part["const"] for key, part in parts.items() if isinstance(part, dict) and "const" in part}
    return all(values.get(key, constant) == constant for key, constant in constants.items())


def _fixed_length(option: schema.Schema) -> int | None:
    return int(option["minItems"]) if "minItems" in option and option["minItems"] == option.get("maxItems") else None


def _item_schema(option: schema.Schema, position: int, root: schema.Schema) -> schema.Schema:
    items = option.get("items")
    prefix = items if isinstance(items, list) else option.get("prefixItems", ())
    return schema.resolve(prefix[position] if position < len(prefix) else items, root)


def _size(option: schema.Schema, root: schema.Schema, depth: int = 0) -> int:
    """Roughly how many values the smallest instance has."""
    if _kind(option) != "array" or depth > _DEEPEST:
        return 1
    return int(option.get("minItems", 0)) * _size(_item_schema(option, 0, root), root, depth + 1)


def _sample(option: schema.Schema, root: schema.Schema, depth: int = 0) -> Json:
    """Zeros, or the nearest numbers allowed, in the shape of the array."""
    if _kind(option) == "array" and depth <= _DEEPEST:
        positions = range(int(option.get("minItems", 0)))
        return [_sample(_item_schema(option, position, root), root, depth + 1) for position in positions]
    if _kind(option) in ("integer", "number"):
        return min(max(0, option.get("minimum", 0)), option.get("maximum", float("inf")))
    return None


class _Group(Field):
    DEFAULT_CSS = """
    _Group > .row > .about { width: 1fr; color: $foreground-muted; text-wrap: nowrap; text-overflow: ellipsis; }
    _Group > .row > Button { min-width: 7; margin-right: 1; }
    """

    @property
    def parts(self) -> list[Field]:
        return [child for child in self.children if isinstance(child, Field)]

    def _about(self) -> Static:
        return Static(self.about, classes="about", markup=False)


class ObjectField(_Group):
    def compose(self) -> ComposeResult:
        slot = self.slot
        given = slot.initial if isinstance(slot.initial, dict) else {}
        parts = schema.properties(slot.schema, slot.root)
        if slot.name:
            yield self.row(self._about())
        for name in {**parts, **given}:
            required = name in slot.schema.get("required", ())
            depth = slot.depth + bool(slot.name)
            yield field_for(Slot(name, parts.get(name, {}), slot.root, given.get(name, MISSING), required, depth))

    def value(self) -> Json:
        return {part.slot.name: value for part in self.parts if (value := part.value()) is not MISSING}

    def draft(self) -> Json:
        return {part.slot.name: value for part in self.parts if (value := part.draft()) is not MISSING}


class ListField(_Group):
    """A list, or a tuple where its length is fixed."""

    def compose(self) -> ComposeResult:
        slot = self.slot
        if _fixed_length(slot.schema) is None:
            add, remove = Button("+ add", id="add", compact=True), Button("− last", id="remove", compact=True)
            yield self.row(add, remove, self._about())
        elif slot.name:
            yield self.row(self._about())
        given = slot.initial if isinstance(slot.initial, list) else [MISSING] * int(slot.schema.get("minItems", 0))
        for position, value in enumerate(given):
            yield self._item(position, value)

    def _item(self, position: int, value: Json) -> Field:
        part = _item_schema(self.slot.schema, position, self.slot.root)
        if value is MISSING and _kind(part) in ("integer", "number"):
            value = _sample(part, self.slot.root)
        return field_for(Slot(f"[{position}]", part, self.slot.root, value, depth=self.slot.depth + 1))

    @on(Button.Pressed)
    async def _resize(self, event: Button.Pressed) -> None:
        event.stop()
        if event.button.id == "add":
            item = self._item(len(self.parts), MISSING)
            await self.mount(item)
            focus_first(item)
        elif self.parts:
            await self.parts[-1].remove()

    def value(self) -> Json:
        return [part.value() for part in self.parts]

    def draft(self) -> Json:
        return [None if (value := part.draft()) is MISSING else value for part in self.parts]


class VariantField(_Group):
    """A choice of shape, and below it the field for the chosen one. Built on demand, since schemas may recur."""

    def __init__(self, slot: Slot, options: list[schema.Schema]) -> None:
        super().__init__(slot)
        self._options: list[schema.Schema | None] = [*options] if slot.required else [None, *options]
        fitting = (at for at, option in enumerate(self._options) if option is not None and _holds(option, slot))
        self._first = self._chosen = 0 if slot.initial is MISSING else next(fitting)

    def compose(self) -> ComposeResult:
        labels = [(display.line(self._label(option), limit=60), at) for at, option in enumerate(self._options)]
        yield self.row(Select(labels, value=self._chosen, allow_blank=False, compact=True))
        yield from self._chosen_field()

    def _label(self, option: schema.Schema | None) -> str:
        if option is None:
            return "(leave out)"
        if tags := [
            part["const"] for part in option.get("prefixItems", ()) if isinstance(part, dict) and "const" in part
        ]:
            return f"option {tags[0]}"
        if _kind(option) == "choice" and len(option.get("enum", ())) > 1:
            return "by name"
        # Its title would be the name of a class, which says less than its tag or its fields.
        parts = schema.properties(option, self.slot.root)
        tags = [str(part["const"]) for part in parts.values() if "const" in part]
        return ", ".join(tags or parts) or schema.type_label(option, self.slot.root)

    def _chosen_field(self) -> list[Field]:
        option = self._options[self._chosen]
        if option is None or option.get("type") == "null":
            return []
        initial = self.slot.initial if self._chosen == self._first else MISSING
        return [field_for(Slot("", option, self.slot.root, initial, depth=self.slot.depth + 1))]

    @on(Select.Changed)
    async def _switch(self, event: Select.Changed) -> None:
        if event.select.parent in self.children and isinstance(event.value, int) and event.value != self._chosen:
            self._chosen = event.value
            await self.remove_children(self.parts)
            await self.mount_all(self._chosen_field())

    def value(self) -> Json:
        if self.parts:
            return self.parts[0].value()
        return MISSING if self._options[self._chosen] is None else None

    def draft(self) -> Json:
        return self.parts[0].draft() if self.parts else self.value()


def focus_first(field: Field) -> bool:
    """False if it has nothing to focus."""
    if isinstance(field, VariantField) and field.parts:
        field = field.parts[0]
    for widget in field.query("*"):
        if widget.focusable:
            widget.focus()
            return True
    return False
