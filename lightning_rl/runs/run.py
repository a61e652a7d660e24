"""What the callbacks know of an algorithm."""

import sys
from dataclasses import dataclass, field
from typing import Any

from pytorch_lightning import LightningModule


@dataclass
class Clock:
    """A run's time, in environment steps summed over the ranks."""

    budget: int
    env_steps: int = 0
    train_seconds: float = 0.0
    last_row_steps: int = 0
    """When the metrics were last logged."""
    anchor: tuple[int, float] = (0, 0.0)
    """The steps and the progress at the last change of budget."""

    @property
    def progress(self) -> float:
        """From 0 to 1 over the run. Schedules are functions of it."""
        steps, progress = self.anchor
        if self.env_steps >= self.budget:
            return 1.0
        return progress + (1 - progress) * (self.env_steps - steps) / (self.budget - steps)

    def change_budget(self, budget: int) -> None:
        """Schedules run on from their current values, and reach their ends at the new budget."""
        if budget != self.budget:
            self.anchor, self.budget = (self.env_steps, self.progress), budget


@dataclass
class Rows:
    """The logged metrics."""

    new: dict[str, float] | None = None
    """The row of the epoch that has just ended, if it logged one."""
    latest: dict[str, float] = field(default_factory=dict)
    """The latest value of each column."""


class Run(LightningModule):
    clock: Clock
    rows: Rows
    seed: int
    best_by: str
    """The column that picks the best checkpoint."""
    saves_replay = True
    interrupted_by: int | None = None
    """The signal that stopped the run."""

    def config(self) -> dict[str, Any]:
        """The config that reruns the run, in plain values."""
        raise NotImplementedError

    def default_name(self) -> str:
        raise NotImplementedError

    def results(self) -> dict[str, Any]:
        """Test the current weights. Returns the contents of `results.json`."""
        raise NotImplementedError

    def notify(self, message: str) -> None:
        if self.global_rank == 0:
            print(message, file=sys.stderr, flush=True)
