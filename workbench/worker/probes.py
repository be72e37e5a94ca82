"""Breaches of the contract that ordinary play cannot show. A probe spoils its instance, which must be a scratch one."""

from __future__ import annotations

import contextlib
import dis
import inspect
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from workbench.model.action import Action
from workbench.model.diff import diff
from workbench.model.failure import describe_failure, is_user_code, is_workbench_code
from workbench.model.pointer import within
from workbench.model.values import Json
from workbench.worker.host import Host

_SEEDS = 24
_SHIFTS = 12
_SECONDS = 2.0
_GYMNASIUM = "gymnasium.utils.seeding"


def run_probe(host: Host, state: Callable[[], Json], name: str, arguments: dict[str, Any]) -> Json:
    if name == "caught":
        return _caught(host, Action.from_json(arguments["action"]))
    if name == "seeds":
        actions = list(map(Action.from_json, arguments["actions"]))
        with contextlib.suppress(TimeoutError):
            _check_seeds(host, state, arguments["scenario"], arguments["seed"], actions)
        return {"breaches": [each for each in host.contract.taken() if each.rule == "seed_ignored"], "episodes": []}
    episodes = [[action.to_json() for action in actions] for actions in host.check_contract(arguments["seed"])]
    return {"breaches": host.contract.taken(), "episodes": episodes}


def _caught(host: Host, action: Action) -> Json:
    """The last exception of the step that reached the author's code, unless that code raised it on purpose."""
    seen: list[BaseException] = []
    meant: list[BaseException] = []

    def in_frame(frame: FrameType, event: str, detail: Any) -> Any:
        if event == "exception" and not isinstance(error := detail[1], (StopIteration, StopAsyncIteration)):
            is_raise = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
            (meant if is_raise and not isinstance(error, (NotImplementedError, OSError)) else seen).append(error)
        return in_frame

    def on_call(frame: FrameType, event: str, detail: Any) -> Any:
        return in_frame if is_user_code(frame.f_code.co_filename) else None

    threading.settrace(on_call)
    sys.settrace(on_call)
    try:
        host.step(action)
    finally:
        sys.settrace(None)
        threading.settrace(None)
    unplanned = [each for each in seen if isinstance(each, Exception) and not any(each is other for other in meant)]
    return describe_failure(unplanned[-1]) if unplanned else None


class _Seeding:
    """Notes the seeds that generators are given, and can put other seeds in place of some."""

    def __init__(self) -> None:
        self.given: dict[int | str, str] = {}
        """Each seed, and the module that gave it."""
        self.fixed: set[int | str] = set()
        self.shift = 0

    def _passed(self, seed: Any) -> Any:
        caller: FrameType | None = sys._getframe(2)
        while caller and caller.f_globals.get("__name__") == "random":
            caller = caller.f_back
        if type(seed) not in (int, str) or caller is None or is_workbench_code(caller.f_code.co_filename):
            return seed
        self.given[seed] = caller.f_globals.get("__name__", "")
        if self.shift and seed in self.fixed:
            return seed + type(seed)(self.shift)
        return seed

    def _through(self, function: Any, position: int) -> Any:
        def seeded(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position:
                args = (*args[:position], self._passed(args[position]), *args[position + 1 :])
            elif "seed" in kwargs:
                kwargs["seed"] = self._passed(kwargs["seed"])
            return function(*args, **kwargs)

        return seeded

    @contextlib.contextmanager
    def watching(self, host: Host) -> Iterator[None]:
        from unittest.mock import patch

        numpy = sys.modules.get("numpy.random")
        seeders = [
            random.seed,
            *((numpy.seed, numpy.default_rng, numpy.SeedSequence, numpy.RandomState) if numpy else ()),
        ]
        with contextlib.ExitStack() as stack:
            stack.enter_context(patch.object(random.Random, "seed", self._through(random.Random.seed, 1)))
            for module in filter(None, (random, numpy, *host.modules())):
                for name, value in list(vars(module).items()):
                    if any(value is each for each in seeders):
                        stack.enter_context(patch.object(module, name, self._through(value, 0)))
            yield


def _check_seeds(host: Host, state: Callable[[], Json], scenario: str | None, seed: int, actions: list[Action]) -> None:
    """A seed that changes nothing is a fault only where something is random: a generator whose own seed matters."""
    reset = getattr(host.subject, "reset", None)
    if scenario is not None and not (callable(reset) and "seed" in inspect.signature(reset).parameters):
        return  # The scenarios may be all the variety that is meant.
    seeding, deadline = _Seeding(), time.process_time() + _SECONDS

    def play(seed: int, shift: int = 0) -> Json:
        if time.process_time() > deadline:
            raise TimeoutError
        seeding.given, seeding.shift, steps = {}, shift, []
        with contextlib.suppress(Exception), seeding.watching(host):  # An action may be illegal on another seed.
            steps.append(host.reset(scenario, seed))
            for action in actions:
                if not steps[-1].ended:
                    steps.append(host.step(action))
        return {"seen": [[step.observation, step.reward, step.ended] for step in steps], "state": state()}

    def changed(other: Json) -> set[str]:
        changes = (each for each in diff(first, other) if not (isinstance(each.after, dict) and "$rng" in each.after))
        paths = ("/seen" if within(each.path, "/seen") else each.path for each in changes)
        return {path for path in paths if "seed" not in path}

    first = play(seed)
    given = seeding.given
    if not given:
        return
    by_seed = changed(play(seed + 1))
    seeding.fixed = given.keys() & seeding.given.keys()
    if not seeding.fixed or "/seen" in by_seed:
        return
    volatile = changed(play(seed))
    drawn = set().union(*(changed(play(seed, shift)) for shift in range(1, _SHIFTS))) - volatile
    if not drawn or any(drawn & changed(play(seed + offset)) for offset in range(1, _SEEDS)):
        return
    what = "the episode" if "/seen" in drawn else min(drawn).removeprefix("/state")
    message = (
        f"The seed has no effect: {what} is drawn at random, but from a generator that is always seeded with"
        f" {min(seeding.fixed, key=str)!r}. It was the same on {_SEEDS} seeds, so training sees one episode."
    )
    # Gymnasium's own generator must follow the seed. Any other may be meant to make a fixed world.
    host.contract.report("seed_ignored", message, given.keys() == seeding.fixed and _GYMNASIUM in given.values())
