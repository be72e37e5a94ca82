"""PettingZoo's two loops, each cut into turns of one agent."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy

_FLOAT32_ERROR = 1e-6
"""A game may add up its rewards in float32."""


@dataclass(frozen=True)
class View:
    """What one agent is told."""

    agent: Any
    observation: Any
    info: Any
    terminated: bool = False
    truncated: bool = False


@dataclass
class Turn:
    """What followed from a reset or a move."""

    to_move: View | None = None
    """None once every agent has left."""
    left: list[View] = field(default_factory=list)
    rewards: dict[Any, Any] = field(default_factory=dict)
    reasons: dict[Any, str] = field(default_factory=dict)


def number_in(reward: Any) -> float | None:
    values = numpy.asarray(reward)
    is_number = values.size == 1 and values.dtype.kind in "biuf" and math.isfinite(values.item())
    return float(values.item()) if is_number else None


class ByTurns:
    """`for agent in env.agent_iter()`: call `last()`, then step, with None for an agent that is done.

    A reward is shown at the move that earned it, from `env.rewards`. The trainer gets it later, from `last()`, so
    where the two disagree the difference is made up then.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._shown: dict[Any, float] = {}
        """What each agent has been shown to earn since `last()` paid it."""
        self.pending: dict[Any, Any] = {}

    def reset(self, seed: int) -> Turn:
        self._env.reset(seed=seed)
        self._shown = {}
        return self._advance(Turn())

    def move(self, agent: Any, action: Any) -> Turn:
        self._env.step(action)
        turn = Turn(rewards=dict(self._env.rewards))
        for each, reward in turn.rewards.items():
            self._shown[each] = self._shown.get(each, 0.0) + (number_in(reward) or 0.0)
        return self._advance(turn)

    def _advance(self, turn: Turn) -> Turn:
        env = self._env
        while env.agents and turn.to_move is None:
            agent = env.agent_selection
            if any(view.agent == agent for view in turn.left):
                raise RuntimeError(f"{agent} is done, but step(None) did not remove it. Call _was_dead_step() there.")
            observation, reward, terminated, truncated, info = env.last()
            self._settle(turn, agent, reward, f"last() gives {reward}")
            view = View(agent, observation, info, bool(terminated), bool(truncated))
            if terminated or truncated:
                turn.left.append(view)
                self._remove_agent()
            else:
                turn.to_move = view
        for agent in [each for each in self._shown if each not in env.agents]:
            self._settle(turn, agent, 0, "the agent was removed before last() could give it")
        return turn

    def _remove_agent(self) -> None:
        """Untraced, so that the reward's trace holds only the move that earned it."""
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            self._env.step(None)
        finally:
            sys.settrace(tracer)

    def _settle(self, turn: Turn, agent: Any, reward: Any, why: str) -> None:
        shown, paid = self._shown.pop(agent, 0.0), number_in(reward)
        now = number_in(turn.rewards.get(agent, 0))
        if paid is None:
            turn.rewards[agent] = reward
        elif now is not None and not math.isclose(
            paid, shown, rel_tol=1e-6, abs_tol=1e-9
        ):  # A game may add in float32.
            turn.rewards[agent] = paid - (shown - now)
            turn.reasons[agent] = f"Since this agent's last turn, `rewards` came to {shown:g}, but {why}."


class InParallel:
    """`while env.agents`: each agent chooses from the same round's observations, and then the game takes one step."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._views: list[View] = []
        self._gone: set[Any] = set()
        """Agents that are done but still listed. Many games leave `agents` alone, since trainers go by the flags."""
        self.pending: dict[Any, Any] = {}
        """The actions chosen so far in this round."""

    def reset(self, seed: int) -> Turn:
        observations, infos = self._env.reset(seed=seed)
        self._gone = set()
        return Turn(self._begin_round(observations, infos))

    def move(self, agent: Any, action: Any) -> Turn:
        self.pending[agent] = action
        if waiting := [view for view in self._views if view.agent not in self.pending]:
            return Turn(waiting[0])
        observations, rewards, terminations, truncations, infos = self._env.step(dict(self.pending))
        ends = {each: (bool(terminations.get(each)), bool(truncations.get(each))) for each in self.pending}
        left = [
            View(each, observations.get(each), infos.get(each), *end)
            for each, end in ends.items()
            if any(end) or each not in self._env.agents
        ]
        self._gone = {*self._gone, *(view.agent for view in left)} & set(self._env.agents)
        return Turn(self._begin_round(observations, infos), left, dict(rewards))

    def _begin_round(self, observations: Any, infos: Any) -> View | None:
        live = [each for each in self._env.agents if each not in self._gone]
        self._views = [View(each, observations.get(each), infos.get(each)) for each in live]
        self.pending.clear()
        return next(iter(self._views), None)
