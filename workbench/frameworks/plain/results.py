"""Reading what `reset` and `step` return. It takes JSON values, so that it serves a class and a server alike."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.frameworks.plain.rewards import REWARD, Ambiguous, terms_of, total_of
from workbench.frameworks.plain.roles import roles_of
from workbench.frameworks.shared.text_turns import crashed_term
from workbench.model.description import Source
from workbench.model.step import Step, StepError, Term
from workbench.worker.host import observed

_OBSERVATION = ("observation", "obs", "observations", "next_observation", "next_obs")
_STATE = ("state", "next_state")
_DONE = ("done", "terminated", "is_done", "terminal", "is_terminal", "episode_done")
_INFO = ("info", "metadata")
_NOT_SEEN = frozenset((REWARD, "truncated", *_DONE))
_LIKE_A_REWARD = ("step_reward", "last_reward", "reward_value", "rewards", "score", "total_reward")


@dataclass(frozen=True)
class Piece:
    value: Any
    place: str
    """Where it was, as in `step()[1]`."""

    def get(self, *names: str) -> Piece | None:
        """The first of those fields that the value has."""
        name = next((name for name in names if name in self.value), None) if isinstance(self.value, dict) else None
        return None if name is None else Piece(self.value[name], f"{self.place}.{name}")


@dataclass(frozen=True)
class Pieces:
    observation: Piece | None = None
    reward: Piece | None = None
    done: Piece | None = None
    truncated: Piece | None = None
    info: dict[str, Any] = field(default_factory=dict)
    doubt: Ambiguous | None = None
    """Why the reward cannot be told."""


@dataclass(frozen=True)
class Reader:
    """`returns` and `reward` are the settings of those names, with which the user settles what is ambiguous."""

    returns: tuple[str, ...] = ()
    reward: str = ""
    source: Source | None = None
    fields_in_use: Callable[[], Collection[str]] = tuple
    """The fields of a reward object that the author's own code reads."""
    named: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """By the number of values: the roles that their names in the source give them."""

    def first_step(self, value: Any) -> Step:
        """A reward at the reset pays for no action, so it is reported beside the observation."""
        whole = Piece(value, "reset()")
        if not isinstance(value, tuple) or len(value) < 2:
            found = self._by_name(whole)
        elif len(value) == 2 and isinstance(value[1], dict):
            found = self._by_name(Piece(value[0], "reset()[0]"))
            found = replace(found, info={**found.info, **value[1]})
        elif len(value) > 2 and any(value[2] is flag for flag in (False, True)) and isinstance(value[0], (dict, str)):
            found = self._by_position(whole)
        else:
            found = Pieces(whole)
        info = {**found.info, REWARD: found.reward.value} if found.reward and found.reward.value else found.info
        return Step(observation=_seen(found), info=observed(info) if info else None)

    def step(self, value: Any, is_done: Callable[[], bool] = bool) -> Step:
        """`is_done` is asked where the value says nothing of the ending."""
        found = self.pieces(value)
        try:
            reward, terms = self._scored(found)
        except Ambiguous as doubt:
            error = StepError("grader", str(doubt), source=self.source)
            reward, terms = None, (crashed_term(REWARD, error, self.source),)
        truncated = bool(found.truncated and found.truncated.value)
        return Step(
            observation=_seen(found),
            reward=reward,
            terminated=bool(found.done.value) if found.done else is_done(),
            truncated=truncated,
            terms=terms,
            error=terms[0].error,
            info=observed(found.info) if found.info else None,
        )

    def pieces(self, value: Any) -> Pieces:
        whole = Piece(value, "step()")
        found = self._by_position(whole) if isinstance(value, (tuple, list)) else self._by_name(whole)
        if found.done is None:
            holders = filter(None, (found.reward, Piece(found.info, "the info")))
            found = replace(found, done=next(filter(None, (each.get(*_DONE) for each in holders)), None))
        return found

    def total(self, reward: Piece) -> Piece:
        """The number in a reward, which may be an object."""
        if not isinstance(reward.value, dict):
            return reward
        name = total_of(reward.value, reward.place, self.reward, self.fields_in_use)
        return self.total(Piece(reward.value[name], f"{reward.place}.{name}"))

    def _scored(self, found: Pieces) -> tuple[float | None, tuple[Term, ...]]:
        if found.doubt:
            raise found.doubt
        total = found.reward and self.total(found.reward)
        if found.reward is None or total is None or total.value is None:
            reason = "step() returned no reward."
            return None, (Term(REWARD, None, status="not_evaluated", reason=reason, source=self.source),)
        terms = terms_of(total.value, total.place, found.reward.value, found.info, self.source)
        return terms[0].score, terms

    def _by_name(self, whole: Piece) -> Pieces:
        """A result that holds an observation, or an observation that carries its reward and ending."""
        if not isinstance(whole.value, dict):
            return Pieces(whole)
        fields = whole.value
        reward = whole.get(REWARD) or whole.get(self.reward)
        found = Pieces(None, reward, whole.get(*_DONE), whole.get("truncated"))
        if reward is None and (named := [name for name in _LIKE_A_REWARD if name in fields]):
            found = replace(found, doubt=Ambiguous.among(whole.place, named))
        rest = {name: value for name, value in fields.items() if name not in _NOT_SEEN}
        inner = _observation_in(fields)
        if inner is None:
            # `info` is for the trainer, unless this is a bare observation that happens to have such a field.
            info = rest.pop("info") if reward and isinstance(rest.get("info"), dict) else {}
            return replace(found, observation=Piece(rest, whole.place), info=info)
        carried = self._by_name(Piece(rest.pop(inner), f"{whole.place}.{inner}"))
        return _joined(replace(found, info=_info_of(rest)), carried)

    def _by_position(self, whole: Piece) -> Pieces:
        items = [Piece(value, f"{whole.place}[{index}]") for index, value in enumerate(whole.value)]
        carried = self._by_name(items[0]) if items else Pieces()
        roles, doubt = self.returns, None
        if len(roles) != len(items):
            roles = roles_of(whole.value, carried.reward is not None, self.named.get(len(items), ()))
            if self.returns or (REWARD not in roles and carried.reward is None):
                doubt = Ambiguous.order(whole.value)
        by_role = dict(reversed(list(zip(roles, items, strict=True))))
        others = {each.place: each.value for role, each in zip(roles, items, strict=True) if role == "info"}
        if others and isinstance(next(iter(others.values())), (dict, type(None))):
            others = {"info": others.pop(next(iter(others))), **others}
        found = Pieces(None, by_role.get(REWARD), by_role.get("done"), by_role.get("truncated"), _info_of(others))
        seen = by_role.get("observation")
        return replace(_joined(found, self._by_name(seen) if seen else Pieces()), doubt=doubt)


def _observation_in(fields: dict[str, Any]) -> str | None:
    """The field that holds the observation. Text beside other fields is just one part of an observation."""
    for name in (*_OBSERVATION, *_STATE):
        if name in fields:
            is_alone = fields.keys() <= {name, *_NOT_SEEN, *_INFO, "postprocessed_action"}
            is_result = name in _OBSERVATION or REWARD in fields
            if is_result and (is_alone or (name in _OBSERVATION and isinstance(fields[name], dict))):
                return name
    return None


def _joined(outer: Pieces, carried: Pieces) -> Pieces:
    """What the observation carries counts only where the result is silent."""
    reward = outer.reward or carried.reward
    return Pieces(
        carried.observation,
        reward,
        outer.done or carried.done,
        outer.truncated or carried.truncated,
        {**carried.info, **outer.info},
        None if reward else outer.doubt or carried.doubt,
    )


def _info_of(fields: dict[str, Any]) -> dict[str, Any]:
    info: dict[str, Any] = {}
    for name, value in fields.items():
        info |= value if name in _INFO and isinstance(value, dict) else {} if value is None else {name: value}
    return info


def _seen(found: Pieces) -> Any:
    return observed(found.observation.value) if found.observation else None
