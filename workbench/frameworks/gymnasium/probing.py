"""The rules of Gymnasium's checker that need calls which play never makes, such as a reset without a seed."""

from __future__ import annotations

import contextlib
import copy
import inspect
import re
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium.utils import env_checker, passive_env_checker

from workbench.frameworks.shared.returned import check_reset_takes, check_result
from workbench.worker.contract import Contract, contents_of

_SEEDS = 200
_UNSEEDED = 24
_SECONDS = 0.25
_COLOURS = re.compile(r"\x1b\[\d*m|WARN: ")


class Prober:
    def __init__(self, contract: Contract, env: Any, make: Callable[..., Any], seed: int) -> None:
        """`make` builds another such environment, with more arguments."""
        self._contract, self._env, self._make, self._seed = contract, env, make, seed
        self._promises = env.spec is not None and not env.spec.nondeterministic
        self._may_vary = env.spec is not None and env.spec.nondeterministic

    def run(self) -> None:
        probes = (self._spaces, self._signature, self._resets, self._first_step, self._sharing, self._rendering)
        for probe in (*probes, self._closing):
            with contextlib.suppress(Exception):  # A crash on valid use is for play to report, with its session.
                probe()

    @contextlib.contextmanager
    def _by_gymnasium(self, rule: str, certain: bool = True, heeded: str = "(?!)") -> Iterator[None]:
        """Report what Gymnasium's own check asserts, and those of its warnings that match `heeded`."""
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                yield
            except AssertionError as error:
                if traceback.extract_tb(error.__traceback__)[-1].filename in (
                    env_checker.__file__,
                    passive_env_checker.__file__,
                ):
                    self._contract.report(rule, f"Gymnasium's checker says: {error}", certain)
        for text in (_COLOURS.sub("", str(each.message)) for each in warned):
            if re.search(heeded, text):
                self._contract.report(rule, f"Gymnasium's checker warns: {text.rstrip('.')}.", certain=False)

    def _spaces(self) -> None:
        with self._by_gymnasium("space"):
            try:
                passive_env_checker.check_action_space(self._env.action_space)
                passive_env_checker.check_observation_space(self._env.observation_space)
            except TypeError as error:
                self._contract.report("space", f"Gymnasium's checker says: {error}")

    def _signature(self) -> None:
        reset = self._env.unwrapped.reset
        seed = inspect.signature(reset).parameters.get("seed")
        if seed is not None and seed.default is not None:
            has = "has no default" if seed.default is seed.empty else f"defaults to {seed.default!r}"
            message = f"The `seed` of reset() {has}. Trainers pass a seed once, and then expect None to vary episodes."
            self._contract.report("unseeded_resets_repeat", message, certain=False)
        if check_reset_takes(self._contract, reset, "options"):
            self._env.reset(seed=self._seed)
            try:
                self._env.reset(seed=self._seed, options={})
            except Exception as error:
                self._contract.report("reset_without_options", f"reset(options={{}}) fails: {error!r:.200}.", False)

    def _start(self, seed: int | None) -> Any:
        result = self._env.reset(seed=seed)
        check_result(self._contract, self._env.observation_space, result, is_reset=True)
        return contents_of(result[0])

    def _opening(self, seed: int | None) -> Any:
        """The first observations, since the reset alone may show nothing of what was drawn."""
        seen, space = [self._start(seed)], copy.deepcopy(self._env.action_space)
        space.seed(self._seed)
        with contextlib.suppress(Exception):  # The move may be illegal.
            for _ in range(4):
                observation, reward, terminated, truncated, _ = self._env.step(space.sample())
                seen.append((contents_of(observation), repr(reward)))
                if terminated or truncated:
                    break
        return repr(seen)

    def _resets(self) -> None:
        """Trainers seed the first reset and no other."""
        seed, deadline = self._seed, time.process_time() + _SECONDS

        def in_time(numbers: range) -> Iterator[int]:
            return (number for number in numbers if number < 3 or time.process_time() < deadline)

        seeded = [self._opening(seed + offset) for offset in in_time(range(_UNSEEDED))]
        first = [self._opening(seed), *(self._opening(None) for _ in seeded)]
        again = [self._opening(seed), *(self._opening(None) for _ in seeded)]
        # Where even the seeded episodes differ, the reset checks say why.
        varies = first != again and not self._may_vary
        if varies and seeded == [self._opening(seed + offset) for offset in range(len(seeded))]:
            message = (
                f"After reset(seed={seed}), the episodes that reset() starts without a seed differ from run to"
                " run, so a seeded training run cannot be repeated. Keep the generator when `seed` is None."
            )
            self._contract.report("unseeded_resets_vary", message, self._promises)
        commonest = max(map(seeded.count, seeded)) / len(seeded)
        if len(set(first[1:])) == 1 and commonest ** (len(seeded) - 1) < 1e-4:
            message = (
                f"Seeds change the episode, but {len(seeded)} resets without a seed all start the same one. Trainers"
                " seed only the first reset, so they would see one episode."
            )
            self._contract.report("unseeded_resets_repeat", message, certain=False)
        for offset in in_time(range(_SEEDS)):
            self._start(seed + offset)

    def _first_step(self) -> None:
        env, action = self._env.unwrapped, self._env.unwrapped.action_space
        action.seed(self._seed)
        move, results = action.sample(), []
        for _ in range(2):
            env.reset(seed=self._seed)
            results.append(copy.deepcopy(env.step(copy.deepcopy(move))))
        (*first, info), (*second, other) = results
        if contents_of(first) == contents_of(second) and not self._may_vary:
            differing = [key for key in info if contents_of(info[key]) != contents_of(other.get(key))]
            if keys := [key for key in differing if not re.search("time|elapsed|duration|episode|id$", str(key))]:
                message = f"The same seed and action give another info[{keys[0]!r}] after the next reset."
                self._contract.report("info_varies", message, certain=False)
        if first[3] and not first[2]:
            self._contract.report("truncated_at_once", "The episode is truncated after one step.", certain=False)

    def _sharing(self) -> None:
        """An object that is shared but never changed does harm only once a wrapper or a trainer writes to it."""
        with self._by_gymnasium("observation_aliased", certain=False):
            # Gymnasium has this check from 1.4 on.
            getattr(env_checker, "check_returned_data_not_reused", lambda env: None)(self._env)

    def _rendering(self) -> None:
        for mode in self._env.metadata.get("render_modes") or ():
            if mode in ("ansi", "rgb_array"):  # The others may open a window.
                with contextlib.suppress(Exception), contextlib.closing(self._make(render_mode=mode)) as env:
                    env.reset(seed=self._seed)
                    with self._by_gymnasium("render", certain=False, heeded="rendering should"):
                        passive_env_checker.env_render_passive_checker(env.unwrapped)

    def _closing(self) -> None:
        self._env.close()
        try:
            self._env.close()
        except Exception as error:
            self._contract.report("close_twice", f"A second close() must be allowed, but fails: {error!r:.200}.", False)
