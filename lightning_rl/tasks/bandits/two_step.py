"""The two-step task (Daw et al. 2011), which tells a model-based learner from a model-free one."""

from typing import Any, override

import numpy as np

from lightning_rl.envs.protocol import Figures
from lightning_rl.tasks.bandits.bandit import Bandit
from lightning_rl.tasks.bandits.baselines import Record

COMMON, PAYS, SWAPS = 0.9, 0.9, 0.025
TRIAL_KINDS = ("common_rewarded", "rare_unrewarded", "common_unrewarded", "rare_rewarded")


class TwoStep(Bandit):
    """A choice commonly leads to its own state and rarely to the other. The signs are the state reached, one-hot."""

    state_names = (*Bandit.state_names, "last_choice", "last_kind", "stay_counts")

    def __init__(self, n_envs: int, pulls: int = 100) -> None:
        super().__init__(n_envs, 2, pulls, n_signs=2)

    @override
    def allocate(self, n_envs: int) -> None:
        super().allocate(n_envs)
        self.last_choice, self.last_kind = np.zeros(n_envs, np.int64), np.zeros(n_envs, np.int64)
        self.stay_counts = np.zeros((n_envs, len(TRIAL_KINDS), 2))
        """How often each kind of trial was followed by a switch, and by a stay."""

    @override
    def draw_payoffs(self, n: int) -> np.ndarray:
        return np.where(self.rng.integers(2, size=(n, 1)) == np.arange(2), PAYS, 1 - PAYS)

    @override
    def begin(self, rows: np.ndarray) -> np.ndarray:
        self.stay_counts[rows] = 0
        return super().begin(rows)

    @override
    def pull(self, actions: np.ndarray, signs: np.ndarray) -> np.ndarray:
        rows = np.arange(self.n_envs)
        self.stay_counts[rows, self.last_kind, (actions == self.last_choice).astype(int)] += self.ages > 0
        rare = self.rng.random(self.n_envs) >= COMMON
        state = actions ^ rare
        signs[rows, state] = 1.0
        reward = super().pull(state, signs)
        swapped = self.rng.random(self.n_envs) < SWAPS
        self.payoffs[swapped] = self.payoffs[swapped, ::-1]
        self.last_choice, self.last_kind = actions.copy(), rare + 2 * (rare == reward)
        return reward

    @override
    def episode_metrics(self) -> dict[str, np.ndarray]:
        return super().episode_metrics() | {"stay_counts": self.stay_counts.reshape(self.n_envs, -1).copy()}

    @override
    def report(self, means: Figures) -> Figures:
        # Pooled over the episodes, since one episode may have no rare trial of a kind.
        counts = np.reshape(means.pop("stay_counts", np.zeros(8)), (-1, 2))
        if counts.sum(1).all():
            stays = counts[:, 1] / counts.sum(1)
            means |= {f"stay/{kind}": float(stay) for kind, stay in zip(TRIAL_KINDS, stays, strict=True)}
            means["stay/interaction"] = float(stays[:2].mean() - stays[2:].mean())
        return super().report(means)

    @override
    def optimum(self) -> float:
        return self.score(BayesFilter())


class BayesFilter:
    """Heads for the state that likelier pays. Both tell as much about which that is, so no player does better."""

    belief: Any = 0.5
    """That the second state is the one that pays."""

    def __call__(self, record: Record, rng: np.random.Generator) -> np.ndarray:
        if record.time:
            likelihood = np.where(record.last_signs[:, 1] == record.last_reward, PAYS, 1 - PAYS)
            posterior = self.belief * likelihood / (self.belief * likelihood + (1 - self.belief) * (1 - likelihood))
            self.belief = SWAPS + (1 - 2 * SWAPS) * posterior
        return np.broadcast_to(self.belief > 0.5, len(record.pulls)).astype(np.int64)
