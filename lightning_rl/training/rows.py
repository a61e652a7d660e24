"""The rows of metrics, and what has been logged towards the next."""

from collections.abc import Callable, Iterable

import torch
from torchmetrics import MaxMetric, Metric, MinMetric, SumMetric

from lightning_rl.data.averages import Averages
from lightning_rl.errors import check_choice

REDUCTIONS = {"mean": SumMetric, "sum": SumMetric, "min": MinMetric, "max": MaxMetric}
"""A mean is a sum until its row is made, so that it merges and resumes exactly."""

type Row = dict[str, float]
type LoggedState = dict[str, tuple[str, float, float]]
"""For each name: the reduction, its value so far, and the total weight."""


class LoggedValues:
    """What `self.log` has been given since the last row."""

    def __init__(self, *states: LoggedState) -> None:
        self._own: dict[str, tuple[str, Metric, float]] = {}
        self._given: dict[str, Metric] = {}
        for state in states:
            for name, saved in state.items():
                self._update(name, *saved)

    def add(self, name: str, value: float | Metric, reduce_fx: str | Callable = "mean", weight: float = 1) -> None:
        if isinstance(value, Metric):
            self._given[name] = value
        else:
            reduction = check_choice("reduce_fx", getattr(reduce_fx, "__name__", reduce_fx), REDUCTIONS)
            self._update(name, reduction, float(value) * (weight if reduction == "mean" else 1), weight)

    def _update(self, name: str, reduction: str, value: float, weight: float) -> None:
        if name not in self._own:
            new = REDUCTIONS[reduction](nan_strategy="disable", sync_on_compute=False)
            self._own[name] = reduction, new.set_dtype(torch.float64), 0.0
        _, metric, total = self._own[name]
        metric.update(value)
        self._own[name] = reduction, metric, total + weight

    def state_dict(self) -> LoggedState:
        return {name: (how, float(metric.compute()), weight) for name, (how, metric, weight) in self._own.items()}

    def take(self, gather: Callable[[LoggedState], Iterable[LoggedState]]) -> Row:
        """Each value over all ranks, some of which may not have logged it. Then start anew."""
        merged = LoggedValues(*gather(self.state_dict())).state_dict()
        row = {name: value / weight if how == "mean" else value for name, (how, value, weight) in merged.items()}
        for name, metric in self._given.items():
            row[name] = float(metric.compute())
        for metric in self._given.values():
            metric.reset()
        self._own, self._given = {}, {}
        return row


class Rows:
    """
    Attributes:
        new: The row of the epoch that is ending, if it has one.
        latest: The latest value of each column.
        losses: The updates' losses since the last row.
        training: What has been logged since the last row.
        validation: What the validation under way has logged.
        in_progress_bar: The names that were logged with `prog_bar=True`.
        unwritten: Those that were logged with `logger=False`, for callbacks alone.
    """

    def __init__(self) -> None:
        self.new: Row | None = None
        self.latest: Row = {}
        self.losses, self.training, self.validation = Averages(), LoggedValues(), LoggedValues()
        self.in_progress_bar: set[str] = set()
        self.unwritten: set[str] = set()

    def written(self, row: Row) -> Row:
        return {name: value for name, value in row.items() if name not in self.unwritten}
