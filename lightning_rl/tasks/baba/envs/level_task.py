"""Any one level of the Keke AI Competition."""

from typing import override

import numpy as np

from lightning_rl.errors import check_count
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.envs.task import MOVE_NAMES, BabaEnv, BabaTask, Grid
from lightning_rl.tasks.baba.levels import parse_level

FIRST_LEVEL = """
__________
_B12..F13_
_........_
_...w...._
_.b.w..f._
_W..w...._
_1..w...._
_6..w.R15_
__________
"""


class LevelTask(BabaTask):
    """Observes the cells inside the border, with a channel for each kind of object and word.

    Args:
        level: In the competition's letters, with its border.
        max_steps: The time limit.
    """

    margin = 1

    def __init__(self, n_envs: int, level: str = FIRST_LEVEL, max_steps: int = 1_000) -> None:
        parsed = parse_level(level)
        self.start_things, self.start_rules, _ = engine.start_of(parsed)
        self.grid = Grid(range(engine.N_KINDS), parsed.width, parsed.height, self.margin)
        sides, limit = (parsed.width, parsed.height), check_count("max_steps", max_steps)
        super().__init__(n_envs, self.grid.space, len(MOVE_NAMES), sides, len(parsed.things), limit)

    @override
    def deal(self, rows: np.ndarray) -> None:
        self.things[rows], self.rules[rows] = self.start_things, self.start_rules

    @override
    def observe(self, things: np.ndarray) -> np.ndarray:
        return self.grid(things)


class LevelEnv(BabaEnv):
    batch_class = LevelTask
