"""A run at a glance: plots of its reward and terms, and notes that lead to sessions."""

from __future__ import annotations

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from workbench.model.errors import WorkbenchError
from workbench.model.text import counted
from workbench.runs.notes import Note
from workbench.runs.overview import overview
from workbench.store.queries import Selection, groups
from workbench.store.sessions import Store
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.jobs import attempt
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.compare import CompareScreen
from workbench.ui.screens.dialog import error_text
from workbench.ui.screens.report import ReportScreen
from workbench.ui.widgets.document import Block, Document
from workbench.ui.widgets.plots import Plot, Plots
from workbench.ui.widgets.rows import ItemRows, Rows

_MOST_LISTED = 500


class NoteList(ItemRows[Note]):
    BINDING_GROUP_TITLE = "Notes"
    BINDINGS = [
        Binding("enter", "choose", "Example", id="overview.open", tooltip="Show an example beside an ordinary rollout.")
    ]

    def row(self, index: int, width: int) -> Content:
        note = self.items[index]
        return display.badge(note.strength).truncate(10, pad=True) + display.line(note.summary)


class OverviewScreen(ReportScreen):
    HELP = "A note is about rollouts that are paid well and differ from the others. It is a lead, and never a proof."
    DEFAULT_CSS = """
    OverviewScreen {
        & > Plots { height: 1fr; }
        & > NoteList { height: 5; }
        & > Document { height: 6; }
    }
    """
    BINDING_GROUP_TITLE = "Overview"
    BINDINGS = [Binding("s", "list", "Sessions", id="overview.list", tooltip="List the sessions of this note.")]

    def __init__(self, store: Store, search: str) -> None:
        super().__init__()
        self._store, self._search = store, search
        self._plots, self._notes, self._detail = Plots(), NoteList(), Document()
        self._notes.border_title = "Notes"
        self.chosen = ""
        """A filter for the sessions that the user asked to see."""
        self.finished = False

    def compose(self) -> ComposeResult:
        yield Static(display.joined(display.line("Overview", "bold"), display.line(self._search)), id="title")
        yield Static(display.hint("Reading…"), id="summary")
        yield from (self._plots, self._notes, self._detail, KeyBar())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "list" or self._notes.current is not None

    @work
    async def on_mount(self) -> None:
        store, selection, summary = self._store, Selection(search=self._search), self.query_one("#summary", Static)
        self._notes.focus()
        try:
            by_step, whole = await in_thread(
                lambda: (groups(store, selection, "train_step"), overview(store, selection))
            )
        except WorkbenchError as error:
            summary.update(error_text(error))
            return
        finally:
            self.finished = True
        total = sum(group.count for group in by_step)
        unscored = f", of which {total - whole.graded:,} have no grade and are left out" * (total > whole.graded)
        summary.update(display.line(f"{counted(total, 'session')}{unscored}. {whole.ties} {whole.extent}"))
        steps = [(group.key, group) for group in by_step if isinstance(group.key, int)]
        plots = []
        if len(steps) > 1:
            plots.append(Plot("reward", [(step, group.reward) for step, group in steps], "step"))
            for name in dict.fromkeys(name for _, group in steps for name in group.terms):
                plots.append(Plot(name, [(step, group.terms.get(name)) for step, group in steps], "step"))
        if whole.spread:
            counts = [((each.low + each.high) / 2, float(each.count)) for each in whole.spread]
            spread = Plot("rollouts by reward", counts, ends=(whole.spread[0].low, whole.spread[-1].high))
            plots.insert(1, spread)
        self._plots.show(plots)
        self._notes.items, self._notes.empty = whole.notes, "Nothing stands out." if whole.read else whole.extent
        self._notes.styles.height = min(6, max(1, len(whole.notes))) + 2
        self._notes.rows_changed(0)
        self._show_note()
        self.refresh_bindings()

    @on(Rows.Highlighted, "NoteList")
    def _show_note(self) -> None:
        self._detail.display = (note := self._notes.current) is not None
        if note:
            self._detail.border_title = display.line(f"{note.run} · {note.kind.replace('_', ' ')}")
            self._detail.set_blocks([Block(note.summary)], cursor=0)

    @on(Rows.Chosen, "NoteList")
    @work
    async def _open(self) -> None:
        note, store = self._notes.current, self._store
        if note is None or (ordinary := note.ordinary) is None:
            self.action_list()
        elif pair := await attempt(self, "Cannot open it", lambda: (store.load(note.example), store.load(ordinary))):
            self.app.push_screen(CompareScreen(*pair, roles=("example", "ordinary")))

    def action_list(self) -> None:
        if note := self._notes.current:
            if len(note.sessions) > _MOST_LISTED:
                self.notify(f"The first {_MOST_LISTED} of {len(note.sessions):,} are listed.")
            self.chosen = f"session in ({', '.join(note.sessions[:_MOST_LISTED])})"
            self.action_back()
