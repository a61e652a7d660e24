"""Fresh experience, for the on-policy algorithms."""

import math
from collections.abc import Iterator
from typing import override

import numpy as np
import torch

from lightning_rl.data.collector import Collector
from lightning_rl.data.rounds import Pacing, RoundDataset
from lightning_rl.data.transfer import BYTES_AT_ONCE, split_tree, to_device, with_host_start
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, check_count
from lightning_rl.networks import Batch


class RolloutDataset(RoundDataset[dict[str, Batch]]):
    """A round is one rollout for each group of agents, on the training device.

    Args:
        keeps_features: Whether each policy's `acted` then holds its features of the rollout.
    """

    def __init__(self, collector: Collector, pacing: Pacing, keeps_features: bool = False) -> None:
        super().__init__(collector, pacing)
        self.keeps_features = keeps_features

    @override
    def collect_round(self) -> dict[str, Batch]:
        collector, device = self.collector, self.collector.device
        keepers = {name: policy.acted for name, policy in collector.policies.items() if self.keeps_features}
        for acted in keepers.values():
            acted.steps = []
        try:
            arrays = collector.collect(self.pacing.steps_per_round)
            rollouts = to_device({name: with_host_start(batch, device) for name, batch in arrays.items()}, device)
            for name in keepers.keys() - collector.reordered:
                keepers[name].assign_to(rollouts[name])
            return rollouts
        finally:
            for acted in keepers.values():
                acted.steps = None


def choose_chunk_length(given: int | None, has_memory: bool, n_steps: int, batch_size: int, whole: bool) -> int:
    """By default a minibatch has about four chunks, or else, if it is a `whole` rollout, one for each copy."""
    if not has_memory:
        if given is not None:
            raise InputError("chunk_length needs a policy with memory. Set policy.memory, as to gru.")
        return 1
    if given is None:
        if whole:
            return n_steps
        divisors = [length for length in range(2, batch_size + 1) if n_steps % length == 0]
        if not divisors:
            raise InputError("Memory is trained on chunks of steps, so batch_size must hold a divisor of n_steps.")
        return min(divisors, key=lambda length: abs(math.log(4 * length / batch_size)))
    if n_steps % check_count("chunk_length", given, high=batch_size):
        raise InputError(f"chunk_length ({given}) must divide n_steps ({n_steps}).")
    return given


def in_chunks(rollout: Tree, length: int) -> Tree:
    """Cut [time, env, ...] leaves into [length, chunk, ...], where a chunk is consecutive steps of one copy.

    A `Batch` keeps only the memory before each chunk, since a transformer's is far larger than all else.
    """
    if isinstance(rollout, Batch) and rollout.memory is not None:
        first = in_chunks(rollout.memory[::length], 1)
        return in_chunks(rollout._replace(memory=None, next_memory=None), length)._replace(memory=first)
    return map_tree(lambda leaf: leaf.unflatten(0, (-1, length)).transpose(0, 1).flatten(1, 2), rollout)


def shuffled_minibatches(chunks: Tree, n_minibatches: int, rng: np.random.Generator) -> Iterator[Tree]:
    """Deal every chunk into one of the minibatches, whose sizes differ by one chunk at most."""
    if n_minibatches == 1:
        yield chunks
        return
    example = next(leaves(chunks))
    order = rng.permutation(example.shape[1])
    sizes = [len(hand) for hand in np.array_split(order, n_minibatches)]
    # Small minibatches are gathered several at a time, since the cost is in the calls.
    at_once = max(BYTES_AT_ONCE * n_minibatches // sum(leaf.nbytes for leaf in leaves(chunks)), 1)
    groups = [sizes[first : first + at_once] for first in range(0, n_minibatches, at_once)]
    on_host, on_device = (
        each.split(list(map(sum, groups))) for each in (torch.tensor(order), to_device(order, example.device))
    )
    for hands, *picked in zip(groups, on_device, on_host, strict=True):
        dealt = map_tree(lambda leaf, picked=picked: leaf.index_select(1, picked[leaf.is_cpu]), chunks)
        yield from split_tree(dealt, hands, dim=1)
