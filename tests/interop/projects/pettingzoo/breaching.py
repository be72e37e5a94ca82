import gymnasium
import numpy
import pettingzoo


class Race(pettingzoo.ParallelEnv):
    """The hare's track is shorter than the race, is handed out uncopied, and it leaves without being told."""

    possible_agents = ("hare", "snail")

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(2)

    def observation_space(self, agent):
        return gymnasium.spaces.Box(0, 1, (1,), int)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.places = {agent: numpy.zeros(1, int) for agent in self.agents}
        return dict(self.places), {agent: {} for agent in self.agents}

    def step(self, actions):
        for agent, action in actions.items():
            self.places[agent] += action
        self.agents = [agent for agent in self.agents if self.places[agent] < 2]
        no = dict.fromkeys(actions, False)
        return dict(self.places), dict.fromkeys(actions, 4), no, no, {agent: {} for agent in actions}


class Halving(pettingzoo.utils.BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, {agent: reward / 2 for agent, reward in rewards.items()}, *rest


def race():
    return Halving(Race())
