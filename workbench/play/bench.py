"""A target that is open: its current code, and instances of it on demand."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from workbench.drivers import consent, interpreters
from workbench.drivers.asking import Asker
from workbench.drivers.building import Progress
from workbench.drivers.contract import Blueprint, Driver, Spawner
from workbench.drivers.starting import start_worker
from workbench.drivers.targets import ResolvedTarget, resolve, save_masks
from workbench.drivers.workspace import Workspace
from workbench.model.description import Description, Scenario, Source
from workbench.model.errors import InputError, MissingRequirement
from workbench.model.masks import Masks
from workbench.model.session import Session
from workbench.model.step import ModelReply
from workbench.model.target import InstanceSetup, Options
from workbench.model.values import brief
from workbench.play.episode import Episode, Plan
from workbench.store.sessions import Store


class Bench:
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
    ) -> None:
        """Relative paths in the target and options start at `base`, by default the current folder."""
        self.workspace = workspace
        self.store = store or Store(workspace.database)
        self.progress: Progress = lambda message: None
        """Told how the building of an interpreter is going."""
        self.given = options or Options()
        """The user's own options, without those of environment.toml."""
        self._resolution = (workspace, target, self.given, base or Path.cwd(), exact_args)
        self.resolved: ResolvedTarget = resolve(*self._resolution)
        self._owns_store = store is None
        self._lock = threading.RLock()
        self._server_turn = threading.RLock()
        self._spawners: dict[int, Spawner] = {}
        self._retired: list[Spawner] = []
        self.loaded: Blueprint | None = None
        self._spare: tuple[bool, Driver] | None = None

    @classmethod
    def for_session(
        cls,
        workspace: Workspace,
        session: Session,
        options: Options | None = None,
        *,
        store: Store | None = None,
    ) -> Bench:
        """The target as that session had it, with any of the user's options on top."""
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
        merged = (options or Options()).anchored(Path.cwd()).over(session.options)
        return cls(workspace, session.target, merged, base=workspace.root, exact_args=True, store=store)

    def __enter__(self) -> Self:
        return self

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
    def has_side_effects(self) -> bool:
        return self._spawner().has_side_effects

    @property
    def acts_on_host(self) -> bool:
        """Whether its tools run code or change things on this machine, so that it matters who chose the actions."""
        resolved = self.resolved
        return not resolved.options.sandbox and (resolved.config.acts_on_host or resolved.launch.scheme == "mcp")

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

    def load(self, render: bool = False) -> Blueprint:
        """The code in use, read from disk the first time. `render` is a hint about the first episode."""
        with self._lock:
            try:
                return self.loaded or self._load_from_disk(self._spawner(), render)
            except MissingRequirement as missing:
                interpreters.mend(self.resolved, missing, self.progress)
            self._spawners.pop(0).close()
            return self.load(render)

    def reload(self, render: bool = False) -> bool:
        """Read code, data and environment.toml again. True if anything differs. On an error the old code stays."""
        with self._lock:
            if self.loaded is None:
                self._retired += self._spawners.values()
                self._spawners, self.resolved = {}, resolve(*self._resolution)
                return bool(self.load(render))
            before, fresh = (self.loaded, self.resolved.launch, self.resolved.options), resolve(*self._resolution)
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
            return (self.loaded, fresh.launch, fresh.options) != before

    def with_sources(self, sources: dict[str, str]) -> Bench:
        """A view whose instances run this text for those paths. It shares the warm worker, so do not close it."""
        with self._lock:
            blueprint = self.load()
            view = copy.copy(self)
        view.loaded, view._spare = replace(blueprint, sources=blueprint.sources | sources), None
        return view

    def _load_from_disk(self, spawner: Spawner, render: bool) -> Blueprint:
        driver = spawner.spawn(InstanceSetup(render=render))
        try:
            self.loaded = driver.describe()
        except BaseException:
            driver.close()
            raise
        # Describing leaves an instance pristine, so the next episode can have it.
        stale, self._spare = self._spare, (render, driver)
        if stale:
            stale[1].close()
        return self.loaded

    def _start(self, resolved: ResolvedTarget, hash_seed: int) -> Spawner:
        return start_worker(resolved, hash_seed, self.progress)

    def _spawner(self, hash_seed: int = 0) -> Spawner:
        with self._lock:
            if self.resolved.launch.scheme == "hf":
                from workbench.drivers.hub import fetch

                self.resolved = fetch(self.workspace, self.resolved, self.progress)
                self._resolution = (self.workspace, self.resolved.target, *self._resolution[2:])
            if hash_seed not in self._spawners:
                self._spawners[hash_seed] = self._start(self.resolved, hash_seed)
            return self._spawners[hash_seed]

    def instance(
        self, render: bool = False, capture: bool = True, hash_seed: int = 0, traced_file: str | None = None
    ) -> tuple[Driver, Description]:
        """A pristine instance of the code in use, with that code's description."""
        with self._lock:
            blueprint = self.load(render)
            if self._spare and self._spare[0] == render and capture and hash_seed == 0 and not traced_file:
                driver, self._spare = self._spare[1], None
                if driver.alive:
                    return driver, blueprint.description
            spawner = self._spawner(hash_seed)
        return spawner.spawn(InstanceSetup(blueprint.sources, render, capture, traced_file)), blueprint.description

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
    ) -> Episode:
        """An episode at step 0 on a pristine instance, after playing the earlier ones on it. Nothing is stored.

        `replies` gives the stored replies for its judges. With `ask_judges`, the model is called where none fits.
        """
        if earlier:
            self.before_replay()
        driver, description = self.instance(render, capture, hash_seed, traced_file)
        heading = Session(
            id="",
            target=self.resolved.target,
            options=self.resolved.options,
            hash_seed=hash_seed,
            fingerprint=description.fingerprint,
        )
        try:
            plans = [*earlier, Plan(scenario, seed)]
            askers = [Asker(plan.replies.__iter__, self.masks) for plan in earlier]
            askers.append(Asker(replies, self.masks, ask_judges))
            episode = Episode(driver, description, heading, plans[0].scenario, plans[0].seed, askers[0])
            for played, following, asker in zip(plans, plans[1:], askers[1:], strict=False):
                episode.play(played.actions)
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
        driver, _ = self.instance(capture=False)
        try:
            return driver.scenarios(query, offset, limit)
        finally:
            driver.close()

    def add_masks(self, masks: Masks) -> Path:
        """Save them in environment.toml, whose path is returned, and use them from now on."""
        with self._lock:
            path = save_masks(self.workspace, self.resolved, masks)
            self.resolved = replace(self.resolved, config=resolve(*self._resolution).config)
        return path

    def path_of(self, source: Source) -> Path:
        return Path(self.resolved.launch.root, source.file)
