"""Following saves of the environment's files."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import replace

from textual.binding import Binding
from textual.content import Content
from textual.message import Message

from workbench.drivers.cancellation import cancellable, raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.text import counted
from workbench.play.bench import Bench
from workbench.play.player import Reloaded
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.play import notices
from workbench.ui.play.banner import Notice
from workbench.ui.play.base import PlayBase

_UNMOVED = ("same", "passed")


class Saved(Message):
    """One of the environment's files was saved."""


class CodeChanged(Message):
    """A reload has ended, and the banner says how."""


class Reloading(PlayBase):
    BINDING_GROUP_TITLE = "Changing the code"
    BINDINGS = [
        Binding(
            "f5", "reload", "Reload", show=False, id="play.reload", tooltip="Load the code again. Saving does too."
        ),
        Binding(
            "R,f7",
            "regrade",
            "Regrade",
            show=False,
            id="play.regrade",
            tooltip="Replay every stored session and task against today's code.",
        ),
    ]

    _reload_waiting = False
    _regrading: threading.Event | None = None
    _awaits_regrade: Notice | None = None

    def watch_files(self) -> None:
        def saved() -> None:
            self.post_message(Saved())

        self.player.watch(saved)

    def on_saved(self) -> None:
        self._reload(asked=False)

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
        was_loaded = self.recording is not None
        self.perform(
            "Reloading", reload, lambda result: self._reloaded(result, asked, was_loaded), self._failed, droppable=False
        )

    def _failed(self, error: WorkbenchError) -> None:
        self.report("Reloading", error, "The last good code plays on; `F5` tries again." if self.recording else "")
        self.load_failure = self.banner.notice
        self.select(self.index)
        self.post_message(CodeChanged())

    def _reloaded(self, result: Reloaded, asked: bool, was_loaded: bool) -> None:
        had_failed, self.load_failure = self.load_failure is not None, None
        self.select(self.index if was_loaded else self.player.start_step)
        if not result.changed:
            unchanged = notices.told("The files hold the code that is playing.") if asked or had_failed else None
            if unchanged:
                self.announce(unchanged)
            if self._awaits_regrade:  # This reload stopped the regrade of the one before.
                self._start_regrading(unchanged or self._awaits_regrade)
            return
        if not was_loaded:
            self.announce(notices.step_failure(self.recording.steps[self.index]) if self.recording else None)
            return
        if result.comparison is None:
            notice = notices.told("Reloaded. This session was not replayed.", "`b` replays it on the new code.")
        else:
            notice = notices.replayed("Reloaded.", result.comparison)
            still = notices.step_failure(result.comparison.right.steps[-1])
            if still is not None and notice.tone != "bad":
                notice = replace(still, headline=display.plain("Reloaded. ", "bold") + still.headline)
        self.announce(notice)
        self.post_message(CodeChanged())
        self._start_regrading(notice)

    def stop_regrading(self) -> None:
        if self._regrading is not None:
            self._regrading.set()

    def _start_regrading(self, notice: Notice) -> None:
        self.stop_regrading()
        if not self.player.bench.has_side_effects:
            self._regrading, self._awaits_regrade = threading.Event(), notice
            self.run_worker(self._regrade(notice, self._regrading), group="regrade", exclusive=True)

    async def _regrade(self, notice: Notice, stop: threading.Event) -> None:
        bench, shown = self.player.bench, self.recording.session.id if self.recording else ""
        self.banner.annotate(notice, display.hint("Regrading the stored sessions…"))
        try:
            summary = await in_thread(lambda: _regraded(bench, shown, stop))
        except WorkbenchError as error:
            summary = Content() if stop.is_set() else display.line(f"The regrade failed: {error.message}", display.BAD)
        if not stop.is_set():
            self._awaits_regrade = None
        self.banner.annotate(notice, summary)

    def action_regrade(self) -> None:
        from workbench.ui.screens.regrade import RegradeScreen

        self.stop_regrading()
        self._awaits_regrade = None
        self.with_bench(lambda bench: self.app.push_screen(RegradeScreen(bench)))


def _regraded(bench: Bench, shown: str, stop: threading.Event) -> Content:
    from workbench.play.crew.spread import Spread
    from workbench.play.fanout import core_count
    from workbench.play.regrade import regrade, sessions_of
    from workbench.tasks.jobs import run_tasks
    from workbench.tasks.opening import tasks_of

    jobs = Spread(max(1, core_count() - 1))  # One core is left for play.
    with cancellable(stop):
        sessions = [session for session in sessions_of(bench) if session.id != shown]
        moved = Counter(result.movement for result in regrade(bench, sessions, jobs))
        judged = Counter[str](task.status for task in run_tasks(tasks_of(bench), bench.workspace, None, jobs, [bench]))
        raise_if_cancelled()
    tallies = display.joined(_tally("session", moved), _tally("task", judged))
    return Content.assemble("Regraded ", tallies, display.hint(". `R` lists them.")) if tallies else Content()


def _tally(noun: str, counts: Counter[str]) -> Content | None:
    parts = (
        display.plain(
            f"{count:,} {name.replace('_', ' ')}", display.MUTED if name in _UNMOVED else f"bold {display.WARN}"
        )
        for name, count in sorted(counts.items(), key=lambda entry: (entry[0] in _UNMOVED, entry[0]))
    )
    return counted(counts.total(), noun) + ": " + display.joined(*parts, separator=", ") if counts else None
