"""The role task (Senter, after Hanjie et al. 2021): reach what is WIN and avoid what is DEFEAT, as what is YOU."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.envs import BatchOfOne, SingleAgentBatch
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import check_choice, check_count
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.engine import FIRST_NAME, FIRST_PROPERTY, IS, KIND
from lightning_rl.tasks.baba.role_levels import N_KINDS, N_ROLES, N_THINGS, NAME_SLOTS, ROLE_SLOTS, SPLITS, deal_levels

SMALLEST, LARGEST = 5, 100
STEPS_PER_UNIT_OF_SIZE = 7.5

OBJECT_KINDS = range(N_KINDS)
NAME_KINDS = range(FIRST_NAME, FIRST_NAME + N_KINDS)
IS_AND_ROLE_KINDS = range(IS, FIRST_PROPERTY + N_ROLES)


class Grid:
    """Draws some kinds of things as a one-hot [y, x, channel] grid, leaving out a margin."""

    def __init__(self, kinds: range | list[int], size: int, margin: int = 0) -> None:
        self.margin = margin
        self.space = spaces.MultiBinary([size - 2 * margin, size - 2 * margin, len(kinds)])
        self.channel_of_kind = np.full(FIRST_PROPERTY + len(engine.PROPERTIES), -1)
        self.channel_of_kind[kinds] = range(len(kinds))

    def __call__(self, things: np.ndarray) -> np.ndarray:
        grid = np.zeros((len(things), *self.space.shape), np.int8)
        engine.one_hot_grid(things, self.channel_of_kind, grid, self.margin)
        return grid


class RoleTask(SingleAgentBatch):
    """The rules of all three variants, which differ in what is walkable and what is seen.

    Args:
        size: The side of the board, with its edge.
        split: Which kinds take the roles: `train`, `held_out` or `unseen_pairs`.
    """

    state_names = ("things", "rules", "ages")
    margin: ClassVar[int] = 0
    """The width of the edge that cannot be walked on."""

    def __init__(self, n_envs: int, size: int = 10, split: str = "train") -> None:
        self.size = check_count("size", size, SMALLEST, LARGEST)
        self.triples = SPLITS[check_choice("split", split, SPLITS)]
        super().__init__(n_envs, self._lay_out_observation(), spaces.Discrete(len(engine.MOVES)))
        self.step_limit = int(STEPS_PER_UNIT_OF_SIZE * self.size)
        self.bounds = np.array([self.margin] * 2 + [self.size - self.margin] * 2)
        self.things = np.zeros((n_envs, N_THINGS, 3), np.int16)
        self.rules = np.zeros((n_envs, len(engine.OBJECTS)), np.int16)
        self.ages = np.zeros(n_envs, np.int64)

    def _lay_out_observation(self) -> Space:
        raise NotImplementedError

    def observe(self, things: np.ndarray) -> Tree:
        raise NotImplementedError

    def begin(self, rows: np.ndarray) -> Tree:
        deal_levels(self.rng, self.triples, self.size, rows, self.things, self.rules)
        self.ages[rows] = 0
        return self.observe(self.things[rows])

    def advance(self, actions: np.ndarray) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        status = engine.play(self.things, self.rules, self.bounds, np.ascontiguousarray(actions, np.int64))
        self.ages += 1
        terminated = status != engine.PLAYING
        truncated = ~terminated & (self.ages >= self.step_limit)
        return self.observe(self.things), status.astype(float), terminated, truncated, {"success": status == engine.WON}


class ExternalTask(RoleTask):
    """The rules are off the board, and come as two tables with a row for each rule."""

    margin = 1

    def _lay_out_observation(self) -> Space:
        self.objects = Grid(OBJECT_KINDS, self.size, self.margin)
        names, roles = spaces.MultiBinary([N_ROLES, N_KINDS]), spaces.MultiBinary([N_ROLES, N_ROLES])
        return spaces.Dict({"objects": self.objects.space, "names": names, "roles": roles})

    def observe(self, things: np.ndarray) -> Tree:
        return {
            "objects": self.objects(things),
            "names": (things[:, NAME_SLOTS, KIND, None] == NAME_KINDS).astype(np.int8),
            "roles": (things[:, ROLE_SLOTS, KIND, None] == IS_AND_ROLE_KINDS[1:]).astype(np.int8),
        }


class InternalTask(RoleTask):
    """The rules are words on the board's edge. Objects, names, and IS with the roles each have their own grid."""

    def _lay_out_observation(self) -> Space:
        kinds = {"objects": OBJECT_KINDS, "names": NAME_KINDS, "roles": IS_AND_ROLE_KINDS}
        self.grids = {key: Grid(kinds[key], self.size) for key in kinds}
        return spaces.Dict({key: grid.space for key, grid in self.grids.items()})

    def observe(self, things: np.ndarray) -> Tree:
        return {key: grid(things) for key, grid in self.grids.items()}


class MixedTask(RoleTask):
    """As internal, but all in one grid, with nothing to say which channels are objects, names or roles."""

    def _lay_out_observation(self) -> Space:
        self.grid = Grid([*OBJECT_KINDS, *NAME_KINDS, *IS_AND_ROLE_KINDS], self.size)
        return self.grid.space

    def observe(self, things: np.ndarray) -> Tree:
        return self.grid(things)


class RoleEnv(BatchOfOne):
    metadata: dict[str, Any] = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012 (Gymnasium's own form)
    batch: RoleTask

    def render(self) -> Any:
        """The board as text: objects in lower case, and words in upper case."""
        if self.render_mode != "ansi":
            return None
        labels = [*engine.OBJECTS, *(word.upper() for word in (*engine.OBJECTS, "is", *engine.PROPERTIES))]
        cells = {(x, y): labels[kind] for kind, x, y in self.batch.things[0] if kind != engine.GONE}
        side = range(self.batch.size)
        return "\n".join("".join(cells.get((x, y), ".").center(7) for x in side).rstrip() for y in side)


class ExternalEnv(RoleEnv):
    batch_class = ExternalTask


class InternalEnv(RoleEnv):
    batch_class = InternalTask


class MixedEnv(RoleEnv):
    batch_class = MixedTask
