"""The dataset of the off-policy algorithms."""

from collections.abc import Iterator
from typing import NamedTuple, override

from lightning_rl.data.collector import Collector
from lightning_rl.data.replay import NStepTarget, ReplayBuffer
from lightning_rl.data.rounds import Pacing, RoundDataset
from lightning_rl.data.transfer import BYTES_AT_ONCE, split_tree, to_device, with_host_start
from lightning_rl.networks import Batch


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
                device = self.collector.device
                yield to_device({name: (with_host_start(x, device), y) for name, (x, y) in samples.items()}, device)
            return
        # Several minibatches are read and sent at once, since the cost is in the calls.
        at_once = max(BYTES_AT_ONCE // (size * sum(buffer.bytes_per_step for buffer in buffers)), 1)
        for first in range(0, n_minibatches, at_once):
            places = next(iter(buffers)).draw((min(at_once, n_minibatches - first), size), self.collector.rng)
            samples = {name: buffer.read(places, n_steps, gamma) for name, buffer in self.buffers.items()}
            yield from split_tree(to_device(samples, self.collector.device), [1] * len(places), dim=0)
