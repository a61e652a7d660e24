"""Means of named figures over episodes or updates, in constant memory, and merged over ranks."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Self, override

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

MAX_PENDING = 4096
"""Values of one figure that wait for an update of its metric, which costs as much as several environment steps."""

type AveragesState = dict[str, dict[str, np.ndarray]]


class Moments(Metric):
    """The mean of [n] or [n, k] values, leaving out the NaNs."""

    full_state_update = False
    sums: Tensor
    """Of the values to the powers 0, 1 and 2."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(sync_on_compute=False)  # a rank may never see a figure, so `Averages` merges by name
        self.add_state("sums", torch.zeros(3, *shape, dtype=torch.float64), dist_reduce_fx="sum")

    @override
    def update(self, values: Tensor) -> None:
        self.sums = self.sums + torch.stack([(~values.isnan()).sum(0), values.nansum(0), values.square().nansum(0)])

    @override
    def compute(self) -> Tensor:
        return self.sums[1] / self.sums[0].clamp(min=1)

    def standard_error(self) -> float:
        count, total, squares = self.sums.tolist()
        return (max(squares / count - (total / count) ** 2, 0.0) / (count - 1)) ** 0.5


class Averages:
    """Figures by name. Each is a number or a vector."""

    def __init__(self, state: AveragesState | None = None) -> None:
        self._pending: dict[str, list[np.ndarray]] = defaultdict(list)
        self._n_pending: dict[str, int] = defaultdict(int)
        self._metrics: dict[str, Moments] = {}
        self._merge(state or {})

    @classmethod
    def merged(cls, states: Iterable[AveragesState]) -> Self:
        total = cls()
        for state in states:
            total._merge(state)
        return total

    def add(self, name: str, values: np.ndarray) -> None:
        """Count [n] or [n, k] values."""
        if len(values):
            self._pending[name].append(values)
            self._n_pending[name] += len(values)
            if self._n_pending[name] >= MAX_PENDING:
                self._flush(name)

    def names(self) -> list[str]:
        return list(self._pending)

    def means(self) -> dict[str, float]:
        """The mean of each figure that is one number."""
        return {name: float(x.compute()) for name, x in self._flushed().items() if x.sums.ndim == 1 and x.sums[0]}

    def curves(self) -> dict[str, list[float]]:
        """The mean of each figure that is a vector."""
        return {name: x.compute().tolist() for name, x in self._flushed().items() if x.sums.ndim == 2}

    def standard_errors(self) -> dict[str, float]:
        return {name: self._metrics[name].standard_error() for name in self.means() if self._metrics[name].sums[0] > 1}

    def state_dict(self) -> AveragesState:
        """Pending values stay pending, so that saving does not change how a sum is rounded."""
        state = {}
        for name, values in self._pending.items():
            state[name] = {"sums": self._metrics[name].sums.numpy()} if name in self._metrics else {}
            state[name] |= {"pending": np.concatenate(values)} if values else {}
        return state

    def _merge(self, state: AveragesState) -> None:
        for name, saved in state.items():
            self._pending.setdefault(name, [])
            if "sums" in saved:
                metric = self._metric(name, saved["sums"].shape[1:])
                metric.update(torch.zeros(0, *metric.sums.shape[1:]))  # or torchmetrics would warn that it is empty
                metric.merge_state({"sums": torch.from_numpy(saved["sums"])})
            if "pending" in saved:
                self.add(name, saved["pending"])

    def _metric(self, name: str, shape: tuple[int, ...]) -> Moments:
        if name not in self._metrics:
            self._metrics[name] = Moments(shape)
        return self._metrics[name]

    def _flush(self, name: str) -> None:
        if self._pending[name]:
            values = np.concatenate(self._pending[name], dtype=np.float64)
            self._metric(name, values.shape[1:]).update(torch.from_numpy(values))
            self._pending[name], self._n_pending[name] = [], 0

    def _flushed(self) -> dict[str, Moments]:
        for name in self._pending:
            self._flush(name)
        return {name: self._metrics[name] for name in self._pending}
