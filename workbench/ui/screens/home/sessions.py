"""The library of recorded sessions."""

from __future__ import annotations

import asyncio
import contextlib
import os
import random
from pathlib import Path

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from workbench.documents.files import write_file
from workbench.formats.session_file import SUFFIX, export_sessions
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.masks import Masks
from workbench.model.session import Grade, Recording, Session
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.store.deletion import what_is_kept
from workbench.store.keys import KEY_NAMES
from workbench.store.sessions import Store
from workbench.targets.resolving import resolve
from workbench.targets.workspace import Workspace
from workbench.tasks.today import rewards_today
from workbench.ui import display
from workbench.ui.background import in_thread, poll
from workbench.ui.jobs import app_of, attempt, open_for_play
from workbench.ui.screens.annotate import AnnotateDialog
from workbench.ui.screens.dialog import ConfirmDialog, ErrorDialog, PromptDialog
from workbench.ui.screens.home.page import Page
from workbench.ui.screens.home.session_groups import GroupList, group_blocks
from workbench.ui.screens.home.session_list import ID_WIDTH, SessionList, session_blocks
from workbench.ui.widgets.document import Document
from workbench.ui.widgets.rows import Rows

_PAGE = 200
_MOST_STEPS_PREVIEWED = 300
_MOST_PROBLEMS_SHOWN = 8
_SETTLE_SECONDS = 0.04
_REFRESH_SECONDS = 1.0
_KEYS = f"The keys are {KEY_NAMES}."
_NEEDS_A_SESSION = {"annotate", "mark", "promote", "compare", "label", "export", "delete"}


class SessionsPage(Page):
    DEFAULT_CSS = """
    SessionsPage {
        & > Input { margin: 0 1; padding: 0 1; background: $foreground 5%; }
        & > Input:focus { background: $primary 18%; }
        & > SessionList, & > GroupList { height: 2fr; }
        & > GroupList { display: none; }
    }
    """
    BINDING_GROUP_TITLE = "Sessions"
    BINDINGS = [
        Binding("slash", "search", "Search", id="sessions.search", tooltip="Find words, or filter: reward > 1."),
        Binding("s", "sort", "Sort", id="sessions.sort", tooltip="Sort by a key, such as -reward."),
        Binding("b", "group", "Group", id="sessions.group", tooltip="Sum them up by a key, such as train_step."),
        Binding("o", "overview", "Overview", id="sessions.overview", tooltip="Plot this run, and look for cheats."),
        Binding("n", "annotate", "Note", id="sessions.annotate", tooltip="Edit its note and tags."),
        Binding("space", "mark", "Mark", id="sessions.mark", tooltip="Mark it, to act on several at once."),
        Binding("p", "promote", "Promote", id="sessions.promote", tooltip="Keep this or the marked ones as tasks."),
        Binding("c", "compare", "Compare", id="sessions.compare", tooltip="Compare the sessions that you marked."),
        Binding(
            "L", "label", "Label", id="sessions.label", tooltip="Label the marked sessions, or all unlabelled ones."
        ),
        Binding("x", "export", "Export", id="sessions.export", tooltip="Export the marked sessions, or else this one."),
        Binding("i", "import", "Import", id="sessions.import", tooltip="Add exported sessions or trainer rollouts."),
        Binding("d,delete", "delete", "Delete", id="sessions.delete", tooltip="Delete this or the marked sessions."),
        Binding("escape", "clear", "Clear", show=False, id="sessions.clear", tooltip="Clear search, order and marks."),
        Binding("down", "leave_search", show=False),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._search = Input(
            placeholder="/ words to find, or a filter such as: reward > 1 and calls.search = 0", compact=True
        )
        self._list = SessionList(self._want_more)
        self._groups = GroupList()
        self._detail = Document()
        self._more = False
        self._sort = self._by = ""

    @property
    def _store(self) -> Store:
        return app_of(self).store

    def compose(self) -> ComposeResult:
        yield self._search
        yield self._list
        yield self._groups
        yield self._detail

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "leave_search":
            return self._search.has_focus
        return action not in _NEEDS_A_SESSION or bool(self._list.items and not self._by)

    def enter(self) -> None:
        self.action_leave_search()
        self._list.today = {}  # The code may have changed while another screen was open.
        self.run_worker(self._check_today(), group="today")
        self._read(max(_PAGE, len(self._list.items)), keep=self._list.current if self._list.cursor else None)

    def on_mount(self) -> None:
        poll(self, _REFRESH_SECONDS, self._check_for_changes, self._shows_the_newest)
        poll(self, _REFRESH_SECONDS, self._check_today, lambda: self.display and self.screen.is_active)

    async def _check_today(self) -> None:
        if (today := await in_thread(lambda: rewards_today(self.workspace))) != self._list.today:
            self._list.today = today
            self._list.refresh()
            self._preview()

    def _shows_the_newest(self) -> bool:
        return self.display and self.screen.is_active and not (self._search.value.strip() or self._sort or self._by)

    async def _check_for_changes(self) -> None:
        """Other processes, such as `serve`, add sessions and steps."""
        store, listed = self._store, self._list.items
        with contextlib.suppress(WorkbenchError):
            if await in_thread(lambda: store.sessions(limit=_PAGE)) != listed[:_PAGE] and listed is self._list.items:
                self._read(max(_PAGE, len(listed)), keep=self._list.current if self._list.cursor else None)

    @on(Input.Changed)
    def _searched(self) -> None:
        self._read(_PAGE)

    def _want_more(self) -> None:
        if self._more:
            self._more = False
            self.call_later(self._read, _PAGE, more=True)

    @work(exclusive=True, group="read")
    async def _read(self, count: int, keep: Session | None = None, more: bool = False) -> None:
        from workbench.store.queries import Selection, groups, page

        rows, store, selection, sort, by = (
            self._list,
            self._store,
            Selection(search=self._search.value),
            self._sort,
            self._by,
        )
        earlier = rows.items if more else []
        self._more = False
        rows.empty = "No session matches. `esc` clears the search."
        if not selection.search.strip():
            rows.empty = "Nothing has been played yet. `1` lists the environments, and `i` imports a file."
        found, grouped = [], []
        try:
            if by:
                grouped = await in_thread(lambda: groups(store, selection, by))
            else:
                found = await in_thread(lambda: page(store, selection, sort, count + 1, len(earlier)))
        except WorkbenchError as error:
            rows.empty = str(error).replace("`", "'")
        self._groups.empty = rows.empty
        self._groups.show(by, grouped)
        self._groups.rows_changed(0)
        known = {each.id for each in earlier}  # A session that was added meanwhile shifts the pages.
        rows.items = earlier + [each.session for each in found[:count] if each.session.id not in known]
        rows.listed = (rows.listed if more else {}) | {each.session.id: each for each in found}
        rows.sorted_by, self._more = sort.lstrip("+-"), len(found) > count
        kept = next((at for at, session in enumerate(rows.items) if keep and session.id == keep.id), None)
        rows.rows_changed(None if more or (keep and kept is None) else kept or 0)
        self._count()
        self.refresh_bindings()
        self._preview()

    def _count(self) -> None:
        rows = self._list
        total = ("first " if self._more else "") + counted(len(rows.items), "session")
        order = f", by {rows.sorted_by}, {'highest' if self._sort[0] == '-' else 'lowest'} first" if self._sort else ""
        rows.border_title = display.line(total + (" found" if self._search.value.strip() else "") + order)
        grouped = counted(sum(group.count for group in self._groups.items), "session")
        self._groups.border_title = display.line(f"{grouped} in {counted(self._groups.row_count, 'group')}")
        counts = {"live": sum(each.outcome == "running" for each in rows.items), "marked": len(rows.marked)}
        rows.border_subtitle = ", ".join(f"{count} {name}" for name, count in counts.items() if count)

    @on(Rows.Highlighted, "SessionList, GroupList")
    def _moved(self) -> None:
        self._preview()

    @work(exclusive=True, group="preview")
    async def _preview(self) -> None:
        if group := self._groups.current:
            self._detail.border_title = display.line(group.where)
            self._detail.set_blocks(group_blocks(group), cursor=0)
            return
        session, store, recording, grades = self._list.current, self._store, None, list[Grade]()
        if session and session.step_count <= _MOST_STEPS_PREVIEWED:
            await asyncio.sleep(_SETTLE_SECONDS)  # A held arrow key should not load every session it passes.
            try:
                recording, grades = await in_thread(lambda: (store.load(session.id), store.grades(session.id)))
            except WorkbenchError:
                recording = None
        self._detail.border_title = display.line(session.id if session else "")
        self._detail.set_blocks(
            session_blocks(session, recording, grades, self._list.today.get(session.id)) if session else [], cursor=0
        )

    def action_search(self) -> None:
        self.screen.set_focus(self._search)

    @on(Input.Submitted)
    def action_leave_search(self) -> None:
        self.screen.set_focus(self._groups if self._by else self._list)

    def action_clear(self) -> None:
        self._list.marked.clear()
        self.show_sessions("")

    def show_sessions(self, search: str, sort: str = "", by: str = "") -> None:
        with self._search.prevent(Input.Changed):
            self._search.value = search
        self._sort, self._by = sort, by
        self._list.display, self._groups.display = not by, bool(by)
        self.action_leave_search()
        self._read(_PAGE)

    @work
    async def action_sort(self) -> None:
        about = f"A key, with a minus before it for the highest first. {_KEYS}"
        if key := await self.app.push_screen_wait(PromptDialog("Sort", about, "Sort", self._sort or "-reward")):
            self.show_sessions(self._search.value, key)

    @work
    async def action_group(self) -> None:
        if key := await self.app.push_screen_wait(PromptDialog("Group by", _KEYS, "Group", self._by or "path")):
            self.show_sessions(self._search.value, self._sort, key)

    @work
    async def action_overview(self) -> None:
        """Of what the search finds, or else of the run that the cursor is in."""
        from workbench.store.filters import equal_to
        from workbench.ui.screens.overview import OverviewScreen

        search = self._search.value.strip()
        if not search and (session := self._list.current):
            search = equal_to("run", session.run) if session.run else equal_to("target", session.target)
        await self.app.push_screen_wait(screen := OverviewScreen(self._store, search))
        if screen.chosen:
            self.show_sessions(screen.chosen)

    @on(Rows.Chosen, "GroupList")
    def _open_group(self) -> None:
        from workbench.store.filters import as_filter

        if group := self._groups.current:
            self.show_sessions(f"{as_filter(self._search.value)} {group.where}".strip(), self._sort)

    @on(Rows.Chosen, "SessionList")
    def _open(self) -> None:
        from workbench.play.player import Player

        if session := self._list.current:
            open_for_play(self, lambda: Player.for_session(self.workspace, session.id))

    def action_mark(self) -> None:
        rows = self._list
        if session := rows.current:
            (rows.marked.remove if session.id in rows.marked else rows.marked.append)(session.id)
            rows.action_move(1)
            self._count()

    def _chosen(self) -> list[str]:
        current = self._list.current
        return list(self._list.marked) or ([current.id] if current else [])

    def action_annotate(self) -> None:
        if session := self._list.current:
            self.app.push_screen(AnnotateDialog(session))

    @work
    async def action_promote(self) -> None:
        from workbench.play.open_target import OpenTarget
        from workbench.ui.screens.promote import PromoteDialog
        from workbench.ui.screens.promote_several import PromoteSeveralDialog

        chosen, store = self._chosen(), self._store

        def load() -> tuple[OpenTarget, Recording]:
            recording = store.load(chosen[0])
            return OpenTarget.for_session(self.workspace, recording.session, store=store), recording

        if len(chosen) > 1:
            if sessions := await attempt(self, "Cannot promote them", lambda: list(map(store.session, chosen))):
                self.app.push_screen(PromoteSeveralDialog(self.workspace, store, sessions))
        elif loaded := await attempt(self, "Cannot promote it", load):
            try:
                await self.app.push_screen_wait(PromoteDialog(*loaded))
            finally:
                await in_thread(loaded[0].close)

    @work
    async def action_compare(self) -> None:
        from workbench.ui.screens.compare import CompareScreen

        pair, current, store = list(self._list.marked), self._list.current, self._store
        if len(pair) < 2 and current and current.id not in pair:
            pair = [*(pair or filter(None, [current.parent])), current.id]
        if len(pair) != 2:
            self.notify("Mark two sessions with Space, then press c.")
        elif loaded := await attempt(self, "Cannot compare them", lambda: self._pair(store, pair)):
            self.app.push_screen(CompareScreen(*loaded))

    @work
    async def action_label(self) -> None:
        from workbench.agents.labels import labels
        from workbench.ui.screens.label import LabelScreen

        store, rows = self._store, self._list
        done = await attempt(self, "Cannot read the labels", lambda: labels(store, "person"))
        listed = (each.id for each in rows.items if each.step_count and each.outcome != "running")
        chosen = list(rows.marked) or [each for each in listed if each not in (done or {})]
        random.shuffle(chosen)  # The list has just shown their scores in order.
        if chosen:
            self.app.push_screen(LabelScreen(store, chosen))
        else:
            self.notify("Every session listed has your label. Mark some with Space to label them again.")

    @work
    async def action_delete(self) -> None:
        chosen, store = self._chosen(), self._store

        def delete() -> dict[str, str]:
            return store.delete(*filter(store.has, chosen))

        names = ", ".join(each[:ID_WIDTH] for each in chosen)
        question = display.plain(f"Delete {names} for good?\nBranches and tasks made from a session are kept.")
        if await self.app.push_screen_wait(
            ConfirmDialog(f"Delete {counted(len(chosen), 'session')}", question, "Delete")
        ):
            if kept := await attempt(self, "Cannot delete", delete):
                self.notify(what_is_kept(kept), severity="warning", timeout=30)
            self._list.marked.clear()
            self.enter()

    @work
    async def action_export(self) -> None:
        chosen, store = self._chosen(), self._store
        name = (chosen[0][:ID_WIDTH] if len(chosen) == 1 else "sessions") + SUFFIX
        about = "The file to write. End its name in .html or .md for someone who has no workbench."
        prompt = PromptDialog(f"Export {counted(len(chosen), 'session')}", about, "Export", name)
        if not (typed := await self.app.push_screen_wait(prompt)):
            return
        path = Path(os.path.expanduser(typed)).absolute()
        question = display.plain(f"{path} exists already. Replace it?")
        replace = os.path.lexists(path)
        if replace and not await self.app.push_screen_wait(ConfirmDialog("Replace the file", question, "Replace")):
            return

        def export() -> Path:
            from workbench.reports.exporting import BY_SUFFIX

            write = BY_SUFFIX.get(path.suffix.lower())
            write_file(path, write(map(store.load, chosen)).text if write else export_sessions(store, chosen), replace)
            return path

        if await attempt(self, "Cannot export", export):
            self.notify(f"Wrote {path}")

    @work
    async def action_import(self) -> None:
        from workbench.formats.importing import import_paths

        store = self._store
        about = "A file or a run's folder: exported sessions, chat JSONL, or a trainer's rollouts. Nothing is run."
        if not (typed := await self.app.push_screen_wait(PromptDialog("Import sessions", about, "Import"))):
            return
        done = await attempt(self, "Cannot import", lambda: import_paths(store, [Path(os.path.expanduser(typed))]))
        self.show_sessions("")
        if done and done.problems:
            listed = "\n".join(map(str, done.problems[:_MOST_PROBLEMS_SHOWN]))
            hint = "`workbench sessions import` lists them all." if done.problems[_MOST_PROBLEMS_SHOWN:] else ""
            self.app.push_screen(ErrorDialog(done.summary, InputError(listed, hint)))
        elif done:
            self.notify("\n".join([done.summary, *done.notes]), markup=False)

    def _pair(self, store: Store, ids: list[str]) -> tuple[Recording, Recording, Masks]:
        (left, right), root = map(store.load, ids), self.workspace.root
        try:
            return left, right, resolve(self.workspace, left.session.target, Options(), root).config.masks
        except WorkbenchError:
            return left, right, Masks()  # Sessions compare without their environment too.
