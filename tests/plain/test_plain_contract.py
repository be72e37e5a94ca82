import pytest

from tests.drivers import test_contract, worlds
from tests.pythons import oldest_worker

WORLD = f"""
import random
{worlds.BEHAVIOUR}

class World:
    def reset(self):
        self.total = random.randrange(10**6)
        return self.total

    def step(self, action: int):
        behave(action)
        self.total += action
        return self.total, action if action > 0 else 0, action == {worlds.WIN}, {{}}
"""

ASYNC_WORLD = f"""
import asyncio, dataclasses, random
{worlds.BEHAVIOUR}

@dataclasses.dataclass
class Move:
    action: int


class World:
    async def reset(self, seed=None):
        self.total = random.Random(seed).randrange(10**6)
        return dict(observation=self.total)

    async def step(self, move: Move):
        await asyncio.sleep(0)
        behave(action := move.action)
        self.total += action
        reward = dict(value=action if action > 0 else 0, reason="It moved.")
        return dict(observation=self.total, reward=reward, done=action == {worlds.WIN})
"""


@pytest.mark.slow
class TestPlain(test_contract.SeededAndSuggesting):
    world = worlds.World(WORLD)


@pytest.mark.slow
class TestAsyncOnTheOldestPython(test_contract.SeededAndSuggesting):
    world = worlds.World(ASYNC_WORLD, python=oldest_worker)
