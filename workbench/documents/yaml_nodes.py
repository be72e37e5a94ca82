"""YAML's tree of nodes, held to its limits, with the tags and anchors that the tree itself forgets."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import ScalarNode

from workbench.model import limits
from workbench.model.errors import InputError

QUOTE_IT = "Put the whole text in quotes."
_QUOTED = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')


@dataclass
class Tree:
    root: Any = None
    tags: dict[Any, str] = field(default_factory=dict)
    """By node, those that were written."""
    unused_anchors: dict[Any, str] = field(default_factory=dict)
    """By node, those to which no alias refers."""


def compose(text: str, name: str) -> Tree:
    limits.YAML.check(len(text), name)
    # The parser would take minutes to count that far.
    if len(text) > limits.YAML_VALUES and max(text.count("\n"), _QUOTED.sub("", text).count(",")) > limits.YAML_VALUES:
        raise InputError(
            f"{name} has over {limits.YAML_VALUES:,} lines or values, the limit for YAML.", limits.YAML.hint
        )
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Composer
    composer = yaml.composer
    composer.name = name
    composer.tree.root = yaml.compose(text)
    tree: Tree = composer.tree
    return tree


class _Composer(Composer):
    """Counts what each alias stands for without expanding it, so a small file that would be huge is refused at once."""

    name: str

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self.tree = Tree()
        self._values = self._characters = self._level = self._deepest = 0
        self._sizes: dict[Any, tuple[int, int, int]] = {}
        """The values, characters and levels of each finished node that has an anchor."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if isinstance(event, AliasEvent):
            node = self.anchors.get(event.anchor)
            if node not in self._sizes:
                problem = "is an alias inside its own anchor" if node else "is an alias, but names no anchor"
                raise self._error(event, f"'*{event.anchor:.30}' {problem}.", f"If it is text: {QUOTE_IT.lower()}")
            self.tree.unused_anchors.pop(node, None)
            self._count(event, *self._sizes[node])
            return super().compose_node(parent, index)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        is_key = parent is not None and index is None
        self._count(event, 0 if is_key and hasattr(event, "value") else 1, len(getattr(event, "value", "")), 1)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        if event.tag is not None:
            self.tree.tags[node] = str(event.tag)
        if event.anchor is not None:
            self._sizes[node] = (self._values - values, self._characters - characters, self._deepest - self._level)
            if isinstance(node, ScalarNode):
                self.tree.unused_anchors[node] = event.anchor
        self._deepest = max(deepest, self._deepest)
        return node

    def _count(self, event: Any, values: int, characters: int, levels: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, self._level + levels)
        if self._deepest > limits.LEVELS:
            raise self._error(event, f"this nests too deeply: the limit is {limits.LEVELS} levels.", "Flatten it.")
        if self._values > limits.YAML_VALUES:
            message = f"the file expands to over {limits.YAML_VALUES:,} values, the limit for YAML."
            raise self._error(event, message, limits.YAML.hint)
        if isinstance(event, AliasEvent):
            limits.YAML.check(self._characters, f"{self.name}, with its aliases expanded,")

    def _error(self, event: Any, message: str, hint: str) -> InputError:
        return InputError(f"{self.name}, line {event.start_mark.line + 1}: {message}", hint)
