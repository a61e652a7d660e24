"""The role task (Senter, after Hanjie et al. 2021): reach what is WIN and avoid what is DEFEAT, as what is YOU."""

from typing import override

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.envs.trees import Tree
from lightning_rl.errors import check_choice, check_count
from lightning_rl.tasks.baba.engine import FIRST_NAME, FIRST_PROPERTY, IS, KIND, MOVES
from lightning_rl.tasks.baba.envs.role_levels import (
    N_KINDS,
    N_ROLES,
    N_THINGS,
    NAME_SLOTS,
    ROLE_SLOTS,
    SPLITS,
    deal_levels,
)
from lightning_rl.tasks.baba.envs.task import BabaEnv, BabaTask, Grid

SMALLEST, LARGEST = 5, 100
STEPS_PER_UNIT_OF_SIZE = 7.5

OBJECT_KINDS = range(N_KINDS)
NAME_KINDS = range(FIRST_NAME, FIRST_NAME + N_KINDS)
IS_AND_ROLE_KINDS = range(IS, FIRST_PROPERTY + N_ROLES)


class RoleTask(BabaTask):
    """The rules of all three variants, which differ in what is walkable and what is seen.

    Args:
        size: The side of the board, with its edge.
        split: Which kinds take the roles: `train`, `held_out` or `unseen_pairs`.
    """

    def __init__(self, n_envs: int, size: int = 10, split: str = "train") -> None:
        self.size = check_count("size", size, SMALLEST, LARGEST)
        self.triples = SPLITS[check_choice("split", split, SPLITS)]
        limit = int(STEPS_PER_UNIT_OF_SIZE * self.size)
        super().__init__(n_envs, self._lay_out_observation(), len(MOVES), (self.size, self.size), N_THINGS, limit)

    def _lay_out_observation(self) -> Space:
        raise NotImplementedError

    @override
    def deal(self, rows: np.ndarray) -> None:
        deal_levels(self.rng, self.triples, self.size, rows, self.things, self.rules, self.board)


class ExternalTask(RoleTask):
    """The rules are off the board, and come as two tables with a row for each rule."""

    margin = 1

    @override
    def _lay_out_observation(self) -> Space:
        self.objects = Grid(OBJECT_KINDS, self.size, self.size, self.margin)
        names, roles = spaces.MultiBinary([N_ROLES, N_KINDS]), spaces.MultiBinary([N_ROLES, N_ROLES])
        return spaces.Dict({"objects": self.objects.space, "names": names, "roles": roles})

    @override
    def observe(self, things: np.ndarray) -> Tree:
        return {
            "objects": self.objects(things),
            "names": (things[:, NAME_SLOTS, KIND, None] == NAME_KINDS).astype(np.int8),
            "roles": (things[:, ROLE_SLOTS, KIND, None] == IS_AND_ROLE_KINDS[1:]).astype(np.int8),
        }


class InternalTask(RoleTask):
    """The rules are words on the board's edge. Objects, names, and IS with the roles each have their own grid."""

    @override
    def _lay_out_observation(self) -> Space:
        kinds = {"objects": OBJECT_KINDS, "names": NAME_KINDS, "roles": IS_AND_ROLE_KINDS}
        self.grids = {key: Grid(kinds[key], self.size, self.size) for key in kinds}
        return spaces.Dict({key: grid.space for key, grid in self.grids.items()})

    @override
    def observe(self, things: np.ndarray) -> Tree:
        return {key: grid(things) for key, grid in self.grids.items()}


class MixedTask(RoleTask):
    """As internal, but all in one grid, with nothing to say which channels are objects, names or roles."""

    @override
    def _lay_out_observation(self) -> Space:
        self.grid = Grid([*OBJECT_KINDS, *NAME_KINDS, *IS_AND_ROLE_KINDS], self.size, self.size)
        return self.grid.space

    @override
    def observe(self, things: np.ndarray) -> Tree:
        return self.grid(things)


class ExternalEnv(BabaEnv):
    batch_class = ExternalTask


class InternalEnv(BabaEnv):
    batch_class = InternalTask


class MixedEnv(BabaEnv):
    batch_class = MixedTask
