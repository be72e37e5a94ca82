"""The workspace's tasks: running them, reading a failure, and acting on it."""

from __future__ import annotations

import threading
from collections import Counter
from datetime import datetime
from pathlib import Path

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from workbench.model.cancellation import Cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.text import counted, read_text
from workbench.targets.workspace import Workspace, task_files
from workbench.tasks.accept import accept, acceptable
from workbench.tasks.jobs import run_tasks
from workbench.tasks.opening import player_for_task
from workbench.tasks.runner import TaskResult
from workbench.ui import columns, display
from workbench.ui.background import in_thread, poll
from workbench.ui.jobs import attempt, open_for_play, stream
from workbench.ui.screens.dialog import ConfirmDialog
from workbench.ui.screens.home.page import Page
from workbench.ui.task_report import progress_bar, result_blocks, task_name
from workbench.ui.terminal import open_in_editor
from workbench.ui.widgets.document import Block, Document, advice
from workbench.ui.widgets.rows import ItemRows, Rows, left_and_right

_SECONDS_BETWEEN_LOOKS = 1.0


class TaskList(ItemRows[Path]):
    BINDING_GROUP_TITLE = "Tasks"
    BINDINGS = [Binding("enter", "choose", "Play", id="tasks.play", tooltip="Open it for play, at the failing step.")]

    def __init__(self) -> None:
        super().__init__()
        self.results: dict[Path, TaskResult] = {}
        self.waiting: set[Path] = set()
        self.outdated: set[Path] = set()
        """The tasks whose result is about code or data that has changed since."""

    def row(self, index: int, width: int) -> Content:
        path = self.items[index]
        result = self.results.get(path)
        status = display.line("… queued" if path in self.waiting else "· not run", display.MUTED)
        folder = next((parent.parent for parent in path.parents if parent.name == "tasks"), path.parent)
        name = display.line(f"{folder.name}/", display.MUTED) + display.line(task_name(path))
        if path in self.outdated:
            status, result = display.line("? out of date", display.WARN), None
        lead = columns.cells(columns.left(display.badge(result.status) if result else status, 13), name)
        return left_and_right(lead, display.number(result.reward) if result else Content(), width)

    def copy_text(self, index: int) -> str:
        return str(self.items[index])


class TasksPage(Page):
    DEFAULT_CSS = "TasksPage > Rows { width: 1fr; }"
    BINDING_GROUP_TITLE = "Tasks"
    BINDINGS = [
        Binding("escape", "cancel", "Cancel", id="tasks.cancel", tooltip="Stop the run."),
        Binding("r", "run_one", "Run", id="tasks.run", tooltip="Run this task on today's code."),
        Binding("R", "run_all", "Run all", id="tasks.run_all", tooltip="Run every task, on every core."),
        Binding("a", "accept", "Accept", id="tasks.accept", tooltip="Expect today's values from now on. Asks first."),
        Binding("n", "next_failure", "Next failure", id="tasks.next", tooltip="Go to the next task that did not pass."),
        Binding("e", "edit", "Edit", id="tasks.edit", tooltip="Open its file in $EDITOR."),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._list, self._detail = TaskList(), Document()
        self._stop: threading.Event | None = None
        self._judged: dict[Path, str] = {}
        """The text that each result is about."""
        self._passed_over = ""

    def compose(self) -> ComposeResult:
        yield self._list
        yield self._detail

    def on_mount(self) -> None:
        poll(self, _SECONDS_BETWEEN_LOOKS, self._mark_outdated, self._shows_results)

    def _shows_results(self) -> bool:
        return self.display and self.screen.is_active and bool(self._list.results)

    async def _mark_outdated(self) -> None:
        rows, results = self._list, list(self._list.results.values())
        changed = await in_thread(lambda: {each for each in {result.inputs for result in results} if each.changed()})
        outdated = {each.path for each in results if each.inputs in changed and rows.results.get(each.path) is each}
        if outdated != rows.outdated:
            rows.outdated = outdated
            self._show()

    def on_unmount(self) -> None:
        self.action_cancel()

    @property
    def _result(self) -> TaskResult | None:
        return self._list.results.get(self._list.current) if self._list.current else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        idle = self._stop is None
        if action == "cancel":
            return not idle
        if action == "accept":
            current = idle and self._list.current not in self._list.outdated
            return current and self._result is not None and bool(acceptable(self._result) or self._result.renamed_text)
        if action == "next_failure":
            return any(result.status != "passed" for result in self._list.results.values())
        return bool(self._list.items) and (idle or not action.startswith("run"))

    def enter(self) -> None:
        self.screen.set_focus(self._list)
        self._find()

    @work(exclusive=True, group="find")
    async def _find(self) -> None:
        rows = self._list
        paths = await in_thread(self._task_paths)
        current, rows.items = rows.current, paths
        # A result says nothing about a file that has been edited since.
        rows.results = {path: each for path, each in rows.results.items() if _text(path) == self._judged[path]}
        rows.empty = "No tasks yet. `1` lists the environments: play one, then `p` keeps the session as a task."
        rows.rows_changed(paths.index(current) if current in paths else 0)
        rows.outdated &= rows.results.keys()
        self._show()
        await self._mark_outdated()
        if self.workspace.environments_folder.is_dir():
            self._passed_over = await in_thread(lambda: self.workspace.tasks_passed_over(paths))
            self._describe(None)

    def _task_paths(self) -> list[Path]:
        """The workspace's own tasks. Where it has none, those of the bundled environments show what a task is."""
        bundled = (entry.folder for entry in self.workspace.environments() if entry.bundled)
        return self.workspace.task_files() or [path for folder in bundled for path in task_files(folder)]

    def _show(self, progress: Content | None = None) -> None:
        rows = self._list
        counts = Counter("out of date" if path in rows.outdated else each.status for path, each in rows.results.items())
        tally = (display.line(f"{count} {name}", display.badge_style(name)) for name, count in sorted(counts.items()))
        bundled = bool(rows.items) and not self._is_own(rows.items[0])
        rows.border_title = display.joined(Content(counted(len(rows.items), "bundled " * bundled + "task")), *tally)
        if progress is not None:
            rows.border_subtitle = progress
        rows.refresh()
        self._describe(None)

    def _is_own(self, path: Path) -> bool:
        return path.is_relative_to(self.workspace.environments_folder)

    @on(Rows.Highlighted, "TaskList")
    def _describe(self, moved: Rows.Highlighted | None) -> None:
        path, result = self._list.current, self._result
        blocks = result_blocks(result) if result else []
        if result and path in self._list.outdated:
            was = f"The environment has changed since this ran ({result.status})."
            blocks = [Block(was, display.WARN), advice("`r` runs it again, and `R` runs all."), Block()]
        elif result and blocks:
            accepting = " `a` accepts the new values." if acceptable(result) else ""
            if result.not_acceptable and result.failures:
                blocks.append(Block(f"No value can be accepted: {result.not_acceptable}.", display.WARN))
            blocks += [advice(f"`enter` opens it for play at that step.{accepting}"), Block()]
        if result and result.is_renamed and path not in self._list.outdated:
            blocks += [advice("It was played under the names in [renamed]. `a` writes them into the task."), Block()]
        if self._passed_over:
            blocks += [Block(self._passed_over, display.WARN), Block()]
        if path:
            blocks.append(Block(_text(path), display.MUTED if blocks else ""))
        self._detail.border_title = display.line(path.name if path else "")
        self._detail.set_blocks(blocks, cursor=0 if moved else None)
        self.refresh_bindings()

    def action_run_one(self) -> None:
        if path := self._list.current:
            self._run([path])

    def action_run_all(self) -> None:
        self._run(list(self._list.items))

    def action_cancel(self) -> None:
        if self._stop is not None:
            self._stop.set()

    def _run(self, paths: list[Path]) -> None:
        self._stop, rows = threading.Event(), self._list
        rows.waiting = set(paths)
        rows.outdated -= rows.waiting
        for path in paths:
            rows.results.pop(path, None)
            self._judged[path] = _text(path)
        self._show(progress_bar(0, len(paths)))
        self._collect(paths, self._stop)

    @work(group="run")
    async def _collect(self, paths: list[Path], stop: threading.Event) -> None:
        rows = self._list
        try:
            async for results in stream(stop, lambda: run_tasks(paths, self.workspace)):
                rows.results |= {result.path: result for result in results}
                rows.waiting -= {result.path for result in results}
                self._show(progress_bar(len(paths) - len(rows.waiting), len(paths)))
        except Cancelled:
            self.notify(f"Cancelled, with {counted(len(rows.waiting), 'task')} not run.")
        except WorkbenchError as error:
            self.notify(str(error), severity="error")
        self._stop, rows.waiting = None, set()
        self._show(display.line(f"last run {datetime.now():%H:%M:%S}"))
        if len(paths) > 1 and (self._result is None or self._result.status == "passed"):
            self.action_next_failure()
        await self._offer_to_build(paths)

    async def _offer_to_build(self, paths: list[Path]) -> None:
        """Runs again the tasks that were waiting for consent to build their interpreter."""
        from workbench.targets.interpreters import UNNAMED, ask_about_declared
        from workbench.tasks.file import read_task
        from workbench.tasks.playing import target_for

        results = self._list.results
        waiting = [path for path in paths if path in results and UNNAMED in results[path].error]

        def ask() -> bool:
            for path in waiting:
                ask_about_declared(target_for(read_task(path), self.workspace).resolved)
            return True

        agreed = await attempt(self, "Cannot open it", ask) if waiting else None
        if agreed:
            self._run(waiting)

    def action_next_failure(self) -> None:
        rows = self._list
        for index in (*range(rows.cursor + 1, rows.row_count), *range(rows.cursor + 1)):
            if (result := rows.results.get(rows.items[index])) and result.status != "passed":
                rows.move_to(index)
                return

    @on(Rows.Chosen, "TaskList")
    def _play(self) -> None:
        step = self._result.step if self._result else None
        if path := self._list.current:
            open_for_play(self, lambda: player_for_task(path, self.workspace, step))

    def _may_change(self, path: Path) -> bool:
        if not self._is_own(path):
            self.notify("A bundled task is part of the installed package. Play it, and promote that session instead.")
        return self._is_own(path)

    def action_edit(self) -> None:
        if (path := self._list.current) and self._may_change(path):
            open_in_editor(self.app, path)
            self.enter()

    @work
    async def action_accept(self) -> None:
        if (result := self._result) is None or not self._may_change(result.path):
            return
        failures = acceptable(result)
        lines = [display.line(f"step {each.step}, {each.path}: {each.expected} → {each.actual}") for each in failures]
        if result.renamed_text:
            lines.append(display.line("The new names from [renamed]." if result.is_renamed else "Today's effect."))
        if kept := len(result.failures) - len(failures):
            lines.append(display.hint(f"{counted(kept, 'other failure')} will remain: bounds are never accepted."))
        heading = (
            f"Accept {counted(len(failures), 'new value') if failures else 'the new names'} in {task_name(result.path)}"
        )
        if not await self.app.push_screen_wait(ConfirmDialog(heading, Content("\n").join(lines), "Accept")):
            return
        if _text(result.path) != result.text or await in_thread(result.inputs.changed):
            self.notify(
                "The task or its environment has changed since it ran, so nothing was accepted.", severity="warning"
            )
        elif await attempt(self, "Cannot accept", lambda: accept(result)) is not None:
            self._run([result.path])


def _text(path: Path) -> str:
    try:
        return read_text(path)
    except WorkbenchError as error:
        return str(error)
