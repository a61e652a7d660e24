"""Stored experience, for the off-policy algorithms."""

from collections.abc import Iterator
from typing import Any, NamedTuple, override

import numpy as np
from torch import Tensor

from lightning_rl.data.collector import Collector
from lightning_rl.data.rounds import Pacing, RoundDataset
from lightning_rl.data.transfer import BYTES_AT_ONCE, split_tree, to_device
from lightning_rl.envs.protocol import State
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import RunError
from lightning_rl.networks import Batch


class NStepTarget(NamedTuple):
    """What followed each sampled step, as [1, sample, agent, ...]: its target is reward + discount * value."""

    reward: Tensor
    """The discounted sum over up to n steps."""
    discount: Tensor
    """Gamma to the power of the steps summed, or 0 if they end in a termination."""
    observation: Tree
    state: Tensor | None = None
    action_mask: Tensor | None = None


class ReplayBuffer:
    """A ring of one group's latest `capacity` steps, as [time, env, agent, ...] arrays in main memory."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.n_added = 0
        self._steps: Any = None

    def __len__(self) -> int:
        return min(self.n_added, self.capacity)

    def add(self, batch: Batch) -> None:
        steps: Any = batch._replace(valid=np.ones_like(batch.start) if batch.valid is None else batch.valid)  # type: ignore[arg-type]
        if self._steps is None:
            try:
                self._steps = map_tree(lambda leaf: np.zeros((self.capacity, *leaf.shape[1:]), leaf.dtype), steps)
            except MemoryError as error:
                raise RunError(f"The replay buffer does not fit in memory. Lower buffer_size. {error}") from error
            self.bytes_per_step = sum(leaf[0, 0].nbytes for leaf in leaves(steps))
        if steps.action_mask is not None and self._steps.action_mask is None:  # format 1 stored none
            masks = np.ones((2, self.capacity, *steps.action_mask.shape[1:]), bool)
            self._steps = self._steps._replace(action_mask=masks[0], next_action_mask=masks[1])
        first, count = self.n_added % self.capacity, len(steps.start)
        wraps = first + count > self.capacity
        times = np.arange(first, first + count) % self.capacity if wraps else slice(first, first + count)
        map_tree(lambda ring, leaf: ring.__setitem__(times, leaf), self._steps, steps)
        self.n_added += count

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Uniform places. A place is the same moment of the same copy in every group's buffer."""
        return rng.integers(len(self) * self._steps.start.shape[1], size=shape)

    def read(self, places: np.ndarray, n_steps: int, gamma: float) -> tuple[Batch, NStepTarget]:
        """The [a, b, agent, ...] steps at [a, b] places. A lookahead stops at an episode's end or the newest step."""
        steps = self._steps
        n_envs, n_agents = steps.start.shape[1:]
        age, env = np.divmod(places, n_envs)
        time = (self.n_added - 1 - age) % self.capacity
        place = time * n_envs + env
        batch = map_tree(lambda ring: ring.reshape(-1, *ring.shape[2:]).take(place, axis=0), steps)
        reward, taken = batch.reward, 1
        terminated, *following = batch.terminated, batch.next_observation, batch.next_state, batch.next_action_mask
        if n_steps > 1:
            ahead = np.arange(n_steps)[:, None, None]
            times = (time + ahead) % self.capacity
            stops = steps.terminated[times, env] | steps.truncated[times, env] | (ahead >= age)[..., None]
            stops[-1] = True
            taken = stops.argmax(0) + 1
            weights = np.where(ahead[..., None] < taken, gamma ** ahead[..., None], 0.0)
            reward = (weights * steps.reward[times, env]).sum(0).astype(np.float32)
            last = ((time[..., None] + taken - 1) % self.capacity, env[..., None], np.arange(n_agents))
            ends = (steps.terminated, steps.next_observation, steps.next_state, steps.next_action_mask)
            terminated, *following = map_tree(lambda ring: ring[last], ends)
        discount = np.where(terminated, 0.0, gamma**taken).astype(np.float32)
        batch = batch._replace(valid=None) if batch.valid.all() else batch
        return batch, NStepTarget(reward, discount, *following)  # type: ignore[arg-type]

    def cut_episodes(self) -> None:
        """Mark the newest step as truncated, because what is added next belongs to other episodes."""
        if self.n_added:
            self._steps.truncated[(self.n_added - 1) % self.capacity] = True

    def state_dict(self) -> State:
        """Views of the filled part, not copies: write them out before adding more."""
        steps = map_tree(lambda ring: ring[: len(self)], self._steps)
        return {"n_added": self.n_added, "steps": steps and steps._asdict()}

    def load_state_dict(self, state: State) -> None:
        self._steps, self.n_added = None, 0
        if state["steps"]:
            self.add(Batch(**state["steps"]))
        self.n_added = state["n_added"]


class Sampling(NamedTuple):
    warm_up: int
    """Steps that the buffers must hold of each copy before any is sampled."""
    minibatches_per_round: int
    size: int
    n_steps: int
    gamma: float


class ReplayRound(NamedTuple):
    fresh: dict[str, Batch]
    """The steps just stored, as arrays."""
    minibatches: Iterator[dict[str, tuple[Batch, NStepTarget]]]
    """On the training device. There are none during the warm-up."""


class ReplayDataset(RoundDataset[ReplayRound]):
    """A round stores a few fresh steps in each group's buffer, and then draws minibatches from them."""

    def __init__(
        self, collector: Collector, pacing: Pacing, buffers: dict[str, ReplayBuffer], sampling: Sampling
    ) -> None:
        super().__init__(collector, pacing)
        self.buffers, self.sampling = buffers, sampling

    @override
    def collect_round(self) -> ReplayRound:
        fresh = self.collector.collect(self.pacing.steps_per_round)
        for name, buffer in self.buffers.items():
            buffer.add(fresh[name])
        return ReplayRound(fresh, self._minibatches())

    def _minibatches(self) -> Iterator[dict[str, tuple[Batch, NStepTarget]]]:
        warm_up, n_minibatches, size, n_steps, gamma = self.sampling
        buffers = self.buffers.values()
        if any(buffer.n_added < warm_up for buffer in buffers):
            return
        # Several minibatches are read and sent at once, since the cost is in the calls.
        at_once = max(BYTES_AT_ONCE // (size * sum(buffer.bytes_per_step for buffer in buffers)), 1)
        for first in range(0, n_minibatches, at_once):
            places = next(iter(buffers)).draw((min(at_once, n_minibatches - first), size), self.collector.rng)
            samples = {name: buffer.read(places, n_steps, gamma) for name, buffer in self.buffers.items()}
            yield from split_tree(to_device(samples, self.collector.device), [1] * len(places), dim=0)
