"""A person's play: the object behind the play screen."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from workbench.drivers.conversation import Terminal
from workbench.model.action import Action
from workbench.model.cancellation import cancellable
from workbench.model.errors import InputError, NeedsPermission, WorkbenchError, as_question
from workbench.model.masks import Masks
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.model.target import Options
from workbench.model.values import Json
from workbench.play.comparison import Comparison
from workbench.play.episode import Episode, Plan
from workbench.play.open_target import OpenTarget
from workbench.play.replay import Rewound, rewind
from workbench.play.watch_list import WatchList
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace


@dataclass(frozen=True)
class Reloaded:
    """`comparison` sets the earlier record against its replay. It is None when there was nothing to replay."""

    changed: bool
    comparison: Comparison | None = None


class Player:
    """Holds the recording on show and, while it is live, the instance behind it.

    Creating one is instant. Every other method blocks, raises WorkbenchError on failure and leaves the recording on
    show as it was; call them from threads, and they take turns. `recording` may be read from any thread.
    For traces, previews and the console, use play.scratch with `opened` and `recording` inside `working()`.
    """

    def __init__(self, workspace: Workspace, store: Store, first_episode: Callable[[Player], None], label: str) -> None:
        self.workspace, self.store = workspace, store
        self.label = label
        """What is being opened, for use until there is a recording."""
        self.recording: Recording | None = None
        self.start_step: int | None = None
        """The step to select first, if not the last."""
        self.comparison: Comparison | None = None
        """How the replay behind the live recording compared with its record. Show it unless it is `same`."""
        self.notices: list[str] = []
        """Lines to show once after `start`."""
        self.terminal: Terminal | None = None
        """Set this to have `breakpoint()` stop in steps that the user sends."""
        self.progress: Callable[[str], None] = lambda message: None
        """Told, on any thread, how the building of an interpreter is going."""
        self._first_episode = first_episode
        self._options = Options()
        self._opened: OpenTarget | None = None
        self._episode: Episode | None = None
        self._played_here: set[str] = set()
        """The sessions that have been live. A save replays one of these, also after the user has gone back to it."""
        self._files = WatchList()
        self._head_start: Future[None] | None = None
        self._turn = threading.RLock()
        self._stops: set[threading.Event] = set()

    @classmethod
    def on_opened(cls, opened: OpenTarget, first_episode: Callable[[Player], None]) -> Player:
        player = cls(opened.workspace, opened.store, first_episode, opened.resolved.target)
        player._opened, opened.loads_by_hand = opened, True
        opened.progress = lambda message: player.progress(message)
        opened.warm_up()
        return player

    @classmethod
    def for_target(cls, opened: OpenTarget, scenario: str | None = None, seed: int = 0) -> Player:
        """The player owns the target from now on, and closes it."""
        return cls.on_opened(opened, lambda player: player._begin(scenario, seed))

    @classmethod
    def for_session(
        cls,
        workspace: Workspace,
        prefix: str,
        step: int | None = None,
        resume: bool = False,
        options: Options | None = None,
    ) -> Player:
        """Read-only unless `resume`: the environment is not touched until something needs it."""
        store = Store(workspace.database)
        session = store.session(prefix)
        if step is not None and not 0 <= step <= session.step_count:
            raise InputError(f"Session {session.id} has no step {step}.", f"Its steps are 0 to {session.step_count}.")

        def first_episode(player: Player) -> None:
            player.show(session.id)
            if resume and (step is not None or not player.following):
                try:
                    with as_question():
                        player.branch(session.step_count if step is None else step)
                except WorkbenchError as error:
                    player.notices.append(f"Opened read-only. {error}")

        player = cls(workspace, store, first_episode, session.target)
        player.start_step, player._options = step, options or Options()
        return player

    @property
    def opened(self) -> OpenTarget:
        """For a stored session this resolves its target, which may raise (NeedsConsent, for an imported one)."""
        if self._opened is None:
            self._opened = OpenTarget.for_session(self.workspace, self.shown.session, self._options, store=self.store)
            self._opened.progress = lambda message: self.progress(message)
        return self._opened

    @property
    def live(self) -> bool:
        """Whether the recording on show has an instance behind it."""
        return self._episode is not None and self._episode.recording is self.recording

    @property
    def following(self) -> bool:
        """Whether the recording on show is being played elsewhere, such as by a client of `serve`."""
        return self.recording is not None and not self.live and self.recording.session.outcome == "running"

    def catch_up(self) -> bool:
        """Add what has been played elsewhere to the recording on show. True if there was anything."""
        with self._turn:
            if not self.following:
                return False
            recording = self.shown
            heading, steps = self.store.news(recording.session.id, len(recording.steps) - 1)
            for step in steps:
                recording.append(step)
            before, recording.session = recording.session, heading
            return bool(steps) or heading != before

    @property
    def shown(self) -> Recording:
        if self.recording is None:
            raise InputError("The environment has not loaded.", "Correct the error and save; it loads again.")
        return self.recording

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Work in this block stops when `cancel` is called."""
        stop = threading.Event()
        self._stops.add(stop)
        try:
            with cancellable(stop):
                yield
        finally:
            self._stops.discard(stop)

    def cancel(self) -> None:
        """Returns at once. A cancelled step is recorded and ends its episode; other work raises Cancelled."""
        for stop in list(self._stops):
            stop.set()

    def start(self) -> None:
        head_start, self._head_start = self._head_start, None
        if head_start is not None:
            head_start.result()
            return
        with self._turn, self.working():
            self._first_episode(self)

    def start_ahead(self) -> None:
        """Begin on a thread, so that the environment loads while the screen does. `start` then gives the outcome."""
        outcome = self._head_start = Future()
        cancellable_now = threading.Event()

        def run() -> None:
            try:
                with self._turn, self.working():
                    cancellable_now.set()
                    self._first_episode(self)
                outcome.set_result(None)
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        cancellable_now.wait()

    def take(self, episode: Episode, origin: str = "play") -> None:
        """Store an episode of this player's target, and make it the live one."""
        with self._turn, _closed_on_error(episode):
            self._adopt(episode.keep(self.store, origin))

    def send(self, action: Action, at: int | None = None, agent: dict[str, Json] | None = None) -> Step:
        """Play after step `at`, by default the last. Anywhere but the live end, that makes a branch first.

        A what-if edit always makes a branch. If the replay to the branch differs from the record, the action is not
        sent: the branch is left on show with `comparison` set, and the user may send again.
        """
        with self._turn, self.working():
            last = len(self.shown.steps) - 1
            at = last if at is None else at
            if at == last and self.shown.ended:
                raise InputError("The episode has ended.", "Reset, or select an earlier step to branch from it.")
            what_if = action.op in ("set", "unset") and self.shown.session.origin != "what-if"
            by_model = agent is not None
            if at != last or what_if or not self.live or not self._live.driver.alive or (by_model and self._is_free):
                difference = self.branch(at, "what-if" if what_if else None, confined=by_model).first_difference
                if difference and self.comparison and self.comparison.verdict != "reward_changed":
                    raise InputError(
                        f"The replay differs from the record at {difference}",
                        "The action was not sent. Send it again to go on from this replay.",
                    )
            episode = self._live
            episode.driver.terminal = self.terminal
            if agent is not None and episode.recording.session.agent is None:
                episode.credit({"name": agent["name"], "assisted": True})
            step = episode.send(action, agent)
            if self._files.note_touched(episode):
                self._files.update(self._opened)
            return step

    def hand_over(self) -> Comparison | None:
        """Before a model plays on from the live end. A running instance cannot be confined, so a replay replaces it."""
        with self._turn, self.working():
            return self.branch(len(self.shown.steps) - 1, confined=True) if self.live and self._is_free else None

    def branch(self, at: int, origin: str | None = None, confined: bool = False) -> Comparison:
        """Make a new live session with the actions up to and including that step."""
        with self._turn, self.working():
            parent = self.shown
            origin = origin or ("resume" if at == len(parent.steps) - 1 else "branch")
            return self._adopt_branch(parent, self._rewind(parent, at, confined), origin, at)

    def edit(self, index: int, action: Action) -> Comparison:
        """Make a branch in which that step's action is this one, and the rest are played after it."""
        with self._turn, self.working():
            parent = self.shown
            if not 0 < index < len(parent.steps):
                raise InputError("The reset is not an action.", "Select a later step to edit.")
            rewound = self._rewind(parent, index - 1)
            with _closed_on_error(rewound.episode):
                rewound.episode.go_live()
                rewound.continue_with([action, *Plan.of(rewound.comparison.left).actions[index:]])
            return self._adopt_branch(parent, rewound, "branch", index - 1)

    def reset(self, scenario: str | None, seed: int) -> None:
        """Call the environment's own reset on the live instance, so that leaks show. Then call `check_reset`."""
        with self._turn, self.working():
            episode = self._episode
            error = episode and episode.recording.steps[-1].error
            if episode is None or not self.live or not episode.driver.alive or (error and error.fatal):
                if self.opened.has_side_effects:
                    self._drop_episode()
                self._begin(scenario, seed)
            else:
                following = episode.reset(scenario, seed)
                with _closed_on_error(following):
                    self._adopt(following.keep(self.store, "play", previous=episode.recording.session.id))

    def release_for_replay(self) -> Recording:
        """The recording on show. A target that has one episode at a time gives up the live one, after asking."""
        if self.opened.has_side_effects:
            self.opened.before_replay()
            with self._turn:
                self._drop_episode()
        return self.shown

    def reload(self) -> Reloaded:
        """Load the saved code and replay the recording on it as a new session. On an error the old code plays on."""
        with self._turn, self.working():
            failed = True
            try:
                changed = self.opened.reload(render=True)
                failed = False
            finally:
                self._files.update(self._opened, failed)
            if self.recording is None:
                self._first_episode(self)
                return Reloaded(True)
            parent = self.recording
            if parent.session.id not in self._played_here or self.opened.has_side_effects:
                if changed:
                    self._drop_episode()
                return Reloaded(changed)
            shown, whole = parent, self._before_cut(parent)
            parent = self._before_rename(whole)
            last_played = parent if whole is shown else shown
            changed = changed or last_played.session.fingerprint != self.opened.description.fingerprint
            rewound = self._rewind(parent, None)
            # A file that is opened by a computed name is in no fingerprint, so only a replay can tell.
            comparison = rewound.comparison
            still_unasked = comparison.only_unasked and any(step.unasked for step in parent.steps)
            is_unmoved = comparison.verdict in ("same", "skipped") or still_unasked
            is_unmoved = is_unmoved and not comparison.state_differences
            if not changed and (is_unmoved if whole is shown else rewound.episode.recording.returns == shown.returns):
                rewound.episode.close()
                return Reloaded(False)
            return Reloaded(True, self._adopt_branch(parent, rewound, "reload", len(parent.steps) - 1))

    def _before_cut(self, shown: Recording) -> Recording:
        """A bad save may end the replay early. The next save then gets all of the actions again."""
        session = shown.session
        if shown.ended and session.origin == "reload" and session.fork_step == session.step_count:
            earlier = self.store.load(session.parent) if session.parent and self.store.has(session.parent) else shown
            if len(earlier.steps) > len(shown.steps):
                return earlier
        return shown

    def _before_rename(self, shown: Recording) -> Recording:
        """A rename is often saved before its entry. The replay in between is broken, so its original is replayed."""
        session = shown.session
        while self.opened.renamed_names and session.origin == "reload" and session.fork_step == session.step_count:
            if not (session.parent and self.store.has(session.parent)):
                break
            earlier = self.store.load(session.parent)
            # A replay that had today's names already needs nothing from the sessions before it.
            pairs = zip(shown.actions, earlier.actions, self.opened.renamed(earlier).actions, strict=False)
            if any(played == recorded != today for played, recorded, today in pairs):
                shown = earlier
            session = earlier.session
        return shown

    def watch(self, saved: Callable[[], None]) -> None:
        """Have `saved` called, on another thread, when the environment's files change. It should lead to `reload`."""
        self._files.start(saved)
        self._files.update(self._opened, failed=self.recording is None)

    @property
    def watching(self) -> bool:
        return self._files.started and self._opened is not None

    def show(self, session: str) -> None:
        """Put a stored session on show, such as another branch. The live one stays live, and can be shown again."""
        with self._turn:
            live = self._episode and self._episode.recording
            self.recording = live if live and live.session.id == session else self.store.load(session)
            self.comparison = None

    def show_on_own_target(self, session: str) -> None:
        """As `show`, for a session whose environment may be another than the one that is open."""
        with self._turn:
            self._drop_episode()
            if self._opened is not None:
                self._opened.close()
            self._opened = None
            self.show(session)

    def family(self) -> list[Session]:
        """The sessions in the tree of the one on show, oldest first."""
        return self.store.family(self.shown.session.id)

    def mask(self, masks: Masks) -> Path:
        """Save masks in environment.toml. play.masking.mask_for makes one from a difference."""
        return self.opened.add_masks(masks)

    def close(self) -> None:
        self.cancel()
        self._files.close()
        with self._turn:
            try:
                self._drop_episode()
            finally:
                if self._opened is not None:
                    self._opened.close()
                self.store.close()

    @property
    def _live(self) -> Episode:
        assert self._episode is not None
        return self._episode

    @property
    def _is_free(self) -> bool:
        """Whether the live instance may write where a model's may not."""
        return self._live.driver.unconfined and self.opened.confinement() is not None

    def _begin(self, scenario: str | None, seed: int) -> None:
        self.take(self.opened.begin(scenario, seed, render=True, live=True, by_hand=True))

    def _rewind(self, recording: Recording, step: int | None, confined: bool = False) -> Rewound:
        if self.opened.has_side_effects:
            self.opened.before_replay()
            self._drop_episode()  # A server may accept only one client.
        return rewind(self.opened, recording, step, render=True, confined=confined)

    def _drop_episode(self) -> None:
        episode, self._episode = self._episode, None
        if episode is not None:
            with contextlib.suppress(NeedsPermission):  # Its episode is over, and stands as it was recorded.
                episode.close()

    def _adopt(self, episode: Episode, comparison: Comparison | None = None) -> None:
        self._drop_episode()
        self._episode, self.recording, self.comparison = episode, episode.recording, comparison
        self._played_here.add(episode.recording.session.id)
        self._files.note_touched(episode)
        self._files.update(self._opened)

    def _adopt_branch(self, parent: Recording, rewound: Rewound, origin: str, fork_step: int) -> Comparison:
        episode, session = rewound.episode, parent.session
        with _closed_on_error(episode):
            fork_step = min(fork_step, len(episode.recording.steps) - 1)
            previous = session.previous if episode.earlier else None
            self._adopt(episode.keep(self.store, origin, session.id, fork_step, previous), rewound.comparison)
        return rewound.comparison


@contextlib.contextmanager
def _closed_on_error(episode: Episode) -> Iterator[None]:
    try:
        yield
    except BaseException:
        episode.close()
        raise
