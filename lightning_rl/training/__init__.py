"""The parts that an algorithm has: its updaters, ranks, schedules, target networks, clock and rows of metrics."""

from lightning_rl.training.losses import Loss
from lightning_rl.training.schedules import Schedule
from lightning_rl.training.updater import Updater

__all__ = ["Loss", "Schedule", "Updater"]
