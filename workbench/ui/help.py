"""Help and the command palette. Both are read from the BINDINGS of what is on screen, so neither can go stale."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from textual.actions import parse
from textual.app import ComposeResult
from textual.binding import Binding
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.containers import VerticalScroll
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from workbench.ui import display
from workbench.ui.keybar import key_label
from workbench.ui.screens.dialog import Dialog

_KEY_WIDTH, _NAME_WIDTH = 11, 20


@dataclass(frozen=True)
class Command:
    node: DOMNode
    binding: Binding
    group: str

    @property
    def keys(self) -> str:
        labels = (key_label(replace(self.binding, key=key)) for key in self.binding.key.split(","))
        return " ".join(dict.fromkeys(labels))

    def run(self) -> None:
        node = self.node
        if isinstance(node, Widget) and not isinstance(node, Screen) and not node.has_focus_within:
            node.focus()
        node.call_later(node.app.run_action, self.binding.action, node)


def commands(screen: Screen[Any]) -> list[Command]:
    """Every binding with an id that can be used now: the focused widget's first, then the rest of the screen's."""
    near = [node for node in (screen.focused or screen).ancestors_with_self if node is not screen.app]
    in_view = [widget for widget in screen.query("*") if widget.region.area]
    found: dict[str, Command] = {}
    for node in [*near, *in_view, screen.app]:
        taken: set[str] = set()
        for owner, binding in _declared(node):
            _, name, parameters = parse(binding.action)
            if binding.id and binding.key not in taken and node.check_action(name, parameters):
                found.setdefault(binding.id, Command(node, binding, _title(owner, binding)))
            taken.add(binding.key)
    return list(found.values())


def _declared(node: DOMNode) -> Iterator[tuple[type, Binding]]:
    for owner in type(node).__mro__:
        bindings = (each for each in vars(owner).get("BINDINGS", ()) if isinstance(each, Binding) and each.description)
        for binding in sorted(bindings, key=lambda each: each.group is not None):
            yield owner, binding


def _title(owner: type, binding: Binding) -> str:
    """The binding's group, else its class's BINDING_GROUP_TITLE, else the class's name in words."""
    if binding.group:
        return binding.group.description
    words = re.findall(r"[A-Z][a-z]*", owner.__name__)
    return vars(owner).get("BINDING_GROUP_TITLE") or " ".join(words).capitalize()


class KeyCommands(Provider):
    """Offers every key in the palette."""

    async def startup(self) -> None:
        # Moving a cursor by one row is no use from a palette, so those come last.
        found = [command for command in commands(self.screen) if command.binding.id != "app.palette"]
        self._commands = sorted(found, key=lambda command: (command.binding.id or "").startswith("rows."))

    async def discover(self) -> Hits:
        for command in self._commands:
            name = command.binding.description
            yield DiscoveryHit(_entry(Content(name), command), command.run, name, command.binding.tooltip)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for command in self._commands:
            name, tooltip = command.binding.description, command.binding.tooltip
            if score := matcher.match(name) or 0.01 * (query.casefold() in tooltip.casefold()):
                yield Hit(score, _entry(matcher.highlight(name), command), command.run, name, tooltip)


def _entry(name: Content, command: Command) -> Content:
    return Content.assemble(name, "  ", (command.keys, f"not bold {display.ACCENT}"))


class HelpDialog(Dialog[None]):
    DEFAULT_CSS = """
    HelpDialog {
        & > #frame { width: 104; height: 100%; max-height: 44; }
        .group { margin-top: 1; color: $text-primary; text-style: bold; }
    }
    """
    BINDINGS = [Binding("question_mark,q", "cancel", "Close", show=False)]

    def __init__(self, subject: Screen[Any]) -> None:
        super().__init__("Keys")
        self._about = getattr(subject, "HELP", None) or ""
        self._groups: dict[str, list[Command]] = {}
        for command in commands(subject):
            self._groups.setdefault(command.group, []).append(command)

    def compose_body(self) -> ComposeResult:
        room = max(20, min(104, self.app.size.width) - _KEY_WIDTH - _NAME_WIDTH - 6)
        with VerticalScroll():
            yield Static(display.hint(f"{self._about} Every key is also in the `^p` palette.".strip()))
            for title, group in self._groups.items():
                yield Static(title, classes="group", markup=False)
                yield Static(Content("\n").join(_row(command, room) for command in group))


def _row(command: Command, room: int) -> Content:
    tooltip = display.plain(command.binding.tooltip, display.MUTED).wrap(room)
    return Content.assemble(
        (f"{command.keys} ".ljust(_KEY_WIDTH), f"bold {display.ACCENT}"),
        f"{command.binding.description} ".ljust(_NAME_WIDTH),
        Content("\n" + " " * (_KEY_WIDTH + _NAME_WIDTH)).join(part.rstrip() for part in tooltip),
    )
