"""What all the bandits share. An episode is one fresh bandit, and ends, as a true termination, after its pulls."""

from abc import abstractmethod
from copy import copy
from typing import ClassVar, override

import numpy as np
from gymnasium import spaces

from lightning_rl.envs import SingleAgentBatch
from lightning_rl.envs.protocol import Figures
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import check_count
from lightning_rl.tasks.bandits.baselines import BASELINES, Player, Record

MAX_ARMS, MAX_PULLS = 1_000, 10_000
BASELINE_EPISODES = 100_000
BASELINE_WORK = 50_000_000
"""Episodes x pulls x arms. Larger bandits get fewer episodes, which keeps a baseline to seconds."""


class Bandit(SingleAgentBatch):
    """Observes the last action one-hot, then the last reward, then any signs of its own. At first all are zero."""

    state_names: ClassVar[tuple[str, ...]] = ("payoffs", "ages", "rewards")
    study = "lightning_rl.tasks.bandits.study.BanditStudy"
    top_reward = 1.0

    def __init__(self, n_envs: int, arms: int, pulls: int, n_signs: int = 0) -> None:
        self.arms, self.pulls = check_count("arms", arms, 2, MAX_ARMS), check_count("pulls", pulls, 1, MAX_PULLS)
        high = np.array([1.0] * self.arms + [self.top_reward] + [1.0] * n_signs, np.float32)
        self.width = len(high)
        super().__init__(n_envs, spaces.Box(np.zeros_like(high), high), spaces.Discrete(self.arms))
        self.allocate(n_envs)

    def allocate(self, n_envs: int) -> None:
        self.n_envs = n_envs
        self.payoffs = np.zeros((n_envs, self.arms))
        self.ages = np.zeros(n_envs, np.int64)
        self.rewards = np.zeros((n_envs, self.pulls), np.float32)

    @abstractmethod
    def draw_payoffs(self, n: int) -> np.ndarray:
        """The [n, arm] mean rewards of new bandits, which the agent never sees."""

    @abstractmethod
    def optimum(self) -> float | None:
        """The return of the Bayes-optimal player, if it can be computed."""

    def players(self) -> dict[str, Player]:
        """The scripted baselines."""
        return BASELINES

    def pull(self, actions: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The rewards. A task with signs writes them into the zeroed [env, sign] array."""
        return (self.rng.random(self.n_envs) < self.payoffs[np.arange(self.n_envs), actions]).astype(float)

    @override
    def begin(self, rows: np.ndarray) -> np.ndarray:
        self.payoffs[rows], self.ages[rows] = self.draw_payoffs(len(rows)), 0
        return np.zeros((len(rows), self.width), np.float32)

    @override
    def advance(self, actions: np.ndarray) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        rows, observation = np.arange(self.n_envs), np.zeros((self.n_envs, self.width), np.float32)
        reward = self.pull(actions, observation[:, self.arms + 1 :])
        observation[rows, actions], observation[:, self.arms] = 1.0, reward
        self.rewards[rows, self.ages % self.pulls] = reward
        self.ages += 1
        ended = self.ages >= self.pulls
        return observation, reward, ended, np.zeros_like(ended), self.episode_metrics() if ended.any() else {}

    def episode_metrics(self) -> dict[str, np.ndarray]:
        return {"reward_per_step": self.rewards.mean(1, dtype=float), "reward_at_step": self.rewards.copy()}

    @override
    def report(self, means: Figures) -> Figures:
        returns = {"bayes_optimal": self.optimum()} | {
            name: self.score(player) for name, player in self.players().items()
        }
        known = {name: value for name, value in returns.items() if value is not None}
        return (
            means
            | {f"baseline/{name}/return": value for name, value in known.items()}
            | {f"baseline/{name}/reward_per_step": value / self.pulls for name, value in known.items()}
        )

    def score(self, player: Player) -> float:
        """The mean return of a scripted player, from a fixed seed."""
        n_envs = max(min(BASELINE_EPISODES, BASELINE_WORK // (self.pulls * self.arms)), 10)
        bandit, record, rng = copy(self), Record(n_envs, self.arms), np.random.default_rng(0)
        bandit.rng = rng
        bandit.allocate(n_envs)
        bandit.begin(np.arange(n_envs))
        for _ in range(self.pulls):
            actions = player(record, rng)
            observation, reward, *_ = bandit.advance(actions)
            record.add(actions, reward / self.top_reward, observation[:, self.arms + 1 :])
        return float(bandit.rewards.sum(1, dtype=float).mean())
