"""A policy's step, played from a tape."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.networks import Policy
from lightning_rl.networks.batch import merge_agents
from lightning_rl.networks.distributions import ActionValues
from lightning_rl.networks.noise import Noise
from lightning_rl.tapes import Tape

_copy_exactly = partial(np.copyto, casting="no")


class _Blanks(Noise):
    """Stands in while a tape is recorded, and notes where each step's draws must go."""

    def __init__(self) -> None:
        super().__init__()
        self.wanted: list[tuple[Callable[..., Tensor], Tensor, tuple[int, ...]]] = []

    def draw(self, fill: Callable[..., Tensor], like: Tensor, shape: tuple[int, ...]) -> Tensor:
        blank = torch.from_numpy(np.zeros(shape, np.float32))  # the tape would replay torch's `zeros`
        self.wanted.append((fill, blank, shape))
        return blank


class TapedActor:
    """Samples actions for [env, agent, ...] arrays like those that it is made with."""

    def __init__(self, policy: Policy, observation: Tree, memory: Tensor | None, start: np.ndarray) -> None:
        self._policy, self._blanks = policy, _Blanks()
        self._epsilon: np.ndarray | None = None
        self._tape = Tape(self._sample, map_tree(torch.tensor, observation), memory, torch.tensor(start))
        seen, self._memory, starts = self._tape.inputs
        action, self._next_memory = self._tape.outputs
        self._observation, self._start, self._action = map_tree(Tensor.numpy, (seen, starts, action))

    def _sample(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[Tensor, Tensor | None]:
        choice, memory = self._policy(map_tree(merge_agents, observation), memory, merge_agents(start))
        if isinstance(choice, ActionValues):
            self._epsilon = np.zeros((), np.float32)
            choice.epsilon = torch.from_numpy(self._epsilon)  # type: ignore[assignment]
        return choice.sample(self._blanks).unflatten(0, start.shape), memory

    def __call__(self, observation: Tree, memory: Any, start: np.ndarray, noise: Noise) -> tuple[np.ndarray, Any]:
        map_tree(_copy_exactly, self._observation, observation)
        for fill, blank, shape in self._blanks.wanted:
            blank.copy_(noise.draw(fill, blank, shape))
        if self._epsilon is not None:
            self._epsilon[()] = self._policy.epsilon
        if memory is not None:
            self._start[...] = start
            self._memory.copy_(memory)
        self._tape.play()
        return self._action.copy(), None if memory is None else self._next_memory.clone()
