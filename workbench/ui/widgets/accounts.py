"""Every term of an episode, and the state that one of them read."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len
from textual.content import Content

from workbench.play.why import Account, Read
from workbench.ui import display
from workbench.ui.widgets.document import Block
from workbench.ui.widgets.rows import ItemRows

_WIDEST_NAME = 28


class AccountList(ItemRows[Account], can_focus=False):
    DEFAULT_CSS = """
    AccountList { height: auto; max-height: 30%; border-bottom: solid $foreground 20%; }
    AccountList > .rows--cursor { background: $primary 20%; }
    """

    def show(self, accounts: list[Account], key: str) -> None:
        self.items = accounts
        self.rows_changed(next((at for at, account in enumerate(accounts) if account.key == key), 0))

    def row(self, index: int, width: int) -> Content:
        account = self.items[index]
        terms = [term for _, term in account.scored]
        if any(term.crashed for term in terms):
            mark = display.symbol("error")
        elif terms and terms[0].kind == "gate" and terms[-1].score is not None:
            mark = display.symbol("failed" if account.notable else "passed")
        else:
            mark = display.symbol("graded" if account.notable else "not_evaluated")
        names = min(_WIDEST_NAME, max(cell_len(each.key) for each in self.items))
        name = display.line(account.key, "bold" if index == self.cursor else "")
        total = display.number(account.total, signed=True)
        return Content.assemble(
            mark,
            " ",
            name.truncate(names, ellipsis=True, pad=True),
            total.pad_left(max(2, 9 - total.cell_length)),
            "  ",
            display.line(account.story, display.MUTED),
        )


def read_blocks(reads: list[Read], width: int) -> Iterator[Block]:
    """Path, value and last writer, in columns."""
    values = [read.text for read in reads]
    paths = min(width // 3, max((cell_len(read.path) for read in reads), default=0))
    room = min(width // 3, max(map(cell_len, values), default=0))
    for read, value in zip(reads, values, strict=True):
        path = read.path if len(read.path) <= paths else f"…{read.path[1 - paths :]}"
        writer = display.plain("as at the reset", display.MUTED)
        if read.written:
            writer = Content.assemble((f"step {read.written} ", display.WARN), display.line(read.action))
        cells = (
            display.line(path).truncate(paths, pad=True),
            display.line(value, display.ACCENT).truncate(room, ellipsis=True, pad=True),
            writer,
        )
        yield Block(Content("  ").join(cells), indent=2, item=read, wraps=False)
