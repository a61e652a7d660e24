"""Stored experience, for the off-policy algorithms."""

from collections.abc import Iterator
from typing import Any, NamedTuple, override

import numpy as np
from torch import Tensor

from lightning_rl.data.collector import Collector
from lightning_rl.data.rounds import Pacing, RoundDataset
from lightning_rl.data.streams import Steps, as_streams, at_times
from lightning_rl.data.transfer import BYTES_AT_ONCE, split_tree, to_device
from lightning_rl.envs.protocol import State
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import RunError
from lightning_rl.networks import Batch


class NStepTarget(NamedTuple):
    """What followed each sampled step, as [time, sample, agent, ...]: its target is reward + discount * value."""

    reward: Tensor
    """The discounted sum over up to n steps."""
    discount: Tensor
    """Gamma to the power of the steps summed, or 0 if they end in a termination."""
    observation: Tree
    state: Tensor | None = None
    action_mask: Tensor | None = None
    position: Tensor | None = None
    """For sequences, in place of the three above: the time in the batch of the observation to bootstrap from."""


class Sequences(NamedTuple):
    """How a policy with memory is replayed (Kapturowski et al. 2019)."""

    length: int
    burn_in: int

    @property
    def stride(self) -> int:
        """Sequences begin, and the memory is stored, at multiples of it. So they overlap by half."""
        return max(self.length // 2, 1)


class ReplayBuffer:
    """A ring of one group's latest `capacity` steps, as [time, env, agent, ...] arrays in main memory."""

    def __init__(self, capacity: int, sequences: Sequences | None = None) -> None:
        self.capacity, self.sequences = capacity, sequences
        self.n_added = 0
        self._steps: Any = None
        self._memories: np.ndarray | None = None

    def __len__(self) -> int:
        return min(self.n_added, self.capacity)

    def add(self, batch: Batch) -> None:
        if self.sequences and batch.memory is not None:
            self._add_memories(batch.memory, self.sequences.stride)
        valid = np.ones_like(batch.start) if batch.valid is None else batch.valid
        steps: Any = batch._replace(valid=valid, memory=None, next_memory=None)  # type: ignore[arg-type]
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

    def _add_memories(self, memory: Tensor, stride: int) -> None:
        if self._memories is None:
            self._memories = np.zeros((self.capacity // stride + 1, *memory.shape[1:]), np.float32)
        for time in range(-self.n_added % stride, len(memory), stride):
            self._memories[(self.n_added + time) // stride % len(self._memories)] = memory[time].cpu().numpy()

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Uniform places. A place is the same moment of the same copy in every group's buffer."""
        n_envs = self._steps.start.shape[1]
        if self.sequences is None:
            return rng.integers(len(self) * n_envs, size=shape)
        newest, stride = self.n_added - 1, self.sequences.stride
        first = -((len(self) - self.n_added) // stride)
        starts = stride * rng.integers(first, max((newest - self.sequences.burn_in) // stride, first) + 1, size=shape)
        return (newest - starts) * n_envs + rng.integers(n_envs, size=shape)

    def read(self, places: np.ndarray, n_steps: int, gamma: float) -> tuple[Batch, NStepTarget]:
        """The [a, b, agent, ...] steps at [a, b] places."""
        batch, ahead, _ = self._read(places, n_steps, gamma)
        return batch._replace(valid=None) if batch.valid.all() else batch, ahead

    def _read(self, places: np.ndarray, n_steps: int, gamma: float) -> tuple[Steps, NStepTarget, np.ndarray | int]:
        """Also how many steps each lookahead takes. It stops at an episode's end, or at the newest step."""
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
        return batch, NStepTarget(reward, discount, *following), taken  # type: ignore[arg-type]

    def read_sequences(self, places: np.ndarray, n_steps: int, gamma: float) -> tuple[Batch, NStepTarget]:
        """The [time, sequence, agent, ...] steps from each of some places on, with the memory that was stored there."""
        assert self.sequences is not None
        assert self._memories is not None
        (length, burn_in), n_envs = self.sequences, self._steps.start.shape[1]
        age, env = np.divmod(places, n_envs)
        ages = age - np.arange(burn_in + length + n_steps - 1)[:, None]
        steps, ahead, taken = self._read(ages.clip(min=0) * n_envs + env, n_steps, gamma)
        steps = steps._replace(valid=steps.valid & (ages >= 0)[..., None])
        batch, source, position = as_streams(steps, taken, np.asarray(ahead.discount) > 0, burn_in, length)
        memory = self._memories[(self.n_added - 1 - age) // self.sequences.stride % len(self._memories), env]
        reward, discount = at_times((ahead.reward, ahead.discount), source)
        return batch._replace(memory=memory[None]), NStepTarget(reward, discount, None, position=position)  # type: ignore[arg-type]

    def cut_episodes(self) -> None:
        """Mark the newest step as truncated, because what is added next belongs to other episodes."""
        if self.n_added:
            self._steps.truncated[(self.n_added - 1) % self.capacity] = True

    def state_dict(self) -> State:
        """Views of the filled part, not copies: write them out before adding more."""
        steps = map_tree(lambda ring: ring[: len(self)], self._steps)
        return {"n_added": self.n_added, "steps": steps and steps._asdict(), "memories": self._memories}

    def load_state_dict(self, state: State) -> None:
        self._steps, self.n_added = None, 0
        if state["steps"]:
            self.add(Batch(**state["steps"]))
        self.n_added, self._memories = state["n_added"], state["memories"]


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
        if sequences := next(iter(buffers)).sequences:
            for _ in range(n_minibatches):
                places = next(iter(buffers)).draw((max(size // sequences.length, 1),), self.collector.rng)
                samples = {name: buffer.read_sequences(places, n_steps, gamma) for name, buffer in self.buffers.items()}
                yield to_device(samples, self.collector.device)
            return
        # Several minibatches are read and sent at once, since the cost is in the calls.
        at_once = max(BYTES_AT_ONCE // (size * sum(buffer.bytes_per_step for buffer in buffers)), 1)
        for first in range(0, n_minibatches, at_once):
            places = next(iter(buffers)).draw((min(at_once, n_minibatches - first), size), self.collector.rng)
            samples = {name: buffer.read(places, n_steps, gamma) for name, buffer in self.buffers.items()}
            yield from split_tree(to_device(samples, self.collector.device), [1] * len(places), dim=0)
