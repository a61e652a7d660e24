"""Hyperparameters that change over a run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from lightning_rl.errors import InputError, check_number
from lightning_rl.zoo import advice_on_value


@dataclass
class Schedule:
    """A straight line over a run's steps.

    Args:
        start: The first value.
        end: The last value.
        fraction: The part of the run after which the value stays at its end.
    """

    start: float
    end: float
    fraction: float = 1.0

    def at(self, progress: float) -> float:
        if progress >= self.fraction:
            return self.end
        return self.start + (self.end - self.start) * progress / self.fraction


def as_schedule(name: str, given: float | Schedule | dict, high: float = math.inf) -> Schedule:
    if isinstance(given, str) and (advice := advice_on_value(name, given)):
        raise InputError(advice)
    if isinstance(given, dict):
        if not {"start", "end"} <= given.keys() <= {"start", "end", "fraction"}:
            raise InputError(f"{name} takes start, end and optionally fraction, not {', '.join(map(str, given))}.")
        given = Schedule(**given)
    schedule = given if isinstance(given, Schedule) else Schedule(given, given)
    start, end = (check_number(name, value, 0, high) for value in (schedule.start, schedule.end))
    return Schedule(start, end, check_number(f"{name}.fraction", schedule.fraction, 0, 1))


class Schedules(dict[str, Schedule]):
    """A run's schedules by name.

    Args:
        progress_of: How far a schedule has come, from 0 to 1.
    """

    def __init__(self, progress_of: Callable[[str], float]) -> None:
        super().__init__()
        self.progress_of = progress_of
        self._values: Mapping[str, Tensor | float] = {}
        self._numbers: dict[str, float] = {}
        self._pinned = False

    def value(self, name: str) -> float:
        if self._pinned:
            return cast(float, self._values[name])
        return self[name].at(self.progress_of(name))

    def changing(self) -> dict[str, float]:
        return {name: self.value(name) for name, line in self.items() if line.start != line.end}

    def pin(self, device: torch.device) -> None:
        """Give the values that change as tensors, until `unpin`. Code would be compiled again for each number."""
        if (numbers := {name: line.at(self.progress_of(name)) for name, line in self.items()}) != self._numbers:
            changing, self._numbers = self.changing(), numbers
            self._values = numbers | {name: torch.full((), number, device=device) for name, number in changing.items()}
        self._pinned = True

    def unpin(self) -> None:
        self._pinned = False
