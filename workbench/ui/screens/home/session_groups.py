"""The sessions summed up by a key: a row for each of its values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual.binding import Binding
from textual.content import Content

from workbench.model.text import counted
from workbench.model.values import show_mean
from workbench.ui import columns, display
from workbench.ui.widgets.document import Block, advice
from workbench.ui.widgets.rows import ItemRows

if TYPE_CHECKING:
    from workbench.store.queries import Group

_BAR_WIDTH = 16
_NUMBER_WIDTH = 9
_LEAST_KEY_WIDTH, _MOST_KEY_WIDTH = 10, 48


class GroupList(ItemRows["Group"]):
    has_header = True
    BINDING_GROUP_TITLE = "Groups"
    BINDINGS = [Binding("enter", "choose", "Open", id="groups.open", tooltip="List the sessions of this group.")]

    def __init__(self) -> None:
        super().__init__()
        self.show("", [])

    def show(self, key: str, groups: list[Group]) -> None:
        self.items, self._key = groups, key
        self._terms = list(dict.fromkeys(name for group in groups for name in group.terms))
        means = [0.0, *(group.reward for group in groups if group.reward is not None)]
        self._low, self._high = min(means), max(means)
        self._key_width = max(_LEAST_KEY_WIDTH, len(key), *(len(str(group.key)) for group in groups))

    def header(self) -> Content:
        names = map(display.line, (self._key, "sessions", "reward", "", *self._terms))
        return self._laid_out(self.row_width, *names).stylize(display.MUTED)

    def row(self, index: int, width: int) -> Content:
        group = self.items[index]
        share = 0.0 if group.reward is None else (group.reward - self._low) / ((self._high - self._low) or 1)
        return self._laid_out(
            width,
            key_value(group.key),
            Content(f"{group.count:,}"),
            display.line(show_mean(group.reward), "bold"),
            display.plain("━" * round(share * _BAR_WIDTH), display.PRIMARY),
            *(Content(show_mean(group.terms.get(name))) for name in self._terms),
        )

    def _laid_out(self, width: int, *parts: Content) -> Content:
        key, count, reward, bar, *terms = parts
        widths = [max(_NUMBER_WIDTH, len(name)) for name in self._terms]
        row = columns.cells(
            columns.left(key, min(self._key_width, _MOST_KEY_WIDTH, width // 2)),
            columns.right(count, _NUMBER_WIDTH),
            columns.right(reward, _NUMBER_WIDTH),
            columns.left(bar, _BAR_WIDTH),
        )
        for term, term_width in zip(terms, widths, strict=True):
            if row.cell_length + 2 + term_width > width:  # The pane below has every term.
                break
            row = columns.cells(row, columns.right(term, term_width))
        return row


def key_value(value: object) -> Content:
    if value is None or isinstance(value, float):
        return display.number(value)
    return display.line(str(value)) or display.plain("(empty)", display.MUTED)


def group_blocks(group: Group) -> list[Block]:
    numbers = {"mean reward": group.reward, "lowest": group.lowest, "highest": group.highest}
    numbers |= {f"terms.{name}": mean for name, mean in group.terms.items()}
    return [
        advice(f"{counted(group.count, 'session')}, of which {group.graded:,} graded. `enter` lists them."),
        *(Block(display.line(name), right=display.number(value)) for name, value in numbers.items()),
    ]
