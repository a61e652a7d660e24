"""The tasks in which the rules must be changed."""

from collections.abc import Sequence
from typing import override

import numpy as np

from lightning_rl.envs.protocol import Figures
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError, check_choice, check_count
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.envs.baselines import baseline_successes
from lightning_rl.tasks.baba.envs.rule_levels import N_OTHER_THINGS, TASKS, draft_level, shows_held_out_pair
from lightning_rl.tasks.baba.envs.task import MOVE_NAMES, BabaEnv, BabaTask, Grid
from lightning_rl.tasks.baba.planning import search, teacher
from lightning_rl.tasks.baba.planning.planner import new_tree, replant
from lightning_rl.tasks.baba.planning.walking import new_flood

SMALLEST, LARGEST = 8, 40
TRAINING_TASKS = ("make_win", "break_stop", "make_you")


class RuleTask(BabaTask):
    """Each level is dealt only once the planner has solved it. It is observed as `BabaLevel-v0` observes its own.

    Args:
        tasks: Drawn with equal chances: `make_win`, `break_stop`, `make_you`, `break_stop_make_win`.
        split: `train`, or `held_out` for pairs of an object and a role that training never shows.
        size: The side of the board, inside its border.
        max_steps: The time limit.
        spread: For a curriculum: the player, the words and the goal start at most about so many steps apart.
    """

    state_names = (*BabaTask.state_names, "plans", "playing")
    margin = 1

    def __init__(
        self,
        n_envs: int,
        tasks: Sequence[str] = TRAINING_TASKS,
        split: str = "train",
        size: int = 9,
        max_steps: int = 100,
        spread: int | None = None,
    ) -> None:
        tasks = [tasks] if isinstance(tasks, str) else tasks
        if not isinstance(tasks, list | tuple) or not tasks:
            raise InputError(f"tasks must be a list of {', '.join(TASKS)}, not {tasks!r}.")
        self.tasks = [check_choice("Each of tasks", task, TASKS) for task in tasks]
        self.held_out = check_choice("split", split, ("train", "held_out")) == "held_out"
        self.size = check_count("size", size, SMALLEST, LARGEST)
        self.spread = None if spread is None else check_count("spread", spread)
        side, limit = self.size + 2, check_count("max_steps", max_steps, low=20)
        self.grid = Grid(range(engine.N_KINDS), side, side, self.margin)
        super().__init__(n_envs, self.grid.space, len(MOVE_NAMES), (side, side), N_OTHER_THINGS + self.size, limit)
        self.plans, self.playing = np.zeros((n_envs, teacher.MAX_PUSHES, 4), np.int64), np.ones(n_envs, bool)
        self.flood = new_flood(self.board)
        self.tree = new_tree(self.things[0], search.PLAIN, 4_000 + 4 * self.board.first.size)

    def _plan(self, row: int) -> int:
        """The steps of a new plan for a copy, or 0."""
        replant(self.tree, self.things[row])
        steps = teacher.make_plan(self.tree, self.board, self.flood, self.plans[row])
        if not steps or (not self.held_out and shows_held_out_pair(self.tree.rules[0])):
            self.plans[row] = steps = 0
        return steps

    @override
    def deal(self, rows: np.ndarray) -> None:
        for row in rows.tolist():
            task, steps = self.tasks[self.rng.integers(len(self.tasks))], 0
            while not 0 < steps <= self.step_limit:
                self.things[row] = draft_level(self.rng, task, self.size, self.held_out, self.spread)
                as_drafted = self.things[row].copy()
                engine.read_rules(self.things[row], self.rules[row], self.board, 1)
                # Words that fall side by side can spell a rule that no one meant.
                meant = np.array_equal(self.things[row], as_drafted) and as_meant(
                    task, self.things[row], self.rules[row]
                )
                steps = self._plan(row) if meant and (self.held_out or not shows_held_out_pair(self.rules[row])) else 0
                steps *= changes_the_rules(self.rules[row], self.tree.rules[0])
        self.playing[rows] = True

    @override
    def observe(self, things: np.ndarray) -> np.ndarray:
        return self.grid(things)

    @override
    def advance(self, actions: np.ndarray) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        outcome = super().advance(actions)
        self.playing = ~(outcome[2] | outcome[3])
        return outcome

    @override
    def states(self) -> dict[str, np.ndarray]:
        """The teacher's advice for each cell. A copy whose words have left its plan is planned again."""
        advice = np.zeros((self.n_envs, self.size, self.size), np.float32)
        teacher.advise(self.things, self.rules, self.board, self.flood, self.plans, advice)
        for row in np.flatnonzero(self.playing & ~advice.any((1, 2))).tolist():
            one = slice(row, row + 1)
            if self._plan(row):
                teacher.advise(self.things[one], self.rules[one], self.board, self.flood, self.plans[one], advice[one])
        return {SOLE_GROUP: advice.reshape(self.n_envs, 1, -1)}

    @override
    def report(self, means: Figures) -> Figures:
        return means | baseline_successes(self)


def as_meant(task: str, things: np.ndarray, rules: np.ndarray) -> bool:
    """One object is YOU, and one is WIN unless that is the task."""
    kinds = things[:, engine.KIND]
    bits = rules[engine.BITS, kinds[(kinds >= 0) & (kinds < engine.FIRST_NAME)]]
    return np.count_nonzero(bits & engine.YOU) == 1 and np.count_nonzero(bits & engine.WIN) == ("make_win" not in task)


def changes_the_rules(before: np.ndarray, after: np.ndarray) -> bool:
    return not np.array_equal(before, after)


class RulesEnv(BabaEnv):
    batch_class = RuleTask
