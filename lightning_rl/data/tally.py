"""Means of named figures, kept as sums so that they merge over ranks and take constant memory."""

import math
from collections.abc import Iterable

import numpy as np


class Tally:
    """For each name, the count, sum and sum of squares of its values. A value is a number or a vector."""

    def __init__(self, sums: dict[str, np.ndarray] | None = None) -> None:
        self.sums = dict(sums or {})

    def add(self, name: str, values: np.ndarray) -> None:
        """Count [n] or [n, k] values, leaving out the NaNs."""
        if values.shape == (1,):  # a lone episode is the usual case, and NumPy's calls would cost more than its steps
            value = float(values[0])
            sums = (0.0, 0.0, 0.0) if math.isnan(value) else (1.0, value, value * value)
            self.sums[name] = np.add(self.sums.get(name, 0), sums)
            return
        known = ~np.isnan(values)
        values = np.where(known, values, 0).astype(np.float64)
        self.sums[name] = self.sums.get(name, 0) + np.array([known.sum(0), values.sum(0), (values * values).sum(0)])

    @classmethod
    def merged(cls, tallies: Iterable[Tally]) -> Tally:
        total = cls()
        for tally in tallies:
            total.sums |= {name: total.sums.get(name, 0) + sums for name, sums in tally.sums.items()}
        return total

    def means(self) -> dict[str, float]:
        """The mean of each figure that is one number."""
        return {name: float(sums[1] / sums[0]) for name, sums in self.sums.items() if sums.ndim == 1 and sums[0]}

    def curves(self) -> dict[str, list[float]]:
        """The mean of each figure that is a vector."""
        return {name: (sums[1] / sums[0].clip(min=1)).tolist() for name, sums in self.sums.items() if sums.ndim == 2}

    def standard_errors(self) -> dict[str, float]:
        errors = {}
        for name, mean in self.means().items():
            count, _, squares = self.sums[name]
            if count > 1:
                errors[name] = float(np.sqrt(max(squares / count - mean**2, 0.0) / (count - 1)))
        return errors
