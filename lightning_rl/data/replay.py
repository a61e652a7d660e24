"""Stored experience, for the off-policy algorithms."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
from torch import Tensor

from lightning_rl.data.frames import LARGE, FrameStore, stacks_in
from lightning_rl.data.seeding import CPU
from lightning_rl.data.streams import Steps, as_streams, at_times
from lightning_rl.envs.protocol import State
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import RunError
from lightning_rl.networks import Batch

OBSERVATIONS = ("observation", "next_observation")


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
    """A ring of one group's latest `capacity` steps, as [time, env, agent, ...] arrays in main memory.

    Large arrays of the observations are in `FrameStore`s, and the ring holds their numbers.

    Attributes:
        device: Where those are. Any other than the CPU takes all arrays of the observations.
    """

    def __init__(self, capacity: int, sequences: Sequences | None = None) -> None:
        self.capacity, self.sequences, self.device = capacity, sequences, CPU
        self.clear()

    def clear(self) -> None:
        self.n_added, self._began = 0, 0
        self._steps: Steps = None
        self._stores: Tree = None
        self._memories: np.ndarray | None = None

    def __len__(self) -> int:
        return min(self.n_added - self._began, self.capacity)

    def add(self, batch: Batch) -> None:
        if self.sequences and batch.memory is not None:
            self._add_memories(batch.memory, self.sequences.stride)
        valid = np.ones_like(batch.start) if batch.valid is None else batch.valid
        steps: Steps = batch._replace(valid=valid, memory=None, next_memory=None)  # type: ignore[arg-type]
        try:
            if self._steps is None:
                self._allocate(steps)
            steps = steps if self._stores is None else self._with_frame_numbers(steps)
        except (MemoryError, RuntimeError) as error:
            raise RunError(f"The replay buffer does not fit in memory. Lower buffer_size. {error}") from error
        if steps.action_mask is not None and self._steps.action_mask is None:  # format 1 stored none
            masks = np.ones((2, self.capacity, *steps.action_mask.shape[1:]), bool)
            self._steps = self._steps._replace(action_mask=masks[0], next_action_mask=masks[1])
        first, count = self.n_added % self.capacity, len(steps.start)
        wraps = first + count > self.capacity
        times = np.arange(first, first + count) % self.capacity if wraps else slice(first, first + count)
        map_tree(lambda ring, leaf: ring.__setitem__(times, leaf), self._steps, steps)
        self.n_added += count

    def _allocate(self, steps: Steps) -> None:
        def store(leaf: np.ndarray) -> FrameStore | bool:
            wanted = leaf[0, 0, 0].nbytes >= LARGE or self.device != CPU
            return wanted and FrameStore(leaf, self.capacity, self.device)

        self.bytes_per_step = sum(leaf[0, 0].nbytes for leaf in leaves(steps))
        if any(leaves(stores := map_tree(store, steps.observation))):
            numbers = np.zeros(steps.start.shape, np.int64)
            kept = map_tree(lambda store, leaf: numbers if store else leaf, stores, steps.observation)
            self._stores, steps = stores, steps._replace(observation=kept, next_observation=kept)
        self._steps = map_tree(lambda leaf: np.zeros((self.capacity, *leaf.shape[1:]), leaf.dtype), steps)

    def _with_frame_numbers(self, steps: Steps) -> Steps:
        oldest = (self.n_added - len(self)) % self.capacity

        def numbers(store: FrameStore | None, ring: np.ndarray, *both: np.ndarray) -> list[np.ndarray]:
            return list(store.add(both[0], both[1], ring[oldest]) if store else both)

        pairs = map_tree(numbers, self._stores, self._steps.observation, steps.observation, steps.next_observation)
        before, after = (map_tree(itemgetter(side), pairs) for side in range(2))
        return steps._replace(observation=before, next_observation=after)

    def _with_frames(self, observation: Tree, env: np.ndarray) -> Tree:
        if self._stores is None:
            return observation
        return map_tree(lambda store, leaf: store.read(leaf, env) if store else leaf, self._stores, observation)

    @property
    def nbytes(self) -> int:
        """When it is full."""
        return sum(part.nbytes for part in leaves((self._steps, self._stores, self._memories)) if part is not False)

    def _memory_ring(self, shape: tuple[int, ...], stride: int) -> np.ndarray:
        if self._memories is None:
            self._memories = np.zeros((self.capacity // stride + 1, *shape), np.float32)
        return self._memories

    def _add_memories(self, memory: Tensor, stride: int) -> None:
        ring, first = self._memory_ring(memory.shape[1:], stride), -self.n_added % stride
        if len(kept := memory[first::stride]):
            ring[((self.n_added + first) // stride + np.arange(len(kept))) % len(ring)] = kept.cpu().numpy()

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
        if self._stores is not None:
            env = places % self._steps.start.shape[1]
            batch, following = (
                self._seen(batch, env),
                self._with_frames(ahead.observation, env) if n_steps > 1 else None,
            )
            ahead = ahead._replace(observation=batch.next_observation if following is None else following)
        return batch._replace(valid=None) if batch.valid.all() else batch, ahead

    def _seen(self, steps: Steps, env: np.ndarray) -> Steps:
        return steps._replace(**{name: self._with_frames(getattr(steps, name), env) for name in OBSERVATIONS})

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
        batch = self._seen(batch, env[None])
        return batch._replace(memory=memory[None]), NStepTarget(reward, discount, None, position=position)  # type: ignore[arg-type]

    def cut_episodes(self) -> None:
        """Mark the newest step as truncated, because what is added next belongs to other episodes."""
        if self.n_added:
            self._steps.truncated[(self.n_added - 1) % self.capacity] = True

    def piece(self, start: int, stop: int) -> State:
        """The steps of some times, whole. They may be views: write them out before adding more."""

        def part(ring: np.ndarray, first: int, end: int) -> np.ndarray:
            first, end = first % len(ring), first % len(ring) + end - first
            return ring[first:end] if end <= len(ring) else np.concatenate([ring[first:], ring[: end - len(ring)]])

        steps = map_tree(lambda ring: part(ring, start, stop), self._steps)
        frames = map_tree(
            lambda store, first, last: [store.between(first[0], last[-1])] if store else [],
            *(self._stores, steps.observation, steps.next_observation),
        )
        memories = None
        if self.sequences and self._memories is not None:
            memories = part(self._memories, *(-(-time // self.sequences.stride) for time in (start, stop)))
        return {"start": start, "steps": steps._asdict(), "frames": frames, "memories": memories}

    def add_saved(self, steps: Steps, start: int, memories: np.ndarray | None) -> None:
        """Add steps from `steps_in`, with the memories of their times."""
        if self._steps is None:
            self.n_added = self._began = start
        if self.sequences and memories is not None:
            ring = self._memory_ring(memories.shape[1:], self.sequences.stride)
            ring[(-(-start // self.sequences.stride) + np.arange(len(memories))) % len(ring)] = memories
        self.add(steps)


def steps_in(piece: State, start: int, stop: int, stride: int) -> tuple[Steps, np.ndarray | None]:
    """Those of some times, and the memories that were stored at them."""
    steps = map_tree(lambda leaf: leaf[start - piece["start"] : stop - piece["start"]], piece["steps"])
    for name in OBSERVATIONS if piece["frames"] is not None else ():
        steps[name] = map_tree(
            lambda saved, leaf: stacks_in(saved[0], leaf) if saved else leaf, piece["frames"], steps[name]
        )
    origin, first, end = (-(-time // stride) for time in (piece["start"], start, stop))
    return Batch(**steps), None if piece["memories"] is None else piece["memories"][first - origin : end - origin]
