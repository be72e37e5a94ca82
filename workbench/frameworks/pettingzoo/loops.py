"""PettingZoo's two loops, each cut into turns of one agent."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, field
from typing import Any

from workbench.frameworks.shared.inner_rewards import inner_rewards, number_in, reason_for
from workbench.worker.contract import Contract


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


class ByTurns:
    """`for agent in env.agent_iter()`: call `last()`, then step, with None for an agent that is done.

    A reward is shown at the move that earned it, from `env.rewards`. The trainer gets it later, from `last()`, so
    where the two disagree the difference is made up then.
    """

    def __init__(self, env: Any, subject: Any, contract: Contract) -> None:
        self._env, self._subject, self._contract = env, subject, contract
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
            self._shown[each] = self._shown.get(each, 0.0) + (number := number_in(reward) or 0.0)
            if (inner := getattr(self._subject, "rewards", {})) is not self._env.rewards and each in inner:
                turn.reasons[each] = reason_for(self._subject, [inner[each]], number)
        for name in ("rewards", "terminations", "truncations", "infos"):
            _require_each(self._contract, self._env.agents, getattr(self._env, name), f"`{name}`")
        return self._advance(turn)

    def _advance(self, turn: Turn) -> Turn:
        env = self._env
        while env.agents and turn.to_move is None:
            agent = env.agent_selection
            if agent not in env.agents:
                self._contract.report("agent_unknown", f"`agent_selection` is {agent}, which is not in `agents`.")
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
            self._contract.report("rewards_disagree", f"{agent}: {turn.reasons[agent]}")


class InParallel:
    """`while env.agents`: each agent chooses from the same round's observations, and then the game takes one step."""

    def __init__(self, env: Any, subject: Any, contract: Contract) -> None:
        self._env, self._subject, self._contract = env, subject, contract
        self._left: set[Any] = set()
        self._views: list[View] = []
        self._gone: set[Any] = set()
        """Agents that are done but still listed. Many games leave `agents` alone, since trainers go by the flags."""
        self.pending: dict[Any, Any] = {}
        """The actions chosen so far in this round."""

    def reset(self, seed: int) -> Turn:
        observations, infos = self._env.reset(seed=seed)
        self._gone, self._left = set(), set()
        _require_each(self._contract, self._env.agents, observations, "The observations of reset()")
        return Turn(self._begin_round(observations, infos))

    def move(self, agent: Any, action: Any) -> Turn:
        self.pending[agent] = action
        if waiting := [view for view in self._views if view.agent not in self.pending]:
            return Turn(waiting[0])
        with inner_rewards(self._subject, self._env is not self._subject) as paid:
            result = self._env.step(dict(self.pending))
        observations, rewards, terminations, truncations, infos = result
        for name, part in zip(("observations", "rewards", "terminations", "truncations"), result, strict=False):
            # PettingZoo's own test only warns of this.
            _require_each(self._contract, self.pending, part, f"The {name} of step()", certain=False)
        reasons = {
            each: reason_for(self._subject, [inner.get(each, 0) for inner in paid], number_in(reward) or 0.0)
            for each, reward in rewards.items()
        }
        ends = {each: (bool(terminations.get(each)), bool(truncations.get(each))) for each in self.pending}
        left = [
            View(each, observations.get(each), infos.get(each), *end)
            for each, end in ends.items()
            if any(end) or each not in self._env.agents
        ]
        self._gone = {*self._gone, *(view.agent for view in left)} & set(self._env.agents)
        if back := [each for each in self._env.agents if each in self._left]:
            self._contract.report("agent_revived", f"{back[0]} had left the game, and is in `agents` again.")
        self._left |= {view.agent for view in left} - self._gone
        for view in left:
            if view.agent in self._gone:
                message = f"{view.agent} is done but still in `agents`, so `while env.agents` goes on asking it to act."
                self._contract.report("done_agent_stays", message, certain=False)
            elif not (view.terminated or view.truncated):
                message = f"{view.agent} left `agents` without being terminated or truncated."
                self._contract.report("agent_vanished", message)
        return Turn(self._begin_round(observations, infos), left, dict(rewards), reasons)

    def _begin_round(self, observations: Any, infos: Any) -> View | None:
        live = [each for each in self._env.agents if each not in self._gone]
        self._views = [View(each, observations.get(each), infos.get(each)) for each in live]
        self.pending.clear()
        return next(iter(self._views), None)


def _require_each(contract: Contract, agents: Any, given: Any, what: str, certain: bool = True) -> None:
    if missing := [each for each in agents if each not in given]:
        contract.report("agent_missing", f"{what}: there is no entry for {missing[0]}, which is playing.", certain)
