"""Gymnasium environments as a batch."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from lightning_rl.envs.copies import Copies, success_in
from lightning_rl.envs.protocol import Step, View
from lightning_rl.envs.single_agent import SOLE_GROUP, sole_group, sole_step, sole_view
from lightning_rl.envs.spaces import space_tree, stack_observations


class GymnasiumBatch(Copies):
    def __init__(self, simulators: Sequence[gymnasium.Env]) -> None:
        super().__init__(simulators)
        self.groups = sole_group(simulators[0].observation_space, simulators[0].action_space)
        self._layout = space_tree(simulators[0].observation_space)
        self.study = getattr(simulators[0].unwrapped, "study", None)

    def report(self, means: dict[str, Any]) -> dict[str, Any]:
        own_report = getattr(self.simulators[0].unwrapped, "report_means", None)
        return own_report(means) if own_report else means

    def _reset_copy(self, row: int, seed: int) -> tuple[Any, ...]:
        observation, info = self.simulators[row].reset(seed=seed)
        return observation, info

    def _step_copy(self, row: int, actions: dict[str, np.ndarray]) -> tuple[Any, ...]:
        return self.simulators[row].step(actions[SOLE_GROUP][row, 0])

    def _views(self, results: Sequence[tuple[Any, ...]]) -> dict[str, View]:
        observation = stack_observations(self._layout, [result[0] for result in results])
        return {SOLE_GROUP: sole_view(observation, len(results))}

    def _step(self, results: Sequence[tuple[Any, ...]]) -> Step:
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        ended = any(terminated) or any(truncated)
        return sole_step(
            stack_observations(self._layout, observations),
            np.array(rewards, np.float64),
            np.array(terminated, bool),
            np.array(truncated, bool),
            {"success": np.array([success_in(info) if info else np.nan for info in infos])} if ended else {},
        )
