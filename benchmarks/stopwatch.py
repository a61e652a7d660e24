"""Timing the steady part of a run, in the process that makes it."""

import json
import math
import time


class Stopwatch:
    """Times the steps from `warm_up` to `last`."""

    def __init__(self, warm_up: int, last: float = math.inf) -> None:
        self.warm_up, self.last, self.first = warm_up, last, (0, 0.0)
        self.figures: dict[str, float] = {}

    def tick(self, steps: int) -> None:
        if steps >= self.warm_up and not self.first[0]:
            self.first = (steps, time.time())

    def stop(self, steps: int) -> None:
        speed = (steps - self.first[0]) / (time.time() - self.first[1])
        self.figures |= {"steps_per_second": speed, "steps": steps, "warm_at": self.first[1]}


def report(figures: dict[str, float]) -> None:
    """As the last line of output, for the process that started this one."""
    print("\n" + json.dumps(figures))
