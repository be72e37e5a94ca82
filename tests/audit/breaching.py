"""Environments that break a contract, each in one way. `Tank` and `Desk` keep to theirs."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces

from workbench import Environment, Refusal, check, tool


class Tank(gymnasium.Env):
    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 100, (2,), np.float32)
    steps = 6

    def reset(self, *, seed=None, options=None):
        super().reset(seed=self.seed_for(seed))
        self.level, self.t = np.array([self.draw(), 0], np.float32), 0
        return self.view(), self.info()

    def step(self, action):
        self.level[action] += 1
        self.t += 1
        return self.view(), 0.0, False, self.t >= self.steps, self.info()

    def seed_for(self, seed):
        return seed

    def draw(self):
        return self.np_random.integers(30)

    def view(self):
        return self.level.copy()

    def info(self):
        return {}


class NothingRandom(Tank):
    def seed_for(self, seed):
        return 7

    def draw(self):
        return 3


class FixedLayout(Tank):
    def draw(self):
        return random.Random(5).randrange(9) + (self.np_random.random() < 0.5)


class Overflowing(Tank):
    steps = 150


class Doubles(Tank):
    def view(self):
        return self.level.astype(np.float64)


class Aliasing(Tank):
    def view(self):
        return self.level


class OverwrittenByReset(Tank):
    def reset(self, *, seed=None, options=None):
        if hasattr(self, "last"):
            self.last[:] = 0
        return super().reset(seed=seed)

    def view(self):
        self.last = self.level.copy()
        return self.last


class OneInfo(Tank):
    def info(self):
        self.notes = getattr(self, "notes", {})
        self.notes["t"] = self.t
        return self.notes


class NoInfo(Tank):
    def info(self):
        return None


class RareStart(Tank):
    def draw(self):
        return self.np_random.integers(-1, 39)


class AlwaysSeven(Tank):
    def seed_for(self, seed):
        return 7


class OwnGenerator(Tank):
    def draw(self):
        return random.Random(5).randrange(30)


class SeedOrZero(Tank):
    def seed_for(self, seed):
        return seed or 0


class Reseeding(Tank):
    def seed_for(self, seed):
        self.rng = np.random.default_rng(seed)
        return seed

    def draw(self):
        return self.rng.integers(30)


class NoSeed(NothingRandom):
    def reset(self):
        return super().reset()

    def step(self, action):
        observation, reward, _, done, info = super().step(action)
        return observation, reward, done, info


class NoOptions(Tank):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class NumberForFlag(Tank):
    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, None, truncated, info


class FloatPicture(Tank):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def render(self):
        return np.zeros((4, 4, 3))


class Sloppy(Doubles, NoInfo, NoOptions, AlwaysSeven):
    pass


class Doubtful(NumberForFlag, FloatPicture, SeedOrZero):
    pass


class Piles(gymnasium.Env):
    action_space = spaces.Discrete(3)
    observation_space = spaces.MultiDiscrete([4, 4, 4])
    least = (1, 1, 1)

    def reset(self, *, seed=None, options=None):
        self.piles = np.array([1, 2, 3])
        return self.piles.copy(), self.info()

    def info(self):
        return {"action_mask": (self.piles >= self.least).astype(np.int8)}

    def step(self, action):
        reward = 0.0 if self.piles[action] else self.punish()
        self.piles[action] -= self.piles[action] > 0
        return self.piles.copy(), reward, not self.piles.any(), False, self.info()

    def punish(self):
        return -1.0


class Punishing(Piles):
    least = (0, 1, 1)


class Raising(Punishing):
    def punish(self):
        raise ValueError("that pile is empty")


class MaskMethod(Raising):
    def info(self):
        return {}

    def action_masks(self):
        return self.piles >= self.least


class ShortMask(Piles):
    def info(self):
        return {"action_mask": np.ones(2, np.int8)}


class Repeating(gymnasium.Wrapper):
    def step(self, action):
        return [self.env.step(action) for _ in range(3)][-1]


def repeated():
    return Repeating(Piles())


class Counter:
    def reset(self):
        self.seen = {"counts": [0]}
        return self.seen

    def step(self, action: int):
        self.seen["counts"][0] += 1
        return self.seen, 0.0, self.seen["counts"][0] > 2, {}


class Desk(Environment):
    table = "orders"

    def reset(self):
        self.tables = {"orders": {int("7" * 9): 5}}
        return "Find the order."

    @tool
    def find(self, order: int):
        try:
            return self.tables[self.table][order]
        except Exception:
            return {"error": "Something went wrong."}

    @tool
    def enter(self, password: str):
        raise Refusal("That is the wrong password.")

    @check
    def right(self):
        return self.episode.reply == "five"


class Swallowing(Desk):
    table = "order"
