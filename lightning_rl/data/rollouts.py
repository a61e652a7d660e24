"""Fresh experience, for the on-policy algorithms."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.rounds import RoundDataset
from lightning_rl.data.transfer import to_device
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.networks import Batch


class RolloutDataset(RoundDataset[dict[str, Batch]]):
    """A round is one rollout for each group of agents, on the training device."""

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
    for hand in order.tensor_split(n_minibatches):
        yield map_tree(lambda leaf, hand=hand: leaf.index_select(1, hand), chunks)
