"""A race by turns. A runner leaves on reaching the line, and the judge has other moves than the runners."""

import numpy
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils import wrappers


def env(**arguments):
    return wrappers.OrderEnforcingWrapper(wrappers.TerminateIllegalWrapper(Relay(**arguments), illegal_reward=-5))


class Relay(AECEnv):
    metadata = {"name": "relay", "render_modes": ["ansi"]}
    possible_agents = ["ann", "bob", "judge"]

    def __init__(self, fault=None):
        self.fault = fault
        self.action_spaces = {"ann": spaces.Discrete(3), "bob": spaces.Discrete(3), "judge": spaces.Discrete(2)}

    def action_space(self, agent):
        return self.action_spaces[agent]

    def observe(self, agent):
        return numpy.array([self.places["ann"], self.places["bob"]])

    def render(self):
        return f"ann {self.places['ann']}, bob {self.places['bob']}"

    def reset(self, seed=None, options=None):
        self.rng = numpy.random.default_rng(seed)
        self.agents, self.places = self.possible_agents[:], {"ann": 0, "bob": 0}
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {"action_mask": [1, 1] if agent == "judge" else [0, 1, 1]} for agent in self.agents}
        self.agent_selection = "ann"

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            return None if self.fault == "stays" else self._was_dead_step(action)
        if self.fault != "pays twice":
            self._cumulative_rewards[agent] = 0
        self._clear_rewards()
        if agent == "judge":
            self.rewards = dict.fromkeys(self.agents, -0.25 * action)
        else:
            self.places[agent] += action
            self.rewards[agent] = float("nan") if self.fault == "nan" else int(self.rng.integers(1, 9)) / 8
            self.terminations[agent] = self.places[agent] >= 4
        if min(self.places.values()) >= 4:
            self.rewards["judge"], self.truncations["judge"] = 3, True
            if self.fault == "vanishes":
                self.agents = []
                return None
        self._accumulate_rewards()
        self.agent_selection = self.agents[(self.agents.index(agent) + 1) % len(self.agents)]
        self._deads_step_first()
        return None
