"""Gymnasium environments as a batch."""

from collections.abc import Sequence
from typing import override

import gymnasium
import numpy as np

from lightning_rl.envs.infos import success_in
from lightning_rl.envs.protocol import Figures, Outcome, Step, View
from lightning_rl.envs.simulators import Result, SimulatorBatch
from lightning_rl.envs.single_agent import SOLE_GROUP, sole_group, sole_step, sole_view, with_agent_axis
from lightning_rl.envs.spaces import space_tree, stack_observations


class GymnasiumBatch(SimulatorBatch):
    def __init__(self, simulators: Sequence[gymnasium.Env], info_keywords: Sequence[str] = ()) -> None:
        super().__init__(simulators, info_keywords)
        self.groups = sole_group(simulators[0].observation_space, simulators[0].action_space)
        self._layout = space_tree(simulators[0].observation_space)
        # Most steps end nothing, and these spare them four new arrays.
        self._everyone, self._no_one = np.ones((self.n_envs, 1), bool), np.zeros((self.n_envs, 1), bool)
        self._none_done = self._no_one[:, 0]

    @override
    def report(self, means: Figures) -> Figures:
        own_report = getattr(self.unwrapped, "report_means", None)
        return own_report(means) if own_report else means

    @override
    def _reset_copy(self, row: int, seed: int) -> Result:
        observation, info = self.simulators[row].reset(seed=seed)
        return observation, info

    @override
    def _step_copies(self, rows: slice, actions: dict[str, np.ndarray]) -> list[Result]:
        pairs = zip(self.simulators[rows], actions[SOLE_GROUP][rows, 0], strict=True)
        results = [simulator.step(action) for simulator, action in pairs]
        for row, result in enumerate(results if self._infos.values else (), rows.start or 0):
            self._infos.note(row, result[4])
        return results

    @override
    def _total_reward(self, result: Result) -> float:
        return float(result[1])

    @override
    def _views(self, results: Sequence[Result]) -> dict[str, View]:
        observation = stack_observations(self._layout, [result[0] for result in results])
        return {SOLE_GROUP: sole_view(observation, len(results))}

    @override
    def _step(self, results: Sequence[Result]) -> Step:
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        observation, reward = stack_observations(self._layout, observations), np.array(rewards, np.float64)
        if not (any(terminated) or any(truncated)):
            view = View(with_agent_axis(observation), self._everyone)
            return Step({SOLE_GROUP: Outcome(view, reward[:, None], self._no_one, self._no_one)}, self._none_done, {})
        success = np.array([success_in(info) if info else np.nan for info in infos])
        return sole_step(
            observation, reward, np.array(terminated, bool), np.array(truncated, bool), {"success": success}
        )
