"""Following saves of the environment's files."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from textual.content import Content

from workbench.model.cancellation import cancellable, raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.text import counted
from workbench.play.open_target import OpenTarget
from workbench.play.player import Reloaded
from workbench.play.replay import rename_advice
from workbench.ui import display
from workbench.ui.jobs import stream
from workbench.ui.screens.play import notices
from workbench.ui.screens.play.banner import Notice
from workbench.ui.screens.play.base import PlayBase
from workbench.ui.screens.play.controller import Controller, key

if TYPE_CHECKING:
    from workbench.tasks.runner import TaskResult

_UNCHANGED = ("same", "passed")
_BAR_WIDTH = 10
_MOST_CHEATS = 2


class ReloadActions(Controller):
    TITLE = "Changing the code"
    BINDINGS = [
        key("f5", "reload", "Reload", "Load the code again. Saving does too."),
        key("R,f7", "regrade", "Regrade", "Replay every stored session and task against today's code."),
    ]

    def __init__(self, screen: PlayBase, code_changed: Callable[[], None]) -> None:
        """`code_changed` is called after a reload that changed the code or failed, once the banner says so."""
        super().__init__(screen)
        self._code_changed = code_changed
        self._reload_waiting = False
        self._regrading: threading.Event | None = None
        self._awaits_regrade: Notice | None = None
        self._green: set[Path] = set()

    def watch_files(self) -> None:
        def saved() -> None:
            self.screen.call_later(self._reload, asked=False)

        self.player.watch(saved)

    def action_reload(self) -> None:
        self._reload(asked=True)

    def _reload(self, asked: bool) -> None:
        if self._reload_waiting:
            return

        def reload() -> Reloaded:
            self._reload_waiting = False
            self.stop_regrading()
            return self.player.reload()

        self._reload_waiting = True
        was_loaded = self.screen.recording is not None
        self.screen.perform(
            "Reloading", reload, lambda result: self._reloaded(result, asked, was_loaded), self._failed, droppable=False
        )

    def _failed(self, error: WorkbenchError) -> None:
        advice = "The last code that loaded is still in use; `F5` tries again." if self.screen.recording else ""
        self.screen.report("Reloading", error, advice)
        self.screen.load_failure = self.screen.banner.notice
        self.screen.select(self.screen.index)
        self._code_changed()

    def _reloaded(self, result: Reloaded, asked: bool, was_loaded: bool) -> None:
        had_failed, self.screen.load_failure = self.screen.load_failure is not None, None
        self.screen.select(self.screen.index if was_loaded else self.player.start_step)
        if not result.changed:
            unchanged = notices.told("The code has not changed.") if asked or had_failed else None
            if unchanged:
                self.screen.announce(unchanged)
            if self._awaits_regrade:  # This reload stopped the regrade of the one before.
                self._start_regrading(unchanged or self._awaits_regrade)
            return
        if not was_loaded:
            self.screen.announce(notices.step_failure(self.screen.step))
            return
        if result.comparison is None:
            has_ended = self.screen.recording is not None and self.screen.recording.ended
            advice = "" if has_ended else "`b` replays it on the new code."
            notice = notices.told("Reloaded. This session was not replayed.", advice)
        else:
            notice = notices.replayed("Reloaded.", result.comparison)
            if entries := rename_advice(self.player.opened, result.comparison):
                proposal = (display.plain(each.strip(), display.ACCENT) for each in entries[1:])
                notice = replace(notice, lines=(display.plain(entries[0]), *proposal, *notice.lines), advice="")
            still = notices.step_failure(result.comparison.right.steps[-1])
            if still is not None and result.comparison.verdict not in ("diverged", "error"):
                notice = replace(still, headline=display.plain("Reloaded. ", "bold") + still.headline)
        self.screen.announce(notice)
        self._code_changed()
        self._start_regrading(notice)

    def stop_regrading(self) -> None:
        if self._regrading is not None:
            self._regrading.set()

    def _start_regrading(self, notice: Notice) -> None:
        self.stop_regrading()
        if not self.player.opened.has_side_effects:
            self._regrading, self._awaits_regrade = threading.Event(), notice
            self.screen.run_worker(self._regrade(notice, self._regrading), group="regrade", exclusive=True)

    async def _regrade(self, notice: Notice, stop: threading.Event) -> None:
        opened, shown = self.player.opened, self.player.shown.session.id if self.player.live else ""
        summary = Content()
        self.screen.banner.annotate(notice, display.hint("Running the tasks…"))
        try:
            async for summaries in stream(stop, lambda: _regraded(opened, shown, stop, self._green)):
                self.screen.banner.annotate(notice, summary := summaries[-1])
        except WorkbenchError as error:
            summary = Content() if stop.is_set() else display.line(f"The regrade failed: {error.message}", display.BAD)
        if not stop.is_set():
            self._awaits_regrade = None
        self.screen.banner.annotate(notice, summary)

    def action_regrade(self) -> None:
        from workbench.ui.screens.regrade import RegradeScreen

        self.stop_regrading()
        self._awaits_regrade = None
        self.screen.with_opened(lambda opened: self.screen.app.push_screen(RegradeScreen(opened)))


def _regraded(opened: OpenTarget, shown: str, stop: threading.Event, green: set[Path]) -> Iterator[Content]:
    """The summary so far, after each result. Tasks come first: they are few, and say whether the change is right.

    `green` holds the tasks that passed after the save before, and is brought up to date.
    """
    from workbench.jobs.options import JobOptions
    from workbench.jobs.threads import core_count
    from workbench.play.stored_sessions import sessions_to_regrade
    from workbench.tasks.jobs import run_tasks
    from workbench.tasks.opening import tasks_of
    from workbench.tasks.regrade import regrade
    from workbench.ui.task_report import progress_bar

    jobs = JobOptions(max(1, core_count() - 1))  # One core is left for play.
    with cancellable(stop):
        paths, judged, moved = tasks_of(opened), Counter[str](), Counter[str]()
        results = []
        for task in run_tasks(paths, opened.workspace, None, jobs, [opened]):
            results.append(task)
            judged[task.status] += 1
            yield "Tasks " + progress_bar(judged.total(), len(paths), _BAR_WIDTH)
        tasks, sessions = (
            _tally("task", judged),
            [session for session in sessions_to_regrade(opened) if session.id != shown],
        )
        yield display.joined(tasks, "Regrading " + progress_bar(0, len(sessions), _BAR_WIDTH))
        for result in regrade(opened, sessions, jobs):
            moved[result.movement] += 1
            yield display.joined(tasks, "Regrading " + progress_bar(moved.total(), len(sessions), _BAR_WIDTH))
        raise_if_cancelled()
    regraded = _tally("session", moved)
    tallies = display.joined(tasks, regraded and "Regraded " + regraded)
    cheats = _cheats(results, green)
    green.clear()
    green.update(task.path for task in results if task.status == "passed")
    yield display.joined(tallies and tallies + display.hint(". `F7` lists them."), *cheats, separator="\n")


def _cheats(results: list[TaskResult], green: set[Path]) -> list[Content]:
    """What the cheats earn that have just turned green, or that pass with room to spare."""
    from workbench.ui.task_report import task_name

    found = [
        (task, ceiling)
        for task in sorted(results, key=lambda task: task.path in green)
        for ceiling in task.ceilings
        if ceiling.has_room or (task.fingerprint_changed and task.path not in green)
    ]
    found.sort(key=lambda each: not each[1].has_room)
    lines = [
        display.line(f"{task_name(task.path)} {ceiling}.", display.WARN if ceiling.has_room else display.MUTED)
        for task, ceiling in found[:_MOST_CHEATS]
    ]
    if more := found[_MOST_CHEATS:]:
        lines[-1] += display.hint(f" And {len(more):,} more.")
    return lines


def _tally(noun: str, counts: Counter[str]) -> Content | None:
    parts = (
        display.plain(
            f"{count:,} {name.replace('_', ' ')}", display.MUTED if name in _UNCHANGED else f"bold {display.WARN}"
        )
        for name, count in sorted(counts.items(), key=lambda entry: (entry[0] in _UNCHANGED, entry[0]))
    )
    return counted(counts.total(), noun) + ": " + display.joined(*parts, separator=", ") if counts else None
