"""The classic bandit players, batched. None knows how the arms of a task depend on each other."""

from collections.abc import Callable

import numpy as np


class Record:
    """What a player has seen in each episode, with rewards scaled to [0, 1]."""

    def __init__(self, n_envs: int, arms: int) -> None:
        self.pulls, self.paid = np.zeros((n_envs, arms)), np.zeros((n_envs, arms))
        self.time = 0
        self.last_action, self.last_reward = np.zeros(n_envs, np.int64), np.zeros(n_envs)
        self.last_signs = np.zeros((n_envs, 0))

    def add(self, actions: np.ndarray, rewards: np.ndarray, signs: np.ndarray) -> None:
        rows = np.arange(len(actions))
        self.pulls[rows, actions] += 1
        self.paid[rows, actions] += rewards
        self.time, self.last_action, self.last_reward, self.last_signs = self.time + 1, actions, rewards, signs


Player = Callable[[Record, np.random.Generator], np.ndarray]


def thompson(record: Record, rng: np.random.Generator) -> np.ndarray:
    """The best arm under one draw from independent Beta posteriors (Thompson 1933)."""
    return rng.beta(1 + record.paid, 1 + record.pulls - record.paid).argmax(1)


def ucb1(record: Record, rng: np.random.Generator) -> np.ndarray:
    """Each arm once, and then the highest mean + sqrt(2 ln t / n) (Auer et al. 2002)."""
    if record.time < record.pulls.shape[1]:
        return np.full(len(record.pulls), record.time)
    return (record.paid / record.pulls + np.sqrt(2 * np.log(record.time) / record.pulls)).argmax(1)


def win_stay_lose_shift(record: Record, rng: np.random.Generator) -> np.ndarray:
    """The same arm after the top reward, and otherwise the next one."""
    return (record.last_action + (record.last_reward < 1)) % record.pulls.shape[1]


BASELINES: dict[str, Player] = {"thompson": thompson, "ucb1": ucb1, "win_stay_lose_shift": win_stay_lose_shift}
