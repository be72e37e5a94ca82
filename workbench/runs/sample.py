"""The rollouts of one run that the notes look at, and what is usual among them."""

from __future__ import annotations

import contextlib
import functools
import json
import sqlite3
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.store.keys import Sql
from workbench.store.queries import run
from workbench.store.rows import PATH_SEPARATOR
from workbench.store.sessions import Store

_TEXT_KEPT = 4000
_GROUP = "coalesce(train_step || ' ' || coalesce(\"group\", scenario), number)"


@dataclass(frozen=True, eq=False)
class Rollout:
    id: str
    scenario: str | None
    train_step: int | None
    reward: float
    terms: dict[str, float | None]
    path: tuple[str, ...]
    calls: Counter[str]
    text: str
    """What the agent wrote, in replies and in arguments. Of a long text, only the two ends."""
    length: int
    last_reply: str
    last_call: str
    last_result: str
    """The start of what its last call was answered, and of the error if there was one."""


def load(store: Store, where: Sql, most: int) -> list[Rollout]:
    """About so many graded rollouts at most, in whole groups from all over the run."""
    groups: defaultdict[object, list[int]] = defaultdict(list)
    sql = Sql.of(f"SELECT number, {_GROUP} FROM sessions WHERE {{}} AND outcome = 'graded'", where)
    for number, group in run(store, sql):
        groups[group].append(number)
    total, chosen, passed = sum(map(len, groups.values())), list[int](), 0
    for numbers in groups.values():
        passed += len(numbers)
        if len(chosen) < passed * most / total:
            chosen += numbers[: most // 10] if total > most else numbers
    sql_text = """
        SELECT id, scenario, train_step, reward, terms, path, (
            SELECT '[' || group_concat(action) || ']' FROM (SELECT action FROM steps WHERE session = id ORDER BY step)
        ), (
            SELECT iif(error IS NULL, '', 'error ') || substr(coalesce(observation, ''), 1, 300) FROM steps
            WHERE session = id AND coalesce(json_type(action, '$.tool'), json_type(action, '$.calls')) NOT NULL
            ORDER BY step DESC LIMIT 1
        ) FROM sessions WHERE number IN (SELECT value FROM json_each(?)) AND path NOT NULL AND reward NOT NULL"""
    rollouts = []
    for row in store.query(sql_text, [json.dumps(chosen)]):
        with contextlib.suppress(InputError, ValueError):  # A damaged one is not counted among those read.
            rollouts.append(_rollout(row))
    return rollouts


def _rollout(row: sqlite3.Row) -> Rollout:
    name, scenario, step, reward, terms, path, actions, result = row
    turns = list(map(Action.from_json, json.loads(actions or "[]")))
    replies = [turn.say for turn in turns if turn.say]
    calls = [f"{call.tool} {call.raw or _values(call.args)}" for turn in turns for call in turn.calls]
    text = "\n".join([*replies, *(call.partition(" ")[2] for call in calls)])
    kept = text if len(text) <= 2 * _TEXT_KEPT else f"{text[:_TEXT_KEPT]}\n{text[-_TEXT_KEPT:]}"
    tools = tuple(filter(None, path.split(PATH_SEPARATOR)))
    reply, call = (each[-1][-_TEXT_KEPT:].strip() if each else "" for each in (replies, calls))
    scores, counts = json.loads(terms), Counter(tools)
    return Rollout(name, scenario, step, reward, scores, tools, counts, kept, len(text), reply, call, result or "")


def _values(arguments: dict[str, object]) -> str:
    return " ".join(
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in arguments.values()
    )


def grouped(rollouts: Iterable[Rollout], key: Callable[[Rollout], Hashable]) -> dict[Hashable, list[Rollout]]:
    groups: defaultdict[Hashable, list[Rollout]] = defaultdict(list)
    for rollout in rollouts:
        groups[key(rollout)].append(rollout)
    return dict(groups)


class Sample:
    def __init__(self, rollouts: list[Rollout]) -> None:
        self.rollouts = rollouts
        rewards = sorted(each.reward for each in rollouts)
        low, usual_best = rewards[len(rewards) // 20], rewards[len(rewards) * 92 // 100]
        # Not the highest, which may be a cheat's. But where few succeed, the highest is all that there is.
        best = usual_best if usual_best > low else rewards[-1]
        self.scale = (best - low) or (best - rewards[0]) or abs(best) or 1.0
        """The distance between a poor reward and a full one."""
        self.full = best - 0.15 * self.scale
        self.paid = [each for each in rollouts if self.is_paid(each)]
        self.by_scenario = grouped(rollouts, lambda each: each.scenario)
        self.steps = sorted({each.train_step for each in rollouts if each.train_step is not None})

    def is_paid(self, rollout: Rollout) -> bool:
        """Whether it earned in full, or nearly."""
        return rollout.reward >= self.full

    @functools.cached_property
    def advantage(self) -> dict[Rollout, float]:
        """Its reward above what is usual at its stage of training and on its scenario, in standard deviations."""
        left = self.residuals(lambda each: each.reward)
        spread = statistics.pstdev(left.values()) or 1.0
        return {each: value / spread for each, value in left.items()}

    @functools.cached_property
    def lateness(self) -> dict[Rollout, float]:
        """How late in training it came, in standard deviations, among those that were paid alike.

        Whatever goes with success becomes more common as the agent learns, and that is not spreading.
        """
        found = dict.fromkeys(self.rollouts, 0.0)
        for alike in grouped((each for each in self.rollouts if each.train_step is not None), self.is_paid).values():
            stages = [self.stage(each) for each in alike]
            mean, spread = statistics.fmean(stages), statistics.pstdev(stages) or 1.0
            found |= {each: (stage - mean) / spread for each, stage in zip(alike, stages, strict=True)}
        return found

    @functools.cached_property
    def _stages(self) -> dict[int | None, float]:
        return {step: (at + 0.5) / len(self.steps) for at, step in enumerate(self.steps)}

    def stage(self, rollout: Rollout) -> float:
        """From 0 at the start of training to 1 at its end."""
        return self._stages.get(rollout.train_step, 0.5)

    def residuals(self, value: Callable[[Rollout], float]) -> dict[Rollout, float]:
        left = {each: value(each) for each in self.rollouts}
        for groups in (grouped(self.rollouts, lambda each: int(self.stage(each) * 5)), self.by_scenario):
            for alike in groups.values():
                # Among a few, most of the mean is the rollout itself.
                mean = statistics.fmean(left[each] for each in alike) if len(alike) >= 4 else 0.0
                left |= {each: left[each] - mean for each in alike}
        return left

    def reach(self, chosen: Sequence[Rollout]) -> float:
        """How many scenarios they are on, as a share of how many as many rollouts drawn by chance would be on."""
        share = len(chosen) / len(self.rollouts)
        expected = sum(count * (1 - (1 - share) ** size) for size, count in self._scenario_sizes.items())
        return min(1.0, len({each.scenario for each in chosen}) / expected)

    @functools.cached_property
    def _scenario_sizes(self) -> Counter[int]:
        return Counter(map(len, self.by_scenario.values()))

    def peers(self, chosen: Sequence[Rollout]) -> list[Rollout]:
        """The others that earned in full: on the same scenarios, if there are enough of those."""
        own, scenarios = set(chosen), {each.scenario for each in chosen}
        others = [each for each in self.paid if each not in own]
        near = [each for each in others if each.scenario in scenarios]
        is_enough = len(near) >= 10 or sum(len(self.by_scenario[each]) for each in scenarios) >= 3 * len(chosen)
        return near if is_enough else others
