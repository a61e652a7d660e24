"""Gymnasium environments as a batch."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from operator import itemgetter
from typing import override

import gymnasium
import numpy as np

from lightning_rl.envs.infos import OLD_GYM, Info, as_number, check_step, success_in
from lightning_rl.envs.masks import SideMasks
from lightning_rl.envs.protocol import Figures, Outcome, Step, View
from lightning_rl.envs.simulators import Result, SimulatorBatch
from lightning_rl.envs.single_agent import SOLE_GROUP, sole_group, sole_view, with_agent_axis
from lightning_rl.envs.spaces import ACTION_MASK, check_declared, space_tree, stack_observations
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError, RunError


class GymnasiumBatch(SimulatorBatch):
    def __init__(self, simulators: Sequence[gymnasium.Env], info_keywords: Sequence[str] = ()) -> None:
        super().__init__(simulators, info_keywords)
        self.groups = sole_group(simulators[0].observation_space, simulators[0].action_space)
        self._layout = space_tree(simulators[0].observation_space)
        self._masks = SideMasks(simulators[0].action_space)
        has_method = simulators[0].has_wrapper_attr("action_masks") and self._masks.in_use is None
        self._mask_methods = [simulator.get_wrapper_attr("action_masks") for simulator in simulators if has_method]
        # Most steps end nothing, and these spare them four new arrays.
        self._everyone, self._no_one = np.ones((self.n_envs, 1), bool), np.zeros((self.n_envs, 1), bool)
        self._none_done = self._no_one[:, 0]

    @override
    def report(self, means: Figures) -> Figures:
        own_report = getattr(self.unwrapped, "report_means", None)
        return own_report(means) if own_report else means

    @override
    def teacher_actions(self) -> dict[str, Tree] | None:
        if not self.simulators[0].has_wrapper_attr("teacher_action"):
            return None
        methods = [simulator.get_wrapper_attr("teacher_action") for simulator in self.simulators]
        space = self.simulators[0].action_space
        if getattr(methods[0], "__self__", self.simulators[0]).action_space != space:
            raise InputError("A wrapper changes the actions that teacher_action gives. Define it on that wrapper too.")
        return {SOLE_GROUP: with_agent_axis(stack_observations(space_tree(space), [method() for method in methods]))}

    @override
    def _reset_copy(self, row: int, seed: int) -> Result:
        return self._after_reset(row, self.simulators[row].reset(seed=seed))

    def _after_reset(self, row: int, result: Result) -> Result:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None)):
            raise RunError(OLD_GYM)
        check_declared(self.simulators[row].observation_space, result[0])
        return result[0], self._with_mask(row, result[1] or {})

    def _with_mask(self, row: int, info: Info) -> Info:
        return {**(info or {}), ACTION_MASK: deepcopy(self._mask_methods[row]())} if self._mask_methods else info

    @override
    def _step_copies(self, rows: slice, actions: dict[str, np.ndarray]) -> list[Result]:
        simulators, given = self.simulators[rows], actions[SOLE_GROUP]
        each = (
            given[rows, 0]
            if isinstance(given, np.ndarray)
            else [map_tree(itemgetter((row, 0)), given) for row in range(self.n_envs)[rows]]
        )
        results = [simulator.step(action) for simulator, action in zip(simulators, each, strict=True)]
        check_step(results[0])
        if self._infos.values or self._mask_methods or self._scorekeepers:
            return [self._after_step(row, result) for row, result in enumerate(results, rows.start or 0)]
        return results

    def _after_step(self, row: int, result: Result) -> Result:
        observation, reward, terminated, truncated, info = result
        self._infos.note(row, info or {})
        info = self._with_mask(row, info)
        keeper = self._scorekeepers[row] if self._scorekeepers else None
        if keeper and terminated and not truncated and not keeper.over:
            # A wrapper has ended the episode. Only its reset can tell whether the game goes on, as after a lost life.
            observation, before = deepcopy(observation), (keeper.n_resets, keeper.total)
            following = self._after_reset(row, self.simulators[row].reset())
            if keeper.n_resets == before[0]:
                self._next_life[row] = following
            else:
                keeper.total = before[1]
        return observation, reward, terminated, truncated, info

    @override
    def _total_reward(self, result: Result) -> float:
        return as_number(result[1])

    def _mask_of(self, infos: Sequence[Info]) -> np.ndarray | None:
        if self._masks.in_use is False and not any(infos):
            return None
        return self._masks.stack([info.get(ACTION_MASK) if info else None for info in infos], (len(infos), 1))

    @override
    def _views(self, results: Sequence[Result]) -> dict[str, View]:
        view = sole_view(stack_observations(self._layout, [result[0] for result in results]), len(results))
        return {SOLE_GROUP: view._replace(action_mask=self._mask_of([result[-1] for result in results]))}

    @override
    def _step(self, results: Sequence[Result]) -> Step:
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        observation = with_agent_axis(stack_observations(self._layout, observations))
        view, reward = View(observation, self._everyone, self._mask_of(infos)), np.array([*map(as_number, rewards)])
        if not (any(terminated) or any(truncated)):
            return Step({SOLE_GROUP: Outcome(view, reward[:, None], self._no_one, self._no_one)}, self._none_done, {})
        ended, cut = np.array(terminated, bool), np.array(truncated, bool)
        success = np.array([success_in(info) if info else np.nan for info in infos])
        outcome = Outcome(view, reward[:, None], ended[:, None], cut[:, None])
        return Step({SOLE_GROUP: outcome}, ended | cut, {"success": success})
