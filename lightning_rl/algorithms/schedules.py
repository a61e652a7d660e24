"""Hyperparameters that change over a run."""

import math
from dataclasses import dataclass

from lightning_rl.errors import InputError, check_number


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
    if isinstance(given, dict):
        if not {"start", "end"} <= given.keys() <= {"start", "end", "fraction"}:
            raise InputError(f"{name} takes start, end and optionally fraction, not {', '.join(map(str, given))}.")
        given = Schedule(**given)
    schedule = given if isinstance(given, Schedule) else Schedule(given, given)
    start, end = (check_number(name, value, 0, high) for value in (schedule.start, schedule.end))
    return Schedule(start, end, check_number(f"{name}.fraction", schedule.fraction, 0, 1))
