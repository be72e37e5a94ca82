"""Fishing in parallel. Whoever takes more than 2 is sent home, and the season has three rounds."""

import numpy
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec


def by_turns():
    return parallel_to_aec(Pond())


class Pond(ParallelEnv):
    metadata = {"name": "pond"}
    render_mode = None
    possible_agents = [0, 1, 2]
    actions = ["rest", "line", "net", "trawl"]

    def __init__(self, keeps_agents=False):
        self.keeps_agents = keeps_agents

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.agents, self.round = self.possible_agents[:], 0
        self.fish = int(numpy.random.default_rng(seed).integers(20, 40))
        return self.seen(self.agents), {agent: {} for agent in self.agents}

    def seen(self, agents):
        return {agent: {"fish": self.fish, "you": agent} for agent in agents}

    def step(self, actions):
        rewards = {agent: numpy.float32(taken * self.fish / 32) for agent, taken in actions.items()}
        self.fish, self.round = self.fish - sum(actions.values()), self.round + 1
        caught = {agent: taken > 2 for agent, taken in actions.items()}
        late = dict.fromkeys(actions, self.round == 3)
        if not self.keeps_agents:
            self.agents = [agent for agent in actions if not caught[agent] and not late[agent]]
        return self.seen(actions), rewards, caught, late, {agent: {} for agent in actions}
