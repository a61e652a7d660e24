"""A batch made of separate foreign simulators."""

import pickle
import random
from abc import abstractmethod
from collections.abc import Sequence
from operator import add, itemgetter
from typing import Any, override

import numpy as np

from lightning_rl.envs.infos import InfoNumbers
from lightning_rl.envs.protocol import BatchedEnv, CannotRestore, State, Step, View
from lightning_rl.envs.scoring import scorekeeper_of
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.envs.wrapper_statistics import Statistics, WrapperStatistics, pooled

LONGEST_REPLAY = 100_000
"""Longer episodes cannot be restored. Without a limit, a task that never ends would fill the memory."""

type Result = tuple[Any, ...]
"""What one simulator gave for a reset or a step."""


class SimulatorBatch(BatchedEnv):
    """Seeds each episode and remembers its actions, so that a saved state is restored by playing them again.

    Pickling is no way to save a simulator: Box2D, MuJoCo and mpe2 come back fresh, and unpickling runs code.
    """

    fresh_arrays = True

    def __init__(self, simulators: Sequence[Any], info_keywords: Sequence[str]) -> None:
        self.simulators, self._infos = simulators, InfoNumbers(info_keywords, len(simulators))
        self.n_envs, study = len(simulators), getattr(self.unwrapped, "study", None)
        self.study = study if isinstance(study, str) and "." in study else None
        self._seeders = [np.random.default_rng(row) for row in range(self.n_envs)]
        self._episode_seeds = np.zeros(self.n_envs, np.int64)
        self._n_steps, self._began_at = 0, np.zeros(self.n_envs, np.int64)
        self._reward_sums = [0.0] * self.n_envs
        self._recent_actions: list[dict[str, np.ndarray]] = []
        self._latest: list[Any] = [None] * self.n_envs
        self._next_life: dict[int, Result] = {}
        """For a copy whose episode has ended while its game goes on, what the reset is to give."""
        self._scorekeepers: list[Any] = [keeper for simulator in simulators if (keeper := scorekeeper_of(simulator))]
        self._statistics = [found for simulator in simulators if (found := WrapperStatistics(simulator)).estimates]
        self._first_statistics = [each.state_dict() for each in self._statistics]
        """As they were when each copy's episode began."""

    @abstractmethod
    def _reset_copy(self, row: int, seed: int) -> Result:
        """Reset one simulator. Returns a tuple that `_views` understands."""

    @abstractmethod
    def _step_copies(self, rows: slice, actions: dict[str, np.ndarray]) -> list[Result]:
        """Step some simulators with their rows of the actions. Returns tuples that `_views` and `_step` understand."""

    @abstractmethod
    def _total_reward(self, result: Result) -> float: ...

    @abstractmethod
    def _views(self, results: Sequence[Result]) -> dict[str, View]: ...

    @abstractmethod
    def _step(self, results: Sequence[Result]) -> Step: ...

    @override
    def seed(self, seeds: np.ndarray) -> None:
        self._seeders = [np.random.default_rng(seed) for seed in seeds]
        self._next_life.clear()

    @property
    @override
    def unwrapped(self) -> Any:
        return self.simulators[0].unwrapped

    @property
    def _ages(self) -> np.ndarray:
        return self._n_steps - self._began_at

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        for row in rows.tolist():
            if row in self._next_life:
                self._latest[row] = self._next_life.pop(row)
                continue
            if self._statistics:
                self._first_statistics[row] = self._statistics[row].state_dict()
            self._episode_seeds[row] = seed = int(self._seeders[row].integers(2**31))
            self._began_at[row], self._reward_sums[row] = self._n_steps, 0.0
            self._infos.forget(row)
            self._latest[row] = self._reset_copy(row, seed)
        del self._recent_actions[: max(len(self._recent_actions) - self._ages.max(), 0)]
        return self._views([self._latest[row] for row in rows.tolist()])

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        if len(self._recent_actions) == LONGEST_REPLAY:
            self._recent_actions.clear()
        # A copy, because some simulators clip their action in place.
        self._recent_actions.append(map_tree(np.ndarray.copy, actions))
        self._n_steps += 1
        self._latest = self._step_copies(slice(None), actions)
        step = self._step(self._latest)
        if self._infos.values:
            step.metrics.update(self._infos.snapshot())
        if self._scorekeepers and None not in (totals := [keeper.total for keeper in self._scorekeepers]):
            step.metrics.update({"return": np.array(totals), "length": self._ages})
            step.metrics["return"][list(self._next_life)] = np.nan
        self._reward_sums = list(map(add, self._reward_sums, map(self._total_reward, self._latest), strict=True))
        return step

    @override
    def state_dict(self) -> State:
        return {
            "seeders": [seeder.bit_generator.state for seeder in self._seeders],
            "episode_seeds": self._episode_seeds.copy(),
            "ages": self._ages,
            "reward_sums": np.array(self._reward_sums),
            "actions": self._stacked_actions(),
            "views": self._seen(),
            "statistics": self._first_statistics.copy(),
        }

    def _stacked_actions(self) -> Tree:
        return map_tree(lambda *steps: np.array(steps), *self._recent_actions) if self._recent_actions else {}

    def _seen(self) -> list[np.ndarray]:
        return list(leaves(tuple(view[:2] for view in self._views(self._latest).values())))

    @override
    def statistics(self) -> Statistics:
        return pooled([each.get() for each in self._statistics])

    @override
    def load_state_dict(self, state: State) -> None:
        for seeder, seeder_state in zip(self._seeders, state["seeders"], strict=True):
            seeder.bit_generator.state = seeder_state
        self._episode_seeds, self._began_at = state["episode_seeds"].copy(), self._n_steps - state["ages"]
        n_steps = len(next(leaves(state["actions"]), ()))
        self._recent_actions = [map_tree(itemgetter(step), state["actions"]) for step in range(n_steps)]
        self._first_statistics = list(state.get("statistics") or self._first_statistics)
        for statistics, first in zip(self._statistics, self._first_statistics, strict=True):
            statistics.load_state_dict(first)
        if self._ages.max() > len(self._recent_actions):
            raise CannotRestore(f"an episode is longer than {LONGEST_REPLAY:,} steps")
        global_states = _global_generator_states()
        try:
            self._reward_sums = [self._replay(row) for row in range(self.n_envs)]
        except Exception as error:  # off its old path, a simulator may well reject an old action
            raise CannotRestore(f"playing an episode's actions again raised {error!r}") from error
        if _global_generator_states() != global_states:
            raise CannotRestore("it draws from the global generator of random or NumPy, not from its own seed")
        if not all(map(np.array_equal, self._seen(), state["views"], strict=True)):
            raise CannotRestore("the same seed and actions led to another observation")
        if not np.allclose(self._reward_sums, state["reward_sums"], rtol=1e-12, atol=1e-12):
            raise CannotRestore("the same seed and actions led to other rewards")

    def _replay(self, row: int) -> float:
        self._infos.forget(row)
        self._latest[row], reward_sum = self._reset_copy(row, int(self._episode_seeds[row])), 0.0
        for actions in self._recent_actions[len(self._recent_actions) - self._ages[row] :]:
            (self._latest[row],) = self._step_copies(slice(row, row + 1), map_tree(np.copy, actions))
            reward_sum += self._total_reward(self._latest[row])
            self._latest[row] = self._next_life.pop(row, self._latest[row])
        return reward_sum

    @override
    def close(self) -> None:
        for simulator in self.simulators:
            simulator.close()


def _global_generator_states() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
