"""What an agent observes: one vector, whose space knows its parts."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from lightning_rl.envs.trees import Tree


class Parts(NamedTuple):
    """Views into [..., n] observations. A kind is a one-hot colour, and then a one-hot size if sizes differ."""

    velocity: Any
    helped: Any
    """[..., kind]: the goal of the agent that this one helps."""
    landmarks: Any
    """[..., landmark, offset + kind]."""
    others: Any
    """[..., other agent, offset + the kind of its goal + its last symbol, one-hot]."""
    obstacles: Any
    """[..., offset and radius of each]."""


class Sight(spaces.Box):
    def __init__(self, n_agents: int, n_landmarks: int, kind_size: int, vocabulary: int, n_obstacles: int) -> None:
        self.n_agents, self.n_landmarks, self.kind_size, self.vocabulary = n_agents, n_landmarks, kind_size, vocabulary
        self.other_size = 2 + kind_size + vocabulary
        self._first_other, self._obstacle_size = 2 + kind_size + n_landmarks * (2 + kind_size), 3 * n_obstacles
        size = self._first_other + (n_agents - 1) * self.other_size + self._obstacle_size
        super().__init__(-np.inf, np.inf, (size,), np.float32)

    def split(self, observation: Tree) -> Parts:
        """Of an array or a tensor, which may come from a world with another number of agents."""
        *leading, size = observation.shape
        ends = [0, 2, 2 + self.kind_size, self._first_other, size - self._obstacle_size, size]
        velocity, helped, landmarks, others, obstacles = (observation[..., start:end] for start, end in pairwise(ends))
        landmarks = landmarks.reshape(*leading, self.n_landmarks, 2 + self.kind_size)
        others = others.reshape(*leading, others.shape[-1] // self.other_size, self.other_size)
        return Parts(velocity, helped, landmarks, others, obstacles)
