"""Gymnasium wrappers that a config can name, for jobs that Gymnasium's own do not do, or not without a function."""

from collections import deque
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import SupportsFloat, override

import gymnasium
import numpy as np
from gymnasium import spaces

from lightning_rl.envs.text import CHOICES, AnyText, has_choices
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError, check_count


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


class RewardIsSuccess(gymnasium.Wrapper):
    """Reports `success` for an episode that ends on a positive reward, as those of MiniGrid and BabyAI do."""

    @override
    def step(self, action: Tree) -> tuple[Tree, SupportsFloat, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, info | {"success": terminated and float(reward) > 0}


class QuietReset(gymnasium.Wrapper):
    """Drops what a reset prints. BabyAI prints a line for each level that it rejects."""

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        with redirect_stdout(None):
            return self.env.reset(seed=seed, options=options)


class ChoiceHistory(gymnasium.Wrapper):
    """Adds `history` to a choice game's observation: the sentences of the last `length` choices, the latest first."""

    def __init__(self, env: gymnasium.Env, length: int = 8) -> None:
        super().__init__(env)
        if not isinstance(space := env.observation_space, spaces.Dict) or not has_choices(space):
            raise InputError(f"ChoiceHistory needs a game with {CHOICES}, not {space}.")
        self.observation_space = spaces.Dict([*space.spaces.items(), ("history", spaces.Sequence(AnyText()))])
        self._history: deque[str] = deque(maxlen=check_count("length", length))

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._history.clear()
        return self._with_history(observation), info

    @override
    def step(self, action: Tree) -> tuple[Tree, SupportsFloat, bool, bool, dict]:
        self._history.extendleft(self._choices[action : action + 1])
        result = self.env.step(action)
        return self._with_history(result[0]), *result[1:]

    def _with_history(self, observation: Tree) -> Tree:
        self._choices = observation[CHOICES]
        return observation | {"history": tuple(self._history)}
