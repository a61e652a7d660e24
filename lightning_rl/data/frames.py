"""Stored observations, with each frame kept once.

A step's observation is mostly the one that the step before led to, and a stack of frames mostly the stack before,
moved on by one. Both are found by comparing, so nothing is assumed of the environment.
"""

import math

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.transfer import to_device
from lightning_rl.envs.protocol import State

LARGE = 4096
"""Bytes of an array, from which comparing is worth its time."""
MAX_STACK = 16
SPARE = 1.06
"""Frames for each step. An episode's first observation takes more than one."""


class FrameStore:
    """One array of an observation. Each agent of each copy has a ring of frames, which it numbers as they come.

    Args:
        example: [time, env, agent, ...] observations.
        capacity: The steps to keep.
    """

    def __init__(self, example: np.ndarray, capacity: int, device: torch.device) -> None:
        self.shape, self.capacity, n_agents = example.shape[3:], capacity, math.prod(example.shape[1:3])
        self.depth = self.shape[0] if len(self.shape) > 2 and self.shape[0] <= MAX_STACK else 1
        size = (int(SPARE * capacity) + 2 * self.depth, n_agents, math.prod(self.shape) // self.depth)
        self._ring = torch.empty(size, dtype=torch.from_numpy(example[:0]).dtype, device=device)
        self._agents, self._counts = np.arange(n_agents), np.zeros(n_agents, np.int64)
        self._latest: np.ndarray | None = None

    @property
    def nbytes(self) -> int:
        return self._ring.nbytes

    def add(self, observation: np.ndarray, following: np.ndarray, oldest: np.ndarray | int) -> tuple[np.ndarray, ...]:
        """Store the [time, env, agent, ...] arrays before and after some steps. Returns the last frame of each.

        Args:
            oldest: That of the oldest observation which must be kept.
        """
        n_steps, depth = len(observation), self.depth
        before, after = (leaf.reshape(n_steps, *self._ring.shape[1:2], depth, -1) for leaf in (observation, following))
        goes_on = np.zeros(before.shape[:2], bool)
        goes_on[1:] = _same(before[1:], after[:-1])
        goes_on[0] = self._latest is not None and _same(before[0], self._latest)
        moved_on = _same(after[:, :, :-1], before[:, :, 1:])
        n_new = np.stack([np.where(goes_on, 0, depth), np.where(moved_on, 1, depth)], 1)
        ends = self._counts + n_new.reshape(2 * n_steps, -1).cumsum(0).reshape(n_new.shape)
        self._make_room(int((ends[-1, -1] - np.ravel(oldest)).max()) + depth)
        for side, stacks in enumerate((before, after)):
            time, agent, frame = (np.arange(depth) >= depth - n_new[:, side, :, None]).nonzero()
            if len(time):
                slot = (ends[time, side, agent] - depth + frame) % len(self._ring)
                slot, column, new = to_device((slot, agent, stacks[time, agent, frame]), self._ring.device)
                self._ring[slot, column] = new
        self._counts, self._latest = ends[-1, -1], after[-1].copy()
        return tuple(ends[:, side].reshape(observation.shape[:3]) - 1 for side in range(2))

    def _make_room(self, needed: int) -> None:
        if needed > (size := len(old := self._ring)):
            self._ring = old.new_empty(int(1.25 * needed), *old.shape[1:])
            for agent, count in enumerate(self._counts.tolist()):
                kept = torch.arange(max(count - size, 0), count, device=old.device)
                self._ring[kept % len(self._ring), agent] = old[kept % size, agent]

    def read(self, last: np.ndarray, env: np.ndarray) -> Tensor | np.ndarray:
        """The [..., agent, ...] observations, from their [..., agent] last frames and [...] copies."""
        agent = env[..., None] * last.shape[-1] + np.arange(last.shape[-1])
        slot = (last[..., None] + np.arange(1 - self.depth, 1)) % len(self._ring)
        rows = to_device((slot * len(self._agents) + agent[..., None]).ravel(), self._ring.device)
        stacks = self._ring.flatten(0, 1).index_select(0, rows).view(*last.shape, *self.shape)
        return stacks.numpy() if stacks.is_cpu else stacks

    def between(self, first: np.ndarray, last: np.ndarray) -> State:
        """The frames from one [env, agent] observation to another, for `stacks_in`."""
        start = first.ravel() + 1 - self.depth
        numbers = np.minimum(start + np.arange((last.ravel() - start).max() + 1)[:, None], last.ravel())
        rows = to_device((numbers % len(self._ring) * len(self._agents) + self._agents).ravel(), self._ring.device)
        frames = self._ring.flatten(0, 1).index_select(0, rows).cpu().numpy()
        return {"frames": frames.reshape(len(numbers), *first.shape, -1), "first": first, "shape": list(self.shape)}


def stacks_in(saved: State, last: np.ndarray) -> np.ndarray:
    """The observations with these [time, env, agent] last frames."""
    frames, (n_envs, n_agents) = saved["frames"], last.shape[1:]
    numbers = (last - saved["first"])[..., None] + np.arange(math.prod(saved["shape"]) // frames.shape[-1])
    stacks = frames[numbers, np.arange(n_envs)[:, None, None], np.arange(n_agents)[:, None]]
    return stacks.reshape(*last.shape, *saved["shape"])


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first == second).all((-2, -1))
