"""An environment's own Gymnasium `VectorEnv` as a batch."""

from collections.abc import Sequence
from copy import copy
from typing import override

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from lightning_rl.envs.infos import InfoNumbers
from lightning_rl.envs.masks import SideMasks
from lightning_rl.envs.protocol import BatchedEnv, CannotRestore, Outcome, State, Step, View
from lightning_rl.envs.single_agent import SOLE_GROUP, sole_group, with_agent_axis, without_agent_axis
from lightning_rl.envs.spaces import ACTION_MASK, space_tree, storage_dtype
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError

SAVED = (np.ndarray, np.generic, bool, int, float)
UNCHANGING = (Space, EnvSpec, str, type(None))


class VectorBatch(BatchedEnv):
    """A copy whose episode has ended spends the next step on its reset. Its agent is absent from that step."""

    def __init__(self, env: VectorEnv, info_keywords: Sequence[str] = ()) -> None:
        if env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP) != AutoresetMode.NEXT_STEP:
            raise InputError("vectorized needs Gymnasium's default autoreset mode, NEXT_STEP.")
        self.env, self.n_envs = env, env.num_envs
        self.groups = sole_group(env.single_observation_space, env.single_action_space)
        self._layout = space_tree(env.single_observation_space)
        self._observation: Tree = None
        self._masks = SideMasks(env.single_action_space)
        self._infos = InfoNumbers(info_keywords, self.n_envs)
        self._seed, self._lengths = 0, np.zeros(self.n_envs, np.int64)

    @override
    def seed(self, seeds: np.ndarray) -> None:
        self._seed, self._observation = int(seeds[0] % 2**31), None

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        first = self._observation is None
        if first:
            self._keep(*self.env.reset(seed=self._seed))
        self._infos.forget(rows)
        self._lengths[rows] = 0 if first else -1
        observation = map_tree(lambda leaf: leaf[rows], self._observation)
        return {
            SOLE_GROUP: View(
                observation, np.full((len(rows), 1), first), None if self._mask is None else self._mask[rows]
            )
        }

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        observation, reward, terminated, truncated, infos = self.env.step(without_agent_axis(actions[SOLE_GROUP]))
        for key in self._infos.values.keys() & infos.keys():
            np.copyto(self._infos.values[key], infos[key], where=infos.get(f"_{key}", True))
        self._keep(observation, infos)
        self._lengths += 1
        feedback = with_agent_axis(
            (np.array(reward, np.float64), np.array(terminated, bool), np.array(truncated, bool))
        )
        outcome = Outcome(View(self._observation, np.ones((self.n_envs, 1), bool), self._mask), *feedback)
        return Step(
            {SOLE_GROUP: outcome}, terminated | truncated, {"length": self._lengths.copy()} | self._infos.snapshot()
        )

    def _keep(self, observation: Tree, infos: dict) -> None:
        self._mask = self._masks.stack(infos.get(ACTION_MASK, [None] * self.n_envs), (self.n_envs, 1))
        copied = map_tree(lambda space, leaf: np.array(leaf, storage_dtype(space.dtype)), self._layout, observation)
        self._observation = with_agent_axis(copied)

    @override
    def state_dict(self) -> State:
        """One written on NumPy arrays is saved by its attributes and its generator. Any other cannot be restored."""
        attributes = {name: value for name, value in vars(self.env).items() if name not in ("_np_random", "metadata")}
        return {
            "whole": all(isinstance(value, SAVED + UNCHANGING) for value in attributes.values()),
            "attributes": {name: copy(value) for name, value in attributes.items() if isinstance(value, SAVED)},
            "rng": self.env.np_random.bit_generator.state,
            "lengths": self._lengths.copy(),
            "infos": self._infos.snapshot(),
        }

    @override
    def load_state_dict(self, state: State) -> None:
        if not state["whole"]:
            raise CannotRestore("its VectorEnv holds more than arrays and numbers")
        vars(self.env).update({name: copy(value) for name, value in state["attributes"].items()})
        self.env.np_random.bit_generator.state, self._lengths = state["rng"], state["lengths"].copy()
        for key in self._infos.values.keys() & state.get("infos", {}).keys():
            self._infos.values[key][:] = state["infos"][key]

    @override
    def close(self) -> None:
        self.env.close()
