"""The two loops of PettingZoo's manual, with random moves. Prints the moves, what was seen and each agent's return."""

import collections
import importlib
import json
import random
import sys

from pettingzoo import AECEnv


def play(env, seed):
    rng, turns, returns = random.Random(seed), [], collections.defaultdict(float)

    def choose(agent, observation, info):
        mask = (observation if isinstance(observation, dict) else info).get("action_mask")
        moves = range(env.action_space(agent).n)
        move = rng.choice([each for each in moves if mask is None or mask[each] or rng.random() < 0.1])
        turns.append([str(agent), observation, move])
        return move

    if isinstance(env, AECEnv):
        env.reset(seed=seed)
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, info = env.last()
            returns[str(agent)] += float(reward)
            env.step(None if terminated or truncated else choose(agent, observation, info))
    else:
        observations, infos = env.reset(seed=seed)
        while env.agents:
            moves = {agent: choose(agent, observations[agent], infos[agent]) for agent in env.agents}
            observations, rewards, _, _, infos = env.step(moves)
            for agent, reward in rewards.items():
                returns[str(agent)] += float(reward)
    return {"turns": turns, "returns": returns}


answers = []
for module, factory, arguments, seeds in json.loads(sys.argv[1]):
    env = getattr(importlib.import_module(module), factory)(**arguments)
    answers.append([play(env, seed) for seed in range(seeds)])
print(json.dumps(answers, default=lambda array: array.tolist()))
