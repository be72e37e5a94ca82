"""Why this reward: every term of the episode, and one term's code as it ran."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from textual.binding import Binding
from textual.widget import Widget

from workbench.model.description import Source
from workbench.model.errors import WorkbenchError
from workbench.model.text import counted
from workbench.model.trace import Note, Series
from workbench.model.values import show_number
from workbench.play import trace_view, why
from workbench.play.scratch import Explanation, explain
from workbench.ui import display
from workbench.ui.screens.play.banner import Notice
from workbench.ui.screens.play.base import PlayBase
from workbench.ui.widgets.accounts import AccountList, read_blocks
from workbench.ui.widgets.document import Block, Document, advice, heading
from workbench.ui.widgets.json_lines import json_lines
from workbench.ui.widgets.reward import term_blocks
from workbench.ui.widgets.rows import Rows
from workbench.ui.widgets.sheet import Sheet
from workbench.ui.widgets.source import Listing, Place

_ROWS_BELOW_RESULT = 8
_FIRST_READS = 6
_SHORT_SCREEN = 24
_JSON_WIDTH = 70
_MORE_READS = object()


def _key(keys: str, action: str, title: str, name: str, tooltip: str, shown: str | None = "") -> Binding:
    return Binding(
        keys, action, title, shown is not None, shown or None, priority=True, id=f"why.{name}", tooltip=tooltip
    )


class ValuesScreen(Sheet):
    """The values of one line or pass, in full."""

    def __init__(self, title: str, notes: Sequence[Note]) -> None:
        super().__init__(title)
        self._notes = notes

    def body(self) -> Iterator[Widget]:
        blocks: list[Block] = []
        for note in self._notes:
            blocks.append(heading(note.label))
            if not (note.sign and note.values):
                blocks.append(Block(note.text, indent=2))
            for value in note.values:
                blocks += [] if note.sign else [Block(f"{value.name} is", display.MUTED, 2)]
                lines = (text for text, _ in json_lines(value.content, _JSON_WIDTH))
                text = value.content if isinstance(value.content, str) else "\n".join(lines)
                blocks.append(Block(text, indent=2 if note.sign else 4))
            blocks.append(Block())
        yield Document(blocks)


class WhyScreen(Sheet):
    BINDINGS = [
        _key("right,l", "run(1)", "Pass", "next_pass", "Show the next pass of this loop, or call.", "←→"),
        _key("left,h", "run(-1)", "Pass before", "previous_pass", "Show the pass or call before.", None),
        _key("enter", "open", "Open", "open", "Open the helper, pass, values or step under the cursor."),
        _key("tab,n", "term(1)", "Term", "next", "Trace the next term."),
        _key("shift+tab", "term(-1)", "Term before", "previous", "Trace the term before.", None),
        _key("right_square_bracket", "step(1)", "Step", "next_step", "Trace this term on a later step.", "[ ]"),
        _key("left_square_bracket", "step(-1)", "Step before", "previous_step", "Trace it on an earlier step.", None),
        Binding("E,e", "edit", "Edit", id="why.edit", tooltip="Open $EDITOR at the line under the cursor."),
        Binding("d", "debug", "Debug", id="why.debug", tooltip="Stop in pdb in this term, in a scratch instance."),
        Binding("f9,p", "promote", "Promote", id="why.promote", tooltip="Keep this session as a regression task."),
    ]

    def __init__(
        self,
        play: PlayBase,
        term: str,
        index: int,
        edit_source: Callable[[Source | None], None],
        debug_term: Callable[[int, str, Callable[[WorkbenchError], None]], None],
    ) -> None:
        super().__init__("Why this reward?")
        self._play, self._index, self.term = play, index, term
        self._edit_source, self._debug_term = edit_source, debug_term
        self.accounts = AccountList()
        self.document = Document(empty="Tracing in a scratch instance… `esc` cancels.")
        self.document.cursor_needs_focus = False
        self.explanation: Explanation | None = None
        self._reads: list[why.Read] = []
        self._shows_all_reads = False
        self._choices: dict[int, int] = {}
        self._news: Notice | None = None
        self._remainder = ""
        self._visited: object = None
        """What the user last put the cursor on."""

    def body(self) -> Iterator[Widget]:
        yield from (self.accounts, self.document)

    def on_mount(self) -> None:
        self.trace()

    def trace(self, news: Notice | None = None) -> None:
        """`news` is the result of a reload. It is repeated here because this screen covers the banner."""
        player, index, term = self._play.player, self._index, self.term
        self._news = news
        if recording := self._play.recording:
            self.accounts.show(why.accounts(recording), term)
            self._remainder = why.remainder(recording, self.accounts.items)
            title = (
                f"Why this reward? Return {show_number(recording.returns[-1])}{'' if recording.ended else ' so far'}"
            )
            self.query_one(".sheet").border_title = display.line(title)

        def work() -> tuple[Explanation, list[why.Read]] | None:
            assert player.recording is not None
            if (index, term) != (self._index, self.term):
                return None
            if index >= len(player.recording.steps):
                raise WorkbenchError(f"The episode no longer reaches step {index}.")
            explanation = explain(player.opened, player.recording, index, term)
            return explanation, why.reads(player.recording, index, explanation.trace)

        def traced(result: tuple[Explanation, list[why.Read]] | None) -> None:
            if result and (index, term) == (self._index, self.term):
                (self.explanation, self._reads), self._choices = result, {}
                if result[0].difference and self.is_attached:  # The full warning may scroll out of sight.
                    warning = display.line("≠ Today's code gives another result than this record", display.BAD)
                    self.query_one(".sheet").border_title = warning
                self.on_resize()

        self._play.perform("Tracing", work, traced, self._failed)

    def _failed(self, error: WorkbenchError) -> None:
        self.explanation = None
        if self.is_attached:
            self.document.set_blocks([*self._news_blocks(), Block(f"✗ {error}", display.BAD), Block(error.detail)])

    def on_resize(self) -> None:
        if self.is_attached:
            self.call_after_refresh(self._draw_anew)

    def _draw_anew(self) -> None:
        """The cursor stays on its line through a reload, and else starts on what gave the result."""
        if self.explanation is None:
            return
        self._draw(self.explanation)
        row = self._row_of(self._visited) if isinstance(self._visited, Place) else None
        if row is None and (start := self._start(self.explanation)):
            row = self._row_of(start)
        self.document.scroll_to_row(0)
        self.document.rows_changed((row or 0) + min(_ROWS_BELOW_RESULT, self.document.size.height // 5))
        self.document.rows_changed(row or 0)

    def _start(self, explanation: Explanation) -> Place | None:
        if series := trace_view.deciding(explanation.trace):
            return next((each for each in self._places() if each.series is series and each.run == series.focus), None)
        for own in explanation.functions[:1]:
            for line in [line for line in own.lines if line.ran][-1:]:
                return Place(Source(own.source.file, line.number, own.source.function))
        return None

    def _draw(self, explanation: Explanation) -> None:
        blocks = [*self._news_blocks(), *self._summary(explanation)]
        listing = Listing(self._choices, self.document.row_width, self.document.size.height > _SHORT_SCREEN)
        functions = trace_view.functions(explanation.trace, self._choices)
        for function in itertools.islice(functions, trace_view.MOST_FUNCTIONS):
            blocks += [Block(), *listing.blocks(function)]
        if more := sum(1 for _ in functions):
            blocks += [Block(), advice(f"{counted(more, 'more call')} left out.")]
        self.document.set_blocks(blocks)
        self.refresh_bindings()

    def _places(self) -> list[Place]:
        return [block.item for block in self.document.blocks if isinstance(block.item, Place)]

    def _row_of(self, place: Place) -> int | None:
        """A helper may be listed more than once, so a place in the very same call comes first."""
        items = [(at, block.item) for at, block in enumerate(self.document.blocks) if block.item == place]
        items.sort(key=lambda each: (each[1] is not place, getattr(each[1], "series", None) is not place.series))
        return self.document.starts[items[0][0]] if items else None

    def _news_blocks(self) -> list[Block]:
        return [*map(Block, (self._news.headline, *self._news.lines[:3])), Block()] if self._news else []

    def _summary(self, explanation: Explanation) -> Iterator[Block]:
        if self._remainder:
            yield Block(self._remainder, display.WARN)
        if explanation.difference:
            text = f"≠ This is a trace of another run: it differs from the record at {explanation.difference}"
            yield Block(text, f"bold {display.BAD}")
        if explanation.term is not None:
            first, *rest = list(term_blocks(explanation.term))[:3]
            assert not isinstance(first.body, str)
            step = display.plain(f"on step {explanation.step}", display.MUTED)
            yield from (Block(display.joined(first.body, step, first.right, separator="  ")), *rest)
        if self._reads:
            hidden = 0 if self._shows_all_reads else len(self._reads[_FIRST_READS + 1 :])
            yield Block("State that it read, and what last wrote it", display.MUTED)
            yield from read_blocks(self._reads[:_FIRST_READS] if hidden else self._reads, self.document.row_width)
            if hidden:
                yield advice(f"and {hidden + 1:,} more: `enter` lists them", 2, _MORE_READS)
        if recording := self._play.recording:
            yield from map(advice, why.caveats(recording, explanation.trace, self._reads))

    def _series(self) -> Series | None:
        """The passes at the cursor, or else the first in sight."""
        places = [self.document.item, *self._places()]
        return next((place.series for place in places if isinstance(place, Place) and place.series), None)

    def _steps(self) -> list[int]:
        return [index for index, _ in self.accounts.current.scored] if self.accounts.current else []

    def _scored(self) -> list[why.Account]:
        return [account for account in self.accounts.items if account.scored]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "run":
            return self._series() is not None
        if action == "step":
            return self._steps() != [self._index]
        return action != "term" or [account.key for account in self._scored()] != [self.term]

    def action_run(self, direction: int) -> None:
        if (series := self._series()) and series.runs:
            position = trace_view.position(series, self._choices) + direction
            self._choose(series, max(0, min(position, len(series.runs) - 1)))

    def _choose(self, series: Series, position: int) -> None:
        """The cursor keeps its height on the screen, while what is around it changes."""
        if self.explanation is None:
            return
        document, place = self.document, self.document.item
        height = document.cursor - document.scroll_offset.y
        self._choices[id(series)] = position
        self._draw(self.explanation)
        if not isinstance(place, Place):
            return
        if place.run is not None and place.series is series:
            place = Place(place.source, place.part, position, series=series)
        if (row := self._row_of(place)) is not None:
            if document.scroll_offset.y:
                document.scroll_to_row(max(0, row - height))
            document.move_to(row)

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        message.stop()
        if message.rows is self.document:
            self.action_open()

    def on_rows_highlighted(self, message: Rows.Highlighted) -> None:
        message.stop()
        if message.rows is self.accounts and (account := self.accounts.current):
            self._trace_term(account)
        else:
            self._visited = self.document.item

    def action_open(self) -> None:
        item = self.document.item
        if item is _MORE_READS and self.explanation:
            self._shows_all_reads = True
            self._draw(self.explanation)
        elif isinstance(item, why.Read):
            self.dismiss()
            self._play.select(item.written)
            self._play.view.open_tab("State")
            self._play.view.state.go_to(item.path.partition("/*")[0])
        elif not isinstance(item, Place):
            return
        elif item.calls:
            self._cross(item)
        elif item.series and item.run not in (None, trace_view.position(item.series, self._choices)):
            self._choose(item.series, item.run or 0)
        elif item.notes:
            self.app.push_screen(ValuesScreen(f"Values in {item.source.function}, line {item.source.line}", item.notes))

    def _cross(self, place: Place) -> None:
        """From a call to its function, and from a function's heading back to the call."""
        other = next((each for each in self._places() if each.calls is place.calls and each is not place), None)
        if other and (row := self._row_of(other)) is not None:
            self.document.rows_changed(row + _ROWS_BELOW_RESULT)
            self.document.move_to(row)

    def action_term(self, direction: int) -> None:
        if scored := self._scored():
            keys = [account.key for account in scored]
            self._trace_term(scored[(keys.index(self.term) + direction) % len(keys) if self.term in keys else 0])

    def _trace_term(self, account: why.Account) -> None:
        """On the same step, unless the term mattered only on others."""
        steps = [index for index, _ in account.notable or account.scored]
        if steps:
            self._turn_to(account.key, self._index if self._index in steps else account.main_step or 0)
        else:
            self.accounts.show(self.accounts.items, self.term)

    def action_step(self, direction: int) -> None:
        further = [index for index in self._steps()[::direction] if (index - self._index) * direction > 0]
        if further:
            self._turn_to(self.term, further[0])

    def _turn_to(self, term: str, index: int) -> None:
        self.term, self._index, self.explanation, self._shows_all_reads = term, index, None, False
        self._visited = None
        self.document.set_blocks([])
        self.trace()

    def action_edit(self) -> None:
        item, functions = self.document.item, self.explanation.functions if self.explanation else ()
        source = item.source if isinstance(item, Place) else functions[0].source if functions else None
        self._visited, failure = item, self._play.load_failure
        self._edit_source(failure.source if failure and failure.source else source)

    def action_promote(self) -> None:
        from workbench.ui.screens.promote import PromoteDialog

        if recording := self._play.recording:  # Tracing has opened the target already.
            self.app.push_screen(PromoteDialog(self._play.player.opened, recording))

    def action_debug(self) -> None:
        self._debug_term(self._index, self.term, self._failed)

    def action_back(self) -> None:
        if self.explanation is None and not self.document.blocks:
            self._play.cancel()
        super().action_back()
