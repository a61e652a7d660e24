"""Gymnasium wrappers that a config can name, where Gymnasium's own would need a function as an argument."""

from collections.abc import Sequence
from typing import override

import gymnasium
import numpy as np
from gymnasium import spaces

from lightning_rl.errors import InputError


class KeepEntries(gymnasium.ObservationWrapper):
    """Shows only some entries of a vector observation. Hiding velocities, for one, makes a task that needs memory."""

    def __init__(self, env: gymnasium.Env, indices: Sequence[int]) -> None:
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            raise InputError(f"KeepEntries needs a vector observation, not {space}.")
        self.indices = np.array(indices)
        self.observation_space = spaces.Box(space.low[self.indices], space.high[self.indices], dtype=space.dtype.type)

    @override
    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[self.indices]
