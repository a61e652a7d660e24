"""From the environment's arrays to the network's tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.networks.batch import Batch

ALIGNMENT = 8
BYTES_AT_ONCE = 2**20
"""How much of several minibatches is gathered together."""


def to_device(tree: Tree, device: torch.device) -> Tree:
    """The tree with its arrays as tensors on a device. On the CPU they share their memory."""
    if device.type == "cpu":
        return map_tree(lambda leaf: torch.from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf, tree)
    return upload_packed(tree, device)


def upload_packed(tree: Tree, device: torch.device) -> Tree:
    """Send all arrays as one block of bytes, without waiting. Making a transfer costs more than its size does."""
    tree = map_tree(lambda leaf: leaf.astype(np.float32) if leaf.dtype == np.float64 else leaf, tree)  # for Apple's MPS
    sizes = [-(-leaf.nbytes // ALIGNMENT) * ALIGNMENT for leaf in leaves(tree) if isinstance(leaf, np.ndarray)]
    block = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=device.type == "cuda")

    def views_into(memory: Tensor) -> Tree:
        parts = iter(memory.split(sizes))

        def view(leaf: np.ndarray | Tensor) -> Tensor:
            if isinstance(leaf, Tensor):
                return leaf
            return next(parts)[: leaf.nbytes].view(getattr(torch, leaf.dtype.name)).view(leaf.shape)

        return map_tree(view, tree)

    for leaf, part in zip(leaves(tree), leaves(views_into(block)), strict=True):
        if leaf is not part:
            part.numpy()[...] = leaf
    return views_into(block.to(device, non_blocking=device.type != "mps"))  # which would not keep the block


def with_host_start(batch: Batch, device: torch.device) -> Batch:
    """For a batch of arrays that is about to be sent to a device."""
    wanted = batch.memory is not None and device.type != "cpu"
    return batch._replace(host_start=torch.tensor(batch.start)) if wanted else batch


def split_tree(tree: Tree, sizes: list[int], dim: int) -> Sequence[Tree]:
    """For each size, the tree with each tensor cut to its next part along an axis."""
    if len(sizes) == 1:
        return [tree]
    if isinstance(tree, dict):
        branches = [split_tree(branch, sizes, dim) for branch in tree.values()]
        return [dict(zip(tree, part, strict=True)) for part in zip(*branches, strict=True)] or [{} for _ in sizes]
    if isinstance(tree, tuple):
        branches = [split_tree(branch, sizes, dim) for branch in tree]
        return [tuple.__new__(type(tree), part) for part in zip(*branches, strict=True)] or [()] * len(sizes)
    return [None] * len(sizes) if tree is None else tree.split_with_sizes(sizes, dim)
