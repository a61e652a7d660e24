"""The running statistics of wrappers such as `NormalizeObservation`. An agent's weights mean nothing without them."""

from collections.abc import Sequence
from typing import Protocol

import gymnasium
import numpy as np

from lightning_rl.envs.protocol import State
from lightning_rl.envs.scoring import layers_of

FIELDS = ("count", "mean", "var")

type Statistics = list[dict[str, np.ndarray]]
"""The `FIELDS` of each running estimate in an environment's wrappers."""


class RunningEstimate(Protocol):
    """As Gymnasium's and Stable-Baselines3's `RunningMeanStd`."""

    count: float
    mean: np.ndarray
    var: np.ndarray


class WrapperStatistics:
    """Those of one environment."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._layers = layers_of(env)
        values = (value for layer in self._layers for value in vars(layer).values())
        self.estimates: list[RunningEstimate] = [
            value for value in values if all(hasattr(type(value), "update") and hasattr(value, name) for name in FIELDS)
        ]
        self._discounting = [layer for layer in self._layers if "discounted_reward" in vars(layer)]

    def get(self) -> Statistics:
        return [{name: np.array(getattr(estimate, name)) for name in FIELDS} for estimate in self.estimates]

    def set(self, statistics: Statistics) -> None:
        for estimate, saved in zip(self.estimates, statistics, strict=True):
            estimate.count, estimate.mean, estimate.var = (
                float(saved["count"]),
                saved["mean"].copy(),
                saved["var"].copy(),
            )

    def freeze(self) -> None:
        for estimate in self.estimates:
            vars(estimate)["update"] = _ignore

    def state_dict(self) -> State:
        return {"estimates": self.get(), "sums": [np.array(layer.discounted_reward) for layer in self._discounting]}

    def load_state_dict(self, state: State) -> None:
        self.set(state["estimates"])
        for layer, total in zip(self._discounting, state["sums"], strict=True):
            layer.discounted_reward = total.copy()


def pooled(copies: Sequence[Statistics]) -> Statistics:
    """The statistics of all that several copies have seen, with the count of an average copy."""
    result = []
    for alike in zip(*copies, strict=True):
        counts, means, variances = (np.array([each[name] for each in alike]) for name in FIELDS)
        mean = np.average(means, 0, counts)
        variance = np.average(variances + (means - mean) ** 2, 0, counts)
        result.append(
            {
                "count": np.array(counts.mean()),
                "mean": np.array(mean, means.dtype),
                "var": np.array(variance, means.dtype),
            }
        )
    return result


def _ignore(*_: object) -> None:
    pass
