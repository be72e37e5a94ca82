"""A target that is open: its current code, and instances of it on demand."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.documents.config import CONFIG_NAME, read_config
from workbench.drivers.spawner import Spawner
from workbench.drivers.starting import start_worker
from workbench.drivers.worker_driver import Driver, LoadedCode
from workbench.frameworks.registry import framework_of
from workbench.llm.asking import Asker, permission_for
from workbench.model.description import Description, Scenario, Source
from workbench.model.errors import InputError, MissingRequirement
from workbench.model.masks import Masks
from workbench.model.model_calls import Permission
from workbench.model.session import Recording, Session
from workbench.model.step import ModelReply
from workbench.model.target import Confinement, InstanceSetup, Options
from workbench.model.values import Json, brief
from workbench.play.arguments import arguments_today, differing
from workbench.play.authorship import played_by_hand
from workbench.play.episode import Episode, Plan
from workbench.play.renames import renamed_recording
from workbench.store.sessions import Store
from workbench.targets import consent, interpreters, keys, permissions
from workbench.targets.building import Progress
from workbench.targets.resolving import ResolvedTarget, home_config_text, resolve, save_masks
from workbench.targets.workspace import Workspace, bundled_folder


class OpenTarget(contextlib.AbstractContextManager["OpenTarget"]):
    """Creating one starts nothing. Its methods block, and may be called from several threads."""

    def __init__(
        self,
        workspace: Workspace,
        target: str,
        options: Options | None = None,
        *,
        base: Path | None = None,
        exact_args: bool = False,
        store: Store | None = None,
        own_args: tuple[str, ...] | None = None,
        session: Session | None = None,
    ) -> None:
        """Relative paths in the target and options start at `base`, by default the current folder.

        With a `session`, the arguments are those that it has today, under any in the options.
        """
        self.workspace = workspace
        self.store = store or Store(workspace.database)
        self.progress: Progress = lambda message: None
        """Told how the building of an interpreter is going."""
        self.live = False
        """Set this where every episode is played for real, so that its code may call models from loading on."""
        self.loads_by_hand = False
        """Whether a person is to choose the actions, so that the code is loaded and described unconfined."""
        self.given = options or Options()
        """The user's own options, without those of environment.toml."""
        self._resolution = (workspace, target, self.given, base or Path.cwd(), exact_args)
        self._session, self._own_args, self._own_args_are_guess = session, own_args, False
        self.argument_notes: tuple[str, ...] = ()
        """What to tell the user about the session's arguments."""
        self.resolved: ResolvedTarget = self._resolve()
        self._home_args = self.resolved.config.options.args
        self._owns_store = store is None
        self._lock = threading.RLock()
        self._server_turn = threading.RLock()
        self._spawners: dict[int, Spawner] = {}
        self._retired: list[Spawner] = []
        self.loaded: LoadedCode | None = None
        self._spare: tuple[tuple[bool, Confinement | None], Driver] | None = None

    @classmethod
    def for_session(
        cls,
        workspace: Workspace,
        session: Session,
        options: Options | None = None,
        *,
        store: Store | None = None,
    ) -> OpenTarget:
        """The session's target and its own options, with any of the user's on top."""
        if session.origin == "import":
            replays = [each.id for each in store.family(session.id) if each.origin == "replay"] if store else []
            hint = "Replay it on one: workbench sessions import FILE --target TARGET"
            hint = f"Go on from its replay: workbench play --session {replays[-1]}" if replays else hint
            raise InputError(f"Session {session.id} came from a trainer's file, and has no environment.", hint)
        if session.imported:
            its = session.options
            extras = [*filter(None, [its.launch, its.python]), *its.requirements]
            extras += [f"{name}={brief(value)}" for name, value in (its.args | its.headers).items()]
            using = f" using {', '.join(extras)}" if extras else ""
            consent.require(
                f"imported {session.id} {session.target} {session.options}",
                f"Session {session.id} was imported. Going on runs its target, {session.target}{using}.",
                "Add --yes if you trust it.",
                lasting=False,
            )
        merged = (options or Options()).anchored(Path.cwd()).over(replace(session.options, args={}))
        opened = cls(workspace, session.target, merged, base=workspace.root, store=store, session=session)
        if session.imported:
            resolved = opened.resolved
            keys.refuse_imported(resolved.launch, resolved.home, resolved.config.options, options or Options())
        opened.loads_by_hand = played_by_hand(opened.store, session)
        return opened

    def _resolve_saved(self) -> ResolvedTarget:
        """A target that is named by its path or id takes those of its home's arguments that were edited meanwhile."""
        fresh = self._resolve()
        now, inherited = fresh.config.options.args, fresh.configured_args
        edited = {name: now[name] for name in differing(self._home_args, now) if name in now and name not in inherited}
        return self._resolve(edited) if fresh.outside and edited else fresh

    def _resolve(self, edited: dict[str, Json] | None = None) -> ResolvedTarget:
        workspace, target, options, base, exact_args = self._resolution
        options = replace(options, args=options.args | (edited or {}))
        if self._session is None:
            return resolve(workspace, target, options, base, exact_args)
        today = arguments_today(workspace, self._session, options.args)
        # A value that is the file's now follows the file from here on, even if the session did not say so.
        self._session = replace(self._session, own_args=today.own)
        self._own_args, self.argument_notes = today.own, today.notes
        self._own_args_are_guess |= today.is_guess
        return resolve(workspace, target, replace(options, args=today.values), base, exact_args=True)

    @property
    def own_args(self) -> tuple[str, ...]:
        """As `Session.own_args`."""
        if self._own_args is not None:
            return self._own_args
        return tuple(sorted({*self.given.args, *differing(self.resolved.options.args, self.resolved.configured_args)}))

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        for spawner in (*self._spawners.values(), *self._retired):
            spawner.close()
        if self._owns_store:
            self.store.close()

    @property
    def masks(self) -> Masks:
        return self.resolved.config.masks

    @property
    def renamed_names(self) -> dict[str, str]:
        return self.resolved.config.renamed

    def renamed(self, recording: Recording) -> Recording:
        """The recording with today's names in its actions. Whatever plays a stored session again starts here."""
        return renamed_recording(recording, self.renamed_names, self.description) if self.renamed_names else recording

    def rename_advice(self, entries: Sequence[str]) -> tuple[str, ...]:
        """Lines that propose these entries for `[renamed]`."""
        if not entries:
            return ()
        place = self.workspace.shorten(self.resolved.home / CONFIG_NAME)
        if home_config_text(self.workspace, self.resolved):
            place += " (promoting a session creates it)"
        return f"If that is a rename, add this under [renamed] in {place}:", *(f"  {each}" for each in entries)

    @property
    def has_side_effects(self) -> bool:
        return self._spawner().has_side_effects

    @property
    def acts_on_host(self) -> bool:
        """Whether its tools can do harm that confining their writes does not stop, such as over the network."""
        resolved = self.resolved
        acts = resolved.config.acts_on_host or framework_of(resolved.launch.scheme).acts_on_host
        return acts and not resolved.options.sandbox

    def confinement(self, by_hand: bool = False) -> Confinement | None:
        """None also where there is nothing to confine: in a sandbox or container, or in a server that is not ours."""
        resolved = self.resolved
        is_enclosed = resolved.options.sandbox or framework_of(resolved.launch.scheme).in_container
        if by_hand or is_enclosed or resolved.launch.scheme == "url":
            return None
        confinement = permissions.confinement_of(resolved.launch)
        is_harmless = Path(resolved.launch.root).parent == bundled_folder() and not self.acts_on_host
        return replace(confinement, required=False) if is_harmless else confinement

    def turn(self) -> contextlib.AbstractContextManager[object]:
        """Hold this around a job's episode. A server may have one world or one client, so its jobs take turns."""
        return self._server_turn if self.has_side_effects else contextlib.nullcontext()

    def before_replay(self) -> None:
        """Call this before playing anything that the user did not just type."""
        if self.has_side_effects:
            address = self.resolved.launch.servers
            message = f"This sends recorded or generated actions to {address}, which may act on them again."
            consent.require_for_servers(address, message)

    @property
    def description(self) -> Description:
        return self.load().description

    def warm_up(self) -> None:
        """Start loading the framework in the background, unless something has to be built or fetched first."""
        if not self.resolved.options.requirements and self.resolved.launch.scheme != "hf":
            self._spawner()

    def load(self, render: bool = False, model_calls: Permission | None = None, by_hand: bool = False) -> LoadedCode:
        """The code in use, read from disk the first time. The arguments are as for the first episode."""
        with self._lock:
            try:
                return self.loaded or self._load_from_disk(self._spawner(), render, model_calls, by_hand)
            except MissingRequirement as missing:
                interpreters.mend(self.resolved, missing, self.progress)
            self._spawners.pop(0).close()
            return self.load(render, model_calls, by_hand)

    def reload(self, render: bool = False) -> bool:
        """Read code, data and environment.toml again. True if anything differs. On an error the old code stays."""
        with self._lock:
            if self.loaded is None:
                self._retired += self._spawners.values()
                self._spawners, self.resolved = {}, self._resolve_saved()
                return bool(self.load(render))
            before, fresh = self._in_use(), self._resolve_saved()
            if fresh.home != self.resolved.home:
                self._check_home()
            if fresh.launch.scheme == "hf":  # A pinned commit does not change.
                return False
            if (fresh.launch, fresh.options) == (self.resolved.launch, self.resolved.options):
                self._load_from_disk(self._spawner(), render)
            else:
                spawner = self._start(fresh, 0)
                self._retired.append(spawner)
                self._load_from_disk(spawner, render)
                self._retired += self._spawners.values()
                self._spawners = {0: spawner}
            self.resolved = fresh
            return self._in_use() != before

    def _in_use(self) -> tuple[object, ...]:
        """All that a reload can change. The `target` that a first promotion writes changes nothing."""
        resolved = self.resolved
        return self.loaded, resolved.launch, resolved.options, replace(resolved.config, target=None)

    def _check_home(self) -> None:
        """Resolving passes over a faulty environment.toml, which would silently part the target from its tasks."""
        home = self.resolved.home
        if (home / CONFIG_NAME).is_file() and read_config(home).target is None:
            raise InputError(
                f"{self.workspace.shorten(home / CONFIG_NAME)} does not say which environment it is for.",
                f'Begin it with target = "…", giving {self.resolved.target} as seen from that folder.',
            )

    def with_sources(self, sources: dict[str, str]) -> OpenTarget:
        """A view whose instances run this text for those paths. It shares the warm worker, so do not close it."""
        with self._lock:
            loaded_code = self.load()
            view = copy.copy(self)
        view.loaded, view._spare = replace(loaded_code, sources=loaded_code.sources | sources), None
        return view

    def _load_from_disk(
        self, spawner: Spawner, render: bool, model_calls: Permission | None = None, by_hand: bool = False
    ) -> LoadedCode:
        model_calls = model_calls or permission_for(self.live)
        confinement = self.confinement(by_hand or self.loads_by_hand)
        spawner.drop_templates()
        driver = spawner.spawn(InstanceSetup(render=render, model_calls=model_calls, confinement=confinement))
        try:
            self.loaded = driver.describe()
        except BaseException:
            driver.close()
            raise
        # Describing leaves an instance pristine, so the next episode can have it.
        stale, self._spare = self._spare, ((render, confinement), driver)
        if stale:
            stale[1].close()
        return self.loaded

    def _start(self, resolved: ResolvedTarget, hash_seed: int) -> Spawner:
        return start_worker(resolved, hash_seed, lambda message: self.progress(message))

    def _spawner(self, hash_seed: int = 0) -> Spawner:
        with self._lock:
            if self.resolved.launch.scheme == "hf":
                from workbench.targets.hub import fetch

                self.resolved = fetch(self.workspace, self.resolved, self.progress)
                self._resolution = (self.workspace, self.resolved.target, *self._resolution[2:])
            if hash_seed not in self._spawners:
                self._spawners[hash_seed] = self._start(self.resolved, hash_seed)
            return self._spawners[hash_seed]

    def instance(
        self,
        render: bool = False,
        capture: bool = True,
        hash_seed: int = 0,
        traced_file: str | None = None,
        model_calls: Permission | None = None,
        by_hand: bool = False,
    ) -> tuple[Driver, Description]:
        """A pristine instance of the code in use, with that code's description."""
        model_calls = model_calls or permission_for(self.live)
        with self._lock:
            loaded_code, confinement = self.load(render, model_calls, by_hand), self.confinement(by_hand)
            is_usual = capture and hash_seed == 0 and not traced_file
            if self._spare and self._spare[0] == (render, confinement) and is_usual:
                driver, self._spare = self._spare[1], None
                if driver.alive and model_calls in ("none", driver.asker.permission):
                    return driver, loaded_code.description
                driver.close()
            spawner = self._spawner(hash_seed)
        launch = self.resolved.launch
        may_fork = not (traced_file or launch.servers or framework_of(launch.scheme).in_container)
        setup = InstanceSetup(loaded_code.sources, render, capture, traced_file, model_calls, confinement, may_fork)
        return spawner.spawn(setup), loaded_code.description

    def begin(
        self,
        scenario: str | None = None,
        seed: int = 0,
        *,
        earlier: Sequence[Plan] = (),
        render: bool = False,
        capture: bool = True,
        hash_seed: int = 0,
        traced_file: str | None = None,
        replies: Callable[[], Iterable[ModelReply]] = tuple,
        ask_judges: bool = False,
        live: bool = False,
        by_hand: bool = False,
    ) -> Episode:
        """An episode at step 0 on a pristine instance, after playing the earlier ones on it. Nothing is stored.

        `replies` gives the stored replies for its judges. With `ask_judges`, the model is called where none fits.
        That also lets the environment's own code call models, as does `live`, for an episode that is played for real.
        Its writes stay in its own folder, unless `by_hand` says that a person chooses, or chose, all its actions.
        """
        if earlier:
            self.before_replay()
        model_calls = permission_for(live or self.live, ask_judges)
        driver, description = self.instance(render, capture, hash_seed, traced_file, model_calls, by_hand)
        driver.redactor.use_masks(self.masks)
        heading = Session(
            id="",
            target=self.resolved.target,
            options=self.resolved.options,
            hash_seed=hash_seed,
            fingerprint=description.fingerprint,
            own_args=None if self._own_args_are_guess else self.own_args,
        )
        try:
            plans = [*earlier, Plan(scenario, seed)]
            askers = [Asker(plan.replies.__iter__, self.masks, permission=model_calls) for plan in earlier]
            askers.append(Asker(replies, self.masks, ask_judges, model_calls))
            episode = Episode(driver, description, heading, plans[0].scenario, plans[0].seed, askers[0])
            for played, following, asker in zip(plans, plans[1:], askers[1:], strict=False):
                episode.play_again(played, self.masks)
                episode = episode.reset(following.scenario, following.seed, asker)
        except BaseException:
            driver.close()
            raise
        return episode

    def scenarios(self, query: str = "", offset: int = 0, limit: int = 200) -> list[Scenario]:
        """A page of the scenarios whose id or prompt holds the query."""
        description = self.description
        if not query and (
            offset + limit <= len(description.scenarios) or description.scenario_count == len(description.scenarios)
        ):
            return list(description.scenarios[offset : offset + limit])
        driver, _ = self.instance(capture=False, by_hand=self.loads_by_hand)
        try:
            return driver.scenarios(query, offset, limit)
        finally:
            driver.close()

    def add_masks(self, masks: Masks) -> Path:
        """Save them in environment.toml, whose path is returned, and use them from now on."""
        with self._lock:
            path = save_masks(self.workspace, self.resolved, masks)
            self.resolved = replace(self.resolved, config=self._resolve().config)
        return path

    def path_of(self, source: Source) -> Path:
        return Path(self.resolved.launch.root, source.file)
