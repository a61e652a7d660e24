"""Scoring policies in Home World. Fifty episodes have a standard error of 0.04, so it is done exactly as well."""

import numpy as np

from lightning_rl.tasks.home_world.rules import CHANCES, COMMANDS, DISCOUNT, REWARDS, SITUATIONS, STEP_LIMIT, play

_ALL = np.arange(len(SITUATIONS))


def optimal_commands() -> np.ndarray:
    """By value iteration: the best command in each situation."""
    q = REWARDS
    for _ in range(STEP_LIMIT - 1):
        q = REWARDS + DISCOUNT * CHANCES @ q.max(1)
    return q.argmax(1)


def exact_score(commands: np.ndarray, epsilon: float) -> float:
    """The expected score of giving each situation's command, or with chance epsilon a uniform one."""
    rewards, chances = ((1 - epsilon) * table[_ALL, commands] + epsilon * table.mean(1) for table in (REWARDS, CHANCES))
    values = np.zeros(len(SITUATIONS))
    for _ in range(STEP_LIMIT):
        values = rewards + DISCOUNT * chances @ values
    return float(values.mean())


def sampled_score(commands: np.ndarray, epsilon: float, n_episodes: int, rng: np.random.Generator) -> float:
    """The same, as the mean of some episodes."""
    situations, total = rng.integers(len(SITUATIONS), size=n_episodes), 0.0
    for time in range(STEP_LIMIT):
        at_random = rng.random(len(situations)) < epsilon
        given = np.where(at_random, rng.integers(len(COMMANDS), size=len(situations)), commands[situations])
        situations, rewards, ended = play(situations, given, rng)
        total += DISCOUNT**time * rewards.sum()
        if not len(situations := situations[~ended]):
            break
    return total / n_episodes
