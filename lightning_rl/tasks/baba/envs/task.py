"""What all the Baba tasks share: a batch of boards on the one engine, and its Gymnasium face."""

from collections.abc import Sequence
from typing import Any, ClassVar, override

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.envs import BatchOfOne, SingleAgentBatch
from lightning_rl.envs.protocol import State
from lightning_rl.envs.trees import Tree
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.engine import FIRST_NAME, GONE, KIND, LABELS, X, Y
from lightning_rl.tasks.baba.kernels import kernel

MOVE_NAMES = ("up", "down", "left", "right", "wait")


class Grid:
    """Draws some kinds of things as a one-hot [y, x, channel] grid, leaving out a margin."""

    def __init__(self, kinds: Sequence[int], width: int, height: int, margin: int = 0) -> None:
        self.margin = margin
        self.space = spaces.MultiBinary([height - 2 * margin, width - 2 * margin, len(kinds)])
        self.channel_of_kind = np.full(engine.N_KINDS, -1)
        self.channel_of_kind[list(kinds)] = range(len(kinds))

    def __call__(self, things: np.ndarray) -> np.ndarray:
        grid = np.zeros((len(things), *self.space.shape), np.int8)
        _one_hot_grid(things, self.channel_of_kind, grid, self.margin)
        return grid


class BabaTask(SingleAgentBatch):
    """A win pays 1 and a loss costs 1, and both end the episode. A subclass deals the levels and observes them."""

    state_names: ClassVar[tuple[str, ...]] = ("things", "ages")
    study = "lightning_rl.tasks.baba.study.BabaStudy"
    fresh_arrays = True
    margin: ClassVar[int] = 0
    """The width of the edge that cannot be walked on."""

    def __init__(
        self, n_envs: int, observation_space: Space, n_moves: int, sides: tuple[int, int], n_slots: int, step_limit: int
    ) -> None:
        super().__init__(n_envs, observation_space, spaces.Discrete(n_moves))
        (self.width, self.height), self.step_limit = sides, step_limit
        self.board = engine.new_board(*sides, n_slots, self.margin)
        self.things, self.rules = engine.new_things(n_envs, n_slots), engine.new_rules(n_envs)
        self.ages = np.zeros(n_envs, np.int64)

    def deal(self, rows: np.ndarray) -> None:
        """Write new things and rules into these copies."""
        raise NotImplementedError

    def observe(self, things: np.ndarray) -> Tree:
        raise NotImplementedError

    @override
    def begin(self, rows: np.ndarray) -> Tree:
        self.deal(rows)
        self.ages[rows] = 0
        return self.observe(self.things[rows])

    @override
    def advance(self, actions: np.ndarray) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        status = np.empty(self.n_envs, np.int8)
        engine.play(self.things, self.rules, self.board, np.ascontiguousarray(actions, np.int64), status)
        self.ages += 1
        terminated = status != engine.PLAYING
        truncated = ~terminated & (self.ages >= self.step_limit)
        return self.observe(self.things), status.astype(float), terminated, truncated, {"success": status == engine.WON}

    @override
    def load_state_dict(self, state: State) -> None:
        # Things may be saved without a facing, which only MOVE reads.
        saved, things = state["things"], engine.new_things(*self.things.shape[:2])
        things[..., : saved.shape[-1]] = saved
        super().load_state_dict(state | {"things": things})
        for level, rules in zip(self.things, self.rules, strict=True):
            engine.read_rules(level, rules, self.board, 0)

    def walkable(self, x: int, y: int) -> bool:
        return self.board.left <= x < self.board.right and self.board.top <= y < self.board.bottom

    def on_top(self) -> dict[tuple[int, int], list[int]]:
        """The kinds in each cell of the first copy, from the bottom up: scenery, then what has a role, then words."""
        bits = self.rules[0, engine.BITS]

        def height(kind: int) -> tuple[bool, ...]:
            return (True,) * 3 if kind >= FIRST_NAME else (False, bool(bits[kind] & engine.YOU), bool(bits[kind]))

        cells: dict[tuple[int, int], list[int]] = {}
        for kind, x, y, _ in sorted(self.things[0].tolist(), key=lambda thing: height(thing[0])):
            if kind != GONE:
                cells.setdefault((x, y), []).append(kind)
        return cells


class BabaEnv(BatchOfOne):
    metadata: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    batch: BabaTask

    @property
    def action_names(self) -> tuple[str, ...]:
        return MOVE_NAMES[: self.action_space.n]  # type: ignore[attr-defined]

    @override
    def render(self) -> Any:
        """As text, objects are in lower case, and words in upper case."""
        batch = self.batch
        if self.render_mode == "rgb_array":
            from lightning_rl.tasks.baba.envs.drawing import draw_board  # training never needs the fonts

            return np.asarray(draw_board(batch.on_top(), batch.width, batch.height, batch.margin))
        if self.render_mode != "ansi":
            return None
        cells = {cell: LABELS[kinds[-1]] for cell, kinds in batch.on_top().items()}
        rows = [
            [cells.get((x, y), "." if batch.walkable(x, y) else "") for x in range(batch.width)]
            for y in range(batch.height)
        ]
        return "\n".join("".join(cell.center(7) for cell in row).rstrip() for row in rows)


@kernel
def _one_hot_grid(things: np.ndarray, channel_of_kind: np.ndarray, grid: np.ndarray, origin: int) -> None:
    """Mark things on a zeroed `grid[level, y, x, channel]`, leaving out the kinds whose channel is -1."""
    for level in range(len(things)):
        for slot in range(things.shape[1]):
            kind = things[level, slot, KIND]
            if kind != GONE and channel_of_kind[kind] >= 0:
                grid[level, things[level, slot, Y] - origin, things[level, slot, X] - origin, channel_of_kind[kind]] = 1
