"""Every stored session and task of an environment, against today's code."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from workbench.model.cancellation import Cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.session import Recording
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.play.replay import Replay, rewind
from workbench.play.stored_sessions import sessions_to_regrade
from workbench.play.target_cache import TargetCache
from workbench.tasks.jobs import run_tasks
from workbench.tasks.opening import player_for_task, tasks_of
from workbench.tasks.regrade import nothing_checked, opened_for_session, regrade
from workbench.tasks.runner import TaskResult
from workbench.ui import display
from workbench.ui.jobs import attempt, open_for_play, stream, until_stopped
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.compare import CompareScreen
from workbench.ui.screens.dialog import ConfirmDialog, error_text
from workbench.ui.screens.regrade_rows import ORDER, Entry, RegradeList, movement_badge
from workbench.ui.screens.report import ReportScreen
from workbench.ui.task_report import progress_bar
from workbench.ui.widgets.document import Block, Document
from workbench.ui.widgets.rows import Rows


class RegradeScreen(ReportScreen):
    """The caller closes the target."""

    HELP = "Each session is replayed and given a new grade. The records themselves never change."
    DEFAULT_CSS = "RegradeScreen > RegradeList { height: 2fr; }"
    BINDING_GROUP_TITLE = "Regrade"
    BINDINGS = [
        Binding("c", "compare", "Compare", id="regrade.compare", tooltip="Compare the record with today's replay."),
        Binding("x", "cancel", "Cancel", id="regrade.cancel", tooltip="Stop, and keep the results so far."),
    ]

    def __init__(self, opened: OpenTarget) -> None:
        super().__init__()
        self._opened = opened
        self._list, self._detail = RegradeList(), Document()
        self._stop, self._left = threading.Event(), threading.Event()
        self._total = 0
        self.finished = False

    def compose(self) -> ComposeResult:
        yield Static(self._title(), id="title")
        yield Static(display.hint("Loading the environment…"), id="summary")
        yield self._list
        yield self._detail
        yield KeyBar()

    def _title(self, *more: str) -> Content:
        return display.joined(
            display.line("Regrade", "bold"), *map(display.line, (self._opened.resolved.target, *more))
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "compare":
            return self._list.current is not None and isinstance(self._list.current.result, Replay)
        return action != "cancel" or not self.finished

    def on_unmount(self) -> None:
        self._stop.set()
        self._left.set()

    def action_cancel(self) -> None:
        self._stop.set()

    @work
    async def on_mount(self) -> None:
        ending = Content()
        try:
            await self._regrade()
            replays = [each.result for each in self._list.items if isinstance(each.result, Replay)]
            ending = display.line(nothing_checked(replays, self._list.row_count - len(replays)), display.WARN)
        except Cancelled:
            ending = display.badge("cancelled") + (" at " + self._progress() if self._total else "")
        except WorkbenchError as error:
            ending = display.line("✗ Not finished", display.BAD)
            self._detail.set_blocks([Block(error_text(error)), Block(error.detail, display.MUTED)])
        self.finished = True
        self._summarise(ending)

    async def _regrade(self) -> None:
        opened = self._opened
        description, sessions, paths = await until_stopped(
            self._stop, lambda: (opened.description, sessions_to_regrade(opened), tasks_of(opened))
        )
        self._total = len(sessions) + len(paths)
        counts = counted(len(sessions), "session"), counted(len(paths), "task")
        self.query_one("#title", Static).update(self._title(f"code {description.fingerprint[:6]}", *counts))
        if not self._total:
            self._list.empty = "It has no sessions or tasks yet. `esc` goes back; whatever you play is recorded."
            self._list.refresh()
        elif opened.has_side_effects:
            question = display.plain(f"Playing it has side effects or a cost. Replay {' and '.join(counts)}?")
            if not await self.app.push_screen_wait(ConfirmDialog("Regrade", question, "Replay")):
                raise Cancelled

        def results() -> Iterator[Replay | TaskResult]:
            yield from run_tasks(paths, opened.workspace, borrowed=[opened])
            yield from regrade(opened, sessions)

        self._summarise(self._progress())
        async for batch in stream(self._stop, results):
            before = self._list.current
            self._list.add(list(map(Entry, batch)))
            self._summarise(self._progress())
            if self._list.current is not before:
                self._describe()

    def _progress(self) -> Content:
        return progress_bar(self._list.row_count, self._total)

    def _summarise(self, lead: Content) -> None:
        counts = Counter(entry.movement for entry in self._list.items)
        tally = (movement_badge(name) + f" {counts[name]:,}" for name in ORDER if counts[name])
        self.query_one("#summary", Static).update(display.joined(lead, *tally, separator="   "))
        self.refresh_bindings()

    @on(Rows.Highlighted, "RegradeList")
    def _describe(self) -> None:
        if entry := self._list.current:
            self._detail.border_title = entry.name
            self._detail.set_blocks(entry.blocks(), cursor=0)
        self.refresh_bindings()

    @on(Rows.Chosen, "RegradeList")
    def _open(self) -> None:
        if (entry := self._list.current) is None:
            return
        result, workspace = entry.result, self._opened.workspace
        if isinstance(result, Replay):
            open_for_play(self, lambda: Player.for_session(workspace, result.session.id, entry.step))
        else:
            open_for_play(self, lambda: player_for_task(result.path, workspace, entry.step))

    @work(exclusive=True, group="compare")
    async def action_compare(self) -> None:
        entry = self._list.current
        if entry is None or not isinstance(result := entry.result, Replay):
            return

        def replayed() -> tuple[Recording, Recording]:
            with TargetCache(self._opened) as target_cache:
                record = self._opened.store.load(result.session.id)
                rewound = rewind(
                    target_cache.share(opened_for_session(self._opened, result.session, Options())), record
                )
                rewound.episode.close()
            return record, rewound.episode.recording

        if pair := await attempt(self, "Cannot replay it", replayed, self._left):
            self.app.push_screen(CompareScreen(*pair, self._opened.masks))
