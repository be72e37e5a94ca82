"""The crashes on valid use that the reset checks meet on their way."""

from __future__ import annotations

import contextlib
import threading

from workbench.audit.resets import baselines
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import RunError
from workbench.model.finding import Finding, waiver_for
from workbench.model.session import Recording
from workbench.play.coverage import Calls
from workbench.play.crashes import Crash, closing_crash, crash_in, grader_crash_in
from workbench.play.episode import Episode, Plan, keep_chain
from workbench.play.open_target import OpenTarget
from workbench.play.trials import Runner


class CrashWatch:
    """Sees every episode of its runner."""

    def __init__(self, opened: OpenTarget) -> None:
        self.runner = Runner(opened, seen=self._see)
        self.episodes = 0
        self.calls = Calls()
        self.crashed: set[str | None] = set()
        """The scenarios with a crash that is proven and not waived."""
        self.unstartable: set[str | None] = set()
        self._found: dict[tuple[str, str, str | None], tuple[Crash, Recording]] = {}
        self._doubtful: dict[tuple[str, str | None], Plan | None] = {}
        self._lock = threading.Lock()

    def _see(self, episode: Episode) -> None:
        run = episode.recording
        crash, scenario = crash_in(run) or grader_crash_in(run), run.session.scenario
        waivers = self.runner.opened.resolved.config.waivers
        with self._lock:
            self.episodes += 1
            self.calls.note(run)
            if closing := closing_crash(episode):
                waiver = waiver_for(waivers, closing.kind, scenario, None)
                self._found.setdefault((closing.cause, closing.level, waiver), (closing, run))
            if crash and (episode.earlier or run.session.hash_seed):
                self._doubtful.setdefault((crash.cause, scenario), Plan.of(run))
            elif crash:
                waiver = waiver_for(waivers, crash.kind, scenario, None)
                self._found.setdefault((crash.cause, crash.level, waiver), (crash, run))
                self._doubtful[crash.cause, scenario] = None
                if (crash.kind, crash.level) == ("env_error", "proven") and not waiver:
                    self.crashed.add(scenario)
                if len(run.steps) == 1:
                    self.unstartable.add(scenario)

    def confirm(self) -> None:
        """A crash under a changed condition may be a leak, so it counts here only if a pristine instance has it too."""
        for key, plan in list(self._doubtful.items()):
            if plan is not None:
                self._doubtful[key] = None
                with contextlib.suppress(RunError):
                    baselines.play(self.runner, plan)
                raise_if_cancelled()

    def findings(self) -> list[Finding]:
        """Their sessions are stored now."""
        found = []
        for crash, run in self._found.values():
            keep_chain(self.runner.opened.store, [run], "resets")
            place = run.session.scenario, None, (run.session.id,), len(run.steps) - 1
            found.append(Finding(crash.kind, crash.level, crash.summary, *place, traceback=crash.traceback))
        return found
