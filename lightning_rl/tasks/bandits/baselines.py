"""The classic bandit players, batched. None knows how the arms of a task depend on each other."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

N_PAYS = 257
MAX_GITTINS_PULLS = 200
"""The indices cost the cube of the pulls."""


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


@lru_cache(maxsize=1)
def gittins_indices(pulls: int) -> list[np.ndarray]:
    """For each time, the [wins, losses] table of the largest fixed pay that an arm still beats over the pulls left.

    Under a uniform prior, backward induction gives the gain of pulling over retiring on each of some pays. The index is
    where that gain crosses zero.
    """
    pays, tables = np.linspace(0, 1, N_PAYS, dtype=np.float32), []
    gain = np.zeros((pulls + 1, pulls + 1, N_PAYS), np.float32)
    for time in reversed(range(pulls)):
        wins, losses = np.indices((time + 1, time + 1, 1), np.float32)[:2]
        chance, later = (wins + 1) / (wins + losses + 2), gain.clip(min=0)
        gain = chance * (1 + later[1:, :-1]) + (1 - chance) * later[:-1, 1:] - pays
        below = (gain <= 0).argmax(-1, keepdims=True)
        before, after = np.take_along_axis(gain, below - 1, -1), np.take_along_axis(gain, below, -1)
        tables.append(((below + after / (before - after)) / (N_PAYS - 1))[..., 0])
    return tables[::-1]


def gittins(pulls: int, record: Record, rng: np.random.Generator) -> np.ndarray:
    """The arm with the highest finite-horizon Gittins index."""
    wins, losses = record.paid.astype(int), (record.pulls - record.paid).astype(int)
    return gittins_indices(pulls)[record.time][wins, losses].argmax(1)


BASELINES: dict[str, Player] = {"thompson": thompson, "ucb1": ucb1, "win_stay_lose_shift": win_stay_lose_shift}
