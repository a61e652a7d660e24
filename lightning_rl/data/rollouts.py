"""Fresh experience, for the on-policy algorithms."""

from collections.abc import Iterator
from typing import override

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.rounds import RoundDataset
from lightning_rl.data.transfer import BYTES_AT_ONCE, split_tree, to_device
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.networks import Batch


class RolloutDataset(RoundDataset[dict[str, Batch]]):
    """A round is one rollout for each group of agents, on the training device."""

    @override
    def collect_round(self) -> dict[str, Batch]:
        return to_device(self.collector.collect(self.pacing.steps_per_round), self.collector.device)


def in_chunks(rollout: Tree, length: int) -> Tree:
    """Cut [time, env, ...] leaves into [length, chunk, ...], where a chunk is consecutive steps of one copy."""

    def cut(leaf: Tensor) -> Tensor:
        return leaf.unflatten(0, (-1, length)).transpose(0, 1).flatten(1, 2)

    return map_tree(cut, rollout)


def shuffled_minibatches(chunks: Tree, n_minibatches: int, rng: np.random.Generator) -> Iterator[Tree]:
    """Deal every chunk into one of the minibatches, whose sizes differ by one chunk at most."""
    if n_minibatches == 1:
        yield chunks
        return
    example = next(leaves(chunks))
    order = torch.from_numpy(rng.permutation(example.shape[1])).to(example.device)
    sizes = [len(hand) for hand in order.tensor_split(n_minibatches)]
    # Small minibatches are gathered several at a time, since the cost is in the calls.
    at_once = max(BYTES_AT_ONCE * n_minibatches // sum(leaf.nbytes for leaf in leaves(chunks)), 1)
    groups = [sizes[first : first + at_once] for first in range(0, n_minibatches, at_once)]
    for hands, picked in zip(groups, order.split(list(map(sum, groups))), strict=True):
        yield from split_tree(map_tree(lambda leaf, picked=picked: leaf.index_select(1, picked), chunks), hands, dim=1)
